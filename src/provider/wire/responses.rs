//! OpenAI's Responses.

use serde_json::{Value, json};

use super::stream::{self, Extras};
use super::{Wire, items, remove, replayed_blocks};
use crate::model::failure::Field;
use crate::model::replay::{Call, Item};

pub fn amend(wire: &Wire<'_>, body: &mut Value) {
    let is_models = |item: &Value| item["role"] == "assistant" || item["type"] == "function_call";
    let encoded = body["input"].take();
    let mut input = Vec::new();
    let mut replays = wire.request.replays.iter();
    for run in encoded.as_array().map_or(&[][..], Vec::as_slice).chunk_by(|a, b| is_models(a) == is_models(b)) {
        let calls = || run.iter().filter(|item| item["type"] == "function_call").cloned().collect();
        let replayed =
            if is_models(&run[0]) { replays.next().and_then(|replay| replayed_blocks(replay, calls())) } else { None };
        input.extend(replayed.unwrap_or_else(|| run.iter().map(as_input).collect()));
    }
    body["input"] = input.into();
    // In strict mode, which is the default, the model has to fill in every optional argument.
    for tool in body.get_mut("tools").into_iter().flat_map(items) {
        tool["strict"] = false.into();
    }
    body["store"] = false.into();
    body["include"] = json!(["reasoning.encrypted_content"]);
    if let Some(effort) = wire.target.effort {
        body["reasoning"] = json!({ "effort": effort });
        // OpenAI gives summaries only to organisations that it has verified.
        if !wire.refuses(Field::ReasoningSummary) {
            body["reasoning"]["summary"] = "auto".into();
        }
    }
}

/// An item with what OpenAI's own types require of it.
fn as_input(item: &Value) -> Value {
    if item["role"] == "assistant" {
        return message(item);
    }
    let mut item = item.clone();
    let parts = item.get_mut("content").into_iter().flat_map(items);
    for image in parts.filter(|part| part["type"] == "input_image") {
        image["detail"] = "auto".into();
    }
    item
}

/// A message of the model's in the plain form. The form that it came in needs an id, which names a stored response.
fn message(item: &Value) -> Value {
    let text: String =
        item["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str()).collect();
    let mut message = json!({ "type": "message", "role": "assistant", "content": text });
    if item["phase"].is_string() {
        message["phase"] = item["phase"].clone();
    }
    message
}

/// Gives brazen each item under a number of its own, and each call whole. llama.cpp numbers nothing.
#[derive(Default)]
pub struct Reader {
    /// The ids of the items so far.
    items: Vec<Value>,
    /// The numbers of the messages that have streamed some text.
    streamed: Vec<usize>,
}

impl Reader {
    fn number(&mut self, frame: &Value) -> usize {
        let ids = [&frame["output_index"], &frame["item_id"], &frame["item"]["id"]];
        let id = ids.into_iter().find(|id| !id.is_null()).unwrap_or(&Value::Null);
        self.items.iter().position(|known| known == id).unwrap_or_else(|| {
            self.items.push(id.clone());
            self.items.len() - 1
        })
    }

    fn text(&mut self, number: usize, text: &Value) -> Vec<Value> {
        let mut frames = Vec::new();
        if !self.streamed.contains(&number) {
            self.streamed.push(number);
            let part = json!({ "type": "output_text" });
            frames.push(json!({ "type": "response.content_part.added", "output_index": number, "part": part }));
        }
        frames.push(json!({ "type": "response.output_text.delta", "output_index": number, "delta": text }));
        frames
    }

    fn done(&mut self, number: usize, mut item: Value, extras: &mut Extras) -> Vec<Value> {
        match item["type"].as_str() {
            Some("function_call") => {
                let id = item["call_id"].as_str().map(str::to_owned);
                extras.replay.items.push(Item::Call(Call { id, ..Call::default() }));
                // llama.cpp gives all its calls one number, or none.
                let number = self.items.len();
                self.items.push(json!({ "call": number }));
                let kind = "response.function_call_arguments.delta";
                let arguments = item["arguments"].take();
                return vec![
                    json!({ "type": "response.output_item.added", "output_index": number, "item": item }),
                    json!({ "type": kind, "output_index": number, "delta": arguments }),
                ];
            }
            Some("message") => {
                let message = message(&item);
                let text = message["content"].clone();
                if text.as_str().is_some_and(|text| !text.trim().is_empty()) {
                    extras.replay.items.push(Item::Text(message));
                }
                if !self.streamed.contains(&number) {
                    return self.text(number, &text);
                }
            }
            Some("reasoning") => {
                // An item with no content of either kind only names something that OpenAI was told not to store.
                let is_encrypted = item["encrypted_content"].as_str().is_some_and(|content| !content.is_empty());
                if is_encrypted || item["content"][0].is_object() {
                    remove(&mut item, "status");
                    extras.replay.items.push(Item::Reasoning(item));
                }
            }
            _ => {}
        }
        Vec::new()
    }
}

impl stream::Reader for Reader {
    fn frame(&mut self, mut frame: Value, extras: &mut Extras) -> Vec<Value> {
        let kind = frame["type"].as_str().unwrap_or_default().to_owned();
        match kind.trim_start_matches("response.") {
            "output_item.added" if frame["item"]["type"] == "reasoning" => {
                frame["output_index"] = self.number(&frame).into()
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                return vec![json!({ "type": kind, "output_index": self.number(&frame), "delta": frame["delta"] })];
            }
            "output_text.delta" => {
                let number = self.number(&frame);
                return self.text(number, &frame["delta"]);
            }
            "output_item.done" => {
                let number = self.number(&frame);
                return self.done(number, frame["item"].take(), extras);
            }
            "output_item.added" | "content_part.added" | "function_call_arguments.delta" => return Vec::new(),
            _ => {
                let written = frame["response"]["usage"]["input_tokens_details"]["cache_write_tokens"].as_u64();
                extras.cache_write_tokens = written.or(extras.cache_write_tokens);
            }
        }
        vec![frame]
    }
}
