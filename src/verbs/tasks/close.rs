//! Close and Deliver, which start a task's gate job. [`crate::work::tasks::delivered`] takes over when that ends.

use crate::context::{Context, Lock};
use crate::lifecycle;
use crate::model::delivery::Delivery;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::job::Job;
use crate::model::limits::{TITLE_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::CloseTask;
use crate::model::progress::Event;
use crate::model::task::Assignment;
use crate::registry::find;
use crate::store::{jobs, tasks};
use crate::substrate::balls::Project;
use crate::verbs::agents::stop;
use crate::verbs::once;
use crate::work::gate::{self, NewGate};
use crate::work::tasks::{LoadedTask, claims};

pub fn close(cx: &Context, op: &mut Op, [task]: [&str; 1], options: CloseTask) -> Result<Job> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    begin(cx, op, task, Asked::Task, options)
}

/// Closes a task with the work of one of its attempts.
pub fn deliver(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: CloseTask) -> Result<Job> {
    let agent = find::by_handle(cx, find::for_action(cx, op, agent)?.root)?;
    let Some(Assignment { project, id, .. }) = &agent.assignment else {
        bail!(Refused, "agent {0} has no task; `yog merge {0}` delivers its work", agent.handle);
    };
    let task = LoadedTask::of(cx, project, id)?;
    begin(cx, op, task, Asked::Attempt(agent.handle), options)
}

/// Closes a task for its fleet, with no operator to review the work.
pub(super) fn for_fleet(cx: &Context, op: &mut Op, [task]: [&str; 1], options: CloseTask) -> Result<Job> {
    let task = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?;
    begin(cx, op, task, Asked::Fleet, options)
}

/// How a close was asked for: for the task, for one of its attempts, or by its fleet.
#[derive(Clone, Copy, PartialEq)]
enum Asked {
    Task,
    Attempt(Handle),
    Fleet,
}

/// Registers and starts the task's gate. A plain Close of a task whose gate runs already gets that job.
fn begin(cx: &Context, op: &mut Op, task: LoadedTask, asked: Asked, options: CloseTask) -> Result<Job> {
    let _task = cx.lock(Lock::Task(task.entry.handle));
    let task = task.reload(cx)?;
    let (job, is_own) = once::step(cx, op, "register", |step| {
        match task.running_job(cx)? {
            Some(other) if asked == Asked::Task => return step.keep((other.handle, false)),
            Some(other) => bail!(Refused, "task {} is being closed already, by job {}", task.spec.id, other.handle),
            None => {}
        }
        let delivery = plan(cx, step.op, &task, asked, &options)?;
        let gate = NewGate::check(cx, delivery, options.environment, options.allow_env)?;
        step.commit(|db, op| {
            let job = gate.register(cx, db, op)?;
            tasks::apply(db, task.entry.handle, Event::GateStarted(job))?;
            Ok((job, true))
        })
    })?;
    let job = cx.db.read(|db| jobs::get(db, job))?;
    if is_own {
        lifecycle::jobs::start(cx, &job)?;
    }
    op.job = Some(job.handle);
    op.unit = Some(job.run.unit.clone());
    op.agent = job.order.delivery().and_then(|delivery| delivery.agent);
    op.summary =
        format!("Began to close task {}, with job {} as its gate: {}", task.spec.id, job.handle, task.spec.title);
    Ok(job.record())
}

/// Checks that the task can be closed, and describes the delivery for the gate.
fn plan(cx: &Context, op: &Op, task: &LoadedTask, asked: Asked, options: &CloseTask) -> Result<Delivery> {
    let (id, project) = (&task.spec.id, &task.project);
    require_closable(task, options)?;
    let chosen = choose_agent(cx, task, asked, options.force)?;
    let agent = chosen.as_ref();
    if let Some(agent) = agent {
        stop::vacate(cx, op, agent, options.force)?;
    }

    let (main, target) = (project.checkout()?, task.target()?);
    let place = agent.and_then(Registration::place);
    let branch = place.and_then(|place| place.branch.clone()).unwrap_or_else(|| Project::branch(id));
    let worktree = place.map_or_else(|| project.worktree(id), |place| place.checkout.clone());
    let worktree = worktree.canonicalize().unwrap_or(worktree);
    // A subtask's target is a branch of this machine's, which nobody protects.
    let is_for_main = main.branch().as_ref() == Some(&target);
    let needs_review = main.tip(&branch).is_some() && is_for_main;
    let settings = cx.config().project(&cx.paths, &project.top);
    let mut about = vec![task.spec.body.clone()];
    if let Some(summary) = agent.and_then(|agent| gate::summary_of(cx, agent)) {
        about.push(summary);
    }
    Ok(Delivery {
        project: project.top.clone(),
        task: Some(id.clone()),
        title: task.spec.title.clone(),
        agent: agent.map(|agent| agent.handle),
        pull_request: settings.pull_request.filter(|_| needs_review),
        note: options.note.clone(),
        about,
        commands: settings.gate,
        copied: settings.copy,
        automatic: asked == Asked::Fleet,
        worktree,
        branch,
        target,
    })
}

/// Refuses a task that is closed, that is another's, or that has open subtasks.
fn require_closable(task: &LoadedTask, options: &CloseTask) -> Result<()> {
    let id = &task.spec.id;
    task.require_open()?;
    if let Some(note) = &options.note {
        require_text("note", note, TITLE_BYTES)?;
    }
    claims::require_claimant(task, options.actor.as_deref(), options.force)?;
    if let Some(subtask) = task.open_subtask() {
        bail!(Refused, "task {id} is blocked by the unresolved {subtask}; close that first");
    }
    Ok(())
}

/// Returns the agent whose work is to be delivered. A task that was worked on by hand has none.
fn choose_agent(cx: &Context, task: &LoadedTask, asked: Asked, force: bool) -> Result<Option<Registration>> {
    let id = &task.spec.id;
    let (attempts, own): (Vec<_>, Vec<_>) = task.at_work(cx)?.into_iter().partition(|agent| task.is_attempt(agent));
    let agent = match asked {
        Asked::Attempt(chosen) => {
            let retired = || {
                error!(Refused, "agent {chosen} no longer works on task {id}; `yog task compare {id}` shows who does")
            };
            Some(attempts.into_iter().chain(own).find(|agent| agent.handle == chosen).ok_or_else(retired)?)
        }
        _ if !attempts.is_empty() && own.is_empty() && !force => {
            bail!(
                Refused,
                "task {id} has attempts; see `yog task compare {id}`, and take one with `yog task deliver AGENT`"
            )
        }
        _ => own.into_iter().next(),
    };
    Ok(agent)
}
