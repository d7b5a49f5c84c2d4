//! The register of agents: their handles, and what yog knows of them that litany does not.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use rusqlite::{Connection, Params, Row, ToSql};

use super::changes::touch;
use super::damage::{PartialRow, Rows};
use super::handles;
use super::sql::{Json, Sql, first, json};
use crate::config::process::boot_id;
use crate::model::agent::StopReason;
use crate::model::attention::Signal;
use crate::model::delivery::Merge;
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::facts::{Confines, Ending, Flag, Registration, RoleOrigin, Run, Setup};
use crate::model::failure::Retry;
use crate::model::handle::{Handle, Kind};
use crate::model::name::{AgentId, ContextName, ProviderName, WorkspaceName};
use crate::model::task::Assignment;
use crate::model::time::Usec;

pub(super) const AGENTS: Rows = Rows { noun: "agent", key: "handle" };

/// Selects all that a [`Registration`] holds, in the order in which [`registration`] reads it.
const SELECT: &str = "
    SELECT root.confines, a.parked_call,
           a.handle, a.workspace, a.root, a.id, a.name, a.parent, a.created, root.setup,
           a.halted_by IS NOT NULL AS halted, a.ending,
           runs.unit, runs.started, runs.boot,
           (SELECT count(*) FROM jobs WHERE agent = a.handle AND reader IS NOT NULL AND awaited) AS jobs_due,
           (SELECT json_object('handle', handle, 'command',
                       coalesce(substr(iif(json_valid(\"order\"), \"order\" ->> 'command', NULL), 1, 400), ''))
            FROM jobs WHERE agent = a.handle AND reader IS NOT NULL ORDER BY awaited DESC LIMIT 1) AS job,
           a.queued IS NOT NULL AS queued,
           EXISTS (SELECT 1 FROM mail WHERE agent = a.handle AND NOT settled) AS mail_in_transit,
           (SELECT judged FROM calls WHERE agent = a.handle AND held) AS judged,
           a.over_limit, a.retry, a.fill, a.compact, a.revoked, a.diverged,
           (SELECT cost FROM totals WHERE key = 'agent ' || a.handle) AS cost, root.budget,
           t.handle AS task, t.id AS task_id, t.project, t.progress, root.released,
           a.cautions, a.merge, a.flag, a.runaway, a.seen
    FROM agents a
    LEFT JOIN agents root ON root.handle = a.root
    LEFT JOIN tasks t ON t.handle = root.task
    LEFT JOIN runs ON runs.agent = a.handle";

const HAS_DRIVER: &str = "a.handle IN (SELECT agent FROM runs)";
const WAITS_FOR_OPERATOR: &str = "(a.over_limit IS NOT NULL OR a.handle IN (SELECT agent FROM calls WHERE held))";
const WAITS_FOR_JOB: &str = "a.handle IN (SELECT agent FROM jobs WHERE reader IS NOT NULL AND awaited)";
const WAITS_FOR_SLOT: &str = "a.queued IS NOT NULL";
// On text that is not JSON, `->>` would fail the whole query.
const WAITS_FOR_PROVIDER: &str = "iif(json_valid(a.retry), a.retry ->> 'parked', 0)";

fn select(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Registration>> {
    AGENTS.list(db, &format!("{SELECT} WHERE {condition} ORDER BY a.id"), params, registration)
}

fn select_one(db: &Connection, condition: &str, params: impl Params) -> Result<Option<Registration>> {
    AGENTS.get(db, &format!("{SELECT} WHERE {condition}"), params, registration)
}

/// Reads a row of [`SELECT`]. A column that cannot be decoded makes the agent damaged. If that column is its handle,
/// its workspace or its root, there is nowhere to show the agent, and the result is an error.
fn registration(row: &Row<'_>) -> rusqlite::Result<Registration> {
    let mut row = PartialRow::new(row);
    // Other queries read these two. They are decoded here so that damage to them shows in the agent's record.
    row.json::<Option<Confines>>("confines")?;
    row.json::<Option<(ProviderName, String)>>("parked_call")?;
    Ok(Registration {
        handle: row.required("handle")?,
        workspace: row.required("workspace")?,
        root: row.required("root")?,
        id: row.get("id")?,
        name: row.get("name")?,
        parent: row.get("parent")?,
        created: row.get("created")?,
        setup: row.json("setup")?,
        halted: row.get("halted")?,
        ending: row.json::<Option<Ending>>("ending")?.map(as_of_this_boot),
        run: run(&mut row)?,
        jobs_due: row.get("jobs_due")?,
        job: row.json("job")?,
        queued: row.get("queued")?,
        mail_in_transit: row.get("mail_in_transit")?,
        held: row.json("judged")?,
        over_limit: row.get("over_limit")?,
        retry: row.json("retry")?,
        fill: row.json("fill")?,
        compact: row.get("compact")?,
        revoked: row.get("revoked")?,
        diverged: row.json("diverged")?,
        cost_usd: row.get("cost")?,
        budget: row.json("budget")?,
        assignment: assignment(&mut row)?,
        cautions: row.json("cautions")?,
        merge: row.json("merge")?,
        flag: row.json("flag")?,
        runaway: row.json("runaway")?,
        seen: row.json("seen")?,
        damage: row.into_damage(),
    })
}

fn run(row: &mut PartialRow<'_>) -> rusqlite::Result<Option<Run>> {
    let Some(unit) = row.get("unit")? else { return Ok(None) };
    Ok(Some(Run { unit, started: row.get("started")?, boot: row.get("boot")? }))
}

fn assignment(row: &mut PartialRow<'_>) -> rusqlite::Result<Option<Assignment>> {
    let Some(task) = row.get("task")? else { return Ok(None) };
    let Some(id) = row.get("task_id")? else { return Ok(None) };
    let project = row.get::<String>("project")?.into();
    Ok(Some(Assignment { task, id, project, progress: row.json("progress")?, release: row.json("released")? }))
}

/// Puts an end down to a shutdown if a signal from outside caused it in an earlier boot.
fn as_of_this_boot(ending: Ending) -> Ending {
    if ending.boot.as_ref().is_none_or(|boot| boot == boot_id()) {
        return ending;
    }
    Ending { reason: StopReason::Reboot, failure: Some("the machine was shut down while it ran".into()), ..ending }
}

pub fn get(db: &Connection, handle: Handle) -> Result<Option<Registration>> {
    select_one(db, "a.handle = ?", [handle])
}

/// Lists a root and its descendants as of one moment, each parent before its children.
pub fn tree(db: &Connection, root: Handle) -> Result<Vec<Registration>> {
    select(db, "a.root = ?", [root])
}

/// Lists an agent and its descendants, each parent before its children.
pub fn subtree(db: &Connection, top: &Registration) -> Result<Vec<Registration>> {
    let mut handles = HashSet::new();
    let mut subtree = Vec::new();
    for agent in tree(db, top.root)? {
        if agent.handle == top.handle || agent.parent.is_some_and(|parent| handles.contains(&parent)) {
            handles.insert(agent.handle);
            subtree.push(agent);
        }
    }
    Ok(subtree)
}

pub fn in_workspace(db: &Connection, workspace: &WorkspaceName) -> Result<Vec<Registration>> {
    select(db, "a.workspace = ?", [workspace])
}

pub fn running(db: &Connection) -> Result<Vec<Registration>> {
    select(db, HAS_DRIVER, [])
}

/// Lists the agents that run, or will go on with their turn after an answer, a job's end, a new budget or an outage.
pub fn in_mid_turn(db: &Connection) -> Result<Vec<Registration>> {
    let waits = format!("{WAITS_FOR_OPERATOR} OR {WAITS_FOR_PROVIDER} OR {WAITS_FOR_JOB} OR {WAITS_FOR_SLOT}");
    select(db, &format!("{HAS_DRIVER} OR (a.halted_by IS NULL AND ({waits}))"), [])
}

/// Lists the agents that wait on a held call or a spending limit, and may go on: they are neither stopped nor damaged.
pub fn parked(db: &Connection) -> Result<Vec<Registration>> {
    let mut parked = select(db, &format!("a.halted_by IS NULL AND {WAITS_FOR_OPERATOR}"), [])?;
    parked.retain(|agent| agent.damage.is_none());
    Ok(parked)
}

/// Lists the agents that wait with no process for a time that their provider named, and were not stopped.
pub fn waiting_for_provider(db: &Connection) -> Result<Vec<Registration>> {
    select(db, &format!("a.halted_by IS NULL AND {WAITS_FOR_PROVIDER}"), [])
}

/// Lists the agents that have been woken, and have yet to get a driver because their trees had no slot.
pub fn queued(db: &Connection) -> Result<Vec<Registration>> {
    select(db, WAITS_FOR_SLOT, [])
}

pub fn context(db: &Connection, agent: Handle) -> Result<Option<ContextName>> {
    let sql = "SELECT iif(json_valid(root.setup), root.setup ->> 'context', NULL)
               FROM agents a JOIN agents root ON root.handle = a.root WHERE a.handle = ?";
    Ok(db.one(sql, [agent], first)?.flatten())
}

/// Lists the agents, in any workspace, that have `text` as their id or name.
pub fn called(db: &Connection, text: &str) -> Result<Vec<Registration>> {
    select(db, "a.id = ?1 OR a.name = ?1", [text])
}

pub fn with_id(db: &Connection, workspace: &WorkspaceName, id: &AgentId) -> Result<Option<Registration>> {
    select_one(db, "a.workspace = ? AND a.id = ?", (workspace, id))
}

/// Returns the ids of the agents that are fully registered. One whose name could not be read is tried again.
pub fn ids(db: &Connection, workspace: &WorkspaceName) -> Result<HashSet<AgentId>> {
    let sql = "SELECT id, handle FROM agents WHERE workspace = ? AND id IS NOT NULL AND name IS NOT NULL";
    Ok(AGENTS.list(db, sql, [workspace], |row| row.get("id"))?.into_iter().collect())
}

pub fn roots(db: &Connection, workspace: &WorkspaceName) -> Result<Vec<Handle>> {
    AGENTS.list(db, "SELECT handle FROM agents WHERE workspace = ? AND parent IS NULL", [workspace], first)
}

pub fn all_roots(db: &Connection) -> Result<Vec<Handle>> {
    AGENTS.list(db, "SELECT handle FROM agents WHERE parent IS NULL", [], first)
}

pub fn root_of(db: &Connection, agent: Handle) -> Result<Option<Handle>> {
    AGENTS.find(db, "SELECT root, handle FROM agents WHERE handle = ?", [agent], |row| row.get("root"))
}

pub fn names(db: &Connection, workspace: &WorkspaceName) -> Result<HashSet<String>> {
    let sql = "SELECT name, handle FROM agents WHERE workspace = ? AND name IS NOT NULL";
    Ok(AGENTS.list(db, sql, [workspace], |row| row.get("name"))?.into_iter().collect())
}

pub struct NewRoot<'a> {
    pub handle: Handle,
    pub workspace: &'a WorkspaceName,
    pub name: &'a str,
    pub op: Handle,
    pub setup: &'a Setup,
    pub environment: &'a Environment,
}

pub fn insert_root(db: &Connection, root: &NewRoot<'_>) -> Result<()> {
    db.run(
        "INSERT INTO agents (handle, root, workspace, name, created, op, setup) VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6)",
        (root.handle, root.workspace, root.name, Usec::now(), root.op, Json(root.setup)),
    )?;
    keep_environment(db, root.handle, root.environment)?;
    touch(db, root.handle)
}

/// Gives an agent that litany made its handle, and returns the handles of the agent and of its root.
///
/// litany picks the id, so a root that Start made is recognised by its name. A child takes its parent's stop mark.
pub fn register(
    db: &Connection,
    workspace: &WorkspaceName,
    id: &AgentId,
    name: Option<&str>,
) -> Result<(Handle, Handle)> {
    let sql = "SELECT handle, root FROM agents WHERE workspace = ? AND id = ?";
    if let Some((handle, root)) = db.one(sql, (workspace, id), handle_and_root)? {
        if name.is_some() && db.run("UPDATE agents SET name = ? WHERE handle = ? AND name IS NULL", (name, handle))? > 0
        {
            touch(db, handle)?;
        }
        return Ok((handle, root));
    }
    let (handle, root) = match id.parent() {
        Some(parent) => {
            let (parent, root) = register(db, workspace, &parent, None)?;
            let handle = handles::mint(db, Kind::Agent)?;
            insert_found(db, handle, workspace, id, name, Some(parent), root)?;
            (handle, root)
        }
        None => {
            let handle = register_root(db, workspace, id, name)?;
            (handle, handle)
        }
    };
    touch(db, handle)?;
    Ok((handle, root))
}

fn handle_and_root(row: &Row<'_>) -> rusqlite::Result<(Handle, Handle)> {
    Ok((row.get("handle")?, row.get("root")?))
}

/// Gives the id to the root that Start made under this name. If there is none, the root gets a new row.
fn register_root(db: &Connection, workspace: &WorkspaceName, id: &AgentId, name: Option<&str>) -> Result<Handle> {
    let sql = "UPDATE agents SET id = ? WHERE workspace = ? AND name = ? AND id IS NULL RETURNING handle";
    if let Some(started) = db.one(sql, (id, workspace, name), first)? {
        return Ok(started);
    }
    let handle = handles::mint(db, Kind::Agent)?;
    insert_found(db, handle, workspace, id, name, None, handle)?;
    Ok(handle)
}

/// Adds the row of an agent that Start did not make.
fn insert_found(
    db: &Connection,
    handle: Handle,
    workspace: &WorkspaceName,
    id: &AgentId,
    name: Option<&str>,
    parent: Option<Handle>,
    root: Handle,
) -> Result<()> {
    let sql = "INSERT INTO agents (handle, workspace, id, name, parent, root, created, halted_by, revoked)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, (SELECT halted_by FROM agents WHERE handle = ?5),
                       EXISTS (SELECT 1 FROM agents WHERE handle = ?5 AND revoked))";
    db.run(sql, (handle, workspace, id, name, parent, root, id.created().unwrap_or_else(Usec::now))).map(drop)
}

/// Stores a tree's environment, unless it has one already.
pub fn keep_environment(db: &Connection, root: Handle, environment: &Environment) -> Result<()> {
    db.run("INSERT OR IGNORE INTO environments VALUES (?, ?)", (root, Json(environment))).map(drop)
}

pub fn environment(db: &Connection, root: Handle) -> Result<Option<Environment>> {
    db.one("SELECT variables FROM environments WHERE root = ?", [root], |row| json(row, "variables"))
}

/// Sets the stop mark on behalf of a stop of `by`. A mark from an earlier stop stays that stop's.
pub fn halt(db: &Connection, agent: Handle, by: Handle, op: Handle) -> Result<()> {
    let sql = "UPDATE agents SET halted_by = coalesce(halted_by, ?), halted_in = ?, queued = NULL WHERE handle = ?";
    db.run(sql, (by, op, agent))?;
    touch(db, agent)
}

/// Lets an agent run again, and those descendants that the same stop reached. A damaged agent is refused.
pub fn release(db: &Connection, top: &Registration) -> Result<()> {
    top.require_sound()?;
    let by: Option<Handle> = db.one("SELECT halted_by FROM agents WHERE handle = ?", [top.handle], first)?.flatten();
    for agent in subtree(db, top)? {
        if db.run("UPDATE agents SET halted_by = NULL WHERE handle = ? AND halted_by = ?", (agent.handle, by))? > 0 {
            touch(db, agent.handle)?;
        }
    }
    Ok(())
}

/// Sets one column of an agent's row, and notes the change for the server.
pub(super) fn set_column(db: &Connection, agent: Handle, column: &'static str, value: impl ToSql) -> Result<()> {
    db.run(&format!("UPDATE agents SET {column} = ? WHERE handle = ?"), (value, agent))?;
    touch(db, agent)
}

pub fn set_setup(db: &Connection, root: Handle, setup: &Setup) -> Result<()> {
    set_column(db, root, "setup", Json(setup))
}

pub fn set_ending(db: &Connection, agent: Handle, ending: Option<&Ending>) -> Result<()> {
    set_column(db, agent, "ending", ending.map(Json))
}

pub fn set_retry(db: &Connection, agent: Handle, retry: Option<&Retry>) -> Result<()> {
    set_column(db, agent, "retry", retry.map(Json))
}

/// Returns the cached origin of an agent's role. A damaged one counts as missing, and so is worked out again.
pub fn role_origin(db: &Connection, agent: Handle) -> Result<Option<RoleOrigin>> {
    let sql = "SELECT founding, handle FROM agents WHERE handle = ?";
    Ok(AGENTS.find(db, sql, [agent], |row| json(row, "founding"))?.flatten())
}

pub fn set_role_origin(db: &Connection, agent: Handle, origin: &RoleOrigin) -> Result<()> {
    db.run("UPDATE agents SET founding = ? WHERE handle = ?", (Json(origin), agent)).map(drop)
}

pub fn set_cautions(db: &Connection, agent: Handle, cautions: &[String]) -> Result<()> {
    let sql = "UPDATE agents SET cautions = ?1 WHERE handle = ?2 AND coalesce(cautions, '[]') != ?1";
    if db.run(sql, (Json(cautions), agent))? > 0 {
        touch(db, agent)?;
    }
    Ok(())
}

pub fn set_merge(db: &Connection, agent: Handle, merge: &Merge) -> Result<()> {
    set_column(db, agent, "merge", Json(merge))
}

pub fn keep_unsaved<'a>(db: &Connection, root: Handle, paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    for path in paths {
        db.run("INSERT OR IGNORE INTO unsaved VALUES (?, ?)", (root, path.as_os_str().as_bytes()))?;
    }
    Ok(())
}

/// Returns the uncommitted files that the start's snapshot left out.
pub fn unsaved(db: &Connection, root: Handle) -> Result<HashSet<PathBuf>> {
    let paths: Vec<Vec<u8>> = db.all("SELECT path FROM unsaved WHERE root = ?", [root], first)?;
    Ok(paths.into_iter().map(|path| OsString::from_vec(path).into()).collect())
}

/// Notes that the ref of the start's snapshot is gone.
pub fn forget_snapshot(db: &Connection, agent: Handle) -> Result<()> {
    db.run("UPDATE agents SET setup = json_set(setup, '$.place.snapshot', NULL) WHERE handle = ?", [agent])?;
    touch(db, agent)
}

pub fn set_flag(db: &Connection, agent: Handle, flag: &Flag) -> Result<()> {
    set_column(db, agent, "flag", Json(flag))
}

pub fn set_seen(db: &Connection, agent: Handle, seen: &BTreeMap<Signal, String>) -> Result<()> {
    set_column(db, agent, "seen", Json(seen))
}

/// Forgets an agent. Its handle is never given out again.
pub fn remove(db: &Connection, agent: Handle) -> Result<()> {
    db.run("DELETE FROM agents WHERE handle = ?", [agent])?;
    db.run("DELETE FROM environments WHERE root = ?", [agent])?;
    db.run("DELETE FROM unsaved WHERE root = ?", [agent])?;
    db.run("DELETE FROM mail WHERE agent = ?", [agent])?;
    db.run("DELETE FROM calls WHERE agent = ?", [agent])?;
    db.run("DELETE FROM answers WHERE scope = 'agent' AND target = ?", [agent])?;
    db.run("DELETE FROM notified WHERE handle = ?", [agent])?;
    super::windows::remove(db, agent)?;
    touch(db, agent)
}
