//! Taking a task's claim and its worktree, and giving them back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::backlog::{actor, bl, stamp};
use super::{LoadedTask, arrivals};
use crate::context::Context;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::model::op::Op;
use crate::model::progress::{Event, Stage, Supervisor};
use crate::model::task::{Assignment, Release};
use crate::model::time::Usec;
use crate::store::tasks;
use crate::substrate::balls::Project;
use crate::substrate::balls::command::{BacklogLock, Line, Printed};
use crate::substrate::git::{Checkout, branch_ref};
use crate::work::worktree;

/// How a new agent joins a task.
#[derive(Clone, Copy)]
pub enum Joining<'a> {
    Alone(Supervisor),
    /// It works beside others, in this worktree.
    Attempt(&'a Attempt),
}

/// The worktree of one agent of a fan.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub worktree: PathBuf,
    pub branch: String,
}

impl Attempt {
    /// Chooses the names. Nothing is made yet.
    pub fn new(project: &Project) -> Self {
        let (worktree, branch) = project.new_attempt();
        Self { worktree, branch }
    }
}

/// Returns the name under which a task is claimed for a new agent.
pub fn claimant_for(agent: Handle) -> String {
    // The handle keeps two machines' claims apart. git would merge two that are the same.
    format!("yog-{agent}")
}

/// Claims the task for a new agent, unless it is the operator's or this yog's already, and returns its place.
///
/// After an error the caller has to [give the claim back](give_back_unused).
pub fn take(
    cx: &Context,
    backlog: &BacklogLock,
    task: &LoadedTask,
    agent: Handle,
    joining: Joining<'_>,
    notices: &mut Vec<String>,
) -> Result<Place> {
    let (id, project) = (&task.spec.id, &task.project);
    task.require_open()?;
    if let Some(other) = task.at_work(cx)?.first()
        && matches!(joining, Joining::Alone(_))
    {
        bail!(
            Refused,
            "agent {0} has task {id}; go on with `yog message {0} TEXT`, or free it with `yog task unclaim {id}`",
            other.handle
        );
    }
    let supervisor = if let Joining::Alone(supervisor) = joining { supervisor } else { Supervisor::Operator };
    let target = task.target()?;
    let claimant = task.spec.claimant.clone().unwrap_or_else(|| claimant_for(agent));
    if task.spec.claimant.is_some() && require_claimant(task, None, false).is_err() {
        bail!(Refused, "task {id} is already claimed by {claimant}; `yog task unclaim {id} --force` frees it");
    }
    task.apply(cx, Event::Taken { claimant: claimant.clone(), supervisor })?;
    if task.spec.claimant.is_none() {
        let printed = claim_in_balls(cx, backlog, task, &Line::by("claim", &claimant).on(&[id.as_str()]))?;
        if printed.missed_remote() && supervisor != Supervisor::Operator {
            bail!(Failed, "the backlog's remote cannot be reached, so another machine could claim task {id} too");
        }
    }
    notices.extend(open_worktree(cx, task)?);
    let (path, branch) = match joining {
        Joining::Alone(_) => (project.worktree(id), Project::branch(id)),
        Joining::Attempt(Attempt { worktree: path, branch }) => {
            worktree::open(&task.confined(cx), path, branch, &branch_ref(&Project::branch(id)))?;
            (path.clone(), branch.clone())
        }
    };
    let checkout = path.canonicalize().doing("find the task's worktree")?;
    let base = Some(Checkout::at(&checkout)?.fork_tree(&target)?);
    Ok(Place { project: project.top.clone(), branch: Some(branch), base, ..Place::at(checkout) })
}

/// Runs `bl claim`. balls would check the worktree out with none of the user's git config and with no sandbox, so an
/// empty one is made first, which it leaves alone.
pub fn claim_in_balls(cx: &Context, backlog: &BacklogLock, task: &LoadedTask, line: &Line) -> Result<Printed> {
    arrivals::require_arrived(cx, task)?;
    let (main, id) = (task.project.checkout()?, &task.spec.id);
    let (path, branch) = (task.project.worktree(id), Project::branch(id));
    let (had_worktree, had_branch) = (path.exists(), main.tip(&branch).is_some());
    if !had_worktree {
        main.add_worktree(&path, &branch, &start_of(task, &main)?)?;
    }
    let claimed = bl(cx, backlog, line);
    if claimed.is_err() && !had_worktree {
        main.remove_worktree(&path)?;
        if !had_branch {
            main.remove_branch(&branch)?;
        }
    }
    claimed
}

/// Returns where a new branch for the task begins. A subtask's target is made at HEAD, if its parent has had no claim.
fn start_of(task: &LoadedTask, main: &Checkout) -> Result<String> {
    let Ok(target) = task.target() else { return Ok("HEAD".into()) };
    main.ensure_branch(&target, "HEAD")?;
    Ok(branch_ref(&target))
}

/// Checks the task's own worktree out, and makes it first if it is missing.
pub fn open_worktree(cx: &Context, task: &LoadedTask) -> Result<Vec<String>> {
    let (id, start) = (&task.spec.id, start_of(task, &task.project.checkout()?)?);
    worktree::open(&task.confined(cx), &task.project.worktree(id), &Project::branch(id), &start)
}

/// Refuses a caller who is not the task's claimant. The operator also speaks for the agents of this yog.
pub fn require_claimant(task: &LoadedTask, given: Option<&str>, force: bool) -> Result<()> {
    let is_own_agents = given.is_none() && task.spec.claimant == task.entry.progress.claimed_as;
    match &task.spec.claimant {
        Some(claimant) if *claimant != actor(given)? && !is_own_agents && !force => {
            bail!(
                Refused,
                "task {} is claimed by {claimant}, and only its claimant may do this; --force overrides that",
                task.spec.id
            )
        }
        _ => Ok(()),
    }
}

/// Gives a task's claim back. `bl unclaim` removes the worktree with all that is in it, so that is saved first.
pub fn give_back(
    cx: &Context,
    backlog: &BacklogLock,
    task: &LoadedTask,
    op: Option<&Op>,
    notices: &mut Vec<String>,
) -> Result<Printed> {
    let id = &task.spec.id;
    let saved = worktree::reference(id.as_str(), op.map(|op| op.id));
    notices.extend(worktree::remove(&task.confined(cx), &task.project.worktree(id), &saved)?);
    let line = Line::by("unclaim", task.spec.claimant.as_deref().unwrap_or("yog")).with("-m", op.map(stamp));
    let printed = bl(cx, backlog, &line.on(&[id.as_str()]))?;
    notices.extend(drop_spent_branch(task)?);
    Ok(printed)
}

/// Removes the task's branch if its target has all of it. Otherwise returns a notice that it stays.
pub fn drop_spent_branch(task: &LoadedTask) -> Result<Option<String>> {
    let (main, branch) = (task.project.checkout()?, Project::branch(&task.spec.id));
    if !task.target().is_ok_and(|target| main.contains(&target, &branch)) {
        return Ok(Some(format!("its commits stay on the branch {branch}, where the next claim goes on")));
    }
    // A subtask's worktree is made from this branch, and delivers to it.
    if task.open_subtask().is_none() {
        main.remove_branch(&branch)?;
    }
    Ok(None)
}

/// Ends yog's part in a task, and that of its agents.
pub fn settle(cx: &Context, task: &LoadedTask) -> Result<()> {
    cx.db.write(|db| {
        for agent in tasks::at_work(db, task.entry.handle)? {
            tasks::release(db, agent, Release::Settled(Usec::now()))?;
        }
        tasks::apply(db, task.entry.handle, Event::Settled).map(drop)
    })
}

/// Gives back a claim that yog made for an agent that did not start, unless others work under it.
pub fn give_back_unused(cx: &Context, backlog: &BacklogLock, task: &LoadedTask) -> Result<()> {
    let task = task.reload(cx)?;
    if !task.at_work(cx)?.is_empty() {
        return Ok(());
    }
    let is_for_agents =
        task.spec.claimant.as_ref().is_some_and(|claimant| actor(None).is_ok_and(|user| *claimant != user));
    if is_for_agents && !task.spec.closed && task.spec.claimant == task.entry.progress.claimed_as {
        give_back(cx, backlog, &task, None, &mut Vec::new())?;
    }
    // A crash may have come between making the empty worktree and the claim.
    let own = task.project.worktree(&task.spec.id);
    if task.spec.claimant.is_none() && Checkout::at(&own).is_ok_and(|checkout| checkout.is_unfilled()) {
        worktree::discard_unused(cx, &task.project.top, &own, None)?;
        drop_spent_branch(&task)?;
    }
    task.apply(cx, Event::ClaimReturned)
}

/// Takes an agent off its task, because its first driver failed before there was a conversation.
pub fn abandon(cx: &Context, agent: &Registration, assignment: &Assignment, why: &str) -> Result<()> {
    let (task, backlog) = LoadedTask::of(cx, &assignment.project, &assignment.id)?.locked(cx)?;
    if task.is_attempt(agent) {
        discard_attempt(cx, &task, agent, None)?;
    }
    let failed = Event::StartFailed { why: why.to_owned(), policy: cx.config().fleet.retry_policy() };
    cx.db.write(|db| {
        let is_retried = matches!(tasks::apply(db, assignment.task, failed)?.stage, Stage::Retry { .. });
        tasks::release(db, agent.handle, if is_retried { Release::Retried } else { Release::FailedStart })
    })?;
    give_back_unused(cx, &backlog, &task)
}

/// Removes an attempt's worktree and branch. Says where its work is kept, unless the target has all of it.
pub fn discard_attempt(
    cx: &Context,
    task: &LoadedTask,
    agent: &Registration,
    op: Option<Handle>,
) -> Result<Vec<String>> {
    let Some(Place { checkout, branch: Some(branch), .. }) = agent.place() else {
        return Ok(Vec::new());
    };
    let reference = worktree::reference(branch.rsplit('/').next().unwrap_or(branch), op);
    let kept = worktree::discard(&task.confined(cx), checkout, branch, task.target().ok().as_deref(), &reference)?;
    Ok(kept.into_iter().map(|kept| format!("agent {}: {kept}", agent.handle)).collect())
}
