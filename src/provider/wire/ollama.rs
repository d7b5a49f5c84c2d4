//! Ollama's own chat.

use serde_json::Value;

use super::stream::{self, Extras};
use super::{Wire, append};

pub fn amend(wire: &Wire<'_>, body: &mut Value) {
    for (message, replay) in wire.replies(&mut body["messages"], "assistant") {
        if let Some(fields) = message.as_object_mut() {
            fields.extend(replay.fields.clone());
        }
    }
    body["options"]["num_ctx"] = wire.target.window().tokens.into();
    // Ollama would otherwise drop the start of a prompt that is too long, and say nothing.
    body["truncate"] = false.into();
    body["shift"] = false.into();
    if let Some(effort) = wire.target.effort {
        // Only gpt-oss has levels, and Ollama refuses one for other models.
        body["think"] = if wire.target.model.contains("gpt-oss") { effort.as_str().into() } else { true.into() };
    }
}

pub struct Reader;

impl stream::Reader for Reader {
    fn frame(&mut self, frame: Value, extras: &mut Extras) -> Vec<Value> {
        if let Some(more) = frame["message"]["thinking"].as_str().filter(|more| !more.is_empty()) {
            append(extras.replay.fields.entry("thinking").or_insert(Value::Null), more);
        }
        vec![frame]
    }

    fn has_events(&self) -> bool {
        false
    }
}
