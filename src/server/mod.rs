//! What only the server does: it keeps the live view, and tells the bus what changes.

pub mod boards;
mod cache;
pub mod calls;
mod dirty;
pub mod dump;
mod fleet;
mod indexer;
mod left_jobs;
mod matters;
mod meaning;
mod monitor;
mod output;
mod pending;
pub mod prompt;
pub mod queries;
mod refresh;
pub mod report;
mod settings;
mod storage;
mod view;
mod watch;
mod watcher;

use std::borrow::Borrow;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::context::{Context, units};
use crate::lifecycle::{self, drivers, outage};
use crate::model::agent::Agent;
use crate::model::error::{Doing, Result, for_each};
use crate::model::facts::Registration;
use crate::model::health::Check;
use crate::model::job::{self, Job};
use crate::model::record::Map;
use crate::model::task::Task;
use crate::model::transcript::Piece;
use crate::store::changes::Cursor;
use crate::store::{self, agents, jobs};
use crate::systemd::names;
use crate::verbs::action::rows;
use crate::verbs::agents::footprint::Abandoned;
use crate::verbs::manager::web;
pub use view::View;

pub enum Event {
    Agent(Arc<Agent>),
    AgentGone(Arc<Agent>),
    Output(Box<Piece>),
    Job(Box<Job>),
    Task(Box<Task>),
    Op(Map),
}

pub struct Server {
    pub cx: Context,
    pub calls: Arc<calls::Calls>,
    view: RwLock<View>,
    /// This is held for each refresh, so that an older reading never replaces a newer one.
    changes: Mutex<Cursor>,
    events: UnboundedSender<Event>,
    indexer: indexer::Indexer,
    embedder: meaning::Embedder,
    packer: storage::Packer,
    monitor: monitor::Monitor,
    boards: boards::Boards,
    /// This is noted for whatever may give a fleet something to do.
    pub fleets: pending::Pending<()>,
    /// This is noted for whatever may give `notify.command` something to run for.
    matters: pending::Pending<()>,
    /// This is noted when an agent may have begun to wait for a job.
    awaited_jobs: pending::Pending<()>,
    streams: Mutex<output::Streams>,
    /// Whether a job has begun or ended since the jobs were last looked after.
    jobs_changed: AtomicBool,
    /// What has gone wrong with inotify.
    watch_trouble: Mutex<Option<Check>>,
}

/// Lets the bus hand the server to a verb that needs only the context.
impl Borrow<Context> for Server {
    fn borrow(&self) -> &Context {
        &self.cx
    }
}

impl Server {
    /// Returns once the view is complete. From then on a thread keeps it so.
    pub fn start(cx: Context) -> Result<(Arc<Self>, UnboundedReceiver<Event>)> {
        let (events, receiver) = mpsc::unbounded_channel();
        // On a damaged database the view would only look smaller, and each write could do more harm.
        cx.db.read(store::quick_check)?;
        let changes = Mutex::new(cx.db.read(Cursor::latest)?);
        let server = Arc::new(Self {
            cx,
            calls: Arc::default(),
            view: RwLock::default(),
            changes,
            events,
            indexer: Default::default(),
            embedder: Default::default(),
            packer: Default::default(),
            monitor: Default::default(),
            boards: Default::default(),
            fleets: Default::default(),
            matters: Default::default(),
            awaited_jobs: Default::default(),
            streams: Mutex::default(),
            jobs_changed: true.into(),
            watch_trouble: Mutex::default(),
        });
        let mut watcher = watcher::Watcher::new(server.clone())?;
        server.settle_vanished_runs(|_| Some(units::LAUNCH_TIME));
        watcher.load();
        for recover in [web::recover, rows::recover, drivers::recover, outage::recover] {
            recover(&server.cx).unwrap_or_else(|cause| log::error!("Could not finish what was cut short: {cause}"));
        }
        server.take_back_abandoned_starts()?;
        server.indexer.expect_work();
        let projects = watcher.projects();
        server.spawn("watcher", move |_| watcher.run())?;
        server.spawn("indexer", |server| server.index())?;
        server.spawn("vectors", |server| server.keep_vectors())?;
        server.spawn("encoder", |server| server.encode_searches())?;
        server.spawn("storage", |server| server.keep_storage())?;
        server.spawn("monitor", |server| server.monitor())?;
        server.spawn("boards", move |server| server.watch_boards(projects))?;
        server.spawn("fleets", Self::run_fleets)?;
        server.spawn("matters", |server| server.announce_matters())?;
        server.spawn("left jobs", |server| server.find_left_jobs())?;
        Ok((server, receiver))
    }

    /// Takes back what starts that were cut short have left. That has a thread of its own, since a backlog's lock or a
    /// large worktree must not hold the server's start up.
    fn take_back_abandoned_starts(self: &Arc<Self>) -> Result<()> {
        let abandoned = Abandoned::all(&self.cx)?;
        if abandoned.is_empty() {
            return Ok(());
        }
        self.spawn("take back", |server| {
            if let Err(cause) = for_each(abandoned, |start| start.take_back(&server.cx)) {
                log::error!("A start that was cut short has left something: {cause}");
            }
        })
    }

    fn spawn(self: &Arc<Self>, name: &str, run: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<()> {
        let server = self.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || run(&server)).map(drop).doing("start a thread")
    }

    pub fn view(&self) -> RwLockReadGuard<'_, View> {
        self.view.read().expect("a panic ends the server")
    }

    /// Records the end of a unit that systemd says has gone, unless its exit hook has done so.
    pub fn unit_removed(&self, unit: &str) {
        match unit {
            names::EMBEDDER => self.embedder.unit_removed.wake(),
            names::PACKER => self.packer.unit_removed.wake(),
            names::WEB_SOCKET => {
                web::recover(&self.cx).unwrap_or_else(|cause| log::error!("The web view is not turned off: {cause}"));
            }
            _ => self.settle_vanished_runs(|running| (running == unit).then_some(Duration::from_secs(1))),
        }
    }

    /// Returns once a helper's unit is gone. `removed` is noted when systemd says so.
    fn await_removal(&self, unit: &str, removed: &pending::Pending<()>) -> Result<()> {
        while self.cx.systemd.exists(unit)? {
            removed.wait(Some(Duration::from_secs(10)));
        }
        Ok(())
    }

    /// Records the ends of runs whose units are gone. `older_than` says, for each unit to look at, how long it must
    /// have been missing.
    fn settle_vanished_runs(&self, older_than: impl Fn(&str) -> Option<Duration>) {
        let cx = &self.cx;
        let drivers = |agent: Registration| {
            let Some(run) = &agent.run else { return Ok(()) };
            older_than(&run.unit).map_or(Ok(()), |age| drivers::settle_if_vanished(cx, agent.handle, run, age))
        };
        let jobs = |job: job::Entry| match older_than(&job.run.unit) {
            Some(age) => lifecycle::jobs::settle_if_vanished(cx, &job, age),
            None => Ok(()),
        };
        let of_agents = cx.db.read(agents::running).and_then(|running| for_each(running, drivers));
        let of_jobs = cx.db.read(jobs::running).and_then(|running| for_each(running, jobs));
        for cause in [of_agents, of_jobs].into_iter().filter_map(Result::err) {
            log::warn!("Could not compare the running agents and jobs with their units: {cause}");
        }
    }

    fn emit(&self, event: Event) {
        // The receiver goes away only as the server stops.
        let _ = self.events.send(event);
    }
}
