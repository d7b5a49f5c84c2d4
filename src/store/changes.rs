//! Which agents and jobs have changed, so that the server reads only those again.

use rusqlite::Connection;

use super::damage::Rows;
use super::sql::{Sql, first};
use crate::model::error::Result;
use crate::model::handle::Handle;

const CHANGES: Rows = Rows { noun: "the change of", key: "handle" };

/// Notes that whatever a handle names has changed.
pub fn touch(db: &Connection, handle: Handle) -> Result<()> {
    db.run("INSERT OR REPLACE INTO changes (handle) VALUES (?)", [handle]).map(drop)
}

/// A place in the order of changes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cursor(i64);

impl Cursor {
    pub fn latest(db: &Connection) -> Result<Self> {
        Ok(Self(db.one("SELECT max(seq) FROM changes", [], first::<Option<i64>>)?.flatten().unwrap_or(0)))
    }

    /// Returns what has changed since the last call.
    pub fn advance(&mut self, db: &Connection) -> Result<Vec<Handle>> {
        CHANGES.list(db, "SELECT seq, handle FROM changes WHERE seq > ? ORDER BY seq", [self.0], |row| {
            self.0 = row.get("seq")?;
            row.get("handle")
        })
    }
}
