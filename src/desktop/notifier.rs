//! Keeps one notification for each agent that needs the operator, and one for each burst of them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::service::{Event, Posted, Service};
use super::wording::{self, Content};
use crate::bus::Client;
use crate::bus::signals::News;
use crate::model::agent::Agent;
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::options::Listing;

/// What happens within this time of a change is told together with it.
const GATHER: Duration = Duration::from_millis(300);
/// More than so many agents within so long are a burst.
const BURST: (usize, Duration) = (3, Duration::from_secs(3));
/// At the start, only the most urgent agents are looked at, and of those that are not blocked only the recent ones.
const BACKLOG: (u32, Duration) = (64, Duration::from_secs(3600));

pub struct Setting<'a> {
    pub is_wanted: &'a dyn Fn() -> bool,
    /// Without one, a notification server that is not running is not asked to start.
    pub has_display: &'a dyn Fn() -> bool,
    /// Where what has been told is kept, so that a restart does not tell it again.
    pub memory: Option<PathBuf>,
}

enum Input {
    Yog(Box<News>),
    Desktop(Event),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Shown {
    /// There was no notification server to tell.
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

type Memory = (Vec<(Handle, String, Shown, Option<Posted>)>, Option<Posted>);

struct Notifier<'a> {
    client: &'a Client,
    setting: &'a Setting<'a>,
    service: Service,
    matters: BTreeMap<Handle, Matter>,
    burst: Note,
}

pub fn notify(client: &Client, setting: &Setting<'_>) -> Result<Infallible> {
    let (sender, inputs) = mpsc::channel();
    let desktop = sender.clone();
    let service = Service::connect(move |event| drop(desktop.send(Input::Desktop(event))))?;
    client.listen(&["Agents.Changed"], move |news| drop(sender.send(Input::Yog(news.into()))))?;
    let mut notifier = Notifier { client, setting, service, matters: BTreeMap::new(), burst: Note::default() };
    notifier.catch_up()?;
    notifier.recall();
    loop {
        notifier.show();
        let (mut input, mut deadline) = (inputs.recv().ok(), Instant::now() + GATHER);
        while let Some(next) = input {
            if matches!(next, Input::Desktop(Event::Pressed(..))) {
                deadline = Instant::now();
            }
            notifier.take(next)?;
            input = inputs.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        }
    }
}

/// What tells one need of an agent from its next.
fn subject(agent: &Agent) -> String {
    let (call, finished) = (
        agent.held.as_ref().map(|held| &held.call),
        (!agent.busy && agent.held.is_none()).then_some(agent.updated_usec.0),
    );
    format!("{} {call:?} {finished:?}", agent.attention[0])
}

impl Notifier<'_> {
    fn take(&mut self, input: Input) -> Result<()> {
        match input {
            Input::Yog(news) => match *news {
                News::Agent(agent) => self.agent(agent),
                News::AgentGone(agent) => self.settle(agent),
                News::ServerUp => self.catch_up()?,
                News::BusGone => bail!(Failed, "the connection to yog's bus is lost"),
                _ => {}
            },
            Input::Desktop(Event::Pressed(posted, key)) => {
                let note = self
                    .matters
                    .values()
                    .map(|matter| &matter.note)
                    .chain([&self.burst])
                    .find(|note| note.posted.as_ref() == Some(&posted));
                let buttons = note
                    .and_then(|note| note.content.as_ref())
                    .into_iter()
                    .flat_map(|content| content.buttons.iter().enumerate());
                if let Some(Err(cause)) = buttons
                    .map(|(at, (_, button))| (button.key(at), button))
                    .find(|(own, _)| *own == key)
                    .map(|(_, button)| button.clone().press(self.client))
                {
                    let _ = self.service.post(&wording::of_failure(&cause), None);
                }
            }
            Input::Desktop(Event::Closed(posted)) => self.forget(|own| *own == posted, Shown::Dismissed),
            Input::Desktop(Event::Server(owner)) => self.forget(|own| own.server != owner, Shown::NotYet),
        }
        Ok(())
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
        let call = |agent: &Agent| agent.held.as_ref().map(|held| held.call.clone());
        let is_other_call = self
            .matters
            .get(&agent.handle)
            .is_some_and(|known| call(&known.agent).is_some() && call(&known.agent) != call(&agent));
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
            match agents.get(known.as_str(), crate::model::options::Plain {}) {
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
        let kept = self
            .setting
            .memory
            .as_ref()
            .and_then(|file| serde_json::from_slice::<Memory>(&std::fs::read(file).ok()?).ok());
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

    fn show(&mut self) {
        let has_news = self.matters.values().any(|matter| matter.shown == Shown::NotYet);
        if has_news && !(self.setting.is_wanted)() {
            self.matters
                .values_mut()
                .filter(|matter| matter.shown == Shown::NotYet)
                .for_each(|matter| matter.shown = Shown::Dismissed);
        } else if has_news && (self.service.is_running() || (self.setting.has_display)()) {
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
        // After one failure the rest wait for the next change, so a server that hangs costs one timeout.
        let _ = self.burst.update(&self.service, content).and_then(|()| {
            self.matters.values_mut().filter(|matter| matter.shown != Shown::Dismissed).try_for_each(|matter| {
                matter.note.update(
                    &self.service,
                    (matter.shown == Shown::Alone).then(|| wording::of_agent(&matter.agent, &place)),
                )
            })
        });
        self.remember();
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
        let Some(file) = &self.setting.memory else { return };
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
