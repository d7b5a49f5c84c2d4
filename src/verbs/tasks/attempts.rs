//! Fan and Retire: several agents on one task, each in a worktree of its own.

use super::{Subject, claims, read};
use crate::model::error::{Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::limits::MOST_ATTEMPTS;
use crate::model::name::RoleName;
use crate::model::op::{Op, Verb};
use crate::model::options::{self, Fan, Retire};
use crate::model::task::{Release, Stage, Task};
use crate::model::text::count;
use crate::model::time::Usec;
use crate::store::tasks;
use crate::substrate::balls::Project;
use crate::verbs::models;
use crate::verbs::workspaces;
use crate::verbs::{Context, action, find, start, worktree};

pub fn fan(cx: &Context, op: &mut Op, [task]: [&str; 1], options: Fan) -> Result<Task> {
    let task = Subject::for_action(cx, op, task, options.directory.as_deref())?;
    let wanted = options.count.unwrap_or(if options.models.is_empty() { 2 } else { options.models.len() as u32 });
    if !(1..=MOST_ATTEMPTS).contains(&wanted) || options.models.len() > wanted as usize {
        bail!(InvalidArgs, "a fan has from 1 to {MOST_ATTEMPTS} attempts, and at least one for each model");
    }
    // So that a misspelt model starts none of them.
    let workspace = workspaces::for_new_agents(cx, options.workspace.as_ref())?;
    options
        .models
        .iter()
        .try_for_each(|model| models::choose(cx, &workspace, &RoleName::worker(), None, Some(model)).map(drop))?;
    let (mut models, mut notices) = (options.models.iter().cycle(), Vec::new());
    for number in 1..=wanted {
        let start = options::Start {
            task: Some(task.entry.handle.to_string()),
            workspace: options.workspace.clone(),
            model: models.next().cloned(),
            budget_usd: options.budget_usd,
            environment: options.environment.clone(),
            allow_env: options.allow_env.clone(),
            ..Default::default()
        };
        let started = action::call(
            cx,
            Verb::AgentStart,
            &op.client,
            [""],
            &action::Once(format!("fan {} {number}", op.id), start),
            start::attempt,
        );
        match started {
            Ok(started) if number == 1 => notices.extend(started.notices),
            Ok(_) => {}
            Err(cause) if number == 1 => return Err(cause),
            Err(cause) => notices.push(format!("attempt {number} did not start: {cause}")),
        }
    }
    op.summary = format!("Started {} at task {}: {}", count(wanted, "attempt"), task.spec.id, task.spec.title);
    read::full_record(cx, &task.again(cx)?, notices)
}

/// Stops attempts and removes their worktrees and branches. Their work is kept under a ref.
pub fn retire(cx: &Context, op: &mut Op, [task]: [&str; 1], options: Retire) -> Result<Task> {
    let task = Subject::for_action(cx, op, task, options.directory.as_deref())?;
    let (id, only) = (&task.spec.id, options.agent.map(|agent| find::agent(cx, &agent)).transpose()?);
    // The one that is on its way to the target stays.
    let leaving = match (&task.entry.progress.stage, super::close::running_job(cx, &task)?) {
        (Stage::Proposed { branch, .. } | Stage::Landed { branch }, _) => Some(branch.clone()),
        (_, job) => job.and_then(|job| Some(job.order.delivery()?.branch.clone())),
    };
    let is_due = |agent: &Registration| {
        let place = agent.setup.as_ref().map(|setup| &setup.place);
        is_attempt(&task, agent)
            && only.as_ref().is_none_or(|only| only.root == agent.handle)
            && place.is_some_and(|place| place.checkout.exists() && place.branch != leaving)
    };
    let workers = cx.db.read(|db| tasks::workers(db, task.entry.handle))?;
    let mut agents = workers.iter().map(|worker| find::by_handle(cx, worker.agent)).collect::<Result<Vec<_>>>()?;
    agents.retain(is_due);
    if agents.is_empty() {
        bail!(Refused, "task {id} has no such attempt left to retire; `yog task compare {id}` shows them");
    }
    agents.iter().try_for_each(|agent| claims::require_at_rest(cx, op, agent, true))?;
    let ((task, backlog), mut notices) = (task.locked(cx)?, Vec::new());
    for agent in &agents {
        notices.extend(discard(cx, &task, agent)?);
        cx.db.write(|db| tasks::release(db, agent.handle, Release::Settled(Usec::now())))?;
    }
    claims::undo(cx, &backlog, &task)?;
    op.summary = format!("Retired {} of task {}", count(agents.len(), "attempt"), task.spec.id);
    op.stdout = (!notices.is_empty()).then(|| notices.join("\n"));
    read::full_record(cx, &task.again(cx)?, notices)
}

pub(super) fn is_attempt(task: &Subject, agent: &Registration) -> bool {
    agent.setup.as_ref().is_some_and(|setup| setup.place.branch != Some(Project::branch(&task.spec.id)))
}

/// Says where the work is kept, unless the target has all of it.
pub(super) fn discard(cx: &Context, task: &Subject, agent: &Registration) -> Result<Vec<String>> {
    let Some(Place { checkout, branch: Some(branch), .. }) = agent.setup.as_ref().map(|setup| &setup.place) else {
        return Ok(Vec::new());
    };
    let reference = worktree::reference(branch.rsplit('/').next().unwrap_or(branch), None);
    let kept = worktree::discard(&task.confined(cx), checkout, branch, task.target().ok().as_deref(), &reference)?;
    Ok(kept.into_iter().map(|kept| format!("agent {}: {kept}", agent.handle)).collect())
}
