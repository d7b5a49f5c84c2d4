//! Request ids, with the result that each one got.

use rusqlite::Connection;
use serde_json::Value;

use super::handles;
use super::sql::{Json, Sql, json};
use crate::model::error::Result;
use crate::model::handle::{Handle, Kind};
use crate::model::op::Op;
use crate::model::time::Usec;

pub struct Request {
    /// Of the verb and its arguments.
    pub digest: String,
    /// The id of its ops row, the same on every try.
    pub op: Handle,
    /// Absent until a try has run to its end.
    pub result: Option<Result<Value>>,
}

/// The request with this id, which is made if it is new.
pub fn begin(db: &Connection, id: &str, digest: &str) -> Result<Request> {
    let read = |row: &rusqlite::Row<'_>| Ok(Request { digest: row.get(0)?, op: row.get(1)?, result: json(row, 2)? });
    if let Some(known) = db.one("SELECT digest, op, result FROM requests WHERE id = ?", [id], read)? {
        return Ok(known);
    }
    let op = handles::mint(db, Kind::Op)?;
    db.run("INSERT INTO requests (id, digest, op, at) VALUES (?, ?, ?, ?)", (id, digest, op, Usec::now()))?;
    Ok(Request { digest: digest.to_owned(), op, result: None })
}

pub fn finish(db: &Connection, id: &str, result: &Result<Value>, row: &Op) -> Result<()> {
    db.run("UPDATE requests SET result = ?, unlogged = ? WHERE id = ?", (Json(result), Json(row), id)).map(drop)
}

pub fn logged(db: &Connection, id: &str) -> Result<()> {
    db.run("UPDATE requests SET unlogged = NULL WHERE id = ?", [id]).map(drop)
}

/// The rows that a crash may have kept out of the log, each with the time at which its request began.
pub fn unlogged(db: &Connection) -> Result<Vec<(String, Op, Usec)>> {
    db.all("SELECT id, unlogged, at FROM requests WHERE unlogged IS NOT NULL", [], |row| {
        Ok((row.get(0)?, json(row, 1)?, row.get(2)?))
    })
}

pub fn forget_before(db: &Connection, time: Usec) -> Result<()> {
    db.run("DELETE FROM requests WHERE at < ? AND unlogged IS NULL", [time]).map(drop)
}
