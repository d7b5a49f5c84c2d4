//! What each key does.

use std::ops::ControlFlow;
use std::path::PathBuf;

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use strum::VariantArray;

use super::app::{App, DrawnCall, Tab};
use crate::bus::Client;
use crate::model::agent::{Agent, Started, State};
use crate::model::attention::Signal;
use crate::model::error::{Error, Result, error};
use crate::model::handle::Handle;
use crate::model::held::UNCONFINED_MEANS;
use crate::model::job::Job;
use crate::model::options::{self, Plain};
use crate::model::policy::{Confinement, ToolVerdict};
use crate::model::spend::Budget;
use crate::model::task::Column;
use crate::model::text::quoted;

/// Every key, with what it does. The footer shows only those that apply.
pub const HELP: [(&str, &str); 19] = [
    ("1-4 Tab ←→", "Change the list"),
    ("↑↓ j k g G", "Select a row"),
    ("PgUp PgDn", "Scroll the lower pane"),
    ("/", "Show only the rows that have some words; Esc shows all again"),
    ("n", "Start an agent, here or on the selected task"),
    ("m", "Send a message, or answer a question"),
    ("a", "Allow the held call"),
    ("o", "Allow it outside the sandbox, with your own rights"),
    ("r", "Refuse it, with a reason"),
    ("b", "Raise the agent's budget"),
    ("s", "Stop the agent, or end the job"),
    ("u", "Nudge a stopped agent"),
    ("d", "Show the diff, or go back"),
    ("c", "Run the gate, and deliver the task"),
    ("x", "Mark it as seen"),
    ("?", "Show these keys"),
    ("q", "Quit; the agents go on"),
    ("", ""),
    ("", "Any key goes back"),
];

/// A line that the operator is typing, or a question for them.
pub struct Prompt {
    pub label: String,
    /// What has been typed so far. It is `None` for a question whose answer is y or n.
    pub text: Option<String>,
    action: Action,
}

impl Prompt {
    /// Says what the keys do while text is being typed.
    pub fn help(&self) -> &'static str {
        match self.action {
            Action::Pass(..) => "Type yes and Enter to allow it; Esc cancels",
            Action::Refuse(..) => "Enter refuses, Esc cancels",
            Action::Budget(..) => "Type the new budget in all, or off; Esc cancels",
            Action::Filter => "Enter keeps the filter, Esc drops it",
            _ => "Enter sends, Alt-Enter begins a line, Esc cancels",
        }
    }
}

/// The remark that the footer shows while an action waits for its reply.
const PENDING: &str = "…";

enum Action {
    /// Starts an agent in a directory, and perhaps on a task.
    Start(PathBuf, Option<Handle>),
    /// Sends a message. It names the call of the question that it answers, if one was on the screen.
    Message(Handle, Option<String>),
    /// Passes a call, once `yes` is typed. Any single key, and `y` after it, could be part of a message that was sent
    /// or cancelled too early.
    Pass(Handle, String, Confinement),
    Refuse(Handle, String),
    /// Sets the budget of an agent's tree, in dollars or in tokens.
    Budget(Handle, Unit),
    Filter,
    Stop(Handle),
    Nudge(Handle),
    Seen(Handle),
    Close(Handle),
    Deliver(Handle),
    Kill(Handle),
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Dollars,
    Tokens,
}

fn budget(text: &str, unit: Unit) -> Result<options::SetBudget> {
    let (text, unset) = (text.trim(), options::SetBudget::default());
    let wrong =
        |what: &str| error!(InvalidArgs, "{} is not a number of {what}, so the budget stays as it is", quoted(text));
    Ok(match unit {
        _ if text.eq_ignore_ascii_case("off") => options::SetBudget { off: true, ..unset },
        Unit::Dollars => options::SetBudget { usd: Some(text.parse().map_err(|_| wrong("dollars"))?), ..unset },
        Unit::Tokens => options::SetBudget { tokens: Some(text.parse().map_err(|_| wrong("tokens"))?), ..unset },
    })
}

impl Action {
    /// Returns a remark, and the agent if it started one.
    fn run(self, client: &Client, text: &str) -> Result<(String, Option<Agent>)> {
        let agents = client.agents();
        let tasks = client.tasks();
        let closing =
            || Ok::<_, Error>(options::CloseTask { environment: Some(client.environment()?), ..Default::default() });
        let gate = |job: Job| format!("The gate runs, as job {}", job.handle);
        let remark = match self {
            Self::Start(directory, task) => {
                let task = task.map(|task| task.to_string());
                let environment = Some(client.environment()?);
                let options = options::Start { task, directory: Some(directory), environment, ..Default::default() };
                let Started { agent, mut notices, .. } = agents.start(text, options)?;
                notices.insert(0, format!("Started {}", agent.handle));
                return Ok((notices.join("; "), Some(agent)));
            }
            Self::Message(agent, call) => {
                let sent = agents.message(agent.as_str(), text, options::Message { call, ..Default::default() })?;
                [vec![format!("Sent to {agent}")], sent.notices].concat().join("; ")
            }
            Self::Pass(agent, ..) if !text.trim().eq_ignore_ascii_case("yes") => {
                format!("The call of {agent} is still held; only yes allows it")
            }
            Self::Pass(agent, call, confinement) => {
                let unconfined = confinement == Confinement::Unconfined;
                let environment = unconfined.then(|| client.environment()).transpose()?;
                let options = options::Answer { call: Some(call), unconfined, environment, ..Default::default() };
                client.policy().answer(agent.as_str(), ToolVerdict::Pass.as_str(), options)?;
                format!("Allowed the call of {agent}{}", if unconfined { ", unconfined" } else { "" })
            }
            Self::Refuse(agent, call) => {
                let reason = Some(text.to_owned()).filter(|reason| !reason.trim().is_empty());
                let options = options::Answer { call: Some(call), reason, ..Default::default() };
                client.policy().answer(agent.as_str(), ToolVerdict::Refuse.as_str(), options)?;
                format!("Refused the call of {agent}")
            }
            Self::Budget(agent, unit) => {
                let agent = client.policy().set_budget(agent.as_str(), budget(text, unit)?)?;
                format!("{} has {}", agent.handle, Budget { usd: agent.budget_usd, tokens: agent.budget_tokens })
            }
            // The filter is applied as it is typed.
            Self::Filter => String::new(),
            Self::Stop(agent) => format!("Stopped {}", agents.stop(agent.as_str(), Default::default())?.handle),
            Self::Nudge(agent) => format!("Nudged {}", agents.nudge(agent.as_str(), Plain {})?.handle),
            Self::Seen(agent) => format!("Seen {}", agents.seen(agent.as_str(), Default::default())?.handle),
            Self::Close(task) => gate(tasks.close(task.as_str(), closing()?)?),
            Self::Deliver(agent) => gate(tasks.deliver(agent.as_str(), closing()?)?),
            Self::Kill(job) => format!("Ended job {}", client.jobs().kill(job.as_str(), Plain {})?.handle),
        };
        Ok((remark, None))
    }
}

impl App {
    /// The keys that do something for the selection, each with a word for it.
    pub fn keys(&self) -> Vec<(char, &'static str)> {
        let (agent, task) = (self.agent(), self.task());
        let has = |test: fn(&Agent) -> bool| agent.is_some_and(test);
        let signals = |signal| agent.is_some_and(|agent| agent.attention.contains(&signal));
        let is_in = |column| task.is_some_and(|task| task.column == column);
        let held = agent.and_then(|agent| agent.held.as_ref());
        let is_held = held.is_some_and(|held| !held.is_question());
        let shows_diff = self.detail.wants_diff;
        // The diff hides the held call, and a call that is not on the screen cannot be answered.
        let shown = held.filter(|_| !shows_diff);
        let has_budget = has(|agent| agent.budget_usd.is_some() || agent.budget_tokens.is_some());
        let has_diff = agent.is_some() || task.is_some_and(|task| task.worktree.is_some() || task.delivered.is_some());
        let all = [
            ('a', "allow", shown.is_some_and(|held| held.can_pass())),
            ('o', "allow unconfined", shown.is_some_and(|held| held.approval.needs_unconfined.is_some())),
            ('r', "refuse", shown.is_some_and(|held| !held.is_question())),
            ('b', "budget", has_budget || signals(Signal::Runaway)),
            ('n', "new", self.tab == Tab::Agents),
            ('n', "start", is_in(Column::Ready)),
            ('m', if signals(Signal::Question) { "answer" } else { "message" }, agent.is_some()),
            ('s', "stop", self.tab != Tab::Jobs && has(|agent| agent.busy || agent.waits_for.is_some())),
            ('s', "kill", self.running_job().is_some()),
            ('u', "nudge", has(|agent| agent.state == State::Stopped && agent.nudgeable)),
            ('d', if shows_diff { "back" } else { "diff" }, shows_diff || has_diff),
            ('c', "close", is_in(Column::Claimed) || signals(Signal::Review)),
            ('x', "seen", !is_held && has(|agent| !agent.attention.is_empty())),
            ('?', "keys", true),
            ('q', "quit", true),
        ];
        all.into_iter().filter(|(.., applies)| *applies).map(|(key, word, _)| (key, word)).collect()
    }

    fn running_job(&self) -> Option<Handle> {
        let selected = self.selected.get(&self.tab)?;
        self.jobs.iter().find(|job| job.handle == *selected && job.exit.is_none()).map(|job| job.handle)
    }

    pub fn press(&mut self, event: Event) -> ControlFlow<()> {
        let (code, modifiers) = match event {
            Event::Key(KeyEvent { code, modifiers, kind: KeyEventKind::Press, .. }) => (code, modifiers),
            Event::Paste(pasted) => {
                if let Some(Prompt { text: Some(text), .. }) = &mut self.prompt {
                    *text += &pasted.replace("\r\n", "\n").replace('\r', "\n");
                }
                return ControlFlow::Continue(());
            }
            _ => return ControlFlow::Continue(()),
        };
        self.remark = None;
        if std::mem::take(&mut self.wants_help) {
            return ControlFlow::Continue(());
        }
        if let Some(prompt) = self.prompt.take() {
            match prompt.action {
                // The filter is in force already, so Enter only closes its prompt.
                Action::Filter if code == KeyCode::Enter => {}
                Action::Filter => {
                    self.type_into(prompt, code, modifiers);
                    let typed = self.prompt.as_ref().and_then(|prompt| prompt.text.clone());
                    self.set_filter(&typed.unwrap_or_default());
                }
                _ => self.type_into(prompt, code, modifiers),
            }
            return ControlFlow::Continue(());
        }
        let place = self.place().unwrap_or(0);
        let tabs = Tab::VARIANTS;
        match code {
            KeyCode::Char('c') if modifiers.contains(KeyModifiers::CONTROL) => return ControlFlow::Break(()),
            KeyCode::Char(_) if modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => {}
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Char(digit @ '1'..='4') => self.show(tabs[digit as usize - '1' as usize]),
            KeyCode::Tab | KeyCode::Right => self.show(tabs[(self.tab as usize + 1) % tabs.len()]),
            KeyCode::BackTab | KeyCode::Left => self.show(tabs[(self.tab as usize + tabs.len() - 1) % tabs.len()]),
            KeyCode::Down | KeyCode::Char('j') if self.detail.wants_diff => self.detail.scroll += 1,
            KeyCode::Up | KeyCode::Char('k') if self.detail.wants_diff => {
                self.detail.scroll = self.detail.scroll.saturating_sub(1)
            }
            KeyCode::Down | KeyCode::Char('j') => self.select(place + 1),
            KeyCode::Up | KeyCode::Char('k') => self.select(place.saturating_sub(1)),
            KeyCode::Home | KeyCode::Char('g') => self.select(0),
            KeyCode::End | KeyCode::Char('G') => self.select(usize::MAX),
            // A text that grows is scrolled back from its end, and any other down from its top.
            KeyCode::PageUp | KeyCode::PageDown if (code == KeyCode::PageUp) == self.detail.grows() => {
                self.detail.scroll += 10
            }
            KeyCode::PageUp | KeyCode::PageDown => self.detail.scroll = self.detail.scroll.saturating_sub(10),
            KeyCode::Esc if self.detail.wants_diff => self.detail.wants_diff = false,
            KeyCode::Esc => self.set_filter(""),
            KeyCode::Char('?') => self.wants_help = true,
            KeyCode::Char('/') => {
                self.prompt = Some(Prompt {
                    label: "Only rows with:".into(),
                    text: Some(self.filter.clone()),
                    action: Action::Filter,
                });
            }
            KeyCode::Char(key) if self.keys().iter().any(|(own, _)| *own == key) => self.act(key),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn act(&mut self, key: char) {
        let agent = self.agent().map(|agent| agent.handle);
        let task = self.task().map(|task| (task.handle, task.id.clone(), task.project.clone()));
        let drawn = self.drawn_call.clone().filter(|drawn| Some(drawn.agent) == agent);
        let draft = if matches!(key, 'n' | 'm') { std::mem::take(&mut self.draft) } else { String::new() };
        let confirm = |label: String, action| Some(Prompt { label, text: None, action });
        let line = |label: String, action| Some(Prompt { label, text: Some(draft), action });
        self.prompt = match (key, agent, task) {
            ('d', ..) => {
                self.detail.wants_diff = !self.detail.wants_diff;
                return;
            }
            ('a' | 'o', ..) if let Some(DrawnCall { agent, call, is_whole }) = drawn.clone() => {
                let unseen = if is_whole {
                    String::new()
                } else {
                    format!("`yog show {agent}` has more of the call than is on the screen. ")
                };
                let (question, confinement) = if key == 'o' {
                    (format!("{UNCONFINED_MEANS}. Allow the call of {agent} so?"), Confinement::Unconfined)
                } else {
                    (format!("Allow the call of {agent}?"), Confinement::AsConfigured)
                };
                line(unseen + &question, Action::Pass(agent, call, confinement))
            }
            ('r', ..) if let Some(DrawnCall { agent, call, .. }) = drawn.clone() => {
                line(format!("Refuse the call of {agent}, and tell it why (optional):"), Action::Refuse(agent, call))
            }
            ('b', ..) if let Some(agent) = self.agent() => {
                let unit = if agent.budget_usd.is_none() && agent.budget_tokens.is_some() {
                    Unit::Tokens
                } else {
                    Unit::Dollars
                };
                let now = Budget { usd: agent.budget_usd, tokens: agent.budget_tokens };
                let label = format!(
                    "{} has {now}. New budget, in {}:",
                    agent.handle,
                    if unit == Unit::Tokens { "tokens" } else { "dollars" }
                );
                line(label, Action::Budget(agent.handle, unit))
            }
            ('u', Some(agent), _) => return self.run(Action::Nudge(agent), String::new()),
            ('x', Some(agent), _) => return self.run(Action::Seen(agent), String::new()),
            ('n', _, Some((task, id, project))) => {
                confirm(format!("Start an agent on {id}?"), Action::Start(project, Some(task)))
            }
            ('n', ..) => line(
                format!("Goal, in {}:", super::rows::folder(&self.directory)),
                Action::Start(self.directory.clone(), None),
            ),
            ('m', Some(agent), _) => {
                line(format!("To {agent}:"), Action::Message(agent, drawn.map(|drawn| drawn.call)))
            }
            ('s', ..) if let Some(job) = self.running_job() => confirm(format!("End job {job}?"), Action::Kill(job)),
            ('s', Some(agent), _) => confirm(format!("Stop {agent} and all that it started?"), Action::Stop(agent)),
            ('c', _, Some((task, id, _))) => confirm(format!("Run the gate, and deliver {id}?"), Action::Close(task)),
            ('c', Some(agent), _) => {
                confirm(format!("Run the gate, and deliver the work of {agent}?"), Action::Deliver(agent))
            }
            _ => None,
        };
    }

    fn type_into(&mut self, mut prompt: Prompt, code: KeyCode, modifiers: KeyModifiers) {
        let is_control = modifiers.contains(KeyModifiers::CONTROL);
        match (code, &mut prompt.text) {
            (KeyCode::Enter, Some(text)) if !modifiers.is_empty() => text.push('\n'),
            (KeyCode::Char('j'), Some(text)) if is_control => text.push('\n'),
            (KeyCode::Char('y' | 'Y'), None) | (KeyCode::Enter, Some(_)) => {
                return self.run(prompt.action, prompt.text.unwrap_or_default());
            }
            (_, None) | (KeyCode::Esc, _) => return,
            (KeyCode::Char('c'), _) if is_control => return,
            (KeyCode::Char('u'), Some(text)) if is_control => text.clear(),
            (KeyCode::Char(typed), Some(text)) if !is_control => text.push(typed),
            (KeyCode::Backspace, Some(text)) => {
                text.pop();
            }
            _ => {}
        }
        self.prompt = Some(prompt);
    }

    fn run(&mut self, action: Action, text: String) {
        self.remark = Some(Ok(PENDING.into()));
        let typed =
            if matches!(action, Action::Start(..) | Action::Message(..)) { text.clone() } else { String::new() };
        let apply = |app: &mut Self, outcome: Result<(String, Option<Agent>)>| match outcome {
            Ok((remark, started)) => {
                // A gate may have ended, and said so, before the reply comes.
                if app.remark.as_ref().is_none_or(|remark| remark.as_deref() == Ok(PENDING)) {
                    app.remark = Some(Ok(remark));
                }
                if let Some(agent) = started {
                    app.select_started(agent);
                }
            }
            Err(cause) => {
                app.remark = Some(Err(cause));
                app.draft = typed;
            }
        };
        self.ask(move |client| action.run(client, &text), apply);
    }
}
