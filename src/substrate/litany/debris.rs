//! What a driver leaves in its worktree when it is killed, or when the disk fills up.

use std::path::{Path, PathBuf};

use super::layout::{Layout, names_in};
use super::locks::Locks;
use crate::config::Workspace;
use crate::model::name::AgentId;

/// Lists the entries in an agent's worktree, each with its number.
fn entry_files(workspace: &Workspace, agent: &AgentId) -> impl Iterator<Item = (u32, PathBuf)> + use<> {
    let folder = workspace.worktree(agent).join("messages");
    names_in(&folder).filter_map(move |name| Some((name.split('-').next()?.parse().ok()?, folder.join(name))))
}

/// Whether the worktree has an entry after the entry `committed`. The next drive commits it.
pub fn has_uncommitted_entry(workspace: &Workspace, agent: &AgentId, committed: u32) -> bool {
    entry_files(workspace, agent).any(|(number, _)| number > committed)
}

/// Removes what would fail every later drive: git's locks, and half a tool result. litany then records that call as
/// one that died.
pub fn remove(workspace: &Workspace, agent: &AgentId) {
    let locks = [
        format!("worktrees/{agent}/index.lock"),
        format!("worktrees/{agent}/HEAD.lock"),
        format!("refs/heads/agents/{agent}.lock"),
    ];
    let locks = locks.into_iter().map(|lock| workspace.git_dir().join(lock));
    let mut debris: Vec<PathBuf> = locks.filter(|lock| lock.exists()).collect();
    if let Some((_, last)) = entry_files(workspace, agent).max()
        && is_torn_result(&last)
    {
        debris.push(last);
    }
    if !debris.is_empty() && Locks::now().holder(workspace, agent).is_none() {
        for file in debris {
            let _ = std::fs::remove_file(file);
        }
    }
}

fn is_torn_result(file: &Path) -> bool {
    file.to_string_lossy().ends_with("-tool.json")
        && std::fs::read(file).is_ok_and(|bytes| serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_err())
}
