//! The calling side of the bus. A call outlives a restart of the server, and an action still happens once.

use std::time::{Duration, Instant};

use futures_util::stream::SelectAll;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zbus::message::Type;
use zbus::{Connection, DynamicType, MatchRule, Message, MessageStream, fdo};

use super::wire::{self, Options, Record};
use super::{NAME, PATH, agents, jobs, manager, workspaces};
use crate::config::process::random;
use crate::model::error::{Doing, Error, Result, bail, error};

const CALL_TIMEOUT: Duration = Duration::from_secs(25);
/// How long a server that went away during a call has to come back.
const RESTART_TIME: Duration = Duration::from_secs(15);

pub struct Client {
    connection: Connection,
    request_id: Option<String>,
}

impl Client {
    pub fn connect() -> Result<Self> {
        Ok(Self { connection: connect()?, request_id: None })
    }

    /// A client whose actions carry `request_id`, if there is one, in place of a fresh one each.
    pub fn with_id(&self, request_id: Option<String>) -> Self {
        Self { connection: self.connection.clone(), request_id }
    }

    pub fn manager(&self) -> manager::Proxy<'_> {
        manager::Proxy(self)
    }

    pub fn workspaces(&self) -> workspaces::Proxy<'_> {
        workspaces::Proxy(self)
    }

    pub fn agents(&self) -> agents::Proxy<'_> {
        agents::Proxy(self)
    }

    pub fn jobs(&self) -> jobs::Proxy<'_> {
        jobs::Proxy(self)
    }

    pub fn policy(&self) -> super::policy::Proxy<'_> {
        super::policy::Proxy(self)
    }

    pub fn tasks(&self) -> super::tasks::Proxy<'_> {
        super::tasks::Proxy(self)
    }

    pub(super) fn with_request_id(&self, options: &impl Serialize) -> Record {
        let id = self.request_id.clone().unwrap_or_else(|| format!("{:016x}{:016x}", random(), random()));
        let mut record = Record::of(options);
        record.0.insert("request_id".into(), id.into());
        record
    }

    /// `method` is in snake case, as the proxies name it.
    pub(super) fn call<T: DeserializeOwned>(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<T> {
        let value = read(&self.reply(interface, method, body)?).doing("read yog's reply")?;
        serde_json::from_value(value).doing("read the reply, which may be from another version; run `yog install`")
    }

    pub(super) fn reply(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<Message> {
        let member: String = method.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
        let mut first_failure = None;
        loop {
            let call = self.connection.call_method(Some(NAME), PATH, Some(interface), member.as_str(), body);
            match zbus::block_on(call) {
                Ok(reply) => return Ok(reply),
                Err(cause)
                    if went_away(&cause) && first_failure.get_or_insert_with(Instant::now).elapsed() < RESTART_TIME =>
                {
                    std::thread::sleep(Duration::from_millis(100));
                }
                Err(cause) => return Err(explain(cause)),
            }
        }
    }
}

fn connect() -> Result<Connection> {
    let connection = zbus::block_on(zbus::connection::Builder::session().method_timeout(CALL_TIMEOUT).build());
    connection.map_err(|cause| error!(Failed, "cannot reach your session bus ({cause}); `yog doctor` says more"))
}

fn read(reply: &Message) -> zbus::Result<Value> {
    let body = reply.body();
    if body.signature() == <Options as zbus::Type>::SIGNATURE {
        return Ok(wire::to_map(&body.deserialize()?).into());
    }
    Ok(body.deserialize::<Vec<Options>>()?.into_iter().map(|record| Value::from(wire::to_map(&record))).collect())
}

fn went_away(cause: &zbus::Error) -> bool {
    matches!(cause, zbus::Error::FDO(cause) if matches!(**cause, fdo::Error::NoReply(_) | fdo::Error::NameHasNoOwner(_)))
}

fn explain(cause: zbus::Error) -> Error {
    let silent = error!(Failed, "the service did not answer ({cause}); `yog doctor` says more");
    match cause {
        zbus::Error::MethodError(name, Some(message), _) => {
            wire::error_kind(&name).map_or(silent, |kind| Error { kind, message })
        }
        zbus::Error::FDO(cause) => match *cause {
            fdo::Error::ServiceUnknown(_) => error!(NotEnabled, "the service is not installed; run `yog install`"),
            fdo::Error::UnknownMethod(_) | fdo::Error::UnknownInterface(_) => {
                error!(Failed, "an older yog is running; run `yog install`")
            }
            _ => silent,
        },
        _ => silent,
    }
}

/// Signals that tell a client to ask again. A restart of the server is one of them, so no change is missed.
///
/// They have a connection of their own: signals that nobody is reading would stall the calls.
pub struct Wakeups(SelectAll<MessageStream>);

impl Wakeups {
    /// Every signal of one interface, such as `Agents`.
    pub fn on(interface: &str) -> Result<Self> {
        let connection = connect()?;
        let signal = || MatchRule::builder().msg_type(Type::Signal);
        let rules =
            [signal().interface(format!("{NAME}.{interface}")), signal().member("NameOwnerChanged").arg(0, NAME)];
        let subscribe = async {
            let mut streams = SelectAll::new();
            for rule in rules {
                streams.push(MessageStream::for_match_rule(rule.build()?, &connection, None).await?);
            }
            Ok::<_, zbus::Error>(Self(streams))
        };
        zbus::block_on(subscribe).doing("listen to yog's signals")
    }

    /// Waits for at least one, and says whether it came before the deadline.
    pub async fn next(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let patience = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        match tokio::time::timeout(patience, self.0.next()).await {
            Err(_) => return Ok(false),
            Ok(Some(Ok(_))) => while let Some(Some(_)) = self.0.next().now_or_never() {},
            Ok(_) => bail!(Failed, "the session bus went away; the agents go on"),
        }
        Ok(true)
    }
}
