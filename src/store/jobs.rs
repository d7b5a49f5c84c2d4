//! The register of jobs.

use rusqlite::{Connection, Params, Row};

use super::changes::touch;
use super::handles;
use super::sql::{Json, Sql, first, json, word};
use crate::config::process::boot_id;
use crate::model::error::{Result, error};
use crate::model::facts::Run;
use crate::model::handle::{Handle, Kind};
use crate::model::job::{End, EndReason, Entry, JobFailure, JobState, Order, Reader};
use crate::model::time::Usec;
use crate::systemd::names;

const COLUMNS: &str = r#"handle, agent, "order", unit, started, boot, exit_op, killed_by, reader, "end""#;

fn select(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Entry>> {
    db.all(&format!("SELECT {COLUMNS} FROM jobs WHERE {condition}"), params, entry)
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let is_earlier_boot = row.get_ref(5)?.as_str()? != boot_id();
    let by_shutdown = |end: End| match end.failure {
        Some(JobFailure::StoppedFromOutside) if is_earlier_boot => End { reason: EndReason::Reboot, ..end },
        _ => end,
    };
    Ok(Entry {
        handle: row.get(0)?,
        agent: row.get(1)?,
        order: json(row, 2)?,
        run: Run { unit: row.get(3)?, started: row.get(4)?, boot: row.get(5)? },
        exit_op: row.get(6)?,
        killed_by: row.get(7)?,
        reader: row.get_ref(8)?.as_str_or_null()?.map(|_| word(row, 8)).transpose()?,
        end: json::<Option<End>>(row, 9)?.map(by_shutdown),
    })
}

pub fn find(db: &Connection, job: Handle) -> Result<Option<Entry>> {
    Ok(select(db, "handle = ?", [job])?.pop())
}

pub fn get(db: &Connection, job: Handle) -> Result<Entry> {
    find(db, job)?.ok_or_else(|| error!(NotFound, "there is no job {job}; `yog job list` shows them"))
}

pub fn caused_by(db: &Connection, cause: &str) -> Result<Option<Entry>> {
    Ok(select(db, "cause = ?", [cause])?.pop())
}

/// Newest first.
pub fn list(
    db: &Connection,
    agent: Option<Handle>,
    state: Option<JobState>,
    after: Option<Handle>,
    limit: u32,
) -> Result<Vec<Entry>> {
    let condition = "(?1 IS NULL OR agent = ?1) AND (?2 IS NULL OR (ended IS NULL) = ?2)
        AND (?3 IS NULL OR rowid < (SELECT rowid FROM jobs WHERE handle = ?3)) ORDER BY rowid DESC LIMIT ?4";
    select(db, condition, (agent, state.map(|state| state == JobState::Running), after, limit))
}

/// The jobs behind the one numbered `after`, each with its number, and the highest number that there is.
pub fn numbered_after(db: &Connection, after: u64, limit: u32) -> Result<(Vec<(u64, Entry)>, u64)> {
    let sql = format!("SELECT {COLUMNS}, rowid FROM jobs WHERE rowid > ? ORDER BY rowid LIMIT ?");
    let jobs = db.all(&sql, (after, limit), |row| Ok((row.get(10)?, entry(row)?)))?;
    Ok((jobs, db.one("SELECT coalesce(max(rowid), 0) FROM jobs", [], first)?.unwrap_or(0)))
}

pub fn running(db: &Connection) -> Result<Vec<Entry>> {
    select(db, "ended IS NULL", [])
}

/// The jobs whose results have yet to reach an agent.
pub fn unread(db: &Connection, agent: Option<Handle>) -> Result<Vec<Entry>> {
    select(db, "reader IS NOT NULL AND (?1 IS NULL OR agent = ?1)", [agent])
}

/// Registers a job together with its first run.
pub fn insert(db: &Connection, cause: &str, agent: Option<Handle>, order: &Order) -> Result<Entry> {
    let job = handles::mint(db, Kind::Job)?;
    let sql = r#"INSERT INTO jobs (handle, cause, agent, "order", awaited) VALUES (?, '', ?, ?, ?)"#;
    db.run(sql, (job, agent, Json(order), order.terminal.is_none()))?;
    begin_run(db, job, cause, agent.map(|_| Reader::Call))
}

pub fn begin_run(db: &Connection, job: Handle, cause: &str, reader: Option<Reader>) -> Result<Entry> {
    let runs = db.one("UPDATE jobs SET runs = runs + 1 WHERE handle = ? RETURNING runs", [job], first)?.unwrap_or(1);
    db.run(
        r#"UPDATE jobs SET cause = ?, unit = ?, started = ?, boot = ?, exit_op = ?, killed_by = NULL, ended = NULL, "end" = NULL
           WHERE handle = ?"#,
        (cause, names::job(job, runs), Usec::now(), boot_id(), handles::mint(db, Kind::Op)?, job),
    )?;
    touch(db, job)?;
    set_reader(db, job, reader)?;
    get(db, job)
}

pub fn set_reader(db: &Connection, job: Handle, reader: Option<Reader>) -> Result<()> {
    let agent = db.one(
        "UPDATE jobs SET reader = ? WHERE handle = ? RETURNING agent",
        (reader.map(Reader::as_str), job),
        first,
    )?;
    agent.flatten().map_or(Ok(()), |agent| touch(db, agent))
}

pub fn mark_killed(db: &Connection, job: Handle, by: &str) -> Result<()> {
    db.run("UPDATE jobs SET killed_by = ? WHERE handle = ? AND ended IS NULL", (by, job)).map(drop)
}

pub fn end(db: &Connection, job: &Entry, end: &End) -> Result<()> {
    db.run(
        r#"UPDATE jobs SET ended = ?, "end" = ? WHERE handle = ? AND unit = ?"#,
        (end.at, Json(end), job.handle, &job.run.unit),
    )?;
    touch(db, job.handle)
}

/// Forgets the jobs that ended before `time` and were read, and returns their handles.
pub fn forget_before(db: &Connection, time: Usec) -> Result<Vec<Handle>> {
    db.run("DELETE FROM changes WHERE handle IN (SELECT handle FROM jobs WHERE ended < ?)", [time])?;
    db.all("DELETE FROM jobs WHERE ended < ? AND reader IS NULL RETURNING handle", [time], first)
}

pub fn forget(db: &Connection, job: Handle) -> Result<()> {
    db.run("DELETE FROM changes WHERE handle = ?", [job])?;
    db.run("DELETE FROM jobs WHERE handle = ?", [job]).map(drop)
}
