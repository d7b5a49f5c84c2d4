//! The handles of balls' tasks, how far yog has come with each, and the fleets.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Params, Row};

use super::changes::touch;
use super::handles;
use super::sql::{Json, Sql, first, json};
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::handle::{Handle, Kind};
use crate::model::name::TaskId;
use crate::model::task::{Fleet, Progress, Release};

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

fn select(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Entry>> {
    db.all(&format!("SELECT handle, project, id, progress FROM tasks WHERE {condition}"), params, |row| {
        let progress = json::<Option<_>>(row, 3)?.unwrap_or_default();
        Ok(Entry { handle: row.get(0)?, project: row.get::<_, String>(1)?.into(), id: row.get(2)?, progress })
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

pub fn in_progress(db: &Connection) -> Result<Vec<Entry>> {
    select(db, "progress IS NOT NULL", [])
}

/// A task's entry, which is made if it has none.
pub fn register(db: &Connection, project: &Path, id: &TaskId) -> Result<Entry> {
    if let Some(known) = find(db, project, id)? {
        return Ok(known);
    }
    let handle = handles::mint(db, Kind::Task)?;
    db.run("INSERT INTO tasks VALUES (?, ?, ?, NULL)", (handle, project.to_string_lossy(), id))?;
    Ok(Entry { handle, project: project.to_owned(), id: id.clone(), progress: Progress::default() })
}

/// Returns the progress as `change` left it.
pub fn advance(db: &Connection, task: Handle, change: impl FnOnce(&mut Progress)) -> Result<Progress> {
    let before = get(db, task)?.map(|entry| entry.progress).unwrap_or_default();
    let mut progress = before.clone();
    change(&mut progress);
    if progress != before {
        db.run(
            "UPDATE tasks SET progress = ? WHERE handle = ?",
            ((progress != Progress::default()).then_some(Json(&progress)), task),
        )?;
        let agents: Vec<Handle> = db.all("SELECT handle FROM agents WHERE task = ?", [task], first)?;
        agents.into_iter().chain([task]).try_for_each(|handle| touch(db, handle))?;
    }
    Ok(progress)
}

pub fn assign(db: &Connection, agent: Handle, task: Handle) -> Result<()> {
    db.run("UPDATE agents SET task = ? WHERE handle = ?", (task, agent))?;
    touch(db, task)
}

/// An agent keeps the first reason that it is given.
pub fn release(db: &Connection, agent: Handle, why: Release) -> Result<()> {
    let sql =
        "UPDATE agents SET released = ? WHERE handle = ? AND released IS NULL AND task IS NOT NULL RETURNING task";
    db.one(sql, (Json(why), agent), first)?.into_iter().chain([agent]).try_for_each(|handle| touch(db, handle))
}

fn select_workers(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Worker>> {
    let sql = format!(
        "SELECT a.task, a.handle, a.released IS NOT NULL, (SELECT cost FROM totals WHERE key = 'tree ' || a.handle)
         FROM agents a CROSS JOIN tasks t ON t.handle = a.task WHERE a.task IS NOT NULL AND {condition} ORDER BY a.created"
    );
    db.all(&sql, params, |row| {
        Ok(Worker { task: row.get(0)?, agent: row.get(1)?, released: row.get(2)?, cost_usd: row.get(3)? })
    })
}

/// Oldest first.
pub fn workers(db: &Connection, task: Handle) -> Result<Vec<Worker>> {
    select_workers(db, "a.task = ?", [task])
}

/// The agents that still work on a task.
pub fn at_work(db: &Connection, task: Handle) -> Result<Vec<Handle>> {
    Ok(select_workers(db, "a.task = ? AND a.released IS NULL", [task])?.iter().map(|worker| worker.agent).collect())
}

pub fn workers_of_project(db: &Connection, project: &Path) -> Result<Vec<Worker>> {
    select_workers(db, "t.project = ?", [project.to_string_lossy()])
}

/// The dollars spent on each task of a project, by agents that were deleted too.
pub fn costs(db: &Connection, project: &Path) -> Result<HashMap<TaskId, f64>> {
    let sql =
        "SELECT substr(key, length(?1) + 1), cost FROM totals WHERE key > ?1 AND key < ?1 || '~' AND cost IS NOT NULL";
    let read = |row: &Row<'_>| Ok(row.get(0).ok().zip(row.get(1).ok()));
    Ok(db.all(sql, [format!("task {} ", project.display())], read)?.into_iter().flatten().collect())
}

pub fn fleets(db: &Connection) -> Result<Vec<Fleet>> {
    db.all("SELECT fleet FROM fleets ORDER BY project", [], |row| json(row, 0))
}

pub fn fleet(db: &Connection, project: &Path) -> Result<Option<(Fleet, Environment)>> {
    db.one("SELECT fleet, environment FROM fleets WHERE project = ?", [project.to_string_lossy()], |row| {
        Ok((json(row, 0)?, json(row, 1)?))
    })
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

pub fn remove_fleet(db: &Connection, project: &Path) -> Result<()> {
    db.run("DELETE FROM fleets WHERE project = ?", [project.to_string_lossy()]).map(drop)
}
