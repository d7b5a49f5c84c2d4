//! Workspaces, and the changes to their config that reviewers propose.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::health::Counts;
use super::name::{AgentId, ConfigName, WorkspaceName};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkspaceRecord {
    pub name: WorkspaceName,
    pub path: PathBuf,
    pub agents: u32,
    #[serde(flatten)]
    pub counts: Counts,
    /// Its configs.
    pub configs: Vec<ConfigName>,
    pub damaged: Option<bool>,
    pub failure: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    /// The reviewer that made it.
    pub id: AgentId,
    pub title: String,
    /// The config that it would advance. Absent once that has moved on, and then it can only be rejected.
    pub config: Option<ConfigName>,
    pub patch: String,
}

super::words! {
    Decision { Accept = "accept", Reject = "reject" }
}
