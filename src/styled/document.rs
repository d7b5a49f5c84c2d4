//! Markdown pages, which run no script and load nothing, whatever was said in them.

use pulldown_cmark::{Event, Parser, Tag};

use super::conversation::omitted;
use super::fields::{self, Field};
use crate::model::lookup::{Resolved, Thing};
use crate::model::record;
use crate::model::text::{inert, one_line, size};
use crate::model::transcript::{Part, PartKind};

/// The page of whatever a handle names. `parts` is an agent's conversation.
pub fn resolved(Resolved { thing, notes }: &Resolved, parts: &[Part]) -> String {
    let (title, fields, body) = match thing {
        Thing::Agent(agent) => (agent.title.clone(), fields::agent(agent), transcript(parts)),
        Thing::Job(job) => {
            let output = fenced(job.output.as_deref().unwrap_or_default().trim_end());
            ("Job".into(), fields::job(job), format!("{}\n\n{output}", fenced(&job.command)))
        }
        Thing::Task(task) => {
            (format!("{} {}", task.id, task.title), fields::task(task), prose(task.body.as_deref().unwrap_or_default()))
        }
        Thing::Op { row, .. } => (record::text(row, "summary").into(), fields::op(row), String::new()),
        Thing::Note(note) => (format!("Note by {}", note.client), Vec::new(), prose(&note.text)),
        Thing::Blob(blob) => {
            (format!("A blob of {}", size(blob.size)), Vec::new(), format!("SHA-256: {}", blob.sha256))
        }
    };
    let item = |(label, value): &Field<'_>| match *label {
        "" => format!("  - {}\n", words(&value.text)),
        label => format!("- {}: {}\n", words(label), words(&value.text)),
    };
    let mut blocks = vec![format!("# {} {}", thing.handle(), words(&title)), fields.iter().map(item).collect(), body];
    blocks.extend(notes.iter().map(|note| format!("## Note {}\n\n{}", note.handle, prose(&note.text))));
    let blocks = blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty());
    inert(&Vec::from_iter(blocks).join("\n\n")).into_owned() + "\n"
}

pub fn transcript(parts: &[Part]) -> String {
    let one = |part: &Part| {
        let text = &*inert(part.text.trim_end());
        let name = word(part.tool.as_deref().or(part.from.as_deref()).unwrap_or_default(), 100);
        let body = match part.kind {
            PartKind::Message | PartKind::Text => format!("## {name} ({})\n\n{}", part.part, prose(text)),
            PartKind::ToolCall if let Some(patch) = &part.patch => {
                return format!("**Call of {name}** ({})\n\n{}\n", part.part, fenced_as("diff", patch.trim_end()));
            }
            PartKind::ToolCall => {
                let purpose =
                    part.description.as_ref().map(|text| format!(": {}", word(text, 400))).unwrap_or_default();
                format!("**Call of {name}** ({}){purpose}\n\n{}", part.part, fenced(text))
            }
            kind => format!("**{}** ({})\n\n{}", kind.as_str().replace('_', " "), part.part, fenced(text)),
        };
        let note = omitted(part).map(|note| format!("\n\n*{note}*")).unwrap_or_default();
        let tail =
            part.tail.as_ref().map(|tail| format!("\n\n{}", fenced(&inert(tail.trim_end())))).unwrap_or_default();
        body + &note + &tail + "\n"
    };
    inert(&Vec::from_iter(parts.iter().map(one)).join("\n")).into_owned()
}

/// Returns text for the middle of a line, in which nothing begins a tag or a link.
fn word(text: &str, bytes: usize) -> String {
    one_line(text, bytes).replace('<', "&lt;").replace('[', "&#91;")
}

/// Writes one line so that only what it has between backticks is markup.
pub(super) fn words(text: &str) -> String {
    let line = one_line(text, 2000);
    let escaped = |text: &str| {
        let escape = |c: char| if r"\`*_~<[#&".contains(c) { format!("\\{c}") } else { c.into() };
        String::from_iter(text.chars().map(escape))
    };
    if line.contains("``") || line.matches('`').count() % 2 == 1 {
        return escaped(&line);
    }
    let part = |(at, text): (usize, &str)| if at % 2 == 1 { format!("`{text}`") } else { escaped(text) };
    line.split('`').enumerate().map(part).collect()
}

pub(super) fn fenced(text: &str) -> String {
    fenced_as("", text)
}

fn fenced_as(language: &str, text: &str) -> String {
    // The fence is longer than any run of backticks in the text, so that the text cannot end the block.
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Keeps a text's own Markdown, but shows its tags and images as they were typed. Code is left as it is.
pub(super) fn prose(text: &str) -> String {
    let escape = |outside: &str| outside.replace('<', "&lt;").replace("![", "&#33;[");
    let (mut escaped, mut done) = (String::new(), 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            escaped += &(escape(&text[done..range.start]) + &text[range.clone()]);
            done = range.end;
        }
    }
    escaped += &escape(&text[done..]);
    if is_harmless(&escaped) { escaped } else { fenced(text) }
}

/// Whether Markdown has no tag, no image and no link to a script, and leaves no block open for what follows it.
fn is_harmless(text: &str) -> bool {
    let followed = format!("{text}\n\n---");
    let is_harmful = |event: &Event<'_>| match event {
        Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => true,
        Event::Start(Tag::Link { dest_url, .. }) => {
            let scheme = dest_url.split(['/', '#', '?']).next().and_then(|start| start.split_once(':'));
            scheme.is_some_and(|(scheme, _)| !["http", "https", "mailto"].contains(&scheme) && !scheme.contains('.'))
        }
        _ => false,
    };
    let parser = Parser::new(&followed);
    // A definition would also give a meaning to brackets in other parts of the page.
    let has_definitions = parser.reference_definitions().iter().next().is_some();
    let events = Vec::from_iter(parser);
    !has_definitions && !events.iter().any(is_harmful) && events.last() == Some(&Event::Rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_markdown_has_no_markup_but_its_code() {
        assert_eq!(words("__init__ <b> fails `test_a <b>`"), r"\_\_init\_\_ \<b> fails `test_a <b>`");
        assert_eq!(words("a ` and ![x](y)"), r"a \` and !\[x](y)");
    }

    #[test]
    fn prose_keeps_its_markdown_and_its_code_and_shows_tags_as_text() {
        let plain = "# Done\n\nSee [it](https://example.org) and `Vec<T>`.\n\n```html\n<img src=x>\n```";
        assert_eq!(prose(plain), plain);
        assert_eq!(
            prose("a <img src=x onerror=y> ![b](http://h/c)"),
            "a &lt;img src=x onerror=y> &#33;[b](http://h/c)"
        );
        for unsafe_text in ["[a](javascript:alert(1))", "```\nnever closed", "[a]: javascript:x"] {
            assert_eq!(prose(unsafe_text), fenced(unsafe_text));
        }
    }
}
