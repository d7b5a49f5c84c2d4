//! The one address of each handle, in each of its forms.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::{agent, board, content, jobs};
use crate::bus::{Client, all_pages};
use crate::model::error::Result;
use crate::model::lookup::{Note, Resolved, Thing};
use crate::model::options::{Plain, Transcript};
use crate::model::record;
use crate::model::text::{inert_json, size};
use crate::styled::{document, fields, nquads};
use crate::web::accept::Format;
use crate::web::html::{self, Live, Page, text};

/// Which part of something long a page shows.
#[derive(Deserialize)]
pub struct Place {
    /// A page of a conversation, from this entry on.
    pub from: Option<u32>,
    /// The end of a conversation, and nothing before this entry.
    pub since: Option<u32>,
    /// A page of a blob or of a job's output, from this byte on.
    pub offset: Option<u64>,
}

pub fn respond(client: &Client, name: &str, format: Format, place: Place) -> Result<Response> {
    let resolved = client.manager().resolve(name, Plain {})?;
    let handle = resolved.thing.handle();
    let body = match format {
        Format::Html => return Ok(page(client, &resolved, &place)?.into_response()),
        Format::Json => inert_json(&format!("{:#}\n", record::to_value(&resolved))).into_owned(),
        Format::NQuads => nquads::statements(handle.as_str(), &record::to_map(&resolved)),
        Format::Markdown if matches!(resolved.thing, Thing::Agent(_)) => {
            let page =
                |after| client.agents().transcript(handle.as_str(), Transcript { after, ..Transcript::default() });
            document::resolved(&resolved, &all_pages(None, page, |part| &part.part)?)
        }
        Format::Markdown => document::resolved(&resolved, &[]),
    };
    Ok(([(CONTENT_TYPE, format!("{}; charset=utf-8", format.media_type()))], body).into_response())
}

fn page(client: &Client, Resolved { thing, notes }: &Resolved, place: &Place) -> Result<Page> {
    let notes = &html! { @for own in notes { (note(own)) } };
    let (title, body) = match thing {
        Thing::Agent(record) => return agent::page(client, record, place, notes),
        Thing::Job(job) => return jobs::page(client, job, place.offset, notes),
        Thing::Task(task) => return Ok(board::task(task, notes)),
        Thing::Note(own) => (format!("Note {}", own.handle), note(own)),
        Thing::Op { handle, row } => (
            format!("Op {handle}"),
            html! { p { (text(record::text(row, "summary"))) } (html::fields(&fields::op(row))) },
        ),
        Thing::Blob(blob) => {
            let content = content::page(client, blob.handle, Some(place.offset.unwrap_or(0)))?;
            (
                format!("Blob {}", blob.handle),
                html! { p.meta { span { (size(blob.size)) } span { "SHA-256 " (blob.sha256) } } (content) },
            )
        }
    };
    Ok(Page::new(&title, Live::Never, html! { header.heading { h1 { (title) } } (body) (notes) }))
}

fn note(note: &Note) -> Markup {
    html! {
        aside.card id={ "note-" (note.handle) } {
            p.meta {
                (html::link(note.handle)) span { "note by " (text(&note.client)) } (html::when(note.created_usec))
            }
            (html::markdown(&note.text))
        }
    }
}
