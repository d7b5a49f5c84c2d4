//! Gives out handles. All kinds of thing share one set, so a handle alone says what it names.

use rusqlite::Connection;

use super::sql::{Sql, word};
use crate::config::process::random;
use crate::model::error::Result;
use crate::model::handle::{Handle, Kind};

/// Returns a handle that has never named anything.
pub fn mint(db: &Connection, kind: Kind) -> Result<Handle> {
    loop {
        let handle = Handle::draw(random);
        if db.run("INSERT OR IGNORE INTO handles VALUES (?, ?)", (handle, kind.as_str()))? == 1 {
            return Ok(handle);
        }
    }
}

/// Returns the kind of thing that a handle names, or named before it was deleted.
pub fn kind(db: &Connection, handle: Handle) -> Result<Option<Kind>> {
    db.one("SELECT kind FROM handles WHERE handle = ?", [handle], |row| word(row, "kind"))
}
