//! Gives handles to the agents that litany makes, whichever program asked it to.

use super::{Context, find};
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::name::AgentId;
use crate::store::agents;
use crate::substrate::litany::Workspace;
use crate::substrate::litany::repo::Repo;

/// The agent with this id. Nothing if litany has not made it, or not yet.
pub fn agent(cx: &Context, workspace: &Workspace, id: &AgentId) -> Result<Option<Registration>> {
    if let Some(known) = cx.db.read(|db| agents::with_id(db, &workspace.name, id))? {
        return Ok(Some(known));
    }
    let generations: Vec<AgentId> = std::iter::successors(Some(id.clone()), AgentId::parent).collect();
    register(cx, workspace, &Repo::open(workspace)?, generations.into_iter().rev())?;
    cx.db.read(|db| agents::with_id(db, &workspace.name, id))
}

/// Every agent of a workspace that has no handle yet.
pub fn workspace(cx: &Context, workspace: &Workspace) -> Result<()> {
    let known = cx.db.read(|db| agents::ids(db, &workspace.name))?;
    let repo = Repo::open(workspace)?;
    register(cx, workspace, &repo, repo.agents()?.into_iter().filter(|id| !known.contains(id)))
}

/// An agent that Start registered, with its id if litany has made it by now.
pub fn newborn(cx: &Context, agent: Registration) -> Result<Registration> {
    if agent.id.is_some() {
        return Ok(agent);
    }
    workspace(cx, &Workspace::named(&cx.paths, &agent.workspace))?;
    find::by_handle(cx, agent.handle)
}

fn register(cx: &Context, workspace: &Workspace, repo: &Repo, ids: impl Iterator<Item = AgentId>) -> Result<()> {
    let born: Vec<_> = ids.filter(|id| repo.is_born(workspace, id)).map(|id| (repo.name(&id), id)).collect();
    if born.is_empty() {
        return Ok(());
    }
    cx.db.write(|db| {
        born.iter().try_for_each(|(name, id)| agents::register(db, &workspace.name, id, name.as_deref()).map(drop))
    })
}
