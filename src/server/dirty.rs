//! What has to be read again.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::handle::Handle;
use crate::model::name::{AgentId, WorkspaceName};

/// Whether a driver may have taken a conversation or let it go. Finding out is slow, so it is done only then.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Driver {
    #[default]
    Same,
    MayDiffer,
}

#[derive(Debug, Default)]
pub struct Dirty {
    pub workspaces: BTreeSet<WorkspaceName>,
    pub agents: HashMap<(WorkspaceName, AgentId), Driver>,
    pub roots: BTreeMap<Handle, Driver>,
}

impl Dirty {
    pub fn agent(&mut self, workspace: &WorkspaceName, id: AgentId, driver: Driver) {
        let known = self.agents.entry((workspace.clone(), id)).or_default();
        *known = driver.max(*known);
    }

    pub fn root(&mut self, root: Handle, driver: Driver) {
        let known = self.roots.entry(root).or_default();
        *known = driver.max(*known);
    }

    pub fn is_empty(&self) -> bool {
        self.workspaces.is_empty() && self.agents.is_empty() && self.roots.is_empty()
    }
}
