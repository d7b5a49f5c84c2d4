use serde_json::{Value, json};

use super::super::reply::{Ending, Usage};
use super::{Call, Prose, Stream};

pub struct Ollama;

fn line(key: &str, value: Value) -> Vec<Value> {
    vec![json!({"model": "scripted", "message": {"role": "assistant", key: value}, "done": false})]
}

impl Stream for Ollama {
    fn begin(&mut self, _: Option<Usage>) -> Vec<Value> {
        Vec::new()
    }

    fn prose(&mut self, kind: Prose, text: &str) -> Vec<Value> {
        line(if kind == Prose::Text { "content" } else { "thinking" }, text.into())
    }

    fn call(&mut self, call: &Call<'_>) -> Vec<Value> {
        line("tool_calls", json!([{"function": {"name": call.name, "arguments": call.input}}]))
    }

    fn end(&mut self, ending: Ending, _: bool, usage: Option<Usage>) -> Vec<Value> {
        let reason = if ending == Ending::CutOff { "length" } else { "stop" };
        let (input, output) = usage.map(|usage| (usage.input, usage.output)).unzip();
        vec![json!({"done": true, "done_reason": reason, "prompt_eval_count": input, "eval_count": output})]
    }
}
