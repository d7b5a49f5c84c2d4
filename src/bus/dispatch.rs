//! Runs a verb for a method call: on a thread of its own, so that a slow one delays no other.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::Connection;
use zbus::message::Header;

use super::incoming::Options;
use super::wire::Record;
use crate::model::error::{Doing, Result, bail};
use crate::model::op::Verb;
use crate::model::record;
use crate::server::calls::Caller;
use crate::server::{Server, calls};

use crate::verbs::action::{self, Action, Call};

/// Clients give up after 25 s, and yog promises a reply within 20.
const TIMEOUT: Duration = Duration::from_secs(19);

pub async fn action<const N: usize, O: DeserializeOwned + 'static, T: Serialize + 'static>(
    server: &Arc<Server>,
    bus: &Connection,
    header: &Header<'_>,
    verb: Verb,
    args: [String; N],
    options: Options,
    perform: Action<N, O, T>,
) -> Result<Record> {
    // A caller that has gone cannot be shown to be the operator.
    let Caller { name: client, is_operator } =
        caller(bus, header).await.unwrap_or_else(|| Caller { name: sender(header), is_operator: false });
    let perform: Action<N, O, T> = if is_operator {
        if options.0.is_ok() { perform } else { |_, _, _, _| Err(Options::too_large()) }
    } else {
        |_, _, _, _| {
            bail!(
                AccessDenied,
                "only the operator may do this, and the caller is inside an agent's units, or did not wait for the reply"
            )
        }
    };
    let call = Call { verb, client: client.clone(), args, options: options.0.unwrap_or_default() };
    let work = move |server: &Server| {
        let result = action::perform(&server.cx, call, perform);
        server.catch_up();
        server.fleets.note(|()| ());
        Ok(Record::of(&result?))
    };
    run(server, header, client, work).await
}

pub async fn query<const N: usize, C: 'static, O: DeserializeOwned + 'static, T: Send + 'static>(
    server: &Arc<Server>,
    header: &Header<'_>,
    args: [String; N],
    options: Options,
    read: fn(&C, [&str; N], O) -> Result<T>,
) -> Result<T>
where
    Server: Borrow<C>,
{
    let options = options.0?;
    let work =
        move |server: &Server| read(server.borrow(), args.each_ref().map(String::as_str), record::options(options)?);
    run(server, header, sender(header), work).await
}

async fn run<T: Send + 'static>(
    server: &Arc<Server>,
    header: &Header<'_>,
    client: String,
    work: impl FnOnce(&Server) -> Result<T> + Send + 'static,
) -> Result<T> {
    let interface = header.interface().and_then(|name| name.as_str().rsplit('.').next()).unwrap_or_default();
    let method = format!("{interface}.{}", header.member().map_or("", |member| member.as_str()));
    let (server, listed_as, began) = (server.clone(), method.clone(), Instant::now());
    let thread = tokio::task::spawn_blocking(move || {
        let _listed =
            server.calls.begin(calls::Call { method: listed_as, client, began, thread: std::thread::current().id() });
        work(&server)
    });
    match tokio::time::timeout(TIMEOUT, thread).await {
        Ok(result) => result.doing(format_args!("finish {method}"))?,
        Err(_) => {
            bail!(Failed, "{method} is taking over {TIMEOUT:?} and goes on; `yog ops` will show how an action ended")
        }
    }
}

fn sender(header: &Header<'_>) -> String {
    header.sender().map(ToString::to_string).unwrap_or_default()
}

async fn caller(bus: &Connection, header: &Header<'_>) -> Option<Caller> {
    let daemon = Some("org.freedesktop.DBus");
    let reply =
        bus.call_method(daemon, "/org/freedesktop/DBus", daemon, "GetConnectionUnixProcessID", &sender(header)).await;
    Caller::of_process(reply.ok()?.body().deserialize().ok()?)
}
