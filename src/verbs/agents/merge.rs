//! Merge and Discard: the two ends of an agent's worktree. For an agent with a task, they are the task's own.

use super::stop;
use crate::config::ProjectConfig;
use crate::context::{Context, Lock};
use crate::lifecycle;
use crate::model::delivery::{Delivery, Discarded, Merge, MergeState};
use crate::model::error::{Result, bail, error};
use crate::model::facts::{Place, Registration};
use crate::model::job::Job;
use crate::model::limits::{TITLE_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::{self, CloseTask};
use crate::model::text::{count, quoted};
use crate::registry::find;
use crate::store::{agents, jobs};
use crate::substrate::git::Checkout;
use crate::verbs::once;
use crate::verbs::tasks::{claims, close};
use crate::work::gate::{self, NewGate};
use crate::work::merge::{remove_worktree, running_job, target_of, worktree_of};
use crate::work::worktree;

pub fn merge(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: options::Merge) -> Result<Job> {
    let root = find::for_action(cx, op, agent)?.root;
    let _worktree = cx.lock(Lock::Worktree(root));
    let agent = find::by_handle(cx, root)?;
    let (place, _) = worktree_of(&agent)?;
    let settings = gate::settings_of(cx, &place.project)?;
    if options.pull_request && settings.pull_request.is_none() {
        let project = place.project.display();
        bail!(
            NotEnabled,
            "there is no command for a pull request; set `projects.PATH.pull_request` for {project} in config.yaml"
        );
    }
    if let Some(assignment) = &agent.assignment {
        let options::Merge { note, force, environment, allow_env, title: None, into: None, .. } = options else {
            bail!(InvalidArgs, "agent {root} has task {}, which decides the title and the target", assignment.id);
        };
        let options = CloseTask { force, note, environment, allow_env, ..CloseTask::default() };
        return close::deliver(cx, op, [root.as_str()], options);
    }

    let (job, notices) = once::step(cx, op, "register", |step| {
        if let Some(other) = running_job(cx, &agent)? {
            bail!(Refused, "agent {root} is being merged already, by job {}", other.handle);
        }
        let mut notices = Vec::new();
        let delivery = plan(cx, step.op, &agent, settings, &options, &mut notices)?;
        let gate = NewGate::check(cx, delivery, options.environment, options.allow_env)?;
        step.commit(|db, op| {
            let job = gate.register(cx, db, op)?;
            agents::set_merge(db, root, &Merge::now(MergeState::Running, Some(job)))?;
            Ok((job, notices))
        })
    })?;
    let job = cx.db.read(|db| jobs::get(db, job))?;
    lifecycle::jobs::start(cx, &job)?;
    op.job = Some(job.handle);
    op.unit = Some(job.run.unit.clone());
    op.summary = format!("Began to merge the work of agent {root}, with job {} as its gate", job.handle);
    Ok(Job { notices, ..job.record() })
}

/// Checks that the agent's work can be merged, and describes the delivery for the gate.
fn plan(
    cx: &Context,
    op: &Op,
    agent: &Registration,
    settings: ProjectConfig,
    options: &options::Merge,
    notices: &mut Vec<String>,
) -> Result<Delivery> {
    let (place, branch) = worktree_of(agent)?;
    if let Some(note) = &options.note {
        require_text("note", note, TITLE_BYTES)?;
    }
    if let Some(title) = &options.title {
        require_text("title", title, TITLE_BYTES)?;
    }
    let main = Checkout::at(&place.project)?;
    require_present(&main, agent, place, branch)?;
    let target = choose_target(&main, place, branch, options.into.as_deref())?;
    stop::vacate(cx, op, agent, options.force)?;
    if let Some(missing @ 1..) = inherited_commits(&main, place, &target) {
        let commits = count(missing, "commit");
        notices.push(format!("the worktree began with {commits} that {target} lacks, which are delivered too"));
    }
    Ok(Delivery {
        project: place.project.clone(),
        task: None,
        title: options.title.clone().or(agent.setup.as_ref().map(|setup| setup.title.clone())).unwrap_or_default(),
        agent: Some(agent.handle),
        worktree: place.checkout.clone(),
        branch: branch.to_owned(),
        target,
        note: options.note.clone(),
        about: Vec::from_iter(gate::summary_of(cx, agent)),
        commands: settings.gate,
        copied: settings.copy,
        automatic: false,
        pull_request: settings.pull_request.filter(|_| options.pull_request),
    })
}

/// Returns the branch to deliver to: the one that was asked for, the worktree's own target, or the project's branch.
fn choose_target(main: &Checkout, place: &Place, branch: &str, into: Option<&str>) -> Result<String> {
    let target = into.map(str::to_owned).or(place.target.clone()).or_else(|| main.branch()).ok_or_else(|| {
        error!(Refused, "{} is on no branch, so there is none to deliver to; name one with --into", main.top.display())
    })?;
    if main.tip(&target).is_none() || target == branch {
        bail!(NotFound, "{} is not a branch to deliver to; name another with --into", quoted(&target));
    }
    Ok(target)
}

/// Counts the commits that the worktree began with and that `target` lacks.
fn inherited_commits(main: &Checkout, place: &Place, target: &str) -> Option<u32> {
    let start = place.start.as_ref()?;
    if start.parse().is_ok_and(|id| main.contains_commit(target, id)) {
        return None;
    }
    main.commits_missing_from(target, start).ok()
}

/// Saves an agent's work, and removes its worktree and its branch.
pub fn discard(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: options::Discard) -> Result<Discarded> {
    let root = find::for_action(cx, op, agent)?.root;
    let _worktree = cx.lock(Lock::Worktree(root));
    let agent = find::by_handle(cx, root)?;
    let (place, branch) = worktree_of(&agent)?;
    let main = Checkout::at(&place.project)?;
    let reference = worktree::reference(root.as_str(), Some(op.id));
    once::step(cx, op, "mark", |step| {
        require_present(&main, &agent, place, branch)?;
        claims::require_discardable(cx, &agent)?;
        if let Some(gate) = running_job(cx, &agent)? {
            let job = gate.handle;
            bail!(Refused, "agent {root} is being merged; wait for job {job}, or end it with `yog job kill {job}`");
        }
        require_unused(cx, step.op, &agent, place, options.force)?;
        step.commit(|db, op| agents::set_merge(db, root, &Merge::now(MergeState::Discarded, Some(op.id))))
    })?;
    let mut notices = once::step(cx, op, "remove", |step| {
        // Before a repeat, an agent may have been woken in the worktree.
        require_unused(cx, step.op, &agent, place, options.force)?;
        match &agent.assignment {
            Some(assignment) => claims::take_off_task(cx, step, &agent, assignment, &reference),
            None => step.keep(remove_worktree(cx, &agent, target_of(&main, place).as_deref(), &reference)?),
        }
    })?;
    if let Some(assignment) = &agent.assignment {
        notices.extend(claims::make_ready_if_unused(cx, assignment)?);
    }
    let summary = format!("Removed the worktree and the branch of agent {root}");
    let saved = Some(reference).filter(|saved| main.has_reference(saved));
    op.summary = [vec![summary.clone()], notices.clone()].concat().join("; ");
    Ok(Discarded { summary, saved, notices })
}

/// Refuses a worktree in which any agent is at work. With `force`, its own agent is stopped.
fn require_unused(cx: &Context, op: &Op, agent: &Registration, place: &Place, force: bool) -> Result<()> {
    stop::vacate(cx, op, agent, force)?;
    worktree::require_unshared(cx, &place.checkout, Some(agent.root))
}

fn require_present(main: &Checkout, agent: &Registration, place: &Place, branch: &str) -> Result<()> {
    if !place.checkout.exists() && main.tip(branch).is_none() {
        bail!(Refused, "the worktree of agent {0} is gone already; `yog ops --agent {0}` says how", agent.handle);
    }
    Ok(())
}
