//! Checkpoints. `state.db` lists them, and each project's [`Vault`] holds their files.

mod listing;
mod saving;
mod vault;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, Params};
use serde::{Deserialize, Serialize};

pub use self::saving::Saved;
pub use self::vault::Vault;
use super::sql::{Json, Sql, first, json, path};
use crate::model::checkpoint::{Checkpoint, ContentId, HeadMark, Label};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::time::Usec;

#[derive(Debug, Clone)]
pub struct Entry {
    pub record: Checkpoint,
    /// The agent's directory, in the vault.
    pub folder: ContentId,
    pub context: Moment,
}

/// Where git and the conversation stood when a checkpoint was taken.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Moment {
    #[serde(flatten)]
    pub git: HeadMark,
    /// The commit of the root's conversation. It is set before each turn that follows another.
    pub conversation: Option<String>,
    /// The Undo that took the checkpoint. A repeat of that Undo finds the checkpoint by this.
    pub op: Option<Handle>,
}

fn select(db: &Connection, rest: &str, params: impl Params) -> Result<Vec<Entry>> {
    db.all(&format!("SELECT record, folder, moment FROM checkpoints WHERE {rest}"), params, |row| {
        Ok(Entry { record: json(row, "record")?, folder: row.get("folder")?, context: json(row, "moment")? })
    })
}

/// Lists a tree's checkpoints, oldest first.
pub fn of(db: &Connection, root: Handle) -> Result<Vec<Entry>> {
    select(db, "root = ? ORDER BY turn, within", [root])
}

pub fn latest(db: &Connection, root: Handle) -> Result<Option<Entry>> {
    Ok(select(db, "root = ? ORDER BY turn DESC, within DESC LIMIT 1", [root])?.pop())
}

/// Returns how many turns a tree has begun, those whose checkpoints have gone included.
pub fn turns(db: &Connection, root: Handle) -> Result<u32> {
    Ok(db.one("SELECT turns FROM agents WHERE handle = ?", [root], first)?.unwrap_or(0))
}

pub fn add(db: &Connection, root: Handle, project: &Path, entry: &Entry) -> Result<()> {
    let Checkpoint { checkpoint: Label { turn, within }, created_usec, .. } = entry.record;
    let record = Json(&entry.record);
    let moment = Json(&entry.context);
    db.run(
        "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (root, turn, within, project.to_string_lossy(), created_usec, entry.folder, record, moment),
    )?;
    db.run("UPDATE agents SET turns = ? WHERE handle = ?", (turn, root)).map(drop)
}

pub fn remove(db: &Connection, root: Handle, Label { turn, within }: Label) -> Result<()> {
    db.run("DELETE FROM checkpoints WHERE root = ? AND turn = ? AND within = ?", (root, turn, within)).map(drop)
}

/// Lists the folders that a project's vault must keep.
pub fn folders(db: &Connection, project: &Path) -> Result<Vec<ContentId>> {
    db.all("SELECT DISTINCT folder FROM checkpoints WHERE project = ?", [project.to_string_lossy()], first)
}

/// The condition for an expired checkpoint. Those of one turn expire together, once the last of them is older than
/// `?1` or their agent is deleted. None expires while its agent runs.
const EXPIRED: &str = "(root, turn) IN (SELECT root, turn FROM checkpoints WHERE root NOT IN (SELECT agent FROM runs)
                       GROUP BY root, turn HAVING max(at) < ?1 OR root NOT IN (SELECT handle FROM agents))";

/// Lists the projects that have expired checkpoints.
pub fn projects_with_expired(db: &Connection, before: Usec) -> Result<Vec<PathBuf>> {
    let sql = format!("SELECT DISTINCT project FROM checkpoints WHERE {EXPIRED}");
    db.all(&sql, [before], |row| path(row, "project"))
}

pub fn remove_expired(db: &Connection, project: &Path, before: Usec) -> Result<()> {
    let sql = format!("DELETE FROM checkpoints WHERE project = ?2 AND {EXPIRED}");
    db.run(&sql, (before, project.to_string_lossy())).map(drop)
}
