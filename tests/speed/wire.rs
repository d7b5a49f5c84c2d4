//! Times calls and signals on the bus. The clock stops when a message has arrived, before anything decodes it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use zbus::{Connection, Message, MessageStream, Variant};

use crate::support::bus::{NAME, PATH};
use crate::support::home;

type Record<'a> = HashMap<&'a str, Variant<'a>>;

pub struct Wire(Connection);

impl Wire {
    pub fn connect() -> Self {
        // Outside a session this would be a real user's bus.
        home();
        Self(zbus::block_on(async { zbus::connection::Builder::session().build().await }).unwrap())
    }

    /// A round trip to yog that does no work there.
    pub fn ping(&self) -> Duration {
        self.send("org.freedesktop.DBus.Peer", "Ping", &()).0
    }

    /// Calls a method such as `Agents.Get`, with no options.
    pub fn call(&self, method: &str, argument: Option<&str>) -> (Duration, Message) {
        let (interface, member) = method.split_once('.').unwrap();
        let interface = format!("{NAME}.{interface}");
        match argument {
            Some(argument) => self.send(&interface, member, &(argument, Record::new())),
            None => self.send(&interface, member, &(Record::new(),)),
        }
    }

    /// As [`Self::call`], for a list that must have this many records.
    pub fn list(&self, method: &str, argument: Option<&str>, records: usize) -> Duration {
        let (time, reply) = self.call(method, argument);
        assert_eq!(reply.body().deserialize::<Vec<Record>>().unwrap().len(), records, "the records of {method}");
        time
    }

    /// From the start of `change` until `Agents.Changed` carries a record with this `last_said`.
    pub fn until_changed(&self, last_said: &str, change: impl FnOnce()) -> Duration {
        let rule = format!("type='signal',interface='{NAME}.Agents',member='Changed'");
        let mut signals = zbus::block_on(MessageStream::for_match_rule(rule.as_str(), &self.0, None)).unwrap();
        let began = Instant::now();
        change();
        zbus::block_on(async move {
            loop {
                let (signal, time) = (signals.next().await.unwrap().unwrap(), began.elapsed());
                if signal.body().deserialize::<Record>().unwrap().get("last_said") == Some(&last_said.into()) {
                    return time;
                }
            }
        })
    }

    fn send(
        &self,
        interface: &str,
        member: &str,
        body: &(impl serde::Serialize + zbus::DynamicType),
    ) -> (Duration, Message) {
        zbus::block_on(async {
            let began = Instant::now();
            let reply = self.0.call_method(Some(NAME), PATH, Some(interface), member, body).await;
            (began.elapsed(), reply.unwrap_or_else(|cause| panic!("{member} failed: {cause}")))
        })
    }
}
