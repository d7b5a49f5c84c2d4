//! Gemini's generateContent.

use serde_json::{Value, json};

use super::stream::{self, Extras};
use super::{Wire, anthropic, append, items, remove, replayed_blocks};
use crate::model::catalog::Thinking;
use crate::model::mcp;
use crate::model::replay::{Call, Item, THOUGHT_SIGNATURE};

/// What Google says to send for a call that has no signature, such as one that another model made.
pub const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn amend(wire: &Wire<'_>, body: &mut Value) {
    let mut ids = Vec::new();
    for (content, replay) in wire.replies(&mut body["contents"], "model") {
        let is_call = |part: &&mut Value| part.get("functionCall").is_some();
        let calls = items(&mut content["parts"]).filter(is_call).map(|call| call.clone()).collect();
        if let Some(parts) = replayed_blocks(replay, calls) {
            content["parts"] = parts.into();
        }
        let mut own = replay.calls();
        for (at, call) in items(&mut content["parts"]).filter(is_call).enumerate() {
            if at == 0 && call.get(THOUGHT_SIGNATURE).is_none() {
                call[THOUGHT_SIGNATURE] = NO_SIGNATURE.into();
            }
            let id = own.next().and_then(|own| own.id.clone());
            if let Some(id) = &id {
                call["functionCall"]["id"] = id.as_str().into();
            }
            ids.push(id);
        }
    }
    // Every call has its result, and in the same order.
    let parts = items(&mut body["contents"]).flat_map(|content| items(&mut content["parts"]));
    for (result, id) in parts.filter_map(|part| part.get_mut("functionResponse")).zip(ids) {
        if let Some(id) = id {
            result["id"] = id.into();
        }
    }
    // `parameters` takes only a small part of JSON Schema, and an MCP server may use all of it.
    for tool in
        body.get_mut("tools").into_iter().flat_map(items).flat_map(|tools| items(&mut tools["functionDeclarations"]))
    {
        if tool["name"].as_str().and_then(mcp::server_of).is_some()
            && let Some(schema) = remove(tool, "parameters")
        {
            tool["parametersJsonSchema"] = schema;
        }
    }
    if let Some(effort) = wire.target.effort {
        body["generationConfig"]["thinkingConfig"] = match wire.target.family.map(|family| family.thinking) {
            Some(Thinking::Budget) => json!({ "includeThoughts": true, "thinkingBudget": anthropic::budget(effort) }),
            _ => json!({ "includeThoughts": true, "thinkingLevel": effort.as_str().to_uppercase() }),
        };
    }
}

pub struct Reader;

impl stream::Reader for Reader {
    fn frame(&mut self, frame: Value, extras: &mut Extras) -> Vec<Value> {
        let items = &mut extras.replay.items;
        for part in frame["candidates"][0]["content"]["parts"].as_array().into_iter().flatten() {
            let signature = part.get(THOUGHT_SIGNATURE).cloned();
            let text = part["text"].as_str().unwrap_or_default();
            if part["functionCall"].is_object() {
                let fields = signature.map(|signature| (THOUGHT_SIGNATURE.to_owned(), signature)).into_iter().collect();
                items.push(Item::Call(Call { id: part["functionCall"]["id"].as_str().map(str::to_owned), fields }));
            } else if part["thought"] == true {
                // A thought without a signature is only a summary, for people.
                if signature.is_some() {
                    items.push(Item::Reasoning(part.clone()));
                }
            } else if let Some(Item::Text(open)) = items.last_mut()
                && open.get(THOUGHT_SIGNATURE).is_none()
            {
                // The signature of a text comes with its last piece, which may be empty.
                append(&mut open["text"], text);
                if let Some(signature) = signature {
                    open[THOUGHT_SIGNATURE] = signature;
                }
            } else if !text.is_empty() {
                items.push(Item::Text(part.clone()));
            }
        }
        vec![frame]
    }
}
