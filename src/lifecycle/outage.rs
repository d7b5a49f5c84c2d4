//! An agent whose model call waits for its provider: the record of that, and the timer that wakes it.

use super::{drivers, timer};
use crate::context::Context;
use crate::model::error::{Result, for_each};
use crate::model::facts::Registration;
use crate::model::failure::Retry;
use crate::model::handle::Handle;
use crate::model::op::Verb;
use crate::model::time::{Usec, span};
use crate::registry::survey;
use crate::store::agents;
use crate::store::runs::Wake;

/// Puts a retry into the agent's record, or takes it out. The first of a call's retries also gets a row.
pub fn note(cx: &Context, agent: &Registration, retry: Option<&Retry>) -> Result<()> {
    cx.db.write(|db| agents::set_retry(db, agent.handle, retry))?;
    // The row of a parked agent is that of its driver's end.
    let Some(retry) = retry.filter(|retry| retry.attempts == 1 && !retry.parked) else { return Ok(()) };
    let mut op = cx.new_op(Verb::AgentRetry, format!("agent {}", agent.handle))?;
    op.set_agent(agent);
    let how_long = span(cx.config().model_calls.retry_for.0);
    op.summary = format!("Agent {} tries its model call again, for up to {how_long}: {}", agent.handle, retry.why);
    op.reason = Some(retry.why.clone());
    cx.record(op)
}

/// Wakes the agent for the timer that was set for `at`, unless it has been stopped, woken or deleted since.
pub fn wake(cx: &Context, agent: Handle, at: Usec) -> Result<()> {
    let Some(agent) = cx.db.read(|db| agents::get(db, agent))? else { return Ok(()) };
    let is_this_wait = agent.retry.as_ref().is_some_and(|retry| retry.parked && retry.at_usec == at);
    if !is_this_wait || agent.halted {
        return Ok(());
    }
    if agent.run.is_none() && !survey::status_at_rest(cx, &agent).waits_for_provider() {
        return Ok(());
    }
    let mut op = cx.new_op(Verb::AgentWake, "systemd")?;
    op.set_agent(&agent);
    op.summary = format!("Woke agent {}, at the time that its provider named", agent.handle);
    // The agent goes on even if the row cannot be written.
    let recorded = cx.record(op);
    drivers::wake(cx, &agent, Wake::Anyway)?;
    recorded
}

/// Sets the timers again, since a transient one does not outlast a reboot or a logout.
pub fn recover(cx: &Context) -> Result<()> {
    for_each(cx.db.read(agents::waiting_for_provider)?, |agent| match &agent.retry {
        Some(retry) => timer::set(cx, agent.handle, retry),
        None => Ok(()),
    })
}
