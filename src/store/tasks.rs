//! The handles of balls' tasks, how far yog has come with each, and the fleets.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Params, Row};
use serde::{Deserialize, Serialize};

use super::changes::touch;
use super::damage::{PartialRow, Rows};
use super::handles;
use super::sql::{Json, Sql, first, json};
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::fleet::Move;
use crate::model::handle::{Handle, Kind};
use crate::model::name::TaskId;
use crate::model::progress::{Event, Progress, Supervisor};
use crate::model::task::{Fleet, Release};
use crate::model::time::Usec;

#[derive(Debug, Clone)]
pub struct Entry {
    pub handle: Handle,
    pub project: PathBuf,
    pub id: TaskId,
    pub progress: Progress,
}

/// A root agent that works, or worked, on a task.
#[derive(Debug, Clone)]
pub struct Worker {
    pub task: Handle,
    pub agent: Handle,
    pub released: bool,
    pub cost_usd: Option<f64>,
}

const TASKS: Rows = Rows { noun: "task", key: "handle" };
const FLEETS: Rows = Rows { noun: "the fleet of", key: "project" };

fn select(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Entry>> {
    TASKS.list(db, &format!("SELECT handle, project, id, progress FROM tasks WHERE {condition}"), params, |row| {
        let mut row = PartialRow::new(row);
        let (handle, project, id) = (row.required("handle")?, row.required::<String>("project")?, row.required("id")?);
        let mut progress: Progress = row.json("progress")?;
        if let Some(damage) = row.into_damage() {
            progress = Progress::damaged(&damage);
        }
        Ok(Entry { handle, project: project.into(), id, progress })
    })
}

pub fn get(db: &Connection, handle: Handle) -> Result<Option<Entry>> {
    Ok(select(db, "handle = ?", [handle])?.pop())
}

pub fn find(db: &Connection, project: &Path, id: &TaskId) -> Result<Option<Entry>> {
    Ok(select(db, "project = ? AND id = ?", (project.to_string_lossy(), id))?.pop())
}

pub fn of_project(db: &Connection, project: &Path) -> Result<Vec<Entry>> {
    select(db, "project = ?", [project.to_string_lossy()])
}

pub fn handles(db: &Connection) -> Result<Vec<Handle>> {
    db.all("SELECT handle FROM tasks ORDER BY rowid", [], first)
}

/// Lists the tasks that a project's fleet has taken on.
pub fn kept_by_fleet(db: &Connection, project: &Path) -> Result<Vec<Entry>> {
    let mut entries = select(db, "project = ? AND progress IS NOT NULL", [project.to_string_lossy()])?;
    entries.retain(|entry| entry.progress.supervisor != Supervisor::Operator);
    Ok(entries)
}

pub fn in_progress(db: &Connection) -> Result<Vec<Entry>> {
    select(db, "progress IS NOT NULL", [])
}

/// Returns a task's entry, which is made if it has none.
pub fn register(db: &Connection, project: &Path, id: &TaskId) -> Result<Entry> {
    if let Some(known) = find(db, project, id)? {
        return Ok(known);
    }
    let handle = handles::mint(db, Kind::Task)?;
    db.run("INSERT INTO tasks VALUES (?, ?, ?, NULL)", (handle, project.to_string_lossy(), id))?;
    Ok(Entry { handle, project: project.to_owned(), id: id.clone(), progress: Progress::default() })
}

/// Moves a task on, and returns its progress as it then is. Nothing else changes a task's progress.
pub fn apply(db: &Connection, task: Handle, event: Event) -> Result<Progress> {
    let before = get(db, task)?.map(|entry| entry.progress).unwrap_or_default();
    let mut progress = before.clone();
    progress.apply(event, Usec::now());
    if progress != before {
        let stored = (progress != Progress::default()).then_some(Json(&progress));
        db.run("UPDATE tasks SET progress = ? WHERE handle = ?", (stored, task))?;
        for agent in db.all("SELECT handle FROM agents WHERE task = ?", [task], first)? {
            touch(db, agent)?;
        }
        touch(db, task)?;
    }
    Ok(progress)
}

pub fn assign(db: &Connection, agent: Handle, task: Handle) -> Result<()> {
    db.run("UPDATE agents SET task = ? WHERE handle = ?", (task, agent))?;
    touch(db, task)
}

/// Takes an agent off its task. It keeps the first reason that it is given.
pub fn release(db: &Connection, agent: Handle, why: Release) -> Result<()> {
    let sql =
        "UPDATE agents SET released = ? WHERE handle = ? AND released IS NULL AND task IS NOT NULL RETURNING task";
    if let Some(task) = db.one(sql, (Json(why), agent), first)? {
        touch(db, task)?;
    }
    touch(db, agent)
}

fn select_workers(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Worker>> {
    let sql = format!(
        "SELECT a.task, a.handle, a.released IS NOT NULL AS is_released,
                (SELECT cost FROM totals WHERE key = 'tree ' || a.handle) AS cost
         FROM agents a CROSS JOIN tasks t ON t.handle = a.task WHERE a.task IS NOT NULL AND {condition} ORDER BY a.created"
    );
    db.all(&sql, params, |row| {
        Ok(Worker {
            task: row.get("task")?,
            agent: row.get("handle")?,
            released: row.get("is_released")?,
            cost_usd: row.get("cost")?,
        })
    })
}

/// Lists a task's agents, oldest first.
pub fn workers(db: &Connection, task: Handle) -> Result<Vec<Worker>> {
    select_workers(db, "a.task = ?", [task])
}

/// Lists the agents that still work on a task.
pub fn at_work(db: &Connection, task: Handle) -> Result<Vec<Handle>> {
    Ok(select_workers(db, "a.task = ? AND a.released IS NULL", [task])?.iter().map(|worker| worker.agent).collect())
}

pub fn workers_of_project(db: &Connection, project: &Path) -> Result<Vec<Worker>> {
    select_workers(db, "t.project = ?", [project.to_string_lossy()])
}

/// Returns the dollars spent on each task of a project, by agents that were deleted too.
pub fn costs(db: &Connection, project: &Path) -> Result<HashMap<TaskId, f64>> {
    let sql = "SELECT substr(key, length(?1) + 1) AS task, cost FROM totals
               WHERE key > ?1 AND key < ?1 || '~' AND cost IS NOT NULL";
    let read = |row: &Row<'_>| Ok(row.get("task").ok().zip(row.get("cost").ok()));
    Ok(db.all(sql, [format!("task {} ", project.display())], read)?.into_iter().flatten().collect())
}

pub fn fleets(db: &Connection) -> Result<Vec<Fleet>> {
    FLEETS.list(db, "SELECT project, fleet FROM fleets ORDER BY project", [], |row| json(row, "fleet"))
}

pub fn fleet(db: &Connection, project: &Path) -> Result<Option<(Fleet, Environment)>> {
    FLEETS.find(
        db,
        "SELECT project, fleet, environment FROM fleets WHERE project = ?",
        [project.to_string_lossy()],
        |row| Ok((json(row, "fleet")?, json(row, "environment")?)),
    )
}

/// Returns a fleet without its variables.
pub fn fleet_settings(db: &Connection, project: &Path) -> Result<Option<Fleet>> {
    let sql = "SELECT project, fleet FROM fleets WHERE project = ?";
    FLEETS.find(db, sql, [project.to_string_lossy()], |row| json(row, "fleet"))
}

pub fn put_fleet(db: &Connection, fleet: &Fleet, environment: &Environment) -> Result<()> {
    db.run(
        "INSERT OR REPLACE INTO fleets VALUES (?, ?, ?)",
        (fleet.project.to_string_lossy(), Json(fleet), Json(environment)),
    )
    .map(drop)
}

/// Changes a fleet, if it has not been stopped meanwhile.
pub fn change_fleet(db: &Connection, project: &Path, change: impl FnOnce(&mut Fleet)) -> Result<()> {
    let Some((mut fleet, environment)) = fleet(db, project)? else { return Ok(()) };
    change(&mut fleet);
    put_fleet(db, &fleet, &environment)
}

/// A fleet's action, from before it is asked for until its outcome is stored with its task.
#[derive(Serialize, Deserialize)]
pub struct PendingMove {
    pub request_id: String,
    pub task: Handle,
    pub action: Move,
    /// The task's failures and its claimant before the action.
    pub failures: u32,
    pub claimant: Option<String>,
}

pub fn pending_move(db: &Connection, project: &Path) -> Result<Option<PendingMove>> {
    db.one("SELECT value FROM settings WHERE name = 'move ' || ?", [project.to_string_lossy()], |row| {
        json(row, "value")
    })
}

pub fn set_pending_move(db: &Connection, project: &Path, pending: Option<&PendingMove>) -> Result<()> {
    let project = project.to_string_lossy();
    match pending {
        Some(pending) => {
            db.run("INSERT OR REPLACE INTO settings VALUES ('move ' || ?, ?)", (project, Json(pending)))?
        }
        None => db.run("DELETE FROM settings WHERE name = 'move ' || ?", [project])?,
    };
    Ok(())
}

pub fn remove_fleet(db: &Connection, project: &Path) -> Result<()> {
    db.run("DELETE FROM fleets WHERE project = ?", [project.to_string_lossy()]).map(drop)
}
