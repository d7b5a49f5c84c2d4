//! Merge and Discard: the two ends of an agent's worktree. For an agent with a task, they are the task's own.

use super::confined::Confined;
use super::jobs::run;
use super::tasks::{self, claims};
use super::{Context, find, gate, worktree};
use crate::model::delivery::{Delivery, Discarded, Ended, Merge, MergeState};
use crate::model::error::{Result, bail, error};
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::model::job::{Entry, Job};
use crate::model::limits::{TITLE_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::{self, CloseTask};
use crate::model::text::{count, quoted};
use crate::store::{agents, jobs};
use crate::substrate::git::Checkout;

pub fn merge(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: options::Merge) -> Result<Job> {
    let root = find::subject(cx, op, agent)?.root;
    let _merge = cx.exclusive("worktree of", root);
    let agent = find::by_handle(cx, root)?;
    let (place, _) = worktree_of(&agent)?;
    let pull_request = gate::settings_of(cx, &place.project)?.pull_request;
    if options.pull_request && pull_request.is_none() {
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
        return tasks::close::deliver(cx, op, [root.as_str()], options);
    }

    let mut notices = Vec::new();
    let job = match (cx.db.read(|db| jobs::caused_by(db, op.id.as_str()))?, running_job(cx, &agent)?) {
        (Some(own), _) => run::start_unit(cx, &own).map(|()| own)?,
        (None, Some(other)) => bail!(Refused, "agent {root} is being merged already, by job {}", other.handle),
        (None, None) => {
            let pull_request = pull_request.filter(|_| options.pull_request);
            let delivery = Delivery { pull_request, ..plan(cx, op, &agent, &options, &mut notices)? };
            gate::start(cx, op, delivery, (options.environment, options.allow_env), |db, job| {
                agents::set_merge(db, root, &Merge::now(MergeState::Running, Some(job)))
            })?
        }
    };
    (op.job, op.unit) = (Some(job.handle), Some(job.run.unit.clone()));
    op.summary = format!("Began to merge the work of agent {root}, with job {} as its gate", job.handle);
    Ok(Job { notices, ..job.record() })
}

fn plan(
    cx: &Context,
    op: &Op,
    agent: &Registration,
    options: &options::Merge,
    notices: &mut Vec<String>,
) -> Result<Delivery> {
    let (place, branch) = worktree_of(agent)?;
    options.note.iter().try_for_each(|note| require_text("note", note, TITLE_BYTES))?;
    options.title.iter().try_for_each(|title| require_text("title", title, TITLE_BYTES))?;
    let main = Checkout::at(&place.project)?;
    require_present(&main, agent, place, branch)?;
    let target = options.into.clone().or(place.target.clone()).or_else(|| main.branch()).ok_or_else(|| {
        error!(Refused, "{} is on no branch, so there is none to deliver to; name one with --into", main.top.display())
    })?;
    if main.tip(&target).is_none() || target == branch {
        bail!(NotFound, "{} is not a branch to deliver to; name another with --into", quoted(&target));
    }
    claims::require_at_rest(cx, op, agent, options.force)?;
    let start = place.start.as_ref().filter(|start| !start.parse().is_ok_and(|id| main.contains_commit(&target, id)));
    if let Some(missing @ 1..) = start.and_then(|start| main.commits_missing_from(&target, start).ok()) {
        notices.push(format!(
            "the worktree began with {} that {target} lacks, which are delivered too",
            count(missing, "commit")
        ));
    }
    let settings = gate::settings_of(cx, &place.project)?;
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
        pull_request: None,
    })
}

/// Saves an agent's work, and removes its worktree and its branch.
pub fn discard(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: options::Discard) -> Result<Discarded> {
    let root = find::subject(cx, op, agent)?.root;
    let _merge = cx.exclusive("worktree of", root);
    let agent = find::by_handle(cx, root)?;
    let (place, branch) = worktree_of(&agent)?;
    let main = Checkout::at(&place.project)?;
    let reference = worktree::reference(root.as_str(), Some(op.id));
    let is_repeat = agent.merge.as_ref().is_some_and(|merge| merge.job == Some(op.id));
    if !is_repeat {
        require_present(&main, &agent, place, branch)?;
        if let Some(job) = running_job(cx, &agent)? {
            bail!(
                Refused,
                "agent {root} is being merged; wait for job {0}, or end it with `yog job kill {0}`",
                job.handle
            );
        }
        tasks::claims::require_discardable(cx, &agent)?;
    }
    claims::require_at_rest(cx, op, &agent, options.force)?;
    worktree::require_unshared(cx, &place.checkout, Some(root))?;
    cx.db.write(|db| agents::set_merge(db, root, &Merge::now(MergeState::Discarded, Some(op.id))))?;
    let notices = match &agent.assignment {
        Some(assignment) => tasks::claims::discard(cx, op, &agent, assignment, &reference)?,
        None => remove_worktree(cx, &agent, target_of(&main, place).as_deref(), &reference)?,
    };
    op.summary = format!("Removed the worktree and the branch of agent {root}");
    let (summary, saved) = (op.summary.clone(), Some(reference).filter(|saved| main.has_reference(saved)));
    op.summary = [vec![summary.clone()], notices.clone()].concat().join("; ");
    Ok(Discarded { summary, saved, notices })
}

/// The branch that a worktree was made from, or else the one that its project has checked out.
pub(super) fn target_of(main: &Checkout, place: &Place) -> Option<String> {
    place.target.clone().filter(|target| main.tip(target).is_some()).or_else(|| main.branch())
}

fn worktree_of(agent: &Registration) -> Result<(&Place, &str)> {
    match agent.setup.as_ref().map(|setup| &setup.place) {
        Some(place @ Place { branch: Some(branch), .. }) if place.is_worktree() => Ok((place, branch)),
        _ => bail!(
            Refused,
            "agent {0} has no worktree: it works in the directory itself, where `yog diff {0}` shows its changes and \
             `yog undo {0}` takes them back",
            agent.handle
        ),
    }
}

fn require_present(main: &Checkout, agent: &Registration, place: &Place, branch: &str) -> Result<()> {
    if !place.checkout.exists() && main.tip(branch).is_none() {
        bail!(Refused, "the worktree of agent {0} is gone already; `yog ops --agent {0}` says how", agent.handle);
    }
    Ok(())
}

pub(super) fn running_job(cx: &Context, agent: &Registration) -> Result<Option<Entry>> {
    let job = agent.merge.as_ref().and_then(|merge| merge.job).map(|job| cx.db.read(|db| jobs::find(db, job)));
    Ok(job.transpose()?.flatten().filter(|job| job.end.is_none()))
}

fn remove_worktree(cx: &Context, agent: &Registration, target: Option<&str>, reference: &str) -> Result<Vec<String>> {
    let (place, branch) = worktree_of(agent)?;
    worktree::discard(&Confined::of_agent(cx, agent, &place.project)?, &place.checkout, branch, target, reference)
}

/// The gate or the pull request command that was last started for an agent's Merge.
pub(super) fn latest_job(cx: &Context, delivery: &Delivery) -> Result<Option<Handle>> {
    let agent = delivery.agent.map(|agent| cx.db.read(|db| agents::get(db, agent))).transpose()?.flatten();
    Ok(agent.and_then(|agent| agent.merge?.job))
}

/// Finishes a Merge once its job has ended, and returns what the operator should know.
pub(super) fn ended(cx: &Context, job: &Entry, delivery: &Delivery, ended: &Ended) -> Result<Vec<String>> {
    let Some(agent) = delivery.agent.map(|agent| find::by_handle(cx, agent)).transpose()? else {
        return Ok(Vec::new());
    };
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
