//! Reads a tree of agents from the database and from their conversations, and derives its records.

use rustix::process::Pid;

use crate::config::{Paths, Workspace};
use crate::context::Context;
use crate::conversation::{Conversation, Reader, Reading, gone};
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::facts::{Facts, Registration, Summary};
use crate::model::status::Status;
use crate::model::tree::{self, Member};
use crate::store::agents;

/// One agent as a survey found it.
pub struct Surveyed {
    pub registration: Registration,
    pub reading: Reading,
    /// The process that drives the agent without a unit of yog's, if one was started by hand.
    pub by_hand: Option<Pid>,
    pub member: Member,
}

/// One pass over conversations. Read the database first: a conversation is final once its driver's end is recorded.
pub struct Survey<'a> {
    paths: &'a Paths,
    reader: Reader<'a>,
}

impl<'a> Survey<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self { paths, reader: Reader::new(paths) }
    }

    /// Reads these agents afresh, and leaves out those whose conversations are gone.
    pub fn agents(&mut self, agents: Vec<Registration>) -> Vec<Surveyed> {
        self.tree(agents, |_| None, |_| true)
    }

    /// Reads only what has changed since the `previous` readings. Leaves out the agents whose conversations are gone.
    ///
    /// Reading the kernel's locks is slow, so it is done only for the agents that `may_be_locked`.
    pub fn tree<'p>(
        &mut self,
        tree: Vec<Registration>,
        previous: impl Fn(&Registration) -> Option<&'p Reading>,
        may_be_locked: impl Fn(&Registration) -> bool,
    ) -> Vec<Surveyed> {
        let read_one = |agent: Registration| {
            let Some(id) = &agent.id else {
                let has_workspace = Workspace::named(self.paths, &agent.workspace).exists();
                return has_workspace.then(|| (agent, Reading::default(), None));
            };
            // The lock is read first, so that a driver that ends in between is not taken for one that died.
            let mut by_hand = None;
            if agent.run.is_none() && may_be_locked(&agent) {
                by_hand = self.reader.driver(&agent.workspace, id);
            }
            let reading = self.reader.read(&agent.workspace, id, previous(&agent))?;
            Some((agent, reading, by_hand))
        };
        let read: Vec<_> = tree.into_iter().filter_map(read_one).collect();
        let facts: Vec<_> = read
            .iter()
            .map(|(registration, reading, by_hand)| Facts {
                registration,
                summary: reading.summary(),
                driven_by_hand: by_hand.is_some(),
            })
            .collect();
        let members = tree::members(&facts);
        let surveyed = |((registration, reading, by_hand), member)| Surveyed { registration, reading, by_hand, member };
        read.into_iter().zip(members).map(surveyed).collect()
    }
}

/// Reads an agent and its descendants as they are now, the agent first.
pub fn subtree(cx: &Context, top: &Registration) -> Result<Vec<Surveyed>> {
    let agents = cx.db.read(|db| agents::subtree(db, top))?;
    let surveyed = Survey::new(&cx.paths).agents(agents);
    match surveyed.first() {
        Some(first) if first.registration.handle == top.handle => Ok(surveyed),
        _ => Err(gone(top)),
    }
}

/// Reads one agent as it is now.
pub fn agent(cx: &Context, agent: &Registration) -> Result<Surveyed> {
    let tree = cx.db.read(|db| agents::tree(db, agent.root))?;
    let surveyed = Survey::new(&cx.paths).tree(tree, |_| None, |other| other.handle == agent.handle);
    surveyed.into_iter().find(|other| other.registration.handle == agent.handle).ok_or_else(|| gone(agent))
}

/// Returns an agent's record as it is now.
pub fn record(cx: &Context, agent: &Registration) -> Result<Agent> {
    Ok(self::agent(cx, agent)?.member.record)
}

/// Reads how one agent's conversation stands.
pub fn summary(cx: &Context, agent: &Registration) -> Summary {
    Conversation::of(&cx.paths, agent).map(|conversation| conversation.summary()).unwrap_or_default()
}

/// Returns the status of an agent that has no driver.
pub fn status_at_rest(cx: &Context, agent: &Registration) -> Status {
    Status::of(Facts { registration: agent, summary: &summary(cx, agent), driven_by_hand: false })
}
