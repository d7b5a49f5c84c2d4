//! Starts jobs, stops them, and records their ends.

use std::time::{Duration, Instant};

use super::drivers;
use super::job_end::{self, Measured};
use crate::context::{Context, units};
use crate::job::{output, protocol, retention, unit};
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::job::Entry;
use crate::store::jobs;
use crate::systemd::Exit;
use crate::systemd::cgroup::Cgroup;
use crate::work::{checkpoints, gate};

/// How long a unit has to end once it is told to.
pub(super) const STOP_TIME: Duration = Duration::from_secs(15);
/// A run that is being ended is not waited for longer than this to get its unit.
pub(super) const LATE_LAUNCH_TIME: Duration = Duration::from_secs(2);

/// Starts the unit of a registered run, unless it has one. If that fails, the run's end is recorded with the cause.
pub fn start(cx: &Context, job: &Entry) -> Result<()> {
    let has_unit = cx.paths.job_file(job.handle, "report").exists() && cx.systemd.exists(&job.run.unit)?;
    if has_unit || !is_running(cx, job)? {
        return Ok(());
    }
    let Err(cause) = unit::service(cx, job).and_then(|service| units::start(cx, &service)) else { return Ok(()) };
    job_ended(cx, job.handle, &job.run.unit, &Exit::Unknown(cause.message.clone()), None)?;
    // The exit hook may have been first, and it knows more.
    match cx.db.read(|db| jobs::get(db, job.handle))?.end.and_then(|end| end.failure) {
        Some(failure) => bail!(Failed, "job {} did not start: {failure}", job.handle),
        None => Err(cause),
    }
}

/// Whether this run of the job has yet to end.
fn is_running(cx: &Context, job: &Entry) -> Result<bool> {
    let now = cx.db.read(|db| jobs::get(db, job.handle))?;
    Ok(now.end.is_none() && now.run == job.run)
}

/// Ends a run that is [marked as killed](jobs::mark_killed), and returns once its end is recorded.
pub fn stop(cx: &Context, job: &Entry) -> Result<()> {
    let deadline = Instant::now() + STOP_TIME;
    // Its unit may be only just starting.
    while is_running(cx, job)? {
        if Instant::now() > deadline {
            bail!(Failed, "{0} did not stop in time; see `systemctl --user status {0}`", job.run.unit);
        }
        cx.systemd.stop(std::slice::from_ref(&job.run.unit))?;
        settle_if_vanished(cx, job, LATE_LAUNCH_TIME)?;
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Records the end of a run whose exit hook never ran.
pub fn settle_if_vanished(cx: &Context, job: &Entry, older_than: Duration) -> Result<()> {
    units::if_vanished(cx, &job.run, older_than, |exit| job_ended(cx, job.handle, &job.run.unit, exit, None))
}

/// Waits for a job's end as [`output::await_end`] does, and records an ordinary one itself.
///
/// systemd can take longer to start the exit hook than a short command takes to run. The hook then finds nothing to do.
pub fn await_end(cx: &Context, job: Entry, wait: Duration, is_stopped: impl Fn() -> bool) -> Result<Entry> {
    let cgroup = cx.systemd.cgroup(Some(&job.run.unit));
    // The report comes from inside the sandbox, so it counts only once every process there has gone.
    let is_over = |cgroup: &Cgroup| {
        let report = protocol::report(&cx.paths, job.handle);
        report.exit.is_some() && !report.terminated && cgroup.is_empty() && !cgroup.has_lost_a_process_to_memory()
    };
    let (began, has_ended) = (Instant::now(), || cgroup.as_ref().is_some_and(is_over));
    let waited = output::await_end(cx, job.clone(), wait, |_| is_stopped() || has_ended())?;
    if waited.end.is_none() && has_ended() {
        // After a failure the hook tries again.
        let _ = job_ended(cx, job.handle, &job.run.unit, &Exit::Code(0), cgroup);
    }
    let now = cx.db.read(|db| jobs::get(db, job.handle))?;
    output::await_end(cx, now, wait.saturating_sub(began.elapsed()), |_| is_stopped())
}

/// Records a job's end and delivers its result. A second call for the same unit does nothing.
///
/// It runs in the unit's exit hook, so it works with the server down.
pub fn job_ended(cx: &Context, job: Handle, unit: &str, exit: &Exit, cgroup: Option<Cgroup>) -> Result<()> {
    // The readings come first, so that they count as little as can be of the work below.
    let measured = Measured::now(cgroup);
    let _only_one = protocol::lock(&cx.paths, job);
    // A driver that has recorded the end of a file tool's job forgets that job at once.
    let job = cx.db.read(|db| jobs::find(db, job))?;
    let Some(job) = job.filter(|job| job.end.is_none() && job.run.unit == unit) else { return Ok(()) };
    let mut end = job_end::read(cx, &job, exit, measured);
    if let Some(next) = gate::job_ended(cx, &job, &mut end)
        && let Err(cause) = cx.db.read(|db| jobs::get(db, next)).and_then(|next| start(cx, &next))
    {
        end.fail(cause);
    }

    // The row comes before the end, so that whoever waits for the job finds it written.
    let recorded = job_end::write_row(cx, &job, exit, &end);
    cx.db.write(|db| jobs::end(db, &job, &end))?;
    protocol::remove_files(&cx.paths, job.handle);
    let pruned = if end.blob.is_some() { retention::prune(cx) } else { Ok(()) };
    let delivered = drivers::deliver_result(cx, job.handle);
    // The job of an agent that was stopped wakes no driver, whose end would take this checkpoint.
    if let Some(agent) = job_end::agent_of(cx, &job).filter(|agent| agent.run.is_none()) {
        checkpoints::after_work(cx, &agent, None);
    }
    delivered?;
    recorded?;
    pruned
}
