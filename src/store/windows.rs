//! What each agent's model is sent of its conversation, and how full that makes its window.

use std::collections::{BTreeMap, HashMap};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::agents::set_column;
use super::blobs;
use super::sql::{Json, Sql, first, json};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::lookup::possible_handles;
use crate::model::step::Trim;
use crate::model::window::{Fill, Rendering};

/// What the model is sent in place of a tool result or a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shrunk {
    pub text: String,
    /// The blob that holds the whole text.
    pub blob: Handle,
    /// For a result, the id of its call and whether that failed. The entry itself then need not be read.
    pub call: Option<(String, bool)>,
}

pub fn rendering(db: &Connection, agent: Handle) -> Result<Rendering> {
    rendering_at(db, agent, u32::MAX)
}

fn rendering_at(db: &Connection, agent: Handle, entry: u32) -> Result<Rendering> {
    let sql = "SELECT rendering FROM renderings WHERE agent = ? AND entry <= ? ORDER BY entry DESC LIMIT 1";
    Ok(db.one(sql, (agent, entry), |row| json(row, "rendering"))?.unwrap_or_default())
}

/// Stores the rendering that applies from `entry` on, which is the conversation's last entry.
pub fn set_rendering(db: &Connection, agent: Handle, entry: u32, rendering: &Rendering) -> Result<()> {
    db.run("DELETE FROM renderings WHERE agent = ? AND entry >= ?", (agent, entry))?;
    db.run("INSERT INTO renderings VALUES (?, ?, ?)", (agent, entry, Json(rendering))).map(drop)
}

/// Returns the shrunk entries among those that a rendering sends, by number.
pub fn shrunk(db: &Connection, agent: Handle, rendering: &Rendering) -> Result<HashMap<u32, Shrunk>> {
    let sql = "SELECT entry, shrunk FROM shrunk WHERE agent = ?1 AND entry >= ?2 UNION ALL
               SELECT entry, shrunk FROM shrunk WHERE agent = ?1 AND entry IN (SELECT value FROM json_each(?3))";
    let params = (agent, rendering.first_entry, Json(&rendering.kept_messages));
    Ok(db.all(sql, params, |row| Ok((row.get("entry")?, json(row, "shrunk")?)))?.into_iter().collect())
}

/// Lists what was left out of the body `sent`, which was made when `last_entry` was the conversation's last.
pub fn trimmed(db: &Connection, agent: Handle, last_entry: u32, sent: &str) -> Result<Vec<Trim>> {
    let rendering = rendering_at(db, agent, last_entry)?;
    let mut trimmed = Vec::new();
    if rendering.summary.is_some() {
        trimmed.push(Trim::Summarised { entry: rendering.first_entry });
    }
    if rendering.lean_before > rendering.first_entry {
        trimmed.push(Trim::Lean { entry: rendering.lean_before });
    }
    if rendering.no_images_before > 0 {
        trimmed.push(Trim::NoImages { entry: rendering.no_images_before });
    }
    // No row says when an entry was shrunk, but its short form names the blob.
    let named = possible_handles(sent);
    for (entry, Shrunk { text, blob, .. }) in BTreeMap::from_iter(shrunk(db, agent, &rendering)?) {
        if entry <= last_entry && named.contains(&blob) {
            let bytes = blobs::get(db, blob)?.map_or(0, |whole| whole.size);
            trimmed.push(Trim::Shrunk { entry, blob, bytes, sent_bytes: text.len() as u64 });
        }
    }
    Ok(trimmed)
}

pub fn shrink(db: &Connection, agent: Handle, entry: u32, shrunk: &Shrunk) -> Result<()> {
    db.run("INSERT OR REPLACE INTO shrunk VALUES (?, ?, ?)", (agent, entry, Json(shrunk))).map(drop)
}

pub fn set_fill(db: &Connection, agent: Handle, fill: &Fill) -> Result<()> {
    set_column(db, agent, "fill", Json(fill))
}

/// Asks for a summary that keeps `focus`, which may be empty. With `None`, it notes that the summary is made.
pub fn set_compact(db: &Connection, agent: Handle, focus: Option<&str>) -> Result<()> {
    set_column(db, agent, "compact", focus)
}

/// Notes that the model is being given a subfolder's instructions, and says whether it lacked them.
pub fn instruct(db: &Connection, agent: Handle, path: &str) -> Result<bool> {
    Ok(db.run("INSERT OR IGNORE INTO instructed VALUES (?, ?)", (agent, path))? > 0)
}

/// Forgets which subfolders' instructions the model has, once the results that held them have left the window.
pub fn forget_instructions(db: &Connection, agent: Handle) -> Result<()> {
    db.run("DELETE FROM instructed WHERE agent = ?", [agent]).map(drop)
}

/// Gives a fork the rendering and the blobs that its source had at the entry where the two diverge.
pub fn copy(db: &Connection, source: Handle, entry: u32, fork: Handle) -> Result<()> {
    let rendering = Rendering { surroundings: None, ..rendering_at(db, source, entry)? };
    set_rendering(db, fork, 0, &rendering)?;
    let rendered_at: Option<u32> =
        db.one("SELECT max(entry) FROM renderings WHERE agent = ? AND entry <= ?", (source, entry), first)?.flatten();
    let sql = "INSERT INTO shrunk SELECT ?, entry, shrunk FROM shrunk WHERE agent = ? AND entry <= ?";
    db.run(sql, (fork, source, rendered_at))?;
    db.run("INSERT OR IGNORE INTO kept SELECT ?, blob FROM kept WHERE agent = ?", (fork, source)).map(drop)
}

pub(super) fn remove(db: &Connection, agent: Handle) -> Result<()> {
    for table in ["renderings", "shrunk", "kept", "instructed"] {
        db.run(&format!("DELETE FROM {table} WHERE agent = ?"), [agent])?;
    }
    Ok(())
}
