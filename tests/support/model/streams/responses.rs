use serde_json::{Value, json};

use super::super::reply::{Ending, Usage};
use super::super::strict::signature;
use super::{Call, Prose, Request, Stream, number};

pub struct Responses<'a> {
    request: &'a Request,
    /// The kind of the open item, its id, and its text so far.
    open: Option<(Prose, String, String)>,
    done: Vec<Value>,
}

impl<'a> Responses<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, open: None, done: Vec::new() }
    }

    fn frame(&self, kind: &str, mut fields: Value) -> Value {
        (fields["type"], fields["output_index"]) = (format!("response.{kind}").into(), self.done.len().into());
        fields
    }

    fn finish_item(&mut self, item: Value) -> Value {
        let frame = self.frame("output_item.done", json!({"item": item}));
        self.done.push(item);
        frame
    }

    /// `phase` is that of a message.
    fn close(&mut self, phase: &str) -> Vec<Value> {
        let item = match self.open.take() {
            None => return Vec::new(),
            Some((Prose::Text, id, text)) => json!({
                "type": "message", "id": id, "role": "assistant", "status": "completed", "phase": phase,
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            Some((Prose::Thinking, id, text)) => json!({
                "type": "reasoning", "id": id, "summary": [{"type": "summary_text", "text": text}],
                "encrypted_content": signature(Some(&*id)),
            }),
        };
        vec![self.finish_item(item)]
    }
}

impl Stream for Responses<'_> {
    fn begin(&mut self, _: Option<Usage>) -> Vec<Value> {
        vec![json!({"type": "response.created", "response": {"id": "resp_scripted", "model": self.request.model}})]
    }

    fn prose(&mut self, kind: Prose, text: &str) -> Vec<Value> {
        let (item, prefix, delta) = match kind {
            Prose::Text => ("message", "msg", "output_text.delta"),
            Prose::Thinking => ("reasoning", "rs", "reasoning_summary_text.delta"),
        };
        let mut frames = Vec::new();
        if self.open.as_ref().is_none_or(|(open, ..)| *open != kind) {
            frames = self.close("commentary");
            let id = format!("{prefix}_{}", number());
            let item = json!({"type": item, "id": id, "role": "assistant", "content": [], "summary": []});
            frames.push(self.frame("output_item.added", json!({"item": item})));
            if kind == Prose::Text {
                frames.push(
                    self.frame("content_part.added", json!({"content_index": 0, "part": {"type": "output_text"}})),
                );
            }
            self.open = Some((kind, id, String::new()));
        }
        self.open.as_mut().unwrap().2 += text;
        frames.push(self.frame(delta, json!({"content_index": 0, "delta": text})));
        frames
    }

    fn call(&mut self, call: &Call<'_>) -> Vec<Value> {
        let mut frames = self.close("commentary");
        let id = format!("fc_{}", number());
        let mut item =
            json!({"type": "function_call", "id": id, "call_id": call.id, "name": call.name, "arguments": ""});
        if let Some((namespace, name)) = call.name.split_once('.') {
            (item["namespace"], item["name"]) = (namespace.into(), name.into());
        }
        // The input of a custom tool is a text, such as a patch or JavaScript.
        if call.input.is_string() {
            (item["type"], item["input"]) = ("custom_tool_call".into(), call.input.clone());
            item.as_object_mut().unwrap().remove("arguments");
            frames.push(self.finish_item(item));
            return frames;
        }
        frames.push(self.frame("output_item.added", json!({"item": item})));
        frames.extend(call.pieces().map(|piece| self.frame("function_call_arguments.delta", json!({"delta": piece}))));
        item["arguments"] = call.input.to_string().into();
        frames.push(self.finish_item(item));
        frames
    }

    fn end(&mut self, ending: Ending, _: bool, usage: Option<Usage>) -> Vec<Value> {
        let mut frames = self.close("final_answer");
        let usage = usage.map(|Usage { input, output, cache_write }| {
            let details = json!({"cached_tokens": 0, "cache_write_tokens": cache_write});
            json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output, "input_tokens_details": details})
        });
        let (status, reason) = match ending {
            Ending::Whole => ("completed", None),
            Ending::Refusal => ("incomplete", Some("content_filter")),
            Ending::CutOff | Ending::FullWindow => ("incomplete", Some("max_output_tokens")),
        };
        let response = json!({
            "id": "resp_scripted", "status": status, "incomplete_details": {"reason": reason}, "output": self.done,
            "usage": usage,
        });
        frames.push(json!({"type": format!("response.{status}"), "response": response}));
        frames
    }
}
