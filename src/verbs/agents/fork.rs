//! Fork: a new root agent that goes on from another's conversation, with its directory, variables and model.

use std::path::PathBuf;

use super::new_agent::{self, ForkPoint, Occasion, Source};
use super::{read, start};
use crate::config::Workspace;
use crate::context::Context;
use crate::conversation::{self, Conversation};
use crate::model::agent::Started;
use crate::model::error::{Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::name::EngineName;
use crate::model::op::Op;
use crate::model::options::{Fork, Start};
use crate::registry::{find, survey};
use crate::store::agents;
use crate::store::checkpoints::Entry;
use crate::substrate::git::Checkout;
use crate::verbs::once;
use crate::work::checkpoints;

pub fn fork(cx: &Context, op: &mut Op, [agent, goal]: [&str; 2], options: Fork) -> Result<Started> {
    let mut source = find::for_action(cx, op, agent)?;
    source.require_litany("fork")?;
    if options.turn.is_some() {
        if options.step.is_some() || options.directory.is_some() || options.worktree == Some(false) {
            bail!(
                InvalidArgs,
                "a fork from a turn gets a directory of its own, and has no step; leave those options out"
            );
        }
        source = find::by_handle(cx, source.root)?;
    }
    let source_handle = source.handle;
    let registered = once::step(cx, op, "register", |step| {
        let files = options.turn.map(|turn| checkpoints::changes::before_turn(cx, &source, turn)).transpose()?;
        let point = fork_point(cx, &source, files.as_ref(), options.step)?;
        let options = start_options(cx, &source, files.as_ref(), options)?;
        let occasion = Occasion::Fork(Box::new(Source { agent: source, point, files }));
        new_agent::register(cx, step, goal, &occasion, options)
    })?;
    let started = start::launch_and_wait(cx, op, registered)?;
    op.summary = format!("Forked agent {source_handle} as {}: {}", started.agent.handle, started.agent.title);
    Ok(started)
}

/// Finds the place in the source's conversation that the fork goes on from. Before a first turn there is none.
fn fork_point(
    cx: &Context,
    source: &Registration,
    files: Option<&Entry>,
    step: Option<u32>,
) -> Result<Option<ForkPoint>> {
    let version = match (files, step) {
        (Some(checkpoint), _) => checkpoint.context.conversation.clone(),
        (None, Some(step)) => {
            let step = read::step_number(cx, source, Some(step))?;
            Some(Conversation::required(&cx.paths, source)?.version_at(step)?)
        }
        (None, None) => {
            Some(Conversation::required(&cx.paths, source)?.version()?.ok_or_else(|| conversation::gone(source))?)
        }
    };
    let Some(version) = version else { return Ok(None) };
    let last_entry = conversation::workspace::last_entry_at(&Workspace::named(&cx.paths, &source.workspace), &version)?;
    Ok(Some(ForkPoint { version, last_entry }))
}

/// Returns the options of a Start that gives the fork what its source has.
fn start_options(cx: &Context, source: &Registration, files: Option<&Entry>, options: Fork) -> Result<Start> {
    let (directory, base) = match (files, source.place()) {
        (Some(checkpoint), Some(place)) => origin_of_worktree(place, checkpoint.context.git.head.as_deref()).unzip(),
        _ if options.directory.is_some() => (options.directory, None),
        _ => (directory_of(cx, source)?, None),
    };
    let environment = cx.db.read(|db| agents::environment(db, source.root))?;
    let pinned =
        source.setup.as_ref().filter(|setup| setup.model_pinned && options.model.is_none()).map(|setup| &setup.model);
    Ok(Start {
        workspace: Some(source.workspace.clone()),
        directory,
        worktree: options.worktree.filter(|_| files.is_none()),
        base,
        task: None,
        name: options.name,
        engine: Some(EngineName::built_in()),
        role: options.role,
        provider: pinned.map(|choice| choice.provider.clone()),
        model: options.model.or(pinned.map(|choice| choice.model.clone())),
        // The variables were filtered when the source started.
        allow_env: environment.iter().flat_map(|environment| environment.0.keys().cloned()).collect(),
        environment,
        budget_usd: source.budget.usd,
        budget_tokens: source.budget.tokens,
        effort: source.setup.as_ref().and_then(|setup| setup.effort),
        attach: Vec::new(),
        unattended: source.setup.as_ref().is_some_and(|setup| setup.unattended),
    })
}

fn directory_of(cx: &Context, source: &Registration) -> Result<Option<PathBuf>> {
    let directory = survey::record(cx, source)?.directory;
    if let Some(gone) = directory.as_ref().filter(|directory| !directory.exists()) {
        let (agent, gone) = (source.handle, gone.display());
        bail!(InvalidArgs, "agent {agent} no longer has its directory {gone}; fork it with --turn N, or with -C DIR");
    }
    Ok(directory)
}

/// Returns the directory and the commit from which to make a worktree like `place` with HEAD at `head`.
///
/// Returns `None` where git has no commit to start from. The fork then gets a scratch directory.
fn origin_of_worktree(place: &Place, head: Option<&str>) -> Option<(PathBuf, String)> {
    let main = Checkout::at(&place.project).ok()?;
    let commit = main.commit_named(head?).ok().or_else(|| main.head())?;
    Some((place.project.join(place.directory.strip_prefix(&place.checkout).ok()?), commit))
}
