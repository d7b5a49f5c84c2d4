//! From what a caller typed to the agent that it names.

use super::Context;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::name::AgentId;
use crate::model::op::Op;
use crate::model::text::quoted;
use crate::store::agents;

/// Takes a handle, a litany id or a unique name.
pub fn agent(cx: &Context, text: &str) -> Result<Registration> {
    if let Some(agent) = text.parse().ok().map(|handle| cx.db.read(|db| agents::get(db, handle))).transpose()?.flatten()
    {
        return Ok(agent);
    }
    let mut called = cx.db.read(|db| agents::called(db, text.trim()))?;
    if called.len() > 1 {
        let candidates: Vec<String> =
            called.iter().take(10).map(|agent| format!("{} in {}", agent.handle, agent.workspace)).collect();
        bail!(Ambiguous, "{} names {}; use a handle", quoted(text), candidates.join(" and "));
    }
    called.pop().ok_or_else(|| error!(NotFound, "there is no agent {}; `yog list` shows them", quoted(text)))
}

/// Finds the agent that an action is about, and names it in the action's row.
pub fn subject(cx: &Context, op: &mut Op, text: &str) -> Result<Registration> {
    let agent = agent(cx, text)?;
    concern(op, &agent);
    Ok(agent)
}

pub fn concern(op: &mut Op, agent: &Registration) {
    (op.agent, op.workspace) = (Some(agent.handle), Some(agent.workspace.clone()));
    op.task = agent.assignment.as_ref().map(|assignment| assignment.id.clone());
    op.cwd = agent.setup.as_ref().map(|setup| setup.place.directory.clone());
}

pub fn by_handle(cx: &Context, handle: Handle) -> Result<Registration> {
    cx.db
        .read(|db| agents::get(db, handle))?
        .ok_or_else(|| error!(NotFound, "there is no agent {handle}; `yog list` shows them"))
}

pub fn id_of(agent: &Registration) -> Result<&AgentId> {
    let unborn = || error!(Refused, "agent {0} has no conversation yet; `yog show {0}` says why", agent.handle);
    agent.id.as_ref().ok_or_else(unborn)
}
