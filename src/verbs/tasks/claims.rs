//! Claim and Unclaim, and the part of Discard that concerns an agent's task.

use super::read;
use crate::context::Context;
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::op::Op;
use crate::model::options::{ClaimTask, UnclaimTask};
use crate::model::task::{Assignment, Release, Task};
use crate::model::time::Usec;
use crate::store::tasks;
use crate::substrate::balls::command::Line;
use crate::verbs::agents::stop;
use crate::verbs::once::{self, Step, Stored};
use crate::work::tasks::LoadedTask;
use crate::work::tasks::backlog::{actor, operator_environment, report, stamp};
use crate::work::tasks::claims::{
    claim_in_balls, discard_attempt, drop_spent_branch, give_back, give_back_unused, open_worktree, require_claimant,
    settle,
};
use crate::work::{merge, worktree};

pub fn claim(cx: &Context, op: &mut Op, [task]: [&str; 1], options: ClaimTask) -> Result<Task> {
    let actor = actor(options.actor.as_deref())?;
    let (task, backlog) = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?.locked(cx)?;
    operator_environment(cx, &task.project, options.environment)?;
    let mut notices = once::step(cx, op, "claim", |step| {
        if task.store.has_change_with(&stamp(step.op)) {
            return step.keep(Vec::new());
        }
        task.require_open()?;
        let line = Line::by("claim", &actor).with("-m", [stamp(step.op)]).on(&[task.spec.id.as_str()]);
        let notices = report(step.op, claim_in_balls(cx, &backlog, &task, &line)?);
        step.keep(notices)
    })?;
    let task = task.reload(cx)?;
    // Before a repeat, the claim may have ended.
    if task.spec.claimant.as_ref() == Some(&actor) && !task.spec.closed {
        match open_worktree(cx, &task) {
            Ok(remarks) => notices.extend(remarks),
            Err(cause) => {
                give_back(cx, &backlog, &task, None, &mut Vec::new())?;
                return Err(cause);
            }
        }
    }
    op.summary = format!("Claimed task {} for {actor}: {}", task.spec.id, task.spec.title);
    read::full_record(cx, &task, notices)
}

pub fn unclaim(cx: &Context, op: &mut Op, [task]: [&str; 1], options: UnclaimTask) -> Result<Task> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    let notices = once::step(cx, op, "release", |step| {
        // The `bl` of a try that was killed may still run, and has the backlog's lock until it ends.
        let task = task.locked(cx)?.0;
        let notices = if task.store.has_change_with(&stamp(step.op)) {
            finish_release(cx, step.op, &task)?
        } else {
            release(cx, step.op, &task, options)?
        };
        step.keep(notices)
    })?;
    op.summary = [vec![format!("Unclaimed task {}", task.spec.id)], notices.clone()].concat().join("; ");
    read::full_record(cx, &task.reload(cx)?, notices)
}

/// Finishes a [`release`] that a crash cut short after `bl` had made its change. The task may have a new claim by now.
fn finish_release(cx: &Context, op: &Op, task: &LoadedTask) -> Result<Vec<String>> {
    let (task, _backlog) = task.locked(cx)?;
    let saved = worktree::reference(task.spec.id.as_str(), Some(op.id));
    let mut notices = worktree::ways_back(cx, &task.project.checkout()?, &saved)?;
    if task.spec.claimant.is_none() {
        notices.extend(drop_spent_branch(&task)?);
        settle(cx, &task)?;
    }
    Ok(notices)
}

/// Gives the claim back, and returns what the caller should know of the work that was there.
fn release(cx: &Context, op: &mut Op, task: &LoadedTask, options: UnclaimTask) -> Result<Vec<String>> {
    task.require_open()?;
    if task.spec.claimant.is_none() {
        bail!(Refused, "task {} is not claimed, so there is nothing to give back", task.spec.id);
    }
    require_claimant(task, options.actor.as_deref(), options.force)?;
    require_no_gate(cx, task)?;
    operator_environment(cx, &task.project, options.environment)?;
    let agents = task.at_work(cx)?;
    for agent in &agents {
        stop::vacate(cx, op, agent, options.force)?;
    }
    let own = task.project.worktree(&task.spec.id);
    worktree::require_unshared(cx, &own.canonicalize().unwrap_or(own), agents.first().map(|agent| agent.handle))?;
    let (task, backlog) = task.locked(cx)?;
    let mut notices = Vec::new();
    for agent in agents.iter().filter(|agent| task.is_attempt(agent)) {
        notices.extend(discard_attempt(cx, &task, agent, Some(op.id))?);
    }
    let printed = give_back(cx, &backlog, &task, Some(op), &mut notices)?;
    notices.extend(report(op, printed));
    settle(cx, &task)?;
    Ok(notices)
}

fn require_no_gate(cx: &Context, task: &LoadedTask) -> Result<()> {
    if let Some(job) = task.running_job(cx)? {
        let (id, job) = (&task.spec.id, job.handle);
        bail!(Refused, "task {id} is being closed; wait for job {job}, or end it with `yog job kill {job}`");
    }
    Ok(())
}

/// Refuses an agent whose task's worktree is at its gate, or is no longer its own.
pub fn require_discardable(cx: &Context, agent: &Registration) -> Result<()> {
    let Some(Assignment { project, id, release, .. }) = &agent.assignment else { return Ok(()) };
    let task = LoadedTask::of(cx, project, id)?;
    let is_own = !task.is_attempt(agent);
    if is_own && release.is_some() {
        bail!(Refused, "agent {} no longer works on task {id}, so the worktree is not its own", agent.handle);
    }
    if is_own && let Some(subtask) = task.open_subtask() {
        bail!(Refused, "subtask {subtask} delivers to this branch; `yog task unclaim {id}` keeps that");
    }
    require_no_gate(cx, &task)
}

/// Ends `step` by taking an agent off its task, with its work saved under `reference`. Returns what the operator
/// should know.
pub fn take_off_task(
    cx: &Context,
    step: Step<'_>,
    agent: &Registration,
    assignment: &Assignment,
    reference: &str,
) -> Result<Stored<Vec<String>>> {
    let (task, _backlog) = LoadedTask::of(cx, &assignment.project, &assignment.id)?.locked(cx)?;
    task.name_in(step.op);
    let (place, branch) = merge::worktree_of(agent)?;
    // Before a repeat, the task may have got another claim, which has the same worktree.
    let notices = if assignment.release.is_some() && !task.is_attempt(agent) {
        worktree::ways_back(cx, &task.project.checkout()?, reference)?
    } else {
        worktree::discard(&task.confined(cx), &place.checkout, branch, task.target().ok().as_deref(), reference)?
    };
    step.commit(|db, _| {
        tasks::release(db, agent.handle, Release::Settled(Usec::now()))?;
        Ok(notices)
    })
}

/// Gives a task's claim back unless an agent still works on it, and returns a notice if the task is then free.
pub fn make_ready_if_unused(cx: &Context, assignment: &Assignment) -> Result<Option<String>> {
    let (task, backlog) = LoadedTask::of(cx, &assignment.project, &assignment.id)?.locked(cx)?;
    give_back_unused(cx, &backlog, &task)?;
    let task = task.reload(cx)?;
    if task.spec.claimant.is_some() {
        return Ok(None);
    }
    settle(cx, &task)?;
    Ok(Some(format!("task {} is ready again", task.spec.id)))
}
