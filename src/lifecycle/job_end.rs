//! The steps of a job's end. [`super::jobs::job_ended`] takes them in order.

use super::cause::{self, MemoryLimit};
use crate::config::process::boot_id;
use crate::context::Context;
use crate::job::content::Content;
use crate::job::protocol::{self, Report};
use crate::job::{confines, fold, output, sandbox};
use crate::model::block::Block;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::job::{End, EndReason, Entry, JobKind, Readings};
use crate::model::op::{Op, Origin, Verb};
use crate::model::policy::Confinement;
use crate::model::text::{command_line, size};
use crate::model::time::Usec;
use crate::store::agents;
use crate::systemd::Exit;
use crate::systemd::cgroup::Cgroup;

/// How much of each end of a job's output is searched for what the sandbox denied.
const SEARCHED_BYTES: u64 = 256 << 10;

/// What a unit's cgroup counted, and when that was read.
pub struct Measured {
    readings: Readings,
    at: Usec,
    cgroup: Option<Cgroup>,
}

impl Measured {
    pub fn now(cgroup: Option<Cgroup>) -> Self {
        Self { readings: cgroup.as_ref().map(Cgroup::readings).unwrap_or_default(), at: Usec::now(), cgroup }
    }
}

/// Works out how a job ended, and stores its output.
pub fn read(cx: &Context, job: &Entry, exit: &Exit, Measured { readings, at, cgroup }: Measured) -> End {
    let report = protocol::report(&cx.paths, job.handle);
    let limit_reached = cgroup.as_ref().filter(|_| matches!(exit, Exit::OutOfMemory)).and_then(memory_limit_reached);
    let seen = cause::Job { run: &job.run, killed_by: job.killed_by.as_deref(), report: &report, exit, limit_reached };
    let (reason, failure) = seen.reason(boot_id());
    let capture = output::capture(cx, job);
    let content = capture.as_ref().map_or(Vec::new().into(), |capture| capture.content(0));

    let mut notices = Vec::new();
    if let Some(dropped @ 1..) = capture.as_ref().map(|capture| capture.dropped()) {
        let (limit, dropped) = (size(job.order.capture_bytes), size(dropped));
        notices.push(format!(
            "the output passed the capture limit of {limit}; its start and end are kept, and {dropped} between them is not"
        ));
    }
    if report.left_processes && reason == EndReason::Exited {
        notices.push(
            "processes that it left in the background were ended with it; run a server as a job of its own, without &"
                .into(),
        );
    }
    if let Some(notice) = cgroup.and_then(|cgroup| process_limit_notice(&cgroup, &report, &content)) {
        notices.push(notice.into());
    }
    notices.extend(sandbox_notices(cx, job, &report, &content).unwrap_or_default());

    let (output, blob) = fold::store(&cx.paths, &cx.db, &content)
        .unwrap_or_else(|cause| (Block::Remark(format!("[the output is lost: {cause}]")), None));
    End {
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
    }
}

/// Returns the job's agent, unless it has none or that cannot be read. The job's end is recorded either way.
pub fn agent_of(cx: &Context, job: &Entry) -> Option<Registration> {
    let agent = job.agent?;
    cx.db.read(|db| agents::get(db, agent)).ok()?
}

fn memory_limit_reached(cgroup: &Cgroup) -> Option<MemoryLimit> {
    let reached = |cgroup: &Cgroup| cgroup.memory_limit().filter(|_| cgroup.ran_out_of_memory());
    reached(cgroup).map(MemoryLimit::OfJob).or_else(|| reached(&cgroup.parent()).map(MemoryLimit::OfTree))
}

fn process_limit_notice(cgroup: &Cgroup, report: &Report, output: &Content) -> Option<&'static str> {
    if cgroup.ran_out_of_processes() {
        return Some("it reached the limit on processes, which is limits.job.processes in config.yaml");
    }
    // Another job of the tree may be the one that reached it.
    let was_hit = || report.exit != Some(0) || mentions(output, "temporarily unavailable");
    if cgroup.parent().ran_out_of_processes() && was_hit() {
        return Some(
            "its agent's tree has reached the limit on processes, which is limits.agent.processes in config.yaml",
        );
    }
    None
}

/// Tidies up after the job, and says what its sandbox denied it.
fn sandbox_notices(cx: &Context, job: &Entry, report: &Report, output: &Content) -> Result<Vec<String>> {
    let has_failed = report.exit != Some(0);
    let (confines, tmp) = match (agent_of(cx, job), &job.order.kind) {
        (Some(agent), _) => (confines::of_agent(cx, &agent)?, cx.paths.tmp(agent.root)),
        (None, JobKind::Gate(delivery)) if has_failed => {
            (confines::of_directory(cx, &delivery.worktree, Some(&delivery.project))?, cx.paths.tmp(job.handle))
        }
        (None, _) => return Ok(Vec::new()),
    };
    if job.order.confinement == Confinement::Unconfined {
        return Ok(vec!["it ran outside the sandbox, with the operator's rights".into()]);
    }
    let mut notices = Vec::new();
    if sandbox::restore_links(&confines) {
        notices
            .push("it changed a file that tells git where its config and hooks are, and yog has put that back".into());
    }
    // A file tool that succeeds may only be showing the words of a denial.
    if output.len() == 0 || (job.order.is_for_tool() && !has_failed) {
        return Ok(notices);
    }
    let mut ends = output.read(0..SEARCHED_BYTES)?;
    ends.extend(output.read(output.len().saturating_sub(SEARCHED_BYTES).max(SEARCHED_BYTES)..u64::MAX)?);
    if let Some(met) = confines::met(cx, &confines, tmp, job.agent.is_some())? {
        notices.extend(met.notices(&job.order.command, &String::from_utf8_lossy(&ends), report.exit));
    }
    Ok(notices)
}

fn mentions(output: &Content, text: &str) -> bool {
    output.chunks(0).flatten().any(|chunk| memchr::memmem::find(&chunk, text.as_bytes()).is_some())
}

/// Writes the row of a job's end, unless it is a file tool's job that ended with nothing to remark on.
pub fn write_row(cx: &Context, job: &Entry, exit: &Exit, end: &End) -> Result<()> {
    let is_routine = job.order.is_for_tool() && end.reason == EndReason::Exited && end.notices.is_empty();
    // An exit hook or a driver that was killed may have got as far as the row.
    let may_have_row = !protocol::begin_ending(&cx.paths, job.handle) || matches!(exit, Exit::Unknown(_));
    if is_routine || (may_have_row && cx.log.has(job.exit_op, job.run.started)?) {
        return Ok(());
    }
    let mut op = Op::new(job.exit_op, Verb::JobExit, "systemd");
    op.set_job(job);
    if let Some(agent) = agent_of(cx, job) {
        op.origin = Origin::Conversation;
        op.workspace = Some(agent.workspace);
        op.task = agent.assignment.map(|assignment| assignment.id);
    }
    op.argv = vec![job.order.command.clone()];
    op.exit = end.exit;
    op.reason = Some(end.reason.to_string());
    op.readings = end.readings;
    op.duration_ms = end.readings.wall_usec.map(|usec| usec / 1000);
    op.stdout = Some(end.output.plain());
    op.blob = end.blob;
    op.truncated = end.blob.is_some();
    op.stderr = Some(Vec::from_iter(end.remarks()).join("; ")).filter(|remarks| !remarks.is_empty());
    let how = op.stderr.clone().unwrap_or_else(|| end.readings.to_string());
    op.summary =
        format!("Job {} exited with {} ({how}): {}", job.handle, end.exit, command_line(&job.order.command, 200));
    cx.record(op)
}
