//! Finds the jobs that agents have left running, such as development servers, so that their turns can end.
//!
//! An agent may end its turn to wait for a build. A server never ends, and only what it does tells the two apart.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Server;
use crate::job::output;
use crate::model::error::{Result, for_each};
use crate::model::job::{AWAIT_JOBS, Entry};
use crate::model::op::Verb;
use crate::model::text::command_line;
use crate::model::time::span;
use crate::registry::find;
use crate::store::{jobs, requests};
use crate::systemd::cgroup::Cgroup;
use crate::verbs::action::rows;
use crate::work::checkpoints;

/// How often the awaited jobs are looked at, while there are any.
const PACE: Duration = Duration::from_secs(2);
/// A job that uses less of one core than this is idle. A server that polls its files for changes uses some.
const IDLE_SHARE: f64 = 0.1;

/// What one run of a job has done since its agent began to wait for it.
struct Watched {
    cgroup: Cgroup,
    looked: Instant,
    cpu_usec: u64,
    output_bytes: u64,
    last_work: Instant,
    last_output: Instant,
}

impl Watched {
    fn new(cgroup: Cgroup) -> Self {
        let now = Instant::now();
        let cpu_usec = cgroup.readings().cpu_usec.unwrap_or(0);
        Self { cgroup, looked: now, cpu_usec, output_bytes: 0, last_work: now, last_output: now }
    }

    fn look(&mut self, output_bytes: u64) {
        let (now, cpu_usec) = (Instant::now(), self.cgroup.readings().cpu_usec.unwrap_or(0));
        if Duration::from_micros(cpu_usec.saturating_sub(self.cpu_usec)) > (now - self.looked).mul_f64(IDLE_SHARE) {
            self.last_work = now;
        }
        if output_bytes != self.output_bytes {
            self.last_output = now;
        }
        (self.looked, self.cpu_usec, self.output_bytes) = (now, cpu_usec, output_bytes);
    }

    /// Says why the job is taken to have been left running, if it is.
    fn why_left(&self, server_after: Duration, idle_after: Duration) -> Option<String> {
        let (calm, silent) = (self.last_work.elapsed(), self.last_work.max(self.last_output).elapsed());
        if silent >= idle_after {
            return Some(format!("it has been idle for {}", span(idle_after)));
        }
        // Some servers keep printing.
        ((silent >= server_after || calm >= idle_after) && self.cgroup.listens())
            .then(|| "it listens on a port, and is idle".to_owned())
    }
}

impl Server {
    /// The thread that watches awaited jobs. While there are none, it sleeps with no timer.
    pub(super) fn find_left_jobs(&self) {
        let mut watched = HashMap::new();
        loop {
            let looked = self.look_at_jobs(&mut watched);
            if looked.inspect_err(|cause| log::warn!("Could not look at the awaited jobs: {cause}")) == Ok(false) {
                self.awaited_jobs.wait(None);
            }
            std::thread::sleep(PACE.min(self.cx.config().jobs.server_after.0 / 2).max(PACE / 20));
        }
    }

    /// Says whether any job is awaited.
    fn look_at_jobs(&self, watched: &mut HashMap<String, Watched>) -> Result<bool> {
        let cx = &self.cx;
        let mut awaited = cx.db.read(jobs::awaited)?;
        awaited.retain(|job| self.only_waits(job));
        watched.retain(|unit, _| awaited.iter().any(|job| job.run.unit == *unit));
        let config = cx.config().jobs;
        for_each(&awaited, |job| {
            let Some(own) = watched.get_mut(&job.run.unit) else {
                let cgroup = cx.systemd.cgroup(Some(&job.run.unit));
                watched.extend(cgroup.map(|cgroup| (job.run.unit.clone(), Watched::new(cgroup))));
                return Ok(());
            };
            own.look(output::capture(cx, job).map_or(0, |capture| capture.total));
            own.why_left(config.server_after.0, config.idle_after.0).map_or(Ok(()), |why| self.leave(job, &why))
        })?;
        Ok(!awaited.is_empty())
    }

    /// Whether the job's agent has ended its turn, or would have if it were no child.
    fn only_waits(&self, job: &Entry) -> bool {
        let view = self.view();
        job.agent.and_then(|agent| view.entry(agent)).is_some_and(|entry| {
            let open_tool = entry.reading.summary().open_tool.as_ref();
            if entry.record.stoppable {
                open_tool.is_some_and(|call| call.tool == AWAIT_JOBS)
            } else {
                entry.record.busy
            }
        })
    }

    fn leave(&self, job: &Entry, why: &str) -> Result<()> {
        let cx = &self.cx;
        let Some(agent) = job.agent.map(|agent| find::by_handle(cx, agent)).transpose()? else { return Ok(()) };
        let mut row = cx.new_op(Verb::JobLeave, "yog")?;
        row.set_agent(&agent);
        row.set_job(job);
        let command = command_line(&job.order.command, 200);
        row.summary = format!("Agent {} no longer waits for job {}, since {why}: {command}", agent.handle, job.handle);
        cx.db.write(|db| if jobs::leave(db, job)? { requests::queue_row(db, &row) } else { Ok(()) })?;
        rows::write_queued(cx);
        if agent.run.is_none() {
            checkpoints::after_work(cx, &agent, None);
        }
        Ok(())
    }
}
