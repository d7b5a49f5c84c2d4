//! What a reply says of its own usage and its end, in each protocol.

use serde_json::Value;

use crate::model::provider::Protocol;
use crate::model::spend::CacheLife;
use crate::model::usage::Usage;

pub struct Tally {
    protocol: Protocol,
    pub usage: Usage,
    pub cache: CacheLife,
    /// Why the reply ended, as the server spells it. It is absent until the reply is whole.
    pub end: Option<String>,
}

impl Tally {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, usage: Usage::default(), cache: CacheLife::Minutes, end: None }
    }

    /// Takes one frame of a stream, or the whole of a reply that is not streamed.
    pub fn take(&mut self, frame: &Value) {
        let end = match self.protocol {
            Protocol::AnthropicMessages => {
                self.take_anthropics(frame.get("usage").unwrap_or(&frame["message"]["usage"]));
                frame["delta"]["stop_reason"].as_str().or(frame["stop_reason"].as_str())
            }
            Protocol::OpenaiResponses => {
                let response = frame.get("response").unwrap_or(frame);
                let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
                self.take_openais(&usage["input_tokens"], &usage["output_tokens"], details);
                let status = response["status"]
                    .as_str()
                    .or(frame["type"].as_str().and_then(|kind| kind.strip_prefix("response.")));
                let ended = status.filter(|status| ["completed", "incomplete"].contains(status));
                ended.map(|status| response["incomplete_details"]["reason"].as_str().unwrap_or(status))
            }
            Protocol::OpenaiChat | Protocol::OllamaChat => {
                let usage = &frame["usage"];
                self.take_openais(
                    &usage["prompt_tokens"],
                    &usage["completion_tokens"],
                    &usage["prompt_tokens_details"],
                );
                frame["choices"][0]["finish_reason"].as_str()
            }
            Protocol::GoogleGenerativeAi => {
                let usage = &frame["usageMetadata"];
                if let Some(input_tokens) = usage["promptTokenCount"].as_u64() {
                    let output_tokens = tokens(&usage["candidatesTokenCount"]) + tokens(&usage["thoughtsTokenCount"]);
                    let cache_read_tokens = tokens(&usage["cachedContentTokenCount"]);
                    self.usage = Usage { input_tokens, output_tokens, cache_read_tokens, ..Usage::default() };
                }
                let blocked = frame["promptFeedback"]["blockReason"].as_str().map(|_| "refusal");
                frame["candidates"][0]["finishReason"].as_str().or(blocked)
            }
        };
        if let Some(end) = end.filter(|end| !end.is_empty()) {
            self.end = Some(end.to_owned());
        }
    }

    /// Takes the usage of either of OpenAI's protocols, if the frame has any.
    fn take_openais(&mut self, input: &Value, output: &Value, details: &Value) {
        if input.is_u64() {
            self.usage = Usage {
                input_tokens: tokens(input),
                output_tokens: tokens(output),
                cache_read_tokens: tokens(&details["cached_tokens"]),
                cache_write_tokens: tokens(&details["cache_write_tokens"]),
                estimated: false,
            };
        }
    }

    /// Each figure is the total so far, and one that is left out stays as it was. The input is without its cached part.
    fn take_anthropics(&mut self, reported: &Value) {
        let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, .. } = self.usage;
        let figure = |key: &str, known: u64| reported[key].as_u64().filter(|tokens| *tokens > 0).unwrap_or(known);
        let uncached = figure("input_tokens", input_tokens - cache_read_tokens - cache_write_tokens);
        self.usage.output_tokens = figure("output_tokens", output_tokens);
        self.usage.cache_read_tokens = figure("cache_read_input_tokens", cache_read_tokens);
        self.usage.cache_write_tokens = figure("cache_creation_input_tokens", cache_write_tokens);
        self.usage.input_tokens = uncached + self.usage.cache_read_tokens + self.usage.cache_write_tokens;
        if tokens(&reported["cache_creation"]["ephemeral_1h_input_tokens"]) > 0 {
            self.cache = CacheLife::Hour;
        }
    }
}

fn tokens(figure: &Value) -> u64 {
    figure.as_u64().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_protocol_gives_the_whole_prompt_its_cached_part_and_the_end() {
        let anthropic = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1});
        let responses = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 90}});
        let chat =
            json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 90}});
        let gemini = json!({
            "promptTokenCount": 100, "candidatesTokenCount": 3, "thoughtsTokenCount": 4, "cachedContentTokenCount": 90,
        });
        for (protocol, first, last) in [
            (
                Protocol::AnthropicMessages,
                json!({"message": {"usage": anthropic, "stop_reason": null}}),
                json!({"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}}),
            ),
            (
                Protocol::OpenaiResponses,
                json!({"type": "response.created", "response": {"status": "in_progress"}}),
                json!({"type": "response.completed", "response": {"usage": responses}}),
            ),
            (
                Protocol::OpenaiChat,
                json!({"choices": [{"finish_reason": null}], "usage": null}),
                json!({"choices": [{"finish_reason": "stop"}], "usage": chat}),
            ),
            (
                Protocol::GoogleGenerativeAi,
                json!({"candidates": [{}]}),
                json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": gemini}),
            ),
        ] {
            let mut tally = Tally::new(protocol);
            tally.take(&first);
            assert_eq!(tally.end, None, "{protocol}");
            tally.take(&last);
            let wanted = Usage { input_tokens: 100, output_tokens: 7, cache_read_tokens: 90, ..Usage::default() };
            assert_eq!((tally.usage, tally.end.is_some()), (wanted, true), "{protocol}");
        }
    }
}
