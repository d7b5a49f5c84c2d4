//! OpenAI's chat completions, and the many servers that speak them, each a little differently.

use serde_json::{Value, json};

use super::stream::{self, Extras};
use super::{Wire, append, gemini, items, remove, replayed_blocks};
use crate::model::failure::Field;
use crate::model::record::Map;
use crate::model::replay::{Call, Item};
use crate::model::servers::EffortField;
use crate::model::spend::CacheLife;

/// The fields in which servers stream reasoning as text. Each takes it back in the one that it used.
const REASONING_TEXTS: [&str; 2] = ["reasoning_content", "reasoning"];
/// The fields in which OpenRouter and LiteLLM stream reasoning as signed blocks.
const REASONING_BLOCKS: [&str; 2] = ["reasoning_details", "thinking_blocks"];
/// The fields of a call that hold a signature, from Gemini's compatible endpoint and from LiteLLM.
const CALL_FIELDS: [&str; 2] = ["extra_content", "provider_specific_fields"];

pub fn amend(wire: &Wire<'_>, body: &mut Value) {
    let target = wire.target;
    let dialect = target.dialect;
    for (message, replay) in wire.replies(&mut body["messages"], "assistant") {
        let calls = message["tool_calls"].as_array().cloned().unwrap_or_default();
        if let Some(calls) = replayed_blocks(replay, calls) {
            message["tool_calls"] = calls.into();
        }
        if let Some(fields) = message.as_object_mut().filter(|_| !wire.refuses(Field::ReasoningContent)) {
            fields.extend(replay.fields.clone());
            if dialect.needs_reasoning {
                fields.entry("reasoning_content").or_insert(" ".into());
            }
        }
        let first_call = message.pointer_mut("/tool_calls/0").filter(|call| call.get("extra_content").is_none());
        if let Some(call) = first_call.filter(|_| dialect.needs_signature) {
            call["extra_content"] = json!({ "google": { "thought_signature": gemini::NO_SIGNATURE } });
        }
    }
    // OpenAI's own models want the newer name, and many other servers know only the older.
    let is_openais = dialect.cache_key || target.family.is_some_and(|family| family.is_openais());
    if (is_openais || wire.refuses(Field::MaxTokens)) && !wire.refuses(Field::MaxCompletionTokens) {
        body["max_completion_tokens"] = remove(body, "max_tokens").unwrap_or_default();
    }
    match (target.effort, dialect.effort) {
        (Some(effort), EffortField::Flat) => body["reasoning_effort"] = json!(effort),
        (Some(effort), EffortField::Nested) => body["reasoning"] = json!({ "effort": effort }),
        (None, _) => {}
    }
    if dialect.cache_control && target.is_claude() {
        body["cache_control"] = match wire.cache {
            CacheLife::Minutes => json!({ "type": "ephemeral" }),
            CacheLife::Hour => json!({ "type": "ephemeral", "ttl": CacheLife::Hour }),
        };
    }
}

/// Holds the calls and the end of the reply back, and gives them to brazen whole, in one last frame.
#[derive(Default)]
pub struct Reader {
    calls: Vec<OpenCall>,
    finish: Option<String>,
}

#[derive(Default)]
struct OpenCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    fields: Map,
}

impl stream::Reader for Reader {
    fn frame(&mut self, mut frame: Value, extras: &mut Extras) -> Vec<Value> {
        let usage = usage(&mut frame, extras);
        let mut choice = frame.pointer_mut("/choices/0").map(Value::take).unwrap_or_default();
        // A server that does not stream gives the whole message.
        let delta = remove(&mut choice, "delta").or_else(|| remove(&mut choice, "message"));
        let mut delta = delta.filter(Value::is_object).unwrap_or(json!({}));
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish.get_or_insert(reason.into());
        }
        for piece in items(&mut delta["tool_calls"]) {
            self.take_call(piece);
        }

        let (text, mut thinking) = split_content(&delta["content"]);
        // vLLM sends the same text in both fields.
        let streamed =
            REASONING_TEXTS.iter().find_map(|key| Some((*key, delta[key].as_str().filter(|t| !t.is_empty())?)));
        if let Some((key, more)) = streamed {
            append(extras.replay.fields.entry(key).or_insert(Value::Null), more);
            thinking += more;
        }
        for key in REASONING_BLOCKS {
            for piece in items(&mut delta[key]) {
                join_block(extras.replay.fields.entry(key).or_insert(json!([])), piece.take());
            }
        }
        let delta = json!({ "content": text, "reasoning_content": thinking, "refusal": delta["refusal"] });
        vec![json!({ "id": frame["id"], "model": frame["model"], "choices": [{ "delta": delta }], "usage": usage })]
    }

    fn end(&mut self, is_done: bool, extras: &mut Extras) -> Vec<Value> {
        let Some(finish) = self.finish.take().or(is_done.then(|| "stop".into())) else { return Vec::new() };
        if extras.replay.fields.contains_key("reasoning_details") {
            // The blocks have the same text.
            extras.replay.fields.remove("reasoning");
        }
        let mut calls = Vec::new();
        for (index, OpenCall { id, name, arguments, fields, .. }) in self.calls.drain(..).enumerate() {
            calls.push(json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }));
            extras.replay.items.push(Item::Call(Call { id: Some(id), fields }));
        }
        vec![json!({ "choices": [{ "delta": { "tool_calls": calls }, "finish_reason": finish }] })]
    }
}

impl Reader {
    /// Adds a piece to the call that it belongs to, or opens a new one. Servers leave out the index, give every call
    /// the same one, repeat the id, or name the function late.
    fn take_call(&mut self, piece: &Value) {
        let index = piece["index"].as_u64();
        let id = piece["id"].as_str().unwrap_or_default();
        let name = piece["function"]["name"].as_str().unwrap_or_default();
        let is_whole = |call: &OpenCall| serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        let goes_on = |call: &OpenCall| {
            let names_another = !name.is_empty() && !call.name.is_empty() && (call.id != id || index.is_none());
            let has_other_id = !id.is_empty() && call.id != id;
            !(names_another && (is_whole(call) || has_other_id))
        };
        let latest = self.calls.iter().rposition(|call| index.is_none() || call.index == index);
        let at = latest.filter(|at| goes_on(&self.calls[*at])).unwrap_or_else(|| {
            self.calls.push(OpenCall { index, ..OpenCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (own, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if own.is_empty() {
                own.push_str(given);
            }
        }
        match &piece["function"]["arguments"] {
            Value::String(more) => call.arguments.push_str(more),
            Value::Null => {}
            parsed => call.arguments = parsed.to_string(),
        }
        for key in CALL_FIELDS.into_iter().filter(|key| piece[key].is_object()) {
            call.fields.insert(key.into(), piece[key].clone());
        }
    }
}

/// The text and the thinking of a delta's content. Mistral sends a list of chunks where others send a string.
fn split_content(content: &Value) -> (String, String) {
    let Some(chunks) = content.as_array() else { return (content.as_str().unwrap_or_default().into(), String::new()) };
    let text = chunks.iter().filter_map(|chunk| chunk["text"].as_str()).collect();
    (text, chunks.iter().map(|chunk| split_content(&chunk["thinking"]).0).collect())
}

/// Adds a piece to a list of reasoning blocks. A block comes as pieces of its text, and then as a piece with its
/// signature.
fn join_block(blocks: &mut Value, piece: Value) {
    let (Some(blocks), Value::Object(piece)) = (blocks.as_array_mut(), piece) else { return };
    let is_open = |block: &&mut Value| {
        let is_closed = block.get("data").is_some() || block["signature"].as_str().is_some_and(|own| !own.is_empty());
        !is_closed && ["type", "index"].iter().all(|key| block.get(key) == piece.get(*key))
    };
    let Some(block) = blocks.last_mut().filter(is_open) else {
        blocks.push(piece.into());
        return;
    };
    for (key, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
        match (key.as_str(), value.as_str()) {
            ("text" | "summary" | "thinking", Some(more)) => append(&mut block[key], more),
            _ => block[key] = value,
        }
    }
}

/// A frame's usage, as OpenAI would have given it.
fn usage(frame: &mut Value, extras: &mut Extras) -> Value {
    let given = [&frame["usage"], &frame["x_groq"]["usage"], &frame["choices"][0]["usage"]];
    let Some(mut usage) = given.into_iter().find(|usage| usage.is_object()).cloned() else { return Value::Null };
    let details = &usage["prompt_tokens_details"];
    let written = details["cache_write_tokens"].as_u64().or(usage["cache_creation_input_tokens"].as_u64());
    extras.cache_write_tokens = written.or(extras.cache_write_tokens);
    let read = details["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64());
    usage["prompt_tokens_details"] = json!({ "cached_tokens": read });
    usage
}
