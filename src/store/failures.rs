//! The failed ops that the operator has yet to acknowledge.

use rusqlite::Connection;

use super::sql::{Sql, first};
use crate::model::error::Result;
use crate::model::handle::Handle;

pub fn add(db: &Connection, op: Handle, agent: Option<Handle>) -> Result<()> {
    db.run("INSERT OR IGNORE INTO failures VALUES (?, ?)", (op, agent)).map(drop)
}

pub fn all(db: &Connection) -> Result<Vec<Handle>> {
    db.all("SELECT op FROM failures", [], first)
}

pub fn count(db: &Connection) -> Result<u32> {
    Ok(db.one("SELECT count(*) FROM failures", [], first)?.unwrap_or(0))
}

/// Acknowledges one or all of them, and says how many that was.
pub fn acknowledge(db: &Connection, op: Option<Handle>) -> Result<usize> {
    db.run("DELETE FROM failures WHERE ?1 IS NULL OR op = ?1", [op])
}

pub fn acknowledge_those_of(db: &Connection, agent: Handle) -> Result<()> {
    db.run("DELETE FROM failures WHERE agent = ?", [agent]).map(drop)
}
