//! `yog serve`: the server's life under systemd.

use std::fs::{File, TryLockError};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_blocking;

use crate::bus::{self, Service};
use crate::config::{Paths, process};
use crate::context::Context;
use crate::model::error::{Doing, Kind, Result, bail, error};
use crate::model::op::Verb;
use crate::server::{Event, Server, dump, prompt};
use crate::store::Durability;
use crate::substrate::balls;
use crate::systemd::{Manager, inhibitor, journal};
use crate::verbs::action::{self, Call, crash};
use crate::verbs::manager::reload;
use crate::{cli, desktop};

/// `EX_CONFIG`. The unit is not restarted after it, because another try would end the same way.
const CANNOT_WORK: u8 = 78;
/// How long the calls in progress have to finish at a stop.
const DRAIN: Duration = Duration::from_secs(20);

pub fn run() -> ExitCode {
    let (_lock, server, events) = match start() {
        Ok(started) => started,
        Err(cause) => {
            notify(&[NotifyState::Status(&cause.message)]);
            let failure = cli::fail(&cause);
            // The other server may end, and then a restart succeeds.
            if cause.kind == Kind::Refused {
                return failure;
            }
            let _ = zbus::block_on(bus::refuse_calls(&error!(Failed, "the service cannot start: {cause}")));
            return CANNOT_WORK.into();
        }
    };
    zbus::block_on(serve(server, events)).map_or_else(|cause| cli::fail(&cause), |()| ExitCode::SUCCESS)
}

fn start() -> Result<(File, Arc<Server>, UnboundedReceiver<Event>)> {
    // A thread that died would leave a server that answers from a stale view.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort()
    }));
    if let Err(cause) = journal::install_logger() {
        eprintln!("yog: cannot log to the journal: {cause}");
    }
    let paths = Paths::from_environment()?;
    paths.create()?;
    let lock = lock(&paths)?;
    paths.link_shims()?;
    crash::enable(&paths);
    balls::host::write_plugins(&paths)?;
    let (server, events) = Server::start(Context::new(paths, Durability::Synced))?;
    Ok((lock, server, events))
}

fn lock(paths: &Paths) -> Result<File> {
    let path = paths.data().join("server.lock");
    let what = format!("lock {}", path.display());
    let file = File::options().create(true).append(true).open(&path).doing(&what)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!(
                Refused,
                "another yog server is already running on {}; see `systemctl --user status yog`",
                paths.data().display()
            )
        }
        locked => locked.map(|()| file).doing(&what),
    }
}

async fn serve(server: Arc<Server>, mut events: UnboundedReceiver<Event>) -> Result<()> {
    let listen = |kind| signal(kind).doing("listen for signals");
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let (mut hangup, mut user1) = (listen(SignalKind::hangup())?, listen(SignalKind::user_defined1())?);
    let mut service = Service::export(&server).await.map_err(|cause| match cause {
        zbus::Error::NameTaken => error!(Refused, "another yog server already has the name {} on this bus", bus::NAME),
        cause => error!(Failed, "cannot serve on the session bus: {cause}"),
    })?;
    let mut removals = Manager::removed_units(&service.connection).await?;
    let watchdog = sd_notify::watchdog_enabled().map(|limit| tokio::spawn(feed_watchdog(server.clone(), limit)));
    let mut for_prompts = prompt::Written::default();
    for_prompts.update(&server);
    notify(&[NotifyState::Ready, NotifyState::Status(&server.view().counts().to_string())]);

    let bus = service.connection.clone();
    start_notifier(server.clone(), bus.clone())?;
    let (awake, wanted) = tokio::sync::watch::channel(false);
    tokio::spawn(inhibitor::keep_awake(wanted));
    let mut was_busy = false;
    loop {
        let is_busy = server.view().busy_roots().next().is_some();
        if is_busy != was_busy {
            was_busy = is_busy;
            awake.send_replace(is_busy && server.cx.config().desktop.keep_awake.0);
        }
        let server = server.clone();
        tokio::select! {
            Some(event) = events.recv() => {
                service.announce(event).await.doing("send a signal")?;
                if events.is_empty() {
                    for_prompts.update(&server);
                }
                if events.is_empty() && let Some(counts) = service.announce_counts().await.doing("send a signal")? {
                    notify(&[NotifyState::Status(&counts.to_string())]);
                }
            }
            Some(unit) = removals.next() => drop(spawn_blocking(move || server.unit_removed(&unit))),
            _ = hangup.recv() => drop(spawn_blocking(move || {
                let (client, options) = ("SIGHUP".into(), Default::default());
                let call = Call { verb: Verb::Reload, client, context: None, reader: None, args: [], options };
                action::perform(&server.cx, call, reload::reload)
            })),
            _ = user1.recv() => drop(spawn_blocking(move || dump::to_journal(&server))),
            () = bus.closed() => bail!(Failed, "the session bus went away"),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }

    notify(&[NotifyState::Stopping, NotifyState::Status("Stopping; the agents go on")]);
    if let Some(watchdog) = watchdog {
        watchdog.abort();
    }
    // Signals that nobody reads would stall the replies that are still to be sent.
    drop(removals);
    let _ = bus.release_name(bus::NAME).await;
    let finish = move || {
        server.save_readings();
        server.calls.wait_until_none(DRAIN);
    };
    let _ = spawn_blocking(finish).await;
    tokio::task::yield_now().await;
    bus.flush().await.doing("send the last replies")
}

/// Starts the desktop notifier. It is a client like any other, on a thread of its own, so a notification server that
/// hangs delays nothing else.
fn start_notifier(server: Arc<Server>, bus: zbus::Connection) -> Result<()> {
    let binary = Paths::binary()?;
    let run = move || {
        let cx = &server.cx;
        let variable = |name: &str| cx.systemd.variable(name).ok().flatten().filter(|value| !value.is_empty());
        let here = desktop::Desktop { variable: &variable, search_path: process::search_path(), binary };
        let is_wanted = || cx.config().desktop.notifications.0;
        let memory = cx.paths.runtime.join("yog/notifications.json");
        let client = bus::Client::connect().map(|client| client.only_of(&bus));
        if let Err(cause) = client.and_then(|client| desktop::notify(&client, &here, &is_wanted, &memory)) {
            log::warn!("No more notifications are sent: {cause}");
        }
    };
    std::thread::Builder::new().name("notifier".into()).spawn(run).map(drop).doing("start a thread")
}

/// Reports to systemd's watchdog. Each report proves that the bus's thread runs and that the view can be refreshed.
async fn feed_watchdog(server: Arc<Server>, limit: Duration) {
    loop {
        tokio::time::sleep(limit / 3).await;
        let server = server.clone();
        if spawn_blocking(move || server.catch_up()).await.is_ok() {
            notify(&[NotifyState::Watchdog]);
        }
    }
}

fn notify(states: &[NotifyState<'_>]) {
    sd_notify::notify(states).unwrap_or_else(|cause| log::warn!("Could not notify systemd: {cause}"));
}
