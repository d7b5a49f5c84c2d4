//! A step's `response.json`: one event per line, written live, with one segment per attempt.

use std::path::Path;

use brazen::{CanonicalError, ErrorKind, Event, FinishReason};
use serde::{Deserialize, Serialize};

use super::events::{CAUSE, Own};
use crate::model::failure::{Cause, Diagnosis, Failure};
use crate::model::time::Usec;
use crate::model::usage::Usage;
use crate::substrate::brazen::{Meter, complaint};

pub const FILE: &str = "response.json";
/// The file that is beside [`FILE`] for as long as the reply is not complete.
pub const STAGING: &str = "staging.json";

#[derive(Debug, Default, PartialEq)]
pub struct Response {
    /// The usage of all attempts together.
    pub usage: Usage,
    /// The outcome of the last attempt.
    pub outcome: Outcome,
    /// What went wrong in each attempt that failed.
    pub errors: Vec<String>,
    pub model: Option<String>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The reply is still streaming, or its driver died.
    #[default]
    Open,
    Complete,
    Truncated,
    Failed(Failure),
}

impl Response {
    /// Reads a step's response. A step whose file is missing has not begun to answer.
    pub fn of_step(step: &Path) -> Self {
        Self::parse(&std::fs::read(step.join(FILE)).unwrap_or_default())
    }

    fn parse(bytes: &[u8]) -> Self {
        let mut response = Self::default();
        let mut meter = Meter::default();
        let mut pending = Outcome::Complete;
        for line in complete_lines(bytes) {
            response.outcome = Outcome::Open;
            // Nearly every line is content, and none of those matters here.
            if line.starts_with(br#"{"type":"content_"#) {
                continue;
            }
            match serde_json::from_slice(line) {
                Ok(Event::MessageStart { model, .. }) => response.model = model,
                Ok(Event::Usage(usage)) => meter.take(&usage),
                Ok(Event::Finish { reason: FinishReason::Length }) if pending == Outcome::Complete => {
                    pending = Outcome::Truncated;
                }
                Ok(Event::Error(error)) => pending = response.fail(&error),
                Ok(Event::End) => {
                    response.usage += std::mem::take(&mut meter).usage();
                    response.outcome = std::mem::replace(&mut pending, Outcome::Complete);
                }
                Ok(Event::Other) => match serde_json::from_slice(line) {
                    Ok(Own::CallEnded { error }) => {
                        response.usage += std::mem::take(&mut meter).usage();
                        response.errors.extend(error);
                    }
                    Ok(Own::UsageEstimated) => response.usage.estimated = true,
                    Err(_) => {}
                },
                _ => {}
            }
        }
        response.usage += meter.usage();
        response
    }

    fn fail(&mut self, error: &CanonicalError) -> Outcome {
        let failure = failure(error);
        self.errors.push(failure.message.clone());
        Outcome::Failed(failure)
    }
}

fn failure(error: &CanonicalError) -> Failure {
    let cause = error.provider_detail.as_ref().and_then(|detail| serde_json::from_value(detail[CAUSE].clone()).ok());
    // Without a cause it is brazen's own error, as format 1 stored it.
    match cause.or((error.kind == ErrorKind::Config).then_some(Cause::Request)) {
        Some(cause) => Failure { cause, message: error.message.clone() },
        None => {
            let complaint = complaint(error);
            let cause = match complaint.diagnose(Usec::now()) {
                Diagnosis::Passing(cause, _) | Diagnosis::Final(cause) => cause,
                _ => Cause::Request,
            };
            complaint.into_failure(cause, "NAME")
        }
    }
}

/// Each line with its newline. A last line without one is still being written.
pub(super) fn complete_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', bytes).map(move |end| {
        let line = &bytes[start..=end];
        start = end + 1;
        line
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: &str =
        "{\"type\":\"error\",\"kind\":{\"provider\":{\"status\":500}},\"message\":\"busy\"}\n{\"type\":\"end\"}\n";
    const GOOD: &str = "{\"type\":\"usage\",\"input_tokens\":9,\"output_tokens\":1}\n\
        {\"type\":\"usage\",\"output_tokens\":4}\n{\"type\":\"finish\",\"reason\":\"stop\"}\n{\"type\":\"end\"}\n";

    #[test]
    fn the_last_attempt_decides() {
        let response = Response::parse(format!("{FAILED}{GOOD}").as_bytes());
        assert_eq!(response.outcome, Outcome::Complete);
        assert_eq!((response.usage.input_tokens, response.usage.output_tokens, response.errors.len()), (9, 4, 1));
    }

    #[test]
    fn a_file_torn_anywhere_reads_as_open() {
        for end in 0..GOOD.len() {
            assert_eq!(Response::parse(&GOOD.as_bytes()[..end]).outcome, Outcome::Open);
        }
    }
}
