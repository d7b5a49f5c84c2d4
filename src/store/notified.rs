//! The matters for which `notify.command` has run.

use rusqlite::Connection;

use super::sql::{Sql, first};
use crate::model::attention::Raised;
use crate::model::error::Result;
use crate::model::handle::Handle;

pub fn has(db: &Connection, handle: Handle, raised: &Raised) -> Result<bool> {
    let sql = "SELECT 1 FROM notified WHERE handle = ? AND signal = ? AND evidence = ?";
    Ok(db.one(sql, (handle, raised.signal.as_str(), &raised.evidence), first::<bool>)?.is_some())
}

pub fn add(db: &Connection, handle: Handle, raised: &Raised) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO notified VALUES (?, ?, ?)";
    db.run(sql, (handle, raised.signal.as_str(), &raised.evidence)).map(drop)
}
