//! What follows a task's gate job: its verdict, and then the close in balls or the pull request.

use super::{Subject, actor, attempts, bl, claims, report};
use crate::model::error::{Error, Result, error};
use crate::model::handle::Handle;
use crate::model::job::{End, EndReason, Entry, Errand, Order};
use crate::model::op::{Origin, Verb};
use crate::model::policy::{Judge, Verdict};
use crate::model::task::{Delivery, Setback, Stage};
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::store::private;
use crate::store::{jobs, tasks};
use crate::substrate::balls::command::Line;
use crate::substrate::balls::{Project, deliver};
use crate::verbs::jobs::run;
use crate::verbs::{Context, worktree};

/// Runs in the job's exit hook before its end is recorded, so whoever waits for the job finds the task closed.
pub fn job_ended(cx: &Context, job: &Entry, end: &mut End) {
    let Some(delivery) = job.order.delivery() else { return };
    if let Err(cause) = follow_up(cx, job, delivery, end) {
        (end.exit, end.failure) = (end.exit.max(1), Some(cause.message));
    }
    let _ = std::fs::remove_file(cx.paths.job_file(job.handle, "operator"));
}

fn follow_up(cx: &Context, job: &Entry, delivery: &Delivery, end: &mut End) -> Result<()> {
    let task = Subject::of(cx, &delivery.project, &delivery.task)?;
    if task.entry.progress.job != Some(job.handle) {
        return Ok(());
    }
    let is_gate = matches!(job.order.errand, Errand::Gate(_));
    let setback = Setback::of_status(end.exit).filter(|_| is_gate && end.reason == EndReason::Exited);
    // The checkout may still lag behind its branch, which another run of the gate mends.
    let has_landed = is_gate && end.exit != 0 && setback.is_none() && deliver::has_landed(delivery);
    let why = (end.exit != 0).then(|| match (setback, &end.failure) {
        (Some(setback), _) => setback.why(&delivery.target),
        _ if has_landed => format!(
            "job {} was cut short, but the work is on {} already; closing again finishes that",
            job.handle, delivery.target
        ),
        (None, Some(failure)) => format!("job {} failed: {failure}", job.handle),
        (None, None) => format!("job {} failed: {}", job.handle, last_words(end)),
    });
    if is_gate {
        record_verdict(cx, job, &task, delivery, why.as_deref())?;
    }
    if let Some(why) = why {
        let remedy = match setback {
            Some(Setback::Gate | Setback::Conflict) if !delivery.automatic => {
                let or_agent = delivery.agent.map(|agent| format!(", or with `yog message {agent} TEXT`"));
                format!(". Mend that in {}{}, and try again", delivery.worktree.display(), or_agent.unwrap_or_default())
            }
            _ => String::new(),
        };
        end.failure = Some(format!("task {} is not closed: {why}{remedy}", delivery.task));
        let (at, patience) = (Usec::now(), cx.config().fleet.patience());
        return task.advance(cx, |progress| match setback {
            Some(Setback::Gate | Setback::Conflict) => progress.stage = Stage::Returned { at, why },
            None if delivery.automatic && (has_landed || end.reason != EndReason::Killed) => {
                progress.fail(&why, patience, at)
            }
            Some(Setback::Empty) | None => progress.stage = Stage::Stuck { at, why },
        });
    }
    let branch = delivery.branch.clone();
    match &delivery.pull_request {
        Some(command) if is_gate => {
            let next = start_pull_request(cx, job, &task, delivery, command)?;
            end.notices.push(format!("job {next} runs the project's pull_request command"));
        }
        Some(_) => {
            end.notices
                .push(format!("task {} closes once {} here has the work of {branch}", delivery.task, delivery.target));
            task.advance(cx, |progress| progress.stage = Stage::Proposed { at: Usec::now(), branch })?;
        }
        None => {
            task.advance(cx, |progress| progress.stage = Stage::Landed { branch })?;
            end.notices.extend(seal(cx, &task.entry, &format!("job {}", job.handle))?);
        }
    }
    Ok(())
}

fn last_words(end: &End) -> String {
    one_line(end.output.plain().lines().last().unwrap_or("it printed nothing"), 400)
}

fn record_verdict(cx: &Context, job: &Entry, task: &Subject, delivery: &Delivery, why: Option<&str>) -> Result<()> {
    let mut op = cx.new_op(Verb::Verdict, format!("job {}", job.handle))?;
    task.concern(&mut op);
    let (verdict, reason) =
        why.map_or((Verdict::Pass, "the work passed the repository's gate"), |why| (Verdict::Refuse, why));
    (op.origin, op.agent, op.job) = (Origin::Balls, delivery.agent, Some(job.handle));
    (op.judge, op.verdict, op.reason) = (Some(Judge::Gate), Some(verdict), Some(reason.into()));
    op.summary = format!("The gate verdict on task {} is {verdict}: {reason}", delivery.task);
    cx.record(op)
}

/// As the operator's own job, with all of their environment and no sandbox.
fn start_pull_request(
    cx: &Context,
    gate: &Entry,
    task: &Subject,
    delivery: &Delivery,
    command: &str,
) -> Result<Handle> {
    let mut environment = private::kept_environment(&cx.paths.job_file(gate.handle, "operator")).unwrap_or_default();
    let about = [
        ("TASK", delivery.task.as_str()),
        ("TITLE", &delivery.title),
        ("BRANCH", &delivery.branch),
        ("TARGET", &delivery.target),
    ];
    environment.0.extend(about.map(|(name, value)| (format!("YOG_{name}"), value.replace('\0', ""))));
    let order = Order {
        errand: Errand::PullRequest(delivery.clone().into()),
        ..run::order(cx, command, delivery.worktree.clone(), None)?
    };
    let job = cx.db.write(|db| {
        let job = jobs::insert(db, gate.exit_op.as_str(), None, &order)?;
        private::keep_environment(&cx.paths.job_file(job.handle, "environment"), &environment)?;
        tasks::advance(db, task.entry.handle, |progress| progress.job = Some(job.handle)).map(|_| job)
    })?;
    run::start_unit(cx, &job).map(|()| job.handle)
}

/// Closes a task in balls once its work is on the target, and returns what the operator should know.
pub fn seal(cx: &Context, entry: &tasks::Entry, client: &str) -> Result<Vec<String>> {
    let (task, turn) = Subject::of(cx, &entry.project, &entry.id)?.in_turn(cx)?;
    let (Stage::Landed { branch } | Stage::Proposed { branch, .. }) = &task.entry.progress.stage else {
        return Ok(Vec::new());
    };
    let (id, mut op) = (&task.ball.id, cx.new_op(Verb::TaskSeal, client)?);
    task.concern(&mut op);
    let mut close = || {
        let (mut notices, mut agents) = (Vec::new(), task.at_work(cx)?);
        let chosen = agents
            .extract_if(.., |agent| {
                agent.setup.as_ref().is_some_and(|setup| setup.place.branch.as_ref() == Some(branch))
            })
            .next();
        op.agent = chosen.as_ref().map(|agent| agent.handle);
        if let Some(attempt) = chosen.filter(|agent| attempts::is_attempt(&task, agent)) {
            notices.extend(attempts::discard(&task, &attempt)?);
        }
        // With no branch left, `bl close` has nothing to deliver, and so runs no hook outside the sandbox.
        notices.extend(worktree::discard(
            &task.project.checkout()?,
            &task.project.worktree(id),
            &Project::branch(id),
            &task.target()?,
        )?);
        if !task.ball.closed {
            let claimant = task.ball.claimant.clone().map_or_else(|| actor(None), Ok)?;
            notices.extend(report(&mut op, bl(cx, &turn, &Line::by("close", &claimant).on(&[id.as_str()]))?));
        }
        if agents.iter().any(|agent| attempts::is_attempt(&task, agent)) {
            notices.push(format!("`yog task retire {id}` clears the other attempts"));
        }
        claims::settle(cx, &task).map(|()| notices)
    };
    let closed = close().map_err(|cause: Error| {
        error!(Failed, "the work of task {id} is delivered, and yog will try again to close it: {cause}")
    });
    match &closed {
        Ok(notices) => {
            op.summary = [vec![format!("Closed task {id}: {}", task.ball.title)], notices.clone()].concat().join("; ")
        }
        Err(cause) => op.fail(cause),
    }
    cx.record(op).and(closed)
}

/// Whether the target has the work that a pull request was made of.
pub fn is_merged(cx: &Context, entry: &tasks::Entry, branch: &str) -> Result<bool> {
    let task = Subject::of(cx, &entry.project, &entry.id)?;
    let main = task.project.checkout()?;
    // The checkout may be on the work's own branch, or on one made from it, to try it out.
    let target = entry.progress.job.and_then(|job| {
        cx.db.read(|db| jobs::find(db, job)).ok()??.order.delivery().map(|delivery| delivery.target.clone())
    });
    Ok(main.contains(&target.map_or_else(|| task.target(), Ok)?, branch))
}
