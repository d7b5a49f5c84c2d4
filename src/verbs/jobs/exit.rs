//! The end of a job: its output, its readings, its row, and word to its agent.

use std::time::Duration;

use super::{concern, read};
use crate::config::process::boot_id;
use crate::job::fold;
use crate::job::protocol::{self, Report};
use crate::model::block::Block;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::job::{End, EndReason, Entry, Readings, STOPPED_FROM_OUTSIDE};
use crate::model::op::{Op, Origin, Verb};
use crate::model::text::{one_line, size};
use crate::model::time::Usec;
use crate::store::clock;
use crate::store::{agents, blobs, jobs};
use crate::systemd::Exit;
use crate::systemd::cgroup::Cgroup;
use crate::systemd::sandbox::{SETUP_FAILED, TURN_OFF};
use crate::verbs::policy::sandbox;
use crate::verbs::{Context, checkpoints, gate, launch};

/// What programs say when the sandbox denies them a write. git has its own words for some.
const DENIALS: [&str; 3] = ["ead-only file system", "could not write config file", REF_DENIAL];
const REF_DENIAL: &str = "cannot lock ref";

/// Runs in the unit's exit hook, so it works with the server down. A second call for the same unit does nothing.
pub fn job_ended(cx: &Context, job: Handle, unit: &str, exit: &Exit, cgroup: Option<Cgroup>) -> Result<()> {
    // First, so that they count as little as can be of the work below.
    let (readings, at) = (cgroup.as_ref().map(Cgroup::readings).unwrap_or_default(), Usec::now());
    let job = cx.db.read(|db| jobs::get(db, job))?;
    if job.end.is_some() || job.run.unit != unit {
        return Ok(());
    }
    let report = protocol::report(&cx.paths, job.handle);
    let (reason, failure) = cause(&job, exit, &report, cgroup.as_ref());
    let capture = read::capture(cx, &job);
    let mut notices = Vec::new();
    if let Some(dropped @ 1..) = capture.as_ref().map(|capture| capture.dropped()) {
        let limit = size(job.order.capture_bytes);
        notices.push(format!(
            "the output passed the capture limit of {limit}; its start and end are kept, and {} between them is not",
            size(dropped)
        ));
    }
    if report.left_processes && reason == EndReason::Exited {
        notices.push(
            "processes that it left in the background were ended with it; run a server as a job of its own, without &"
                .into(),
        );
    }
    let content = capture.as_ref().map_or(Vec::new().into(), |capture| capture.content(0));
    let mentions =
        |text: &str| content.chunks(0).flatten().any(|chunk| memchr::memmem::find(&chunk, text.as_bytes()).is_some());
    if cgroup.as_ref().is_some_and(Cgroup::ran_out_of_processes) {
        notices.push("it reached the limit on processes, which is limits.job.processes in config.yaml".into());
    } else if cgroup.as_ref().is_some_and(|own| own.parent().ran_out_of_processes())
        && (report.exit != Some(0) || mentions("temporarily unavailable"))
    {
        notices.push(
            "its agent's tree has reached the limit on processes, which is limits.agent.processes in config.yaml"
                .into(),
        );
    }
    if let Some(agent) = job
        .agent
        .and_then(|agent| cx.db.read(|db| agents::get(db, agent)).ok()?)
        .filter(|_| cx.config().sandbox.enabled.0)
    {
        sandbox::confines(cx, &agent).iter().for_each(crate::job::sandbox::remove_planted_files);
        // A file tool that succeeds may only be showing such words.
        let may_be_denied = !job.order.is_for_tool() || report.exit != Some(0);
        if may_be_denied && DENIALS.into_iter().any(mentions) {
            let of_ref = sandbox::denied_ref(cx, &agent).ok().flatten().filter(|_| mentions(REF_DENIAL));
            notices.extend(of_ref.or_else(|| sandbox::denied_write(cx, &agent).ok()));
        }
    }
    let (output, blob) = fold::store(&cx.paths, &cx.db, &content)
        .unwrap_or_else(|cause| (Block::Remark(format!("[the output is lost: {cause}]")), None));
    let mut end = End {
        at,
        exit: if reason == EndReason::Oom { exit.status() } else { report.exit.unwrap_or(exit.status().max(1)) },
        reason,
        failure,
        notices,
        readings: Readings { wall_usec: Some(at.since(job.run.started).as_micros() as u64), ..readings },
        output,
        blob,
        output_bytes: capture.map_or(0, |capture| capture.total),
        screen: report.screen,
    };

    gate::job_ended(cx, &job, &mut end);
    // The row comes first, so that whoever waits for the job finds it written.
    let is_repeat = matches!(exit, Exit::Unknown(_)) && cx.log.has(job.exit_op, job.run.started)?;
    let is_routine = job.order.is_for_tool() && end.reason == EndReason::Exited && end.notices.is_empty();
    let recorded = if is_repeat || is_routine { Ok(()) } else { cx.record(row(cx, &job, &end)) };
    cx.db.write(|db| jobs::end(db, &job, &end))?;
    protocol::remove_files(&cx.paths, job.handle);
    let pruned = if blob.is_some() { prune(cx) } else { Ok(()) };
    let delivered = super::results::deliver(cx, job.handle);
    // The job of an agent that was stopped wakes no driver, whose end would take this checkpoint.
    let owner = job.agent.and_then(|agent| cx.db.read(|db| agents::get(db, agent)).ok()?);
    if let Some(agent) = owner.filter(|agent| agent.run.is_none()) {
        checkpoints::after_work(cx, &agent, None);
    }
    delivered.and(recorded).and(pruned)
}

fn cause(job: &Entry, exit: &Exit, report: &Report, cgroup: Option<&Cgroup>) -> (EndReason, Option<String>) {
    let (reason, failure) = match (exit, &job.killed_by, report.exit) {
        _ if job.run.boot != boot_id() => (EndReason::Reboot, "the machine went down while it ran".into()),
        (Exit::OutOfMemory, ..) => {
            let reached = |cgroup: &Cgroup| cgroup.memory_limit().filter(|_| cgroup.ran_out_of_memory()).map(size);
            let own = cgroup
                .and_then(reached)
                .map(|limit| format!("a job's limit is {limit}, which is limits.job.memory in config.yaml"));
            let trees = || {
                reached(&cgroup?.parent()).map(|limit| {
                    format!("its agent's tree has a limit of {limit}, which is limits.agent.memory in config.yaml")
                })
            };
            (
                EndReason::Oom,
                format!(
                    "it ran out of memory and was killed; {}",
                    own.or_else(trees).unwrap_or("the whole machine was short of it".into())
                ),
            )
        }
        (_, _, Some(_)) if !report.terminated => return (EndReason::Exited, report.failure.clone()),
        (_, Some(by), _) => (EndReason::Killed, format!("it was ended by {by}")),
        _ if report.terminated => (EndReason::Crash, STOPPED_FROM_OUTSIDE.into()),
        (Exit::Stopped { .. }, ..) => (EndReason::Crash, STOPPED_FROM_OUTSIDE.into()),
        (Exit::Signal(signal), ..) => (EndReason::Crash, format!("its host was killed by SIG{signal}")),
        (Exit::Unknown(cause), ..) => (EndReason::Crash, cause.clone()),
        (Exit::Code(code), ..) if SETUP_FAILED.contains(code) => (
            EndReason::Crash,
            format!("it was not run, because systemd could not set up the sandbox (status {code}); {TURN_OFF}"),
        ),
        (Exit::Code(code), ..) => {
            let silent = || format!("its host exited with status {code}; see `journalctl --user -u {}`", job.run.unit);
            (EndReason::Crash, report.failure.clone().unwrap_or_else(silent))
        }
    };
    (reason, Some(failure))
}

fn row(cx: &Context, job: &Entry, end: &End) -> Op {
    let mut op = Op::new(job.exit_op, Verb::JobExit, "systemd");
    concern(&mut op, job);
    if let Some(agent) = job.agent.and_then(|agent| cx.db.read(|db| agents::get(db, agent)).ok()?) {
        (op.workspace, op.origin) = (Some(agent.workspace), Origin::Conversation);
        op.task = agent.assignment.map(|assignment| assignment.id);
    }
    (op.argv, op.stdout) = (vec![job.order.command.clone()], Some(end.output.plain()));
    (op.exit, op.reason, op.blob, op.readings) = (end.exit, Some(end.reason.to_string()), end.blob, end.readings);
    op.truncated = end.blob.is_some();
    op.duration_ms = end.readings.wall_usec.map(|usec| usec / 1000);
    let remarks = Vec::from_iter(end.failure.iter().chain(&end.notices).map(String::as_str)).join("; ");
    op.stderr = Some(remarks.clone()).filter(|remarks| !remarks.is_empty());
    let how = op.stderr.clone().unwrap_or_else(|| end.readings.to_string());
    op.summary = format!("Job {} exited with {} ({how}): {}", job.handle, end.exit, one_line(&job.order.command, 200));
    op
}

/// Records the end of a run whose exit hook never ran: after a reboot, or when its launcher was killed.
pub fn settle_if_vanished(cx: &Context, job: &Entry, older_than: Duration) -> Result<()> {
    launch::if_vanished(cx, &job.run, older_than, |exit| job_ended(cx, job.handle, &job.run.unit, exit, None))
}

/// Removes the finished jobs and the blobs that are past their retention.
pub fn prune(cx: &Context) -> Result<()> {
    let config = cx.config().jobs;
    let forgotten = cx.db.write(|db| {
        let old = clock::trusted_now(db)?.before(config.keep.0);
        blobs::prune(&cx.paths, db, old, config.keep_size.0).and_then(|()| jobs::forget_before(db, old))
    })?;
    for job in forgotten {
        let _ = std::fs::remove_file(cx.paths.job_file(job, "environment"));
    }
    Ok(())
}
