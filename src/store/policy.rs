//! What verdicts are based on: held calls, answers, revoked rights, open paths and the monitor's marks.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::agents::set_column;
use super::changes::touch;
use super::damage::Rows;
use super::sql::{Json, Sql, first, json, path};
use crate::model::error::Result;
use crate::model::facts::{Confines, Flag};
use crate::model::handle::Handle;
use crate::model::policy::{JudgedCall, Standing, ToolVerdict};

const CALLS: Rows = Rows { noun: "the latest call of agent", key: "agent" };

/// Returns an agent's latest tool call, from its verdict until it runs.
///
/// A damaged one counts as missing, so that the agent can be stopped. No call runs without a verdict.
pub fn call(db: &Connection, agent: Handle) -> Result<Option<JudgedCall>> {
    CALLS.find(db, "SELECT judged, agent FROM calls WHERE agent = ?", [agent], |row| json(row, "judged"))
}

pub fn set_call(db: &Connection, agent: Handle, judged: &JudgedCall) -> Result<()> {
    db.run(
        "INSERT OR REPLACE INTO calls VALUES (?, ?, ?)",
        (agent, judged.verdict == ToolVerdict::Hold, Json(judged)),
    )?;
    touch(db, agent)
}

/// Forgets the latest call's verdict, so that it lets no second call run.
pub fn forget_call(db: &Connection, agent: Handle) -> Result<()> {
    db.run("DELETE FROM calls WHERE agent = ?", [agent]).map(drop)
}

pub fn answers(db: &Connection) -> Result<Vec<Standing>> {
    db.all("SELECT answer FROM answers ORDER BY rowid", [], |row| json(row, "answer"))
}

pub fn add_answer(db: &Connection, answer: &Standing) -> Result<()> {
    let params = (answer.scope.as_str(), &answer.target, &answer.kind, answer.id, Json(answer));
    db.run("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", params).map(drop)
}

/// Removes the answers with this id, or for this kind, and says how many that was.
pub fn forget_answers(db: &Connection, id: Option<Handle>, kind: &str) -> Result<usize> {
    db.run("DELETE FROM answers WHERE id = ? OR kind = ?", (id, kind))
}

pub fn set_revoked(db: &Connection, agent: Handle, revoked: bool) -> Result<()> {
    set_column(db, agent, "revoked", revoked)
}

pub fn confines(db: &Connection, root: Handle) -> Result<Option<Confines>> {
    Ok(db.one("SELECT confines FROM agents WHERE handle = ?", [root], |row| json(row, "confines"))?.flatten())
}

/// Stores a tree's confines, unless it has some already.
pub fn keep_confines(db: &Connection, root: Handle, confines: &Confines) -> Result<()> {
    db.run("UPDATE agents SET confines = ? WHERE handle = ? AND confines IS NULL", (Json(confines), root)).map(drop)
}

/// Lists each pair of a project and a path that is open to it.
pub fn allowed(db: &Connection) -> Result<Vec<(PathBuf, PathBuf)>> {
    db.all("SELECT project, path FROM allowed ORDER BY project, path", [], |row| {
        Ok((path(row, "project")?, path(row, "path")?))
    })
}

/// Opens a path to a project or closes it, and says whether that changed anything.
pub fn set_allowed(db: &Connection, project: &Path, path: &Path, allowed: bool) -> Result<bool> {
    let sql = if allowed {
        "INSERT OR IGNORE INTO allowed VALUES (?, ?)"
    } else {
        "DELETE FROM allowed WHERE project = ? AND path = ?"
    };
    Ok(db.run(sql, [project.to_string_lossy(), path.to_string_lossy()])? > 0)
}

/// Whether the operator has allowed this content of a project's `.mcp.json`.
pub fn is_mcp_allowed(db: &Connection, project: &Path, digest: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM allowed_mcp WHERE project = ? AND digest = ?";
    db.exists(sql, (project.to_string_lossy(), digest))
}

pub fn has_allowed_mcp(db: &Connection) -> Result<bool> {
    db.exists("SELECT 1 FROM allowed_mcp", [])
}

pub fn allow_mcp(db: &Connection, project: &Path, digest: &str) -> Result<()> {
    db.run("INSERT OR IGNORE INTO allowed_mcp VALUES (?, ?)", (project.to_string_lossy(), digest)).map(drop)
}

/// Takes back every content that was allowed for a project, and says whether there was any.
pub fn forget_mcp(db: &Connection, project: &Path) -> Result<bool> {
    Ok(db.run("DELETE FROM allowed_mcp WHERE project = ?", [project.to_string_lossy()])? > 0)
}

/// Returns the last entry of an agent's conversation that the monitor has seen.
pub fn monitored(db: &Connection, agent: Handle) -> Result<Option<u32>> {
    Ok(db.one("SELECT monitored FROM agents WHERE handle = ?", [agent], first)?.flatten())
}

pub fn set_monitored(db: &Connection, agent: Handle, entry: u32, diverged: Option<&Flag>) -> Result<()> {
    db.run(
        "UPDATE agents SET monitored = ?, diverged = coalesce(?, diverged) WHERE handle = ?",
        (entry, diverged.map(Json), agent),
    )?;
    touch(db, agent)
}

pub fn forget_monitored(db: &Connection) -> Result<()> {
    db.run("UPDATE agents SET monitored = NULL WHERE monitored IS NOT NULL", []).map(drop)
}
