//! What a driver leaves behind when it is killed, or when the disk fills up.

use std::path::{Path, PathBuf};

use super::Layout;
use super::layout::REQUEST;
use super::locks::Locks;
use super::repo::BRANCHES;
use super::transcript::{Source, checked_out, newest_checked_out};
use crate::config::Workspace;
use crate::model::name::AgentId;

/// Whether the worktree has an entry after the entry `committed`. The next drive commits it.
pub fn has_uncommitted_entry(workspace: &Workspace, agent: &AgentId, committed: u32) -> bool {
    newest_checked_out(workspace, agent).is_some_and(|newest| newest > committed)
}

/// Removes what would fail every later drive: git's locks, half a request, and half a tool result. litany then records
/// that call as one that died.
pub fn remove(workspace: &Workspace, agent: &AgentId) {
    let locks = [
        format!("worktrees/{agent}/index.lock"),
        format!("worktrees/{agent}/HEAD.lock"),
        format!("{BRANCHES}{agent}.lock"),
    ];
    let locks = locks.into_iter().map(|lock| workspace.git_dir().join(lock));
    let mut debris: Vec<PathBuf> = locks.filter(|lock| lock.exists()).collect();
    if let Some(newest) = checked_out(workspace, agent).into_iter().next()
        && newest.source == Source::Tool
        && is_torn(&newest.file)
    {
        debris.push(newest.file);
    }
    if let Some(last) = workspace.step_numbers(agent).pop()
        && let request = workspace.step(agent, last).join(REQUEST)
        && is_torn(&request)
    {
        debris.push(request);
    }
    if !debris.is_empty() && Locks::now().holder(workspace, agent).is_none() {
        for file in debris {
            let _ = std::fs::remove_file(file);
        }
    }
}

fn is_torn(json: &Path) -> bool {
    std::fs::read(json).is_ok_and(|bytes| serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_err())
}
