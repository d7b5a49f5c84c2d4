//! The thread that turns inotify's events into refreshes. While nothing happens, it sleeps with no timer.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use inotify::EventMask;
use rustix::event::{PollFd, PollFlags, poll};

use super::dirty::{Dirty, Driver};
use super::settings::Announced;
use super::watch::{Change, Folder, Watches};
use super::{Event, Server};
use crate::config::{InForce, Workspace};
use crate::context::units;
use crate::conversation::{Conversation, watch};
use crate::job::retention;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::health::Check;
use crate::model::name::WorkspaceName;
use crate::model::time::Usec;
use crate::store::ops::Tail;
use crate::substrate::balls::Project;
use crate::verbs::manager::reload;
use crate::verbs::policy;

/// One step of an agent makes a burst of events, and a driver locks its inbox just after opening it.
const GATHER: Duration = Duration::from_millis(3);
/// The least time between two refreshes. A step's events come every few milliseconds, and the server must not take a
/// core from the agent to read each.
const PACE: Duration = Duration::from_millis(25);
/// How many trees are read between two looks at the events and at waiting actions.
const BATCH: usize = 256;
/// A workspace that is being copied in changes in folders that are not watched, so it is read a few more times.
const SECOND_LOOKS: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(3), Duration::from_secs(15)];
/// How often running agents are compared with their units, and everything is read while watches are lacking.
const ROUND: Duration = Duration::from_secs(5);

/// An editor's save is several events, which are over within this time.
const SAVE_TIME: Duration = Duration::from_millis(100);
/// Text that streams in within this time goes out as one signal.
const OUTPUT_PACE: Duration = Duration::from_millis(25);
/// The readings are saved this long after the start, when the first queries have been answered, and at a stop.
const SAVE_AFTER: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Deferred {
    Hourly,
    Backlogs,
    /// Finds the jobs whose launch was cut short, and removes those that are past their retention.
    Jobs,
    Output,
    SaveReadings,
    Settings,
    Round,
    /// Tries again to read the trees that could not be read.
    Unread,
    SecondLook(WorkspaceName),
}

pub struct Watcher {
    server: Arc<Server>,
    watches: Watches,
    dirty: Dirty,
    /// The trees that could not be read when they were dirty.
    unread: BTreeMap<Handle, Driver>,
    ops: Tail,
    deferred: BTreeSet<(Instant, Deferred)>,
    known: BTreeSet<WorkspaceName>,
    projects: BTreeSet<PathBuf>,
    lacks_watches: bool,
    settings: Announced,
}

impl Watcher {
    pub fn new(server: Arc<Server>) -> Result<Self> {
        Ok(Self {
            watches: Watches::new().doing("start inotify; raise fs.inotify.max_user_instances")?,
            dirty: Dirty::default(),
            unread: BTreeMap::new(),
            ops: Tail::from_end(server.cx.log.clone()),
            deferred: BTreeSet::new(),
            known: BTreeSet::new(),
            projects: BTreeSet::new(),
            lacks_watches: false,
            settings: Announced::default(),
            server,
        })
    }

    /// Reads every agent once.
    pub fn load(&mut self) {
        self.rescan_everything();
        self.server.find_roots(&mut self.dirty);
        let mut roots = std::mem::take(&mut self.dirty.roots);
        let mut cached = self.server.cached_readings();
        while !roots.is_empty() {
            self.server.refresh(take_batch(&mut roots), Some(&mut cached));
            self.take_events();
        }
    }

    pub fn projects(&self) -> BTreeSet<PathBuf> {
        self.projects.clone()
    }

    pub fn run(mut self) {
        self.schedule(Deferred::SaveReadings, SAVE_AFTER);
        self.hourly();
        loop {
            let began = Instant::now();
            self.work();
            let is_up_to_date = self.dirty.is_empty();
            if is_up_to_date {
                let timeout = self
                    .deferred
                    .first()
                    .and_then(|(due, _)| due.saturating_duration_since(Instant::now()).try_into().ok());
                let _ = poll(&mut [PollFd::new(&self.watches.fd(), PollFlags::IN)], timeout.as_ref());
            }
            self.take_events();
            let rest_of_pace = if is_up_to_date { PACE.saturating_sub(began.elapsed()) } else { Duration::ZERO };
            std::thread::sleep(GATHER.max(rest_of_pace));
            self.take_events();
            self.do_deferred();
        }
    }

    /// Refreshes one batch of dirty trees, watches the agents that then run, and schedules what is due later.
    fn work(&mut self) {
        self.server.find_roots(&mut self.dirty);
        let batch = take_batch(&mut self.dirty.roots);
        if !self.server.refresh(batch.clone(), None) {
            self.unread.extend(batch);
            self.schedule(Deferred::Unread, ROUND);
        }
        for row in self.ops.new_rows() {
            self.server.embedder.hear_of(&row);
            // The view can lose an agent before its Delete has noted the garbage.
            self.server.packer.stale.wake();
            self.server.emit(Event::Op(row));
        }
        let any_runs = self.watch_running_agents();
        if any_runs || self.lacks_watches {
            self.schedule(Deferred::Round, ROUND);
        }
        if !self.is_scheduled(&Deferred::Jobs) && self.server.jobs_changed.swap(false, Ordering::Relaxed) {
            self.schedule(Deferred::Jobs, units::LAUNCH_TIME + Duration::from_secs(1));
        }
        if self.server.streams().any_due() {
            self.schedule(Deferred::Output, OUTPUT_PACE);
        }
    }

    /// Watches the folders of the agents that run now, and says whether there are any.
    fn watch_running_agents(&mut self) -> bool {
        let server = self.server.clone();
        let view = server.view();
        let mut folders = HashMap::new();
        for entry in view.running() {
            let agent = &entry.record;
            let Some(id) = &agent.id else { continue };
            let conversation = Conversation::new(&server.cx.paths, &agent.workspace, id);
            for folder in conversation.live_folders(entry.reading.summary().position.step) {
                folders.insert(folder, agent.handle);
            }
        }
        // What happened in a folder before its watch began is caught by reading once more.
        let newly = self.watches.watch_running(folders);
        for root in self.note_lack(newly).into_iter().flatten().filter_map(|agent| view.root_of(agent)) {
            self.dirty.root(root, Driver::Same);
        }
        view.running().len() > 0
    }

    fn is_scheduled(&self, work: &Deferred) -> bool {
        self.deferred.iter().any(|(_, scheduled)| scheduled == work)
    }

    fn schedule(&mut self, work: Deferred, delay: Duration) {
        if !self.is_scheduled(&work) {
            self.deferred.insert((Instant::now() + delay, work));
        }
    }

    fn do_deferred(&mut self) {
        while self.deferred.first().is_some_and(|(due, _)| *due <= Instant::now()) {
            match self.deferred.pop_first().expect("there is a first").1 {
                Deferred::SecondLook(name) => self.rescan_workspace(name),
                Deferred::Jobs => {
                    self.server.settle_vanished_runs(|_| Some(units::LAUNCH_TIME));
                    retention::prune(&self.server.cx)
                        .unwrap_or_else(|cause| log::warn!("Could not remove old jobs and blobs: {cause}"));
                }
                Deferred::Unread => {
                    for (root, driver) in std::mem::take(&mut self.unread) {
                        self.dirty.root(root, driver);
                    }
                }
                Deferred::Settings => {
                    let watched = self.watches.watch_settings(&self.server.cx.paths);
                    self.note_lack(watched);
                    self.settings.update(&self.server);
                    self.server.packer.stale.wake();
                }
                Deferred::Hourly => self.hourly(),
                Deferred::Backlogs => self.rescan_backlogs(),
                Deferred::Output => self.server.send_output(),
                Deferred::SaveReadings => self.server.save_readings(),
                Deferred::Round => {
                    self.server.settle_vanished_runs(|_| Some(units::LAUNCH_TIME));
                    if std::mem::take(&mut self.lacks_watches) {
                        self.rescan_everything();
                    }
                }
            }
        }
    }

    /// Runs every hour and at midnight, when the daily ceiling begins anew and the agents that are parked on it go on.
    fn hourly(&mut self) {
        policy::spend::resume(&self.server.cx, "yog");
        self.server.fleets.wake();
        self.server.packer.stale.wake();
        // Pruning has a thread of its own, since it waits for any checkpoint that is being taken.
        let server = self.server.clone();
        std::thread::spawn(move || {
            reload::prune(&server.cx).unwrap_or_else(|cause| log::warn!("Could not remove all that is old: {cause}"));
        });
        self.server.cx.log.catch_up().unwrap_or_else(|cause| log::warn!("{cause}"));
        let now = Usec::now().timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).time();
        let passed = (u64::from(now.hour() as u8) * 60 + u64::from(now.minute() as u8)) * 60;
        // At least once an hour: this clock stands still while the machine sleeps.
        self.schedule(Deferred::Hourly, Duration::from_secs((86400 - passed).min(3600)));
    }

    fn take_events(&mut self) {
        for change in self.watches.drain() {
            let Change::In { folder, name, mask } = change else {
                self.report("inotify's queue overflowed", "everything was read again", "fs.inotify.max_queued_events");
                self.rescan_everything();
                continue;
            };
            match folder {
                Folder::State if name != InForce::LAST_GOOD => {}
                Folder::State => self.schedule(Deferred::Settings, SAVE_TIME),
                Folder::Settings if self.is_on_way_to_settings(&name) => self.schedule(Deferred::Settings, SAVE_TIME),
                Folder::Settings => {}
                Folder::Backlogs
                    if !["balls", "clones", "tasks"].contains(&name.as_str()) && !name.starts_with('%') => {}
                Folder::Backlogs => {
                    self.rescan_backlogs();
                    self.deferred.extend(SECOND_LOOKS.map(|delay| (Instant::now() + delay, Deferred::Backlogs)));
                }
                Folder::Refs(_) if name.ends_with(".lock") => {}
                Folder::Refs(top) if mask.contains(EventMask::ISDIR) => {
                    self.rescan_project(&Project::at(&self.server.cx.paths, &top))
                }
                Folder::Refs(top) => self.server.project_changed(&top),
                Folder::Workspaces => {
                    if let Ok(workspace) = name.parse() {
                        self.add_workspace(workspace);
                    }
                }
                Folder::Conversations(workspace, folder) => match folder.change(&name) {
                    Some(watch::Change::Workspace) => self.rescan_workspace(workspace),
                    Some(watch::Change::NewFolder) => self.new_folder(&workspace),
                    Some(watch::Change::Conversation(id)) => self.dirty.agent(&workspace, id, Driver::Same),
                    Some(watch::Change::Driver(id)) => self.dirty.agent(&workspace, id, Driver::MayDiffer),
                    None => {}
                },
                // Streaming text changes no record.
                Folder::Running(agent) if mask.contains(EventMask::MODIFY) => self.server.streams().note_more(agent),
                Folder::Running(agent) => {
                    if let Some(root) = self.server.view().root_of(agent) {
                        self.dirty.root(root, Driver::Same);
                    }
                }
            }
        }
    }

    fn is_on_way_to_settings(&self, name: &str) -> bool {
        let file = self.server.cx.paths.config_file();
        file.iter().any(|part| part == name) || file.canonicalize().is_ok_and(|real| real.ends_with(name))
    }

    /// Watches every workspace and backlog, and has all of them read again.
    fn rescan_everything(&mut self) {
        let watched = self.watches.watch_top(&self.server.cx.paths);
        self.note_lack(watched);
        self.schedule(Deferred::Settings, Duration::ZERO);
        self.known.extend(Workspace::all(&self.server.cx.paths).into_iter().map(|workspace| workspace.name));
        for name in self.known.clone() {
            self.rescan_workspace(name);
        }
        self.rescan_backlogs();
    }

    fn rescan_backlogs(&mut self) {
        let watched = self.watches.watch_backlogs(&self.server.cx.paths);
        self.note_lack(watched);
        for project in Project::all(&self.server.cx.paths) {
            self.rescan_project(&project);
        }
    }

    fn rescan_project(&mut self, project: &Project) {
        let watched = self.watches.watch_project(project);
        self.note_lack(watched);
        self.projects.insert(project.top.clone());
        self.server.project_changed(&project.top);
    }

    fn add_workspace(&mut self, name: WorkspaceName) {
        self.deferred.extend(SECOND_LOOKS.map(|delay| (Instant::now() + delay, Deferred::SecondLook(name.clone()))));
        self.known.insert(name.clone());
        self.rescan_workspace(name);
    }

    fn rescan_workspace(&mut self, name: WorkspaceName) {
        let watched = self.watches.watch_workspace(&Workspace::named(&self.server.cx.paths, &name));
        self.note_lack(watched);
        self.dirty.workspaces.insert(name);
    }

    /// Watches a folder that has appeared in a workspace, and reads what changed before the watch began.
    fn new_folder(&mut self, name: &WorkspaceName) {
        let workspace = Workspace::named(&self.server.cx.paths, name);
        let watched = self.watches.watch_workspace(&workspace);
        self.note_lack(watched);
        for id in watch::changed_unwatched(&workspace) {
            self.dirty.agent(name, id, Driver::Same);
        }
    }

    /// Reports that inotify has run out of watches, if `watched` failed.
    fn note_lack<T>(&mut self, watched: io::Result<T>) -> Option<T> {
        if watched.is_err() {
            self.lacks_watches = true;
            self.report(
                "inotify ran out of watches",
                "until it has some, everything is read every 5 s",
                "fs.inotify.max_user_watches",
            );
        }
        watched.ok()
    }

    fn report(&self, what: &str, response: &str, limit: &str) {
        let check = Check::warning(
            "live view",
            format!("{what} at {:.0}; {response}", Usec::now().timestamp()),
            format!("raise {limit} with sysctl"),
        );
        if self.server.watch_trouble.lock().expect("a panic ends the server").replace(check).is_none() {
            log::warn!("{what}; {response}. Raise {limit} with sysctl");
        }
    }
}

fn take_batch(roots: &mut BTreeMap<Handle, Driver>) -> BTreeMap<Handle, Driver> {
    std::iter::from_fn(|| roots.pop_first()).take(BATCH).collect()
}
