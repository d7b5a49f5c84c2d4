//! Where things are in a litany workspace.

use std::path::{Path, PathBuf};

use crate::config::Paths;
use crate::model::error::{Result, bail};
use crate::model::name::{AgentId, WorkspaceName};

#[derive(Debug, Clone, PartialEq)]
pub struct Workspace {
    pub name: WorkspaceName,
    pub path: PathBuf,
}

impl Workspace {
    pub fn named(paths: &Paths, name: &WorkspaceName) -> Self {
        Self { name: name.clone(), path: paths.workspaces().join(name.as_str()) }
    }

    pub fn existing(paths: &Paths, name: &WorkspaceName) -> Result<Self> {
        let workspace = Self::named(paths, name);
        if !workspace.exists() {
            bail!(
                NotFound,
                "there is no workspace {name}; `yog workspace create {name}` makes it{}",
                if *name == WorkspaceName::home() { ", as the first `yog start` does" } else { "" }
            );
        }
        Ok(workspace)
    }

    /// The workspace of yog's that a litany command was pointed at, by whatever path.
    pub fn at(paths: &Paths, path: &Path) -> Option<Self> {
        let real = path.canonicalize().ok()?;
        Self::all(paths).into_iter().find(|workspace| workspace.path.canonicalize().is_ok_and(|own| own == real))
    }

    pub fn all(paths: &Paths) -> Vec<Self> {
        let mut names: Vec<WorkspaceName> =
            names_in(&paths.workspaces()).filter_map(|name| name.parse().ok()).collect();
        names.sort();
        names.iter().map(|name| Self::named(paths, name)).filter(Self::exists).collect()
    }

    pub fn exists(&self) -> bool {
        self.path.is_dir()
    }

    pub fn git_dir(&self) -> PathBuf {
        self.path.join("repo.git")
    }

    /// The folder that holds an agent's mail. Its driver keeps an exclusive `flock` on it.
    pub fn inbox(&self, agent: &AgentId) -> PathBuf {
        self.path.join("inbox").join(agent.as_str())
    }

    pub fn steps(&self, agent: &AgentId) -> PathBuf {
        self.path.join("steps").join(agent.as_str())
    }

    pub fn step(&self, agent: &AgentId, number: u32) -> PathBuf {
        self.steps(agent).join(format!("{number:03}"))
    }

    /// Whether the agent's role is granted one of litany's tools. Before each step, litany describes exactly those.
    pub fn grants(&self, agent: &AgentId, tool: &str) -> bool {
        self.path.join("agents").join(agent.as_str()).join(format!("descriptions/tools/{tool}.json")).exists()
    }

    /// The numbers of an agent's model calls, in order.
    pub fn step_numbers(&self, agent: &AgentId) -> Vec<u32> {
        let mut numbers: Vec<u32> = names_in(&self.steps(agent)).filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Removes the lock files that a killed git leaves behind, each of which would fail every later drive.
    /// Only for an agent that no process is driving.
    pub fn remove_stale_git_locks(&self, agent: &AgentId) {
        let locks = [
            format!("worktrees/{agent}/index.lock"),
            format!("worktrees/{agent}/HEAD.lock"),
            format!("refs/heads/agents/{agent}.lock"),
        ];
        for lock in locks {
            let _ = std::fs::remove_file(self.git_dir().join(lock));
        }
    }
}

/// The names in a folder. One that is missing has none.
pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}
