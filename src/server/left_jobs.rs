//! Finds the jobs that agents have left running, such as development servers, so that their turns can end.
//!
//! An agent may end its turn to wait for a build. A server never ends, and only what it does tells the two apart.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Server;
use crate::config::Config;
use crate::job::output;
use crate::model::agent::{Agent, State};
use crate::model::error::{Result, for_each};
use crate::model::facts::Registration;
use crate::model::job::{AWAIT_JOBS, Entry};
use crate::model::op::Verb;
use crate::model::options::Message;
use crate::model::progress::Supervisor;
use crate::model::text::command_line;
use crate::model::time::span;
use crate::registry::find;
use crate::store::{jobs, requests};
use crate::systemd::cgroup::Cgroup;
use crate::verbs::action::{Caller, rows};
use crate::verbs::agents::steer;
use crate::verbs::tasks::moves;
use crate::work::checkpoints;

/// How often the awaited jobs are looked at, while there are any.
const PACE: Duration = Duration::from_secs(2);
/// A job that uses less of one core than this is idle. A server that polls its files for changes uses some.
const IDLE_SHARE: f64 = 0.1;

/// What one run of a job has done since its agent began to wait for it.
struct Watched {
    cgroup: Cgroup,
    began: Instant,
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
        Self { cgroup, began: now, looked: now, cpu_usec, output_bytes: 0, last_work: now, last_output: now }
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

    /// Says why the job is taken to have been left running, if it is. `most` bounds the wait for one that is at work.
    fn why_left(&self, config: &Config, most: Option<Duration>) -> Option<String> {
        if let Some(most) = most.filter(|most| self.began.elapsed() >= *most) {
            return Some(format!("it has not ended in {}", span(most)));
        }
        let (server_after, idle_after) = (config.jobs.server_after.0, config.jobs.idle_after.0);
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
            match self.look_at_jobs(&mut watched) {
                Ok(true) => {}
                Ok(false) => self.awaited_jobs.wait(None),
                Err(cause) => log::warn!("Could not look at the awaited jobs: {cause}"),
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
        let config = cx.config();
        for_each(&awaited, |job| {
            let Some(own) = watched.get_mut(&job.run.unit) else {
                if let Some(cgroup) = cx.systemd.cgroup(Some(&job.run.unit)) {
                    watched.insert(job.run.unit.clone(), Watched::new(cgroup));
                }
                return Ok(());
            };
            own.look(output::capture(cx, job).map_or(0, |capture| capture.total));
            let Some(agent) = job.agent.map(|agent| find::by_handle(cx, agent)).transpose()? else { return Ok(()) };
            let most = agent.fleets_task().map(|_| config.fleet.job_wait.0);
            own.why_left(&config, most).map_or(Ok(()), |why| self.leave(&agent, job, &why))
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
                let Agent { busy, state, handle, waits_for, retry, queued, .. } = &*entry.record;
                let is_parked = *waits_for == Some(*handle) || retry.is_some() || queued.is_some();
                *busy && *state == State::Quiescent && !is_parked
            }
        })
    }

    fn leave(&self, agent: &Registration, job: &Entry, why: &str) -> Result<()> {
        let cx = &self.cx;
        self.warn_before_delivery(agent, job, why)?;
        let mut row = cx.new_op(Verb::JobLeave, "yog")?;
        row.set_agent(agent);
        row.set_job(job);
        let command = command_line(&job.order.command, 200);
        row.summary = format!("Agent {} no longer waits for job {}, since {why}: {command}", agent.handle, job.handle);
        cx.db.write(|db| if jobs::leave(db, job)? { requests::queue_row(db, &row) } else { Ok(()) })?;
        rows::write_queued(cx);
        if find::by_handle(cx, agent.handle)?.run.is_none() {
            checkpoints::after_work(cx, agent, None);
        }
        Ok(())
    }

    /// A quiet test run can look like a server. So before a fleet ends the job and delivers the work, the agent gets
    /// its say. It gets that once, since it might otherwise start a new server at each warning.
    fn warn_before_delivery(&self, agent: &Registration, job: &Entry, why: &str) -> Result<()> {
        let cx = &self.cx;
        let is_delivered = agent.fleets_task().is_some_and(|task| task.progress.supervisor == Supervisor::ClosingFleet);
        if !is_delivered || cx.db.read(|db| jobs::has_left_one(db, agent.handle))? {
            return Ok(());
        }
        let text = format!(
            "You have ended your turn while job {} still runs, and {why}. When you next end your turn, yog ends such \
             jobs and delivers your work as it is. If you need the result, poll the job with a `wait` until it has \
             ended. Otherwise give your final report again.",
            job.handle
        );
        let caller = Caller {
            client: moves::CLIENT,
            context: agent.context(),
            request_id: Some(format!("left {}", job.run.unit)),
        };
        // A message that fails has its own row, and must not keep the task from its gate.
        let _ = caller.call(cx, Verb::AgentMessage, steer::message, [agent.handle.as_str(), &text], Message::default());
        Ok(())
    }
}
