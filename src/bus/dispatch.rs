//! Runs a verb for a method call: on a thread of its own, so that a slow one delays no other.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zbus::Connection;
use zbus::message::Header;

use super::incoming::Options;
use super::wire::Record;
use crate::config::waits;
use crate::model::error::{Doing, Result, bail};
use crate::model::op::Verb;
use crate::model::record;
use crate::server::Server;
use crate::server::calls::{self, Caller};
use crate::verbs::action::{self, Action, Call, REPLY_TIME, REQUEST_ID};

/// How often a repeated call looks whether its first try has ended.
const REPEAT_PACE: Duration = Duration::from_millis(25);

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
    let Caller { name: client, operator } =
        caller(bus, header).await.unwrap_or_else(|| Caller { name: sender(header), operator: None });
    // A refusal takes the action's place, so that it gets a row like any other failure.
    let perform: Action<N, O, T> = match &options.0 {
        _ if operator.is_none() => |_, _, _, _| {
            bail!(
                AccessDenied,
                "only the operator may do this, and the caller is inside an agent's units, or did not wait for the reply"
            )
        },
        Err(_) => |_, _, _, _| Err(Options::too_large()),
        Ok(_) => perform,
    };
    let options = options.0.unwrap_or_default();
    let call = Call { verb, client: client.clone(), context: None, reader: operator, args, options };
    let request_id = call.options.get(REQUEST_ID).and_then(Value::as_str).map(str::to_owned);
    let work = move |server: &Server| {
        let result = action::perform(&server.cx, call, perform);
        server.catch_up();
        server.fleets.wake();
        Ok(Record::of(&result?))
    };
    run(server, header, client, request_id, work).await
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
    run(server, header, sender(header), None, work).await
}

async fn run<T: Send + 'static>(
    server: &Arc<Server>,
    header: &Header<'_>,
    client: String,
    request_id: Option<String>,
    work: impl FnOnce(&Server) -> Result<T> + Send + 'static,
) -> Result<T> {
    let interface = header.interface().and_then(|name| name.as_str().rsplit('.').next()).unwrap_or_default();
    let method = format!("{interface}.{}", header.member().map_or("", |member| member.as_str()));
    let began = Instant::now();
    let thread_of_request = || server.calls.thread_of(request_id.as_deref()?);
    let finish = async {
        // A repeat waits here for its first try, so that many slow calls do not each take up more and more threads.
        while thread_of_request().is_some() {
            tokio::time::sleep(REPEAT_PACE).await;
        }
        let (server, method, request_id) = (server.clone(), method.clone(), request_id.clone());
        let listed_work = move || {
            let thread = std::thread::current().id();
            let _listed = server.calls.begin(calls::Call { method, client, request_id, began, thread });
            work(&server)
        };
        tokio::task::spawn_blocking(listed_work).await
    };
    if let Ok(result) = tokio::time::timeout(REPLY_TIME, finish).await {
        return result.doing(format_args!("finish {method}"))?;
    }
    if request_id.is_none() {
        bail!(Failed, "{method} is taking over {REPLY_TIME:?} and goes on; `yog ops` will show how an action ended");
    }
    match thread_of_request().and_then(waits::of) {
        Some((what, _)) => bail!(StillRunning, "{method} goes on, and waits on {what}"),
        None => bail!(StillRunning, "{method} goes on"),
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
