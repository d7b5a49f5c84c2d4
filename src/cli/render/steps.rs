//! Model calls, and what was sent in one.

use serde_json::Value;

use super::{local_time, millis};
use crate::cli::out::{ACCENT, BAD, DIM, PLAIN, lines, paint};
use crate::cli::table::{Cell, cell, styled, table};
use crate::model::step::{Prompt, Step};
use crate::model::text::{head, one_line, size};
use crate::model::usage::Usage;

pub fn steps(steps: &[Step]) -> String {
    let row = |Step { step, state, started_usec, duration_ms, usage, errors, .. }: &Step| {
        let result = match &errors[..] {
            [] => styled(PLAIN, state),
            [only] => styled(BAD, format_args!("{state}; {only}")),
            [.., last] => styled(BAD, format_args!("{state}; {} attempts failed, the last: {last}", errors.len())),
        };
        let [input, output, read, written] = token_cells(usage);
        [
            styled(ACCENT, step),
            styled(DIM, local_time(*started_usec)),
            cell(millis(*duration_ms)),
            input,
            output,
            read,
            written,
            result,
        ]
    };
    let heading = ["STEP", "STARTED", "TIME", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "RESULT"];
    table(heading, steps.iter().map(row), "No model calls yet.") + &estimate_note(steps.iter().map(|step| &step.usage))
}

/// The cells for input, output, cache read and cache write tokens, in that order.
pub(super) fn token_cells(usage: &Usage) -> [Cell; 4] {
    let counted = |tokens: u64| cell(format_args!("{}{tokens}", if usage.estimated { "~" } else { "" }));
    [
        counted(usage.input_tokens),
        counted(usage.output_tokens),
        cell(usage.cache_read_tokens),
        cell(usage.cache_write_tokens),
    ]
}

pub(super) fn estimate_note<'a>(mut usages: impl Iterator<Item = &'a Usage>) -> String {
    lines(usages.any(|usage| usage.estimated).then_some("~ is yog's estimate: the provider reported no usage."))
}

/// The keys under which each protocol has its tools, its system prompt and its messages.
const TOOLS: [&str; 1] = ["tools"];
const SYSTEM: [&str; 3] = ["system", "instructions", "systemInstruction"];
const MESSAGES: [&str; 3] = ["messages", "input", "contents"];

/// Renders all that a model call sent. Texts are shown as they are, and the rest as JSON.
pub fn prompt(prompt: &Prompt) -> String {
    let section = |name: &str, body: String| format!("\n{}\n{body}", paint(ACCENT.bold(), format_args!("── {name}")));
    let mut text = steps(std::slice::from_ref(&prompt.step));
    let (json, omitted_bytes) = match &prompt.sent {
        Some(sent) => (sent, prompt.sent_omitted_bytes),
        None => (&prompt.request, prompt.omitted_bytes),
    };
    let Ok(Value::Object(mut request)) = serde_json::from_str(json) else {
        return text + &section("request", lines([json, &format!("… {} more", size(omitted_bytes.unwrap_or(0)))]));
    };
    let [tools, system, messages] = [&TOOLS[..], &SYSTEM, &MESSAGES]
        .map(|keys| keys.iter().find_map(|key| request.remove(*key)).unwrap_or_default());
    text += &section("settings", lines([Value::Object(request)]));
    text += &section("tools", blocks(&tools));
    if !system.is_null() {
        text += &section("system", blocks(&system));
    }
    for mut message in messages.as_array().into_iter().flatten().filter_map(Value::as_object).cloned() {
        let [role, kind] = ["role", "type"].map(|key| message.remove(key));
        let name = role.or(kind).unwrap_or_default();
        text += &section(&one_line(name.as_str().unwrap_or_default(), 40), blocks(&message.into()));
    }
    text
}

/// Renders the texts of a message or a block, and then its other fields as JSON.
fn blocks(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => lines([text]),
        Value::Array(items) => items.iter().map(blocks).collect(),
        Value::Object(fields) => {
            let mut rest = fields.clone();
            let texts = ["text", "content", "parts", "output"].map(|key| rest.remove(key));
            let texts: String = texts.iter().flatten().map(blocks).collect();
            if !texts.is_empty() {
                rest.remove("type");
            }
            texts + &lines((!rest.is_empty()).then(|| without_data(rest.into())))
        }
        other => lines([other]),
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
