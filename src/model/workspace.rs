//! Workspaces, and the changes to their config that reviewers propose.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::health::Counts;
use super::name::{AgentId, ConfigName, WorkspaceName};
use super::word::impl_word;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkspaceRecord {
    pub name: WorkspaceName,
    pub path: PathBuf,
    pub agents: u32,
    #[serde(flatten)]
    pub counts: Counts,
    pub configs: Vec<ConfigName>,
    pub damaged: Option<bool>,
    pub failure: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    /// The reviewer that made the proposal.
    pub id: AgentId,
    pub title: String,
    /// The config that the proposal would advance. It is absent once that config has moved on, and then the proposal
    /// can only be rejected.
    pub config: Option<ConfigName>,
    pub patch: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    Accept,
    Reject,
}
impl_word!(Decision);
