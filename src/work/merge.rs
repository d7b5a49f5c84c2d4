//! The worktree of an agent that has no task, and what the end of its gate does to it.

use super::confined::Confined;
use super::worktree;
use crate::context::Context;
use crate::model::delivery::{Delivery, Ended, Merge, MergeState};
use crate::model::error::{Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::model::job::Entry;
use crate::registry::find;
use crate::store::agents;
use crate::substrate::git::Checkout;

/// Returns the branch that a worktree was made from, or else the one that its project has checked out.
pub fn target_of(main: &Checkout, place: &Place) -> Option<String> {
    place.target.clone().filter(|target| main.tip(target).is_some()).or_else(|| main.branch())
}

/// Returns the agent's worktree and its branch, and refuses an agent that has none.
pub fn worktree_of(agent: &Registration) -> Result<(&Place, &str)> {
    match agent.place() {
        Some(place @ Place { branch: Some(branch), .. }) if place.is_worktree() => Ok((place, branch)),
        _ => bail!(
            Refused,
            "agent {0} has no worktree: it works in the directory itself, where `yog diff {0}` shows its changes and \
             `yog undo {0}` takes them back",
            agent.handle
        ),
    }
}

/// Returns the gate or the pull request command that has the work of an agent's tree now, with or without a task.
pub fn running_job(cx: &Context, agent: &Registration) -> Result<Option<Entry>> {
    if let Some(job) = find::running_job(cx, agent.merge.as_ref().and_then(|merge| merge.job))? {
        return Ok(Some(job));
    }
    let tasks_job = find::running_job(cx, agent.assignment.as_ref().and_then(|task| task.progress.job))?;
    Ok(tasks_job.filter(|job| job.order.delivery().is_some_and(|delivery| delivery.agent == Some(agent.root))))
}

pub fn remove_worktree(
    cx: &Context,
    agent: &Registration,
    target: Option<&str>,
    reference: &str,
) -> Result<Vec<String>> {
    let (place, branch) = worktree_of(agent)?;
    worktree::discard(&Confined::of_agent(cx, agent, &place.project)?, &place.checkout, branch, target, reference)
}

/// Returns the gate or the pull request command that was last started for an agent's Merge.
pub(super) fn latest_job(cx: &Context, delivery: &Delivery) -> Result<Option<Handle>> {
    let Some(agent) = delivery.agent else { return Ok(None) };
    Ok(cx.db.read(|db| agents::get(db, agent))?.and_then(|agent| agent.merge?.job))
}

/// Finishes a Merge once its job has ended, and returns what the operator should know.
pub(super) fn ended(cx: &Context, job: &Entry, delivery: &Delivery, ended: &Ended) -> Result<Vec<String>> {
    let Some(agent) = delivery.agent else { return Ok(Vec::new()) };
    let agent = find::by_handle(cx, agent)?;
    let now = |state| Merge::now(state, Some(job.handle));
    let merge = match ended {
        Ended::Failed { why, lines, .. } => {
            Merge { why: Some(why.clone()), failing_lines: lines.clone(), ..now(MergeState::Failed) }
        }
        Ended::Continued(next) => Merge::now(MergeState::Running, Some(*next)),
        Ended::Proposed => now(MergeState::Proposed),
        Ended::Landed => now(MergeState::Merged),
    };
    cx.db.write(|db| agents::set_merge(db, agent.handle, &merge))?;
    match ended {
        Ended::Landed => {
            let reference = worktree::reference(agent.handle.as_str(), Some(job.handle));
            remove_worktree(cx, &agent, Some(&delivery.target), &reference)
        }
        Ended::Proposed => Ok(vec![format!(
            "the worktree stays; once {} here has the work, `yog gc --remove` removes it",
            delivery.target
        )]),
        Ended::Failed { .. } | Ended::Continued(_) => Ok(Vec::new()),
    }
}
