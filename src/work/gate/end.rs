//! What follows a gate job: its verdict, and then the pull request or the end of the task or the merge.

use super::{Outcome, Report, cut_short, record};
use crate::context::Context;
use crate::job::unit;
use crate::model::delivery::{Delivery, Ended, Findings, RefusalKind};
use crate::model::error::Result;
use crate::model::facts::Flag;
use crate::model::handle::Handle;
use crate::model::job::{End, EndReason, Entry, JobFailure, JobKind, Order};
use crate::model::op::{Origin, Verb};
use crate::model::policy::{Judge, Verdict};
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::store::{agents, private};
use crate::substrate::git::Checkout;
use crate::work::{merge, tasks};

/// Acts on the end of a gate or a pull request command. It runs in the job's exit hook before the end is recorded, so
/// whoever waits for the job finds the work delivered.
///
/// Returns the job that is to run next, which is registered and not yet started.
pub fn job_ended(cx: &Context, job: &Entry, end: &mut End) -> Option<Handle> {
    let delivery = job.order.delivery()?;
    let next = follow_up(cx, job, delivery, end).unwrap_or_else(|cause| {
        end.fail(cause);
        None
    });
    for file in ["operator", "gate"] {
        let _ = std::fs::remove_file(cx.paths.job_file(job.handle, file));
    }
    next
}

/// Does all that the job's end leads to, unless a later job has taken its place.
fn follow_up(cx: &Context, job: &Entry, delivery: &Delivery, end: &mut End) -> Result<Option<Handle>> {
    let Report { step, findings, squash, outcome } = Report::load(cx, job.handle);
    if let Some(step) = step {
        let tidied = cut_short::tidy(cx, step, squash, delivery);
        end.notices.extend(tidied.unwrap_or_else(|cause| vec![cause.message]));
    }
    let current = match &delivery.task {
        Some(task) => tasks::delivered::latest_job(cx, delivery, task)?,
        None => merge::latest_job(cx, delivery)?,
    };
    if current != Some(job.handle) {
        return Ok(None);
    }
    let is_gate = matches!(job.order.kind, JobKind::Gate(_));
    end.notices.extend(findings.notices.iter().cloned());
    end.notices.extend(findings.cautions.iter().map(|caution| format!("the work {caution}")));

    let ended = match (&outcome, &delivery.pull_request) {
        _ if end.exit != 0 => failure(job, delivery, end, outcome.as_ref().filter(|_| is_gate)),
        (_, Some(_)) if !is_gate => Ended::Proposed,
        (Some(Outcome::ReadyForPullRequest) | None, Some(command)) => {
            Ended::Continued(register_pull_request(cx, job, delivery, command, &findings)?)
        }
        _ => Ended::Landed,
    };
    if is_gate {
        let (verdict, reason) = match &ended {
            Ended::Failed { why, .. } => (Verdict::Refuse, why.clone()),
            _ => {
                let reason = what_ran(delivery, &findings, outcome.as_ref());
                end.notices.push(reason.clone());
                // The work is on the target, so its task must move on even without the record.
                if let Some(outcome) = &outcome
                    && let Err(cause) = record::keep(cx, job, delivery, &findings, outcome)
                {
                    end.notices.push(format!("the report will lack this delivery: {cause}"));
                }
                (Verdict::Pass, reason)
            }
        };
        record_verdict(cx, job, delivery, verdict, with_cautions(reason, &findings), outcome.as_ref())?;
    }
    if delivery.automatic
        && matches!(ended, Ended::Landed)
        && let Some(agent) = delivery.agent
    {
        flag_cautions(cx, agent, &findings)?;
    }
    match &ended {
        Ended::Failed { why, kind, .. } => end.failure = Some(JobFailure::Other(what_to_do(delivery, why, *kind))),
        Ended::Continued(next) => end.notices.push(format!("job {next} runs the project's pull_request command")),
        Ended::Proposed | Ended::Landed => {}
    }
    end.notices.extend(match &delivery.task {
        Some(task) => tasks::delivered::ended(cx, job, delivery, task, &ended)?,
        None => merge::ended(cx, job, delivery, &ended)?,
    });
    match ended {
        Ended::Continued(next) => Ok(Some(next)),
        _ => Ok(None),
    }
}

/// Describes a delivery whose job failed.
fn failure(job: &Entry, delivery: &Delivery, end: &End, outcome: Option<&Outcome>) -> Ended {
    let Delivery { project, branch, target, .. } = delivery;
    if let Some(Outcome::Refused(refusal)) = outcome {
        let first = refusal.telling_line().map(|line| format!(": {line}")).unwrap_or_default();
        let why = format!("{}{first}", refusal.why);
        return Ended::Failed { why, kind: Some(refusal.kind), lines: refusal.lines.clone(), may_pass: false };
    }
    // The checkout's files may still be older than its branch, which another run of the gate fixes.
    let has_landed = matches!(job.order.kind, JobKind::Gate(_))
        && Checkout::at(project).is_ok_and(|main| main.has_squashed(target, branch));
    let why = match &end.failure {
        _ if has_landed => {
            let again = delivery.command_to_repeat();
            format!("job {} was cut short, but the work is on {target} already; `{again}` finishes that", job.handle)
        }
        Some(failure) => format!("job {} failed: {failure}", job.handle),
        None => {
            let output = end.output.plain();
            let last_line = output.lines().last().unwrap_or("it printed nothing");
            format!("job {} failed: {}", job.handle, one_line(last_line, 400))
        }
    };
    Ended::Failed { why, kind: None, lines: Vec::new(), may_pass: has_landed || end.reason != EndReason::Killed }
}

/// Returns the failure as the operator reads it, with the next step if there is one to take.
fn what_to_do(delivery: &Delivery, why: &str, kind: Option<RefusalKind>) -> String {
    let (owner, verb) = (delivery.owner(), if delivery.task.is_some() { "closed" } else { "merged" });
    let mut text = format!("{owner} is not {verb}: {why}");
    if matches!(kind, Some(RefusalKind::Gate | RefusalKind::Conflict)) && !delivery.automatic {
        let or_agent = delivery.agent.map(|agent| format!(", or with `yog message {agent} TEXT`"));
        text +=
            &format!(". Fix that in {}{}, and try again", delivery.worktree.display(), or_agent.unwrap_or_default());
    }
    text
}

/// Says which checks ran, as the reason of a verdict that lets work through.
fn what_ran(delivery: &Delivery, findings: &Findings, outcome: Option<&Outcome>) -> String {
    match (outcome, &findings.passed[..]) {
        (Some(Outcome::Nothing), _) => "there was no work, so nothing was checked".into(),
        (Some(Outcome::AlreadyThere), _) => format!("{} had the work already, so no check ran", delivery.target),
        (_, []) => format!(
            "nothing was checked: there is no pre-commit hook, and config.yaml has no `projects.PATH.gate` for {}",
            delivery.project.display()
        ),
        (_, passed) => format!("the work passed {}", passed.join(" and ")),
    }
}

fn with_cautions(reason: String, findings: &Findings) -> String {
    findings.cautions.iter().fold(reason, |reason, caution| format!("{reason}; the work {caution}"))
}

fn record_verdict(
    cx: &Context,
    job: &Entry,
    delivery: &Delivery,
    verdict: Verdict,
    reason: String,
    outcome: Option<&Outcome>,
) -> Result<()> {
    let mut op = cx.new_op(Verb::Verdict, format!("job {}", job.handle))?;
    op.task = delivery.task.clone();
    op.cwd = Some(delivery.project.clone());
    op.agent = delivery.agent;
    op.job = Some(job.handle);
    op.context = job.order.context.clone();
    if delivery.task.is_some() {
        op.origin = Origin::Balls;
    }
    op.stdout = match outcome {
        Some(Outcome::Delivered { commit }) => Some(format!("Delivered to {} as {commit}", delivery.target)),
        Some(Outcome::Refused(refusal)) if !refusal.lines.is_empty() => Some(refusal.lines.join("\n")),
        _ => None,
    };
    op.summary = format!("The gate verdict on {} is {verdict}: {reason}", delivery.owner());
    op.judge = Some(Judge::Gate);
    op.verdict = Some(verdict);
    op.reason = Some(reason);
    cx.record(op)
}

/// Flags an agent whose delivered work weakens its own checks, since nobody has reviewed what a fleet delivers.
fn flag_cautions(cx: &Context, agent: Handle, findings: &Findings) -> Result<()> {
    if findings.cautions.is_empty() {
        return Ok(());
    }
    let reason = format!("its work was delivered, and it {}", findings.cautions.join(", and "));
    cx.db.write(|db| agents::set_flag(db, agent, &Flag { reason, at: Usec::now() }))
}

/// Registers the pull request command as the operator's own job, with all of their environment and no sandbox.
fn register_pull_request(
    cx: &Context,
    gate: &Entry,
    delivery: &Delivery,
    command: &str,
    findings: &Findings,
) -> Result<Handle> {
    let operators = private::kept_environment(&cx.paths.job_file(gate.handle, "operator")).unwrap_or_default();
    let mut environment = operators.without_editor();
    let about = [
        ("TASK", delivery.task.as_ref().map_or("", |task| task.as_str())),
        ("AGENT_HANDLE", delivery.agent.as_ref().map_or("", Handle::as_str)),
        ("TITLE", &delivery.title),
        ("BODY", findings.message.split_once("\n\n").map_or("", |(_, body)| body.trim_end())),
        ("BRANCH", &delivery.branch),
        ("TARGET", &delivery.target),
    ];
    environment.0.extend(about.map(|(name, value)| (format!("YOG_{name}"), value.replace('\0', ""))));
    let kind = JobKind::PullRequest(delivery.clone().into());
    let order = Order {
        kind,
        context: gate.order.context.clone(),
        ..unit::order(cx, command, delivery.worktree.clone(), None)?
    };
    let job = unit::register(cx, gate.exit_op.as_str(), None, &order)?;
    private::keep_environment(&cx.paths.job_file(job.handle, "environment"), &environment)?;
    Ok(job.handle)
}
