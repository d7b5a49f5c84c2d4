//! Fan and Retire: several agents on one task, each in a worktree of its own.

use super::read;
use crate::context::Context;
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::limits::MOST_ATTEMPTS;
use crate::model::name::RoleName;
use crate::model::op::{Op, Verb};
use crate::model::options::{self, Fan, Retire};
use crate::model::task::{Release, Stage, Task};
use crate::model::text::count;
use crate::model::time::Usec;
use crate::registry::find;
use crate::store::tasks;
use crate::verbs::action;
use crate::verbs::agents::{start, stop};
use crate::verbs::workspaces::{models, prepare};
use crate::work::tasks::{LoadedTask, claims};

pub fn fan(cx: &Context, op: &mut Op, [task]: [&str; 1], options: Fan) -> Result<Task> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    let wanted = options.count.unwrap_or(if options.models.is_empty() { 2 } else { options.models.len() as u32 });
    if !(1..=MOST_ATTEMPTS).contains(&wanted) || options.models.len() > wanted as usize {
        bail!(InvalidArgs, "a fan has from 1 to {MOST_ATTEMPTS} attempts, and at least one for each model");
    }
    // So that a misspelt model starts none of them.
    let workspace = prepare::for_new_agents(cx, options.workspace.as_ref())?;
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
    read::full_record(cx, &task.reload(cx)?, notices)
}

/// Stops attempts and removes their worktrees and branches. Their work is kept under a ref.
pub fn retire(cx: &Context, op: &mut Op, [task]: [&str; 1], options: Retire) -> Result<Task> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    let (id, only) = (&task.spec.id, options.agent.map(|agent| find::agent(cx, &agent)).transpose()?);
    // The one that is on its way to the target stays.
    let leaving = match (&task.entry.progress.stage, task.running_job(cx)?) {
        (Stage::Proposed { branch, .. } | Stage::Landed { branch }, _) => Some(branch.clone()),
        (_, job) => job.and_then(|job| Some(job.order.delivery()?.branch.clone())),
    };
    let is_due = |agent: &Registration| {
        let place = agent.place();
        task.is_attempt(agent)
            && only.as_ref().is_none_or(|only| only.root == agent.handle)
            && place.is_some_and(|place| place.checkout.exists() && place.branch != leaving)
    };
    let workers = cx.db.read(|db| tasks::workers(db, task.entry.handle))?;
    let mut agents = workers.iter().map(|worker| find::by_handle(cx, worker.agent)).collect::<Result<Vec<_>>>()?;
    agents.retain(is_due);
    if agents.is_empty() {
        bail!(Refused, "task {id} has no such attempt left to retire; `yog task compare {id}` shows them");
    }
    agents.iter().try_for_each(|agent| stop::require_at_rest(cx, op, agent, true))?;
    let ((task, backlog), mut notices) = (task.locked(cx)?, Vec::new());
    for agent in &agents {
        notices.extend(claims::discard_attempt(cx, &task, agent)?);
        cx.db.write(|db| tasks::release(db, agent.handle, Release::Settled(Usec::now())))?;
    }
    claims::undo(cx, &backlog, &task)?;
    op.summary = format!("Retired {} of task {}", count(agents.len(), "attempt"), task.spec.id);
    op.stdout = (!notices.is_empty()).then(|| notices.join("\n"));
    read::full_record(cx, &task.reload(cx)?, notices)
}
