//! Brings trees of the view up to date, and signals the records that differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::dirty::{Dirty, Lock};
use super::view::Entry;
use super::{Event, Server};
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::store::agents;
use crate::substrate::litany::Workspace;
use crate::verbs::enrol;
use crate::verbs::survey::Survey;

impl Server {
    /// Takes in what the database says has changed. After an action, this makes the next query see its effect.
    pub fn catch_up(&self) {
        self.refresh(BTreeMap::new());
    }

    /// Turns dirty workspaces and agents into dirty roots, giving handles to agents that are new.
    pub(super) fn find_roots(&self, dirty: &mut Dirty) {
        let cx = &self.cx;
        for name in std::mem::take(&mut dirty.workspaces) {
            let workspace = Workspace::named(&cx.paths, &name);
            if let Some(cause) = enrol::workspace(cx, &workspace).err().filter(|_| workspace.exists()) {
                log::warn!("{cause}");
            }
            let shown = self.view().roots(&name);
            let registered = cx.db.read(|db| agents::roots(db, &name)).unwrap_or_default();
            shown.into_iter().chain(registered).for_each(|root| dirty.root(root, Lock::MayDiffer));
        }
        for ((name, id), lock) in std::mem::take(&mut dirty.agents) {
            if let Ok(Some(agent)) = enrol::agent(cx, &Workspace::named(&cx.paths, &name), &id) {
                dirty.root(agent.root, lock);
            }
        }
    }

    pub(super) fn refresh(&self, roots: BTreeMap<Handle, Lock>) {
        self.try_refresh(roots).unwrap_or_else(|cause| log::error!("The live view is behind: {cause}"));
    }

    fn try_refresh(&self, mut roots: BTreeMap<Handle, Lock>) -> Result<()> {
        let mut changes = self.changes.lock().expect("a panic ends the server");
        let mut cursor = *changes;
        let trees = self.cx.db.read(|db| {
            for agent in cursor.advance(db)? {
                let root = agents::root_of(db, agent)?.or_else(|| self.view().root_of(agent));
                roots.extend(root.filter(|root| !roots.contains_key(root)).map(|root| (root, Lock::Same)));
            }
            roots.iter().map(|(root, lock)| Ok((*root, *lock, agents::tree(db, *root)?))).collect::<Result<Vec<_>>>()
        })?;
        *changes = cursor;
        let mut survey = Survey::new(&self.cx.paths);
        for (root, lock, tree) in trees {
            self.refresh_tree(&mut survey, root, lock, tree);
        }
        Ok(())
    }

    fn refresh_tree(&self, survey: &mut Survey<'_>, root: Handle, lock: Lock, tree: Vec<Registration>) {
        let old = self.view().tree(root).unwrap_or_default();
        let old_entry = |agent: Handle| old.iter().find(|entry| entry.record.handle == agent);
        let was_driven_by_hand = |entry: &Entry| entry.record.stoppable && entry.record.unit.is_none();
        let surveyed = survey.tree(
            tree,
            |agent| old_entry(agent.handle).map(|entry| &entry.reading),
            |agent| lock == Lock::MayDiffer || old_entry(agent.handle).is_none_or(was_driven_by_hand),
        );

        let mut events = Vec::new();
        let mut entries = Vec::new();
        for agent in surveyed {
            let same = old_entry(agent.registration.handle).filter(|entry| *entry.record == agent.member.record);
            let record = same.map_or_else(|| Arc::new(agent.member.record), |entry| entry.record.clone());
            events.extend(same.is_none().then(|| Event::Agent(record.clone())));
            entries.push(Entry { record, reading: agent.reading });
        }
        let gone = old.iter().filter(|old| entries.iter().all(|entry| entry.record.handle != old.record.handle));
        events.extend(gone.map(|entry| Event::AgentGone(entry.record.clone())));
        self.view.write().expect("a panic ends the server").replace(root, entries);
        events.into_iter().for_each(|event| self.emit(event));
    }
}
