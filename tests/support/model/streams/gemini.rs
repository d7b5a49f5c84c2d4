use serde_json::{Value, json};

use super::super::reply::{Ending, Usage};
use super::super::strict::signature;
use super::{Call, Prose, Stream};

pub struct Gemini;

fn part(part: Value) -> Vec<Value> {
    vec![json!({"candidates": [{"content": {"role": "model", "parts": [part]}}], "modelVersion": "scripted"})]
}

impl Stream for Gemini {
    fn begin(&mut self, _: Option<Usage>) -> Vec<Value> {
        Vec::new()
    }

    fn prose(&mut self, kind: Prose, text: &str) -> Vec<Value> {
        part(if kind == Prose::Text { json!({"text": text}) } else { json!({"text": text, "thought": true}) })
    }

    /// Only the first of a reply's calls is signed.
    fn call(&mut self, Call { index, id, name, input }: &Call<'_>) -> Vec<Value> {
        let mut call = json!({"functionCall": {"id": id, "name": name, "args": input}});
        if *index == 0 {
            call["thoughtSignature"] = signature(Some(*name)).into();
        }
        part(call)
    }

    fn end(&mut self, ending: Ending, _: bool, usage: Option<Usage>) -> Vec<Value> {
        let mut last = part(json!({"text": ""}));
        last[0]["candidates"][0]["finishReason"] = match ending {
            Ending::Whole => "STOP",
            Ending::Refusal => "SAFETY",
            Ending::CutOff | Ending::FullWindow => "MAX_TOKENS",
        }
        .into();
        last[0]["usageMetadata"] =
            json!(usage.map(|own| json!({"promptTokenCount": own.input, "candidatesTokenCount": own.output})));
        last
    }
}
