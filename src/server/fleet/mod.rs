//! A thread for each project that has a fleet or a task in progress, so that one project's remote delays no other.
//!
//! Each pass decides from what is stored, so a restart changes nothing.

mod pass;
mod upkeep;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Server;
use super::pending::Pending;
use crate::lifecycle::drivers;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::store::tasks;
use crate::substrate::balls::Project;
use crate::substrate::git::CommitId;

/// How long after an error that is no task's own the next try comes.
const SECOND_TRY: Duration = Duration::from_secs(30);

/// Why a project's thread is woken.
#[derive(Default, PartialEq)]
enum Order {
    #[default]
    LookAgain,
    End,
}

impl Server {
    /// The thread that starts, wakes and ends those of the projects.
    pub(super) fn run_fleets(self: &Arc<Self>) {
        let mut threads = HashMap::new();
        loop {
            let woken = self.wake_projects(&mut threads);
            let launched = drivers::launch_queued(&self.cx);
            if let Err(cause) = woken.and(launched) {
                log::warn!("The fleets wait: {cause}");
                self.fleets.wait(Some(SECOND_TRY));
            } else {
                self.fleets.wait(None);
            }
        }
    }

    fn wake_projects(self: &Arc<Self>, threads: &mut HashMap<PathBuf, Arc<Pending<Order>>>) -> Result<()> {
        let (entries, fleets) = self.cx.db.read(|db| Ok((tasks::in_progress(db)?, tasks::fleets(db)?)))?;
        let mut projects: BTreeSet<PathBuf> = entries.into_iter().map(|entry| entry.project).collect();
        projects.extend(fleets.into_iter().map(|fleet| fleet.project));
        for (_, idle) in threads.extract_if(|top, _| !projects.contains(top)) {
            idle.note(|order| *order = Order::End);
        }
        for top in projects {
            if let Some(orders) = threads.get(&top) {
                orders.wake();
                continue;
            }
            let (orders, project) = (Arc::<Pending<Order>>::default(), Project::at(&self.cx.paths, &top));
            let own = orders.clone();
            self.spawn("fleet", move |server| ProjectThread::new(server, project).run(&own))?;
            threads.insert(top, orders);
        }
        Ok(())
    }
}

/// One project's thread. What it keeps between passes only saves work.
struct ProjectThread<'a> {
    server: &'a Server,
    project: Project,
    /// Whether the backlog or the code is exchanged with a remote. Each pass finds that out anew.
    has_remote: bool,
    next_pass: Option<Duration>,
    /// When the backlog was last fetched, and why that failed if it did.
    synced: Option<(Instant, Option<String>)>,
    /// When closing a delivered task in the backlog last failed.
    failed_closes: HashMap<Handle, Instant>,
    /// The tips of the checked-out branch and the work branch at which a pull request was not merged.
    unmerged: HashMap<Handle, [Option<CommitId>; 2]>,
}

impl<'a> ProjectThread<'a> {
    fn new(server: &'a Server, project: Project) -> Self {
        Self {
            server,
            project,
            has_remote: false,
            next_pass: None,
            synced: None,
            failed_closes: HashMap::new(),
            unmerged: HashMap::new(),
        }
    }

    fn run(mut self, orders: &Pending<Order>) {
        loop {
            let kept_up = self.keep_up_with_tasks();
            self.try_again_after(kept_up);
            let passed = self.pass();
            self.try_again_after(passed);
            if orders.wait(self.next_pass.take()) == Order::End {
                return;
            }
        }
    }

    fn come_back_in(&mut self, wait: Duration) {
        self.next_pass = Some(self.next_pass.map_or(wait, |known| known.min(wait)));
    }

    fn try_again_after(&mut self, outcome: Result<()>) {
        if let Err(cause) = outcome {
            log::warn!("A step on the tasks of {} failed, and is tried again: {cause}", self.project.top.display());
            self.come_back_in(SECOND_TRY);
        }
    }
}
