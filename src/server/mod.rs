//! What only the server does: it keeps the live view, and tells the bus what changes.

pub mod boards;
mod cache;
pub mod calls;
mod dirty;
pub mod dump;
mod fleet;
mod indexer;
mod monitor;
mod output;
mod pending;
pub mod queries;
mod refresh;
mod view;
mod watch;
mod watcher;

use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::context::{Context, units};
use crate::lifecycle::{self, drivers, outage};
use crate::model::agent::Agent;
use crate::model::error::{Doing, Result};
use crate::model::health::Check;
use crate::model::job::Job;
use crate::model::record::Map;
use crate::model::task::Task;
use crate::model::transcript::Piece;
use crate::store::changes::Cursor;
use crate::store::{agents, jobs};
use crate::verbs;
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
    /// Held for each refresh, so that an older reading never replaces a newer one.
    changes: Mutex<Cursor>,
    events: UnboundedSender<Event>,
    indexer: indexer::Indexer,
    monitor: monitor::Monitor,
    boards: boards::Boards,
    /// Noted for whatever may give a fleet something to do.
    pub fleets: pending::Pending<()>,
    streams: Mutex<output::Streams>,
    /// A job has begun or ended since the jobs were last looked after.
    jobs_changed: std::sync::atomic::AtomicBool,
    /// What has gone wrong with inotify.
    watch_trouble: Mutex<Option<Check>>,
}

/// Lets the bus hand the server to a verb that needs only the context.
impl std::borrow::Borrow<Context> for Server {
    fn borrow(&self) -> &Context {
        &self.cx
    }
}

impl Server {
    /// Returns once the view is complete. From then on a thread keeps it so.
    pub fn start(cx: Context) -> Result<(Arc<Self>, UnboundedReceiver<Event>)> {
        let (events, receiver) = mpsc::unbounded_channel();
        // On a damaged database the view would only look smaller, and each write could do more harm.
        cx.db.read(crate::store::quick_check)?;
        let changes = Mutex::new(cx.db.read(Cursor::latest)?);
        let server = Arc::new(Self {
            cx,
            calls: Arc::default(),
            view: RwLock::default(),
            changes,
            events,
            indexer: Default::default(),
            monitor: Default::default(),
            boards: Default::default(),
            fleets: Default::default(),
            streams: Mutex::default(),
            jobs_changed: true.into(),
            watch_trouble: Mutex::default(),
        });
        let mut watcher = watcher::Watcher::new(server.clone())?;
        server.settle_vanished_runs(|_| Some(units::LAUNCH_TIME));
        watcher.load();
        for recovered in [verbs::action::recover(&server.cx), drivers::recover(&server.cx), outage::recover(&server.cx)]
        {
            recovered.unwrap_or_else(|cause| log::error!("Could not finish what was cut short: {cause}"));
        }
        server.indexer.expect_work();
        let projects = watcher.projects();
        server.spawn("watcher", move |_| watcher.run())?;
        server.spawn("indexer", Self::index)?;
        server.spawn("monitor", Self::monitor)?;
        server.spawn("boards", move |server| server.watch_boards(projects))?;
        server.spawn("fleets", Self::run_fleets)?;
        Ok((server, receiver))
    }

    fn spawn(self: &Arc<Self>, name: &str, run: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        let server = self.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || run(&server)).map(drop).doing("start a thread")
    }

    pub fn view(&self) -> RwLockReadGuard<'_, View> {
        self.view.read().expect("a panic ends the server")
    }

    /// systemd says that a unit has gone. Its exit hook should have recorded that; if not, this does.
    pub fn unit_removed(&self, unit: &str) {
        self.settle_vanished_runs(|running| (running == unit).then_some(Duration::from_secs(1)));
    }

    /// `older_than` says, for each unit to look at, how long it must have been missing.
    fn settle_vanished_runs(&self, older_than: impl Fn(&str) -> Option<Duration>) {
        let settled = self.cx.db.read(agents::running).and_then(|running| {
            let mut runs = running.iter().filter_map(|agent| Some((agent.handle, agent.run.as_ref()?)));
            runs.try_for_each(|(agent, run)| {
                older_than(&run.unit).map_or(Ok(()), |age| drivers::settle_if_vanished(&self.cx, agent, run, age))
            })
        });
        let settled = settled.and(self.cx.db.read(jobs::running)).and_then(|running| {
            running.iter().try_for_each(|job| {
                older_than(&job.run.unit).map_or(Ok(()), |age| lifecycle::jobs::settle_if_vanished(&self.cx, job, age))
            })
        });
        settled.unwrap_or_else(|cause| {
            log::warn!("Could not compare the running agents and jobs with their units: {cause}")
        });
    }

    fn emit(&self, event: Event) {
        // The receiver goes away only as the server stops.
        let _ = self.events.send(event);
    }
}
