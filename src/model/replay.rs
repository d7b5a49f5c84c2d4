//! The parts of a reply that only its own provider understands, and that must go back to it: signed or encrypted
//! reasoning, a message's phase, a call's own id.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::Map;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replay {
    /// The provider, protocol and model that wrote the reply. No other is sent any of this.
    pub origin: String,
    /// A digest of the prompt that the reply was written for.
    pub prompt: String,
    /// The reply's blocks, in the provider's own form and order.
    pub items: Vec<Item>,
    /// Fields of the message as a whole, such as `reasoning_content`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Reasoning(Value),
    Text(Value),
    /// The next tool call. Its name and input are in the conversation itself.
    Call(Call),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// The provider's id for the call, where the conversation has another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map,
}

/// Gemini's key for a signature, which it may put on any part.
pub const THOUGHT_SIGNATURE: &str = "thoughtSignature";

impl Replay {
    /// Whether the replay holds anything that the conversation's own text and calls do not.
    pub fn adds_anything(&self) -> bool {
        let adds = |item: &Item| match item {
            Item::Reasoning(_) => true,
            Item::Text(text) => text.get("phase").or(text.get(THOUGHT_SIGNATURE)).is_some(),
            Item::Call(call) => *call != Call::default(),
        };
        !self.fields.is_empty() || self.items.iter().any(adds)
    }

    /// Returns the id of the model that wrote the reply.
    pub fn model(&self) -> Option<&str> {
        self.origin.splitn(3, ' ').nth(2)
    }

    /// Takes out everything that is signed or that takes room. A call's id can hold a signature too.
    pub fn drop_reasoning(&mut self) {
        self.fields.clear();
        self.items.retain(|item| !matches!(item, Item::Reasoning(_)));
        for item in &mut self.items {
            match item {
                Item::Text(Value::Object(text)) => {
                    text.remove(THOUGHT_SIGNATURE);
                }
                Item::Call(call) => *call = Call::default(),
                _ => {}
            }
        }
    }

    /// Returns the size of the reasoning, as it counts towards the prompt.
    pub fn reasoning_bytes(&self) -> usize {
        let of_item = |item: &Item| match item {
            Item::Reasoning(block) => text_bytes(block),
            Item::Text(_) => 0,
            Item::Call(call) => call.fields.values().map(text_bytes).sum(),
        };
        self.items.iter().map(of_item).chain(self.fields.values().map(text_bytes)).sum()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.items.iter().filter_map(|item| if let Item::Call(call) = item { Some(call) } else { None })
    }
}

/// Estimates the length of a value as JSON, without writing it.
pub fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(text_bytes).sum::<usize>() + 2,
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() + 4 + text_bytes(field)).sum(),
        _ => 4,
    }
}
