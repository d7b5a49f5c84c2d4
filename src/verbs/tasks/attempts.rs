//! Fan and Retire: several agents on one task, each in a worktree of its own.

use std::collections::HashSet;

use super::read;
use crate::config::process;
use crate::context::Context;
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::limits::MOST_ATTEMPTS;
use crate::model::op::{Op, Verb};
use crate::model::options::{self, Fan, Retire};
use crate::model::progress::Stage;
use crate::model::task::{Release, Task};
use crate::model::text::count;
use crate::model::time::Usec;
use crate::registry::find;
use crate::store::tasks;
use crate::verbs::action::Caller;
use crate::verbs::agents::{start, stop};
use crate::verbs::once;
use crate::verbs::workspaces::{engines, prepare};
use crate::work::tasks::{LoadedTask, claims};

pub fn fan(cx: &Context, op: &mut Op, [task]: [&str; 1], options: Fan) -> Result<Task> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    let kinds = options.engines.len().max(options.models.len());
    let wanted = options.count.unwrap_or(if kinds == 0 { 2 } else { kinds as u32 });
    if !(1..=MOST_ATTEMPTS).contains(&wanted) || kinds > wanted as usize {
        bail!(InvalidArgs, "a fan has from 1 to {MOST_ATTEMPTS} attempts, and at least one for each engine and model");
    }
    let (mut engines, mut models) = (options.engines.iter().cycle(), options.models.iter().cycle());
    let attempt = |_| options::Start {
        task: Some(task.entry.handle.to_string()),
        workspace: options.workspace.clone(),
        engine: engines.next().cloned(),
        model: models.next().cloned(),
        budget_usd: options.budget_usd,
        environment: options.environment.clone(),
        allow_env: options.allow_env.clone(),
        ..Default::default()
    };
    let starts = Vec::from_iter((0..wanted).map(attempt));
    // All are checked first, so that a misspelt model or a missing program starts none of them.
    let workspace = prepare::for_new_agents(cx, options.workspace.as_ref())?;
    let environment = options.environment.clone().unwrap_or_default().completed_by(process::environment())?;
    let mut notices = Vec::new();
    for start in &starts {
        notices.extend(engines::choose(cx, &workspace, Some(&task.project.top), &environment, start)?.notices);
    }
    let mut running = wanted;
    for (start, number) in starts.into_iter().zip(1..) {
        match Caller::within(op, "fan", number).call(cx, Verb::AgentStart, start::attempt, [""], start) {
            Ok(started) if number == 1 => notices.extend(started.notices),
            Ok(_) => {}
            Err(cause) if number == 1 => return Err(cause),
            Err(cause) => {
                running -= 1;
                notices.push(format!("attempt {number} did not start: {cause}"));
            }
        }
    }
    let mut said = HashSet::new();
    notices.retain(|notice| said.insert(notice.clone()));
    op.summary = format!("Started {} at task {}: {}", count(running, "attempt"), task.spec.id, task.spec.title);
    read::full_record(cx, &task.reload(cx)?, notices)
}

/// Stops attempts and removes their worktrees and branches. Their work is kept under a ref.
pub fn retire(cx: &Context, op: &mut Op, [task]: [&str; 1], options: Retire) -> Result<Task> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    let retired = once::decide(cx, op, |_| to_retire(cx, &task, options.agent.as_deref()))?;
    let agents = retired.iter().map(|agent| find::by_handle(cx, *agent)).collect::<Result<Vec<_>>>()?;
    for agent in &agents {
        stop::vacate(cx, op, agent, true)?;
    }
    let (task, backlog) = task.locked(cx)?;
    let mut notices = Vec::new();
    for agent in &agents {
        notices.extend(once::step(cx, op, &format!("retire {}", agent.handle), |step| {
            let kept: Vec<String> = claims::discard_attempt(cx, &task, agent, Some(step.op.id))?;
            step.commit(|db, _| {
                tasks::release(db, agent.handle, Release::Settled(Usec::now()))?;
                Ok(kept)
            })
        })?);
    }
    claims::give_back_unused(cx, &backlog, &task)?;
    op.summary = format!("Retired {} of task {}", count(agents.len(), "attempt"), task.spec.id);
    op.set_notices(&notices);
    read::full_record(cx, &task.reload(cx)?, notices)
}

/// Lists the attempts that still have a worktree, or `only` one of them.
fn to_retire(cx: &Context, task: &LoadedTask, only: Option<&str>) -> Result<Vec<Handle>> {
    let only = only.map(|agent| find::agent(cx, agent)).transpose()?;
    // The attempt that is on its way to the target stays.
    let delivered_branch = match (&task.entry.progress.stage, task.running_job(cx)?) {
        (Stage::Proposed { branch, .. } | Stage::Landed { branch }, _) => Some(branch.clone()),
        (_, job) => job.and_then(|job| Some(job.order.delivery()?.branch.clone())),
    };
    let mut due = Vec::new();
    for worker in cx.db.read(|db| tasks::workers(db, task.entry.handle))? {
        let agent = find::by_handle(cx, worker.agent)?;
        let is_meant = task.is_attempt(&agent) && only.as_ref().is_none_or(|only| only.root == agent.handle);
        if is_meant && agent.place().is_some_and(|place| place.checkout.exists() && place.branch != delivered_branch) {
            due.push(agent.handle);
        }
    }
    if due.is_empty() {
        let id = &task.spec.id;
        bail!(Refused, "task {id} has no such attempt left to retire; `yog task compare {id}` shows them");
    }
    Ok(due)
}
