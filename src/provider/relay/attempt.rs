//! One attempt at a program's model call, with the usage counted as the reply passes.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use brazen::WireRequest;
use reqwest::blocking::Response;
use serde_json::Value;

use super::call::{self, Aim, ProgramCall};
use super::tally::Tally;
use super::{Recipient, Relayed, cause_of};
use crate::config::InForce;
use crate::model::error::{Result, with_causes};
use crate::model::failure::{Cause, Complaint};
use crate::model::time::Usec;
use crate::model::usage::Usage;
use crate::provider::finish::{self, BadFinish, with_status};
use crate::provider::spending::LedgerRow;
use crate::provider::wire::{self, USUAL_TOKENS_PER_BYTE};
use crate::provider::{Caller, Target, transport};

/// The reasons that servers give for a reply that ended at its output limit.
const OUTPUT_LIMITS: [&str; 4] = ["max_tokens", "max_output_tokens", "length", "MAX_TOKENS"];
/// brazen has a name of its own for these, so [`BadFinish`] does not know them.
const PLAIN_REFUSALS: [&str; 4] = ["refusal", "SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST"];
/// About how many bytes of a stream, with its framing, stand for one token.
const STREAM_BYTES_PER_TOKEN: u64 = 100;

/// An attempt that failed before the program was sent any of it.
pub struct Unsent {
    pub complaint: Complaint,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Unsent {
    fn unanswered(message: String) -> Self {
        Self { complaint: Complaint::passing(message), status: 502, headers: Vec::new(), body: String::new() }
    }
}

pub struct Attempt<'a> {
    caller: Caller<'a>,
    target: &'a Target,
    call: &'a ProgramCall,
    tally: Tally,
    row: LedgerRow,
    /// How much of the reply has come.
    bytes: u64,
}

impl<'a> Attempt<'a> {
    pub fn new(caller: Caller<'a>, target: &'a Target, call: &'a ProgramCall) -> Self {
        Self { caller, target, call, tally: Tally::new(target.protocol()), row: LedgerRow::default(), bytes: 0 }
    }

    /// Sends the call and passes its reply on. After the inner error, another attempt can still be made.
    pub fn make(self, to: &mut dyn Recipient) -> Result<Result<Relayed, Unsent>> {
        let response = match self.send() {
            Ok(response) => response,
            Err(cause) => return Ok(Err(Unsent::unanswered(with_causes(&cause)))),
        };
        let passed = response.headers().iter().filter(|(name, _)| call::is_passed_on(name.as_str()));
        let headers = Vec::from_iter(
            passed.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))),
        );
        if response.status().is_success() {
            self.pass_on(response, headers, to)
        } else {
            Ok(Err(self.rejection(response, headers)))
        }
    }

    /// Gives the program the reply of a server that has taken the call, one line at a time if it is a stream.
    fn pass_on(
        mut self,
        response: Response,
        headers: Vec<(String, String)>,
        to: &mut dyn Recipient,
    ) -> Result<Result<Relayed, Unsent>> {
        let status = response.status().as_u16();
        let is_stream = transport::header(&response, "content-type").is_some_and(|kind| kind.contains("event-stream"));
        let mut body = BufReader::new(response.take(wire::MOST_BYTES));

        // Nothing goes to the program before the first frame is known to be no error, so until then yog can try again.
        let (mut unsent, mut has_begun, mut complaint) = (Vec::new(), false, None);
        loop {
            let start = unsent.len();
            let read = if is_stream { body.read_until(b'\n', &mut unsent) } else { body.read_to_end(&mut unsent) };
            match read {
                Ok(0) => break,
                Ok(bytes) => self.bytes += bytes as u64,
                Err(cause) => {
                    complaint.get_or_insert(Complaint::passing(with_causes(&cause)));
                    break;
                }
            }
            let piece = unsent[start..].trim_ascii();
            let frame: Option<Value> = serde_json::from_slice(piece.strip_prefix(b"data:").unwrap_or(piece)).ok();
            if let Some(mut error) = frame.as_ref().and_then(|frame| wire::complaint(frame, false)) {
                error.message = self.target.without_key(&error.message);
                unsent = self.target.without_key(&String::from_utf8_lossy(&unsent)).into_bytes();
                if !has_begun {
                    let body = String::from_utf8_lossy(&unsent).into_owned() + "\n";
                    return Ok(Err(Unsent { complaint: error, status, headers, body }));
                }
                complaint = Some(error);
            }
            if let Some(frame) = &frame {
                self.tally.take(frame);
                // The program can make its next call as soon as it has the last frame, so each is counted first.
                self.count(false)?;
            }
            if has_begun || frame.is_some() {
                let begun = if has_begun { Ok(()) } else { to.begin(status, &headers) };
                has_begun = true;
                if begun.and_then(|()| to.send(&std::mem::take(&mut unsent))).is_err() {
                    self.count(true)?;
                    return Ok(Ok(if self.tally.end.is_some() { self.end(complaint) } else { Relayed::Abandoned }));
                }
            }
        }
        if !has_begun {
            return Ok(Err(Unsent::unanswered(complaint.map_or("its reply was empty".into(), |own| own.message))));
        }
        self.count(true)?;
        let _ = to.end();
        Ok(Ok(self.end(complaint)))
    }

    fn send(&self) -> reqwest::Result<Response> {
        let endpoint = &self.target.endpoint;
        let mut request =
            WireRequest::new(format!("{}{}", endpoint.provider.url, self.call.path), self.call.body.clone());
        request.headers = self.call.headers.iter().cloned().chain(endpoint.key_header()).collect();
        request.timeouts.idle = Some(InForce::now(self.caller.paths).config().model_calls.silence.0.as_secs().max(1));
        transport::request(request)
    }

    /// Reads the answer of a server that has not taken the call.
    fn rejection(&self, response: Response, headers: Vec<(String, String)>) -> Unsent {
        let status = response.status().as_u16();
        let seconds = |name, unit: f64| Some(transport::header(&response, name)?.trim().parse::<f64>().ok()? * unit);
        let wait = seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0));
        let mut bytes = Vec::new();
        let _ = response.take(wire::MOST_ERROR_BYTES).read_to_end(&mut bytes);
        let body = self.target.without_key(&String::from_utf8_lossy(&bytes));
        let said = serde_json::from_str(&body).ok().and_then(|json| wire::complaint(&json, true));
        let complaint = Complaint {
            status: Some(status),
            message: said.map_or_else(|| body.clone(), |said| said.message),
            detail: body.clone(),
            retry_after: wait.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        };
        Unsent { complaint, status, headers, body }
    }

    /// Writes the usage so far into the ledger. The prompt is estimated until the provider has counted it, so a call
    /// that is killed still counts. `is_last` says that no more of the reply will be read.
    fn count(&mut self, is_last: bool) -> Result<()> {
        let mut usage = self.tally.usage;
        if usage.input_tokens == 0 {
            let input_tokens = (self.call.body.len() as f64 * USUAL_TOKENS_PER_BYTE).ceil() as u64;
            usage = Usage { input_tokens, estimated: true, ..usage };
        }
        if is_last && usage.output_tokens == 0 {
            usage = Usage { output_tokens: self.bytes.div_ceil(STREAM_BYTES_PER_TOKEN), estimated: true, ..usage };
        }
        let is_due = is_last || !self.row.exists() || self.tally.end.is_some();
        if self.call.aim == Aim::Count || !is_due {
            return Ok(());
        }
        self.row.write(self.caller, self.target, usage, self.tally.cache)
    }

    /// Says how a reply has ended that the program was sent.
    fn end(&self, complaint: Option<Complaint>) -> Relayed {
        if self.call.aim == Aim::Count {
            return Relayed::Whole;
        }
        let (cause, complaint) = match (complaint, self.tally.end.as_deref()) {
            // A complaint without a status is a broken connection, which does no harm after the reply's end.
            (Some(complaint), end) if end.is_none() || complaint.status.is_some() => {
                (cause_of(complaint.diagnose(Usec::now())), complaint)
            }
            (_, None) => (Cause::Outage, finish::missing()),
            (_, Some(why)) if OUTPUT_LIMITS.contains(&why) => return Relayed::CutOff,
            (_, Some(why)) => {
                let cause = match BadFinish::of(why) {
                    Some(BadFinish::Refusal) => Cause::Refusal,
                    Some(BadFinish::Malformed | BadFinish::ServerFault) => Cause::Outage,
                    Some(BadFinish::WindowFull) => Cause::Window,
                    None if PLAIN_REFUSALS.contains(&why) => Cause::Refusal,
                    None => return Relayed::Whole,
                };
                (cause, with_status(200, why))
            }
        };
        Relayed::Failed(complaint.into_failure(cause, self.target.provider().as_str()))
    }
}
