//! A conversation as a list of parts, and how much of each is shown unasked.

use serde::{Deserialize, Serialize};

use super::text::head;

super::words! {
    PartKind {
        /// What compaction kept of entries that it dropped.
        Summary = "summary",
        /// Mail: from the operator, another agent or a job.
        Message = "message",
        Text = "text",
        Thinking = "thinking",
        ToolCall = "tool_call",
        ToolResult = "tool_result",
        /// An entry that cannot be read.
        Damaged = "damaged",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// `<entry>.<block>`: what `expand` and `after` take.
    pub part: String,
    pub kind: PartKind,
    /// The sender of a message, or the model.
    pub from: Option<String>,
    pub tool: Option<String>,
    pub call: Option<String>,
    pub is_error: Option<bool>,
    /// For a tool call, its command or else its input as JSON.
    pub text: String,
    pub omitted_bytes: Option<u64>,
}

impl Part {
    pub fn new(entry: u32, block: usize, kind: PartKind, text: String) -> Self {
        let part = format!("{entry}.{block}");
        Self { part, kind, from: None, tool: None, call: None, is_error: None, text, omitted_bytes: None }
    }

    /// Whether `name` is this part, or its whole entry.
    pub fn is_named(&self, name: &str) -> bool {
        self.part.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Keeps what people said nearly whole, and a glimpse of the rest.
    pub fn collapse(&mut self) {
        let (lines, bytes) = match self.kind {
            PartKind::Message | PartKind::Text | PartKind::Damaged => (80, 6000),
            PartKind::ToolCall | PartKind::ToolResult => (4, 400),
            PartKind::Summary | PartKind::Thinking => (1, 160),
        };
        let kept = head(&self.text, bytes).split_inclusive('\n').take(lines).map(str::len).sum();
        self.cut_to(kept);
    }

    pub fn cut_to(&mut self, bytes: usize) {
        let kept = self.text.floor_char_boundary(bytes);
        if !self.text[kept..].trim().is_empty() {
            self.omitted_bytes = Some((self.text.len() - kept) as u64);
            self.text.truncate(kept);
            self.text.shrink_to_fit();
        }
    }
}
