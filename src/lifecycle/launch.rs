//! Gives an agent a driver: first a run in the database, which it can have only one of, and then the run's unit.

use crate::config::process::AGENT_VARIABLE;
use crate::context::{Context, units};
use crate::conversation::Conversation;
use crate::job::confines;
use crate::model::error::Result;
use crate::model::facts::{Registration, Run};
use crate::model::handle::Handle;
use crate::model::policy::Cause;
use crate::registry::find;
use crate::store::runs::{self, Begun, Wake};
use crate::store::{Connection, agents, mail};
use crate::systemd::{Service, names};

/// Records a run, unless it would be for mail and none waits. [`super::drivers::launch`] then starts its unit.
pub fn begin(cx: &Context, db: &Connection, agent: &Registration, wake: Wake) -> Result<Option<Begun>> {
    let is_due = match (wake, Conversation::of(&cx.paths, agent)) {
        (Wake::Anyway, _) => true,
        (Wake::ForMail, Some(conversation)) => conversation.waiting_mail().is_some(),
        (Wake::ForMail, None) => !mail::unsettled(db, agent.handle)?.is_empty(),
    };
    if !is_due || (wake == Wake::ForMail && would_park_again(cx, db, agent)?) {
        return Ok(None);
    }
    runs::begin(db, agent.handle, wake).map(Some)
}

/// Whether mail would bring an agent into the queue for a slot, only for it to park again. It reads the mail when it
/// goes on.
fn would_park_again(cx: &Context, db: &Connection, agent: &Registration) -> Result<bool> {
    if agent.fleets_task().is_none() {
        return Ok(false);
    }
    let Some(agent) = agents::get(db, agent.handle)?.filter(Registration::lacks_slot) else { return Ok(false) };
    let is_answered = || Conversation::of(&cx.paths, &agent).is_some_and(|own| own.operators_message().is_some());
    Ok(match agent.held.as_ref().map(|held| &held.cause) {
        Some(Cause::Question { .. }) => !is_answered(),
        Some(_) => true,
        None => agent.over_limit.is_some(),
    })
}

pub(super) fn start_unit(cx: &Context, agent: &Registration, run: &Run) -> Result<()> {
    let mut service = Service {
        slices: names::slices(&agent.workspace, agent.root),
        exit_hook: units::command(cx, &["driver-ended", agent.handle.as_str(), &run.unit]),
        slice_limits: Some(confines::guards_of_tree(cx, agent.root)?.limits.tree()),
        ..units::service(
            cx,
            run.unit.clone(),
            format!("yog agent {}", agent.handle),
            &["drive", agent.handle.as_str(), &run.unit],
        )
    };
    service.environment.push(format!("{AGENT_VARIABLE}={}", agent.handle));
    units::start(cx, &service)
}

/// Returns the agent if `unit` is its driver and may go ahead. A stop can come between a launch and the driver's start.
pub fn admitted(cx: &Context, agent: Handle, unit: &str) -> Result<Option<Registration>> {
    let agent = find::by_handle(cx, agent)?;
    let is_its_driver = agent.run.as_ref().is_some_and(|run| run.unit == unit);
    Ok((is_its_driver && !agent.halted).then_some(agent))
}
