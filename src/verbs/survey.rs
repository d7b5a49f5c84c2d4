//! Reads a tree of agents from the database and from litany's files, and derives its records.

use std::cell::LazyCell;
use std::collections::HashMap;

use rustix::process::Pid;

use super::Context;
use crate::config::Paths;
use crate::model::error::{Error, Result, error};
use crate::model::facts::{Facts, Registration, Summary};
use crate::model::name::WorkspaceName;
use crate::model::status::Status;
use crate::model::tree::{self, Member};
use crate::store::agents;
use crate::substrate::litany::Workspace;
use crate::substrate::litany::locks::Locks;
use crate::substrate::litany::summary::{Reader, Reading};

pub struct Surveyed {
    pub registration: Registration,
    pub reading: Reading,
    /// A driver that holds the lock and has no unit of yog's.
    pub by_hand: Option<Pid>,
    pub member: Member,
}

/// One pass over litany's files. Read the database first: a driver's files are final once its end is recorded.
pub struct Survey<'a> {
    paths: &'a Paths,
    readers: HashMap<WorkspaceName, Reader>,
    locks: LazyCell<Locks>,
}

impl<'a> Survey<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self { paths, readers: HashMap::new(), locks: LazyCell::new(Locks::now) }
    }

    /// Leaves out the agents whose files are gone. `may_be_locked` spares the slow look at the kernel's locks.
    pub fn tree<'p>(
        &mut self,
        tree: Vec<Registration>,
        previous: impl Fn(&Registration) -> Option<&'p Reading>,
        may_be_locked: impl Fn(&Registration) -> bool,
    ) -> Vec<Surveyed> {
        let mut read = |agent: Registration| {
            let workspace = Workspace::named(self.paths, &agent.workspace);
            let Some(id) = &agent.id else { return workspace.exists().then(|| (agent, Reading::default(), None)) };
            // Before the files, so that a driver that ends in between is not taken for one that died.
            let by_hand =
                (agent.run.is_none() && may_be_locked(&agent)).then(|| self.locks.holder(&workspace, id)).flatten();
            let reader = self.readers.entry(agent.workspace.clone()).or_insert_with(|| Reader::new(workspace));
            let reading = reader.read(id, previous(&agent))?;
            Some((agent, reading, by_hand))
        };
        let read: Vec<_> = tree.into_iter().filter_map(&mut read).collect();
        let facts: Vec<_> = read
            .iter()
            .map(|(registration, reading, by_hand)| Facts {
                registration,
                summary: &reading.summary,
                driven_by_hand: by_hand.is_some(),
            })
            .collect();
        let members = tree::members(&facts);
        let surveyed = |((registration, reading, by_hand), member)| Surveyed { registration, reading, by_hand, member };
        read.into_iter().zip(members).map(surveyed).collect()
    }
}

/// An agent and its descendants as they are now, the agent first.
pub fn subtree(cx: &Context, top: &Registration) -> Result<Vec<Surveyed>> {
    let agents = cx.db.read(|db| agents::subtree(db, top))?;
    let surveyed = Survey::new(&cx.paths).tree(agents, |_| None, |_| true);
    match surveyed.first() {
        Some(first) if first.registration.handle == top.handle => Ok(surveyed),
        _ => Err(gone(top)),
    }
}

/// One agent as it is now.
pub fn agent(cx: &Context, agent: &Registration) -> Result<Surveyed> {
    let tree = cx.db.read(|db| agents::tree(db, agent.root))?;
    let surveyed = Survey::new(&cx.paths).tree(tree, |_| None, |other| other.handle == agent.handle);
    surveyed.into_iter().find(|other| other.registration.handle == agent.handle).ok_or_else(|| gone(agent))
}

/// What one agent's files show.
pub fn summary(cx: &Context, agent: &Registration) -> Summary {
    let read = |id| Reader::new(Workspace::named(&cx.paths, &agent.workspace)).read(id, None);
    agent.id.as_ref().and_then(read).unwrap_or_default().summary
}

/// The status of an agent that has no driver.
pub fn status_at_rest(cx: &Context, agent: &Registration) -> Status {
    Status::of(Facts { registration: agent, summary: &summary(cx, agent), driven_by_hand: false })
}

pub fn gone(agent: &Registration) -> Error {
    error!(
        NotFound,
        "the agent {} is no longer in the workspace {}; `yog list` shows those that are", agent.handle, agent.workspace
    )
}
