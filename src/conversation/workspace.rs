//! A workspace as a set of conversations.

use std::collections::HashSet;
use std::path::Path;

use super::program::Folder;
use crate::config::{Paths, Workspace};
use crate::model::error::Result;
use crate::model::name::AgentId;
use crate::substrate::git;
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::{self, Layout, host};

/// Makes the files of a new workspace.
pub fn create(paths: &Paths, workspace: &Workspace) -> Result<()> {
    git::require_version(Path::new("git"))?;
    host::call(paths, "new", &workspace.path, &[], &format!("make the workspace {}", workspace.name)).map(drop)
}

/// A conversation that the engine has finished making, with its agent's name if that can be read.
pub struct Listed {
    pub id: AgentId,
    pub name: Option<String>,
}

/// Lists the conversations that are not among `known`, each parent before its children.
pub fn list_new(workspace: &Workspace, known: &HashSet<AgentId>) -> Result<Vec<Listed>> {
    let repo = Repo::open(workspace)?;
    Ok(listed(
        workspace,
        &repo,
        repo.agents()?.into_iter().chain(Folder::ids(workspace)).filter(|id| !known.contains(id)),
    ))
}

/// Lists a conversation's ancestors from the root down, and then the conversation itself.
pub fn list_with_ancestors(workspace: &Workspace, id: &AgentId) -> Result<Vec<Listed>> {
    let upwards: Vec<AgentId> = std::iter::successors(Some(id.clone()), AgentId::parent).collect();
    Ok(listed(workspace, &Repo::open(workspace)?, upwards.into_iter().rev()))
}

fn listed(workspace: &Workspace, repo: &Repo, ids: impl Iterator<Item = AgentId>) -> Vec<Listed> {
    let listed = |id: AgentId| match Folder::of(workspace, &id) {
        Some(folder) => Some(Listed { name: folder.made().map(|made| made.name), id }),
        None => repo.is_made(workspace, &id).then(|| Listed { name: repo.name(&id), id }),
    };
    ids.filter_map(listed).collect()
}

pub fn count(workspace: &Workspace) -> Result<usize> {
    Ok(Repo::open(workspace)?.agents()?.len() + Folder::ids(workspace).len())
}

/// What the operator can do about a workspace that cannot be read.
pub fn remedy_for_damage(workspace: &Workspace) -> String {
    format!("see what `git -C {} fsck` says", workspace.git_dir().display())
}

/// Makes up a name for an agent that is not among `taken`.
pub fn new_name(taken: &HashSet<String>) -> Result<String> {
    litany::mint_name(taken)
}

/// Returns a [version](super::Conversation::version) that does not move. A stored first prompt may name a branch.
pub fn fixed_version(workspace: &Workspace, version: &str) -> Result<String> {
    Repo::open(workspace)?.commit_at(version)
}

/// The number of the last entry in one version of a conversation.
pub fn last_entry_at(workspace: &Workspace, version: &str) -> Result<u32> {
    Repo::open(workspace)?.last_entry_at(version)
}
