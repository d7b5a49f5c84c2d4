//! Resume: one nudge for every agent that the same trouble stopped.

use super::steer;
use crate::config::Workspace;
use crate::context::Context;
use crate::model::agent::{Resumed, StopReason};
use crate::model::error::{Result, bail};
use crate::model::facts::Ending;
use crate::model::op::{Op, Verb};
use crate::model::options::{Plain, Resume};
use crate::model::text::count;
use crate::registry::survey::{Survey, Surveyed};
use crate::store::agents;
use crate::verbs::action;

pub fn resume(cx: &Context, op: &mut Op, _: [&str; 0], Resume { reason }: Resume) -> Result<Resumed> {
    if let Some(reason @ (StopReason::Operator | StopReason::OutputLimit)) = reason {
        bail!(InvalidArgs, "agents that stopped for the reason {reason} go on one at a time, with `yog message`");
    }
    let is_due = |Surveyed { registration, member, .. }: &Surveyed| {
        let went_down = registration.ending.as_ref().is_some_and(Ending::is_from_outside);
        let is_meant = |own| reason.map_or(went_down, |reason| own == reason);
        member.record.stop_reason.is_some_and(is_meant) && member.record.damaged.is_none() && !registration.halted
    };
    let mut result = Resumed { resumed: Vec::new(), notices: Vec::new() };
    for workspace in Workspace::all(&cx.paths) {
        let mut agents = cx.db.read(|db| agents::in_workspace(db, &workspace.name))?;
        // Only a provider's failure is known from litany's files alone.
        agents.retain(|agent| agent.ending.is_some() || reason.is_some());
        for agent in Survey::new(&cx.paths).agents(agents).into_iter().filter(is_due) {
            let handle = agent.registration.handle;
            let once = action::Once(format!("resume {} {handle}", op.id), Plain {});
            match action::call(cx, Verb::AgentNudge, &op.client, [handle.as_str()], &once, steer::nudge) {
                Ok(_) => result.resumed.push(handle),
                Err(cause) => result.notices.push(format!("agent {handle} stays stopped: {cause}")),
            }
        }
    }
    op.summary = format!("Resumed {}", count(result.resumed.len(), "agent"));
    Ok(result)
}
