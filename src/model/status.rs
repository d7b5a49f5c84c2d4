//! The rule that turns the facts about an agent into its state.

use super::agent::{Held, State, StopReason};
use super::facts::{Facts, Turn};
use super::failure::Retry;
use super::policy::Cause;

#[derive(Debug, Clone, PartialEq)]
pub enum Status {
    InFlight,
    Live,
    Finished,
    Parked(Park),
    Stopped { reason: StopReason, failure: Option<String> },
}

/// What a parked agent waits for. It has no process meanwhile.
#[derive(Debug, Clone, PartialEq)]
pub enum Park {
    Held(Held),
    Question(Held),
    Budget(String),
    /// The time that the provider named. It goes on by itself then.
    Provider(Retry),
}

impl Status {
    pub fn of(Facts { registration, summary, driven_by_hand }: Facts<'_>) -> Self {
        if registration.run.is_some() || driven_by_hand {
            // A call that an earlier driver left open is not this driver's.
            let started = registration.run.as_ref().map(|run| run.started).unwrap_or_default();
            return if summary.open_call.is_some_and(|at| at >= started) { Self::InFlight } else { Self::Live };
        }
        if let Some(ending) = registration.ending.as_ref().filter(|ending| ending.position == summary.position) {
            return Self::Stopped { reason: ending.reason, failure: ending.failure.clone() };
        }
        if let Some(mark) = &summary.marks.held {
            let Some(judged) = registration.held.as_ref().filter(|judged| judged.call == mark.call) else {
                return Self::Parked(Park::Held(mark.clone()));
            };
            let held = Held { command: Some(judged.shown.clone()), class: Some(judged.class), ..mark.clone() };
            return Self::Parked(match &judged.cause {
                Cause::Question { question, choices } => {
                    Park::Question(Held { reason: question.clone(), choices: choices.clone(), ..mark.clone() })
                }
                _ => Park::Held(held),
            });
        }
        if let Some(why) = &registration.over_limit {
            return Self::Parked(Park::Budget(why.clone()));
        }
        if let Some(retry) = registration.retry.as_ref().filter(|retry| retry.parked) {
            return Self::Parked(Park::Provider(retry.clone()));
        }
        if summary.marks.out_of_budget {
            return Self::Parked(Park::Budget("it reached a budget in its workspace's workflow.yaml".into()));
        }
        let stopped = |reason, failure: &str| Self::Stopped { reason, failure: Some(failure.to_owned()) };
        match &summary.turn {
            Turn::Finished => Self::Finished,
            Turn::Failed(failure) => stopped(StopReason::Provider, &failure.message),
            Turn::Truncated => stopped(StopReason::OutputLimit, TRUNCATED),
            Turn::Damaged(cause) => stopped(StopReason::Crash, &format!("damaged: {cause}")),
            Turn::Unfinished if registration.halted => Self::Stopped { reason: StopReason::Operator, failure: None },
            Turn::Unfinished => stopped(StopReason::Crash, "its driver ended before the turn did"),
        }
    }

    pub fn state(&self) -> State {
        match self {
            Self::InFlight => State::InFlight,
            Self::Live => State::Live,
            Self::Finished | Self::Parked(_) => State::Quiescent,
            Self::Stopped { .. } => State::Stopped,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self, Self::InFlight | Self::Live)
    }

    pub fn is_parked(&self) -> bool {
        matches!(self, Self::Parked(_))
    }

    pub fn waits_for_operator(&self) -> bool {
        self.is_parked() && !self.waits_for_provider()
    }

    pub fn waits_for_provider(&self) -> bool {
        matches!(self, Self::Parked(Park::Provider(_)))
    }

    pub fn stop_reason(&self) -> Option<StopReason> {
        match self {
            Self::Stopped { reason, .. } => Some(*reason),
            _ => None,
        }
    }
}

const TRUNCATED: &str = "the reply was cut off at the output limit; send a message that asks for smaller steps";

#[cfg(test)]
mod tests;
