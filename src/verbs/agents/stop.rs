//! Stop: ends an agent, all its descendants and all their jobs, and keeps them ended.

use crate::context::{Context, Lock};
use crate::lifecycle::stop::{end_driver, end_drivers_started_by_hand, end_left_jobs, end_units, running_jobs};
use crate::lifecycle::timer;
use crate::model::agent::{Agent, StopReason};
use crate::model::error::{Kind, Result, bail, for_each};
use crate::model::facts::{Ending, Registration};
use crate::model::handle::Handle;
use crate::model::op::{Op, Verb};
use crate::model::options::Stop;
use crate::model::text::count;
use crate::model::time::Usec;
use crate::registry::find;
use crate::registry::survey::{self, Surveyed};
use crate::store::agents;
use crate::verbs::action::Caller;
use crate::verbs::once::{self, Step, Stored};
use crate::verbs::policy::answers;

pub fn stop(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Stop) -> Result<Agent> {
    let top = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(top.root));
    if options.alone {
        return stop_alone(cx, op, &top);
    }
    // The marks come first, because a driver that is told to end launches its successor if mail waits.
    let stopped = once::step(cx, op, "mark", |step| mark(cx, step, &top))?;
    // Before a repeat, a message may have lifted the mark and woken the agent again.
    if find::by_handle(cx, top.handle)?.halted {
        end_processes(cx, &top)?;
        for agent in stopped {
            note_ending(cx, agent)?;
        }
    }
    survey::record(cx, &top)
}

/// Ends the model call or the tool call that the agent is in. Its children and its other jobs go on.
fn stop_alone(cx: &Context, op: &mut Op, agent: &Registration) -> Result<Agent> {
    once::step(cx, op, "mark", |step| {
        let surveyed = survey::agent(cx, agent)?;
        if !is_active(&surveyed) {
            bail!(Refused, "agent {} is in no turn of its own; there is nothing to stop", agent.handle);
        }
        step.op.summary = format!("Stopped agent {}, and left its children and jobs running", agent.handle);
        step.commit(|db, op| {
            agents::halt(db, agent.handle, agent.handle, op.id)?;
            answers::refuse_held(cx, db, &surveyed.registration, &op.client, "the operator stopped the agent")
        })
    })?;
    let Surveyed { registration, by_hand, .. } = survey::agent(cx, agent)?;
    if registration.halted {
        end_driver(cx, agent.handle)?;
        end_drivers_started_by_hand(Vec::from_iter(by_hand))?;
        timer::cancel(cx, &registration)?;
        note_ending(cx, agent.handle)?;
    }
    survey::record(cx, agent)
}

/// Sets the stop mark on the whole subtree. Returns its top, and those below that were running or parked.
fn mark(cx: &Context, step: Step<'_>, top: &Registration) -> Result<Stored<Vec<Handle>>> {
    let reached = survey::subtree(cx, top)?;
    let jobs = running_jobs(cx, top)?.len();
    if !reached.iter().any(is_active) && jobs == 0 {
        let state = reached[0].member.record.state;
        bail!(Refused, "agent {} is {state}, and nothing below it runs; there is nothing to stop", top.handle);
    }
    let below: Vec<Handle> =
        reached[1..].iter().filter(|own| is_active(own)).map(|own| own.registration.handle).collect();
    step.op.summary = format!("Stopped agent {}", top.handle);
    if !below.is_empty() {
        step.op.summary += &format!(" and {}", count(below.len(), "descendant"));
    }
    if jobs > 0 {
        step.op.summary += &format!(", with {}", count(jobs, "job"));
    }
    step.commit(|db, op| {
        for agent in agents::subtree(db, top)? {
            agents::halt(db, agent.handle, top.handle, op.id)?;
            answers::refuse_held(cx, db, &agent, &op.client, "the operator stopped the agent")?;
        }
        Ok([vec![top.handle], below].concat())
    })
}

fn is_active(agent: &Surveyed) -> bool {
    agent.member.status.is_running_or_parked()
}

fn end_processes(cx: &Context, top: &Registration) -> Result<()> {
    end_units(cx, top)?;
    let reached = survey::subtree(cx, top)?;
    end_drivers_started_by_hand(reached.iter().filter_map(|agent| agent.by_hand).collect())?;
    for_each(&reached, |agent| timer::cancel(cx, &agent.registration))
}

/// Records that the operator is why the agent stopped.
fn note_ending(cx: &Context, agent: Handle) -> Result<()> {
    let position = survey::summary(cx, &find::by_handle(cx, agent)?).position;
    let ending = Ending { reason: StopReason::Operator, failure: None, position, at: Usec::now(), boot: None };
    cx.db.write(|db| agents::set_ending(db, agent, Some(&ending)))
}

/// Makes sure that nothing of an agent's runs in its worktree, which the action of `op` is about to check or remove.
///
/// An agent that is not at rest is stopped with `force`, and otherwise refuses the action.
pub fn vacate(cx: &Context, op: &Op, agent: &Registration, force: bool) -> Result<()> {
    require_at_rest(cx, op, agent, force)?;
    end_left_jobs(cx, agent, &format!("{} in op {}", op.verb, op.id))
}

fn require_at_rest(cx: &Context, op: &Op, agent: &Registration, force: bool) -> Result<()> {
    // An agent whose conversation is gone does nothing any more.
    let is_at_work = || survey::record(cx, agent).is_ok_and(|record| record.busy || record.waits_for.is_some());
    let caller = Caller::within(op, "stop", agent.handle);
    if force && (is_at_work() || caller.is_unfinished(cx)?) {
        match caller.call(cx, Verb::AgentStop, stop, [agent.handle.as_str()], Stop::default()) {
            // It may have come to rest just now.
            Err(cause) if cause.kind != Kind::Refused => return Err(cause),
            // A repeat gets the first stop's result, and the agent may have been woken since.
            Ok(_) if !find::by_handle(cx, agent.handle)?.halted => {}
            _ => return Ok(()),
        }
    }
    if is_at_work() {
        bail!(Refused, "agent {0} has not finished its work; wait for it, or run `yog stop {0}`", agent.handle);
    }
    Ok(())
}
