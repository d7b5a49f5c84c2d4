//! The connection to the user manager, which outlasts a restart of the bus, and the wait for one of its jobs.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use zbus::message::Type;
use zbus::proxy::CacheProperties;
use zbus::{Connection, MatchRule, MessageStream, OwnedObjectPath, fdo};

use super::Manager;
use super::proxies::{JobRemoved, ManagerProxy};

/// How long a call or a job may take. It is shorter than the 20 s in which every method of yog's replies.
const TIMEOUT: Duration = Duration::from_secs(15);

/// How long the bus or the manager may be away.
const OUTAGE: Duration = Duration::from_secs(8);

/// How long a job's signal is waited for before systemd is asked.
const SIGNAL_WAIT: Duration = Duration::from_millis(500);

/// The pause between two tries while the bus or the manager is away.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Makes a proxy for the manager, which takes no message on the bus.
pub(super) async fn manager_proxy(bus: &Connection) -> zbus::Result<ManagerProxy<'static>> {
    ManagerProxy::builder(bus).cache_properties(CacheProperties::No).build().await
}

/// Begins the match rule for one of the manager's signals.
///
/// A proxy's `receive_` methods also follow the owner of the manager's name. That would cost each unit's start another
/// match rule and another round trip.
pub(super) fn signal_rule(member: &'static str) -> zbus::match_rule::Builder<'static> {
    MatchRule::builder()
        .msg_type(Type::Signal)
        .sender("org.freedesktop.systemd1")
        .interface("org.freedesktop.systemd1.Manager")
        .member(member)
}

impl Manager {
    /// Has `queue` make a job for `unit`, waits for that job, and returns its result, such as `done`.
    pub(super) async fn run_job(
        &self,
        unit: &str,
        queue: impl AsyncFn(ManagerProxy<'static>) -> zbus::Result<OwnedObjectPath>,
    ) -> zbus::Result<String> {
        // The signal's third argument is the unit's name.
        let rule = signal_rule("JobRemoved").arg(2, unit.to_owned()).build()?;
        let removals = self.on_bus(async |bus| MessageStream::for_match_rule(rule.clone(), &bus, None).await).await?;
        let job = self.call(queue).await?;
        self.await_job(&job, removals).await
    }

    async fn await_job(&self, job: &OwnedObjectPath, mut removals: MessageStream) -> zbus::Result<String> {
        let id: u32 = job.as_str().rsplit('/').next().and_then(|id| id.parse().ok()).unwrap_or_default();
        let began = Instant::now();
        let mut is_gone = false;
        while began.elapsed() < TIMEOUT {
            match tokio::time::timeout(SIGNAL_WAIT, removals.next()).await {
                Ok(Some(Ok(message))) => {
                    let Some(signal) = JobRemoved::from_message(message) else { continue };
                    let removed = signal.args()?;
                    if removed.job == *job {
                        return Ok(removed.result);
                    }
                    continue;
                }
                // The signal was lost with the bus. If the job failed, the unit's exit hook says so.
                _ if is_gone => return Ok("done".into()),
                // The stream has ended with its connection, and no longer waits.
                Ok(_) => tokio::time::sleep(RETRY_PAUSE).await,
                Err(_) => {}
            }
            let found = self.call(async |manager| manager.get_job(id).await).await;
            is_gone = found.is_err_and(|cause| is_error(&cause, "NoSuchJob"));
        }
        Err(zbus::Error::Failure("systemd did not finish the job in time".into()))
    }

    /// Runs `ask` with the manager's proxy, and tries again as [`Self::on_bus`] does.
    pub(super) async fn call<T>(&self, ask: impl AsyncFn(ManagerProxy<'static>) -> zbus::Result<T>) -> zbus::Result<T> {
        self.on_bus(async |bus| ask(manager_proxy(&bus).await?).await).await
    }

    pub(super) fn call_blocking<T>(
        &self,
        ask: impl AsyncFn(ManagerProxy<'static>) -> zbus::Result<T>,
    ) -> zbus::Result<T> {
        zbus::block_on(self.call(ask))
    }

    /// Runs `ask`, and tries again while the bus restarts or the manager executes itself anew, as both do at an upgrade.
    pub(super) async fn on_bus<T>(&self, ask: impl AsyncFn(Connection) -> zbus::Result<T>) -> zbus::Result<T> {
        let began = Instant::now();
        loop {
            let answer = match self.connection().await {
                Ok(bus) => ask(bus).await,
                Err(cause) => Err(cause),
            };
            match answer {
                Err(cause) if is_transient(&cause) && began.elapsed() < OUTAGE => tokio::time::sleep(RETRY_PAUSE).await,
                answer => return answer,
            }
        }
    }

    pub(super) async fn connection(&self) -> zbus::Result<Connection> {
        let known = self.connection.lock().expect("nothing panics under it").clone();
        if let Some(connection) = known.filter(|connection| !connection.is_closed()) {
            return Ok(connection);
        }
        let connection =
            zbus::connection::Builder::address(self.address.as_str()).method_timeout(TIMEOUT).build().await?;
        *self.connection.lock().expect("nothing panics under it") = Some(connection.clone());
        Ok(connection)
    }
}

/// Whether an error is one that a restart of the bus or of the manager causes.
fn is_transient(error: &zbus::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected, UnexpectedEof};
    match error {
        zbus::Error::InputOutput(cause) => {
            matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | NotConnected | UnexpectedEof)
        }
        zbus::Error::Handshake(_) => true,
        // While the manager has no name, the bus tries to start one with `/bin/false`.
        zbus::Error::FDO(cause) => matches!(
            **cause,
            fdo::Error::NoReply(_)
                | fdo::Error::ServiceUnknown(_)
                | fdo::Error::NameHasNoOwner(_)
                | fdo::Error::Disconnected(_)
                | fdo::Error::SpawnChildExited(_)
        ),
        _ => false,
    }
}

/// Whether `error` is the D-Bus error whose name ends in `name`, such as `NoSuchUnit`.
pub(super) fn is_error(error: &zbus::Error, name: &str) -> bool {
    matches!(error, zbus::Error::MethodError(error, ..) if error.as_str().rsplit('.').next() == Some(name))
}
