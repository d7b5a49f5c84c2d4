//! Text from people, models and tools. Its handles become links, and nothing else in it acts.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::code;
use crate::model::handle::Handle;

/// Shows a text as it is, with a link for each handle and each task's id.
pub fn text(text: &str) -> Markup {
    let (names, rest) = split_at_names(text);
    html! {
        @for (before, name) in names { (before) a.handle href={ "/" (name) } { (name) } }
        (rest)
    }
}

pub fn has_link(text: &str) -> bool {
    !split_at_names(text).0.is_empty()
}

/// Returns each handle or id with the text before it, and the text after the last.
fn split_at_names(text: &str) -> (Vec<(&str, &str)>, &str) {
    let mut pieces = Vec::new();
    let (mut done, mut at) = (0, 0);
    for word in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let bare = word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_task = bare.len() == 4
            && bare.bytes().all(|byte| byte.is_ascii_hexdigit())
            && ends_with_word(&text[done..at], "bl-");
        if is_task || is_handle(bare) {
            let start = if is_task { at - "bl-".len() } else { at };
            pieces.push((&text[done..start], &text[start..at + bare.len()]));
            done = at + bare.len();
        }
        at += word.len();
    }
    (pieces, &text[done..])
}

fn ends_with_word(text: &str, word: &str) -> bool {
    text.strip_suffix(word).is_some_and(|before| !before.ends_with(char::is_alphanumeric))
}

/// Only capitals count, or many a short commit would be taken for one. Every handle has a digit and a letter.
fn is_handle(word: &str) -> bool {
    word.len() == 6
        && word.contains(|c: char| c.is_ascii_digit())
        && word.contains(|c: char| c.is_ascii_uppercase())
        && word.parse::<Handle>().is_ok_and(|handle| handle.as_str() == word)
}

/// Renders Markdown. Its tags show as they were typed, and an image is only a link, so nothing is run or loaded.
pub fn markdown(source: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut parser = pulldown_cmark::TextMergeWithOffset::new(Parser::new_ext(source, options).into_offset_iter());
    let own = |markup: Markup| Event::InlineHtml(markup.into_string().into());
    let mut events = Vec::new();
    while let Some((event, range)) = parser.next() {
        events.push(match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let language = if let CodeBlockKind::Fenced(language) = &kind { language.as_ref() } else { "" };
                own(code::block(language, &inner_text(&mut parser)))
            }
            Event::Start(Tag::HtmlBlock) => own(code::block("html", &inner_text(&mut parser))),
            Event::Start(Tag::Link { dest_url, .. }) => own(link(&dest_url, &inner_text(&mut parser))),
            Event::Start(Tag::Image { dest_url, .. }) => {
                own(link(&dest_url, &format!("image: {}", inner_text(&mut parser))))
            }
            // In a text about code, `__init__` is a name far more often than it is emphasis.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if source[range.start..].starts_with('_') => {
                Event::Text("__".into())
            }
            // An alignment would be a `style`, which the content policy forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => own(text(&words)),
            Event::Code(words) => own(html! { code { (text(&words)) } }),
            Event::SoftBreak => Event::HardBreak,
            other => other,
        });
    }
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events.into_iter());
    html! { div.prose { (PreEscaped(rendered)) } }
}

/// Reads up to the end of the tag that has just begun, and returns the text in it.
fn inner_text<'a, R>(events: &mut impl Iterator<Item = (Event<'a>, R)>) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for (event, _) in events {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) if depth == 0 => break,
            Event::End(_) => depth -= 1,
            Event::Text(words) | Event::Code(words) | Event::Html(words) | Event::InlineHtml(words) => text += &words,
            _ => text.push(' '),
        }
    }
    text
}

/// A link shows its address, so that its text cannot hide where it leads. Only one to the web can be followed.
fn link(address: &str, label: &str) -> Markup {
    let is_on_web = ["http://", "https://"].iter().any(|scheme| address.starts_with(scheme));
    let shown = html! {
        @if is_on_web {
            a href=(address) target="_blank" rel="noopener noreferrer" { (address) }
        } @else {
            (text(address))
        }
    };
    html! { @if label == address { (shown) } @else { (text(label)) " (" (shown) ")" } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handles_and_the_ids_of_tasks_are_links_and_other_words_are_not() {
        let shown = text("<K7M2QX>, é#K7M2QX bl-1a2b tbl-1a2b 234567 ACCEPT k7m2qx K7M2QXX").into_string();
        let link = |name: &str| format!(r#"<a class="handle" href="/{name}">{name}</a>"#);
        let wanted =
            format!("&lt;{0}&gt;, é#{0} {1} tbl-1a2b 234567 ACCEPT k7m2qx K7M2QXX", link("K7M2QX"), link("bl-1a2b"));
        assert_eq!(shown, wanted);
    }

    #[test]
    fn no_markdown_makes_a_tag_or_an_attribute_of_its_own() {
        let pieces = [
            "<script>",
            "</pre>",
            "<img src=x onerror=y>",
            "![a](http://h/\"i)",
            "[a](javascript:x)",
            "<javascript:x>",
            "[a]",
            "\n\n[a]: data:x\n",
            "[![b](//h/i)](JAVASCRIPT:x)",
            "```",
            "\" onclick=\"",
            "\n",
            "\n\n",
            "`",
            "|a|\n|-:|\n",
            "__",
            "> ",
            "- [x] ",
            "K7M2QX",
            "&lt;b&gt;",
            "<!--",
            "# ",
            "[a](https://h/ \"t\")",
            "<a@h.org>",
        ];
        let allowed = [
            "</?(p|pre|code|em|strong|del|ul|li|h1|h2|hr|br|blockquote|table|thead|tbody|tr|th|td|a|span|div)( /)?>",
            r#"<(div|span|pre) class="[a-z -]+">"#,
            r#"<input disabled="" type="checkbox"( checked="")?/>"#,
            r#"<a class="handle" href="/K7M2QX">"#,
            r#"<a href="https?://[^"<>]*" target="_blank" rel="noopener noreferrer">"#,
        ];
        let (allowed, mut random) = (regex::Regex::new(&allowed.join("|")).unwrap(), fastrand::Rng::with_seed(11));
        for _ in 0..1000 {
            let source: String = (0..random.usize(1..8)).map(|_| random.choice(pieces).unwrap()).collect();
            let rendered = markdown(&source).into_string();
            assert!(!allowed.replace_all(&rendered, "").contains('<'), "{source:?} gave {rendered}");
        }
    }
}
