//! brazen, which speaks the providers' wire formats.

mod client;
pub mod dialogue;
mod reply;

use std::time::Duration;

use brazen::{CanonicalError, ErrorKind};
pub use client::{ANTHROPIC_VERSION, Client, Endpoint};
pub use reply::{Assembler, Reply};

use crate::model::failure::Complaint;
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
            estimated: false,
        }
    }
}

pub fn complaint(error: &CanonicalError) -> Complaint {
    let status = match error.kind {
        ErrorKind::Transport => None,
        ErrorKind::Provider { .. } | ErrorKind::Auth => Some(error.kind.http_status()),
        // brazen could not make the request, and would not at another try.
        _ => Some(400),
    };
    // To a 404 brazen adds advice about a list of models, which yog does not let it keep.
    let advice = error.message.rfind("; `").filter(|_| error.message.contains("bz --list-models"));
    Complaint {
        status,
        message: error.message[..advice.unwrap_or(error.message.len())].to_owned(),
        detail: error.provider_detail.as_ref().map(ToString::to_string).unwrap_or_default(),
        retry_after: error.retry_after_seconds.map(|seconds| Duration::from_secs(seconds.into())),
    }
}
