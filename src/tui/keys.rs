//! What each key does.

use std::ops::ControlFlow;

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::app::{App, Tab};
use crate::bus::Client;
use crate::model::agent::{Agent, State};
use crate::model::attention::Signal;
use crate::model::error::{Error, Result};
use crate::model::handle::Handle;
use crate::model::job::Job;
use crate::model::options::{self, Plain};
use crate::model::policy::Ruling;
use crate::model::task::Column;

/// A line that the operator is typing, or a question for them.
pub struct Prompt {
    pub label: String,
    /// Absent when the answer is y or n.
    pub text: Option<String>,
    deed: Deed,
}

enum Deed {
    Start,
    StartTask(Handle),
    /// With the question that it answers, if one was on the screen.
    Message(Handle, Option<String>),
    Answer(Handle, String, Ruling),
    Stop(Handle),
    Nudge(Handle),
    Seen(Handle),
    Close(Handle),
    Deliver(Handle),
    Kill(Handle),
}

impl Deed {
    fn run(self, client: &Client, text: &str) -> Result<String> {
        let (agents, tasks) = (client.agents(), client.tasks());
        let start = |task: Option<Handle>| {
            let (directory, environment) = (Some(client.path(".".as_ref())?), Some(client.environment()?));
            let started = agents.start(
                text,
                options::Start {
                    task: task.map(|task| task.to_string()),
                    directory,
                    environment,
                    ..Default::default()
                },
            )?;
            Ok::<_, Error>(
                Vec::from_iter([format!("Started {}", started.agent.handle)].into_iter().chain(started.notices))
                    .join("; "),
            )
        };
        let closing =
            || Ok::<_, Error>(options::CloseTask { environment: Some(client.environment()?), ..Default::default() });
        let gate = |job: Job| format!("The gate runs, as job {}", job.handle);
        Ok(match self {
            Self::Start => start(None)?,
            Self::StartTask(task) => start(Some(task))?,
            Self::Message(agent, call) => {
                format!("Sent to {}", agents.message(agent.as_str(), text, options::Message { call })?.handle)
            }
            Self::Answer(agent, call, verdict) => {
                client.policy().answer(
                    agent.as_str(),
                    verdict.as_str(),
                    options::Answer { call: Some(call), scope: None },
                )?;
                format!("Answered {verdict} to {agent}")
            }
            Self::Stop(agent) => format!("Stopped {}", agents.stop(agent.as_str(), Plain {})?.handle),
            Self::Nudge(agent) => format!("Nudged {}", agents.nudge(agent.as_str(), Plain {})?.handle),
            Self::Seen(agent) => format!("Seen {}", agents.seen(agent.as_str(), Default::default())?.handle),
            Self::Close(task) => gate(tasks.close(task.as_str(), closing()?)?),
            Self::Deliver(agent) => gate(tasks.deliver(agent.as_str(), closing()?)?),
            Self::Kill(job) => format!("Ended job {}", client.jobs().kill(job.as_str(), Plain {})?.handle),
        })
    }
}

impl App {
    /// The keys that do something for the selection, each with a word for it.
    pub fn keys(&self) -> Vec<(char, &'static str)> {
        let agent = self.agent();
        let has = |test: fn(&Agent) -> bool| agent.is_some_and(test);
        let (is_held, task) = (has(|agent| agent.held.as_ref().is_some_and(|held| held.tool != "ask")), self.task());
        let all = [
            ('a', "allow", is_held),
            ('r', "refuse", is_held),
            ('n', "new", self.tab == Tab::Agents),
            ('n', "start", task.is_some_and(|task| task.column == Column::Ready)),
            (
                'm',
                if has(|agent| agent.attention.contains(&Signal::Question)) { "answer" } else { "message" },
                agent.is_some(),
            ),
            ('s', "stop", self.tab != Tab::Jobs && has(|agent| agent.busy || agent.waits_for.is_some())),
            ('s', "kill", self.running_job().is_some()),
            ('u', "nudge", has(|agent| agent.state == State::Stopped && agent.nudgeable)),
            (
                'd',
                if self.detail.wants_diff { "back" } else { "diff" },
                self.detail.wants_diff || agent.is_some() || task.is_some_and(|task| task.worktree.is_some()),
            ),
            (
                'c',
                "close",
                task.is_some_and(|task| task.column == Column::Claimed)
                    || has(|agent| agent.attention.contains(&Signal::Review)),
            ),
            ('x', "seen", !is_held && has(|agent| !agent.attention.is_empty())),
            ('q', "quit", true),
        ];
        all.into_iter().filter(|(.., applies)| *applies).map(|(key, word, _)| (key, word)).collect()
    }

    fn running_job(&self) -> Option<Handle> {
        let selected = self.selected.get(&self.tab)?;
        self.jobs.iter().find(|job| job.handle == *selected && job.exit.is_none()).map(|job| job.handle)
    }

    pub fn press(&mut self, event: Event) -> ControlFlow<()> {
        let (code, is_control) = match event {
            Event::Key(KeyEvent { code, modifiers, kind: KeyEventKind::Press, .. }) => {
                (code, modifiers.contains(KeyModifiers::CONTROL))
            }
            Event::Paste(pasted) => {
                self.prompt
                    .iter_mut()
                    .filter_map(|prompt| prompt.text.as_mut())
                    .for_each(|text| *text += &pasted.replace("\r\n", "\n").replace('\r', "\n"));
                return ControlFlow::Continue(());
            }
            _ => return ControlFlow::Continue(()),
        };
        self.remark = None;
        if let Some(prompt) = self.prompt.take() {
            self.type_into(prompt, code, is_control);
            return ControlFlow::Continue(());
        }
        let (place, tabs) = (self.place().unwrap_or(0), <Tab as clap::ValueEnum>::value_variants());
        match code {
            KeyCode::Char('c') if is_control => return ControlFlow::Break(()),
            KeyCode::Char(_) if is_control => {}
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
            KeyCode::PageUp | KeyCode::PageDown if (code == KeyCode::PageUp) == self.detail.grows() => {
                self.detail.scroll += 10
            }
            KeyCode::PageUp | KeyCode::PageDown => self.detail.scroll = self.detail.scroll.saturating_sub(10),
            KeyCode::Esc => self.detail.wants_diff = false,
            KeyCode::Char(key) if self.keys().iter().any(|(own, _)| *own == key) => self.act(key),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn act(&mut self, key: char) {
        let (agent, task) =
            (self.agent().map(|agent| agent.handle), self.task().map(|task| (task.handle, task.id.clone())));
        let call = self.drawn_call.clone().filter(|(drawn, _)| Some(*drawn) == agent).map(|(_, call)| call);
        let confirm = |label: String, deed| Some(Prompt { label, text: None, deed });
        let line = |label: String, deed| Some(Prompt { label, text: Some(String::new()), deed });
        self.prompt = match (key, agent, task) {
            ('d', ..) => return self.detail.wants_diff ^= true,
            ('a' | 'r', Some(agent), _) if let Some(call) = call.clone() => {
                return self.run(
                    Deed::Answer(agent, call, if key == 'a' { Ruling::Pass } else { Ruling::Refuse }),
                    String::new(),
                );
            }
            ('u', Some(agent), _) => return self.run(Deed::Nudge(agent), String::new()),
            ('x', Some(agent), _) => return self.run(Deed::Seen(agent), String::new()),
            ('n', _, Some((task, id))) => confirm(format!("Start an agent on {id}?"), Deed::StartTask(task)),
            ('n', ..) => line("Goal:".into(), Deed::Start),
            ('m', Some(agent), _) => line(format!("To {agent}:"), Deed::Message(agent, call)),
            ('s', ..) if let Some(job) = self.running_job() => confirm(format!("End job {job}?"), Deed::Kill(job)),
            ('s', Some(agent), _) => confirm(format!("Stop {agent} and all that it started?"), Deed::Stop(agent)),
            ('c', _, Some((task, id))) => confirm(format!("Run the gate, and deliver {id}?"), Deed::Close(task)),
            ('c', Some(agent), _) => {
                confirm(format!("Run the gate, and deliver the work of {agent}?"), Deed::Deliver(agent))
            }
            _ => None,
        };
    }

    fn type_into(&mut self, mut prompt: Prompt, code: KeyCode, is_control: bool) {
        match (code, &mut prompt.text) {
            (KeyCode::Char('y' | 'Y'), None) | (KeyCode::Enter, Some(_)) => {
                return self.run(prompt.deed, prompt.text.unwrap_or_default());
            }
            (_, None) | (KeyCode::Esc, _) => return,
            (KeyCode::Char('c'), _) if is_control => return,
            (KeyCode::Char('u'), Some(text)) if is_control => text.clear(),
            (KeyCode::Char(typed), Some(text)) if !is_control => text.push(typed),
            (KeyCode::Backspace, Some(text)) => drop(text.pop()),
            _ => {}
        }
        self.prompt = Some(prompt);
    }

    fn run(&mut self, deed: Deed, text: String) {
        self.remark = Some(Ok("…".into()));
        // A gate may have ended, and said so, before the reply comes.
        let apply = |app: &mut Self, outcome: Result<String>| {
            if outcome.is_err() || app.remark.as_ref().is_none_or(|remark| remark.as_deref() == Ok("…")) {
                app.remark = Some(outcome);
            }
        };
        self.ask(move |client| deed.run(client, &text), apply);
    }
}
