//! Passes a program's model call on, byte for byte, with the same key, limits, retries and ledger as any other.

mod call;
mod tally;

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use brazen::WireRequest;
use reqwest::blocking::Response;
use serde_json::Value;

pub use self::call::{Aim, ProgramCall};
use self::tally::Tally;
use super::attempt::{FULL_WINDOW, MALFORMED, REFUSALS, SERVER_FAULTS};
use super::wire::{self, USUAL_TOKENS_PER_BYTE};
use super::{Caller, Progress, Target, transport};
use crate::config::InForce;
use crate::model::error::{Error, Result, with_causes};
use crate::model::failure::{Cause, Complaint, Diagnosis, Failure, Retry};
use crate::model::time::Usec;
use crate::model::usage::Usage;
use crate::store::ledger;

const OUTPUT_LIMITS: [&str; 4] = ["max_tokens", "max_output_tokens", "length", "MAX_TOKENS"];
/// brazen has a name of its own for these, so [`REFUSALS`] lacks them.
const PLAIN_REFUSALS: [&str; 4] = ["refusal", "SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST"];
/// About how many bytes of a stream, with its framing, stand for one token.
const STREAM_BYTES_PER_TOKEN: u64 = 100;

/// The program's end of a call.
pub trait Recipient {
    fn begin(&mut self, status: u16, headers: &[(String, String)]) -> io::Result<()>;
    fn send(&mut self, bytes: &[u8]) -> io::Result<()>;
    fn end(&mut self) -> io::Result<()>;
    /// Whether the program has given the call up.
    fn has_left(&self) -> bool;
}

/// How a call has ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Relayed {
    Whole,
    CutOff,
    Abandoned,
    /// The program has the error, and may know a way round it, as it does for a prompt that is too long.
    Failed(Failure),
    /// No call can succeed for now. The program has been given no answer.
    Hopeless(Failure),
}

impl From<Error> for Relayed {
    fn from(cause: Error) -> Self {
        Self::Hopeless(Failure { cause: Cause::Request, message: cause.message })
    }
}

/// An attempt that failed before the program was sent any of it.
struct Unsent {
    complaint: Complaint,
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
}

impl Unsent {
    fn unanswered(message: String) -> Self {
        Self { complaint: Complaint::passing(message), status: 502, headers: Vec::new(), body: String::new() }
    }
}

impl Caller<'_> {
    pub fn relay(self, target: &mut Target, call: &ProgramCall, to: &mut dyn Recipient) -> Relayed {
        let mut retry = None;
        let relayed = self.relay_until_answered(target, call, to, &mut retry).unwrap_or_else(Relayed::from);
        self.end_retrying(retry).map_or_else(Relayed::from, |()| relayed)
    }

    fn relay_until_answered(
        self,
        target: &mut Target,
        call: &ProgramCall,
        to: &mut dyn Recipient,
        retry: &mut Option<Retry>,
    ) -> Result<Relayed> {
        while !to.has_left() {
            if call.aim != Aim::Count {
                self.require_allowed(target)?;
            }
            let attempt =
                Attempt { caller: self, target, call, tally: Tally::new(target.protocol()), counted: None, bytes: 0 };
            let Unsent { complaint, status, headers, body } = match attempt.make(to)? {
                Ok(relayed) => return Ok(relayed),
                Err(unsent) => unsent,
            };
            let provider = target.provider().to_string();
            let failure = |cause| complaint.clone().into_failure(cause, &provider);
            let cause = match complaint.diagnose(Usec::now()) {
                _ if call.aim == Aim::Count => Cause::Request,
                Diagnosis::Passing(_, after) if self.await_retry(target, retry, &complaint, after)? => continue,
                Diagnosis::Passing(cause, _) | Diagnosis::Final(cause @ (Cause::Key | Cause::Credit)) => {
                    return Ok(Relayed::Hopeless(failure(cause)));
                }
                Diagnosis::Final(cause) if complaint.status.is_none() => return Ok(Relayed::Hopeless(failure(cause))),
                Diagnosis::Final(cause) => cause,
                Diagnosis::Overflow(_) => Cause::Window,
                _ => Cause::Request,
            };
            let _ = to.begin(status, &headers).and_then(|()| to.send(body.as_bytes())).and_then(|()| to.end());
            return Ok(Relayed::Failed(failure(cause)));
        }
        Ok(Relayed::Abandoned)
    }
}

struct Attempt<'a> {
    caller: Caller<'a>,
    target: &'a Target,
    call: &'a ProgramCall,
    tally: Tally,
    /// The call's row in the ledger, and the usage that the row holds.
    counted: Option<(i64, Usage)>,
    /// How much of the reply has come.
    bytes: u64,
}

impl Attempt<'_> {
    fn make(mut self, to: &mut dyn Recipient) -> Result<Result<Relayed, Unsent>> {
        let response = match self.send() {
            Ok(response) => response,
            Err(cause) => return Ok(Err(Unsent::unanswered(with_causes(&cause)))),
        };
        let status = response.status().as_u16();
        let passed = response.headers().iter().filter(|(name, _)| call::is_passed_on(name.as_str()));
        let headers = Vec::from_iter(
            passed.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))),
        );
        if !response.status().is_success() {
            return Ok(Err(self.rejection(response, headers)));
        }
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
        let _ = response.take(1 << 20).read_to_end(&mut bytes);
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
    /// that is killed still counts.
    fn count(&mut self, is_last: bool) -> Result<()> {
        let mut usage = self.tally.usage;
        if usage.input_tokens == 0 {
            let input_tokens = (self.call.body.len() as f64 * USUAL_TOKENS_PER_BYTE).ceil() as u64;
            usage = Usage { input_tokens, estimated: true, ..usage };
        }
        if is_last && usage.output_tokens == 0 {
            usage = Usage { output_tokens: self.bytes.div_ceil(STREAM_BYTES_PER_TOKEN), estimated: true, ..usage };
        }
        let (row, before) = self.counted.unzip();
        let is_due = is_last || row.is_none() || self.tally.end.is_some();
        if self.call.aim == Aim::Count || !is_due || before == Some(usage) {
            return Ok(());
        }
        let (account, cache) = (self.caller.account(self.target), self.tally.cache);
        self.counted = Some((self.caller.db.write(|db| ledger::write(db, account, row, usage, cache))?, usage));
        (self.caller.report)(Progress::Usage(before.unwrap_or_default(), usage))
    }

    /// Says how a reply has ended that the program was sent.
    fn end(&self, complaint: Option<Complaint>) -> Relayed {
        let with_status = |status, why: &str| Complaint { status: Some(status), ..Complaint::passing(why) };
        let (complaint, cause) = match (complaint, self.tally.end.as_deref()) {
            _ if self.call.aim == Aim::Count => return Relayed::Whole,
            (Some(complaint), end) if end.is_none() || complaint.status.is_some() => {
                let cause = match complaint.diagnose(Usec::now()) {
                    Diagnosis::Passing(cause, _) | Diagnosis::Final(cause) => cause,
                    Diagnosis::Overflow(_) => Cause::Window,
                    _ => Cause::Request,
                };
                (complaint, cause)
            }
            (_, None) => (Complaint::passing("its reply had no end"), Cause::Outage),
            (_, Some(why)) if OUTPUT_LIMITS.contains(&why) => return Relayed::CutOff,
            (_, Some(why)) if REFUSALS.contains(&why) || PLAIN_REFUSALS.contains(&why) => {
                (with_status(200, why), Cause::Refusal)
            }
            (_, Some(why)) if MALFORMED.contains(&why) || SERVER_FAULTS.contains(&why) => {
                (with_status(200, why), Cause::Outage)
            }
            (_, Some(why)) if FULL_WINDOW.contains(&why) => (with_status(200, why), Cause::Window),
            (_, Some(_)) => return Relayed::Whole,
        };
        Relayed::Failed(complaint.into_failure(cause, self.target.provider().as_str()))
    }
}
