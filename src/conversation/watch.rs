//! Which folders show that a conversation has changed, and what an event in each means.

use std::path::PathBuf;

use inotify::WatchMask;

use super::{Conversation, program};
use crate::config::Workspace;
use crate::model::name::AgentId;
use crate::substrate::litany::Layout;
use crate::substrate::litany::repo::{MARK_KINDS, Repo};

/// The events for a name that comes or goes in a folder.
pub const ENTRIES: WatchMask = WatchMask::CREATE.union(WatchMask::DELETE).union(WatchMask::MOVE);

/// A kind of folder in a workspace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Folder {
    /// It is on the way to the others, and matters when one of those appears in it.
    Outer,
    /// Its entries are named by agent id: branches, marks, steps and programs' conversations.
    ByAgent,
    /// It holds the inboxes. Releasing a driver's lock makes no event, but opening and closing the locked inbox does.
    Inboxes,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    /// There may be new folders to watch, and any conversation may differ.
    Workspace,
    /// There are new folders to watch, and the conversations of [`changed_unwatched`] may differ.
    NewFolder,
    Conversation(AgentId),
    /// A conversation may differ, and a driver may have taken it or let it go.
    Driver(AgentId),
}

/// Lists what to watch in a workspace. Outer folders come first, so an inner one is either watched or announced.
pub fn folders(workspace: &Workspace) -> Vec<(PathBuf, WatchMask, Folder)> {
    let mut folders = Vec::new();
    for outer in ["", "repo.git", "repo.git/refs", "repo.git/refs/heads", "repo.git/refs/litany"] {
        folders.push((workspace.path.join(outer), ENTRIES, Folder::Outer));
    }
    let marks = MARK_KINDS.map(|kind| format!("repo.git/refs/litany/{kind}"));
    for by_agent in
        ["repo.git/refs/heads/agents", "steps", program::FOLDER].into_iter().chain(marks.iter().map(String::as_str))
    {
        folders.push((workspace.path.join(by_agent), ENTRIES | WatchMask::CLOSE_WRITE, Folder::ByAgent));
    }
    folders.push((workspace.path.join("inbox"), ENTRIES | WatchMask::OPEN | WatchMask::CLOSE_NOWRITE, Folder::Inboxes));
    folders
}

impl Folder {
    /// Says what an event for the entry `name` means, if anything.
    pub fn change(self, name: &str) -> Option<Change> {
        const ON_THE_WAY: [&str; 10] =
            ["repo.git", "refs", "heads", "agents", "litany", "inbox", "steps", "packed-refs", "HEAD", program::FOLDER];
        match self {
            Self::Outer if MARK_KINDS.contains(&name) => Some(Change::NewFolder),
            Self::Outer => ON_THE_WAY.contains(&name).then_some(Change::Workspace),
            Self::ByAgent => name.parse().ok().map(Change::Conversation),
            Self::Inboxes => name.parse().ok().map(Change::Driver),
        }
    }
}

/// Lists the agents that have a mark. git makes a mark's folder with the first mark in it, before it can be watched.
pub fn changed_unwatched(workspace: &Workspace) -> Vec<AgentId> {
    Repo::open(workspace).and_then(|repo| repo.marks()).unwrap_or_default().into_keys().collect()
}

impl Conversation<'_> {
    /// The folders that change while a driver is in the model call `step`, or begins the next.
    pub fn live_folders(&self, step: u32) -> Vec<PathBuf> {
        match self.of_program() {
            Some(folder) => vec![folder.path().to_owned()],
            None => vec![self.workspace.steps(self.id), self.workspace.step(self.id, step)],
        }
    }
}
