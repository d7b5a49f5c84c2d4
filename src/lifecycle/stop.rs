//! Ends the processes of agents that have a stop mark.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::drivers;
use super::jobs::{LATE_LAUNCH_TIME, STOP_TIME};
use crate::context::Context;
use crate::model::error::{Result, bail, for_each};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::job::Entry;
use crate::registry::find;
use crate::store::{agents, jobs};

const PAUSE: Duration = Duration::from_millis(10);

/// Lists the running jobs of an agent and its descendants.
pub fn running_jobs(cx: &Context, top: &Registration) -> Result<Vec<Entry>> {
    let (agents, mut running) = cx.db.read(|db| Ok((agents::subtree(db, top)?, jobs::running(db)?)))?;
    running.retain(|job| agents.iter().any(|agent| Some(agent.handle) == job.agent));
    Ok(running)
}

/// Ends the drivers and jobs of an agent and its descendants.
///
/// It looks again until none is left: a child can be made, or a launch be under way, while the first ones stop.
pub fn end_units(cx: &Context, top: &Registration) -> Result<()> {
    let deadline = Instant::now() + STOP_TIME;
    loop {
        let agents = cx.db.read(|db| agents::subtree(db, top))?;
        let runs: Vec<_> = agents.into_iter().filter_map(|agent| Some((agent.handle, agent.run?))).collect();
        let jobs = running_jobs(cx, top)?;
        cx.db.write(|db| {
            for job in &jobs {
                jobs::mark_killed(db, job.handle, "a stop of its agent")?;
            }
            Ok(())
        })?;
        let units = runs.iter().map(|(_, run)| run).chain(jobs.iter().map(|job| &job.run));
        let units: Vec<String> = units.map(|run| run.unit.clone()).collect();
        if units.is_empty() {
            return Ok(());
        }
        if Instant::now() > deadline {
            bail!(Failed, "{} did not stop in time; see `systemctl --user status {}`", units.join(", "), units[0]);
        }
        cx.systemd.stop(&units)?;
        // Under the mark, a unit that starts late ends by itself, so a missing one need not be waited for long.
        for (agent, run) in &runs {
            drivers::settle_if_vanished(cx, *agent, run, LATE_LAUNCH_TIME)?;
        }
        for job in &jobs {
            super::jobs::settle_if_vanished(cx, job, LATE_LAUNCH_TIME)?;
        }
        std::thread::sleep(PAUSE);
    }
}

/// Ends one agent's driver, which ends the job that its tool call has started.
pub fn end_driver(cx: &Context, agent: Handle) -> Result<()> {
    let deadline = Instant::now() + STOP_TIME;
    while let Some(run) = find::by_handle(cx, agent)?.run {
        if Instant::now() > deadline {
            bail!(Failed, "{0} did not stop in time; see `systemctl --user status {0}`", run.unit);
        }
        cx.systemd.stop(std::slice::from_ref(&run.unit))?;
        drivers::settle_if_vanished(cx, agent, &run, LATE_LAUNCH_TIME)?;
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

/// Ends the jobs that an agent at rest and its descendants have left running. Their results wake nobody.
pub fn end_left_jobs(cx: &Context, top: &Registration, by: &str) -> Result<()> {
    for_each(running_jobs(cx, top)?, |job| {
        cx.db.write(|db| {
            jobs::set_reader(db, job.handle, None)?;
            jobs::mark_killed(db, job.handle, by)
        })?;
        super::jobs::stop(cx, &job)
    })
}

/// Ends drivers that have no unit, by signalling exactly these processes.
///
/// litany's own `stop` is not used, because it signals whoever has an inbox open.
pub fn end_drivers_started_by_hand(mut drivers: Vec<Pid>) -> Result<()> {
    // A process that has ended and is not yet reaped has no open files, and so no lock.
    let runs = |pid: &Pid| std::fs::read_link(format!("/proc/{}/exe", pid.as_raw_nonzero())).is_ok();
    for signal in [Signal::TERM, Signal::KILL] {
        for &pid in &drivers {
            // A driver leads a group that holds its model call. Any other holder's group is not ours to end.
            let _ = kill_process_group(pid, signal).or_else(|_| kill_process(pid, signal));
        }
        let deadline = Instant::now() + Duration::from_secs(5);
        while !drivers.is_empty() && Instant::now() < deadline {
            std::thread::sleep(PAUSE);
            drivers.retain(runs);
        }
    }
    match drivers.first() {
        Some(pid) => bail!(Failed, "process {} drives the agent and does not end", pid.as_raw_nonzero()),
        None => Ok(()),
    }
}
