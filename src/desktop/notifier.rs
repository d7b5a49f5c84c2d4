//! Keeps one notification for each agent that needs the operator, and one for each burst of them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Desktop;
use super::service::{Event, Posted, Service};
use super::wording::{self, Content};
use crate::bus::Client;
use crate::bus::signals::News;
use crate::model::agent::Agent;
use crate::model::error::{Doing, Result, bail};
use crate::model::handle::Handle;
use crate::model::options::{Listing, Plain};

/// What happens within this time of a change is told together with it.
const GATHER: Duration = Duration::from_millis(300);
/// More than so many agents within so long are a burst.
const BURST: (usize, Duration) = (3, Duration::from_secs(3));
/// At the start, only the most urgent agents are looked at, and of those that are not blocked only the recent ones.
const BACKLOG: (u32, Duration) = (64, Duration::from_secs(3600));
/// A notification server that runs and did not answer is tried again after this time.
const RETRY: Duration = Duration::from_secs(5);

enum Input {
    Yog(Box<News>),
    Desktop(Event),
    Quit,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Shown {
    /// It is new, or no notification server has taken it.
    NotYet,
    Alone,
    InBurst,
    /// The operator closed it, or it expired.
    Dismissed,
}

/// One agent's need of the operator.
struct Matter {
    agent: Box<Agent>,
    shown: Shown,
    since: Option<Instant>,
    note: Note,
}

/// One notification. `content` is absent for one that an earlier process posted, whose buttons lead nowhere.
#[derive(Default)]
struct Note {
    posted: Option<Posted>,
    content: Option<Content>,
}

type Memory = (Vec<(Handle, u64, Shown, Option<Posted>)>, Option<Posted>);

struct Notifier<'a> {
    client: &'a Client,
    desktop: &'a Desktop<'a>,
    is_wanted: &'a dyn Fn() -> bool,
    /// Where what has been told is kept, so that a restart does not tell it again.
    memory: Option<&'a Path>,
    service: Service,
    matters: BTreeMap<Handle, Matter>,
    burst: Note,
}

/// Tells of this machine's agents, for as long as the bus lasts. The notifications stay for the next server.
pub fn notify(client: &Client, desktop: &Desktop<'_>, is_wanted: &dyn Fn() -> bool, memory: &Path) -> Result<()> {
    let (sender, inputs) = mpsc::channel();
    Notifier { is_wanted, memory: Some(memory), ..Notifier::new(client, desktop, sender)? }.run(&inputs)
}

/// Tells of another machine's agents, until a signal comes or the connection is lost.
pub fn relay(client: &Client, desktop: &Desktop<'_>) -> Result<()> {
    let ((sender, inputs), is_signalled) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let mut notifier = Notifier::new(client, desktop, sender.clone())?;
    let endings = [SIGINT, SIGTERM, SIGHUP];
    for signal in endings {
        signal_hook::flag::register(signal, is_signalled.clone()).doing("listen for signals")?;
    }
    let mut signals = signal_hook::iterator::Signals::new(endings).doing("listen for signals")?;
    std::thread::spawn(move || signals.forever().for_each(|_| drop(sender.send(Input::Quit))));
    let ended = notifier.run(&inputs);
    // Their buttons would lead nowhere.
    notifier.notes().filter_map(|note| note.posted.as_ref()).for_each(|posted| notifier.service.withdraw(posted));
    // Ctrl-C also ends ssh, and with it the connection.
    if is_signalled.load(Ordering::SeqCst) { Ok(()) } else { ended }
}

/// What tells one need of an agent from its next. Some providers give every call the same id.
fn subject(agent: &Agent) -> u64 {
    let call = agent.held.as_ref().map(|held| (&held.call, &held.command));
    let finished = (!agent.busy && call.is_none()).then_some(agent.updated_usec.0);
    let mut hasher = DefaultHasher::new();
    (agent.attention[0].as_str(), call, finished).hash(&mut hasher);
    hasher.finish()
}

impl<'a> Notifier<'a> {
    fn new(client: &'a Client, desktop: &'a Desktop<'a>, inputs: Sender<Input>) -> Result<Self> {
        let events = inputs.clone();
        let service = Service::connect(move |event| drop(events.send(Input::Desktop(event))))?;
        client.listen(&["Agents.Changed"], move |news| drop(inputs.send(Input::Yog(news.into()))))?;
        let (matters, burst) = Default::default();
        Ok(Self { client, desktop, is_wanted: &|| true, memory: None, service, matters, burst })
    }

    fn run(&mut self, inputs: &Receiver<Input>) -> Result<()> {
        self.catch_up()?;
        self.recall();
        loop {
            let is_stalled = self.show().is_err() && self.service.is_running();
            self.remember();
            let mut input = inputs.recv_timeout(if is_stalled { RETRY } else { Duration::MAX }).ok();
            let mut deadline = Instant::now() + GATHER;
            while let Some(next) = input {
                match next {
                    Input::Quit => return Ok(()),
                    Input::Yog(news) => self.hear(*news)?,
                    Input::Desktop(Event::Pressed(posted, key)) => {
                        deadline = Instant::now();
                        self.press(&posted, &key);
                    }
                    Input::Desktop(Event::Closed(posted)) => self.forget(|own| *own == posted, Shown::Dismissed),
                    Input::Desktop(Event::Server(owner)) => self.forget(|own| own.server != owner, Shown::NotYet),
                }
                input = inputs.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
            }
        }
    }

    fn hear(&mut self, news: News) -> Result<()> {
        match news {
            News::Agent(agent) => self.agent(agent),
            News::AgentGone(agent) => self.settle(agent),
            News::ServerUp => self.catch_up()?,
            News::BusGone => bail!(Failed, "the connection to yog's bus is lost"),
            _ => {}
        }
        Ok(())
    }

    fn notes(&self) -> impl Iterator<Item = &Note> {
        self.matters.values().map(|matter| &matter.note).chain([&self.burst])
    }

    fn press(&self, posted: &Posted, key: &str) {
        let note = self.notes().find(|note| note.posted.as_ref() == Some(posted));
        let Some(content) = note.and_then(|note| note.content.as_ref()) else { return };
        let pressed = content.buttons.iter().enumerate().find(|(at, (_, button))| button.key(*at) == key);
        if let Some((_, (_, button))) = pressed
            && let Err(cause) = button.clone().press(self.client, self.desktop)
        {
            let _ = self.service.post(&wording::of_failure(&cause), None);
        }
    }

    /// For notifications that are no longer on the screen.
    fn forget(&mut self, is_gone: impl Fn(&Posted) -> bool, now: Shown) {
        let take =
            |note: &mut Note| note.posted.as_ref().is_some_and(&is_gone) && std::mem::take(note).posted.is_some();
        let is_burst_gone = take(&mut self.burst);
        for matter in self.matters.values_mut() {
            if take(&mut matter.note) || is_burst_gone && matter.shown == Shown::InBurst {
                matter.shown = now;
            }
        }
    }

    fn agent(&mut self, agent: Box<Agent>) {
        // Nobody should find that a button has come to mean another call under their pointer.
        let known = self.matters.get(&agent.handle).and_then(|known| known.agent.held.as_ref());
        let is_other_call = known.is_some() && known != agent.held.as_ref();
        if agent.attention.is_empty() || is_other_call {
            self.settle(agent.handle);
        }
        match self.matters.get_mut(&agent.handle) {
            _ if agent.attention.is_empty() => {}
            Some(known) => {
                if subject(&known.agent) != subject(&agent) && known.shown != Shown::Alone {
                    known.shown = Shown::NotYet;
                }
                known.agent = agent;
            }
            None => drop(
                self.matters
                    .insert(agent.handle, Matter { agent, shown: Shown::NotYet, since: None, note: Note::default() }),
            ),
        }
    }

    fn settle(&mut self, agent: Handle) {
        self.matters
            .remove(&agent)
            .and_then(|matter| matter.note.posted)
            .iter()
            .for_each(|posted| self.service.withdraw(posted));
    }

    fn catch_up(&mut self) -> Result<()> {
        let agents = self.client.agents();
        for known in Vec::from_iter(self.matters.keys().copied()) {
            match agents.get(known.as_str(), Plain {}) {
                Ok(agent) => self.agent(agent.into()),
                Err(_) => self.settle(known),
            }
        }
        let waiting = agents.attention(Listing { limit: Some(BACKLOG.0), ..Listing::default() })?;
        waiting
            .into_iter()
            .filter(|agent| wording::is_blocked(agent) || agent.updated_usec.elapsed() < BACKLOG.1)
            .for_each(|agent| self.agent(agent.into()));
        Ok(())
    }

    fn recall(&mut self) {
        let kept = self.memory.and_then(|file| serde_json::from_slice::<Memory>(&std::fs::read(file).ok()?).ok());
        let (told, burst) = kept.unwrap_or_default();
        self.burst.posted = burst;
        for (agent, told_of, shown, posted) in told {
            match self.matters.get_mut(&agent).filter(|matter| subject(&matter.agent) == told_of) {
                // It may have expired meanwhile, and is not worth showing again.
                Some(matter) if shown != Shown::NotYet && !wording::is_blocked(&matter.agent) => {
                    (matter.shown, matter.note.posted) = (Shown::Dismissed, posted)
                }
                Some(matter) => (matter.shown, matter.note.posted) = (shown, posted),
                None => posted.iter().for_each(|posted| self.service.withdraw(posted)),
            }
        }
    }

    fn show(&mut self) -> Result<()> {
        let has_news = self.matters.values().any(|matter| matter.shown == Shown::NotYet);
        if has_news && !(self.is_wanted)() {
            self.matters
                .values_mut()
                .filter(|matter| matter.shown == Shown::NotYet)
                .for_each(|matter| matter.shown = Shown::Dismissed);
        } else if has_news && (self.service.is_running() || self.desktop.has_display()) {
            self.admit();
        }
        let in_burst = |matter: &&mut Matter| matter.shown == Shown::InBurst;
        if let [last] = &mut Vec::from_iter(self.matters.values_mut().filter(in_burst))[..] {
            last.shown = if wording::is_blocked(&last.agent) { Shown::Alone } else { Shown::Dismissed };
        }
        let place = self.client.host().map(|host| format!(" on {host}")).unwrap_or_default();
        let together = Vec::from_iter(
            self.matters.values().filter(|matter| matter.shown == Shown::InBurst).map(|matter| &*matter.agent),
        );
        let content = (!together.is_empty()).then(|| wording::of_burst(&together, &place));
        // After one failure the rest wait, so a server that hangs costs one timeout.
        let posted = self.burst.update(&self.service, content).and_then(|()| {
            self.matters.values_mut().filter(|matter| matter.shown != Shown::Dismissed).try_for_each(|matter| {
                matter.note.update(
                    &self.service,
                    (matter.shown == Shown::Alone).then(|| wording::of_agent(&matter.agent, &place)),
                )
            })
        });
        // Those that pile up meanwhile become one burst.
        for matter in self.matters.values_mut().filter(|_| posted.is_err()) {
            let note = if matter.shown == Shown::InBurst { &self.burst } else { &matter.note };
            if matter.shown != Shown::Dismissed && note.posted.is_none() {
                matter.shown = Shown::NotYet;
            }
        }
        posted
    }

    /// Gives the new matters a notification each, or puts all the recent ones into the burst's.
    fn admit(&mut self) {
        let is_recent = |matter: &&mut Matter| {
            matter.shown == Shown::NotYet
                || matter.shown != Shown::Dismissed && matter.since.is_some_and(|since| since.elapsed() < BURST.1)
        };
        let recent = Vec::from_iter(self.matters.values_mut().filter(is_recent));
        let is_burst = recent.len() > BURST.0;
        for matter in recent {
            if matter.shown == Shown::NotYet {
                (matter.shown, matter.since) = (Shown::Alone, Some(Instant::now()));
            }
            if is_burst {
                matter.shown = Shown::InBurst;
            }
        }
    }

    fn remember(&self) {
        let Some(file) = self.memory else { return };
        let told = self.matters.iter().filter(|(_, matter)| matter.shown != Shown::NotYet);
        let told =
            told.map(|(agent, matter)| (*agent, subject(&matter.agent), matter.shown, matter.note.posted.clone()));
        let memory: Memory = (told.collect(), self.burst.posted.clone());
        // Without it, a restart tells some things twice.
        let _ = std::fs::write(file, serde_json::to_vec(&memory).unwrap_or_default());
    }
}

impl Note {
    fn update(&mut self, service: &Service, content: Option<Content>) -> Result<()> {
        match &content {
            None => self.posted.take().iter().for_each(|posted| service.withdraw(posted)),
            Some(now) if self.content != content => self.posted = Some(service.post(now, self.posted.as_ref())?),
            Some(_) => {}
        }
        self.content = content;
        Ok(())
    }
}
