//! Stop: ends an agent, all its descendants and all their jobs, and keeps them ended.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::survey::{self, Surveyed};
use super::{Context, find, launch};
use crate::model::agent::{Agent, StopReason};
use crate::model::error::{Result, bail};
use crate::model::facts::{Ending, Registration};
use crate::model::job::Entry;
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::model::text::count;
use crate::model::time::Usec;
use crate::store::{agents, jobs};

const PAUSE: Duration = Duration::from_millis(10);

pub fn stop(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let top = find::subject(cx, op, agent)?;
    let _tree = cx.exclusive("tree", top.root);
    let mut reached = survey::subtree(cx, &top)?;
    let is_active = |agent: &Surveyed| agent.member.status.is_running() || agent.member.status.is_parked();
    // A stop that a crash cut short has left its mark, and its repeat must not be refused for that.
    let resumed = cx.db.read(|db| agents::halted_in(db, top.handle))? == Some(op.id);
    let jobs = running_jobs(cx, &top)?.len();
    if !reached.iter().any(is_active) && jobs == 0 && !resumed {
        bail!(
            Refused,
            "agent {} is {}, and nothing below it runs; there is nothing to stop",
            top.handle,
            reached[0].member.record.state
        );
    }

    // The marks come first. A driver that is told to end launches its successor if mail waits.
    cx.db.write(|db| {
        agents::subtree(db, &top)?.iter().try_for_each(|agent| agents::halt(db, agent.handle, top.handle, op.id))
    })?;
    for agent in &reached {
        super::policy::answers::refuse_held(cx, &agent.registration, op, "the operator stopped the agent")?;
        super::outage::cancel_timer(cx, &agent.registration)?;
    }
    end_units(cx, &top)?;
    end_drivers_started_by_hand(&reached)?;

    reached.retain(|agent| is_active(agent) || agent.registration.handle == top.handle);
    for agent in &reached {
        let agent = find::by_handle(cx, agent.registration.handle)?;
        let position = survey::summary(cx, &agent).position;
        let ending = Ending { reason: StopReason::Operator, failure: None, position, at: Usec::now(), boot: None };
        cx.db.write(|db| agents::set_ending(db, agent.handle, Some(&ending)))?;
    }
    op.summary = match reached.len() - 1 {
        0 => format!("Stopped agent {}", top.handle),
        below => format!("Stopped agent {} and {}", top.handle, count(below, "descendant")),
    };
    op.summary.extend((jobs > 0).then(|| format!(", with {}", count(jobs, "job"))));
    Ok(survey::agent(cx, &top)?.member.record)
}

fn running_jobs(cx: &Context, top: &Registration) -> Result<Vec<Entry>> {
    let (agents, mut running) = cx.db.read(|db| Ok((agents::subtree(db, top)?, jobs::running(db)?)))?;
    running.retain(|job| agents.iter().any(|agent| Some(agent.handle) == job.agent));
    Ok(running)
}

/// Looks again until none is left: a child can be born, or a launch be under way, while the first ones stop.
fn end_units(cx: &Context, top: &Registration) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(15);
    loop {
        let agents = cx.db.read(|db| agents::subtree(db, top))?;
        let runs: Vec<_> = agents.into_iter().filter_map(|agent| Some((agent.handle, agent.run?))).collect();
        let jobs = running_jobs(cx, top)?;
        cx.db.write(|db| jobs.iter().try_for_each(|job| jobs::mark_killed(db, job.handle, "a stop of its agent")))?;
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
        runs.iter().try_for_each(|(agent, run)| launch::settle_if_vanished(cx, *agent, run, Duration::from_secs(2)))?;
        jobs.iter().try_for_each(|job| super::jobs::exit::settle_if_vanished(cx, job, Duration::from_secs(2)))?;
        std::thread::sleep(PAUSE);
    }
}

/// Signals only the holders of the agents' locks. litany's own `stop` signals whoever has an inbox open.
pub(super) fn end_drivers_started_by_hand(agents: &[Surveyed]) -> Result<()> {
    let mut drivers: Vec<Pid> = agents.iter().filter_map(|agent| agent.by_hand).collect();
    // One that has ended and is not yet reaped has no open files, and so no lock.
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
