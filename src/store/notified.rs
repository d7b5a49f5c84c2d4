//! The matters for which `notify.command` has run.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::sql::{Sql, path};
use crate::model::attention::Raised;
use crate::model::error::Result;
use crate::model::handle::Handle;

pub fn has(db: &Connection, handle: Handle, raised: &Raised) -> Result<bool> {
    let sql = "SELECT 1 FROM notified WHERE handle = ? AND signal = ? AND evidence = ?";
    db.exists(sql, (handle, raised.signal.as_str(), &raised.evidence))
}

pub fn add(db: &Connection, handle: Handle, raised: &Raised) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO notified VALUES (?, ?, ?)";
    db.run(sql, (handle, raised.signal.as_str(), &raised.evidence)).map(drop)
}

/// Lists the projects whose fleets are held up, as far as the command has been told.
pub fn held_fleets(db: &Connection) -> Result<Vec<PathBuf>> {
    db.all("SELECT handle FROM notified WHERE signal = 'halted'", [], |row| path(row, "handle"))
}

pub fn add_fleet(db: &Connection, project: &Path) -> Result<()> {
    db.run("INSERT OR REPLACE INTO notified VALUES (?, 'halted', '')", [project.to_string_lossy()]).map(drop)
}

pub fn remove_fleet(db: &Connection, project: &Path) -> Result<()> {
    db.run("DELETE FROM notified WHERE handle = ?", [project.to_string_lossy()]).map(drop)
}
