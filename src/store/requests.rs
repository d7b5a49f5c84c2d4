//! Request ids with the result that each one got, and what an action has done so far.
//!
//! Three kinds of row share the table:
//!
//! | Kind | `id` | `digest` | `result` | `unlogged` |
//! |---|---|---|---|---|
//! | A request | The caller's | Of the call | Once it has ended | Its row, until the log has it |
//! | A step of an unfinished action | `OP/NAME` | `step` | What the step gave | |
//! | A row that an action causes | `row/ROW` | `row` | | The row, until the log has it |

use rusqlite::{Connection, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::damage::Rows;
use super::handles;
use super::sql::{Json, Sql, json};
use crate::model::error::Result;
use crate::model::handle::{Handle, Kind};
use crate::model::op::Op;
use crate::model::time::Usec;

const REQUESTS: Rows = Rows { noun: "request", key: "id" };

/// The step that says what a Start has made so far. It outlasts its action, until all of that is in use or taken back.
pub const FOOTPRINT: &str = "footprint";

pub struct Request {
    /// A hash of the verb and its arguments.
    pub digest: String,
    /// The id of the request's row, which is the same on every try.
    pub op: Handle,
    /// This is absent until a try has run to its end.
    pub result: Option<Result<Value>>,
}

pub fn find(db: &Connection, id: &str) -> Result<Option<Request>> {
    db.one("SELECT digest, op, result FROM requests WHERE id = ?", [id], |row| {
        Ok(Request { digest: row.get("digest")?, op: row.get("op")?, result: json(row, "result")? })
    })
}

/// Returns the request with this id, and makes it if it is new.
pub fn begin(db: &Connection, id: &str, digest: &str) -> Result<Request> {
    if let Some(known) = find(db, id)? {
        return Ok(known);
    }
    let op = handles::mint(db, Kind::Op)?;
    db.run("INSERT INTO requests (id, digest, op, at) VALUES (?, ?, ?, ?)", (id, digest, op, Usec::now()))?;
    Ok(Request { digest: digest.to_owned(), op, result: None })
}

/// Stores a request's result, and its row until the log has that.
pub fn finish(db: &Connection, id: &str, result: &Result<Value>, row: &Op) -> Result<()> {
    db.run("UPDATE requests SET result = ?, unlogged = ? WHERE id = ?", (Json(result), Json(row), id))?;
    forget_steps(db, row.id)
}

pub fn keep_step(db: &Connection, op: Handle, name: &str, value: &impl Serialize) -> Result<()> {
    let sql =
        "INSERT OR REPLACE INTO requests (id, digest, op, at, result) VALUES (?1 || '/' || ?2, 'step', ?1, ?3, ?4)";
    db.run(sql, (op, name, Usec::now(), Json(value))).map(drop)
}

pub fn step<T: DeserializeOwned>(db: &Connection, op: Handle, name: &str) -> Result<Option<T>> {
    let sql = "SELECT result FROM requests WHERE id = ? || '/' || ? AND digest = 'step'";
    db.one(sql, (op, name), |row| json(row, "result"))
}

/// Lists all the steps of one op. `0` is the character after `/`, so the range holds just the ids that begin `OP/`.
pub fn steps<T: DeserializeOwned>(db: &Connection, op: Handle) -> Result<Vec<T>> {
    let sql = "SELECT result FROM requests WHERE id > ?1 || '/' AND id < ?1 || '0' AND digest = 'step'";
    db.all(sql, [op], |row| json(row, "result"))
}

/// Lists the steps of this name in all ops, each with its op. It reads the whole table.
pub fn steps_named<T: DeserializeOwned>(db: &Connection, name: &str) -> Result<Vec<(Handle, T)>> {
    let sql = "SELECT id, op, result FROM requests WHERE digest = 'step' AND id = op || '/' || ?";
    REQUESTS.list(db, sql, [name], |row| Ok((row.get("op")?, json(row, "result")?)))
}

pub fn forget_step(db: &Connection, op: Handle, name: &str) -> Result<()> {
    db.run("DELETE FROM requests WHERE id = ? || '/' || ? AND digest = 'step'", (op, name)).map(drop)
}

pub fn forget_steps(db: &Connection, op: Handle) -> Result<()> {
    let sql =
        "DELETE FROM requests WHERE id > ?1 || '/' AND id < ?1 || '0' AND digest = 'step' AND id != ?1 || '/' || ?2";
    db.run(sql, (op, FOOTPRINT)).map(drop)
}

/// Stores a row in the transaction of what it records, so that a crash leaves either both or neither.
pub fn queue_row(db: &Connection, row: &Op) -> Result<()> {
    let sql = "INSERT INTO requests (id, digest, op, at, unlogged) VALUES ('row/' || ?1, 'row', ?1, ?2, ?3)";
    db.run(sql, (row.id, Usec::now(), Json(row))).map(drop)
}

/// A row that the log may not have yet.
pub struct Unlogged {
    pub id: String,
    pub row: Op,
    /// The log cannot have it from before this time.
    pub since: Usec,
}

fn read_unlogged(row: &Row<'_>) -> rusqlite::Result<Unlogged> {
    Ok(Unlogged { id: row.get("id")?, row: json(row, "unlogged")?, since: row.get("at")? })
}

pub fn queued_rows(db: &Connection) -> Result<Vec<Unlogged>> {
    let sql = "SELECT id, unlogged, at FROM requests WHERE id > 'row/' AND id < 'row0' AND digest = 'row' ORDER BY at";
    REQUESTS.list(db, sql, [], read_unlogged)
}

/// Lists the rows that a crash may have kept out of the log. It reads the whole table.
pub fn unlogged(db: &Connection) -> Result<Vec<Unlogged>> {
    REQUESTS.list(db, "SELECT id, unlogged, at FROM requests WHERE unlogged IS NOT NULL ORDER BY at", [], read_unlogged)
}

/// Notes that the log has the row that was kept under `id`.
pub fn logged(db: &Connection, id: &str) -> Result<()> {
    db.run("DELETE FROM requests WHERE id = ? AND digest = 'row'", [id])?;
    db.run("UPDATE requests SET unlogged = NULL WHERE id = ?", [id]).map(drop)
}

/// Takes what was said in these agents' conversations out of the results that are their records. It reads the whole
/// table.
pub fn remove_texts_of(db: &Connection, agents: &[Handle]) -> Result<()> {
    let sql = "UPDATE requests SET result = json_remove(json_replace(result, '$.Ok.title', '', '$.Ok.doing', ''),
                   '$.Ok.last_said', '$.Ok.why', '$.Ok.failure', '$.Ok.held', '$.Ok.failing_lines')
               WHERE iif(json_valid(result), result ->> '$.Ok.handle', NULL) IN (SELECT value FROM json_each(?))";
    db.run(sql, [Json(agents)]).map(drop)
}

pub fn forget_before(db: &Connection, time: Usec) -> Result<()> {
    db.run("DELETE FROM requests WHERE at < ? AND unlogged IS NULL", [time]).map(drop)
}
