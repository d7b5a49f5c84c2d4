//! Model calls, and what was sent in one.

use super::{local_time, millis};
use crate::cli::out::{ACCENT, BAD, DIM, PLAIN, lines, paint};
use crate::cli::table::{Cell, cell, styled, table};
use crate::model::step::{Prompt, Step};
use crate::model::usage::Usage;
use crate::styled::prompt;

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

/// Renders all that a model call sent, after what was left out of it.
pub fn prompt(prompt: &Prompt) -> String {
    let section = |name: &str, text: &str| {
        format!("\n{}\n{}", paint(ACCENT.bold(), format_args!("── {name}")), paint(PLAIN, text))
    };
    let mut text = steps(std::slice::from_ref(&prompt.step));
    if !prompt.trimmed.is_empty() {
        text += &section("trimmed", &String::from_iter(prompt.trimmed.iter().map(|trim| format!("{trim}\n"))));
    }
    text.extend(prompt::sections(prompt).iter().map(|own| section(&own.name, &own.text)));
    text
}
