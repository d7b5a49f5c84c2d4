//! The register of agents: their handles, and what yog knows of them that litany does not.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use rusqlite::{Connection, Params, Row};

use super::changes::touch;
use super::handles;
use super::sql::{Json, Sql, first, json};
use crate::config::process::boot_id;
use crate::model::agent::StopReason;
use crate::model::attention::Signal;
use crate::model::delivery::Merge;
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::facts::{Ending, Flag, Registration, RoleOrigin, Run, Setup};
use crate::model::failure::Retry;
use crate::model::handle::{Handle, Kind};
use crate::model::name::{AgentId, WorkspaceName};
use crate::model::task::Assignment;
use crate::model::time::Usec;

fn select(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<Registration>> {
    let sql = format!(
        "SELECT a.handle, a.workspace, a.id, a.name, a.parent, a.root, a.created, root.setup, a.halted_by IS NOT NULL,
                a.ending, a.flag, a.seen, runs.unit, runs.started, runs.boot,
                (SELECT count(*) FROM jobs WHERE agent = a.handle AND reader IS NOT NULL AND awaited),
                EXISTS (SELECT 1 FROM mail WHERE agent = a.handle AND NOT settled),
                (SELECT judged FROM calls WHERE agent = a.handle AND held), a.over_limit, a.revoked, a.diverged,
                (SELECT cost FROM totals WHERE key = 'agent ' || a.handle), root.budget,
                t.handle, t.id, t.project, t.progress, root.released, a.retry, a.fill, a.compact, a.cautions,
                a.merge
         FROM agents a LEFT JOIN agents root ON root.handle = a.root LEFT JOIN tasks t ON t.handle = root.task
 LEFT JOIN runs ON runs.agent = a.handle
         WHERE {condition} ORDER BY a.id"
    );
    db.all(&sql, params, registration)
}

fn registration(row: &Row<'_>) -> rusqlite::Result<Registration> {
    let run = |unit| Ok::<_, rusqlite::Error>(Run { unit, started: row.get(13)?, boot: row.get(14)? });
    let assignment = |task| {
        let (project, progress) = (row.get::<_, String>(25)?.into(), json::<Option<_>>(row, 26)?.unwrap_or_default());
        Ok::<_, rusqlite::Error>(Assignment { task, id: row.get(24)?, project, progress, release: json(row, 27)? })
    };
    Ok(Registration {
        handle: row.get(0)?,
        workspace: row.get(1)?,
        id: row.get(2)?,
        name: row.get(3)?,
        parent: row.get(4)?,
        root: row.get(5)?,
        created: row.get(6)?,
        setup: json(row, 7)?,
        halted: row.get(8)?,
        ending: json::<Option<Ending>>(row, 9)?.map(|ending| match &ending.boot {
            Some(boot) if boot != boot_id() => Ending {
                reason: StopReason::Reboot,
                failure: Some("the machine was shut down while it ran".into()),
                ..ending
            },
            _ => ending,
        }),
        mail_in_transit: row.get(16)?,
        held: json(row, 17)?,
        over_limit: row.get(18)?,
        retry: json(row, 28)?,
        fill: json(row, 29)?,
        compact: row.get(30)?,
        cautions: json::<Option<_>>(row, 31)?.unwrap_or_default(),
        merge: json(row, 32)?,
        revoked: row.get(19)?,
        diverged: json(row, 20)?,
        cost_usd: row.get(21)?,
        budget: json::<Option<_>>(row, 22)?.unwrap_or_default(),
        assignment: row.get::<_, Option<Handle>>(23)?.map(assignment).transpose()?,
        jobs_due: row.get(15)?,
        flag: json(row, 10)?,
        seen: json::<Option<_>>(row, 11)?.unwrap_or_default(),
        run: row.get::<_, Option<String>>(12)?.map(run).transpose()?,
    })
}

pub fn get(db: &Connection, handle: Handle) -> Result<Option<Registration>> {
    Ok(select(db, "a.handle = ?", [handle])?.pop())
}

/// A root and its descendants at one moment, each parent before its children.
pub fn tree(db: &Connection, root: Handle) -> Result<Vec<Registration>> {
    select(db, "a.root = ?", [root])
}

/// An agent and its descendants, each parent before its children.
pub fn subtree(db: &Connection, top: &Registration) -> Result<Vec<Registration>> {
    let mut inside = HashSet::from([top.handle]);
    let mut tree = tree(db, top.root)?;
    tree.retain(|agent| {
        agent.handle == top.handle
            || agent.parent.is_some_and(|parent| inside.contains(&parent)) && inside.insert(agent.handle)
    });
    Ok(tree)
}

pub fn in_workspace(db: &Connection, workspace: &WorkspaceName) -> Result<Vec<Registration>> {
    select(db, "a.workspace = ?", [workspace])
}

pub fn running(db: &Connection) -> Result<Vec<Registration>> {
    select(db, "a.handle IN (SELECT agent FROM runs)", [])
}

/// Those that run, or will go on with their turn: after an answer, a job's end, a new budget or an outage.
pub fn in_mid_turn(db: &Connection) -> Result<Vec<Registration>> {
    let waits = "a.over_limit IS NOT NULL OR a.retry ->> 'parked' OR a.handle IN (SELECT agent FROM calls WHERE held)
                 OR a.handle IN (SELECT agent FROM jobs WHERE reader IS NOT NULL AND awaited)";
    select(db, &format!("a.handle IN (SELECT agent FROM runs) OR a.halted_by IS NULL AND ({waits})"), [])
}

/// Those that wait on a held call or a spending limit, and were not stopped.
pub fn parked(db: &Connection) -> Result<Vec<Registration>> {
    select(
        db,
        "a.halted_by IS NULL AND (a.over_limit IS NOT NULL OR a.handle IN (SELECT agent FROM calls WHERE held))",
        [],
    )
}

/// Those that wait with no process for a time that their provider named, and were not stopped.
pub fn waiting_for_provider(db: &Connection) -> Result<Vec<Registration>> {
    select(db, "a.halted_by IS NULL AND a.retry ->> 'parked'", [])
}

/// The agents, in any workspace, that have `text` as their id or name.
pub fn called(db: &Connection, text: &str) -> Result<Vec<Registration>> {
    select(db, "a.id = ?1 OR a.name = ?1", [text])
}

pub fn started_by(db: &Connection, op: Handle) -> Result<Option<Registration>> {
    Ok(select(db, "a.op = ?", [op])?.pop())
}

pub fn with_id(db: &Connection, workspace: &WorkspaceName, id: &AgentId) -> Result<Option<Registration>> {
    Ok(select(db, "a.workspace = ? AND a.id = ?", (workspace, id))?.pop())
}

/// The agents that need no more registering. One whose name could not be read is tried again.
pub fn ids(db: &Connection, workspace: &WorkspaceName) -> Result<HashSet<AgentId>> {
    Ok(db
        .all("SELECT id FROM agents WHERE workspace = ? AND id IS NOT NULL AND name IS NOT NULL", [workspace], first)?
        .into_iter()
        .collect())
}

pub fn roots(db: &Connection, workspace: &WorkspaceName) -> Result<Vec<Handle>> {
    db.all("SELECT handle FROM agents WHERE workspace = ? AND parent IS NULL", [workspace], first)
}

pub fn all_roots(db: &Connection) -> Result<Vec<Handle>> {
    db.all("SELECT handle FROM agents WHERE parent IS NULL", [], first)
}

pub fn root_of(db: &Connection, agent: Handle) -> Result<Option<Handle>> {
    db.one("SELECT root FROM agents WHERE handle = ?", [agent], first)
}

pub fn names(db: &Connection, workspace: &WorkspaceName) -> Result<HashSet<String>> {
    Ok(db
        .all("SELECT name FROM agents WHERE workspace = ? AND name IS NOT NULL", [workspace], first)?
        .into_iter()
        .collect())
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
    let pair = |row: &Row<'_>| Ok((row.get(0)?, row.get(1)?));
    if let Some(known) =
        db.one("SELECT handle, root FROM agents WHERE workspace = ? AND id = ?", (workspace, id), pair)?
    {
        if name.is_some()
            && db.run("UPDATE agents SET name = ? WHERE handle = ? AND name IS NULL", (name, known.0))? > 0
        {
            touch(db, known.0)?;
        }
        return Ok(known);
    }
    let parent = id.parent().map(|parent| register(db, workspace, &parent, None)).transpose()?;
    let bind = "UPDATE agents SET id = ? WHERE workspace = ? AND name = ? AND id IS NULL RETURNING handle, root";
    let (handle, root) = match db.one(bind, (id, workspace, name.filter(|_| parent.is_none())), pair)? {
        Some(started) => started,
        None => {
            let handle = handles::mint(db, Kind::Agent)?;
            let (parent, root) = (parent.map(|(parent, _)| parent), parent.map_or(handle, |(_, root)| root));
            db.run(
                "INSERT INTO agents (handle, workspace, id, name, parent, root, created, halted_by, revoked)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, (SELECT halted_by FROM agents WHERE handle = ?5),
                         EXISTS (SELECT 1 FROM agents WHERE handle = ?5 AND revoked))",
                (handle, workspace, id, name, parent, root, id.created().unwrap_or_else(Usec::now)),
            )?;
            (handle, root)
        }
    };
    touch(db, handle)?;
    Ok((handle, root))
}

/// A tree keeps the first environment that it is given.
pub fn keep_environment(db: &Connection, root: Handle, environment: &Environment) -> Result<()> {
    db.run("INSERT OR IGNORE INTO environments VALUES (?, ?)", (root, Json(environment))).map(drop)
}

pub fn environment(db: &Connection, root: Handle) -> Result<Option<Environment>> {
    db.one("SELECT variables FROM environments WHERE root = ?", [root], |row| json(row, 0))
}

/// Sets the stop mark on behalf of a stop of `by`. A mark from an earlier stop stays that stop's.
pub fn halt(db: &Connection, agent: Handle, by: Handle, op: Handle) -> Result<()> {
    db.run("UPDATE agents SET halted_by = coalesce(halted_by, ?), halted_in = ? WHERE handle = ?", (by, op, agent))?;
    touch(db, agent)
}

/// The op that last set an agent's stop mark.
pub fn halted_in(db: &Connection, agent: Handle) -> Result<Option<Handle>> {
    Ok(db.one("SELECT halted_in FROM agents WHERE handle = ?", [agent], first)?.flatten())
}

/// Lets an agent run again, and those descendants that the same stop reached.
pub fn release(db: &Connection, top: &Registration) -> Result<()> {
    let by: Option<Handle> = db.one("SELECT halted_by FROM agents WHERE handle = ?", [top.handle], first)?.flatten();
    for agent in subtree(db, top)? {
        if db.run("UPDATE agents SET halted_by = NULL WHERE handle = ? AND halted_by = ?", (agent.handle, by))? > 0 {
            touch(db, agent.handle)?;
        }
    }
    Ok(())
}

pub fn set_ending(db: &Connection, agent: Handle, ending: Option<&Ending>) -> Result<()> {
    db.run("UPDATE agents SET ending = ? WHERE handle = ?", (ending.map(Json), agent))?;
    touch(db, agent)
}

pub fn set_retry(db: &Connection, agent: Handle, retry: Option<&Retry>) -> Result<()> {
    db.run("UPDATE agents SET retry = ? WHERE handle = ?", (retry.map(Json), agent))?;
    touch(db, agent)
}

pub fn role_origin(db: &Connection, agent: Handle) -> Result<Option<RoleOrigin>> {
    Ok(db.one("SELECT founding FROM agents WHERE handle = ?", [agent], |row| json(row, 0))?.flatten())
}

pub fn set_role_origin(db: &Connection, agent: Handle, origin: &RoleOrigin) -> Result<()> {
    db.run("UPDATE agents SET founding = ? WHERE handle = ?", (Json(origin), agent)).map(drop)
}

pub fn set_cautions(db: &Connection, agent: Handle, cautions: &[String]) -> Result<()> {
    let sql = "UPDATE agents SET cautions = ?1 WHERE handle = ?2 AND coalesce(cautions, '[]') != ?1";
    if db.run(sql, (Json(cautions), agent))? > 0 { touch(db, agent) } else { Ok(()) }
}

pub fn set_merge(db: &Connection, agent: Handle, merge: &Merge) -> Result<()> {
    db.run("UPDATE agents SET merge = ? WHERE handle = ?", (Json(merge), agent))?;
    touch(db, agent)
}

pub fn keep_unsaved<'a>(db: &Connection, root: Handle, mut paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO unsaved VALUES (?, ?)";
    paths.try_for_each(|path| db.run(sql, (root, path.as_os_str().as_bytes())).map(drop))
}

/// The uncommitted files that the start's snapshot left out.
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
    db.run("UPDATE agents SET flag = ? WHERE handle = ?", (Json(flag), agent))?;
    touch(db, agent)
}

pub fn set_seen(db: &Connection, agent: Handle, seen: &BTreeMap<Signal, String>) -> Result<()> {
    db.run("UPDATE agents SET seen = ? WHERE handle = ?", (Json(seen), agent))?;
    touch(db, agent)
}

/// Forgets an agent. Its handle is never given out again.
pub fn remove(db: &Connection, agent: Handle) -> Result<()> {
    db.run("DELETE FROM agents WHERE handle = ?", [agent])?;
    db.run("DELETE FROM environments WHERE root = ?", [agent])?;
    db.run("DELETE FROM unsaved WHERE root = ?", [agent])?;
    db.run("DELETE FROM mail WHERE agent = ?", [agent])?;
    db.run("DELETE FROM calls WHERE agent = ?", [agent])?;
    db.run("DELETE FROM answers WHERE scope = 'agent' AND target = ?", [agent])?;
    super::windows::remove(db, agent)?;
    touch(db, agent)
}
