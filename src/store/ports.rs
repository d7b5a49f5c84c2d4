//! Which worktree has which ports.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::sql::{Sql, path};
use crate::model::error::Result;

/// Lists each worktree with the first of its ports.
pub fn all(db: &Connection) -> Result<Vec<(PathBuf, u16)>> {
    db.all("SELECT worktree, first FROM ports", [], |row| Ok((path(row, "worktree")?, row.get("first")?)))
}

pub fn give(db: &Connection, worktree: &Path, first: u16) -> Result<()> {
    db.run("INSERT INTO ports VALUES (?, ?)", (worktree.to_string_lossy(), first)).map(drop)
}

pub fn take_back(db: &Connection, first: u16) -> Result<()> {
    db.run("DELETE FROM ports WHERE first = ?", [first]).map(drop)
}
