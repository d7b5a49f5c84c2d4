//! Passes a program's model call on, byte for byte, with the same key, limits, retries and ledger as any other.

mod attempt;
mod call;
mod tally;

use std::io;

use self::attempt::{Attempt, Unsent};
pub use self::call::{Aim, ProgramCall};
use super::{Caller, Target};
use crate::model::error::{Error, Result};
use crate::model::failure::{Cause, Diagnosis, Failure, Retry};
use crate::model::time::Usec;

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
            let Unsent { complaint, status, headers, body } = match Attempt::new(self, target, call).make(to)? {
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
                diagnosis => cause_of(diagnosis),
            };
            let _ = to.begin(status, &headers).and_then(|()| to.send(body.as_bytes())).and_then(|()| to.end());
            return Ok(Relayed::Failed(failure(cause)));
        }
        Ok(Relayed::Abandoned)
    }
}

/// The cause of a failure that is left to the program. yog cannot change the program's request to suit the server.
fn cause_of(diagnosis: Diagnosis) -> Cause {
    match diagnosis {
        Diagnosis::Passing(cause, _) | Diagnosis::Final(cause) => cause,
        Diagnosis::Overflow(_) => Cause::Window,
        _ => Cause::Request,
    }
}
