//! brazen, which speaks the providers' wire formats.

mod client;
mod reorder;

use brazen::{CanonicalError, ErrorKind};
pub use client::{Client, Endpoint};
pub use reorder::Reorder;

use crate::model::text::one_line;
use crate::model::usage::Usage;

/// The usage of one attempt. A provider may report it in several events, of which the latest figure holds.
#[derive(Debug, Default)]
pub struct Meter(brazen::Usage);

impl Meter {
    pub fn take(&mut self, event: &brazen::Usage) {
        let known = &mut self.0;
        known.input_tokens = event.input_tokens.or(known.input_tokens);
        known.input_total_tokens = event.input_total_tokens.or(known.input_total_tokens);
        known.output_tokens = event.output_tokens.or(known.output_tokens);
        known.thinking_tokens = event.thinking_tokens.or(known.thinking_tokens);
        known.cache_read_tokens = event.cache_read_tokens.or(known.cache_read_tokens);
        known.cache_write_tokens = event.cache_write_tokens.or(known.cache_write_tokens);
    }

    pub fn usage(&self) -> Usage {
        let tokens = |count: Option<u32>| u64::from(count.unwrap_or(0));
        Usage {
            input_tokens: tokens(self.0.input_total_tokens.or(self.0.input_tokens)),
            output_tokens: tokens(self.0.output_tokens) + tokens(self.0.thinking_tokens),
            cache_read_tokens: tokens(self.0.cache_read_tokens),
            cache_write_tokens: tokens(self.0.cache_write_tokens),
        }
    }
}

const NO_CREDIT: &str = "the provider account is out of credit";
const BAD_KEY: &str = "the provider refused the key";
const OVER_QUOTA: &str = "the provider's rate limit or quota was reached";

/// Whether a sentence of [`describe`] is one that every other call on the account would get too.
pub fn is_about_account(failure: &str) -> bool {
    [NO_CREDIT, BAD_KEY, OVER_QUOTA].iter().any(|words| failure.starts_with(words))
}

/// A failed model call as a sentence, with the remedy where there is one.
pub fn describe(error: &CanonicalError) -> String {
    let said = one_line(&error.message, 600);
    let lower = said.to_lowercase();
    let out_of_credit =
        ["credit balance", "insufficient_quota", "current quota", "billing"].iter().any(|sign| lower.contains(sign));
    match error.kind {
        ErrorKind::Provider { status } if out_of_credit || status == 402 => {
            format!("{NO_CREDIT} ({said}); add credit, then run `yog nudge`")
        }
        ErrorKind::Auth => {
            format!(
                "{BAD_KEY} ({said}); store a good one with `yog provider add NAME --key-stdin`, then run `yog nudge`"
            )
        }
        ErrorKind::Provider { status: 429 } => {
            format!("{OVER_QUOTA} ({said}); wait, then run `yog nudge`")
        }
        ErrorKind::Provider { status } => format!("the provider answered {status}: {said}"),
        ErrorKind::Transport => format!("the provider did not answer: {said}"),
        _ => said,
    }
}
