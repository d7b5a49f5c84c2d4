//! The rule that turns the facts about an agent into its state.

use super::agent::{Held, State, StopReason};
use super::facts::{Facts, Registration, Summary, Turn};
use super::failure::Retry;
use super::policy::{Cause, JudgedCall};

const TRUNCATED: &str = "the reply was cut off at the output limit; send a message that asks for smaller steps";

/// An agent's state, with what it waits for or why it stopped. Clients see the coarser [`State`].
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
    /// The agent waits until the time that the provider named, and then goes on by itself.
    Provider(Retry),
    /// The agent has been woken, and goes on once its fleet has a free slot.
    Slot,
}

impl Park {
    /// Returns what an agent with no driver is parked on, if anything.
    fn of(registration: &Registration, summary: &Summary) -> Option<Self> {
        if let Some(mark) = &summary.marks.held {
            return Some(Self::on_call(mark.clone(), registration.held.as_ref()));
        }
        if let Some(why) = &registration.over_limit {
            return Some(Self::Budget(why.clone()));
        }
        if let Some(retry) = &registration.retry
            && retry.parked
        {
            return Some(Self::Provider(retry.clone()));
        }
        if summary.marks.out_of_budget {
            return Some(Self::Budget("it reached a budget in its workspace's workflow.yaml".into()));
        }
        None
    }

    /// Completes the conversation's mark on a held call from yog's verdict, if that verdict is on the same call.
    fn on_call(mark: Held, judged: Option<&JudgedCall>) -> Self {
        let Some(judged) = judged.filter(|judged| judged.call == mark.call) else {
            return Self::Held(mark);
        };
        match &judged.cause {
            Cause::Question { question, choices } => {
                Self::Question(Held { reason: question.clone(), choices: choices.clone(), ..mark })
            }
            _ => Self::Held(Held {
                command: Some(judged.shown.clone()),
                omitted_bytes: judged.omitted_bytes,
                class: Some(judged.class),
                approval: judged.approval.clone().into(),
                ..mark
            }),
        }
    }
}

impl Status {
    /// Derives the status from the first of these that applies: a running driver, a damaged row, a wait for a slot,
    /// a driver's early end, a reason to be parked, and how the last turn stands.
    pub fn of(Facts { registration, summary, driven_by_hand }: Facts<'_>) -> Self {
        if registration.run.is_some() || driven_by_hand {
            // A model call that an earlier driver left open does not count.
            let started = registration.run.as_ref().map(|run| run.started).unwrap_or_default();
            let has_open_call = summary.open_call.is_some_and(|at| at >= started);
            return if has_open_call { Self::InFlight } else { Self::Live };
        }
        if let Some(damage) = &registration.damage {
            return Self::Stopped { reason: StopReason::Crash, failure: Some(format!("damaged: {damage}")) };
        }
        if registration.queued {
            return Self::Parked(Park::Slot);
        }
        // An ending is out of date once the conversation has moved on.
        if let Some(ending) = &registration.ending
            && ending.position == summary.position
        {
            return Self::Stopped { reason: ending.reason, failure: ending.failure.clone() };
        }
        if let Some(park) = Park::of(registration, summary) {
            return Self::Parked(park);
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

    /// Whether its turn is under way.
    pub fn is_running_or_parked(&self) -> bool {
        self.is_running() || self.is_parked()
    }

    pub fn waits_for_operator(&self) -> bool {
        self.is_parked() && !self.goes_on_by_itself()
    }

    /// Whether it is parked on something that passes without the operator.
    pub fn goes_on_by_itself(&self) -> bool {
        matches!(self, Self::Parked(Park::Provider(_) | Park::Slot))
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

#[cfg(test)]
mod tests;
