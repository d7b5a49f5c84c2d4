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
    Halted,
}

/// Records a new run, unless the agent is halted, is damaged or has one already.
pub fn begin(db: &Connection, agent: Handle, wake: Wake) -> Result<Begun> {
    let Some(registration) = agents::get(db, agent)?.filter(|agent| !agent.halted && agent.damage.is_none()) else {
        return Ok(Begun::Halted);
    };
    if let Some(run) = registration.run {
        defer(db, agent, wake)?;
        return Ok(Begun::Deferred(run));
    }
    let count = db.one(
        "UPDATE agents SET drivers = drivers + 1, over_limit = NULL, retry = NULL WHERE handle = ? RETURNING drivers",
        [agent],
        first,
    )?;
    let run = Run { unit: names::driver(agent, count.unwrap_or(1)), started: Usec::now(), boot: boot_id().to_owned() };
    let op = handles::mint(db, Kind::Op)?;
    db.run(
        "INSERT INTO runs (agent, unit, started, boot, op) VALUES (?, ?, ?, ?, ?)",
        (agent, &run.unit, run.started, &run.boot, op),
    )?;
    touch(db, agent)?;
    Ok(Begun::New(run))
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
