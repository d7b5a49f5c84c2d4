//! Which agents and jobs have changed, so that the server reads only those again.

use rusqlite::Connection;

use super::sql::{Sql, first};
use crate::model::error::Result;
use crate::model::handle::Handle;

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

    /// What has changed since the last call.
    pub fn advance(&mut self, db: &Connection) -> Result<Vec<Handle>> {
        db.all("SELECT seq, handle FROM changes WHERE seq > ? ORDER BY seq", [self.0], |row| {
            self.0 = row.get(0)?;
            row.get(1)
        })
    }
}
