//! Puts brazen's events together into one reply.
//!
//! On `openai_chat` brazen leaves every block open until the stream ends, and litany keeps only the block that opened
//! last. So litany is given no block until the reply is whole.

use brazen::{Content, ContentKind, Delta, Event, FinishReason};
use serde_json::{Value, json};

use crate::model::replay::Replay;

/// A model's whole reply.
#[derive(Debug, Default)]
pub struct Reply {
    /// Thinking, text and tool calls, in the order in which they began.
    pub blocks: Vec<Content>,
    pub replay: Replay,
    /// Whether it ended at the output limit.
    pub is_cut_off: bool,
}

impl Reply {
    /// Whether it is whole and calls no tool.
    pub fn ends_turn(&self) -> bool {
        !self.is_cut_off && !self.has_calls()
    }

    pub fn has_calls(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Content::ToolUse { .. }))
    }

    /// Lists the name and the input of each call.
    pub fn calls_mut(&mut self) -> impl Iterator<Item = (&mut String, &mut Value)> {
        self.blocks.iter_mut().filter_map(|block| match block {
            Content::ToolUse { name, input, .. } => Some((name, input)),
            _ => None,
        })
    }

    /// Adds a call of yog's own, which takes no arguments.
    pub fn add_call(&mut self, name: &str) {
        let id = format!("yog_{:x}", crate::config::process::random());
        self.blocks.push(Content::ToolUse { id, name: name.into(), input: json!({}), signature: None });
    }

    pub fn text(&self) -> String {
        self.blocks
            .iter()
            .filter_map(|block| if let Content::Text(text) = block { Some(&**text) } else { None })
            .collect()
    }
}

#[derive(Default)]
pub struct Assembler {
    /// Each block with the provider's index for it, and its text so far.
    blocks: Vec<(u32, ContentKind, String)>,
    pub finish: Option<FinishReason>,
}

impl Assembler {
    pub fn take(&mut self, event: Event) {
        match event {
            Event::ContentStart { index, kind } => self.blocks.push((index, kind, String::new())),
            Event::ContentDelta {
                index,
                delta: Delta::TextDelta(piece) | Delta::ThinkingDelta(piece) | Delta::JsonDelta(piece),
            } => {
                if let Some((.., text)) = self.blocks.iter_mut().rfind(|(own, ..)| *own == index) {
                    text.push_str(&piece);
                }
            }
            Event::Finish { reason } => self.finish = Some(reason),
            _ => {}
        }
    }

    /// The bytes of all that the model has written.
    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(|(.., text)| text.len()).sum()
    }

    pub fn into_reply(self, replay: Replay) -> Reply {
        let is_cut_off = self.finish == Some(FinishReason::Length);
        let block = |(_, kind, text): (u32, ContentKind, String)| match kind {
            // Half a call is not JSON. litany would fail on that before it saw why the reply ended.
            ContentKind::ToolUse { .. } if is_cut_off => None,
            ContentKind::ToolUse { id, name } => {
                Some(Content::ToolUse { id, name, input: as_object(text), signature: None })
            }
            // Providers refuse a conversation that holds a blank block.
            _ if text.trim().is_empty() => None,
            ContentKind::Text {} => Some(Content::Text(text)),
            ContentKind::Thinking { .. } => {
                Some(Content::Thinking { text, signature: None, id: None, encrypted_content: None })
            }
            _ => None,
        };
        Reply { blocks: self.blocks.into_iter().filter_map(block).collect(), replay, is_cut_off }
    }
}

/// Parses a call's arguments. Anything but a JSON object would end the drive, so it is wrapped in one. Then only that
/// call fails, and the model is told.
fn as_object(input: String) -> Value {
    match serde_json::from_str(&input) {
        Ok(Value::Object(arguments)) => arguments.into(),
        Ok(Value::Null) => json!({}),
        _ if input.trim().is_empty() => json!({}),
        _ => json!({ "arguments_were_not_a_json_object": input }),
    }
}
