//! Stop: ends an agent, all its descendants and all their jobs, and keeps them ended.

use crate::context::{Context, Lock};
use crate::lifecycle::stop::{end_drivers_started_by_hand, end_units, running_jobs};
use crate::lifecycle::timer;
use crate::model::agent::{Agent, StopReason};
use crate::model::error::{Result, bail};
use crate::model::facts::{Ending, Registration};
use crate::model::op::{Op, Verb};
use crate::model::options::Plain;
use crate::model::text::count;
use crate::model::time::Usec;
use crate::registry::find;
use crate::registry::survey::{self, Surveyed};
use crate::store::agents;
use crate::verbs::action;

pub fn stop(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let top = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(top.root));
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
        crate::verbs::policy::answers::refuse_held(cx, &agent.registration, op, "the operator stopped the agent")?;
        timer::cancel(cx, &agent.registration)?;
    }
    end_units(cx, &top)?;
    end_drivers_started_by_hand(reached.iter().filter_map(|agent| agent.by_hand).collect())?;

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
    survey::record(cx, &top)
}

/// With `force`, an agent that is not at rest is stopped.
pub fn require_at_rest(cx: &Context, op: &Op, agent: &Registration, force: bool) -> Result<()> {
    let Ok(record) = survey::agent(cx, agent).map(|found| found.member.record) else { return Ok(()) };
    if !record.busy && record.waits_for.is_none() {
        return Ok(());
    }
    if !force {
        bail!(Refused, "agent {0} has not finished its work; wait for it, or run `yog stop {0}`", agent.handle);
    }
    match action::call(cx, Verb::AgentStop, &op.client, [agent.handle.as_str()], &Plain {}, stop) {
        Err(finished) if finished.kind == crate::model::error::Kind::Refused => Ok(()),
        stopped => stopped.map(drop),
    }
}
