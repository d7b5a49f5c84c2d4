//! A conversation as a list of parts, and how much of each is shown by default.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::edits;
use super::error::{Error, Result, error};
use super::facts::OpenTool;
use super::handle::Handle;
use super::job::job_line;
use super::limits::{DESCRIPTION_BYTES, REPLY_BYTES};
use super::text::{command_line, count, head, one_line, quoted};
use super::word::impl_word;

/// The sender of the operator's messages.
pub const OPERATOR: &str = "user";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum PartKind {
    /// What compaction kept of entries that it dropped.
    Summary,
    /// Mail: from the operator, another agent or a job.
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    /// An entry that cannot be read.
    Damaged,
    /// The text that was streamed since the last other part was given up, as by a retry. Only Follow gives this kind.
    Discarded,
}
impl_word!(PartKind);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The part's number, as `<entry>.<block>`. The options `expand` and `after` take it.
    pub part: String,
    pub kind: PartKind,
    /// The sender of a message, or the model.
    pub from: Option<String>,
    pub tool: Option<String>,
    pub call: Option<String>,
    pub is_error: Option<bool>,
    /// The part's text. That of a tool call is its command, or else its input as JSON.
    pub text: String,
    /// What the model says that a command is for.
    pub description: Option<String>,
    pub omitted_bytes: Option<u64>,
    /// What the call of a tool other than `bash` is about, on one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub brief: Option<String>,
    /// What an edit asks for, as a diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    /// The end of a command's result, where `text` has only its start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<String>,
}

/// How much of an edit's diff, and of the end of a command's result, a listing has.
const PATCH_LINES: usize = 40;
const PATCH_BYTES: usize = 4000;
const TAIL_LINES: usize = 7;
const TAIL_BYTES: usize = 800;

impl Part {
    pub fn new(entry: u32, block: usize, kind: PartKind, text: String) -> Self {
        let part = format!("{entry}.{block}");
        Self {
            part,
            kind,
            from: None,
            tool: None,
            call: None,
            is_error: None,
            text,
            description: None,
            omitted_bytes: None,
            brief: None,
            patch: None,
            tail: None,
        }
    }

    /// Makes the part for a tool call. Its text is the command, or any other tool's input as JSON.
    pub fn tool_call(entry: u32, block: usize, id: String, tool: String, input: &serde_json::Value) -> Self {
        let command = input["command"].as_str().filter(|_| tool == "bash");
        let text = command.map_or_else(|| input.to_string(), str::to_owned);
        let description = command.and(input["description"].as_str()).map(|text| one_line(text, DESCRIPTION_BYTES));
        Self { tool: Some(tool), call: Some(id), description, ..Self::new(entry, block, PartKind::ToolCall, text) }
    }

    /// Gives a whole tool call its `brief` and its `patch`.
    pub fn annotate(&mut self) {
        let Some(tool) = self.tool.as_deref().filter(|tool| self.kind == PartKind::ToolCall && *tool != "bash") else {
            return;
        };
        let Ok(input) = serde_json::from_str(&self.text) else { return };
        // D-Bus cannot carry the NUL that an escape in the JSON stands for.
        self.patch = edits::patch(tool, &input).map(|patch| patch.replace('\0', "\u{2400}"));
        self.brief = Some(edits::brief(&input, self.patch.as_deref()).replace('\0', "\u{2400}"));
    }

    /// Describes a tool call for the record of the agent that is in it.
    pub fn as_open_tool(&self) -> Option<OpenTool> {
        let tool = self.tool.clone().filter(|_| self.kind == PartKind::ToolCall)?;
        let mut call = self.clone();
        call.annotate();
        Some(OpenTool { tool, brief: call.brief.unwrap_or_else(|| command_line(&self.text, DESCRIPTION_BYTES)) })
    }

    /// Returns how much text the part takes in a reply.
    pub fn bytes(&self) -> usize {
        self.text.len() + [&self.patch, &self.tail].into_iter().flatten().map(String::len).sum::<usize>()
    }

    pub fn place(&self) -> Place {
        self.part.parse().expect("`new` numbered it")
    }

    /// Whether `name` is this part, or its whole entry.
    pub fn is_named(&self, name: &str) -> bool {
        self.part.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Shortens the part for a listing. Messages and replies stay nearly whole, and the other kinds keep only their
    /// start.
    pub fn collapse(&mut self) {
        let (lines, bytes) = match self.kind {
            PartKind::Message | PartKind::Text | PartKind::Damaged | PartKind::Discarded => (80, 6000),
            PartKind::ToolCall | PartKind::ToolResult => (4, 400),
            PartKind::Summary | PartKind::Thinking => (1, 160),
        };
        let kept: usize = head(&self.text, bytes).split_inclusive('\n').take(lines).map(str::len).sum();
        // The note about a cut takes a line itself, so a small cut would save nothing.
        if self.text.len() - kept > 60 {
            if self.kind == PartKind::ToolResult && job_line(&self.text).is_some() {
                self.tail = Some(last_lines(&self.text[kept..]).to_owned());
            }
            self.cut_to(kept);
        }
        if let Some(patch) = &mut self.patch {
            shorten_patch(patch, PATCH_LINES, PATCH_BYTES);
        }
    }

    /// Makes the part fit in one reply.
    pub fn fit_reply(&mut self) {
        self.cut_to(REPLY_BYTES);
        if let Some(patch) = &mut self.patch {
            shorten_patch(patch, usize::MAX, REPLY_BYTES - self.text.len().min(REPLY_BYTES));
        }
    }

    fn cut_to(&mut self, bytes: usize) {
        let kept = self.text.floor_char_boundary(bytes);
        if !self.text[kept..].trim().is_empty() {
            self.omitted_bytes = Some((self.text.len() - kept) as u64);
            self.text.truncate(kept);
            self.text.shrink_to_fit();
        }
    }
}

fn last_lines(text: &str) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..];
    let bytes: usize = end.split_inclusive('\n').rev().take(TAIL_LINES).map(str::len).sum();
    &end[end.len() - bytes..]
}

/// Cuts a diff after a whole line, and ends it with a remark on what it then lacks.
fn shorten_patch(patch: &mut String, lines: usize, bytes: usize) {
    let whole = head(patch, bytes).split_inclusive('\n').take(lines).filter(|line| line.ends_with('\n'));
    let kept: usize = whole.map(str::len).sum();
    if let more @ 1.. = patch[kept..].lines().count() {
        *patch = format!("{}\\ {} more\n", &patch[..kept], count(more, "line"));
    }
}

/// A part, or more of one that is being written, as Follow and the Output signal carry it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub agent: Handle,
    #[serde(flatten)]
    pub part: Part,
    /// Given as `after`, this cursor continues right after the piece.
    pub cursor: String,
}

/// A part's entry and block. A bare entry stands for its end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub entry: u32,
    pub block: u32,
}

impl Place {
    pub fn end_of(entry: u32) -> Self {
        Self { entry, block: u32::MAX }
    }
}

impl std::str::FromStr for Place {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let parsed = match name.split_once('.') {
            Some((entry, block)) => entry.parse().and_then(|entry| Ok(Self { entry, block: block.parse()? })),
            None => name.parse().map(Self::end_of),
        };
        parsed.map_err(|_| error!(InvalidArgs, "{} is not a part; parts are numbered like 12.1", quoted(name)))
    }
}

/// One entry of a transcript, before its parts are read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    /// The entry's place in the list that it came from.
    pub index: usize,
    /// Entries are numbered from 1. The goal and the summaries have the number 0.
    pub number: u32,
    pub author: Author,
    /// This differs between entries whose contents differ.
    pub fingerprint: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Operator,
    /// Another agent, or a job.
    OtherSender,
    Model,
    Tool,
    /// The engine, which wrote a summary in place of entries that it dropped.
    Engine,
}
