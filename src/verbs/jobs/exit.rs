//! The end of a job: its output, its readings, its row, and word to its agent.

use std::time::Duration;

use super::{concern, read};
use crate::config::process::boot_id;
use crate::job::fold;
use crate::job::protocol::{self, Report};
use crate::model::agent::StopReason;
use crate::model::block::Block;
use crate::model::error::Result;
use crate::model::facts::Ending;
use crate::model::handle::Handle;
use crate::model::job::{End, EndReason, Entry, Errand, Reader, Readings, STOPPED_FROM_OUTSIDE};
use crate::model::op::{Op, Origin, Verb};
use crate::model::status::Status;
use crate::model::text::{one_line, size};
use crate::model::time::Usec;
use crate::store::clock;
use crate::store::{agents, blobs, jobs};
use crate::substrate::litany::inbox::Letter;
use crate::systemd::Exit;
use crate::systemd::cgroup::Cgroup;
use crate::systemd::sandbox::{SETUP_FAILED, TURN_OFF};
use crate::verbs::policy::sandbox;
use crate::verbs::{Context, launch, mail, survey};

/// What programs say when the sandbox denies them a write. git has its own words for some.
const DENIALS: [&str; 4] =
    ["ead-only file system", "Cannot save the current status", "could not write config file", "cannot lock ref"];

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
        notices.extend(DENIALS.into_iter().any(mentions).then(|| sandbox::denied_write(cx, &agent).ok()).flatten());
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

    if let Errand::Gate(delivery) = &job.order.errand {
        crate::verbs::tasks::close::confines(cx, delivery).iter().for_each(crate::job::sandbox::remove_planted_files);
        let _ = std::fs::remove_dir_all(cx.paths.tmp(job.handle));
    }
    crate::verbs::tasks::gate::job_ended(cx, &job, &mut end);
    // The row comes first, so that whoever waits for the job finds it written.
    let is_repeat = matches!(exit, Exit::Unknown(_)) && cx.log.has(job.exit_op, job.run.started)?;
    let is_routine = job.order.is_for_tool() && end.reason == EndReason::Exited && end.notices.is_empty();
    let recorded = if is_repeat || is_routine { Ok(()) } else { cx.record(row(cx, &job, &end)) };
    cx.db.write(|db| jobs::end(db, &job, &end))?;
    protocol::remove_files(&cx.paths, job.handle);
    let pruned = if blob.is_some() { prune(cx) } else { Ok(()) };
    deliver(cx, job.handle).and(recorded).and(pruned)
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
        (Exit::SlowToStop, ..) => (EndReason::Crash, STOPPED_FROM_OUTSIDE.into()),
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

/// Puts the result in the agent's inbox, if the job has ended and nobody has read it.
pub fn deliver(cx: &Context, job: Handle) -> Result<()> {
    let job = cx.db.read(|db| jobs::get(db, job))?;
    let (Some(Reader::Inbox), Some(end), Some(agent)) = (job.reader, &job.end, job.agent) else { return Ok(()) };
    if let Some(agent) = cx.db.read(|db| agents::get(db, agent))?
        && let Some(id) = &agent.id
    {
        // An agent replies to whoever wrote last, and a child must go on replying to its parent.
        let sender = id.parent().unwrap_or_else(|| id.clone());
        let heading = Block::Remark(format!("Job {} has ended: {}\n", job.handle, one_line(&job.order.command, 200)));
        let (text, name) =
            (Block::Group(vec![heading, end.blocks(job.handle)]).for_model(), format!("job-{}", job.handle));
        let letter = Letter { sender: sender.as_str(), sender_name: Some(&name), died_at: None, text: &text };
        mail::post(cx, &agent, job.exit_op.as_str(), &letter)?;
        let went_down = end.reason == EndReason::Reboot || end.failure.as_deref() == Some(STOPPED_FROM_OUTSIDE);
        match agent.run.is_none().then(|| survey::status_at_rest(cx, &agent)) {
            // Waking an agent that failed would repeat its model call, and only the operator may ask for that.
            Some(Status::Stopped { .. }) => mail::leave(cx, &agent)?,
            // Its wait for the job was work too, and goes on with `yog resume`.
            Some(Status::Finished) if went_down => {
                let failure = Some(format!("job {}, which it waited for, was stopped from outside yog", job.handle));
                let (position, boot) = (survey::summary(cx, &agent).position, Some(job.run.boot.clone()));
                let ending = Ending { reason: StopReason::Crash, failure, position, at: Usec::now(), boot };
                cx.db.write(|db| agents::set_ending(db, agent.handle, Some(&ending)))?;
                mail::leave(cx, &agent)?;
            }
            _ => mail::flush(cx, agent.handle)?,
        }
    }
    cx.db.write(
        |db| if jobs::get(db, job.handle)?.run == job.run { jobs::set_reader(db, job.handle, None) } else { Ok(()) },
    )
}

/// A tool call that was waiting for a job went with its driver, so the result goes to the inbox after all.
pub fn detach_all(cx: &Context, agent: Handle) -> Result<()> {
    for job in
        cx.db.read(|db| jobs::unread(db, Some(agent)))?.into_iter().filter(|job| job.reader == Some(Reader::Call))
    {
        cx.db.write(|db| jobs::set_reader(db, job.handle, Some(Reader::Inbox)))?;
        deliver(cx, job.handle)?;
    }
    Ok(())
}

/// Records the end of a run whose exit hook never ran: after a reboot, or when its launcher was killed.
pub fn settle_if_vanished(cx: &Context, job: &Entry, older_than: Duration) -> Result<()> {
    launch::if_vanished(cx, &job.run, older_than, |exit| job_ended(cx, job.handle, &job.run.unit, exit, None))
}

/// Finishes the deliveries that a crash cut short.
pub fn recover(cx: &Context) -> Result<()> {
    cx.db.read(|db| jobs::unread(db, None))?.iter().map(|job| deliver(cx, job.handle)).fold(Ok(()), Result::and)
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
