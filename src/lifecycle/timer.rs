//! The timer that wakes an agent which is parked until its provider takes calls again.

use crate::context::{Context, units};
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::failure::Retry;
use crate::model::handle::Handle;
use crate::systemd::{Timer, names};

/// Has systemd wake a parked agent at its time, whether or not the server is up then.
pub fn set(cx: &Context, agent: Handle, retry: &Retry) -> Result<()> {
    let name = format!("{}.service", names::wake(agent, retry.at_usec));
    let command = ["wake", agent.as_str(), &retry.at_usec.0.to_string()];
    let service = units::helper(cx, name, format!("yog waking agent {agent}"), &command);
    cx.systemd.set_timer(&Timer { service, at: retry.at_usec })
}

/// Removes the timer of an agent that is stopped. It would do nothing, but it would show in `systemctl list-timers`.
pub fn cancel(cx: &Context, agent: &Registration) -> Result<()> {
    match agent.retry.as_ref().filter(|retry| retry.parked) {
        Some(retry) => cx.systemd.begin_stop(&format!("{}.timer", names::wake(agent.handle, retry.at_usec))),
        None => Ok(()),
    }
}
