//! The register of jobs.

use rusqlite::{Connection, Params, Row};

use super::changes::touch;
use super::damage::Rows;
use super::sql::{Json, Sql, Word, first, json};
use super::{agents, handles};
use crate::config::process::boot_id;
use crate::model::error::{Result, error};
use crate::model::facts::Run;
use crate::model::handle::{Handle, Kind};
use crate::model::job::{End, EndReason, Entry, JobFailure, JobState, Order, Reader};
use crate::model::name::ContextName;
use crate::model::time::Usec;
use crate::systemd::names;

const JOBS: Rows = Rows { noun: "job", key: "handle" };

const SELECT: &str = r#"SELECT handle, agent, "order", unit, started, boot, exit_op, killed_by, reader, "end",
                               rowid AS number FROM jobs"#;

fn select(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Entry>> {
    JOBS.list(db, &format!("{SELECT} WHERE {condition}"), params, entry)
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let run = Run { unit: row.get("unit")?, started: row.get("started")?, boot: row.get("boot")? };
    let mut end: Option<End> = json(row, "end")?;
    // A stop from outside in an earlier boot was that boot's shutdown.
    if let Some(end) = &mut end
        && matches!(end.failure, Some(JobFailure::StoppedFromOutside))
        && run.boot != boot_id()
    {
        end.reason = EndReason::Reboot;
    }
    let reader: Option<Word<Reader>> = row.get("reader")?;
    Ok(Entry {
        handle: row.get("handle")?,
        agent: row.get("agent")?,
        order: json(row, "order")?,
        run,
        exit_op: row.get("exit_op")?,
        killed_by: row.get("killed_by")?,
        reader: reader.map(|Word(reader)| reader),
        end,
    })
}

/// Returns a job, unless it is missing or damaged.
pub fn find(db: &Connection, job: Handle) -> Result<Option<Entry>> {
    JOBS.find(db, &format!("{SELECT} WHERE handle = ?"), [job], entry)
}

/// Returns a job, or an error that says whether it is missing or damaged.
pub fn get(db: &Connection, job: Handle) -> Result<Entry> {
    JOBS.get(db, &format!("{SELECT} WHERE handle = ?"), [job], entry)?
        .ok_or_else(|| error!(NotFound, "there is no job {job}; `yog job list` shows them"))
}

/// Returns the job that an op or a tool call began. A damaged one is an error, or a repeat would run the command again.
pub fn caused_by(db: &Connection, cause: &str) -> Result<Option<Entry>> {
    JOBS.get(db, &format!("{SELECT} WHERE cause = ? ORDER BY rowid DESC"), [cause], entry)
}

/// Lists one page of jobs, newest first.
pub fn list(
    db: &Connection,
    agent: Option<Handle>,
    state: Option<JobState>,
    context: Option<&ContextName>,
    after: Option<Handle>,
    limit: u32,
) -> Result<Vec<Entry>> {
    let sql = format!(
        "{SELECT} WHERE (?1 IS NULL OR agent = ?1) AND (?2 IS NULL OR (ended IS NULL) = ?2)
         AND (?4 IS NULL OR iif(json_valid(\"order\"), \"order\" ->> 'context', NULL) = ?4)
         AND (?3 IS NULL OR rowid < (SELECT rowid FROM jobs WHERE handle = ?3)) ORDER BY rowid DESC"
    );
    let is_running = state.map(|state| state == JobState::Running);
    JOBS.page(db, &sql, (agent, is_running, after, context), limit, entry)
}

/// Returns the jobs after the one numbered `after`, each with its number, and the highest number that there is.
pub fn numbered_after(db: &Connection, after: u64, limit: u32) -> Result<(Vec<(u64, Entry)>, u64)> {
    let sql = format!("{SELECT} WHERE rowid > ? ORDER BY rowid");
    let jobs = JOBS.page(db, &sql, [after], limit, |row| Ok((row.get("number")?, entry(row)?)))?;
    let highest = db.one("SELECT coalesce(max(rowid), 0) FROM jobs", [], first)?.unwrap_or(0);
    Ok((jobs, highest))
}

pub fn running(db: &Connection) -> Result<Vec<Entry>> {
    select(db, "ended IS NULL", [])
}

/// Lists the jobs whose results have yet to reach an agent.
pub fn unread(db: &Connection, agent: Option<Handle>) -> Result<Vec<Entry>> {
    select(db, "reader IS NOT NULL AND (?1 IS NULL OR agent = ?1)", [agent])
}

/// Registers a job together with its first run.
pub fn insert(db: &Connection, cause: &str, agent: Option<Handle>, order: &Order) -> Result<Entry> {
    let job = handles::mint(db, Kind::Job)?;
    let context = match agent {
        Some(agent) => agents::context(db, agent)?,
        None => order.context.clone(),
    };
    let sql = r#"INSERT INTO jobs (handle, cause, agent, "order", awaited) VALUES (?, '', ?, ?, 0)"#;
    db.run(sql, (job, agent, Json(Order { context, ..order.clone() })))?;
    begin_run(db, job, cause, agent.map(|_| Reader::Call))
}

pub fn begin_run(db: &Connection, job: Handle, cause: &str, reader: Option<Reader>) -> Result<Entry> {
    let runs = db.one("UPDATE jobs SET runs = runs + 1 WHERE handle = ? RETURNING runs", [job], first)?.unwrap_or(1);
    db.run(
        r#"UPDATE jobs SET cause = ?, unit = ?, started = ?, boot = ?, exit_op = ?, killed_by = NULL, ended = NULL,
           "end" = NULL, awaited = "order" ->> 'terminal' IS NULL
           WHERE handle = ?"#,
        (cause, names::job(job, runs), Usec::now(), boot_id(), handles::mint(db, Kind::Op)?, job),
    )?;
    touch(db, job)?;
    set_reader(db, job, reader)?;
    get(db, job)
}

pub fn set_reader(db: &Connection, job: Handle, reader: Option<Reader>) -> Result<()> {
    let sql = "UPDATE jobs SET reader = ? WHERE handle = ? RETURNING agent";
    if let Some(agent) = db.one(sql, (reader.map(Reader::as_str), job), first)?.flatten() {
        touch(db, agent)?;
    }
    Ok(())
}

/// Lists the running jobs that keep their agents busy, and that no tool call waits for.
pub fn awaited(db: &Connection) -> Result<Vec<Entry>> {
    select(db, "reader IS NOT NULL AND reader = ? AND awaited AND ended IS NULL", [Reader::Inbox.as_str()])
}

/// Lets this run of a job go on without keeping its agent busy, and says whether it still did.
pub fn leave(db: &Connection, job: &Entry) -> Result<bool> {
    let sql = "UPDATE jobs SET awaited = 0 WHERE handle = ? AND unit = ? AND awaited AND ended IS NULL RETURNING agent";
    let Some(agent) = db.one(sql, (job.handle, &job.run.unit), first)? else { return Ok(false) };
    touch(db, agent)?;
    Ok(true)
}

/// Whether one of an agent's jobs has been through [`leave`].
pub fn has_left_one(db: &Connection, agent: Handle) -> Result<bool> {
    let sql = r#"SELECT 1 FROM jobs WHERE agent = ? AND NOT awaited
                 AND iif(json_valid("order"), "order" ->> 'terminal', 1) IS NULL"#;
    db.exists(sql, [agent])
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
    JOBS.list(db, "DELETE FROM jobs WHERE ended < ? AND reader IS NULL RETURNING handle", [time], first)
}

pub fn forget(db: &Connection, job: Handle) -> Result<()> {
    db.run("DELETE FROM changes WHERE handle = ?", [job])?;
    db.run("DELETE FROM jobs WHERE handle = ?", [job]).map(drop)
}

/// Forgets all jobs of an agent, and returns the blobs that hold their output.
pub fn forget_those_of(db: &Connection, agent: Handle) -> Result<Vec<Handle>> {
    let blobs = select(db, "agent = ?", [agent])?.into_iter().filter_map(|job| job.end?.blob).collect();
    db.run("DELETE FROM changes WHERE handle IN (SELECT handle FROM jobs WHERE agent = ?)", [agent])?;
    db.run("DELETE FROM jobs WHERE agent = ?", [agent])?;
    Ok(blobs)
}

/// Lists the blobs that hold the output of a job.
pub(super) fn blobs(db: &Connection) -> Result<Vec<Handle>> {
    let sql = r#"SELECT "end" ->> 'blob' FROM jobs WHERE iif(json_valid("end"), "end" ->> 'blob', NULL) IS NOT NULL"#;
    db.all(sql, [], first)
}
