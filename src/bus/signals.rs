//! yog's signals, for its own clients.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::SelectAll;
use zbus::message::Type;
use zbus::{Connection, MatchRule, Message, MessageStream};

use super::wire::Record;
use super::{Client, NAME};
use crate::model::agent::Agent;
use crate::model::error::{Doing, Error, Result, error};
use crate::model::handle::Handle;
use crate::model::job::Job;
use crate::model::record::Map;
use crate::model::task::Task;

pub enum News {
    Agent(Box<Agent>),
    AgentGone(Handle),
    /// The agent has said more.
    Output(Handle),
    Job(Box<Job>),
    Task(Box<Task>),
    Verdict(Map),
    Op,
    /// A server has started. What changed while there was none is in no signal.
    ServerUp,
    ServerDown,
    /// The connection is lost, and nothing more will come.
    BusGone,
}

/// Hands each message that matches a rule to `receive`, on a thread of its own, and `None` once the connection ends.
///
/// Signals that nobody reads would stall the connection's calls, so `receive` must not wait.
pub fn pump(
    connection: &Connection,
    rules: Vec<zbus::match_rule::Builder<'static>>,
    mut receive: impl FnMut(Option<Message>) + Send + 'static,
) -> Result<()> {
    let subscribe = async {
        let mut streams = SelectAll::new();
        for rule in rules {
            streams.push(MessageStream::for_match_rule(rule.msg_type(Type::Signal).build()?, connection, None).await?);
        }
        Ok::<_, zbus::Error>(streams)
    };
    let mut streams = zbus::block_on(subscribe).doing("listen to signals")?;
    let read = async move {
        while let Some(Ok(message)) = streams.next().await {
            receive(Some(message));
        }
        receive(None);
    };
    std::thread::Builder::new().name("signals".into()).spawn(|| zbus::block_on(read)).map(drop).doing("start a thread")
}

pub fn owner_of(name: &'static str) -> zbus::match_rule::Builder<'static> {
    MatchRule::builder().sender("org.freedesktop.DBus").member("NameOwnerChanged").arg(0, name)
}

impl Client {
    /// Hands signals to `receive`. `topics` are interfaces such as `Jobs`, or single signals such as `Agents.Changed`.
    pub fn listen(&self, topics: &[&'static str], mut receive: impl FnMut(News) + Send + 'static) -> Result<()> {
        let rule = |topic: &&'static str| {
            let of = |interface: &str| MatchRule::builder().sender(NAME).interface(format!("{NAME}.{interface}"));
            topic.split_once('.').map_or_else(|| of(topic), |(interface, member)| of(interface).member(member))
        };
        let rules = topics.iter().map(rule).chain([owner_of(NAME)]).collect();
        pump(&self.connection, rules, move |message| {
            let Some(message) = message else { return receive(News::BusGone) };
            if let Some(news) = news(&message) {
                receive(news);
            }
        })
    }

    pub fn wakeups(&self, topic: &'static str) -> Result<Wakeups> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let mut sender = Some(sender);
        let wake = move |news| match news {
            News::BusGone => sender = None,
            _ => {
                if let Some(sender) = &sender {
                    // A full channel holds a wake-up already.
                    let _ = sender.try_send(());
                }
            }
        };
        self.listen(&[topic], wake)?;
        Ok(Wakeups(receiver))
    }
}

fn news(message: &Message) -> Option<News> {
    let (header, body) = (message.header(), message.body());
    let (interface, member) = (header.interface()?.as_str().rsplit('.').next()?, header.member()?.as_str());
    if member == "NameOwnerChanged" {
        let (_, _, owner): (&str, &str, &str) = body.deserialize().ok()?;
        return Some(if owner.is_empty() { News::ServerDown } else { News::ServerUp });
    }
    let Record(record) = body.deserialize().ok()?;
    let handle = |key: &str| record.get(key)?.as_str()?.parse().ok();
    match (interface, member) {
        ("Agents", "Changed") if record.contains_key("deleted") => handle("handle").map(News::AgentGone),
        ("Agents", "Changed") => serde_json::from_value(record.into()).ok().map(News::Agent),
        ("Agents", "Output") => handle("agent").map(News::Output),
        ("Jobs", "Changed") => serde_json::from_value(record.into()).ok().map(News::Job),
        ("Tasks", "Changed") => serde_json::from_value(record.into()).ok().map(News::Task),
        ("Policy", "Verdict") => Some(News::Verdict(record)),
        ("Manager", "Op") => Some(News::Op),
        _ => None,
    }
}

/// Signals that only tell a client to ask again. A restart of the server is one of them, so no change is missed.
pub struct Wakeups(mpsc::Receiver<()>);

/// The error with which a client ends once it has lost the bus.
pub fn bus_is_gone() -> Error {
    error!(Failed, "the connection to yog's bus is lost; the agents go on")
}

impl Wakeups {
    /// Waits for at least one, and says whether it came before the deadline.
    pub fn next(&self, deadline: Option<Instant>) -> Result<bool> {
        match self
            .0
            .recv_timeout(deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now())))
        {
            Err(RecvTimeoutError::Disconnected) => Err(bus_is_gone()),
            woken => Ok(woken.is_ok()),
        }
    }
}
