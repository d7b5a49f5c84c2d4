//! Model calls, and what was sent in one.

use serde_json::Value;

use super::{local_time, millis};
use crate::cli::out::{ACCENT, BAD, DIM, PLAIN, lines, paint};
use crate::cli::table::{cell, styled, table};
use crate::model::step::{Prompt, Step};
use crate::model::text::size;

pub fn steps(steps: &[Step]) -> String {
    let row = |Step { step, state, started_usec, duration_ms, usage, errors, .. }: &Step| {
        let result = match &errors[..] {
            [] => styled(PLAIN, state),
            [only] => styled(BAD, format_args!("{state}; {only}")),
            [.., last] => styled(BAD, format_args!("{state}; {} attempts failed, the last: {last}", errors.len())),
        };
        let [input, output, read, written] =
            [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens].map(cell);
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
    table(heading, steps.iter().map(row), "No model calls yet.")
}

/// All of the request, with its texts as texts and the rest as JSON.
pub fn prompt(Prompt { step, request, omitted_bytes, file }: &Prompt) -> String {
    let section = |name: &str, body: String| format!("\n{}\n{body}", paint(ACCENT.bold(), format_args!("── {name}")));
    let mut text = steps(std::slice::from_ref(step));
    let Ok(Value::Object(mut request)) = serde_json::from_str(request) else {
        let rest = format!("… {} more in {}", size(omitted_bytes.unwrap_or(0)), file.display());
        return text + &section("request", lines([request, &rest]));
    };
    let [tools, system, messages] = ["tools", "system", "messages"].map(|key| request.remove(key).unwrap_or_default());
    text += &section("settings", lines([Value::Object(request)]));
    text += &section("tools", blocks(&tools));
    text += &section("system", blocks(&system));
    for message in messages.as_array().into_iter().flatten() {
        text += &section(message["role"].as_str().unwrap_or_default(), blocks(&message["content"]));
    }
    text
}

fn blocks(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(blocks).collect(),
        block => lines([block.as_str().or(block["text"].as_str()).map_or_else(|| block.to_string(), str::to_owned)]),
    }
}
