//! What a task's gate job does to the task: its next stage, and then the close in balls.

use super::backlog::{actor, bl, report};
use super::{LoadedTask, claims};
use crate::context::Context;
use crate::model::delivery::{Delivery, Ended};
use crate::model::error::{Result, error};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::job::Entry;
use crate::model::name::TaskId;
use crate::model::op::{Op, Verb};
use crate::model::progress::{Event, Stage};
use crate::store::{deliveries, jobs, tasks};
use crate::substrate::balls::command::{BacklogLock, Line};
use crate::substrate::balls::{DELIVERED_AS, Project};
use crate::work::worktree;

/// Returns the gate or the pull request command that was last started for a task.
pub fn latest_job(cx: &Context, delivery: &Delivery, id: &TaskId) -> Result<Option<Handle>> {
    Ok(cx.db.read(|db| tasks::find(db, &delivery.project, id))?.and_then(|entry| entry.progress.job))
}

/// Moves a task on once its job has ended, and returns what the operator should know.
pub fn ended(cx: &Context, job: &Entry, delivery: &Delivery, id: &TaskId, ended: &Ended) -> Result<Vec<String>> {
    let task = LoadedTask::of(cx, &delivery.project, id)?;
    let (branch, policy) = (delivery.branch.clone(), cx.config().fleet.retry_policy());
    task.apply(cx, Event::GateEnded { ended: ended.clone(), branch, is_automatic: delivery.automatic, policy })?;
    match ended {
        Ended::Landed => close_in_backlog(cx, &task.entry, &format!("job {}", job.handle)),
        Ended::Proposed => {
            Ok(vec![format!("task {id} closes once {} here has the work of {}", delivery.target, delivery.branch)])
        }
        Ended::Failed { .. } | Ended::Continued(_) => Ok(Vec::new()),
    }
}

/// Closes a task in balls once its work is on the target, and returns what the operator should know.
pub fn close_in_backlog(cx: &Context, entry: &tasks::Entry, client: &str) -> Result<Vec<String>> {
    let (task, backlog) = LoadedTask::of(cx, &entry.project, &entry.id)?.locked(cx)?;
    let (Stage::Landed { branch } | Stage::Proposed { branch, .. }) = &task.entry.progress.stage else {
        return Ok(Vec::new());
    };
    let id = &task.spec.id;
    let mut op = cx.new_op(Verb::TaskSeal, client)?;
    task.name_in(&mut op);
    let closed = clear_and_close(cx, &mut op, &backlog, &task, branch).map_err(|cause| {
        error!(Failed, "the work of task {id} is delivered, and yog will try again to close it: {cause}")
    });
    match &closed {
        Ok(notices) => {
            op.summary = [vec![format!("Closed task {id}: {}", task.spec.title)], notices.clone()].concat().join("; ")
        }
        Err(cause) => op.fail(cause),
    }
    cx.record(op)?;
    closed
}

/// Removes the worktrees whose work is delivered from `branch`, runs `bl close`, and releases the task's agents.
fn clear_and_close(
    cx: &Context,
    op: &mut Op,
    backlog: &BacklogLock,
    task: &LoadedTask,
    branch: &str,
) -> Result<Vec<String>> {
    let id = &task.spec.id;
    let mut notices = Vec::new();
    let mut others = task.at_work(cx)?;
    let is_on_branch =
        |agent: &Registration| agent.place().is_some_and(|place| place.branch.as_deref() == Some(branch));
    let chosen = others.iter().position(is_on_branch).map(|at| others.remove(at));
    op.agent = chosen.as_ref().map(|agent| agent.handle);
    if let Some(attempt) = chosen.filter(|agent| task.is_attempt(agent)) {
        notices.extend(claims::discard_attempt(cx, task, &attempt, None)?);
    }
    // With no branch left, `bl close` has nothing to deliver, and so runs no hook outside the sandbox.
    notices.extend(discard_own_worktree(cx, task)?);
    if !task.spec.closed {
        let claimant = match &task.spec.claimant {
            Some(claimant) => claimant.clone(),
            None => actor(None)?,
        };
        // Other machines learn from this line which code the tasks that need this one have to wait for.
        let delivered = cx.db.read(|db| deliveries::of_task(db, &task.project.top, id))?;
        let line = delivered.and_then(|delivered| delivered.commit).map(|commit| format!("{DELIVERED_AS}{commit}"));
        let printed = bl(cx, backlog, &Line::by("close", &claimant).with("-m", line).on(&[id.as_str()]))?;
        notices.extend(report(op, printed));
    }
    if others.iter().any(|agent| task.is_attempt(agent)) {
        notices.push(format!("`yog task retire {id}` clears the other attempts"));
    }
    claims::settle(cx, task)?;
    Ok(notices)
}

fn discard_own_worktree(cx: &Context, task: &LoadedTask) -> Result<Vec<String>> {
    let id = &task.spec.id;
    worktree::discard(
        &task.confined(cx),
        &task.project.worktree(id),
        &Project::branch(id),
        Some(&task.target()?),
        &worktree::reference(id.as_str(), None),
    )
}

/// Whether the target has the work that a pull request was made of.
pub fn is_merged(cx: &Context, entry: &tasks::Entry, branch: &str) -> Result<bool> {
    let task = LoadedTask::of(cx, &entry.project, &entry.id)?;
    let main = task.project.checkout()?;
    // The checkout may be on the work's own branch, or on one made from it, to try it out.
    let target = entry.progress.job.and_then(|job| {
        cx.db.read(|db| jobs::find(db, job)).ok()??.order.delivery().map(|delivery| delivery.target.clone())
    });
    let target = match target {
        Some(target) => target,
        None => task.target()?,
    };
    Ok(main.contains(&target, branch))
}
