//! What was sent in one model call, taken apart.

use serde_json::Value;

use crate::model::step::Prompt;
use crate::model::text::{head, one_line, size};

/// The keys under which each protocol has its tools, its system prompt and its messages.
const TOOLS: [&str; 1] = ["tools"];
const SYSTEM: [&str; 3] = ["system", "instructions", "systemInstruction"];
const MESSAGES: [&str; 3] = ["messages", "input", "contents"];

pub struct Section {
    /// What it is, such as `tools`, or the role of a message.
    pub name: String,
    /// Its texts as they are, and the rest as JSON.
    pub text: String,
    /// Its size in the request.
    pub bytes: usize,
}

pub const SETTINGS: &str = "settings";

/// Returns the request's settings, and then its parts in the order in which a provider caches them.
pub fn sections(prompt: &Prompt) -> Vec<Section> {
    let section =
        |name: &str, text: String, value: &Value| Section { name: name.into(), text, bytes: value.to_string().len() };
    let (json, omitted_bytes) = match &prompt.sent {
        Some(sent) => (sent, prompt.sent_omitted_bytes),
        None => (&prompt.request, prompt.omitted_bytes),
    };
    let Ok(Value::Object(mut request)) = serde_json::from_str(json) else {
        let text = format!("{json}\n… {} more\n", size(omitted_bytes.unwrap_or(0)));
        return vec![Section { name: "request".into(), text, bytes: json.len() }];
    };
    let [tools, system, messages] = [&TOOLS[..], &SYSTEM, &MESSAGES]
        .map(|keys| keys.iter().find_map(|key| request.remove(*key)).unwrap_or_default());
    let settings = Value::Object(request);
    let mut sections =
        vec![section(SETTINGS, format!("{settings}\n"), &settings), section("tools", blocks(&tools), &tools)];
    if !system.is_null() {
        sections.push(section("system", blocks(&system), &system));
    }
    for whole in messages.as_array().into_iter().flatten() {
        let Some(mut message) = whole.as_object().cloned() else { continue };
        let [role, kind] = ["role", "type"].map(|key| message.remove(key));
        let name = role.or(kind).unwrap_or_default();
        sections.push(section(&one_line(name.as_str().unwrap_or_default(), 40), blocks(&message.into()), whole));
    }
    sections
}

/// Renders the texts of a message or a block, and then its other fields as JSON.
fn blocks(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(blocks).collect(),
        Value::Object(fields) => {
            let mut rest = fields.clone();
            let texts = ["text", "content", "parts", "output"].map(|key| rest.remove(key));
            let texts: String = texts.iter().flatten().map(blocks).collect();
            if !texts.is_empty() {
                rest.remove("type");
            }
            if rest.is_empty() { texts } else { format!("{texts}{}\n", without_data(rest.into())) }
        }
        other => format!("{other}\n"),
    }
}

/// Shortens long runs of base64, such as images and signatures, which say nothing to a reader.
fn without_data(value: Value) -> Value {
    match value {
        Value::String(data) if data.len() > 400 && !data.contains([' ', '\n']) => {
            format!("{}… ({})", head(&data, 40), size(data.len() as u64)).into()
        }
        Value::Array(items) => items.into_iter().map(without_data).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, without_data(field))).collect(),
        other => other,
    }
}
