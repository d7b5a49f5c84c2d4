//! What an agent has done in its turn, by which a runaway is known.

use rusqlite::Connection;

use super::agents::{AGENTS, set_column};
use super::changes::touch;
use super::sql::{Json, Sql, first, json};
use crate::model::error::Result;
use crate::model::facts::{Flag, Registration};
use crate::model::handle::Handle;
use crate::model::policy::circles::{CallDigest, Outcome, RecentCalls};

/// Begins all counts anew, because the operator has spoken to the agent.
pub fn begin(db: &Connection, agent: &Registration) -> Result<()> {
    forget_calls(db, agent.handle)?;
    db.run("UPDATE agents SET turn_calls = 0, turn_children = 0, runaway = NULL WHERE handle = ?", [agent.root])?;
    touch(db, agent.root)
}

/// Returns the agent's latest tool calls. A damaged list counts as empty.
pub fn recent_calls(db: &Connection, agent: Handle) -> Result<RecentCalls> {
    let sql = "SELECT recent_calls, handle FROM agents WHERE handle = ?";
    Ok(AGENTS.find(db, sql, [agent], |row| json::<Option<_>>(row, "recent_calls"))?.flatten().unwrap_or_default())
}

pub fn add_call(db: &Connection, agent: Handle, call: CallDigest, outcome: Outcome) -> Result<()> {
    let mut recent = recent_calls(db, agent)?;
    recent.push(call, outcome);
    db.run("UPDATE agents SET recent_calls = ? WHERE handle = ?", (Json(&recent), agent)).map(drop)
}

pub fn forget_calls(db: &Connection, agent: Handle) -> Result<()> {
    db.run("UPDATE agents SET recent_calls = NULL WHERE handle = ?", [agent]).map(drop)
}

/// Counts one more model call of a tree, and returns how many it has made in this turn.
pub fn count_model_call(db: &Connection, root: Handle) -> Result<u32> {
    let sql = "UPDATE agents SET turn_calls = turn_calls + 1 WHERE handle = ? RETURNING turn_calls";
    Ok(db.one(sql, [root], first)?.unwrap_or(0))
}

/// Returns how many children a tree has started in this turn.
pub fn children(db: &Connection, root: Handle) -> Result<u32> {
    Ok(db.one("SELECT turn_children FROM agents WHERE handle = ?", [root], first)?.unwrap_or(0))
}

pub fn count_child(db: &Connection, root: Handle) -> Result<()> {
    db.run("UPDATE agents SET turn_children = turn_children + 1 WHERE handle = ?", [root]).map(drop)
}

pub fn set_runaway(db: &Connection, root: Handle, flag: &Flag) -> Result<()> {
    set_column(db, root, "runaway", Json(flag))
}
