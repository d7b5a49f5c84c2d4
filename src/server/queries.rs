//! The queries that are answered from the live view and the search index.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Server;
use crate::config::Workspace;
use crate::conversation;
use crate::model::agent::Agent;
use crate::model::delivery::MergeState;
use crate::model::error::Result;
use crate::model::health::{Check, Load, Overview};
use crate::model::lookup::{Hit, Meaning, Resolved};
use crate::model::options::{Attention, List, Paging, Plain, Search};
use crate::model::spend::Usd;
use crate::model::workspace::WorkspaceRecord;
use crate::registry::find;
use crate::store::settings::{CEILING, MONITOR};
use crate::store::{failures, ledger, tasks};
use crate::systemd::names;
use crate::verbs::manager::{doctor, resolve, search};
use crate::verbs::workspaces::create;

pub fn get(server: &Server, [agent]: [&str; 1], _: Plain) -> Result<Arc<Agent>> {
    let record = shown(server, agent)?;
    if record.merge != Some(MergeState::Running) {
        return Ok(record);
    }
    // A gate's exit hook ends the merge, and a caller that waited for that job may be here before the watcher.
    server.catch_up();
    shown(server, agent)
}

fn shown(server: &Server, agent: &str) -> Result<Arc<Agent>> {
    if let Some(record) = agent.parse().ok().and_then(|handle| server.view().get(handle)) {
        return Ok(record);
    }
    let agent = find::agent(&server.cx, agent)?;
    let in_view = || server.view().get(agent.handle);
    let after_catching_up = || {
        server.catch_up();
        in_view()
    };
    in_view().or_else(after_catching_up).ok_or_else(|| conversation::gone(&agent))
}

pub fn list(server: &Server, _: [&str; 0], options: List) -> Result<Vec<Arc<Agent>>> {
    let directory = options.directory.map(|directory| directory.canonicalize().unwrap_or(directory));
    server.view().list(&List { directory, ..options })
}

/// Lists the agents that need attention: the most urgent signal first, and within one signal the latest.
pub fn attention(server: &Server, _: [&str; 0], options: Attention) -> Result<Vec<Arc<Agent>>> {
    let mut agents: Vec<Arc<Agent>> = server.view().needing_attention().map(|entry| entry.record.clone()).collect();
    agents.retain(|agent| options.workspace.as_ref().is_none_or(|workspace| agent.workspace == *workspace));
    agents.retain(|agent| options.context.is_none() || agent.context == options.context);
    agents.sort_by_key(|agent| (agent.attention[0], Reverse(agent.updated_usec), agent.handle));
    Paging { limit: options.limit, after: options.after }.apply(agents, |agent| agent.handle.to_string())
}

pub fn workspaces(server: &Server, _: [&str; 0], options: Paging) -> Result<Vec<WorkspaceRecord>> {
    let all = options.apply(Workspace::all(&server.cx.paths), |workspace| workspace.name.to_string())?;
    let mut records: Vec<WorkspaceRecord> = all.into_iter().map(create::describe).collect();
    for agent in server.view().agents() {
        if let Some(record) = records.iter_mut().find(|record| record.name == agent.workspace) {
            record.agents += 1;
            record.counts.running += u32::from(agent.stoppable);
            record.counts.attention += u32::from(!agent.attention.is_empty());
        }
    }
    Ok(records)
}

pub fn resolve(server: &Server, [text]: [&str; 1], _: Plain) -> Result<Resolved> {
    resolve::resolve(&server.cx, text, |agent| get(server, [agent.handle.as_str()], Plain {}).map(Arc::unwrap_or_clone))
}

pub fn search(server: &Server, [text]: [&str; 1], options: Search) -> Result<Vec<Hit>> {
    let request = search::request(&server.cx, text, options)?;
    let near = server.near(&request);
    let (mut hits, has_all_text) = server.indexer.read(|index| index.search(&request, near.ranking.as_deref()))?;
    if !has_all_text || !near.is_complete {
        hits.iter_mut().for_each(|hit| hit.incomplete = Some(true));
    }
    Ok(hits)
}

pub fn meaning(server: &Server, _: [&str; 0], _: Plain) -> Result<Meaning> {
    server.check_vectors()
}

pub fn status(server: &Server, _: [&str; 0], _: Plain) -> Result<Overview> {
    let (failed_ops, indexing) = (server.cx.db.read(failures::count)?, server.indexer.backlog() as u32);
    let (today, ceiling_usd, armed) =
        server.cx.db.read(|db| Ok((ledger::today(db)?, CEILING.get(db)?, MONITOR.get(db)?)))?;
    let (fleets, view) = (server.cx.db.read(tasks::fleets)?, server.view());
    Ok(Overview {
        config_error: server.cx.in_force().trouble(),
        fleets,
        today_usd: Usd(today.usd),
        ceiling_usd,
        monitor: armed.map(|armed| format!("{}/{}", armed.provider, armed.model)),
        version: env!("CARGO_PKG_VERSION").into(),
        counts: view.counts(),
        agents: view.agents().count() as u32,
        failed_ops,
        indexing,
    })
}

/// Runs the checks of [`doctor::checks`], and those that only the server can make.
pub fn doctor(server: &Server, _: [&str; 0], options: Paging) -> Result<Vec<Check>> {
    let trouble = server.watch_trouble.lock().expect("a panic ends the server").clone();
    let mut checks = doctor::checks(&server.cx);
    checks.push(trouble.unwrap_or_else(|| Check::ok("live view", "inotify reports every change")));
    options.apply(checks, |check| check.check.clone())
}

pub fn usage(server: &Server, _: [&str; 0], options: Paging) -> Result<Vec<Load>> {
    let (manager, roots) = (server.cx.systemd.cgroup(None), Vec::from_iter(server.view().busy_roots()));
    let load = |root: Arc<Agent>| {
        let slice = manager.as_ref().map(|manager| manager.below(&names::slices(&root.workspace, root.handle)));
        let (cpu_usec, memory) =
            slice.map(|slice| (slice.readings().cpu_usec, slice.memory_in_use())).unwrap_or_default();
        Load { agent: root.handle, cpu_usec, memory }
    };
    options.apply(roots.into_iter().map(load), |load| load.agent.to_string())
}
