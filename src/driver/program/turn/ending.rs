//! How a prompt has ended, and what follows from that.
//!
//! A program may say that its turn is over when its model call has failed. So where the driver has seen the calls, the
//! last of them decides.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Pause, TICK, Turn};
use crate::conversation::program::Event;
use crate::driver::program::texts;
use crate::lifecycle::outage;
use crate::model::engine::Payment;
use crate::model::error::Result;
use crate::model::facts;
use crate::model::failure::{Cause, Failure, Retry};
use crate::model::text::quoted;
use crate::model::time::Usec;
use crate::provider::relay::Relayed;
use crate::substrate::program::acp;
use crate::substrate::program::rpc::RemoteError;

/// How long a stopped tool has to return.
const TOOL_TIME: Duration = Duration::from_millis(1200);
/// A program can answer a prompt a moment before the driver has read its last model call to the end.
const MODEL_CALL_TIME: Duration = Duration::from_millis(500);
/// How long an agent waits if its plan's limit should have been lifted already.
const PAST_RESET_WAIT: Duration = Duration::from_secs(60);

#[derive(PartialEq)]
pub enum Next {
    Prompt,
    Rest,
}

impl Turn {
    /// Ends all that the prompt has left open, and records how the turn stands.
    pub(super) fn conclude(&mut self, response: Option<Result<Value, RemoteError>>) -> Result<Next> {
        match &response {
            Some(Ok(answer)) => self.end_prompts_step(answer, None)?,
            Some(Err(cause)) => self.end_prompts_step(&Value::Null, Some(cause.to_string()))?,
            None => {}
        }
        let has_late_result = self.has_late_result();
        self.settle()?;
        let Some(prompt) = &self.prompt else { return Ok(Next::Rest) };
        let (pause, has_failed) = (self.paused(), prompt.has_failed);
        if prompt.has_spoken && !has_failed && matches!(response, Some(Ok(_))) && self.failure().is_none() {
            self.note_heard()?;
        }
        let turn = match (pause, response) {
            (Some(Pause::Stop | Pause::Held), _) => return Ok(Next::Rest),
            (Some(Pause::NewPrompt), None) => return Err(self.fault("did not answer when its prompt was cancelled")),
            (Some(Pause::NewPrompt), Some(_)) => return self.next_prompt(),
            _ if let Some(failure) = self.failure() => facts::Turn::Failed(failure),
            (_, Some(Err(cause))) => return self.fail_with(&cause).map(|()| Next::Rest),
            // Some programs end their turn at a refusal, before their model knows its reason.
            _ if has_late_result => return self.next_prompt(),
            _ if has_failed => self.failed(Cause::Request, "says that its turn has failed"),
            (_, response) => self.turn_after(response.and_then(Result::ok).unwrap_or_default()["stopReason"].as_str()),
        };
        if !matches!(turn, facts::Turn::Failed(_)) {
            self.note_heard()?;
        }
        self.recorder.writer.add(Event::Turn(turn))?;
        Ok(Next::Rest)
    }

    fn next_prompt(&mut self) -> Result<Next> {
        // Where the driver sees the model calls, only one that succeeds shows that the program has kept the prompt.
        if !self.is_metered() {
            self.note_heard()?;
        }
        self.calls.forget_prompts();
        Ok(if self.driver.is_stopped() || self.driver.park_if_over_limit()? { Next::Rest } else { Next::Prompt })
    }

    /// Waits a moment for the tool and the model calls that are under way, and gives whatever is left an end.
    pub(super) fn settle(&mut self) -> Result<()> {
        // With an answer in place, no further call is admitted.
        self.response = Some(Ok(Value::Null));
        self.calls.stop_running();
        let began = Instant::now();
        let is_cancelled = self.paused().is_some();
        while (self.calls.is_running() && began.elapsed() < TOOL_TIME)
            || (self.steps.any_open() && !is_cancelled && began.elapsed() < MODEL_CALL_TIME)
        {
            self.take_event(TICK)?;
        }
        self.run_next()?;
        self.abandon_steps()?;
        self.response = None;
        self.recorder.close_all(texts::UNFINISHED)
    }

    /// The failure of the prompt's last model call, if the driver has seen one.
    fn failure(&self) -> Option<Failure> {
        match &self.steps.latest {
            Some((_, Relayed::Failed(failure) | Relayed::Hopeless(failure))) => Some(failure.clone()),
            _ => None,
        }
    }

    fn turn_after(&self, stop_reason: Option<&str>) -> facts::Turn {
        match (stop_reason, &self.steps.latest) {
            (Some("max_tokens"), _) | (_, Some((_, Relayed::CutOff))) => facts::Turn::Truncated,
            (Some("refusal"), _) => self.failed(Cause::Refusal, "says that its model refused to go on"),
            (Some("end_turn"), None) if self.is_metered() => {
                self.failed(Cause::Request, "ended its turn with no model call that yog could count")
            }
            (Some("end_turn"), Some((_, Relayed::Abandoned))) => {
                self.failed(Cause::Outage, "gave its last model call up")
            }
            (Some("end_turn"), _) => facts::Turn::Finished,
            (other, _) => {
                let reason = quoted(other.unwrap_or_default());
                self.failed(Cause::Request, &format!("ended its turn early, for the reason {reason}"))
            }
        }
    }

    fn failed(&self, cause: Cause, what: &str) -> facts::Turn {
        let (title, agent) = (self.driver.engine.title(), self.driver.agent.handle);
        facts::Turn::Failed(Failure { cause, message: format!("{title} {what}; `yog nudge {agent}` has it go on") })
    }

    /// Records an error that the program has answered with. At its plan's limit, the agent is parked until that resets.
    pub(super) fn fail_with(&mut self, error: &RemoteError) -> Result<()> {
        let (driver, now) = (&self.driver, Usec::now());
        let turn = if let Some(resets) = self.prompt.as_ref().and_then(|prompt| prompt.plan_limit) {
            let at_usec = if resets > now { resets } else { now.after(PAST_RESET_WAIT) };
            let why = format!("the subscription's limit is reached: {error}");
            outage::note(
                &driver.cx,
                &driver.agent,
                Some(&Retry { why, attempts: 1, since_usec: now, at_usec, parked: true }),
            )?;
            self.failed(Cause::RateLimit, &format!("has reached its subscription's limit ({error})"))
        } else if error.code == acp::AUTHENTICATION_REQUIRED && driver.program.payment == Payment::Subscription {
            self.failed(Cause::Key, &format!("is not signed in; run `yog engine login {}`", driver.engine.name))
        } else if error.code == acp::AUTHENTICATION_REQUIRED {
            self.failed(Cause::Key, &format!("is not signed in ({error})"))
        } else {
            let is_limit = error.data["errorKind"] == "rate_limit";
            self.failed(if is_limit { Cause::RateLimit } else { Cause::Request }, &format!("failed ({error})"))
        };
        self.recorder.writer.add(Event::Turn(turn))
    }
}
