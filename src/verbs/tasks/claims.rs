//! Claim and Unclaim, for the operator and for the agents that start from a task.

use super::read;
use crate::context::Context;
use crate::model::error::{Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::op::{Op, Verb};
use crate::model::options::{ClaimTask, Plain, UnclaimTask};
use crate::model::task::{Assignment, Release, Supervisor, Task};
use crate::model::time::Usec;
use crate::store::tasks;
use crate::substrate::balls::command::Line;
use crate::verbs::action;
use crate::verbs::agents::stop;
use crate::work::tasks::LoadedTask;
use crate::work::tasks::backlog::{actor, operator_environment, report, stamp};
use crate::work::tasks::claims::{
    claim_in_balls, discard_attempt, drop_spent_branch, give_back, open_worktree, require_claimant, settle, undo,
};
use crate::work::worktree;

pub fn claim(cx: &Context, op: &mut Op, [task]: [&str; 1], options: ClaimTask) -> Result<Task> {
    let actor = actor(options.actor.as_deref())?;
    let (task, backlog) = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?.locked(cx)?;
    task.require_open()?;
    operator_environment(cx, &task.project, options.environment)?;
    let mut notices = Vec::new();
    if task.store.changed_with(&stamp(op)).is_none() {
        let line = Line::by("claim", &actor).with("-m", [stamp(op)]).on(&[task.spec.id.as_str()]);
        notices = report(op, claim_in_balls(cx, &backlog, &task, &line)?);
    }
    match open_worktree(cx, &task) {
        Ok(remarks) => notices.extend(remarks),
        Err(cause) => return give_back(cx, &backlog, &task.reload(cx)?, None, &mut Vec::new()).and(Err(cause)),
    }
    op.summary = format!("Claimed task {} for {actor}: {}", task.spec.id, task.spec.title);
    read::full_record(cx, &task.reload(cx)?, notices)
}

pub fn unclaim(cx: &Context, op: &mut Op, [task]: [&str; 1], options: UnclaimTask) -> Result<Task> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    let notices = match task.store.changed_with(&stamp(op)) {
        // A repeat after a crash. The task may have a new claim by now.
        Some(_) => {
            let saved = worktree::reference(task.spec.id.as_str(), Some(op.id));
            let (task, _backlog) = task.locked(cx)?;
            let kept = if task.spec.claimant.is_none() { drop_spent_branch(&task)? } else { None };
            Vec::from_iter(worktree::ways_back(cx, &task.project.checkout()?, &saved)?.into_iter().chain(kept))
        }
        None => release(cx, op, &task, options)?,
    };
    op.summary =
        Vec::from_iter([format!("Unclaimed task {}", task.spec.id)].into_iter().chain(notices.clone())).join("; ");
    read::full_record(cx, &task.reload(cx)?, notices)
}

/// Returns what the caller should know of the work that was there.
fn release(cx: &Context, op: &mut Op, task: &LoadedTask, options: UnclaimTask) -> Result<Vec<String>> {
    task.require_open()?;
    if task.spec.claimant.is_none() {
        bail!(Refused, "task {} is not claimed, so there is nothing to give back", task.spec.id);
    }
    require_claimant(task, options.actor.as_deref(), options.force)?;
    require_no_gate(cx, task)?;
    operator_environment(cx, &task.project, options.environment)?;
    let agents = task.at_work(cx)?;
    agents.iter().try_for_each(|agent| stop::require_at_rest(cx, op, agent, options.force))?;
    let own = task.project.worktree(&task.spec.id);
    worktree::require_unshared(cx, &own.canonicalize().unwrap_or(own), agents.first().map(|agent| agent.handle))?;
    let (task, backlog) = task.locked(cx)?;
    let mut notices = Vec::new();
    for agent in agents.iter().filter(|agent| task.is_attempt(agent)) {
        notices.extend(discard_attempt(cx, &task, agent)?);
    }
    let said = give_back(cx, &backlog, &task, Some(op), &mut notices)?;
    notices.extend(report(op, said));
    settle(cx, &task).map(|()| notices)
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
    if let Some(subtask) = task.spec.subtasks.iter().find(|subtask| is_own && task.store.is_open(subtask)) {
        bail!(Refused, "subtask {subtask} delivers to this branch; `yog task unclaim {id}` keeps that");
    }
    require_no_gate(cx, &task)
}

/// Takes an agent off its task, with its work saved under `reference`. The task goes back, unless others work on it.
pub fn discard(
    cx: &Context,
    op: &mut Op,
    agent: &Registration,
    assignment: &Assignment,
    reference: &str,
) -> Result<Vec<String>> {
    let (task, backlog) = LoadedTask::of(cx, &assignment.project, &assignment.id)?.locked(cx)?;
    task.name_in(op);
    let is_attempt = task.is_attempt(agent);
    let Some(Place { checkout, branch: Some(branch), .. }) = agent.place() else {
        return Ok(Vec::new());
    };
    if assignment.release.is_some() && !is_attempt {
        return worktree::ways_back(cx, &task.project.checkout()?, reference);
    }
    let mut notices =
        worktree::discard(&task.confined(cx), checkout, branch, task.target().ok().as_deref(), reference)?;
    cx.db.write(|db| tasks::release(db, agent.handle, Release::Settled(Usec::now())))?;
    undo(cx, &backlog, &task)?;
    let task = task.reload(cx)?;
    if task.spec.claimant.is_none() {
        settle(cx, &task)?;
        notices.push(format!("task {} is ready again", task.spec.id));
    }
    Ok(notices)
}

/// For a task that another program has closed, or whose claim it has taken away.
pub fn notice_loss(cx: &Context, entry: &tasks::Entry) -> Result<()> {
    let (task, _backlog) = LoadedTask::of(cx, &entry.project, &entry.id)?.locked(cx)?;
    let claimed_as = &task.entry.progress.claimed_as;
    if task.spec.closed || claimed_as.is_some() && *claimed_as != task.spec.claimant {
        // Another machine may be at the same work by now.
        for agent in task
            .at_work(cx)?
            .iter()
            .filter(|agent| task.entry.progress.supervisor != Supervisor::Operator && agent.run.is_some())
        {
            let _ =
                action::call(cx, Verb::AgentStop, super::fleet::CLIENT, [agent.handle.as_str()], &Plain {}, stop::stop);
        }
        settle(cx, &task)?;
    }
    Ok(())
}
