//! Claim and Unclaim, for the operator and for the agents that start from a task.

use super::{Subject, actor, bl, operator_environment, read, report, stamp};
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::model::op::{Op, Verb};
use crate::model::options::{ClaimTask, Plain, UnclaimTask};
use crate::model::task::{Assignment, Progress, Release, Stage, Supervisor, Task};
use crate::model::time::Usec;
use crate::store::tasks;
use crate::substrate::balls::Project;
use crate::substrate::balls::command::{BacklogLock, Line, Said};
use crate::substrate::git::Checkout;
use crate::verbs::{Context, action, stop, survey, worktree};

pub fn claim(cx: &Context, op: &mut Op, [task]: [&str; 1], options: ClaimTask) -> Result<Task> {
    let actor = actor(options.actor.as_deref())?;
    let (task, backlog) = Subject::for_action(cx, op, task, options.directory.as_deref())?.locked(cx)?;
    task.require_open()?;
    operator_environment(cx, &task.project, options.environment)?;
    let mut notices = Vec::new();
    if task.store.changed_with(&stamp(op)).is_none() {
        let line = Line::by("claim", &actor).with("-m", [stamp(op)]).on(&[task.spec.id.as_str()]);
        notices = report(op, claim_in_balls(cx, &backlog, &task, &line)?);
    }
    match open_worktree(cx, &task) {
        Ok(remarks) => notices.extend(remarks),
        Err(cause) => return give_back(cx, &backlog, &task.again(cx)?, None, &mut Vec::new()).and(Err(cause)),
    }
    op.summary = format!("Claimed task {} for {actor}: {}", task.spec.id, task.spec.title);
    read::full_record(cx, &task.again(cx)?, notices)
}

/// Runs `bl claim`. balls would check the worktree out with none of the user's git config and with no sandbox, so an
/// empty one is made first, which it leaves alone.
fn claim_in_balls(cx: &Context, backlog: &BacklogLock, task: &Subject, line: &Line) -> Result<Said> {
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

/// Where a new branch for the task begins. A subtask's target is made at HEAD, if its parent has had no claim.
fn start_of(task: &Subject, main: &Checkout) -> Result<String> {
    let Ok(target) = task.target() else { return Ok("HEAD".into()) };
    main.ensure_branch(&target, "HEAD").map(|()| format!("refs/heads/{target}"))
}

/// Checks the task's own worktree out, and makes it first if it is missing.
fn open_worktree(cx: &Context, task: &Subject) -> Result<Vec<String>> {
    let (id, start) = (&task.spec.id, start_of(task, &task.project.checkout()?)?);
    worktree::open(&task.confined(cx), &task.project.worktree(id), &Project::branch(id), &start)
}

pub fn unclaim(cx: &Context, op: &mut Op, [task]: [&str; 1], options: UnclaimTask) -> Result<Task> {
    let task = Subject::for_action(cx, op, task, options.directory.as_deref())?;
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
    read::full_record(cx, &task.again(cx)?, notices)
}

/// Returns what the caller should know of the work that was there.
fn release(cx: &Context, op: &mut Op, task: &Subject, options: UnclaimTask) -> Result<Vec<String>> {
    task.require_open()?;
    if task.spec.claimant.is_none() {
        bail!(Refused, "task {} is not claimed, so there is nothing to give back", task.spec.id);
    }
    require_claimant(task, options.actor.as_deref(), options.force)?;
    require_no_gate(cx, task)?;
    operator_environment(cx, &task.project, options.environment)?;
    let agents = task.at_work(cx)?;
    agents.iter().try_for_each(|agent| require_at_rest(cx, op, agent, options.force))?;
    let own = task.project.worktree(&task.spec.id);
    worktree::require_unshared(cx, &own.canonicalize().unwrap_or(own), agents.first().map(|agent| agent.handle))?;
    let (task, backlog) = task.locked(cx)?;
    let mut notices = Vec::new();
    for agent in agents.iter().filter(|agent| super::attempts::is_attempt(&task, agent)) {
        notices.extend(super::attempts::discard(cx, &task, agent)?);
    }
    let said = give_back(cx, &backlog, &task, Some(op), &mut notices)?;
    notices.extend(report(op, said));
    settle(cx, &task).map(|()| notices)
}

fn require_no_gate(cx: &Context, task: &Subject) -> Result<()> {
    if let Some(job) = super::close::running_job(cx, task)? {
        let (id, job) = (&task.spec.id, job.handle);
        bail!(Refused, "task {id} is being closed; wait for job {job}, or end it with `yog job kill {job}`");
    }
    Ok(())
}

/// Refuses an agent whose task's worktree is at its gate, or is no longer its own.
pub fn require_discardable(cx: &Context, agent: &Registration) -> Result<()> {
    let Some(Assignment { project, id, release, .. }) = &agent.assignment else { return Ok(()) };
    let task = Subject::of(cx, project, id)?;
    let is_own = !super::attempts::is_attempt(&task, agent);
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
    let (task, backlog) = Subject::of(cx, &assignment.project, &assignment.id)?.locked(cx)?;
    task.concern(op);
    let is_attempt = super::attempts::is_attempt(&task, agent);
    let Some(Place { checkout, branch: Some(branch), .. }) = agent.setup.as_ref().map(|setup| &setup.place) else {
        return Ok(Vec::new());
    };
    if assignment.release.is_some() && !is_attempt {
        return worktree::ways_back(cx, &task.project.checkout()?, reference);
    }
    let mut notices =
        worktree::discard(&task.confined(cx), checkout, branch, task.target().ok().as_deref(), reference)?;
    cx.db.write(|db| tasks::release(db, agent.handle, Release::Settled(Usec::now())))?;
    undo(cx, &backlog, &task)?;
    let task = task.again(cx)?;
    if task.spec.claimant.is_none() {
        settle(cx, &task)?;
        notices.push(format!("task {} is ready again", task.spec.id));
    }
    Ok(notices)
}

/// The operator also speaks for the agents of this yog.
pub(super) fn require_claimant(task: &Subject, given: Option<&str>, force: bool) -> Result<()> {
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

/// With `force`, an agent that is not at rest is stopped.
pub fn require_at_rest(cx: &Context, op: &Op, agent: &Registration, force: bool) -> Result<()> {
    let Ok(record) = survey::agent(cx, agent).map(|found| found.member.record) else { return Ok(()) };
    if !record.busy && record.waits_for.is_none() {
        return Ok(());
    }
    if !force {
        bail!(Refused, "agent {0} has not finished its work; wait for it, or run `yog stop {0}`", agent.handle);
    }
    match action::call(cx, Verb::AgentStop, &op.client, [agent.handle.as_str()], &Plain {}, stop::stop) {
        Err(finished) if finished.kind == crate::model::error::Kind::Refused => Ok(()),
        stopped => stopped.map(drop),
    }
}

/// `bl unclaim` removes the worktree with all that is in it, so that is saved first.
fn give_back(
    cx: &Context,
    backlog: &BacklogLock,
    task: &Subject,
    op: Option<&Op>,
    notices: &mut Vec<String>,
) -> Result<Said> {
    let id = &task.spec.id;
    let saved = worktree::reference(id.as_str(), op.map(|op| op.id));
    notices.extend(worktree::remove(&task.confined(cx), &task.project.worktree(id), &saved)?);
    let line = Line::by("unclaim", task.spec.claimant.as_deref().unwrap_or("yog")).with("-m", op.map(stamp));
    let said = bl(cx, backlog, &line.on(&[id.as_str()]))?;
    notices.extend(drop_spent_branch(task)?);
    Ok(said)
}

/// Says so if the branch stays for its commits.
fn drop_spent_branch(task: &Subject) -> Result<Option<String>> {
    let (main, branch) = (task.project.checkout()?, Project::branch(&task.spec.id));
    // A subtask's worktree is made from this branch, and delivers to it.
    let is_spent = task.target().is_ok_and(|target| main.contains(&target, &branch));
    match is_spent {
        true if !task.spec.subtasks.iter().any(|subtask| task.store.is_open(subtask)) => main.remove_branch(&branch)?,
        true => {}
        false => return Ok(Some(format!("its commits stay on the branch {branch}, where the next claim goes on"))),
    }
    Ok(None)
}

/// Ends yog's part in a task, and that of its agents.
pub(super) fn settle(cx: &Context, task: &Subject) -> Result<()> {
    cx.db.write(|db| {
        for agent in tasks::at_work(db, task.entry.handle)? {
            tasks::release(db, agent, Release::Settled(Usec::now()))?;
        }
        tasks::advance(db, task.entry.handle, |progress| *progress = Progress::default()).map(drop)
    })
}

/// For a task that another program has closed, or whose claim it has taken away.
pub fn notice_loss(cx: &Context, entry: &tasks::Entry) -> Result<()> {
    let (task, _backlog) = Subject::of(cx, &entry.project, &entry.id)?.locked(cx)?;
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

/// How a new agent joins a task.
#[derive(Clone, Copy, PartialEq)]
pub enum Joining {
    Alone(Supervisor),
    /// In a worktree of its own, beside others.
    Attempt,
}

/// Claims the task for a new agent, unless it is the operator's or this yog's already.
pub fn take(
    cx: &Context,
    backlog: &BacklogLock,
    task: &Subject,
    agent: Handle,
    joining: Joining,
    notices: &mut Vec<String>,
) -> Result<Place> {
    let (id, project) = (&task.spec.id, &task.project);
    task.require_open()?;
    if let Some(other) = task.at_work(cx)?.first().filter(|_| joining != Joining::Attempt) {
        bail!(
            Refused,
            "agent {0} has task {id}; go on with `yog message {0} TEXT`, or free it with `yog task unclaim {id}`",
            other.handle
        );
    }
    let supervisor = if let Joining::Alone(supervisor) = joining { supervisor } else { Supervisor::Operator };
    let target = task.target()?;
    // The handle keeps two machines' claims apart. git would merge two that are the same.
    let claimant = task.spec.claimant.clone().unwrap_or_else(|| format!("yog-{agent}"));
    if task.spec.claimant.is_some() && require_claimant(task, None, false).is_err() {
        bail!(Refused, "task {id} is already claimed by {claimant}; `yog task unclaim {id} --force` frees it");
    }
    task.advance(cx, |progress| {
        (progress.claimed_as, progress.supervisor, progress.stage) =
            (Some(claimant.clone()), supervisor, Stage::Working)
    })?;
    let mut place = || {
        if task.spec.claimant.is_none()
            && claim_in_balls(cx, backlog, task, &Line::by("claim", &claimant).on(&[id.as_str()]))?.missed_remote()
            && supervisor != Supervisor::Operator
        {
            bail!(Failed, "the backlog's remote cannot be reached, so another machine could claim task {id} too");
        }
        notices.extend(open_worktree(cx, task)?);
        let (mut path, mut branch) = (project.worktree(id), Project::branch(id));
        if joining == Joining::Attempt {
            let start = format!("refs/heads/{branch}");
            (path, branch) = project.new_attempt();
            if let Err(cause) = worktree::open(&task.confined(cx), &path, &branch, &start) {
                let unused = Place { project: project.top.clone(), branch: Some(branch), ..Place::at(path) };
                return worktree::discard_unused(&unused).and(Err(cause));
            }
        }
        let checkout = path.canonicalize().doing("find the task's worktree")?;
        let base = Some(Checkout::at(&checkout)?.fork_tree(&target)?);
        Ok(Place { project: project.top.clone(), branch: Some(branch), base, ..Place::at(checkout) })
    };
    place().or_else(|cause| undo(cx, backlog, task).and(Err(cause)))
}

/// Gives back a claim that yog made for an agent that did not start, unless others work under it.
pub fn undo(cx: &Context, backlog: &BacklogLock, task: &Subject) -> Result<()> {
    let task = task.again(cx)?;
    if !task.at_work(cx)?.is_empty() {
        return Ok(());
    }
    let is_for_agents =
        task.spec.claimant.as_ref().is_some_and(|claimant| actor(None).is_ok_and(|user| *claimant != user));
    if is_for_agents && !task.spec.closed && task.spec.claimant == task.entry.progress.claimed_as {
        give_back(cx, backlog, &task, None, &mut Vec::new())?;
    }
    task.advance(cx, |progress| progress.claimed_as = None)
}

/// For an agent whose first driver failed before there was a conversation.
pub fn abandon(cx: &Context, agent: &Registration, assignment: &Assignment, why: &str) -> Result<()> {
    let (task, backlog) = Subject::of(cx, &assignment.project, &assignment.id)?.locked(cx)?;
    if super::attempts::is_attempt(&task, agent) {
        super::attempts::discard(cx, &task, agent)?;
    }
    let retry_policy = cx.config().fleet.retry_policy();
    cx.db.write(|db| {
        let fail = |progress: &mut Progress| {
            if progress.supervisor != Supervisor::Operator {
                progress.fail(why, retry_policy, Usec::now());
            }
        };
        let is_retried = matches!(tasks::advance(db, assignment.task, fail)?.stage, Stage::Retry { .. });
        tasks::release(db, agent.handle, if is_retried { Release::Retried } else { Release::FailedStart })
    })?;
    undo(cx, &backlog, &task)
}
