//! A conversation's parts. Messages and replies are open, and all else is one line until it is asked for.

use maud::{Markup, html};

use super::content;
use crate::bus::Client;
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::image;
use crate::model::job::job_line;
use crate::model::options::{Plain, Transcript};
use crate::model::text::{command_line, one_line, size};
use crate::model::transcript::{OPERATOR, Part, PartKind, Place};
use crate::web::html::{self, Fragment, code, diff, text};

const LINE_BYTES: usize = 160;

pub fn parts(agent: Handle, parts: &[Part]) -> Markup {
    html! {
        @for entry in parts.chunk_by(|one, other| one.place().entry == other.place().entry) {
            div.entry id={ "e" (entry[0].place().entry) } {
                @for own in entry { (part(agent, own)) }
            }
        }
    }
}

fn part(agent: Handle, part: &Part) -> Markup {
    let id = format!("p{}", part.part);
    let is_cut = part.omitted_bytes.is_some() || part.patch.is_some();
    let whole = is_cut.then(|| format!("/{agent}/parts/{}", part.part));
    let is_operators = part.from.as_deref() == Some(OPERATOR);
    html! {
        @if part.kind == PartKind::Text || (part.kind == PartKind::Message && is_operators) {
            div.item.(if is_operators { "message" } else { "reply" }) id=(id) tabindex="-1" {
                div.whole data-src=[whole] {
                    (body(part))
                    @if let Some(bytes) = part.omitted_bytes {
                        button.quiet.expand type="button" { "Show the other " (size(bytes)) }
                    }
                }
            }
        } @else {
            details.part.(part.kind).failed[part.is_error == Some(true)] id=(id) {
                summary.item { (line(part)) }
                div.whole data-src=[whole] { (body(part)) }
            }
        }
        @if part.kind != PartKind::ToolCall { (images(part)) }
    }
}

/// The line that stands for a part while it is closed.
fn line(part: &Part) -> Markup {
    let bytes = part.text.len() as u64 + part.omitted_bytes.unwrap_or(0);
    let start = one_line(part.text.strip_prefix("Exit code: 0\n").unwrap_or(&part.text), LINE_BYTES);
    let (label, about) = match part.kind {
        PartKind::ToolCall => {
            let about = part.brief.clone().unwrap_or_else(|| command_line(&part.text, LINE_BYTES));
            (part.tool.clone().unwrap_or_default(), about)
        }
        PartKind::ToolResult if let Some(job) = job_line(part.tail.as_deref().unwrap_or(&part.text)) => {
            (String::new(), job.trim_matches(['[', ']']).to_owned())
        }
        PartKind::ToolResult => (size(bytes), start),
        PartKind::Message => (part.from.clone().unwrap_or_default(), start),
        kind => (kind.to_string(), start),
    };
    html! {
        @if !label.is_empty() { span.label { (text(&label)) } " " }
        span.about { (text(&about)) }
        @if let Some(purpose) = &part.description { " " span.dim { "# " (purpose) } }
    }
}

fn body(part: &Part) -> Markup {
    match part.kind {
        PartKind::Message if part.from.as_deref() != Some(OPERATOR) => html! { pre { (text(&part.text)) } },
        PartKind::Text | PartKind::Message | PartKind::Thinking | PartKind::Summary => html::markdown(&part.text),
        PartKind::ToolCall if let Some(patch) = &part.patch => diff::of_edit(patch),
        PartKind::ToolCall => code::block(if part.brief.is_some() { "json" } else { "sh" }, &part.text),
        PartKind::ToolResult | PartKind::Damaged | PartKind::Discarded => html! { pre { (text(&part.text)) } },
    }
}

fn images(part: &Part) -> Markup {
    let named = image::named_in(&part.text).chain(image::named_in(part.tail.as_deref().unwrap_or_default()));
    html! { @for blob in named { a.picture href={ "/" (blob) } { (content::picture(blob)) } } }
}

/// One part, uncut.
pub fn whole_part(client: &Client, (agent, name): (String, String), _: Plain) -> Result<Fragment> {
    let Place { entry, block } = name.parse()?;
    let after = Some(format!("{entry}.{}", block.saturating_sub(1)));
    let parts = client
        .agents()
        .transcript(&agent, Transcript { after, full: true, limit: Some(1), ..Transcript::default() })?;
    let part =
        parts.iter().find(|part| part.part == name).ok_or_else(|| error!(NotFound, "there is no part {name}"))?;
    Ok(Fragment(html! { (body(part)) (html::omitted(part.omitted_bytes)) }))
}
