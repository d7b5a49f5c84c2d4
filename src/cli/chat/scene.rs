//! What the editor's thread and the session's thread share: the lines to print, and how the agent stands.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use anstyle::Style;

use super::session::Order;
use super::typed;
use crate::cli::out::{BAD, BOLD, DIM, NOTABLE, PLAIN, columns, wrap_prose};
use crate::model::agent::{Agent, Held};
use crate::model::error::Error;
use crate::model::handle::Handle;
use crate::model::spend::Usd;
use crate::model::text::count;
use crate::styled::{self, Line, fit};

/// How many rows of an unfinished line are kept above the input.
const OPEN_ROWS: usize = 6;

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Scene>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Scene> {
        self.0.lock().expect("nothing panics under it")
    }
}

/// A held call or a question, of the agent or of one of its descendants.
#[derive(Clone, PartialEq)]
pub struct Open {
    pub agent: Handle,
    pub held: Held,
}

#[derive(Default)]
pub struct Scene {
    /// The whole lines that have yet to be printed.
    lines: Vec<Line>,
    /// The line that the model is writing.
    pub open_line: Line,
    /// The agent, which is absent until the first message has started it.
    pub agent: Option<Agent>,
    /// The model that the first message is to start it with.
    pub model: Option<String>,
    /// The files for the next message.
    pub attachments: Vec<PathBuf>,
    /// The messages from here that the agent has yet to read.
    pub unread: VecDeque<String>,
    /// What waits for an answer now.
    pub open: Option<Open>,
    /// What waited when lines were last printed, and so is on the screen.
    shown: Option<Open>,
    /// What was on the screen when the line that is being typed was begun. Only that can be answered by it.
    answerable: Option<Open>,
    /// Why the chat cannot go on.
    pub fault: Option<Error>,
}

impl Scene {
    pub fn print(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.lines.extend(lines);
    }

    /// Prints something of yog's own.
    pub fn remark(&mut self, style: Style, text: &str) {
        self.lines.extend(styled::lines(style, "", text).into_iter().map(|line| line.hanging(0)));
    }

    pub fn fail(&mut self, cause: &Error) {
        self.remark(BAD, &cause.message);
    }

    /// Prints a held call or a question, with the ways to answer it.
    pub fn ask(&mut self, open: Open) {
        let Open { agent, held } = &open;
        let who = if self.agent.as_ref().is_some_and(|own| own.handle == *agent) {
            "It".into()
        } else {
            format!("Its child {agent}")
        };
        self.print([Line::default()]);
        if held.is_question() {
            self.remark(NOTABLE.bold(), &format!("{who} asks: {}", held.reason));
            self.print(
                held.choices
                    .iter()
                    .zip(1..)
                    .map(|(choice, number)| Line::of(PLAIN, &format!("  {number}. {choice}")).hanging(5)),
            );
        } else {
            self.remark(NOTABLE.bold(), &format!("{who} waits for your approval: {}", held.reason));
            self.print(held.lines(*agent).iter().map(|line| Line::of(PLAIN, "  ").and(BOLD, line)));
            self.print(held.notes().iter().map(|note| Line::of(PLAIN, "  ").and(NOTABLE, note).hanging(2)));
        }
        self.open = Some(open);
    }

    /// Returns the text to print above the input.
    pub fn take_output(&mut self) -> String {
        self.shown.clone_from(&self.open);
        wrap_prose(std::mem::take(&mut self.lines))
    }

    /// Returns what is left to print as the operator leaves, and the agent.
    pub fn close(&mut self) -> (String, Option<Agent>) {
        let open = std::mem::take(&mut self.open_line);
        if open.width() > 0 {
            self.lines.push(open);
        }
        (self.take_output(), self.agent.take())
    }

    /// Notes that nothing is typed yet, so the next line may answer what is on the screen now.
    pub fn note_empty_input(&mut self) {
        self.answerable.clone_from(&self.shown);
    }

    /// Decides what a typed line asks for.
    pub fn order_for(&mut self, line: String) -> Option<Order> {
        let answerable = self.answerable.take();
        let is_held = self.open.as_ref().is_some_and(|open| !open.held.is_question());
        match (answerable, typed::answer(&line)) {
            (Some(open), _) if open.held.is_question() && self.open.as_ref() == Some(&open) => {
                let text = typed::choice(line, &open.held);
                Some(Order::Say { text, attach: std::mem::take(&mut self.attachments), question: Some(open) })
            }
            (Some(open), Some(answer)) if !open.held.is_question() => Some(Order::Answer(open, answer)),
            (_, Some(_)) if is_held => {
                self.remark(
                    NOTABLE,
                    "That call was held while you were typing, so this does not answer it. Answer again",
                );
                None
            }
            _ => Some(Order::Say { text: line, attach: std::mem::take(&mut self.attachments), question: None }),
        }
    }

    /// Returns the rows between the conversation and the input: the unfinished line, and what the agent is doing.
    pub fn above_input(&self) -> Vec<Line> {
        let width = columns().unwrap_or(80).saturating_sub(1).max(1);
        let mut rows = if self.open_line.width() > 0 { self.open_line.wrapped(width) } else { Vec::new() };
        rows.drain(..rows.len().saturating_sub(OPEN_ROWS));
        rows.push(Line::default());
        if let Some(Open { held, .. }) = &self.open {
            rows.extend(Line::of(NOTABLE, &ways_to_answer(held)).hanging(0).wrapped(width));
        } else if let Some(agent) = self.agent.as_ref().filter(|agent| agent.busy) {
            let queued = match self.unread.len() {
                0 => String::new(),
                number => format!(" · {} queued", count(number, "message")),
            };
            let keys = format!("{queued} · Esc {}", if agent.stoppable { "interrupts" } else { "stops all" });
            let doing = fit(&format!("It {}", agent.doing), width.saturating_sub(keys.chars().count()).max(12));
            rows.push(Line::of(DIM, &(doing + &keys)));
        }
        rows
    }

    /// Returns the line under the input.
    pub fn status(&self) -> String {
        let files =
            (!self.attachments.is_empty()).then(|| format!("{} attached", count(self.attachments.len(), "file")));
        let parts = match &self.agent {
            None => vec![Some("no agent yet".into()), self.model.clone(), files],
            Some(agent) => {
                let budget = agent.budget_usd.map(|budget| format!(" of {budget}")).unwrap_or_default();
                let unpriced = || format!("{} tokens, unpriced", agent.input_tokens + agent.output_tokens);
                vec![
                    Some(agent.handle.to_string()),
                    agent.engine.as_ref().map(ToString::to_string),
                    agent.model.clone(),
                    agent.window_percent().map(|percent| format!("window {percent}%")),
                    agent
                        .cost_usd
                        .map(|cost| format!("{}{budget}", Usd(cost)))
                        .or((agent.input_tokens > 0).then(unpriced)),
                    files,
                ]
            }
        };
        Vec::from_iter(parts.into_iter().flatten()).join(" · ")
    }
}

fn ways_to_answer(held: &Held) -> String {
    match held {
        _ if held.is_question() && held.choices.is_empty() => "Type your answer".into(),
        _ if held.is_question() => "Type a number, or your own answer".into(),
        _ if !held.can_pass() => "No answer lets it run. Type no, and why".into(),
        _ if held.approval.needs_unconfined.is_some() => "Type yes, always, unconfined, or no and why".into(),
        _ => "Type yes, always, or no and why".into(),
    }
}
