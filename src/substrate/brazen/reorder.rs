//! Rewrites brazen's events so that each content block closes before the next opens.
//!
//! On `openai_chat` brazen leaves every block open until the stream ends, and litany keeps only the block that
//! opened last. Text streams on at once. Tool calls, whose pieces may interleave, follow whole at the end.

use std::collections::{HashMap, HashSet};

use brazen::{ContentKind, Delta, Event, FinishReason};

#[derive(Default)]
pub struct Reorder {
    /// Blocks other than tool calls, by the provider's index.
    kinds: HashMap<u32, ContentKind>,
    open: Option<u32>,
    calls: Vec<Call>,
    finish: Option<FinishReason>,
    failed: bool,
    used_ids: HashSet<String>,
}

struct Call {
    index: u32,
    id: String,
    name: String,
    input: String,
}

impl Reorder {
    /// `used_ids` are the tool call ids that the conversation already holds.
    pub fn new(used_ids: HashSet<String>) -> Self {
        Self { used_ids, ..Self::default() }
    }

    /// The events to send on in place of `event`.
    pub fn push(&mut self, event: Event) -> Vec<Event> {
        let mut out = Vec::new();
        match event {
            Event::ContentStart { index, kind: ContentKind::ToolUse { id, name } } => {
                self.calls.push(Call { index, id, name, input: String::new() });
            }
            Event::ContentStart { index, kind } => drop(self.kinds.insert(index, kind)),
            Event::ContentDelta { index, delta } => {
                match (self.calls.iter_mut().rfind(|call| call.index == index), delta) {
                    (Some(call), Delta::JsonDelta(piece)) => call.input.push_str(&piece),
                    (Some(_), _) => {}
                    // Providers refuse a conversation that holds an empty text block.
                    (None, Delta::TextDelta(text)) if text.is_empty() => {}
                    (None, delta) => {
                        if let Some(kind) = self.kinds.get(&index).cloned().filter(|_| self.open != Some(index)) {
                            self.close(&mut out);
                            self.open = Some(index);
                            out.push(Event::ContentStart { index, kind });
                        }
                        out.push(Event::ContentDelta { index, delta });
                    }
                }
            }
            Event::ContentStop { index } if self.open == Some(index) => self.close(&mut out),
            Event::ContentStop { .. } => {}
            Event::Finish { reason } => self.finish = Some(reason),
            Event::End => self.end(&mut out),
            other => {
                self.failed |= matches!(other, Event::Error(_));
                out.push(other);
            }
        }
        out
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        out.extend(self.open.take().map(|index| Event::ContentStop { index }));
    }

    fn end(&mut self, out: &mut Vec<Event>) {
        self.close(out);
        // Half a call is not JSON. litany would fail on that before it saw why the reply ended.
        let cut_off = self.failed || self.finish == Some(FinishReason::Length);
        for Call { index, id, name, input } in std::mem::take(&mut self.calls).into_iter().filter(|_| !cut_off) {
            out.push(Event::ContentStart { index, kind: ContentKind::ToolUse { id: self.fresh_id(&id), name } });
            out.push(Event::ContentDelta { index, delta: Delta::JsonDelta(as_object(input)) });
            out.push(Event::ContentStop { index });
        }
        out.extend(self.finish.take().map(|reason| Event::Finish { reason }));
        out.push(Event::End);
    }

    /// litany names a folder after the id, and skips a call whose id has a result. Some servers repeat ids.
    fn fresh_id(&mut self, id: &str) -> String {
        let plain: String =
            id.chars().filter(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')).take(64).collect();
        let numbered = (self.used_ids.len()..).map(|n| format!("{plain}_{n}"));
        let mut candidates = Some(plain.clone()).filter(|id| !id.is_empty()).into_iter().chain(numbered);
        candidates.find(|id| self.used_ids.insert(id.clone())).expect("the numbers do not run out")
    }
}

/// Arguments that are not a JSON object would end the drive. Wrapped, they fail as one call, and the model is told.
fn as_object(input: String) -> String {
    match serde_json::from_str::<serde_json::Map<_, _>>(&input) {
        Ok(_) => input,
        Err(_) if input.trim().is_empty() => "{}".into(),
        Err(_) => serde_json::json!({ "arguments_were_not_a_json_object": input }).to_string(),
    }
}
