//! Where things are in a litany workspace.

use std::path::{Path, PathBuf};

use crate::config::Workspace;
use crate::model::name::AgentId;

pub(super) const SENT: &str = "sent";
/// The file in a step's folder that has litany's own request. litany reads it again at the next step.
pub(super) const REQUEST: &str = "request.json";

pub trait Layout {
    fn top(&self) -> &Path;

    fn git_dir(&self) -> PathBuf {
        self.top().join("repo.git")
    }

    /// The folder that holds an agent's mail. Its driver keeps an exclusive `flock` on it.
    fn inbox(&self, agent: &AgentId) -> PathBuf {
        self.top().join("inbox").join(agent.as_str())
    }

    fn steps(&self, agent: &AgentId) -> PathBuf {
        self.top().join("steps").join(agent.as_str())
    }

    fn step(&self, agent: &AgentId, number: u32) -> PathBuf {
        self.steps(agent).join(format!("{number:03}"))
    }

    /// The file in which yog keeps the body that a step sent.
    fn sent(&self, agent: &AgentId, number: u32) -> PathBuf {
        self.step(agent, number).join(SENT)
    }

    /// The folder in which yog keeps the steps of [packed](super::packing) conversations, in a file for each.
    fn packed(&self) -> PathBuf {
        self.top().join("packed")
    }

    fn packed_steps(&self, agent: &AgentId) -> PathBuf {
        self.packed().join(agent.as_str())
    }

    /// The folder where litany has the agent's branch checked out.
    fn worktree(&self, agent: &AgentId) -> PathBuf {
        self.top().join("agents").join(agent.as_str())
    }

    /// The numbers of an agent's model calls, in order.
    fn step_numbers(&self, agent: &AgentId) -> Vec<u32> {
        let mut numbers: Vec<u32> = names_in(&self.steps(agent)).filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}

impl Layout for Workspace {
    fn top(&self) -> &Path {
        &self.path
    }
}

/// Lists the names in a folder. A missing folder has none.
pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}
