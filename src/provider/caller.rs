//! Makes one model call, through as many attempts as it takes.

use std::time::Duration;

use super::attempt::{self, Outcome};
use super::spending;
use super::target::Target;
use super::wire::Request;
use crate::config::process::random;
use crate::config::{InForce, Paths};
use crate::model::error::{Error, Result, error};
use crate::model::facts::Registration;
use crate::model::failure::{Cause, Complaint, Diagnosis, Failure, Retry};
use crate::model::time::Usec;
use crate::model::usage::Usage;
use crate::store::ledger::{Account, Purpose};
use crate::store::{Db, runs};
use crate::substrate::brazen::Reply;

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How many malformed replies end a call. Each is paid for, so they are retried less than other failures.
const MOST_MALFORMED: u32 = 3;

/// What happens on the way to a reply.
#[derive(Clone, Copy)]
pub enum Progress<'a> {
    /// This body is about to go to the provider, for the conversation up to this entry.
    Sending(&'a [u8], u32),
    /// The reply has begun, from the model that the provider names.
    Begun(Option<&'a str>),
    Text(&'a str),
    /// The usage of the open call, before and after the provider's latest report of it.
    Usage(Usage, Usage),
    /// A call has ended whose reply is not the one to keep. With a cause, it failed.
    CallEnded(Option<&'a str>),
    /// A spending limit keeps the call from being made.
    OverLimit(Account<'a>, &'a str),
    /// The call will be made again. `None` says that the retrying has ended.
    Retrying(Option<&'a Retry>),
    /// What the model is sent has been cut down, as this sentence says.
    Reduced(&'a str),
}

/// Why a call gave no reply.
#[derive(Debug)]
pub enum Unanswered {
    Failed(Failure),
    /// The server objects to something in the prompt, which another rendering may not have.
    Rejected(Diagnosis, Complaint),
}

impl From<Error> for Unanswered {
    fn from(cause: Error) -> Self {
        Self::Failed(Failure { cause: Cause::Request, message: cause.message })
    }
}

/// Who makes a model call, what it is for, and where its progress is reported.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub paths: &'a Paths,
    pub db: &'a Db,
    pub agent: Option<&'a Registration>,
    pub purpose: Purpose,
    pub report: &'a (dyn Fn(Progress<'_>) -> Result<()> + Sync),
}

impl Caller<'_> {
    /// Puts one question, with no tools, and returns the text of the reply.
    pub fn ask(self, target: &mut Target, instructions: &str, question: &str) -> Result<String> {
        match self.call(target, &Request::question(instructions, question)) {
            Ok((reply, _)) => Ok(reply.text()),
            Err(Unanswered::Failed(failure)) => Err(error!(Failed, "{}", failure.message)),
            Err(Unanswered::Rejected(_, complaint)) => Err(error!(Failed, "{}", complaint.sentence())),
        }
    }

    pub(super) fn call(self, target: &mut Target, request: &Request) -> Result<(Reply, Usage), Unanswered> {
        let mut retry = None;
        let answered = self.attempt_until_answered(target, request, &mut retry);
        self.end_retrying(retry)?;
        answered
    }

    fn attempt_until_answered(
        self,
        target: &mut Target,
        request: &Request,
        retry: &mut Option<Retry>,
    ) -> Result<(Reply, Usage), Unanswered> {
        let mut malformed = 0;
        loop {
            self.require_allowed(target)?;
            let (diagnosis, complaint) = match attempt::make(self, target, request)? {
                Outcome::Answered(reply, usage) => return Ok((reply, usage)),
                Outcome::Failed(complaint) => (complaint.diagnose(Usec::now()), complaint),
                Outcome::Refused(complaint) => (Diagnosis::Final(Cause::Refusal), complaint),
                Outcome::WindowFull(complaint) => (Diagnosis::Overflow(None), complaint),
                Outcome::Malformed(complaint) => {
                    malformed += 1;
                    let again = Diagnosis::Passing(Cause::Outage, None);
                    (if malformed < MOST_MALFORMED { again } else { Diagnosis::Final(Cause::Request) }, complaint)
                }
            };
            let provider = target.provider().to_string();
            let fail = |cause| Unanswered::Failed(complaint.clone().into_failure(cause, &provider));
            let ended = || (self.report)(Progress::CallEnded(Some(&complaint.sentence())));
            match diagnosis {
                Diagnosis::Passing(cause, after) => {
                    if !self.await_retry(target, retry, &complaint, after)? {
                        return Err(fail(cause));
                    }
                }
                Diagnosis::OutputLimit(tokens) if (1..target.most_output_tokens()).contains(&tokens) => {
                    target.learn(self.db, |learned| learned.most_output_tokens = Some(tokens))?;
                    ended()?;
                }
                Diagnosis::Refused(field) if !target.learned.refused_fields.contains(&field) => {
                    target.learn(self.db, |learned| learned.refused_fields.push(field))?;
                    ended()?;
                }
                Diagnosis::OutputLimit(_) | Diagnosis::Refused(_) => return Err(fail(Cause::Request)),
                Diagnosis::Final(cause) => return Err(fail(cause)),
                Diagnosis::Overflow(_) | Diagnosis::NoImages | Diagnosis::BadImages | Diagnosis::Reasoning => {
                    return Err(Unanswered::Rejected(diagnosis, complaint));
                }
            }
        }
    }

    /// Waits until a failed attempt is to be made again, and says whether it is. It is not if its time has run out, or
    /// if the agent is to wait without a process.
    pub(super) fn await_retry(
        self,
        target: &mut Target,
        retry: &mut Option<Retry>,
        complaint: &Complaint,
        after: Option<Duration>,
    ) -> Result<bool> {
        let Some(next) = self.next_retry(retry.as_ref(), complaint, after) else { return Ok(false) };
        let next = retry.insert(next);
        (self.report)(Progress::Retrying(Some(next)))?;
        if next.parked {
            return Ok(false);
        }
        (self.report)(Progress::CallEnded(Some(&complaint.sentence())))?;
        std::thread::sleep(next.at_usec.since(Usec::now()));
        target.reconnect(self.db)?;
        Ok(true)
    }

    /// Reports that the retrying has ended, unless the agent waits for it without a process.
    pub(super) fn end_retrying(self, retry: Option<Retry>) -> Result<()> {
        if retry.is_some_and(|retry| !retry.parked) { (self.report)(Progress::Retrying(None)) } else { Ok(()) }
    }

    /// Checks that neither the operator nor a spending limit forbids the call.
    pub(super) fn require_allowed(self, target: &Target) -> Result<()> {
        if let Some(agent) = self.agent.filter(|_| self.purpose != Purpose::Monitor) {
            agent.require_sound()?;
            // A stop is marked before its signal is sent, and that signal misses an adapter that starts just after it.
            if self.db.read(|db| runs::is_being_ended(db, agent.handle))? {
                return Err(error!(Refused, "the call was not made, because the operator stopped the agent"));
            }
        }
        let account = self.account(target);
        let Some(why) = self.db.read(|db| spending::obstacle(db, account))? else { return Ok(()) };
        (self.report)(Progress::OverLimit(account, &why))?;
        Err(error!(LimitExceeded, "the call was not made: {why}"))
    }

    pub(super) fn account<'b>(&'b self, target: &'b Target) -> Account<'b> {
        Account { purpose: self.purpose, agent: self.agent, provider: target.provider(), model: &target.model }
    }

    /// Says when to try again, or `None` if it is time to give up. `after` is the wait that the server asked for.
    fn next_retry(self, last: Option<&Retry>, complaint: &Complaint, after: Option<Duration>) -> Option<Retry> {
        // The monitor has other agents to check, and comes back to this one anyway.
        if self.purpose == Purpose::Monitor {
            return None;
        }
        let config = InForce::now(self.paths).config().model_calls;
        let now = Usec::now();
        let (attempts, since_usec) = last.map_or((1, now), |last| (last.attempts + 1, last.since_usec));
        let parked = after.is_some_and(|after| after > config.park_after.0);
        let left = config.retry_for.0.saturating_sub(now.since(since_usec));
        // Agents that failed together must not all come back together.
        let jitter = 0.5 + (random() % 1000) as f64 / 2000.0;
        let backoff = FIRST_WAIT.saturating_mul(1 << (attempts - 1).min(16)).min(LONGEST_WAIT).mul_f64(jitter);
        let wait = backoff.min(left).max(after.unwrap_or_default());
        let retry = Retry { why: complaint.sentence(), attempts, since_usec, at_usec: now.after(wait), parked };
        (parked || !left.is_zero()).then_some(retry)
    }
}
