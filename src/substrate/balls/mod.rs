//! balls, which keeps the tasks. yog reads its store with gix, and changes it only through `bl`.

pub mod command;
pub mod host;
pub mod import;
mod store;

use std::path::{Path, PathBuf};

use balls::delivery_path;
use balls::layout::{CloneDir, Xdg};

use super::git::Checkout;
use crate::config::{Paths, process};
use crate::model::error::{Result, error};
use crate::model::name::TaskId;
use crate::model::task::TaskSpec;

pub use store::{Board, DELIVERED_AS, Store};

/// A git repository's backlog.
#[derive(Clone)]
pub struct Project {
    /// The real path of the checkout. balls keys its store on exactly this.
    pub top: PathBuf,
    xdg: Xdg,
}

fn xdg(paths: &Paths) -> Xdg {
    Xdg::with(&paths.home, paths.config_home.to_str(), paths.state_home.to_str())
}

/// The folder with all that balls keeps, the worktrees of tasks included.
pub fn state(paths: &Paths) -> PathBuf {
    xdg(paths).state_dir()
}

/// The folder that holds balls' folder for each project.
pub fn clones(paths: &Paths) -> PathBuf {
    xdg(paths).clones_dir()
}

impl Project {
    pub fn at(paths: &Paths, top: &Path) -> Self {
        Self { top: top.to_owned(), xdg: xdg(paths) }
    }

    /// The project that a real directory is in. A linked worktree belongs to its main checkout, unless it has tasks.
    pub fn around(paths: &Paths, directory: &Path) -> Result<Option<Self>> {
        let Some(checkout) = Checkout::around(directory)? else { return Ok(None) };
        let own = Self::at(paths, &checkout.top);
        let main = checkout.folders().filter(|git| git.common.ends_with(".git") && !own.is_set_up());
        let main = main.and_then(|git| Checkout::at(git.common.parent()?).ok()).filter(|main| !main.is_bare());
        Ok(Some(main.map_or(own, |main| Self::at(paths, &main.top))))
    }

    /// Every project that has tasks on this machine, whichever program set it up.
    pub fn all(paths: &Paths) -> Vec<Self> {
        let folders = std::fs::read_dir(clones(paths)).into_iter().flatten().flatten();
        let tops = folders.filter_map(|folder| balls::encoding::percent_decode(folder.file_name().to_str()?));
        let mut all: Vec<Self> = tops.map(|top| Self::at(paths, top.as_ref())).filter(Self::is_set_up).collect();
        all.retain(|project| project.top.is_dir());
        all.sort_by(|a, b| a.top.cmp(&b.top));
        all
    }

    fn folders(&self) -> CloneDir {
        self.xdg.clone_dir(&self.top)
    }

    pub fn is_set_up(&self) -> bool {
        self.folders().landing().join("config").is_dir() && self.folders().store().join(".git").exists()
    }

    /// Whether `bl` exchanges the backlog with a remote.
    pub fn is_shared(&self) -> bool {
        let folders = self.folders();
        match balls::config::remote_ladder(None, &folders.landing(), &folders.binding(), &self.xdg.user_config()) {
            Ok((None, false)) => self.checkout().is_ok_and(|checkout| checkout.remote_url("origin").is_some()),
            known => known.is_ok_and(|(remote, _)| remote.is_some()),
        }
    }

    pub fn checkout(&self) -> Result<Checkout> {
        Checkout::at(&self.top)
    }

    /// Where a claim puts the task's worktree.
    pub fn worktree(&self, task: &TaskId) -> PathBuf {
        delivery_path::worktree_path(&self.xdg, host::DELIVERY, &self.top.to_string_lossy(), task.as_str())
    }

    pub fn branch(task: &TaskId) -> String {
        delivery_path::work_branch(task.as_str())
    }

    pub fn is_task_branch(branch: &str) -> bool {
        branch.starts_with(&delivery_path::work_branch(""))
    }

    /// The branch that a task's work goes to: its parent's for a subtask, and otherwise the one that is checked out.
    pub fn target(&self, store: &Store, spec: &TaskSpec) -> Result<String> {
        let parent = spec.parent.as_ref().map(|parent| store.open_spec(parent)).transpose()?.flatten();
        match parent.filter(|parent| parent.subtasks.contains(&spec.id)) {
            Some(parent) => Ok(Self::branch(&parent.id)),
            None => self.checkout()?.branch().ok_or_else(|| {
                error!(Refused, "{} is on no branch, so there is none to deliver to; check one out", self.top.display())
            }),
        }
    }

    /// The place and the branch for a further worktree of a claimed task, named as balls names them.
    pub fn new_attempt(&self) -> (PathBuf, String) {
        let handle = format!("at-{:08x}", process::random() as u32);
        let worktree = delivery_path::attempt_path(&self.xdg, &self.top.to_string_lossy(), &handle);
        (worktree, delivery_path::attempt_branch(&handle))
    }

    /// The folders in which a change to the backlog, or to the branch that is delivered to, makes a file event.
    pub fn ref_folders(&self) -> Vec<PathBuf> {
        let repos = [self.folders().store(), self.top.clone()].map(|top| Checkout::at(&top));
        repos.iter().flatten().flat_map(Checkout::branch_folders).collect()
    }
}
