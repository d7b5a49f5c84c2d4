//! The connection to the user manager, which outlasts a restart of the bus, and the wait for one of its jobs.

use super::{INTERFACE, Manager, NAME, PATH};
use futures_util::StreamExt;
use serde::Serialize;
use std::time::{Duration, Instant};
use zbus::message::Type;
use zbus::{Connection, DynamicType, MatchRule, Message, MessageStream, OwnedObjectPath, fdo};

/// Shorter than the 20 s in which every method of yog's replies.
const TIMEOUT: Duration = Duration::from_secs(15);

/// How long the bus or the manager may be away.
const OUTAGE: Duration = Duration::from_secs(8);

/// How long a job's signal is waited for before systemd is asked.
const SECOND_LOOK: Duration = Duration::from_millis(500);

impl Manager {
    pub(super) fn signal(member: &'static str) -> zbus::match_rule::Builder<'static> {
        MatchRule::builder().msg_type(Type::Signal).sender(NAME).interface(INTERFACE).member(member)
    }

    pub(super) async fn is_loaded(&self, unit: &str) -> zbus::Result<bool> {
        match self.call("GetUnit", &unit).await {
            Err(missing) if is(&missing, "NoSuchUnit") => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Calls a method that queues a job, and waits for the job's result.
    pub(super) async fn run_job(
        &self,
        method: &str,
        unit: &str,
        body: &(impl Serialize + DynamicType),
    ) -> zbus::Result<String> {
        let rule = Self::signal("JobRemoved").arg(2, unit.to_owned()).build()?;
        let mut removals =
            self.on_bus(async |bus| MessageStream::for_match_rule(rule.clone(), &bus, None).await).await?;
        let job: OwnedObjectPath = self.call(method, body).await?.body().deserialize()?;
        let number: u32 = job.as_str().rsplit('/').next().and_then(|number| number.parse().ok()).unwrap_or_default();
        let (began, mut is_gone) = (Instant::now(), false);
        while began.elapsed() < TIMEOUT {
            match tokio::time::timeout(SECOND_LOOK, removals.next()).await {
                Ok(Some(Ok(signal))) => {
                    let (_, removed, _, result): (u32, OwnedObjectPath, String, String) =
                        signal.body().deserialize()?;
                    if removed == job {
                        return Ok(result);
                    }
                    continue;
                }
                // The signal was lost with the bus. If the job failed, the unit's exit hook says so.
                _ if is_gone => return Ok("done".into()),
                Ok(_) => tokio::time::sleep(SECOND_LOOK / 10).await,
                Err(_) => {}
            }
            is_gone = self.call("GetJob", &number).await.is_err_and(|missing| is(&missing, "NoSuchJob"));
        }
        Err(zbus::Error::Failure("systemd did not finish the job in time".into()))
    }

    pub(super) async fn call(&self, method: &str, body: &(impl Serialize + DynamicType)) -> zbus::Result<Message> {
        self.on_bus(async |bus| bus.call_method(Some(NAME), PATH, Some(INTERFACE), method, body).await).await
    }

    /// Tries again while the bus restarts or the manager executes itself anew, as both do at an upgrade.
    pub(super) async fn on_bus<T>(&self, ask: impl AsyncFn(Connection) -> zbus::Result<T>) -> zbus::Result<T> {
        let began = Instant::now();
        loop {
            match async { ask(self.connection().await?).await }.await {
                Err(cause) if is_passing(&cause) && began.elapsed() < OUTAGE => {
                    tokio::time::sleep(SECOND_LOOK / 10).await
                }
                result => return result,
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

fn is_passing(error: &zbus::Error) -> bool {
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

pub(super) fn is(error: &zbus::Error, name: &str) -> bool {
    matches!(error, zbus::Error::MethodError(error, ..) if error.as_str().rsplit('.').next() == Some(name))
}
