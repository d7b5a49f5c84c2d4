use super::*;
use crate::model::examples::task;

/// Reads a list, and writes each open item as `title [tags] <source> | body`.
fn read(text: &str) -> Vec<String> {
    let shown = |item: &Item| {
        let tags = if item.tags.is_empty() { String::new() } else { format!(" [{}]", item.tags.join(" ")) };
        let source = item.source.as_ref().map(|url| format!(" <{url}>")).unwrap_or_default();
        let body = if item.body.is_empty() { String::new() } else { format!(" | {}", item.body) };
        format!("{}{tags}{source}{body}", item.title)
    };
    List::read(text, &[]).unwrap().items.iter().filter(|item| !item.is_done).map(shown).collect()
}

#[test]
fn a_list_is_read_as_people_type_it() {
    for text in [
        "- one\n- two",
        "\u{feff}* one\r\n\r\n+ two\r\n",
        "- one\r- two\r",
        "- one\n\x1b[32m- two\x1b[0m",
        "# Tonight\n\nSome words.\n\n1. one\n2) two\n",
        "    - one\n    - two\n",
        "• one\n•\ttwo",
        "- [ ] one\n- [x] done\n- [X] over\n- [] two\n- [ ] ~~dropped~~",
        "-[ ] one\n[ ] two",
        "- [ ]one\n-\u{a0}[\u{a0}] two",
        "---\ntags:\n- meta\n---\n- **one**\n- two <!-- soon -->\n-\n\n```\n- code\n```\n<!--\n- hidden\n-->\n",
        "- Group\n  - [ ] one\n  - [ ] two",
        "- <!-- first --> one <!-- soon -->\n- <!-- new -->two",
        "- one\n- two\n- ONE\n\n## Done\n### May\n- three",
        "# Done\n- three\n# Next\n- [ ] one\n- [x] over\n  - [ ] two",
    ] {
        assert_eq!(read(text), ["one", "two"], "{text:?}");
    }
}

#[test]
fn an_item_keeps_its_words_its_details_its_heading_and_its_link() {
    let text = "# Shop\n## Good first issue\n- [ ] Fix __init__.py and Vec<T>\n  It fails.\n\n  - [ ] a step\n\n      x = 1\n\
                - [ ] [Slow \\[cart\\]](https://example.org/a/b/issues/7) too\n- [ ] See https://example.org/x.";
    let wanted = [
        "Fix __init__.py and Vec<T> [good-first-issue] | It fails.\n\n- [ ] a step\n\n    x = 1",
        "Slow \\[cart\\] too [good-first-issue] <https://example.org/a/b/issues/7>",
        "See https://example.org/x. [good-first-issue] <https://example.org/x>",
    ];
    assert_eq!(read(text), wanted);
    assert_eq!(read("- [x](https://example.org/x) is slow"), ["x is slow <https://example.org/x>"]);
}

#[test]
fn items_that_share_a_title_or_an_issue_are_kept_apart() {
    assert_eq!(read("## Cart\n- Test\n## Pay\n- Test"), ["Test [cart]", "Test [pay]"]);
    assert_eq!(read("- Front of https://example.org/issues/7\n- Back of https://example.org/issues/7").len(), 2);
}

#[test]
fn issues_are_read_from_a_list_from_lines_and_from_pages() {
    let one = r#"{"number":1,"title":" One ","body":"a\r\nb","url":"https://example.org/issues/1","labels":[{"name":"Type: Bug"}]}"#;
    let two = r#"{"title":"Two","body":null,"url":"https://api.example.org/2","html_url":"https://example.org/issues/2","labels":["x"]}"#;
    let others = r#"{"title":"Old","state":"CLOSED"},{"title":"Patch","pull_request":{}}"#;
    let wanted = ["One [type:bug] <https://example.org/issues/1> | a\nb", "Two [x] <https://example.org/issues/2>"];
    for text in [
        format!("[\n {one},{two},{others}]"),
        format!("{one}\n{two}\n"),
        format!("[{one}][{two}]"),
        format!("[{one},\n// Later\n{two},\n]"),
        format!("[[{one}],[{two}]]"),
    ] {
        assert_eq!(read(&text), wanted, "{text}");
    }
    assert!(read("[]\n").is_empty());
}

#[test]
fn a_wrong_list_is_refused_with_its_cause() {
    let many = String::from_iter((0..=MOST_IMPORTED).map(|n| format!("- item {n}\n")));
    for (text, cause) in [
        ("12\tOPEN\tA title\tbug\t2026-01-01", "gh issue list --json"),
        (r#"[{"title":"One"},{"ti"#, "not whole JSON"),
        (r#"[{"number":1}]"#, "issue 1 of the list has no title"),
        (r#"[{"title":"a"},{"title":7}]"#, "issue 2 of the list is wrong: title"),
        (&many, "1001 open items"),
        (&format!("- {}", "x".repeat(5000)), "title"),
    ] {
        let error = List::read(text, &[]).err().unwrap().message;
        assert!(error.contains(cause), "{error}");
    }
}

fn imported(id: &str, item: &Item) -> TaskSpec {
    TaskSpec { title: item.title.clone(), body: item.body.clone(), imported: Some(item.mark().into()), ..task(id) }
}

fn issue(number: u64, title: &str) -> Item {
    Item { source: Some(format!("https://example.org/issues/{number}")), ..Item::new(title, "") }
}

#[test]
fn an_item_finds_its_task_by_its_issue_or_else_by_its_title() {
    let tasks = [
        imported("a", &issue(1, "Slow")),
        imported("b", &Item::new("Typed", "")),
        TaskSpec { title: "By hand".into(), ..task("c") },
        TaskSpec { title: "Done by hand".into(), closed: true, ..task("d") },
    ];
    let cases = [
        (vec![issue(2, "Slow"), issue(1, "Renamed")], vec![None, Some("bl-a")]),
        (vec![Item::new("slow", "")], vec![Some("bl-a")]),
        (vec![issue(3, "Typed"), issue(4, "Typed")], vec![Some("bl-b"), None]),
        (vec![Item::new("By Hand", ""), Item::new("Done by hand", "")], vec![Some("bl-c"), None]),
    ];
    for (items, wanted) in cases {
        assert_eq!(Vec::from_iter(matches(&items, &tasks).into_iter().map(|task| Some(task?.id.as_str()))), wanted);
    }
}

#[test]
fn an_update_keeps_the_notes_that_were_added_here() {
    let rule = BEFORE_NOTE;
    let with_rule = format!("old{rule}its own part");
    for (first, now, wanted) in [
        ("old", "old".to_owned(), "new".to_owned()),
        ("old", format!("old{rule}note"), format!("new{rule}note")),
        ("old", format!("rewritten{rule}note"), format!("new{rule}note")),
        ("", "note".to_owned(), format!("new{rule}note")),
        (&with_rule, with_rule.clone(), "new".to_owned()),
        (&with_rule, format!("{with_rule}{rule}note"), format!("new{rule}note")),
    ] {
        let task = TaskSpec { body: now, ..imported("a", &Item::new("Title", first)) };
        assert_eq!(Item::new("Title", "new").body_for(&task), wanted);
    }
}
