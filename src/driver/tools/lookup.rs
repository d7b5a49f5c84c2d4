//! The tools that read output, search, resolve a handle and write a note.

use serde::Deserialize;

use super::{Answer, Call, built_in};
use crate::model::block::Block;
use crate::model::error::{Result, error};
use crate::model::limits::{QUERY_BYTES, require_text};
use crate::model::lookup::{Hit, Resolved, Thing};
use crate::model::op::Verb;
use crate::model::options::{self, Plain};
use crate::model::page::Operation;
use crate::model::record;
use crate::store::search::{self, Index};
use crate::verbs::{self, jobs, survey};

#[derive(Deserialize)]
pub struct Pager {
    address: String,
    operation: Option<Operation>,
    pattern: Option<String>,
    line: Option<u64>,
    lines: Option<u64>,
}

#[derive(Deserialize)]
pub struct Text {
    text: String,
}

#[derive(Deserialize)]
pub struct Named {
    handle: String,
}

pub fn page(call: &Call<'_>, Pager { address, operation, pattern, line, lines }: Pager) -> Result<Answer> {
    // A conversation that litany began alone holds markers with its own addresses.
    if address.starts_with("steps/") {
        return built_in::run(call);
    }
    let (handle, offset) = address
        .split_once('@')
        .map_or((address.as_str(), None), |(handle, offset)| (handle, Some(offset.trim().parse())));
    let offset = offset.transpose().map_err(|_| error!(InvalidArgs, "an address is a handle, or HANDLE@BYTE"))?;
    let operation = operation.unwrap_or(if pattern.is_some() { Operation::Grep } else { Operation::Read });
    let options = options::Page { pattern, offset, line, lines, bytes: None };
    Ok(jobs::read::page(call.cx, [handle, operation.as_str()], options)?.blocks().into())
}

/// Reads the index itself, since a driver never waits for the server.
pub fn search(call: &Call<'_>, Text { text }: Text) -> Result<Answer> {
    require_text("text to search for", &text, QUERY_BYTES)?;
    // Its own conversation holds these very words, in this call.
    let hits = Index::open(&call.cx.paths.cache().join(search::FILE))?.search(
        &text,
        |handle| handle != call.agent.handle,
        None,
        10,
    )?;
    let line = |Hit { handle, kind, excerpt, .. }: &Hit| format!("{handle} ({kind}): {excerpt}\n");
    let none = || Block::Remark("Nothing found. The very latest work may not be indexed yet.".into());
    Ok(if hits.is_empty() { none() } else { Block::Page(hits.iter().map(line).collect()) }.into())
}

pub fn resolve(call: &Call<'_>, Named { handle }: Named) -> Result<Answer> {
    let Resolved { thing, notes } =
        verbs::resolve::resolve(call.cx, &handle, |agent| Ok(survey::agent(call.cx, agent)?.member.record))?;
    let shown = match thing {
        Thing::Note(note) => Block::Text(format!("Note {} by {}:\n{}", note.handle, note.client, note.text)),
        thing => Block::Page(record::to_map(&thing).iter().map(|(key, value)| format!("{key}: {value}\n")).collect()),
    };
    let notes: String =
        notes.iter().map(|note| format!("Note {} by {}: {}\n", note.handle, note.client, note.text)).collect();
    Ok(Block::Group(vec![shown, Block::Text(notes)]).into())
}

pub fn note(call: &Call<'_>, Text { text }: Text) -> Result<Answer> {
    let note = call.perform(Verb::Note, [&text], Plain {}, verbs::notes::note)?;
    Ok(Block::Remark(format!("Wrote note {}.", note.handle)).into())
}
