//! The thread that makes the chat's calls, and turns what the agent does into lines.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::editor::Waker;
use super::scene::{Open, Shared};
use super::typed::Answer;
use crate::bus::Client;
use crate::bus::signals::{News, bus_is_gone};
use crate::cli::out::{BAD, DIM, NOTABLE};
use crate::cli::{render, start};
use crate::model::agent::{Agent, State};
use crate::model::attention::Signal;
use crate::model::delivery::MergeState;
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::options::{self, Paging, Plain};
use crate::model::policy::{Reach, ToolVerdict};
use crate::model::text::head;
use crate::model::transcript::{OPERATOR, Part, PartKind};
use crate::styled::Line;
use crate::styled::conversation::{Look, Stream};

/// How many lines of the conversation so far are printed on joining.
const EARLIER_LINES: usize = 60;
/// A turn that ends this soon after the operator's last line counts as seen. A longer one notifies them as usual.
const PRESENCE: Duration = Duration::from_secs(30);
/// How much of a typed message is compared to recognise it in the conversation, where a long one is cut.
const COMPARED_BYTES: usize = 40;

pub enum Target {
    /// The options that the first message starts an agent with.
    New(Box<options::Start>),
    Joined(Box<Agent>),
}

pub enum Order {
    Say {
        text: String,
        attach: Vec<PathBuf>,
        question: Option<Open>,
    },
    Answer(Open, Answer),
    Interrupt,
    /// The agent's record may have changed.
    Refresh,
}

enum Event {
    Order(Order),
    News(News),
    End,
}

pub struct Session {
    events: Sender<Event>,
    thread: JoinHandle<()>,
}

impl Session {
    pub fn begin(client: &Client, scene: &Shared, target: Target, waker: Waker) -> Result<Self> {
        let (events, received) = mpsc::channel();
        let news = events.clone();
        client.listen(&["Agents"], move |item| drop(news.send(Event::News(item))))?;
        let (agent, new) = match target {
            Target::Joined(agent) => (Some(agent.handle), options::Start::default()),
            Target::New(options) => (None, *options),
        };
        scene.lock().model.clone_from(&new.model);
        let first = if new.task.is_some() {
            // An agent on a task needs no first message, so it starts at once.
            Order::Say { text: String::new(), attach: new.attach.clone(), question: None }
        } else {
            scene.lock().attachments.clone_from(&new.attach);
            Order::Refresh
        };
        let worker = Worker {
            client: client.clone().with_progress(|_| ()),
            scene: scene.clone(),
            waker,
            agent,
            new,
            stream: Stream::new(Look::Compact),
            cursor: None,
            is_joining: agent.is_some(),
            last_typed: Instant::now(),
            last_remark: None,
        };
        let session = Self { events, thread: std::thread::spawn(move || worker.run(&received)) };
        session.order(first);
        Ok(session)
    }

    pub fn order(&self, order: Order) {
        // The thread ends only after a fault, which the scene has.
        let _ = self.events.send(Event::Order(order));
    }

    /// Waits until all that was typed has been sent.
    pub fn end(self) {
        let _ = self.events.send(Event::End);
        let _ = self.thread.join();
    }
}

struct Worker {
    client: Client,
    scene: Shared,
    waker: Waker,
    agent: Option<Handle>,
    new: options::Start,
    stream: Stream,
    cursor: Option<String>,
    is_joining: bool,
    last_typed: Instant,
    /// What was last printed about the agent's state, so that it is not printed again.
    last_remark: Option<String>,
}

impl Worker {
    fn run(mut self, events: &Receiver<Event>) {
        while let Ok(first) = events.recv() {
            let (mut has_changed, mut is_last) = (false, false);
            for event in [first].into_iter().chain(events.try_iter()) {
                match event {
                    Event::Order(order) => {
                        self.last_typed = Instant::now();
                        self.obey(order).unwrap_or_else(|cause| self.scene.lock().fail(&cause));
                        has_changed = true;
                    }
                    Event::News(News::BusGone) => {
                        self.scene.lock().fault = Some(bus_is_gone());
                        return self.waker.leave();
                    }
                    Event::News(News::AgentGone(gone)) if Some(gone) == self.agent => {
                        let mut scene = self.scene.lock();
                        scene.agent = None;
                        scene.fault = Some(error!(NotFound, "agent {gone} has been deleted"));
                        return self.waker.leave();
                    }
                    Event::News(news) => has_changed |= self.concerns_chat(&news),
                    Event::End => is_last = true,
                }
            }
            if is_last {
                // Leaving shows that the operator is there, so one more refresh marks a finished turn as seen.
                self.last_typed = Instant::now();
                has_changed |= self.scene.lock().agent.as_ref().is_some_and(|agent| !agent.attention.is_empty());
            }
            if has_changed && let Some(agent) = self.agent {
                self.refresh(agent).unwrap_or_else(|cause| self.scene.lock().fail(&cause));
            }
            self.waker.repaint();
            if is_last {
                return;
            }
        }
    }

    fn concerns_chat(&self, news: &News) -> bool {
        match news {
            // A descendant's next held call may leave the agent's own record as it was.
            News::Agent(agent) => Some(agent.handle) == self.agent || (agent.parent.is_some() && agent.held.is_some()),
            News::Output(agent) => Some(*agent) == self.agent,
            News::ServerUp => true,
            _ => false,
        }
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match (order, self.agent) {
            (Order::Say { text, attach, .. }, None) => self.start(text, attach),
            (Order::Say { text, attach, question }, Some(own)) => self.say(own, text, attach, question),
            (Order::Answer(open, answer), _) => self.answer(open, answer),
            (Order::Interrupt, Some(agent)) => self.interrupt(agent),
            (Order::Interrupt | Order::Refresh, _) => Ok(()),
        }
    }

    fn start(&mut self, goal: String, attach: Vec<PathBuf>) -> Result<()> {
        let model = self.scene.lock().model.clone();
        let started = self.client.agents().start(&goal, options::Start { attach, model, ..self.new.clone() })?;
        self.agent = Some(started.agent.handle);
        let mut scene = self.scene.lock();
        scene.remark(DIM, &anstream::adapter::strip_str(&render::started(&started)).to_string());
        for remark in start::remarks(&started) {
            scene.remark(NOTABLE, &remark);
        }
        if self.new.task.is_none() {
            scene.unread.push_back(goal);
        }
        Ok(())
    }

    fn say(&mut self, own: Handle, text: String, attach: Vec<PathBuf>, question: Option<Open>) -> Result<()> {
        let (agent, call) = question.map_or((own, None), |open| (open.agent, Some(open.held.call)));
        let sent = self.client.agents().message(agent.as_str(), &text, options::Message { call, attach })?;
        let mut scene = self.scene.lock();
        if agent == own {
            scene.unread.push_back(text);
        }
        if scene.open.as_ref().is_some_and(|open| open.agent == agent && !open.held.is_question()) {
            scene.remark(NOTABLE, "It reads that once its call is answered");
        } else {
            for notice in &sent.notices {
                scene.remark(NOTABLE, notice);
            }
        }
        Ok(())
    }

    fn answer(&self, Open { agent, held }: Open, answer: Answer) -> Result<()> {
        let given = options::Answer { call: Some(held.call), ..Default::default() };
        let (verdict, options) = match answer {
            Answer::Once => (ToolVerdict::Pass, given),
            Answer::Always => (ToolVerdict::Pass, options::Answer { scope: Some(Reach::Agent), ..given }),
            Answer::Unconfined => (
                ToolVerdict::Pass,
                options::Answer { unconfined: true, environment: Some(self.client.environment()?), ..given },
            ),
            Answer::Refuse(reason) => (ToolVerdict::Refuse, options::Answer { reason, ..given }),
        };
        self.client.policy().answer(agent.as_str(), verdict.as_str(), options).map(drop)
    }

    /// Ends the agent's turn or its held call, and has it go on if a message of the operator's waits. If the agent only
    /// waits for its children or jobs, they are stopped too.
    fn interrupt(&mut self, handle: Handle) -> Result<()> {
        let agents = self.client.agents();
        let agent = agents.get(handle.as_str(), Plain {})?;
        let alone = agent.stoppable || agent.held.is_some();
        if !alone && !agent.busy {
            return Ok(());
        }
        agents.stop(handle.as_str(), options::Stop { alone })?;
        let is_operators = |letter: &Part| letter.from.as_deref() == Some(OPERATOR);
        if alone && agents.inbox(handle.as_str(), Paging::default())?.iter().any(is_operators) {
            agents.nudge(handle.as_str(), Plain {})?;
        }
        Ok(())
    }

    /// Brings the scene up to date.
    fn refresh(&mut self, handle: Handle) -> Result<()> {
        // The record is read first. If the agent is at rest now, the pieces that are read next are its last.
        let agent = self.client.agents().get(handle.as_str(), Plain {})?;
        let parked = agent.waits_for.map(|parked| self.client.agents().get(parked.as_str(), Plain {})).transpose()?;
        let mut lines = self.new_lines(handle)?;
        if !agent.stoppable {
            lines.extend(self.stream.finish());
        }
        if std::mem::take(&mut self.is_joining) && lines.len() > EARLIER_LINES {
            let earlier = Line::of(DIM, &format!("… `yog transcript {handle}` has the earlier part"));
            lines.splice(..lines.len() - EARLIER_LINES, [earlier]);
        }
        let is_seen = agent.attention.contains(&Signal::Done) && self.last_typed.elapsed() < PRESENCE;
        self.show(agent, parked, lines);
        if is_seen {
            self.client.agents().seen(handle.as_str(), options::Seen { signal: Some(Signal::Done) })?;
        }
        Ok(())
    }

    fn new_lines(&mut self, agent: Handle) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        loop {
            let pieces =
                self.client.agents().follow(agent.as_str(), Paging { limit: None, after: self.cursor.clone() })?;
            let Some(last) = pieces.last() else { return Ok(lines) };
            self.cursor = Some(last.cursor.clone());
            for piece in &pieces {
                if self.was_typed_here(&piece.part) {
                    lines.extend(self.stream.skip());
                } else {
                    lines.extend(self.stream.piece(&piece.part, None));
                }
            }
        }
    }

    /// Whether a part is a message that is in the scrollback already. It then counts as read.
    fn was_typed_here(&self, part: &Part) -> bool {
        if part.kind != PartKind::Message || part.from.as_deref() != Some(OPERATOR) {
            return false;
        }
        let unread = &mut self.scene.lock().unread;
        let found = unread.iter().position(|text| part.text.contains(head(text.trim(), COMPARED_BYTES)));
        found.and_then(|at| unread.remove(at)).is_some()
    }

    fn show(&mut self, agent: Agent, parked: Option<Agent>, lines: Vec<Line>) {
        let remark = remark_on(&agent, parked.as_ref());
        let open = parked.and_then(|parked| Some(Open { agent: parked.handle, held: parked.held? }));
        let mut scene = self.scene.lock();
        scene.print(lines);
        scene.open_line = self.stream.open_line();
        if remark != self.last_remark
            && let Some(text) = &remark
        {
            scene.print([Line::default()]);
            scene.remark(if agent.failure.is_some() { BAD } else { NOTABLE }, text);
        }
        self.last_remark = remark;
        scene.agent = Some(agent);
        match open {
            Some(open) if scene.open.as_ref() != Some(&open) => scene.ask(open),
            open => scene.open = open,
        }
    }
}

/// Says what keeps the agent from going on, unless that is a call or a question.
fn remark_on(agent: &Agent, parked: Option<&Agent>) -> Option<String> {
    match (parked, &agent.failure) {
        (Some(Agent { held: None, why, doing, .. }), _) => {
            Some(format!("It is parked: {}", why.as_ref().unwrap_or(doing)))
        }
        (_, Some(failure)) if agent.nudgeable => Some(format!("It stopped: {failure}\n/nudge tries again")),
        (_, Some(failure)) => Some(format!("It stopped: {failure}")),
        _ if agent.state == State::Stopped => {
            Some("Interrupted. Tell it what to do instead, or /nudge to let it go on".into())
        }
        _ if agent.merge == Some(MergeState::Merged) => {
            Some("Its work is merged, and its worktree is gone. `yog chat` starts a new agent".into())
        }
        _ => None,
    }
}
