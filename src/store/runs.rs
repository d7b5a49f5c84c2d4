//! Drivers that have begun and whose end is not yet recorded. This table lets an agent have only one.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::changes::touch;
use super::damage::PartialRow;
use super::sql::{Json, Sql, first};
use super::{agents, handles};
use crate::config::process::boot_id;
use crate::model::error::Result;
use crate::model::facts::Run;
use crate::model::handle::{Handle, Kind};
use crate::model::time::Usec;
use crate::systemd::names;

/// Why an agent should get a driver.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wake {
    /// Only while mail waits. With none, a driver would repeat a failed model call, which costs money.
    ForMail,
    Anyway,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Begun {
    New(Run),
    /// The driver that the agent has will pass the wake-up on as it ends.
    Deferred(Run),
    /// It gets a driver once its fleet has a free slot.
    Queued,
    Halted,
}

/// Records a new run, unless the agent is halted, is damaged, has one already or has to wait for a slot.
pub fn begin(db: &Connection, agent: Handle, wake: Wake) -> Result<Begun> {
    let Some(registration) = agents::get(db, agent)?.filter(|agent| !agent.halted && agent.damage.is_none()) else {
        return Ok(Begun::Halted);
    };
    if let Some(run) = registration.run {
        defer(db, agent, wake)?;
        return Ok(Begun::Deferred(run));
    }
    if registration.lacks_slot() {
        let sql = "UPDATE agents SET queued = iif(queued IS ?1, queued, ?2), over_limit = NULL WHERE handle = ?3";
        db.run(sql, (Json(Wake::Anyway), Json(wake), agent))?;
        touch(db, agent)?;
        return Ok(Begun::Queued);
    }
    let sql = "UPDATE agents SET drivers = drivers + 1, over_limit = NULL, retry = NULL, queued = NULL
               WHERE handle = ? RETURNING drivers";
    let count = db.one(sql, [agent], first)?;
    let run = Run { unit: names::driver(agent, count.unwrap_or(1)), started: Usec::now(), boot: boot_id().to_owned() };
    let op = handles::mint(db, Kind::Op)?;
    db.run(
        "INSERT INTO runs (agent, unit, started, boot, op) VALUES (?, ?, ?, ?, ?)",
        (agent, &run.unit, run.started, &run.boot, op),
    )?;
    touch(db, agent)?;
    Ok(Begun::New(run))
}

/// Takes an agent out of the queue for a slot, and returns why it was to be woken.
pub fn dequeue(db: &Connection, agent: Handle) -> Result<Option<Wake>> {
    let sql = "SELECT queued FROM agents WHERE handle = ?";
    let wake = db.one(sql, [agent], |row| PartialRow::new(row).json("queued"))?.flatten();
    db.run("UPDATE agents SET queued = NULL WHERE handle = ?", [agent])?;
    touch(db, agent)?;
    Ok(wake)
}

/// Leaves a wake-up for the end of the agent's driver, and says whether it has one.
pub fn defer(db: &Connection, agent: Handle, wake: Wake) -> Result<bool> {
    let sql = "UPDATE runs SET again = iif(again IS ?1, again, ?2) WHERE agent = ?3";
    Ok(db.run(sql, (Json(Wake::Anyway), Json(wake), agent))? > 0)
}

/// What a driver tells its exit hook, since its exit status cannot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Terminated,
    Failed(String),
}

pub fn report(db: &Connection, agent: Handle, report: &Report) -> Result<()> {
    db.run("UPDATE runs SET report = ? WHERE agent = ?", (Json(report), agent)).map(drop)
}

/// Notes that the operator is about to end a driver in order to start the next, and returns its unit.
pub fn interrupt(db: &Connection, agent: Handle) -> Result<Option<String>> {
    db.one("UPDATE runs SET interrupted = 1 WHERE agent = ? RETURNING unit", [agent], first)
}

/// What was noted on a run for its exit hook.
pub struct Notes {
    /// The id for the row that records the run's end.
    pub op: Handle,
    pub interrupted: bool,
    pub report: Option<Report>,
}

pub fn notes(db: &Connection, unit: &str) -> Result<Option<Notes>> {
    db.one("SELECT op, interrupted, report FROM runs WHERE unit = ?", [unit], |row| {
        // A note that cannot be read must not keep the run open for ever.
        let mut row = PartialRow::new(row);
        Ok(Notes { op: row.required("op")?, interrupted: row.get("interrupted")?, report: row.json("report")? })
    })
}

/// Ends a run, and returns the wake-up that was deferred to it.
pub fn end(db: &Connection, agent: Handle, unit: &str) -> Result<Option<Wake>> {
    touch(db, agent)?;
    Ok(db
        .one("DELETE FROM runs WHERE unit = ? RETURNING again", [unit], |row| PartialRow::new(row).json("again"))?
        .flatten())
}

/// Whether the operator has begun to stop or interrupt the agent's driver.
pub fn is_being_ended(db: &Connection, agent: Handle) -> Result<bool> {
    let sql = "SELECT interrupted OR halted_by IS NOT NULL FROM runs JOIN agents ON handle = agent WHERE agent = ?";
    Ok(db.one(sql, [agent], first)?.unwrap_or(false))
}
