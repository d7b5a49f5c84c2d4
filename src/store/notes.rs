//! Notes, which are added and never changed, and the handles that each mentions.

use rusqlite::Connection;

use super::changes::touch;
use super::sql::{Json, Sql, first, json};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::lookup::Note;

pub fn add(db: &Connection, note: &Note, op: Handle) -> Result<()> {
    db.run("INSERT INTO notes VALUES (?, ?, ?)", (note.handle, op, Json(note)))?;
    for mentioned in &note.mentions {
        db.run("INSERT INTO mentions VALUES (?, ?)", (mentioned, note.handle))?;
    }
    touch(db, note.handle)
}

pub fn get(db: &Connection, handle: Handle) -> Result<Option<Note>> {
    db.one("SELECT note FROM notes WHERE handle = ?", [handle], |row| json(row, "note"))
}

/// Lists the notes that mention a handle, oldest first.
pub fn mentioning(db: &Connection, handle: Handle) -> Result<Vec<Note>> {
    let sql = "SELECT n.note FROM mentions m JOIN notes n ON n.handle = m.note WHERE m.handle = ? ORDER BY n.rowid";
    db.all(sql, [handle], |row| json(row, "note"))
}

pub fn handles(db: &Connection) -> Result<Vec<Handle>> {
    db.all("SELECT handle FROM notes ORDER BY rowid", [], first)
}
