//! Compact: has an agent's older steps summarised before its window is full.

use crate::context::{Context, Lock};
use crate::lifecycle::{drivers, launch};
use crate::model::agent::Agent;
use crate::model::error::{Result, bail};
use crate::model::limits::{TITLE_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::Compact;
use crate::model::status::Status;
use crate::registry::{find, survey};
use crate::store::runs::Wake;
use crate::store::windows;
use crate::verbs::once;

/// Asks for a summary. An agent that has finished its turn gets a driver for that now, and any other makes it before
/// its next model call.
pub fn compact(cx: &Context, op: &mut Op, [agent]: [&str; 1], Compact { focus }: Compact) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    agent.require_litany("compact")?;
    if let Some(focus) = &focus {
        require_text("focus", focus, TITLE_BYTES)?;
    }
    let _tree = cx.lock(Lock::Tree(agent.root));
    let begun = once::step(cx, op, "ask", |step| {
        let found = survey::agent(cx, &agent)?;
        if found.reading.summary().position.step == 0 {
            bail!(Refused, "agent {} has made no model call yet, so there is nothing to summarise", agent.handle);
        }
        step.commit(|db, op| {
            windows::set_compact(db, agent.handle, Some(focus.as_deref().unwrap_or_default()))?;
            let is_at_rest = found.member.status == Status::Finished && !found.registration.halted;
            let when = if is_at_rest { "now" } else { "before its next model call" };
            op.summary = format!("Agent {} summarises its older steps {when}", agent.handle);
            if is_at_rest { launch::begin(cx, db, &agent, Wake::Anyway) } else { Ok(None) }
        })
    })?;
    drivers::launch(cx, &agent, begun)?;
    survey::record(cx, &agent)
}
