//! Every agent's record, in memory. Queries are answered from here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::conversation::Reading;
use crate::model::agent::Agent;
use crate::model::attention::Raised;
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::health::Counts;
use crate::model::name::{ContextName, WorkspaceName};
use crate::model::options::List;
use crate::model::time::Usec;

#[derive(Clone)]
pub struct Entry {
    pub record: Arc<Agent>,
    pub reading: Reading,
    pub raised: Box<[Raised]>,
}

/// A root's place in the list: the newest comes first.
type Rank = (Reverse<Usec>, Handle);

#[derive(Default)]
pub struct View {
    trees: BTreeMap<Rank, Arc<[Entry]>>,
    /// For each root and each agent, its tree's rank.
    ranks: HashMap<Handle, Rank>,
    running: HashSet<Handle>,
    needing_attention: HashSet<Handle>,
    busy_roots: BTreeSet<Handle>,
    /// The counts of each context that has any.
    contexts: BTreeMap<ContextName, Counts>,
}

impl View {
    pub fn get(&self, agent: Handle) -> Option<Arc<Agent>> {
        self.entry(agent).map(|entry| entry.record.clone())
    }

    /// Lists all agents: the newest tree first, and each parent before its children.
    pub fn agents(&self) -> impl DoubleEndedIterator<Item = &Arc<Agent>> {
        self.trees.values().flat_map(|tree| tree.iter()).map(|entry| &entry.record)
    }

    pub(super) fn trees(&self) -> Vec<Arc<[Entry]>> {
        self.trees.values().cloned().collect()
    }

    pub fn list(&self, options: &List) -> Result<Vec<Arc<Agent>>> {
        let inside =
            |agent: &Agent, top: &PathBuf| agent.directory.iter().chain(&agent.project).any(|own| own.starts_with(top));
        let wanted = |agent: &&Arc<Agent>| {
            options.workspace.as_ref().is_none_or(|workspace| agent.workspace == *workspace)
                && options.state.is_none_or(|state| agent.state == state)
                && (options.context.is_none() || agent.context == options.context)
                && options.directory.as_ref().is_none_or(|top| inside(agent, top))
        };
        let mut agents = self.agents();
        if let Some(after) = options.after {
            agents
                .find(|agent| agent.handle == after)
                .ok_or_else(|| error!(NotFound, "option `after`: there is no agent {after}"))?;
        }
        Ok(agents.filter(wanted).take(options.limit.map_or(usize::MAX, |limit| limit as usize)).cloned().collect())
    }

    pub fn counts(&self) -> Counts {
        Counts { running: self.running.len() as u32, attention: self.needing_attention().len() as u32 }
    }

    pub fn counts_by_context(&self) -> &BTreeMap<ContextName, Counts> {
        &self.contexts
    }

    /// Adds an agent to its context's counts, or takes it out of them.
    fn count(&mut self, agent: &Agent, change: fn(u32, u32) -> u32) {
        let Some(context) = &agent.context else { return };
        let Counts { running, attention } = self.contexts.remove(context).unwrap_or_default();
        let running = change(running, agent.stoppable.into());
        let attention = change(attention, (!agent.attention.is_empty()).into());
        if running + attention > 0 {
            self.contexts.insert(context.clone(), Counts { running, attention });
        }
    }

    pub fn busy_roots(&self) -> impl Iterator<Item = Arc<Agent>> {
        self.busy_roots.iter().filter_map(|root| self.get(*root))
    }

    pub fn running(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.running.iter().map(|agent| self.entry(*agent).expect("the sets hold only agents of the view"))
    }

    pub fn needing_attention(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.needing_attention.iter().map(|agent| self.entry(*agent).expect("the sets hold only agents of the view"))
    }

    pub(super) fn entry(&self, agent: Handle) -> Option<&Entry> {
        self.trees.get(self.ranks.get(&agent)?)?.iter().find(|entry| entry.record.handle == agent)
    }

    pub(super) fn root_of(&self, agent: Handle) -> Option<Handle> {
        self.ranks.get(&agent).map(|(_, root)| *root)
    }

    pub(super) fn tree(&self, root: Handle) -> Option<Arc<[Entry]>> {
        self.trees.get(self.ranks.get(&root)?).cloned()
    }

    pub(super) fn roots(&self, workspace: &WorkspaceName) -> Vec<Handle> {
        self.trees
            .iter()
            .filter(|(_, tree)| tree[0].record.workspace == *workspace)
            .map(|((_, root), _)| *root)
            .collect()
    }

    pub(super) fn replace(&mut self, root: Handle, tree: Vec<Entry>) {
        let old = self.ranks.remove(&root).and_then(|rank| self.trees.remove(&rank));
        for agent in old.iter().flat_map(|tree| tree.iter()).map(|entry| &entry.record) {
            self.ranks.remove(&agent.handle);
            self.running.remove(&agent.handle);
            self.needing_attention.remove(&agent.handle);
            self.count(agent, u32::saturating_sub);
        }
        self.busy_roots.remove(&root);
        let Some(first) = tree.first() else { return };
        if first.record.busy {
            self.busy_roots.insert(root);
        }
        let rank = (Reverse(first.record.created_usec), root);
        self.ranks.insert(root, rank);
        for agent in tree.iter().map(|entry| &entry.record) {
            self.ranks.insert(agent.handle, rank);
            self.count(agent, u32::saturating_add);
            if agent.stoppable {
                self.running.insert(agent.handle);
            }
            if !agent.attention.is_empty() {
                self.needing_attention.insert(agent.handle);
            }
        }
        self.trees.insert(rank, tree.into());
    }
}
