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
use crate::bus::signals::{News, bus_is_gone};
use crate::model::agent::Agent;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::options::{Attention, Plain};

/// How long to gather further changes after one, so that they are shown together.
const GATHER: Duration = Duration::from_millis(300);
/// More than this many agents within [`BURST_TIME`] are a burst, and share one notification.
const BURST_AGENTS: usize = 3;
const BURST_TIME: Duration = Duration::from_secs(3);
/// How many of the most urgent agents are looked at when the notifier starts.
const BACKLOG_AGENTS: u32 = 64;
/// Of those, one that is not blocked is shown only if it changed within this time.
const BACKLOG_AGE: Duration = Duration::from_secs(3600);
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
struct Need {
    agent: Box<Agent>,
    shown: Shown,
    since: Option<Instant>,
    notification: Notification,
}

/// One notification. `content` is absent for one that an earlier process posted, whose buttons no longer work.
#[derive(Default)]
struct Notification {
    posted: Option<Posted>,
    content: Option<Content>,
}

/// The saved state: each agent with its [`fingerprint`] and its notification, and then the burst's notification.
type SavedState = (Vec<(Handle, u64, Shown, Option<Posted>)>, Option<Posted>);

struct Notifier<'a> {
    client: &'a Client,
    desktop: &'a Desktop<'a>,
    is_wanted: &'a dyn Fn() -> bool,
    /// The file that keeps what has been shown, so that a restart does not show it again.
    state_file: Option<&'a Path>,
    service: Service,
    needs: BTreeMap<Handle, Need>,
    burst: Notification,
}

/// Notifies of this machine's agents for as long as the bus lasts. The notifications stay for the next server.
pub fn notify(client: &Client, desktop: &Desktop<'_>, is_wanted: &dyn Fn() -> bool, state_file: &Path) -> Result<()> {
    let (sender, inputs) = mpsc::channel();
    Notifier { is_wanted, state_file: Some(state_file), ..Notifier::new(client, desktop, sender)? }.run(&inputs)
}

/// Notifies of another machine's agents, until a signal comes or the connection is lost.
pub fn relay(client: &Client, desktop: &Desktop<'_>) -> Result<()> {
    let (sender, inputs) = mpsc::channel();
    let is_signalled = Arc::new(AtomicBool::new(false));
    let mut notifier = Notifier::new(client, desktop, sender.clone())?;
    let endings = [SIGINT, SIGTERM, SIGHUP];
    for signal in endings {
        signal_hook::flag::register(signal, is_signalled.clone()).doing("listen for signals")?;
    }
    let mut signals = signal_hook::iterator::Signals::new(endings).doing("listen for signals")?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            let _ = sender.send(Input::Quit);
        }
    });
    let ended = notifier.run(&inputs);
    // The notifications are withdrawn, because their buttons stop working when this process ends.
    for posted in notifier.notifications().filter_map(|notification| notification.posted.as_ref()) {
        notifier.service.withdraw(posted);
    }
    // Ctrl-C also ends ssh, and with it the connection.
    if is_signalled.load(Ordering::SeqCst) { Ok(()) } else { ended }
}

/// A hash that tells one need of an agent from its next. It includes the command, because some providers give every
/// call the same id.
fn fingerprint(agent: &Agent) -> u64 {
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
        Ok(Self {
            client,
            desktop,
            is_wanted: &|| true,
            state_file: None,
            service,
            needs: BTreeMap::new(),
            burst: Notification::default(),
        })
    }

    fn run(&mut self, inputs: &Receiver<Input>) -> Result<()> {
        self.catch_up()?;
        self.load_state();
        loop {
            let is_stalled = self.show().is_err() && self.service.is_running();
            self.save_state();
            let mut input = inputs.recv_timeout(if is_stalled { RETRY } else { Duration::MAX }).ok();
            let mut deadline = Instant::now() + GATHER;
            while let Some(next) = input {
                match next {
                    Input::Quit => return Ok(()),
                    Input::Yog(news) => self.on_news(*news)?,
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

    fn on_news(&mut self, news: News) -> Result<()> {
        match news {
            News::Agent(agent) => self.update_agent(agent),
            News::AgentGone(agent) => self.remove(agent),
            News::ServerUp => self.catch_up()?,
            News::BusGone => return Err(bus_is_gone()),
            _ => {}
        }
        Ok(())
    }

    fn notifications(&self) -> impl Iterator<Item = &Notification> {
        self.needs.values().map(|need| &need.notification).chain([&self.burst])
    }

    fn press(&self, posted: &Posted, key: &str) {
        let notification = self.notifications().find(|notification| notification.posted.as_ref() == Some(posted));
        let Some(content) = notification.and_then(|notification| notification.content.as_ref()) else { return };
        let pressed = content.buttons.iter().enumerate().find(|(at, (_, button))| button.key(*at) == key);
        if let Some((_, (_, button))) = pressed
            && let Err(cause) = button.clone().press(self.client, self.desktop)
        {
            let _ = self.service.post(&wording::of_failure(&cause), None);
        }
    }

    /// Forgets the notifications that are no longer on the screen, and marks their agents as `now`.
    fn forget(&mut self, is_gone: impl Fn(&Posted) -> bool, now: Shown) {
        let clear_if_gone = |notification: &mut Notification| {
            let was_gone = notification.posted.as_ref().is_some_and(&is_gone);
            if was_gone {
                *notification = Notification::default();
            }
            was_gone
        };
        let is_burst_gone = clear_if_gone(&mut self.burst);
        for need in self.needs.values_mut() {
            if clear_if_gone(&mut need.notification) || (is_burst_gone && need.shown == Shown::InBurst) {
                need.shown = now;
            }
        }
    }

    fn update_agent(&mut self, agent: Box<Agent>) {
        // Another call gets a new notification, so that a button never changes its meaning under the pointer.
        let known = self.needs.get(&agent.handle).and_then(|known| known.agent.held.as_ref());
        let is_other_call = known.is_some() && known != agent.held.as_ref();
        if agent.attention.is_empty() || is_other_call {
            self.remove(agent.handle);
        }
        if agent.attention.is_empty() {
            return;
        }
        match self.needs.get_mut(&agent.handle) {
            Some(known) => {
                if fingerprint(&known.agent) != fingerprint(&agent) && known.shown != Shown::Alone {
                    known.shown = Shown::NotYet;
                }
                known.agent = agent;
            }
            None => {
                self.needs.insert(
                    agent.handle,
                    Need { agent, shown: Shown::NotYet, since: None, notification: Notification::default() },
                );
            }
        }
    }

    /// Forgets an agent's need, and withdraws its notification.
    fn remove(&mut self, agent: Handle) {
        if let Some(posted) = self.needs.remove(&agent).and_then(|need| need.notification.posted) {
            self.service.withdraw(&posted);
        }
    }

    /// Reads the agents afresh, since signals may have been missed.
    fn catch_up(&mut self) -> Result<()> {
        let agents = self.client.agents();
        for known in Vec::from_iter(self.needs.keys().copied()) {
            match agents.get(known.as_str(), Plain {}) {
                Ok(agent) => self.update_agent(agent.into()),
                Err(_) => self.remove(known),
            }
        }
        for agent in agents.attention(Attention { limit: Some(BACKLOG_AGENTS), ..Attention::default() })? {
            if wording::is_blocked(&agent) || agent.updated_usec.elapsed() < BACKLOG_AGE {
                self.update_agent(agent.into());
            }
        }
        Ok(())
    }

    /// Takes over the notifications that an earlier process posted, and withdraws those that are out of date.
    fn load_state(&mut self) {
        let kept =
            self.state_file.and_then(|file| serde_json::from_slice::<SavedState>(&std::fs::read(file).ok()?).ok());
        let (saved, burst) = kept.unwrap_or_default();
        self.burst.posted = burst;
        for (agent, saved_fingerprint, shown, posted) in saved {
            match self.needs.get_mut(&agent).filter(|need| fingerprint(&need.agent) == saved_fingerprint) {
                Some(need) => {
                    // The notification may have expired meanwhile. Only a blocked agent's is worth showing again.
                    let is_spent = shown != Shown::NotYet && !wording::is_blocked(&need.agent);
                    need.shown = if is_spent { Shown::Dismissed } else { shown };
                    need.notification.posted = posted;
                }
                None => {
                    if let Some(posted) = &posted {
                        self.service.withdraw(posted);
                    }
                }
            }
        }
    }

    /// Makes the notifications on the screen match the agents' needs.
    fn show(&mut self) -> Result<()> {
        let has_news = self.needs.values().any(|need| need.shown == Shown::NotYet);
        if has_news && !(self.is_wanted)() {
            for need in self.needs.values_mut().filter(|need| need.shown == Shown::NotYet) {
                need.shown = Shown::Dismissed;
            }
        } else if has_news && (self.service.is_running() || self.desktop.has_display()) {
            self.admit();
        }
        // A burst ends when only one agent is left in it.
        let in_burst = |need: &&mut Need| need.shown == Shown::InBurst;
        if let [last] = &mut Vec::from_iter(self.needs.values_mut().filter(in_burst))[..] {
            last.shown = if wording::is_blocked(&last.agent) { Shown::Alone } else { Shown::Dismissed };
        }
        let posted = self.post();
        if posted.is_err() {
            self.queue_unposted();
        }
        posted
    }

    /// Posts, updates and withdraws notifications. It stops at the first failure, so a server that hangs costs one
    /// timeout.
    fn post(&mut self) -> Result<()> {
        let place = self.client.host().map(|host| format!(" on {host}")).unwrap_or_default();
        let together =
            Vec::from_iter(self.needs.values().filter(|need| need.shown == Shown::InBurst).map(|need| &*need.agent));
        let content = (!together.is_empty()).then(|| wording::of_burst(&together, &place));
        self.burst.update(&self.service, content)?;
        for need in self.needs.values_mut().filter(|need| need.shown != Shown::Dismissed) {
            let content = (need.shown == Shown::Alone).then(|| wording::of_agent(&need.agent, &place));
            need.notification.update(&self.service, content)?;
        }
        Ok(())
    }

    /// Marks the needs that could not be posted as new again, so that those that pile up become one burst.
    fn queue_unposted(&mut self) {
        for need in self.needs.values_mut() {
            let notification = if need.shown == Shown::InBurst { &self.burst } else { &need.notification };
            if need.shown != Shown::Dismissed && notification.posted.is_none() {
                need.shown = Shown::NotYet;
            }
        }
    }

    /// Gives each new need a notification, or puts all the recent ones into the burst's.
    fn admit(&mut self) {
        let is_recent = |need: &&mut Need| {
            need.shown == Shown::NotYet
                || (need.shown != Shown::Dismissed && need.since.is_some_and(|since| since.elapsed() < BURST_TIME))
        };
        let recent = Vec::from_iter(self.needs.values_mut().filter(is_recent));
        let is_burst = recent.len() > BURST_AGENTS;
        for need in recent {
            if need.shown == Shown::NotYet {
                need.shown = Shown::Alone;
                need.since = Some(Instant::now());
            }
            if is_burst {
                need.shown = Shown::InBurst;
            }
        }
    }

    fn save_state(&self) {
        let Some(file) = self.state_file else { return };
        let shown = self.needs.iter().filter(|(_, need)| need.shown != Shown::NotYet);
        let saved =
            shown.map(|(agent, need)| (*agent, fingerprint(&need.agent), need.shown, need.notification.posted.clone()));
        let state: SavedState = (saved.collect(), self.burst.posted.clone());
        // A failed write only makes a restart show some notifications twice.
        let _ = std::fs::write(file, serde_json::to_vec(&state).unwrap_or_default());
    }
}

impl Notification {
    fn update(&mut self, service: &Service, content: Option<Content>) -> Result<()> {
        match &content {
            None => {
                if let Some(posted) = self.posted.take() {
                    service.withdraw(&posted);
                }
            }
            Some(now) if self.content != content => self.posted = Some(service.post(now, self.posted.as_ref())?),
            Some(_) => {}
        }
        self.content = content;
        Ok(())
    }
}
