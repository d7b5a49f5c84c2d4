//! What keeps a workspace small, and quick to start an agent in.

use std::collections::HashSet;
use std::time::Duration;

use crate::config::{Paths, Workspace};
use crate::model::error::{Result, for_each};
use crate::model::facts::Registration;
use crate::model::name::AgentId;
use crate::model::time::Usec;
use crate::substrate::litany::objects;
use crate::substrate::litany::packing::{self, Batch, loose};
pub use crate::substrate::litany::packing::{Loose, count as count_packed};

/// How many trees are packed in one go. Every driver's start waits for the end of that.
const BATCH: usize = 64;
/// How long git is given between writing an object and naming it, while no agent works and while one does.
const SHORT_GRACE: Duration = Duration::from_secs(2);
const LONG_GRACE: Duration = Duration::from_secs(15);

/// What is to be done in one workspace.
#[derive(Debug, Clone, PartialEq)]
pub struct Due {
    pub workspace: Workspace,
    pub trees: Vec<Loose>,
    pub objects: Objects,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objects {
    Fine,
    TooManyLoose,
    /// Some may be those of a conversation that was deleted by this time.
    Garbage(Usec),
}

impl Objects {
    pub fn of(workspace: &Workspace) -> Self {
        match objects::garbage_since(workspace) {
            Some(deleted) => Self::Garbage(deleted),
            None if objects::has_many_loose(workspace) => Self::TooManyLoose,
            None => Self::Fine,
        }
    }
}

impl Due {
    pub fn is_empty(&self) -> bool {
        self.trees.is_empty() && self.objects == Objects::Fine
    }

    /// Does the work. A tree that cannot be packed stays as it is, and keeps nothing else from being done.
    ///
    /// `running` lists the workspace's agents that have a driver, or are about to. It is asked at the last moment.
    pub fn work(&self, paths: &Paths, running: impl Fn() -> Result<Vec<Registration>>) -> Result<()> {
        let workspace = &self.workspace;
        let _only_one = objects::lock(workspace)?;
        packing::tidy(workspace)?;
        // Another process may have packed some while this one waited.
        let trees = Vec::from_iter(loose(workspace).into_iter().filter(|tree| self.has(tree)));
        let packed = for_each(trees.chunks(BATCH), |trees| {
            let mut batch = Batch::new(paths, workspace)?;
            let added = for_each(trees, |tree| batch.add(tree));
            batch.finish(|| Ok(roots(&running()?)))?;
            added
        });
        if !trees.is_empty() {
            packing::pack_refs(paths, workspace)?;
        }
        match self.objects {
            Objects::Garbage(_) => {
                objects::collect(paths, workspace, if running()?.is_empty() { SHORT_GRACE } else { LONG_GRACE })?
            }
            Objects::Fine | Objects::TooManyLoose => objects::pack(paths, workspace)?,
        }
        packed
    }

    /// The trees are in the order of their roots.
    fn has(&self, tree: &Loose) -> bool {
        self.trees.binary_search_by_key(&&tree.root, |own| &own.root).is_ok_and(|at| self.trees[at] == *tree)
    }
}

/// Lists the workspace's trees that are not packed, and have none of the `running` agents.
pub fn at_rest(workspace: &Workspace, running: &[Registration]) -> Vec<Loose> {
    let driven = roots(running);
    loose(workspace).into_iter().filter(|tree| !driven.contains(&tree.root)).collect()
}

fn roots(agents: &[Registration]) -> HashSet<AgentId> {
    agents.iter().filter_map(|agent| Some(agent.id.as_ref()?.root())).collect()
}
