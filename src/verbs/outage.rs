//! An agent whose model call waits for its provider: the record of that, and the timer that wakes it.

use super::{Context, find, launch, survey};
use crate::config::Shim;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::failure::Retry;
use crate::model::handle::Handle;
use crate::model::op::Verb;
use crate::model::time::{Usec, span};
use crate::store::agents;
use crate::store::runs::Wake;
use crate::systemd::{Timer, names};

/// Puts a retry into the agent's record, or takes it out. The first of a call's retries also gets a row.
pub fn note(cx: &Context, agent: &Registration, retry: Option<&Retry>) -> Result<()> {
    cx.db.write(|db| agents::set_retry(db, agent.handle, retry))?;
    // The row of a parked agent is that of its driver's end.
    let Some(retry) = retry.filter(|retry| retry.attempts == 1 && !retry.parked) else { return Ok(()) };
    let mut op = cx.new_op(Verb::AgentRetry, format!("agent {}", agent.handle))?;
    find::concern(&mut op, agent);
    let how_long = span(cx.config().model_calls.retry_for.0);
    op.summary = format!("Agent {} tries its model call again, for up to {how_long}: {}", agent.handle, retry.why);
    op.reason = Some(retry.why.clone());
    cx.record(op)
}

/// Has systemd wake a parked agent at its time, whether or not the server is up then.
pub(super) fn set_timer(cx: &Context, agent: Handle, retry: &Retry) -> Result<()> {
    let shim = cx.paths.shim(Shim::Unit).to_string_lossy().into_owned();
    cx.systemd.set_timer(&Timer {
        name: names::wake(agent, retry.at_usec),
        description: format!("yog waking agent {agent}"),
        at: retry.at_usec,
        command: vec![shim, "wake".into(), agent.to_string(), retry.at_usec.0.to_string()],
        environment: launch::unit_environment(cx).collect(),
    })
}

/// The timer would do nothing anyway. This keeps it out of `systemctl list-timers`.
pub(super) fn cancel_timer(cx: &Context, agent: &Registration) -> Result<()> {
    match agent.retry.as_ref().filter(|retry| retry.parked) {
        Some(retry) => cx.systemd.begin_stop(&format!("{}.timer", names::wake(agent.handle, retry.at_usec))),
        None => Ok(()),
    }
}

/// What the timer for `at` runs. The agent may have been stopped, woken or deleted since it was set.
pub fn wake(cx: &Context, agent: Handle, at: Usec) -> Result<()> {
    let Some(agent) = cx.db.read(|db| agents::get(db, agent))? else { return Ok(()) };
    let is_this_wait = agent.retry.as_ref().is_some_and(|retry| retry.parked && retry.at_usec == at);
    if !is_this_wait || agent.halted || agent.run.is_none() && !survey::status_at_rest(cx, &agent).waits_for_provider()
    {
        return Ok(());
    }
    let mut op = cx.new_op(Verb::AgentWake, "systemd")?;
    find::concern(&mut op, &agent);
    op.summary = format!("Woke agent {}, at the time that its provider named", agent.handle);
    // The agent goes on even if the row cannot be written.
    let recorded = cx.record(op);
    launch::wake(cx, &agent, Wake::Anyway)?;
    recorded
}

/// Sets the timers again, since a transient one does not outlast a reboot or a logout.
pub fn recover(cx: &Context) -> Result<()> {
    let waiting = cx.db.read(agents::waiting_for_provider)?;
    let timers = waiting.iter().filter_map(|agent| Some(set_timer(cx, agent.handle, agent.retry.as_ref()?)));
    timers.fold(Ok(()), Result::and)
}
