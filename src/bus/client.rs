//! The calling side of the bus. A call outlives a restart of the server and any wait, and an action still happens once.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zbus::connection::Builder;
use zbus::{Connection, DynamicType, Message, fdo};

use super::remote::{Host, Remote};
use super::wire::{self, Record};
use super::{NAME, PATH, agents, jobs, manager, policy, tasks, workspaces};
use crate::config::process::{self, random};
use crate::model::environment::{CONTEXT_VARIABLE, Environment};
use crate::model::error::{Doing, Error, Kind, Result, bail, error};
use crate::model::record::Map;

/// The server replies within 20 s of getting a call. The bus may first have to start it, which takes a while if there
/// are thousands of conversations to take in.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a server that went away during a call has to come back.
const RESTART_TIME: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Client {
    pub(super) connection: Connection,
    destination: String,
    remote: Option<Arc<Remote>>,
    request_id: Option<String>,
    /// This is told what an action waits on, each time that the server says it is still running.
    progress: fn(&str),
}

impl Client {
    pub fn connect() -> Result<Self> {
        Self::connect_to(None)
    }

    /// Connects to the session bus, or with a host to that user's bus over ssh.
    pub fn connect_to(host: Option<Host>) -> Result<Self> {
        let builder = host.as_ref().map_or_else(Builder::session, |host| Builder::address(host.bridge()));
        let connection = zbus::block_on(builder.method_timeout(CALL_TIMEOUT).build()).map_err(|cause| match &host {
            Some(host) => error!(Failed, "cannot reach the session bus of {host} ({cause}); check that `ssh` logs in there, and that the user has a systemd session"),
            None => error!(Failed, "cannot reach your session bus ({cause}); `yog doctor` says more"),
        })?;
        Ok(Self {
            connection,
            destination: NAME.into(),
            remote: host.map(Remote::new).map(Arc::new),
            request_id: None,
            progress: |_| {},
        })
    }

    /// Returns a client of the server that has this connection, which never starts another.
    pub fn only_of(self, server: &Connection) -> Self {
        Self { destination: server.unique_name().map_or(NAME.into(), ToString::to_string), ..self }
    }

    pub fn host(&self) -> Option<&Host> {
        self.remote.as_ref().map(|remote| &remote.host)
    }

    /// Returns the operator's variables on yog's machine: this process's, or those of a login there.
    pub fn environment(&self) -> Result<Environment> {
        let Some(remote) = &self.remote else { return Ok(process::environment()) };
        let mut environment = remote.environment()?;
        environment.0.extend(process::variable(CONTEXT_VARIABLE).map(|name| (CONTEXT_VARIABLE.into(), name)));
        Ok(environment)
    }

    /// Makes a path absolute and checks that it is text. On another machine, a relative one is below the home there.
    pub fn path(&self, path: &Path) -> Result<PathBuf> {
        let whole = match &self.remote {
            Some(remote) if path.is_relative() => {
                Path::new(remote.environment()?.0.get("HOME").map_or("/", String::as_str))
                    .join(path.strip_prefix("~").unwrap_or(path))
            }
            _ => std::path::absolute(path)
                .map_err(|cause| error!(InvalidArgs, "cannot use the directory {path:?}: {cause}"))?,
        };
        if whole.to_str().is_none() {
            bail!(InvalidArgs, "the path {whole:?} is not UTF-8, which D-Bus cannot carry; rename it");
        }
        Ok(whole)
    }

    /// Calls a method such as `Agents.follow` with untyped options, for a face that only passes them on.
    pub fn call_untyped(&self, method: &str, args: &[String], options: Map, is_action: bool) -> Result<Value> {
        let (interface, method) =
            method.split_once('.').ok_or_else(|| error!(InvalidArgs, "{method} names no interface"))?;
        let (interface, options) =
            (format!("{NAME}.{interface}"), if is_action { self.with_request_id(&options) } else { Record(options) });
        match &Vec::from_iter(args.iter().map(|arg| wire::clean(arg).into_owned()))[..] {
            [] => self.call(&interface, method, &(options,)),
            [one] => self.call(&interface, method, &(one, options)),
            [one, two, ..] => self.call(&interface, method, &(one, two, options)),
        }
    }

    /// Returns a client whose actions carry `request_id`, if there is one, in place of a fresh one each.
    pub fn with_id(&self, request_id: Option<String>) -> Self {
        Self { request_id, ..self.clone() }
    }

    /// Returns a client for one of several actions, each of which needs a request id of its own.
    pub fn for_part(&self, part: &str) -> Self {
        self.with_id(self.request_id.as_ref().map(|id| format!("{id} {part}")))
    }

    pub fn with_progress(self, progress: fn(&str)) -> Self {
        Self { progress, ..self }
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

    pub fn policy(&self) -> policy::Proxy<'_> {
        policy::Proxy(self)
    }

    pub fn tasks(&self) -> tasks::Proxy<'_> {
        tasks::Proxy(self)
    }

    pub(super) fn with_request_id(&self, options: &impl Serialize) -> Record {
        let id = self.request_id.clone().unwrap_or_else(|| format!("{:016x}{:016x}", random(), random()));
        let mut record = Record::of(options);
        record.0.insert("request_id".into(), id.into());
        record
    }

    /// Calls a method and reads its reply. `method` is in snake case, as the proxies name it.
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
            let call = self.connection.call_method(
                Some(self.destination.as_str()),
                PATH,
                Some(interface),
                member.as_str(),
                body,
            );
            match zbus::block_on(call) {
                Ok(reply) => return Ok(reply),
                Err(cause)
                    if went_away(&cause) && first_failure.get_or_insert_with(Instant::now).elapsed() < RESTART_TIME =>
                {
                    std::thread::sleep(Duration::from_millis(100));
                }
                Err(cause) => match explain(cause) {
                    // The same request id waits for the same action.
                    Error { kind: Kind::StillRunning, message } => {
                        (self.progress)(&message);
                        first_failure = None;
                    }
                    error => return Err(error),
                },
            }
        }
    }
}

fn read(reply: &Message) -> zbus::Result<Value> {
    let body = reply.body();
    if body.signature() == <Record as zbus::Type>::SIGNATURE {
        return Ok(body.deserialize::<Record>()?.0.into());
    }
    Ok(body.deserialize::<Vec<Record>>()?.into_iter().map(|record| Value::from(record.0)).collect())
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
