//! Gives handles to the conversations that an engine makes, whichever program asked it to.

use super::find;
use crate::config::Workspace;
use crate::context::Context;
use crate::conversation::workspace::{self as conversations, Listed};
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::name::AgentId;
use crate::store::agents;

/// Registers the agent with this id, after its ancestors. Returns `None` until its conversation is made.
pub fn agent(cx: &Context, workspace: &Workspace, id: &AgentId) -> Result<Option<Registration>> {
    if let Some(known) = cx.db.read(|db| agents::with_id(db, &workspace.name, id))? {
        return Ok(Some(known));
    }
    register(cx, workspace, &conversations::list_with_ancestors(workspace, id)?)?;
    cx.db.read(|db| agents::with_id(db, &workspace.name, id))
}

/// Registers every agent of a workspace that has no handle yet.
pub fn workspace(cx: &Context, workspace: &Workspace) -> Result<()> {
    let known = cx.db.read(|db| agents::ids(db, &workspace.name))?;
    register(cx, workspace, &conversations::list_new(workspace, &known)?)
}

/// Gives an agent that Start registered the id of its conversation, if that has been made by now.
pub fn with_id(cx: &Context, agent: Registration) -> Result<Registration> {
    if agent.id.is_some() {
        return Ok(agent);
    }
    workspace(cx, &Workspace::named(&cx.paths, &agent.workspace))?;
    find::by_handle(cx, agent.handle)
}

fn register(cx: &Context, workspace: &Workspace, new: &[Listed]) -> Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    cx.db.write(|db| {
        for Listed { id, name } in new {
            agents::register(db, &workspace.name, id, name.as_deref())?;
        }
        Ok(())
    })
}
