//! The patch format that OpenAI's models are trained on.

use crate::model::error::{Result, bail};
use crate::model::text::quoted;

#[derive(Debug, PartialEq)]
pub struct Change<'a> {
    pub path: &'a str,
    pub kind: Kind<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Kind<'a> {
    Add(Vec<&'a str>),
    Delete,
    Update { move_to: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Hunk<'a> {
    /// Lines that come before the hunk in the file, outermost first, such as a class and then a method.
    pub anchors: Vec<&'a str>,
    pub lines: Vec<Line<'a>>,
    pub is_at_end: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Line<'a> {
    Context(&'a str),
    Removed(&'a str),
    Added(&'a str),
}

pub fn parse(patch: &str) -> Result<Vec<Change<'_>>> {
    let mut changes: Vec<Change<'_>> = Vec::new();
    for (line, number) in numbered_lines(patch) {
        let header = |name: &str| line.strip_prefix("*** ")?.strip_prefix(name).map(str::trim);
        let begun = [
            header("Add File:").map(|path| (path, Kind::Add(Vec::new()))),
            header("Delete File:").map(|path| (path, Kind::Delete)),
            header("Update File:").map(|path| (path, Kind::Update { move_to: None, hunks: Vec::new() })),
        ];
        if let Some((path, kind)) = begun.into_iter().flatten().next() {
            changes.push(Change { path, kind });
            continue;
        }
        let is_taken = match changes.last_mut().map(|change| &mut change.kind) {
            // Whatever wraps the patch, such as a shell's here-document, is no part of it.
            None => true,
            Some(Kind::Delete) => line.trim().is_empty(),
            Some(Kind::Add(lines)) => {
                let text = if line.is_empty() { Some("") } else { line.strip_prefix('+') };
                lines.extend(text);
                text.is_some()
            }
            Some(Kind::Update { move_to, .. }) if header("Move to:").is_some() => {
                *move_to = header("Move to:");
                true
            }
            Some(Kind::Update { hunks, .. }) => take_line(hunks, line),
        };
        if !is_taken {
            bail!(
                InvalidArgs,
                "line {number} of the patch, {}, must begin with +, or in an update with -, a space or @@",
                quoted(line)
            );
        }
    }
    if changes.is_empty() {
        bail!(
            InvalidArgs,
            "the patch names no file; begin each with `*** Update File: PATH`, as the tool's description shows"
        );
    }
    Ok(changes)
}

/// The patch's lines, each with its number, without the empty ones that only separate its parts.
fn numbered_lines(patch: &str) -> Vec<(&str, usize)> {
    let lines: Vec<&str> = patch.lines().take_while(|line| line.trim_end() != "*** End Patch").collect();
    let mut number = 0;
    let mut runs = lines.chunk_by(|a, b| a.is_empty() && b.is_empty()).peekable();
    let mut numbered = Vec::new();
    while let Some(run) = runs.next() {
        // An empty line stands for one of the file's, unless it only sets the next part of the patch apart.
        let ends_part = runs.peek().is_none_or(|next| next[0].starts_with("@@") || next[0].starts_with("*** "));
        if !(run[0].is_empty() && ends_part) {
            numbered.extend(run.iter().copied().zip(number + 1..));
        }
        number += run.len();
    }
    numbered
}

/// Adds a line to a file's hunks. Returns false if it cannot be part of a hunk.
fn take_line<'a>(hunks: &mut Vec<Hunk<'a>>, line: &'a str) -> bool {
    let anchor = line.strip_prefix("@@");
    if hunks.last().is_none_or(|hunk| anchor.is_some() && !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let hunk = hunks.last_mut().expect("there is one by now");
    match (anchor, line.split_at_checked(1)) {
        (Some(anchor), _) => {
            // A unified diff has line numbers here, between two such marks.
            let text = anchor.split_once("@@").filter(|_| anchor.starts_with(" -")).map_or(anchor, |(_, text)| text);
            if !text.trim().is_empty() {
                hunk.anchors.push(text.trim());
            }
        }
        _ if line.is_empty() => hunk.lines.push(Line::Context("")),
        _ if line.trim_end() == "*** End of File" => hunk.is_at_end = true,
        (_, Some((" ", text))) => hunk.lines.push(Line::Context(text)),
        (_, Some(("-", text))) => hunk.lines.push(Line::Removed(text)),
        (_, Some(("+", text))) => hunk.lines.push(Line::Added(text)),
        _ => return line == r"\ No newline at end of file",
    }
    true
}
