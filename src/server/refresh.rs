//! Brings trees of the view up to date, and signals the records that differ.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cache::Readings;
use super::dirty::{Dirty, Driver};
use super::view::Entry;
use super::{Event, Server};
use crate::config::Workspace;
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::job::Job;
use crate::registry::register;
use crate::registry::survey::{Survey, Surveyed};
use crate::store::{agents, jobs, tasks};

impl Server {
    /// Takes in what the database says has changed. After an action, this makes the next query see its effect.
    pub fn catch_up(&self) {
        self.refresh(BTreeMap::new(), None);
    }

    /// Turns dirty workspaces and agents into dirty roots, giving handles to agents that are new.
    pub(super) fn find_roots(&self, dirty: &mut Dirty) {
        let cx = &self.cx;
        for name in std::mem::take(&mut dirty.workspaces) {
            let workspace = Workspace::named(&cx.paths, &name);
            if let Err(cause) = register::workspace(cx, &workspace)
                && workspace.exists()
            {
                log::warn!("{cause}");
            }
            let shown = self.view().roots(&name);
            let registered = cx.db.read(|db| agents::roots(db, &name)).unwrap_or_default();
            for root in shown.into_iter().chain(registered) {
                dirty.root(root, Driver::MayDiffer);
            }
        }
        for ((name, id), driver) in std::mem::take(&mut dirty.agents) {
            if let Ok(Some(agent)) = register::agent(cx, &Workspace::named(&cx.paths, &name), &id) {
                dirty.root(agent.root, driver);
            }
        }
    }

    /// Reads the trees of `roots` and those that the database says have changed, and says whether it could.
    ///
    /// `cached` is given for the first view, which nobody has seen and which is therefore no change.
    pub(super) fn refresh(&self, roots: BTreeMap<Handle, Driver>, cached: Option<&mut Readings>) -> bool {
        self.try_refresh(roots, cached)
            .inspect_err(|cause| log::error!("The live view is out of date: {cause}"))
            .is_ok()
    }

    fn try_refresh(&self, mut roots: BTreeMap<Handle, Driver>, mut cached: Option<&mut Readings>) -> Result<()> {
        let mut changes = self.changes.lock().expect("a panic ends the server");
        let mut cursor = *changes;
        let trees = self.cx.db.read(|db| {
            for handle in cursor.advance(db)? {
                let root = agents::root_of(db, handle)?.or_else(|| self.view().root_of(handle));
                match root {
                    Some(root) => drop(roots.entry(root).or_default()),
                    None if let Some(job) = jobs::find(db, handle)? => {
                        self.jobs_changed.store(true, Ordering::Relaxed);
                        if let Some(delivery) = job.order.delivery() {
                            self.project_changed(&delivery.project);
                        }
                        if !job.order.is_for_tool() {
                            let output = job.end.as_ref().map(|end| end.output.plain());
                            self.emit(Event::Job(Box::new(Job { output, ..job.record() })));
                        }
                    }
                    None if let Some(task) = tasks::get(db, handle)? => self.project_changed(&task.project),
                    None => self.indexer.enqueue([handle]),
                }
            }
            roots
                .iter()
                .map(|(root, driver)| Ok((*root, *driver, agents::tree(db, *root)?)))
                .collect::<Result<Vec<_>>>()
        })?;
        *changes = cursor;
        let mut survey = Survey::new(&self.cx.paths);
        for (root, driver, tree) in trees {
            self.refresh_tree(&mut survey, root, driver, tree, cached.as_deref_mut());
        }
        Ok(())
    }

    fn refresh_tree(
        &self,
        survey: &mut Survey<'_>,
        root: Handle,
        driver: Driver,
        tree: Vec<Registration>,
        cached: Option<&mut Readings>,
    ) {
        let old = self.view().tree(root).unwrap_or_default();
        let old: HashMap<Handle, &Entry> = old.iter().map(|entry| (entry.record.handle, entry)).collect();
        let is_first_view = cached.is_some();
        let cached: Readings = cached
            .map(|cached| tree.iter().filter_map(|agent| cached.remove_entry(&agent.handle)).collect())
            .unwrap_or_default();
        let was_driven_by_hand = |entry: &&Entry| entry.record.stoppable && entry.record.unit.is_none();
        let surveyed = survey.tree(
            tree,
            |agent| old.get(&agent.handle).map(|entry| &entry.reading).or(cached.get(&agent.handle)),
            |agent| driver == Driver::MayDiffer || old.get(&agent.handle).is_none_or(was_driven_by_hand),
        );

        let Comparison { entries, events, moved, gone, speaking } = Comparison::of(old, surveyed, is_first_view);

        let mut view = self.view.write().expect("a panic ends the server");
        view.replace(root, entries);
        // Whoever sees the new records must find the index incomplete, so it is told before the view is let go.
        if !is_first_view {
            self.indexer.enqueue(moved.iter().copied().chain(gone));
        }
        drop(view);

        for (agent, known) in speaking {
            self.streams().note(agent, known);
        }
        if !is_first_view {
            self.monitor.enqueue(moved);
            for event in events {
                self.packer.stale.note(|has_deletion| *has_deletion |= matches!(event, Event::AgentGone(_)));
                self.tell_board_and_fleet(&event);
                if let Event::Agent(agent) = &event {
                    self.tell_about_waits(agent);
                }
                self.emit(event);
            }
        }
    }

    /// Wakes the threads that look after an agent which waits for the operator, or for a job.
    fn tell_about_waits(&self, agent: &Agent) {
        if !agent.attention.is_empty() {
            self.matters.wake();
        }
        if agent.jobs_due > 0 && (!agent.stoppable || agent.parent.is_some()) {
            self.awaited_jobs.wake();
        }
    }

    /// Passes on a change to an agent that has a task.
    fn tell_board_and_fleet(&self, event: &Event) {
        if let Event::Agent(agent) | Event::AgentGone(agent) = event
            && agent.task.is_some()
            && let Some(project) = &agent.project
        {
            self.boards.mark_stale(project);
            // A fleet has nothing to do about an agent's every step.
            if !agent.busy || agent.waits_for.is_some() || agent.queued.is_some() {
                self.fleets.wake();
            }
        }
    }
}

/// A tree's new entries, and how they differ from those in the view.
#[derive(Default)]
struct Comparison {
    entries: Vec<Entry>,
    events: Vec<Event>,
    /// The agents whose record or summary has changed.
    moved: Vec<Handle>,
    gone: Vec<Handle>,
    /// The moved agents that run or just did, each with the number of the last entry that was known of it.
    speaking: Vec<(Handle, u32)>,
}

impl Comparison {
    fn of(mut old: HashMap<Handle, &Entry>, surveyed: Vec<Surveyed>, is_first_view: bool) -> Self {
        let mut found = Self::default();
        for agent in surveyed {
            let handle = agent.registration.handle;
            let before = old.remove(&handle);
            let same = before.filter(|entry| *entry.record == agent.member.record);
            let record = same.map_or_else(|| Arc::new(agent.member.record), |entry| entry.record.clone());
            if same.is_none() {
                found.events.push(Event::Agent(record.clone()));
            }
            if same.is_none_or(|entry| entry.reading.summary() != agent.reading.summary()) {
                found.moved.push(handle);
                if record.stoppable || before.is_some_and(|entry| entry.record.stoppable) {
                    let known = before.map(|entry| &entry.reading).or(is_first_view.then_some(&agent.reading));
                    found.speaking.push((handle, known.map_or(0, |reading| reading.summary().position.entry)));
                }
            }
            found.entries.push(Entry { record, reading: agent.reading, raised: agent.member.raised.into() });
        }
        for (handle, entry) in old {
            found.events.push(Event::AgentGone(entry.record.clone()));
            found.gone.push(handle);
        }
        found
    }
}
