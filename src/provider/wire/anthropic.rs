//! Anthropic's Messages.

use serde_json::{Value, json};

use super::stream::{self, Extras};
use super::{Wire, append, items, replayed_blocks};
use crate::model::catalog::Thinking;
use crate::model::provider::Effort;
use crate::model::replay::{Call, Item};
use crate::model::spend::CacheLife;

/// The smallest budget for thinking that Anthropic takes.
const LEAST_BUDGET: u32 = 1024;

pub fn amend(wire: &Wire<'_>, body: &mut Value) {
    for (message, replay) in wire.replies(&mut body["messages"], "assistant") {
        let calls = items(&mut message["content"]).filter(|block| block["type"] == "tool_use").map(|call| call.clone());
        if let Some(content) = replayed_blocks(replay, calls.collect()) {
            message["content"] = content.into();
        }
    }
    if wire.cache == CacheLife::Hour {
        lengthen_cache(&mut body["system"]);
        for message in items(&mut body["messages"]) {
            lengthen_cache(&mut message["content"]);
        }
    }
    let Some(effort) = wire.target.effort else { return };
    // A server that is not Claude's but speaks its protocol knows only the older form, a budget.
    match wire.target.family.filter(|family| family.is_claude()).map_or(Thinking::Budget, |family| family.thinking) {
        Thinking::Level => {
            body["thinking"] = json!({ "type": "adaptive", "display": "summarized" });
            body["output_config"] = json!({ "effort": effort });
        }
        Thinking::Budget => {
            // The budget is a part of the output limit, and must leave room for the answer.
            let budget = budget(effort).min(wire.target.most_output_tokens() / 4 * 3);
            let budget = if budget < wire.output_tokens() { budget } else { wire.output_tokens() / 2 };
            if budget >= LEAST_BUDGET {
                body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
            }
        }
    }
}

/// An effort as a number of tokens.
pub fn budget(effort: Effort) -> u32 {
    match effort {
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 24_000,
    }
}

/// Makes the cache marks in a list of blocks last an hour.
fn lengthen_cache(blocks: &mut Value) {
    for mark in items(blocks).filter_map(|block| block.get_mut("cache_control")) {
        mark["ttl"] = CacheLife::Hour.as_str().into();
    }
}

#[derive(Default)]
pub struct Reader {
    /// The block that is open.
    block: Value,
    has_deltas: bool,
}

impl stream::Reader for Reader {
    fn frame(&mut self, frame: Value, extras: &mut Extras) -> Vec<Value> {
        match frame["type"].as_str() {
            Some("content_block_start") => {
                self.block = frame["content_block"].clone();
                self.has_deltas = false;
            }
            Some("content_block_delta") if self.block.is_object() => {
                self.has_deltas = true;
                for key in ["text", "thinking", "signature"] {
                    if let Some(more) = frame["delta"][key].as_str() {
                        append(&mut self.block[key], more);
                    }
                }
            }
            Some("content_block_stop") => {
                let mut block = self.block.take();
                match block["type"].as_str() {
                    Some("thinking") if block["signature"].is_string() => {
                        extras.replay.items.push(Item::Reasoning(block))
                    }
                    Some("redacted_thinking") => extras.replay.items.push(Item::Reasoning(block)),
                    Some("text") if block["text"].as_str().is_some_and(|text| !text.trim().is_empty()) => {
                        extras.replay.items.push(Item::Text(json!({ "type": "text", "text": block["text"].take() })));
                    }
                    Some("tool_use") => {
                        let id = block["id"].as_str().map(str::to_owned);
                        extras.replay.items.push(Item::Call(Call { id, ..Call::default() }));
                        // Some compatible servers give the whole input as the block opens.
                        if !self.has_deltas {
                            let delta =
                                json!({ "type": "input_json_delta", "partial_json": block["input"].to_string() });
                            let input =
                                json!({ "type": "content_block_delta", "index": frame["index"], "delta": delta });
                            return vec![input, frame];
                        }
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        vec![frame]
    }
}
