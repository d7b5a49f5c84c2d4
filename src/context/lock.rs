//! The things that only one of a process's threads may work on at a time.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard};

use crate::config::waits;
use crate::model::handle::Handle;
use crate::model::name::{AgentName, WorkspaceName};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Lock {
    /// Running the request with this id. A repeat waits for the first try, and then gets its result.
    Request(String),
    /// Waking, stopping, undoing or deleting the agents under this root.
    Tree(Handle),
    /// Merging or removing this root's worktree. Take it before the [`Lock::Tree`].
    Worktree(Handle),
    /// Making this handle's agent, from when it has a worktree until it is registered.
    Start(Handle),
    /// Changing which of an agent's signals the operator has seen.
    Signals(Handle),
    /// Restarting a job.
    Job(Handle),
    /// Recording the end of a unit that has vanished.
    Run(String),
    /// Starting a task's gate.
    Task(Handle),
    /// Changing the settings of this project's fleet, or taking one of its steps.
    Fleet(PathBuf),
    /// Deciding whether a new agent may work in this directory itself.
    Directory(PathBuf),
    /// Giving a new agent this name.
    Name(AgentName),
    /// Making or deleting a workspace.
    Workspace(WorkspaceName),
    /// Changing any config of a workspace.
    Config(WorkspaceName),
    /// Changing a provider or a model setting.
    Providers,
    /// Listing or removing leftovers.
    Gc,
    /// Changing the model of search by meaning.
    Embedding,
    /// Turning the web view on or off.
    Web,
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(id) => write!(f, "request {id}"),
            Self::Tree(root) => write!(f, "tree {root}"),
            Self::Worktree(root) => write!(f, "worktree of {root}"),
            Self::Start(agent) => write!(f, "start of {agent}"),
            Self::Signals(agent) => write!(f, "signals of {agent}"),
            Self::Job(job) => write!(f, "job {job}"),
            Self::Run(unit) => write!(f, "run {unit}"),
            Self::Task(task) => write!(f, "task {task}"),
            Self::Fleet(project) => write!(f, "fleet of {}", project.display()),
            Self::Directory(top) => write!(f, "directory {}", top.display()),
            Self::Name(name) => write!(f, "name {name}"),
            Self::Workspace(name) => write!(f, "creation of {name}"),
            Self::Config(name) => write!(f, "config of {name}"),
            Self::Providers => f.write_str("providers"),
            Self::Embedding => f.write_str("embedding model"),
            Self::Web => f.write_str("web view"),
            Self::Gc => f.write_str("collection of leftovers"),
        }
    }
}

#[derive(Default)]
pub(super) struct Locks {
    held: Mutex<HashSet<Lock>>,
    released: Condvar,
}

impl Locks {
    pub fn take(&self, lock: Lock) -> Held<'_> {
        let wait = || self.released.wait_while(self.held(), |held| held.contains(&lock));
        let mut held = waits::on(format_args!("another call on the {lock}"), wait).expect("nothing panics under it");
        held.insert(lock.clone());
        Held { locks: self, lock }
    }

    pub fn is_held(&self, lock: &Lock) -> bool {
        self.held().contains(lock)
    }

    fn held(&self) -> MutexGuard<'_, HashSet<Lock>> {
        self.held.lock().expect("nothing panics under it")
    }
}

/// Holds a lock until it is dropped.
#[must_use]
pub struct Held<'a> {
    locks: &'a Locks,
    lock: Lock,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.locks.held().remove(&self.lock);
        self.locks.released.notify_all();
    }
}
