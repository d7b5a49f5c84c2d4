//! The queries that are answered from the live view and the search index.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Server;
use crate::model::agent::Agent;
use crate::model::error::{Result, bail, error};
use crate::model::handle::{Handle, Kind};
use crate::model::health::{Check, Overview};
use crate::model::limits::{QUERY_BYTES, require_text};
use crate::model::lookup::{Hit, Resolved, Thing};
use crate::model::options::{List, Listing, Paging, Plain, Search};
use crate::model::text::quoted;
use crate::model::time::Usec;
use crate::model::workspace::WorkspaceRecord;
use crate::store::{failures, handles, notes};
use crate::substrate::litany::Workspace;
use crate::verbs;

const HITS: u32 = 20;
const MOST_HITS: u32 = 10_000;

pub fn get(server: &Server, [agent]: [&str; 1], _: Plain) -> Result<Arc<Agent>> {
    if let Some(record) = agent.parse().ok().and_then(|handle| server.view().get(handle)) {
        return Ok(record);
    }
    let agent = verbs::find::agent(&server.cx, agent)?;
    let shown = || server.view().get(agent.handle);
    let after_catching_up = || {
        server.catch_up();
        shown()
    };
    shown().or_else(after_catching_up).ok_or_else(|| verbs::survey::gone(&agent))
}

pub fn list(server: &Server, _: [&str; 0], options: List) -> Result<Vec<Arc<Agent>>> {
    let directory = options.directory.map(|directory| directory.canonicalize().unwrap_or(directory));
    server.view().list(&List { directory, ..options })
}

/// The most urgent signal first, and within one signal the latest.
pub fn attention(server: &Server, _: [&str; 0], options: Listing) -> Result<Vec<Arc<Agent>>> {
    let mut agents: Vec<Arc<Agent>> = server.view().needing_attention().map(|entry| entry.record.clone()).collect();
    agents.retain(|agent| options.workspace.as_ref().is_none_or(|workspace| agent.workspace == *workspace));
    agents.sort_by_key(|agent| (agent.attention[0], Reverse(agent.updated_usec), agent.handle));
    options.paging().apply(agents, |agent| agent.handle.to_string())
}

pub fn workspaces(server: &Server, _: [&str; 0], options: Paging) -> Result<Vec<WorkspaceRecord>> {
    let all = options.apply(Workspace::all(&server.cx.paths), |workspace| workspace.name.to_string())?;
    let mut records: Vec<WorkspaceRecord> = all.into_iter().map(verbs::workspaces::describe).collect();
    for agent in server.view().agents() {
        if let Some(record) = records.iter_mut().find(|record| record.name == agent.workspace) {
            record.agents += 1;
            record.counts.running += u32::from(agent.stoppable);
            record.counts.attention += u32::from(!agent.attention.is_empty());
        }
    }
    Ok(records)
}

/// Whatever a handle names. An agent may also be given by its id or name.
pub fn resolve(server: &Server, [text]: [&str; 1], _: Plain) -> Result<Resolved> {
    let cx = &server.cx;
    let known = |handle: Handle| cx.db.read(|db| Ok(handles::kind(db, handle)?.map(|kind| (handle, kind))));
    let gone = |kind: Kind, handle: Handle| {
        error!(NotFound, "the {kind} {handle} is gone; `yog search {handle}` finds the notes on it")
    };
    let (handle, thing) = match text.parse().ok().map(known).transpose()?.flatten() {
        Some((handle, Kind::Note)) => {
            (handle, cx.db.read(|db| notes::get(db, handle))?.map(Thing::Note).ok_or_else(|| gone(Kind::Note, handle))?)
        }
        Some((handle, Kind::Op)) => {
            (handle, Thing::Op { handle, row: cx.log.find(handle, Usec(0))?.ok_or_else(|| gone(Kind::Op, handle))? })
        }
        known => match get(server, [text], Plain {}) {
            Ok(agent) => (agent.handle, Thing::Agent(Box::new(Agent::clone(&agent)))),
            Err(cause) if cause.kind != crate::model::error::Kind::NotFound => return Err(cause),
            Err(_) if let Some((handle, kind)) = known => return Err(gone(kind, handle)),
            Err(_) => {
                bail!(NotFound, "there is no handle or agent {}; `yog list` and `yog search` find them", quoted(text))
            }
        },
    };
    Ok(Resolved { thing, notes: cx.db.read(|db| notes::mentioning(db, handle))? })
}

pub fn search(server: &Server, [text]: [&str; 1], options: Search) -> Result<Vec<Hit>> {
    require_text("text to search for", text, QUERY_BYTES)?;
    let only = options.agent.map(|agent| get(server, [&agent], Plain {})).transpose()?;
    let wanted = |handle: Handle| only.as_ref().is_none_or(|agent| agent.handle == handle);
    let limit = options.limit.unwrap_or(HITS).min(MOST_HITS) as usize;
    let (mut hits, complete) = server.indexer.read(|index| index.search(text, wanted, options.after, limit))?;
    let view = server.view();
    for hit in &mut hits {
        (hit.agent, hit.title) = view.get(hit.handle).map(|agent| (agent.handle, agent.title.clone())).unzip();
        hit.incomplete = (!complete).then_some(true);
    }
    Ok(hits)
}

pub fn status(server: &Server, _: [&str; 0], _: Plain) -> Result<Overview> {
    let (failed_ops, indexing) = (server.cx.db.read(failures::count)?, server.indexer.backlog() as u32);
    let view = server.view();
    Ok(Overview {
        version: env!("CARGO_PKG_VERSION").into(),
        counts: view.counts(),
        agents: view.agents().count() as u32,
        failed_ops,
        indexing,
    })
}

/// The checks of [`verbs::doctor`], and those that only the server can make.
pub fn doctor(server: &Server, _: [&str; 0], options: Paging) -> Result<Vec<Check>> {
    let trouble = server.watch_trouble.lock().expect("a panic ends the server").clone();
    let mut checks = verbs::doctor::checks(&server.cx);
    checks.push(trouble.unwrap_or_else(|| Check::ok("live view", "inotify reports every change")));
    options.apply(checks, |check| check.check.clone())
}
