//! Resume: one nudge for every agent that the same trouble stopped.

use super::steer;
use crate::config::Workspace;
use crate::context::Context;
use crate::model::agent::{Resumed, StopReason};
use crate::model::error::{Result, bail};
use crate::model::facts::Ending;
use crate::model::handle::Handle;
use crate::model::op::{Op, Verb};
use crate::model::options::{Plain, Resume};
use crate::model::text::count;
use crate::registry::survey::{Survey, Surveyed};
use crate::store::agents;
use crate::verbs::action::Caller;
use crate::verbs::once;

pub fn resume(cx: &Context, op: &mut Op, _: [&str; 0], Resume { reason }: Resume) -> Result<Resumed> {
    if let Some(reason @ (StopReason::Operator | StopReason::OutputLimit)) = reason {
        bail!(InvalidArgs, "agents that stopped for the reason {reason} go on one at a time, with `yog message`");
    }
    let due = once::decide(cx, op, |_| stopped_for(cx, reason))?;
    let mut result = Resumed { resumed: Vec::new(), notices: Vec::new() };
    for agent in due {
        match Caller::within(op, "resume", agent).call(cx, Verb::AgentNudge, steer::nudge, [agent.as_str()], Plain {}) {
            Ok(_) => result.resumed.push(agent),
            Err(cause) => result.notices.push(format!("agent {agent} stays stopped: {cause}")),
        }
    }
    op.summary = format!("Resumed {}", count(result.resumed.len(), "agent"));
    Ok(result)
}

/// Lists the agents that stopped for `reason`. Without one, it lists those that a reboot or a logout stopped.
fn stopped_for(cx: &Context, reason: Option<StopReason>) -> Result<Vec<Handle>> {
    let is_due = |Surveyed { registration, member, .. }: &Surveyed| {
        let went_down = registration.ending.as_ref().is_some_and(Ending::is_from_outside);
        let is_meant = |own| reason.map_or(went_down, |reason| own == reason);
        member.record.stop_reason.is_some_and(is_meant) && member.record.damaged.is_none() && !registration.halted
    };
    let mut due = Vec::new();
    for workspace in Workspace::all(&cx.paths) {
        let mut agents = cx.db.read(|db| agents::in_workspace(db, &workspace.name))?;
        // Only a provider's failure is known from the conversation alone.
        agents.retain(|agent| agent.ending.is_some() || reason.is_some());
        let surveyed = Survey::new(&cx.paths).agents(agents);
        due.extend(surveyed.into_iter().filter(is_due).map(|agent| agent.registration.handle));
    }
    Ok(due)
}
