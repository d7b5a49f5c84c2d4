//! The events of a program's conversation, and what they add up to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::agent::Held;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Marks, OpenTool, Position, Summary, Turn};
use crate::model::policy::circles::CallDigest;
use crate::model::step::{Step, StepState};
use crate::model::time::Usec;
use crate::model::transcript::Author;
use crate::model::usage::Usage;

/// Where a piece of JSON is in the file of texts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Made {
    pub name: String,
    pub title: String,
    pub directory: PathBuf,
}

/// A call that waits for the operator. `detail` is what the next driver needs in order to judge and run it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldMark {
    pub call: String,
    pub tool: String,
    pub reason: String,
    pub detail: Extent,
}

/// An entry without its text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub author: Author,
    pub parts: Extent,
    /// The start of a reply's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
    /// The tool call that the entry makes, or that it is the result of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The call that the entry makes, as the agent's record describes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<OpenTool>,
    /// Whether the program learns of the entry only from a prompt, as it does of a message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_prompt: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Made(Made),
    Entry(Entry),
    /// The program is being sent the entries up to this one.
    Prompted(u32),
    /// The program has every entry up to this one, in the session of this id.
    Heard {
        session: String,
        entry: u32,
    },
    StepBegan {
        model: Option<String>,
    },
    /// Without a `model`, the step keeps the one that it began with.
    StepEnded {
        step: u32,
        state: StepState,
        model: Option<String>,
        usage: Usage,
        errors: Vec<String>,
    },
    Held(HeldMark),
    /// The held call has its verdict.
    Released,
    /// The call of its own that the program may make once in this turn, since the operator has passed it.
    Leave(Option<CallDigest>),
    /// The turn stands like this, until the next entry.
    Turn(Turn),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub at: Usec,
    pub event: Event,
}

/// A conversation as of some line of its log.
#[derive(Debug, Default)]
pub struct Log {
    pub made: Made,
    /// Each entry with its time. The first has the number 1.
    pub entries: Vec<(Entry, Usec)>,
    pub steps: Vec<Step>,
    /// The id of the program's session.
    pub session: Option<String>,
    /// The last entry that the program was sent.
    pub prompted: u32,
    /// The last entry that the program is known to have kept.
    pub heard: u32,
    /// The call of its own that the program may make once without a verdict.
    pub leave: Option<CallDigest>,
    pub held: Option<HeldMark>,
    /// The calls that have no result yet, each with the number of its entry.
    pub open_calls: Vec<(String, u32)>,
    pub turn: Turn,
    updated: Usec,
    /// The bytes of the lines that were read.
    pub(super) length: u64,
}

impl Log {
    /// A last line without its newline is still being written, or was torn by a crash. It does not count.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut log = Self::default();
        for (line, number) in bytes.split_inclusive(|byte| *byte == b'\n').zip(1..) {
            if line.ends_with(b"\n") {
                log.take(serde_json::from_slice(line).doing(format_args!("read line {number} of the conversation"))?);
                log.length += line.len() as u64;
            }
        }
        if log.length == 0 {
            bail!(Failed, "the conversation is empty");
        }
        Ok(log)
    }

    pub(super) fn take(&mut self, Line { at, event }: Line) {
        self.updated = at;
        match event {
            Event::Made(made) => self.made = made,
            Event::Entry(entry) => {
                match (&entry.call, entry.author) {
                    (Some(call), Author::Model) => self.open_calls.push((call.clone(), self.last_entry() + 1)),
                    (Some(call), _) => self.open_calls.retain(|(open, _)| open != call),
                    (None, _) => {}
                }
                self.entries.push((entry, at));
                self.turn = Turn::Unfinished;
            }
            Event::Heard { session, entry } => (self.session, self.heard) = (Some(session), entry),
            Event::StepBegan { model } => self.steps.push(Step {
                step: self.steps.len() as u32 + 1,
                state: StepState::Open,
                model,
                started_usec: at,
                duration_ms: 0,
                usage: Usage::default(),
                errors: Vec::new(),
            }),
            Event::StepEnded { step, state, model, usage, errors } => {
                if let Some(own) = self.steps.iter_mut().rfind(|own| own.step == step) {
                    let duration_ms = at.since(own.started_usec).as_millis() as u64;
                    *own = Step { state, model: model.or(own.model.take()), duration_ms, usage, errors, ..*own };
                }
            }
            Event::Held(mark) => self.held = Some(mark),
            Event::Released => self.held = None,
            Event::Prompted(entry) => self.prompted = entry,
            Event::Leave(call) => self.leave = call,
            Event::Turn(Turn::Finished) => (self.turn, self.leave) = (Turn::Finished, None),
            Event::Turn(turn) => self.turn = turn,
        }
    }

    pub fn last_entry(&self) -> u32 {
        self.entries.len() as u32
    }

    /// The calls that have no result yet, each with the entry that makes it.
    pub fn calls_without_result(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.open_calls.iter().map(|(call, number)| (call.as_str(), &self.entries[*number as usize - 1].0))
    }

    /// The entries that the next prompt must bring the program.
    pub fn unheard(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().skip(self.heard as usize).map(|(entry, _)| entry).filter(|entry| entry.is_for_prompt)
    }

    /// The summary lacks the waiting mail, which is not in the log.
    pub fn summary(&self) -> Summary {
        let mut usage = Usage::default();
        for step in &self.steps {
            usage += step.usage;
        }
        let open = self.steps.last().filter(|step| step.state == StepState::Open && self.open_calls.is_empty());
        let held = |HeldMark { call, tool, reason, .. }| Held { call, tool, reason, ..Held::default() };
        Summary {
            title: self.made.title.clone(),
            model: self.steps.iter().rev().find_map(|step| step.model.clone()),
            updated: self.updated,
            position: Position { step: self.steps.len() as u32, entry: self.last_entry() },
            turn: self.turn.clone(),
            open_call: open.map(|step| step.started_usec),
            open_tool: self.calls_without_result().next().and_then(|(_, entry)| entry.tool.clone()),
            last_said: self.entries.iter().rev().find_map(|(entry, _)| entry.said.clone()),
            usage,
            mail: None,
            marks: Marks { held: self.held.clone().map(held), ..Marks::default() },
        }
    }
}
