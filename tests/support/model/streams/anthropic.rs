use serde_json::{Value, json};

use super::super::reply::{Ending, Usage};
use super::super::strict::{bindings, signature};
use super::{Call, Prose, Request, Stream};

pub struct Messages<'a> {
    request: &'a Request,
    /// The type of the open block, and its text so far.
    open: Option<(&'static str, String)>,
    closed: usize,
}

impl<'a> Messages<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, open: None, closed: 0 }
    }

    fn open(&mut self, kind: &'static str, block: Value) -> Vec<Value> {
        let mut frames = self.close();
        self.open = Some((kind, String::new()));
        frames.push(json!({"type": "content_block_start", "index": self.closed, "content_block": block}));
        frames
    }

    fn delta(&self, delta: Value) -> Value {
        json!({"type": "content_block_delta", "index": self.closed, "delta": delta})
    }

    fn close(&mut self) -> Vec<Value> {
        let Some((kind, text)) = self.open.take() else { return Vec::new() };
        let mut frames = Vec::new();
        if kind == "thinking" {
            let signature = signature((bindings(&self.request.body).last().unwrap(), Some(text.as_str())));
            frames.push(self.delta(json!({"type": "signature_delta", "signature": signature})));
        }
        frames.push(json!({"type": "content_block_stop", "index": self.closed}));
        self.closed += 1;
        frames
    }
}

impl Stream for Messages<'_> {
    fn begin(&mut self, usage: Option<Usage>) -> Vec<Value> {
        let usage = usage.map(|Usage { input, cache_write, .. }| {
            json!({"input_tokens": input - cache_write, "cache_creation_input_tokens": cache_write, "output_tokens": 1})
        });
        vec![json!({"type": "message_start", "message": {
            "id": format!("msg_{}", super::number()), "type": "message", "role": "assistant", "model": self.request.model,
            "content": [], "usage": usage,
        }})]
    }

    fn prose(&mut self, kind: Prose, text: &str) -> Vec<Value> {
        let kind = if kind == Prose::Text { "text" } else { "thinking" };
        let is_open = self.open.as_ref().is_some_and(|(open, _)| *open == kind);
        let mut frames = if is_open { Vec::new() } else { self.open(kind, json!({"type": kind, kind: ""})) };
        self.open.as_mut().unwrap().1 += text;
        frames.push(self.delta(json!({"type": format!("{kind}_delta"), kind: text})));
        frames
    }

    fn call(&mut self, call: &Call<'_>) -> Vec<Value> {
        let mut frames =
            self.open("tool_use", json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}));
        frames
            .extend(call.pieces().map(|piece| self.delta(json!({"type": "input_json_delta", "partial_json": piece}))));
        frames
    }

    fn end(&mut self, ending: Ending, has_calls: bool, usage: Option<Usage>) -> Vec<Value> {
        let reason = match ending {
            Ending::CutOff => "max_tokens",
            Ending::Refusal => "refusal",
            Ending::FullWindow => "model_context_window_exceeded",
            Ending::Whole if has_calls => "tool_use",
            Ending::Whole => "end_turn",
        };
        let usage = usage.map(|usage| json!({"output_tokens": usage.output}));
        let last = [
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
            json!({"type": "message_stop"}),
        ];
        self.close().into_iter().chain(last).collect()
    }
}
