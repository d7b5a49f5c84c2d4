//! What has to be read again.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::handle::Handle;
use crate::model::name::{AgentId, WorkspaceName};

/// Whether a driver may have taken or let go of a lock. Finding out is slow, so it is done only then.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    #[default]
    Same,
    MayDiffer,
}

#[derive(Debug, Default)]
pub struct Dirty {
    pub workspaces: BTreeSet<WorkspaceName>,
    pub agents: HashMap<(WorkspaceName, AgentId), Lock>,
    pub roots: BTreeMap<Handle, Lock>,
}

impl Dirty {
    pub fn agent(&mut self, workspace: &WorkspaceName, id: AgentId, lock: Lock) {
        let known = self.agents.entry((workspace.clone(), id)).or_default();
        *known = lock.max(*known);
    }

    pub fn root(&mut self, root: Handle, lock: Lock) {
        let known = self.roots.entry(root).or_default();
        *known = lock.max(*known);
    }

    pub fn is_empty(&self) -> bool {
        self.workspaces.is_empty() && self.agents.is_empty() && self.roots.is_empty()
    }
}
