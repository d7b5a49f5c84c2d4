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

    /// Where litany has the agent's branch checked out.
    pub(super) fn worktree(&self, agent: &AgentId) -> PathBuf {
        self.path.join("agents").join(agent.as_str())
    }

    /// The numbers of an agent's model calls, in order.
    pub fn step_numbers(&self, agent: &AgentId) -> Vec<u32> {
        let mut numbers: Vec<u32> = names_in(&self.steps(agent)).filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// The files in an agent's worktree that come after the entry `committed`. The next drive commits them.
    pub fn uncommitted_entries(&self, agent: &AgentId, committed: u32) -> impl Iterator<Item = PathBuf> + use<> {
        let folder = self.worktree(agent).join("messages");
        let is_later =
            move |name: &String| name.split('-').next().and_then(|number| number.parse().ok()) > Some(committed);
        names_in(&folder).filter(is_later).map(move |name| folder.join(name))
    }

    /// Removes what a kill or a full disk leaves behind, and would fail every later drive: git's locks, and half a
    /// tool result. litany then records that call as one that died.
    pub fn remove_debris(&self, agent: &AgentId) {
        let locks = [
            format!("worktrees/{agent}/index.lock"),
            format!("worktrees/{agent}/HEAD.lock"),
            format!("refs/heads/agents/{agent}.lock"),
        ];
        let is_torn = |file: &PathBuf| {
            file.to_string_lossy().ends_with("-tool.json")
                && std::fs::read(file)
                    .is_ok_and(|bytes| serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_err())
        };
        let last = self
            .uncommitted_entries(agent, 0)
            .max_by_key(|file| (file.file_name().and_then(|name| name.to_str()?.find('-')), file.clone()));
        let locks = locks.into_iter().map(|lock| self.git_dir().join(lock)).filter(|lock| lock.exists());
        let debris = Vec::from_iter(locks.chain(last.filter(is_torn)));
        if !debris.is_empty() && super::locks::Locks::now().holder(self, agent).is_none() {
            debris.iter().for_each(|file| drop(std::fs::remove_file(file)));
        }
    }
}

/// The names in a folder. One that is missing has none.
pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}
