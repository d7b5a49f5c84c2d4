//! When agents were at work in a project, and which commits are theirs.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::sql::{Sql, json, path};
use crate::model::checkpoint::{Checkpoint, HeadMark};
use crate::model::error::Result;
use crate::model::facts::Setup;
use crate::model::time::Usec;

/// A shift is the time from one checkpoint to the next, in which a tree of agents is at work. This one has not ended.
pub struct OpenShift {
    pub checkout: PathBuf,
    pub began: Usec,
    pub git: HeadMark,
}

pub fn open_shifts(db: &Connection, project: &Path) -> Result<Vec<OpenShift>> {
    // SQLite takes the other columns from the row that has the maximum.
    let sql = "SELECT record, moment, setup, max(turn * 1000000 + within)
               FROM checkpoints c JOIN agents ON handle = c.root WHERE project = ? AND json_valid(setup) GROUP BY c.root";
    let latest = db.all(sql, [project.to_string_lossy()], |row| {
        let (record, setup): (Checkpoint, Setup) = (json(row, "record")?, json(row, "setup")?);
        let shift = OpenShift { checkout: setup.place.checkout, began: record.created_usec, git: json(row, "moment")? };
        Ok(record.occasion.starts_work().then_some(shift))
    })?;
    Ok(latest.into_iter().flatten().collect())
}

pub fn add_shift(db: &Connection, checkout: &Path, began: Usec, ended: Usec) -> Result<()> {
    db.run("INSERT OR REPLACE INTO shifts VALUES (?, ?, ?)", (checkout.to_string_lossy(), began, ended)).map(drop)
}

/// Whether a moment lies in a shift that has ended.
pub fn was_in_shift(db: &Connection, checkout: &Path, moment: Usec) -> Result<bool> {
    let sql = "SELECT 1 FROM shifts WHERE checkout = ? AND ? BETWEEN began AND ended";
    db.exists(sql, (checkout.to_string_lossy(), moment))
}

/// Lists the work trees that have shifts.
pub fn checkouts(db: &Connection) -> Result<Vec<PathBuf>> {
    db.all("SELECT DISTINCT checkout FROM shifts", [], |row| path(row, "checkout"))
}

pub fn forget_shifts(db: &Connection, checkout: &Path) -> Result<()> {
    db.run("DELETE FROM shifts WHERE checkout = ?", [checkout.to_string_lossy()]).map(drop)
}

pub fn add_commits(db: &Connection, commits: &[String]) -> Result<()> {
    for commit in commits {
        db.run("INSERT OR IGNORE INTO agent_commits VALUES (?)", [commit])?;
    }
    Ok(())
}

pub fn is_agents_commit(db: &Connection, commit: &str) -> Result<bool> {
    db.exists("SELECT 1 FROM agent_commits WHERE id = ?", [commit])
}
