//! Search hits, and whatever a handle names.

use serde_json::Value;

use super::{agent, local_time};
use crate::cli::out::{ACCENT, BOLD, DIM, lines, paint};
use crate::cli::table::{cell, fields, styled, table};
use crate::model::lookup::{Hit, HitKind, Note, Resolved, Thing};
use crate::model::text::size;

pub fn hits(hits: &[Hit]) -> String {
    let mut rows = Vec::new();
    for hit in hits {
        let place = hit.part.as_ref().map_or(hit.kind.to_string(), |part| format!("part {part}"));
        rows.push([styled(ACCENT, hit.handle), styled(DIM, place), cell(&hit.excerpt)]);
        if let Some(title) = &hit.title
            && hit.kind != HitKind::Goal
        {
            rows.push([cell(""), cell(""), styled(DIM, format_args!("in: {title}"))]);
        }
    }
    table(["HANDLE", "WHERE", "TEXT"], rows, "Nothing found.")
}

pub fn resolved(Resolved { thing, notes }: &Resolved) -> String {
    let shown = match thing {
        Thing::Agent(record) => agent::agent(record),
        Thing::Note(own) => note(own),
        Thing::Task(task) => super::task(task),
        Thing::Job(job) => super::jobs::job(job),
        Thing::Blob(blob) => {
            let size = size(blob.size);
            format!(
                "{} a blob of {size}. To read it: yog page {} read\n",
                paint(ACCENT.bold(), blob.handle),
                blob.handle
            )
        }
        Thing::Op { handle, row } => {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let rest = row.iter().filter(|(key, _)| !["id", "summary"].contains(&key.as_str()));
            let summary = paint(BOLD, row.get("summary").map(text).unwrap_or_default());
            format!(
                "{} {summary}\n{}",
                paint(ACCENT.bold(), handle),
                fields(rest.map(|(key, value)| (key.as_str(), Some(cell(text(value))))))
            )
        }
    };
    Vec::from_iter([shown].into_iter().chain(notes.iter().map(note))).join("\n")
}

fn note(note: &Note) -> String {
    let origin = paint(DIM, format_args!("note by {}, {}", note.client, local_time(note.created_usec)));
    format!("{} {origin}\n{}", paint(ACCENT.bold(), note.handle), lines([note.text.trim_end()]))
}
