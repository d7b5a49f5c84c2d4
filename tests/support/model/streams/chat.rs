use serde_json::{Value, json};

use super::super::reply::{Ending, Usage};
use super::super::strict::signature;
use super::{Call, Maker, Prose, Request, Stream};

pub struct Chat<'a> {
    request: &'a Request,
    /// Reasoning that OpenRouter has yet to sign.
    unsigned: Option<String>,
}

impl<'a> Chat<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, unsigned: None }
    }

    fn chunk(&self, choices: Value, usage: Value) -> Value {
        json!({
            "id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": 0,
            "model": self.request.model, "choices": choices, "usage": usage,
        })
    }

    fn choice(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        self.chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]), Value::Null)
    }

    /// The frames of these deltas, after the signature of any reasoning before them.
    fn deltas(&mut self, deltas: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let signed = self.unsigned.take().map(|text| {
            json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": signature(Some(&*text))}]})
        });
        signed.into_iter().chain(deltas).map(|delta| self.choice(delta, None)).collect()
    }
}

impl Stream for Chat<'_> {
    fn begin(&mut self, _: Option<Usage>) -> Vec<Value> {
        self.deltas([json!({"role": "assistant", "content": ""})])
    }

    fn prose(&mut self, kind: Prose, text: &str) -> Vec<Value> {
        let delta = match (kind, self.request.server.maker) {
            (Prose::Text, _) => return self.deltas([json!({"content": text})]),
            (_, Maker::OpenAi | Maker::Gemini) => return Vec::new(),
            (_, Maker::OpenRouter) => {
                *self.unsigned.get_or_insert_default() += text;
                json!({"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]})
            }
            (_, Maker::Vllm) => json!({"reasoning": text}),
            (_, Maker::Mistral) => {
                json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]})
            }
            _ => json!({"reasoning_content": text}),
        };
        vec![self.choice(delta, None)]
    }

    fn call(&mut self, call: &Call<'_>) -> Vec<Value> {
        let Call { index, id, name, input } = call;
        let pieces = if self.request.server.maker == Maker::Gemini {
            // It sends each call whole, with no index.
            let mut whole =
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
            if *index == 0 {
                whole["extra_content"] = json!({"google": {"thought_signature": signature(Some(*name))}});
            }
            vec![whole]
        } else {
            let head =
                json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}});
            let rest = call.pieces().map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            [head].into_iter().chain(rest).collect()
        };
        self.deltas(pieces.into_iter().map(|piece| json!({"tool_calls": [piece]})))
    }

    fn end(&mut self, ending: Ending, has_calls: bool, usage: Option<Usage>) -> Vec<Value> {
        let reason = match ending {
            Ending::CutOff | Ending::FullWindow => "length",
            Ending::Refusal => "content_filter",
            Ending::Whole if has_calls => "tool_calls",
            Ending::Whole => "stop",
        };
        let mut frames = self.deltas([]);
        frames.push(self.choice(json!({}), Some(reason)));
        frames.extend(usage.map(|Usage { input, output, cache_write }| {
            let details = json!({"cached_tokens": 0, "cache_write_tokens": cache_write});
            self.chunk(
                json!([]),
                json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": details}),
            )
        }));
        frames
    }
}
