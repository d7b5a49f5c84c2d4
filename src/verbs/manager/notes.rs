//! Note: text that is found again from every handle in it.

use crate::context::Context;
use crate::model::error::Result;
use crate::model::handle::Kind;
use crate::model::limits::{NOTE_BYTES, require_text};
use crate::model::lookup::{Note, possible_handles};
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::store::{handles, notes};
use crate::verbs::once;

pub fn note(cx: &Context, op: &mut Op, [text]: [&str; 1], _: Plain) -> Result<Note> {
    require_text("note", text, NOTE_BYTES)?;
    let note = once::commit(cx, op, "write", |db, op| {
        let mut mentions = Vec::new();
        for handle in possible_handles(text) {
            if handles::kind(db, handle)?.is_some() {
                mentions.push(handle);
            }
        }
        let handle = handles::mint(db, Kind::Note)?;
        let note =
            Note { handle, text: text.to_owned(), client: op.client.clone(), created_usec: Usec::now(), mentions };
        notes::add(db, &note, op.id)?;
        Ok(note)
    })?;
    op.summary = format!("Wrote note {}: {}", note.handle, one_line(text, 200));
    Ok(note)
}
