//! When agents were at work in a project, and which commits are theirs.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::sql::{Sql, first, json};
use crate::model::checkpoint::Checkpoint;
use crate::model::error::Result;
use crate::model::facts::Setup;
use crate::model::time::Usec;

/// A time from one checkpoint to the next, in which a tree of agents was at work.
pub struct Shift {
    pub checkout: PathBuf,
    pub from: Usec,
    /// It is absent while they still are.
    pub until: Option<Usec>,
    /// The commit that was checked out at its start.
    pub head: Option<String>,
}

pub fn shifts(db: &Connection, project: &Path) -> Result<Vec<Shift>> {
    let sql = "SELECT record, setup, moment ->> 'head' AS head,
                      lead(at) OVER (PARTITION BY c.root ORDER BY turn, within) AS until
               FROM checkpoints c JOIN agents ON handle = c.root WHERE project = ? AND json_valid(setup)";
    let rows = db.all(sql, [project.to_string_lossy()], |row| {
        let (record, setup): (Checkpoint, Setup) = (json(row, "record")?, json(row, "setup")?);
        let (checkout, from) = (setup.place.checkout, record.created_usec);
        let shift = Shift { checkout, from, until: row.get("until")?, head: row.get("head")? };
        Ok(record.occasion.starts_work().then_some(shift))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

pub fn add_commits(db: &Connection, commits: &[String]) -> Result<()> {
    for commit in commits {
        db.run("INSERT OR IGNORE INTO agent_commits VALUES (?)", [commit])?;
    }
    Ok(())
}

pub fn is_agents_commit(db: &Connection, commit: &str) -> Result<bool> {
    Ok(db.one("SELECT 1 FROM agent_commits WHERE id = ?", [commit], first::<i32>)?.is_some())
}
