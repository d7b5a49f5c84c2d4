//! Search hits, and whatever a handle names.

use super::{agent, local_time};
use crate::cli::out::{ACCENT, BOLD, DIM, NOTABLE, lines, paint};
use crate::cli::table::{cell, detail_row, labelled, maybe, styled, table_without};
use crate::model::lookup::{Hit, HitKind, Note, Resolved, Thing};
use crate::model::record;
use crate::model::text::size;
use crate::styled::fields;

pub fn hits(hits: &[Hit]) -> String {
    let mut rows = Vec::new();
    for hit in hits {
        let place = hit.part.as_ref().map_or(hit.kind.to_string(), |part| format!("part {part}"));
        let project = hit.project.as_ref().and_then(|top| top.file_name());
        rows.push([
            styled(ACCENT, hit.handle),
            styled(DIM, hit.updated_usec.day()),
            maybe(project.map(|name| name.display())),
            if hit.partial.is_some() { styled(NOTABLE, format_args!("{place}, partial")) } else { styled(DIM, place) },
            cell(&hit.excerpt),
        ]);
        if let Some(title) = &hit.title
            && hit.kind == HitKind::Transcript
        {
            rows.push(detail_row(styled(DIM, format_args!("in: {title}"))));
        }
    }
    table_without(&["PROJECT", "DATE"], ["HANDLE", "DATE", "PROJECT", "WHERE", "TEXT"], rows, "Nothing found.")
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
            let summary = paint(BOLD, record::text(row, "summary"));
            format!("{} {summary}\n{}", paint(ACCENT.bold(), handle), labelled(fields::op(row)))
        }
    };
    Vec::from_iter([shown].into_iter().chain(notes.iter().map(note))).join("\n")
}

fn note(note: &Note) -> String {
    let origin = paint(DIM, format_args!("note by {}, {}", note.client, local_time(note.created_usec)));
    format!("{} {origin}\n{}", paint(ACCENT.bold(), note.handle), lines([note.text.trim_end()]))
}
