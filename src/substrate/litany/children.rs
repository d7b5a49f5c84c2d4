//! The letters between a parent and its child that a killed driver has left unsent.
//!
//! litany first commits a new child, or a child's last reply, and then sends the goal or the report. No later drive
//! makes up for a letter that is missing.

use std::path::Path;

use super::repo::Repo;
use super::transcript::{Source, checked_out, header_field};
use super::{Layout, inbox};
use crate::config::Workspace;
use crate::model::error::{Doing, Result};
use crate::model::name::AgentId;

/// Returns the goal of a child that was never sent it. The child must have its worktree.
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

/// Whether the last reply of a child that has finished its turn is for its parent, and was never sent.
pub fn has_unsent_report(workspace: &Workspace, child: &AgentId) -> Result<bool> {
    let repo = Repo::open(workspace)?;
    let (Some(parent), Some(tip)) = (child.parent(), repo.tip(child)?) else { return Ok(false) };
    if repo.mark("returned", child)? == Some(tip) || last_to_ask(workspace, child).as_deref() != Some(parent.as_str()) {
        return Ok(false);
    }
    // litany sets that mark after it has sent the report.
    let is_the_report = |letter: &Path| reported_commit(letter) == Some(tip.to_string());
    let from_child = Source::Mail(child.to_string());
    let is_sent = inbox::letters(&workspace.inbox(&parent)).any(|letter| is_the_report(&letter.path))
        || checked_out(workspace, &parent).iter().any(|entry| entry.source == from_child && is_the_report(&entry.file));
    Ok(!is_sent)
}

/// Returns the sender whom an agent replies to, which is that of its last letter that is no report.
fn last_to_ask(workspace: &Workspace, agent: &AgentId) -> Option<String> {
    checked_out(workspace, agent).into_iter().find_map(|entry| match entry.source {
        Source::Mail(sender) if reported_commit(&entry.file).is_none() => Some(sender),
        _ => None,
    })
}

/// Returns the sender's last commit, if the letter is a report.
fn reported_commit(letter: &Path) -> Option<String> {
    header_field(&std::fs::read_to_string(letter).ok()?, "terminal_ref").map(str::to_owned)
}
