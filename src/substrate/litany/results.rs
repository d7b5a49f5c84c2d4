//! The words that litany puts into tool results, and what yog says in their place.

use crate::model::job::{JobState, state_in_result};
use crate::model::policy::REFUSED;

/// litany begins every result with such a line, whether or not anything has exited.
const SUCCESS: &str = "Exit code: 0\n";
const FAILURE: &str = "Exit code: 1\n";

/// A result as the operator reads it. A job that still runs has no exit code.
pub(super) fn for_operator(result: &str) -> String {
    match state_in_result(result) {
        Some(JobState::Running) => result.strip_prefix(SUCCESS).unwrap_or(result).into(),
        _ => refusal(result).unwrap_or_else(|| result.into()),
    }
}

fn refusal(result: &str) -> Option<String> {
    if let Some(own) = result.strip_prefix(FAILURE).filter(|rest| rest.starts_with(REFUSED)) {
        return Some(own.into());
    }
    // A workflow's tool control has refused the call.
    let (_, rest) = result.strip_prefix('"')?.split_once("\" was refused by ")?;
    Some(format!("{REFUSED}{}", rest.split_once("Tool control): ")?.1))
}

/// A result as the model reads it. litany's own sentences cite a document that the model does not have.
pub fn for_model(result: &str) -> String {
    if let Some(rest) = result.strip_prefix(SUCCESS).filter(|_| state_in_result(result) != Some(JobState::Exited)) {
        return if rest.trim().is_empty() { "[no output]".into() } else { rest.into() };
    }
    let Some((tool, rest)) = result.strip_prefix('"').and_then(|rest| rest.split_once("\" ")) else {
        return refusal(result).unwrap_or_else(|| result.into());
    };
    if rest.starts_with("is not callable by ") {
        format!("not run: you have no tool named {tool}")
    } else if rest.starts_with("did not return: this agent was stopped") {
        "This call has no result, because you were stopped while it ran. What it had done by then stands.".into()
    } else if rest.starts_with("did not return: ") {
        "This call has no result, because yog was cut off while it ran. Check what it did before you repeat it.".into()
    } else {
        refusal(result).unwrap_or_else(|| result.into())
    }
}
