//! Makes the entries of a conversation out of what a program reports.

use serde_json::Value;

use super::calls::{Answer, Call};
use crate::conversation::program::{Event, HeldMark, Notify, Writer};
use crate::model::error::Result;
use crate::model::policy::JudgedCall;
use crate::model::transcript::{Author, Part, PartKind};

/// A longer reply goes on in a further entry, so that it need not be held in memory.
const REPLY_BYTES: usize = 1 << 20;

pub struct Recorder {
    pub writer: Writer,
    /// The reply that is being written, and the program's id for it.
    reply: Vec<Part>,
    message: Value,
}

impl Recorder {
    pub fn new(writer: Writer) -> Self {
        Self { writer, reply: Vec::new(), message: Value::Null }
    }

    pub fn chunk(&mut self, is_thought: bool, text: &str, message: Value) -> Result<()> {
        let bytes: usize = self.reply.iter().map(|part| part.text.len() + size_of::<Part>()).sum();
        if message != self.message || bytes > REPLY_BYTES {
            self.end_reply()?;
            self.message = message;
        }
        // D-Bus cannot carry a NUL.
        let text = text.replace('\0', "\u{2400}");
        let kind = if is_thought { PartKind::Thinking } else { PartKind::Text };
        match self.reply.last_mut().filter(|part| part.kind == kind) {
            Some(part) => part.text += &text,
            None => self.reply.push(Part { from: self.model(), ..Part::new(0, 0, kind, text.clone()) }),
        }
        if is_thought { Ok(()) } else { self.writer.add_live(&text) }
    }

    fn model(&self) -> Option<String> {
        self.writer.log().steps.last()?.model.clone()
    }

    pub fn end_reply(&mut self) -> Result<()> {
        if self.reply.is_empty() {
            return Ok(());
        }
        self.writer.add_entry(Author::Model, std::mem::take(&mut self.reply), Notify::Never)
    }

    /// Adds a call, as the end of the reply that makes it.
    pub fn call(&mut self, call: &Call) -> Result<()> {
        let input = match call {
            Call::Yogs { input, .. } => input.clone(),
            Call::Own(call) => call.input(),
        };
        let part = Part::tool_call(0, 0, call.id().to_owned(), call.name(), &input);
        self.reply.push(Part { from: self.model(), ..part });
        self.end_reply()
    }

    /// Adds a call, unless it is there already and waits for its result.
    pub fn call_unless_open(&mut self, call: &Call) -> Result<()> {
        let is_open = self.writer.log().calls_without_result().any(|(open, _)| open == call.id());
        if is_open { Ok(()) } else { self.call(call) }
    }

    pub fn result(&mut self, call: &Call, answer: &Answer, notify: Notify) -> Result<()> {
        self.result_of(call.id(), call.name(), answer, notify)
    }

    fn result_of(&mut self, call: &str, tool: String, answer: &Answer, notify: Notify) -> Result<()> {
        self.end_reply()?;
        let part = Part {
            call: Some(call.to_owned()),
            // The prompt that brings a late result must say which call it is of.
            tool: (notify == Notify::ByPrompt).then_some(tool),
            is_error: Some(answer.is_error),
            ..Part::new(0, 0, PartKind::ToolResult, answer.text.clone())
        };
        self.writer.add_entry(Author::Tool, vec![part], notify)
    }

    pub fn hold(&mut self, call: &Call, judged: &JudgedCall) -> Result<()> {
        let detail = self.writer.store(call)?;
        let (tool, reason) = (judged.tool.clone(), judged.reason.clone());
        self.writer.add(Event::Held(HeldMark { call: call.id().to_owned(), tool, reason, detail }))?;
        self.writer.sync()
    }

    pub fn begin_step(&mut self, model: Option<String>) -> Result<u32> {
        self.writer.add(Event::StepBegan { model })?;
        Ok(self.writer.log().steps.len() as u32)
    }

    /// Ends the reply, and gives every call but the held one the result `text`. The program is told of those.
    pub fn close_all(&mut self, text: &str) -> Result<()> {
        self.end_reply()?;
        let log = self.writer.log();
        let is_held = |call: &str| log.held.as_ref().is_some_and(|held| held.call == call);
        let mut open = Vec::new();
        for (call, entry) in log.calls_without_result().filter(|(call, _)| !is_held(call)) {
            let parts: Vec<Part> = self.writer.folder.read(entry.parts)?;
            open.push((call.to_owned(), parts.into_iter().find_map(|part| part.tool).unwrap_or_default()));
        }
        for (call, tool) in open {
            self.result_of(&call, tool, &Answer::error(text), Notify::ByPrompt)?;
        }
        Ok(())
    }
}
