//! `yog task import` and `yog task reopen`.

use crate::manual::blocks;
use crate::support::tasks::Backlog;
use crate::support::*;

#[test]
fn a_markdown_list_becomes_tasks_and_a_repeat_updates_them_and_makes_none_twice() {
    session(|| {
        let shop = Backlog::new();
        let list = blocks("docs/import.md", "markdown").remove(0);
        let import = |bytes: Vec<u8>, more: &[&str]| {
            shop.repo.write("TODO.md", bytes);
            shop.cli(&["task", "import", "TODO.md", "--tag", "tonight"]).args(more).json()["tasks"].clone()
        };
        assert_eq!(import(list.clone().into(), &["--dry-run"]).column("outcome"), ["created", "created"]);
        assert_eq!(shop.board(), json!([]));
        let tasks = import(list.clone().into(), &[]);
        let [round, slow] = tasks.column("id")[..] else { panic!("{tasks}") };
        assert_eq!(shop.board().column("title"), ["Round the total", "Slow checkout"]);
        assert_has(
            &shop.task(slow),
            json!({"source": "https://example.org/shop/issues/7", "tags": ["cart", "tonight"]}),
        );

        // As PowerShell saves it.
        let wide =
            format!("\u{feff}{}", list.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(import(wide, &[]).column("outcome"), ["unchanged", "unchanged"]);

        shop.call("Tasks.Update", &[round], json!({"note": "Use cents.", "priority": 1}));
        shop.cli(&["task", "close", slow]).ok();
        shop.call("Tasks.Update", &[round], json!({"title": "My own words"}));
        shop.cli(&["task", "import", "TODO.md", "--tag", "more"]).ok();
        assert_has(&shop.task(round), json!({"title": "My own words", "tags": ["cart", "tonight", "more"]}));
        shop.claim(round);
        let edited = list.replace("9.999", "10.001").replace("Slow checkout", "Slow pay") + "- [ ] New\n";
        let tried = shop.cli(&["task", "import", "--dry-run"]).stdin(&edited).exits(0);
        assert_contains(&tried.stderr, &format!("work has begun on the old text of {round}"));
        assert_eq!(import(edited.into(), &[]).column("outcome"), ["updated", "closed", "created"]);
        let task = shop.task(round);
        assert!(task.text("body").starts_with("It shows 10.001") && task.text("body").contains("Use cents."), "{task}");
        assert_eq!((task.number("priority"), shop.board().items().len()), (1, 3));
        assert_contains(&shop.cli(&["bl", "list"]).ok(), "Round the total");
    });
}

#[test]
fn issues_come_from_standard_input_and_a_bad_list_changes_nothing() {
    session(|| {
        let shop = Backlog::scripted(|_| say("Done."));
        let issue = |number: u32, title: &str| {
            json!({"number": number, "title": title, "body": "+++\r\n$(reboot)", "labels": [{"name": "good first issue"}],
                "url": format!("https://example.org/shop/issues/{number}")})
        };
        let import = |text: String| shop.cli(&["task", "import"]).stdin(text);
        assert_contains(&import(json!([issue(1, "--help"), issue(2, "--help")]).to_string()).ok(), "2 new");
        assert_contains(&import(json!([issue(2, "Renamed")]).to_string()).ok(), "1 updated");
        for (text, cause) in [
            (json!([issue(3, "Fine"), issue(4, "")]).to_string(), "issue 2 of the list has no title"),
            ("3\tOPEN\tA title".into(), "gh issue list --json"),
            ("- x\n".repeat(5 << 20), "over the limit"),
        ] {
            assert_contains(&import(text).exits(1).stderr, cause);
        }
        let board = shop.board();
        assert_eq!(board.column("title"), ["--help", "Renamed"]);
        assert_has(&board[1], json!({"tags": ["good-first-issue"]}));
        shop.yog.finish(&shop.start(board[1].text("id")));
        assert_eq!(
            shop.yog.model.last().goal(),
            "Renamed\n\n+++\n$(reboot)\n\nIts source: https://example.org/shop/issues/2"
        );
    });
}

#[test]
fn a_closed_task_shows_what_it_delivered_and_a_fleet_does_it_again_once_it_is_reopened() {
    session(|| {
        let shop = Backlog::scripted(|request| match (request.round(), request.goal().contains("Bring one back")) {
            (0, false) => bash("rm test_a test_b; echo more >> README"),
            (0, true) => bash("echo again > test_a"),
            _ => say("Done."),
        });
        ["test_a", "test_b"].iter().for_each(|file| shop.repo.write(file, "one\ntwo\n"));
        shop.repo.commit("Add tests");
        let id = shop.add_with("Tidy", json!({"tags": ["night"]}));
        assert_contains(&shop.cli(&["task", "reopen", &id]).exits(1).stderr, "is open already");
        shop.fleet(1, true);
        let (task, commit) = (shop.await_closed(&id), shop.repo.git(&["rev-parse", "main"]));
        assert_has(&task["delivered"], json!({"commit": commit, "files": 3, "deleted_files": 2}));
        assert_contains(&shop.cli(&["board"]).ok(), &format!("{commit:.10} on main: 3 files, +1 -4, 2 deleted"));
        assert_eq!(shop.call("Tasks.Diff", &[&id], json!({})).column("status"), ["modified", "deleted", "deleted"]);

        let reopened = shop.cli(&["task", "reopen", &id, "--note", "Bring one back"]).json();
        assert_has(&reopened, json!({"id": id, "tags": ["night"], "delivered": null}));
        await_true("a second delivery", || shop.delivered().len() == 2);
        assert_has(&shop.await_closed(&id)["delivered"], json!({"files": 1, "added_lines": 1}));
        assert_eq!(shop.repo.read("test_a"), "again\n");
    });
}
