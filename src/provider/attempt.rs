//! One attempt at a model call: brazen on yog's wire, with the usage counted as it comes.

use std::io::{self, Write};

use brazen::{Delta, Event, FinishReason};

use super::caller::{Caller, Progress};
use super::finish::{self, BadFinish, with_status};
use super::spending::LedgerRow;
use super::target::Target;
use super::wire::{Extras, Request, Wire};
use crate::config::InForce;
use crate::model::error::{Doing, Result};
use crate::model::failure::Complaint;
use crate::model::spend::CacheLife;
use crate::model::usage::Usage;
use crate::store::ledger::Purpose;
use crate::substrate::brazen::{Assembler, Client, Meter, Reply, complaint};

pub enum Outcome {
    Answered(Reply, Usage),
    Failed(Complaint),
    /// The model or a filter declined to answer.
    Refused(Complaint),
    /// The server could not read what its own model wrote.
    Malformed(Complaint),
    /// The reply ended because it filled the model's window.
    WindowFull(Complaint),
}

/// What has come of an attempt so far.
struct Attempt<'a> {
    caller: Caller<'a>,
    target: &'a Target,
    cache: CacheLife,
    assembler: Assembler,
    meter: Meter,
    row: LedgerRow,
    complaint: Option<Complaint>,
}

/// Makes one attempt at a call.
pub fn make(caller: Caller<'_>, target: &Target, request: &Request) -> Result<Outcome> {
    let config = InForce::now(caller.paths).config().model_calls;
    let cache = if target.is_claude() { config.cache.0 } else { CacheLife::Minutes };
    let mut attempt = Attempt {
        caller,
        target,
        cache,
        assembler: Assembler::default(),
        meter: Meter::default(),
        row: LedgerRow::default(),
        complaint: None,
    };
    let sending = |body: &[u8]| show(caller, Progress::Sending(body, request.last_entry));
    let wire = Wire::new(target, request, cache, &sending);
    let client = Client {
        endpoints: std::slice::from_ref(&target.endpoint),
        transport: &wire,
        silence: config.silence.0,
        cache: &caller.paths.cache(),
    };
    let argv = ["--json", "--provider", target.provider().as_str()].map(String::from).into();
    let input = serde_json::to_vec(&wire.for_brazen()).doing("write the request")?;
    let mut fault = None;
    let mut each_line = Lines {
        partial: Vec::new(),
        each: |line: &[u8]| {
            // A call that cannot be counted ends here, or limits would not hold.
            attempt.take(serde_json::from_slice(line)?).map_err(|cause| io::Error::other(fault.insert(cause).clone()))
        },
    };
    client.run(argv, &mut &input[..], &mut each_line, &mut io::stderr())?;
    match fault {
        Some(cause) => Err(cause),
        None => attempt.end(request, wire.extras()),
    }
}

/// Reports progress on the agent's own reply. A summary is not shown as it comes.
fn show(caller: Caller<'_>, progress: Progress<'_>) -> Result<()> {
    if caller.purpose == Purpose::Agent { (caller.report)(progress) } else { Ok(()) }
}

impl Attempt<'_> {
    fn take(&mut self, event: Event) -> Result<()> {
        match &event {
            Event::MessageStart { model, .. } => show(self.caller, Progress::Begun(model.as_deref()))?,
            Event::ContentDelta { delta: Delta::TextDelta(text), .. } if !text.is_empty() => {
                show(self.caller, Progress::Text(text))?;
            }
            Event::Usage(usage) => {
                self.meter.take(usage);
                // The first usage is counted at once, so that a call that is killed still counts.
                if !self.row.exists() && self.meter.usage().input_tokens > 0 {
                    self.count(self.meter.usage())?;
                }
            }
            Event::Error(error) if self.complaint.is_none() => self.complaint = Some(complaint(error)),
            _ => {}
        }
        self.assembler.take(event);
        Ok(())
    }

    fn count(&mut self, usage: Usage) -> Result<()> {
        self.row.write(self.caller, self.target, usage, self.cache)
    }

    /// Counts the final usage, with estimates for what the provider did not report, and says how the attempt ended.
    fn end(mut self, request: &Request, extras: Extras) -> Result<Outcome> {
        let mut usage = self.meter.usage();
        usage.cache_write_tokens = extras.cache_write_tokens.unwrap_or(usage.cache_write_tokens);
        let has_answered = self.assembler.finish.is_some() || self.assembler.bytes() > 0;
        if has_answered && usage.input_tokens == 0 {
            usage = Usage { input_tokens: request.tokens(), estimated: true, ..usage };
        }
        if self.assembler.bytes() > 0 && usage.output_tokens == 0 {
            usage = Usage { output_tokens: request.tokens_of(self.assembler.bytes()), estimated: true, ..usage };
        }
        if usage != Usage::default() {
            self.count(usage)?;
        }

        // brazen misses some errors in a stream, and then says only that the stream ended early.
        if let Some(mut complaint) = extras.complaint.or(self.complaint) {
            complaint.retry_after = extras.retry_after.or(complaint.retry_after);
            complaint.message = self.target.without_key(&complaint.message);
            return Ok(Outcome::Failed(complaint));
        }
        Ok(match &self.assembler.finish {
            None => Outcome::Failed(finish::missing()),
            Some(FinishReason::Refusal { category, explanation }) => {
                let given = explanation.iter().chain([category]).find(|reason| !reason.is_empty());
                Outcome::Refused(with_status(200, given.map_or("it gave no reason", String::as_str)))
            }
            Some(FinishReason::Other(why)) if let Some(bad) = BadFinish::of(why) => match bad {
                BadFinish::Refusal => Outcome::Refused(with_status(200, why)),
                BadFinish::Malformed => Outcome::Malformed(with_status(200, why)),
                BadFinish::ServerFault => Outcome::Failed(with_status(500, why)),
                BadFinish::WindowFull => Outcome::WindowFull(with_status(400, "the reply filled the context window")),
            },
            Some(_) => Outcome::Answered(self.assembler.into_reply(extras.replay), usage),
        })
    }
}

/// Hands whatever is written to it to a function, a line at a time.
struct Lines<F> {
    partial: Vec<u8>,
    each: F,
}

impl<F: FnMut(&[u8]) -> io::Result<()>> Write for Lines<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                (self.each)(&std::mem::take(&mut self.partial))?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
