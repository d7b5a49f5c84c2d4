//! What a driver leaves in its worktree when it is killed, or when the disk fills up.

use std::path::PathBuf;

use super::locks::Locks;
use super::repo::BRANCHES;
use super::transcript::{CheckedOut, Source, checked_out};
use super::{Layout, inbox};
use crate::config::Workspace;
use crate::model::error::{Doing, Result};
use crate::model::name::AgentId;

/// Whether the worktree has an entry after the entry `committed`. The next drive commits it.
pub fn has_uncommitted_entry(workspace: &Workspace, agent: &AgentId, committed: u32) -> bool {
    checked_out(workspace, agent).first().is_some_and(|newest| newest.number > committed)
}

/// Returns the goal of a child that was never sent it. litany first makes a child, and then sends it its goal as a
/// letter. The agent must have its worktree.
pub fn unsent_goal(workspace: &Workspace, child: &AgentId) -> Result<Option<String>> {
    let Some(parent) = child.parent() else { return Ok(None) };
    // The inbox is read first, since a letter moves from there to the worktree.
    if inbox::letters(&workspace.inbox(child)).any(|letter| letter.sender == parent.as_str())
        || !checked_out(workspace, child).is_empty()
    {
        return Ok(None);
    }
    std::fs::read_to_string(workspace.worktree(child).join("goal.md")).map(Some).doing("read the child's goal")
}

/// Removes what would fail every later drive: git's locks, and half a tool result. litany then records that call as
/// one that died.
pub fn remove(workspace: &Workspace, agent: &AgentId) {
    let locks = [
        format!("worktrees/{agent}/index.lock"),
        format!("worktrees/{agent}/HEAD.lock"),
        format!("{BRANCHES}{agent}.lock"),
    ];
    let locks = locks.into_iter().map(|lock| workspace.git_dir().join(lock));
    let mut debris: Vec<PathBuf> = locks.filter(|lock| lock.exists()).collect();
    if let Some(newest) = checked_out(workspace, agent).into_iter().next()
        && is_torn_result(&newest)
    {
        debris.push(newest.file);
    }
    if !debris.is_empty() && Locks::now().holder(workspace, agent).is_none() {
        for file in debris {
            let _ = std::fs::remove_file(file);
        }
    }
}

fn is_torn_result(CheckedOut { source, file, .. }: &CheckedOut) -> bool {
    *source == Source::Tool
        && std::fs::read(file).is_ok_and(|bytes| serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_err())
}
