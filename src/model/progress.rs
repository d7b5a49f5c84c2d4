//! How far yog has come with a task, and the one function by which that changes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::delivery::{Ended, RefusalKind};
use super::handle::Handle;
use super::text::count;
use super::time::Usec;

/// What yog knows of a task that balls does not.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The name under which yog claimed it for its agents.
    pub claimed_as: Option<String>,
    #[serde(rename = "keeper")]
    pub supervisor: Supervisor,
    pub stage: Stage,
    /// How many starts and turns have failed.
    pub failures: u32,
    /// How many deliveries have gone back to the agent.
    pub returns: u32,
    /// The latest gate or pull request command.
    pub job: Option<Handle>,
    /// What the check that failed last printed about that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing_lines: Vec<String>,
    /// Whether its agent has given up its slot in the fleet, and so has to get one before it runs again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub left_slot: bool,
}

/// Who acts when the task's agent comes to rest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Supervisor {
    #[default]
    Operator,
    /// It tries again after a failure, and leaves finished work to the operator.
    Fleet,
    /// It also delivers finished work.
    ClosingFleet,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Working,
    /// It failed, and is tried again at `due`.
    Retry { due: Usec, why: String },
    /// Its gate runs.
    Closing,
    /// Its gate or its merge failed, in a way that the agent can fix.
    Returned { at: Usec, why: String },
    /// Nothing more happens without the operator.
    Stuck { at: Usec, why: String },
    /// It waits for `branch` to be merged.
    Proposed { at: Usec, branch: String },
    /// The work of `branch` is on the target, and balls has yet to close the task.
    Landed { branch: String },
}

impl Stage {
    /// Whether the task has had a failure or a refusal that more work by its agent would supersede.
    fn awaits_agent(&self) -> bool {
        matches!(self, Self::Retry { .. } | Self::Returned { .. } | Self::Stuck { .. })
    }

    /// Whether this stage is a verdict on work that the agent has since added to.
    pub fn is_outdated(&self, agent_updated: Usec) -> bool {
        matches!(self, Self::Returned { at, .. } | Self::Stuck { at, .. } if agent_updated > *at)
    }

    /// Returns the stage that applies now: `Working` if this one is outdated, and otherwise this one.
    pub fn as_of(&self, agent_updated: Usec) -> &Self {
        if self.is_outdated(agent_updated) { &Self::Working } else { self }
    }

    /// Says what the task waits for, unless that is only its agent.
    pub fn why(&self) -> Option<String> {
        match self {
            Self::Working => None,
            Self::Retry { why, .. } => Some(format!("it is tried again shortly: {why}")),
            Self::Closing => Some("its gate is running".into()),
            Self::Returned { why, .. } | Self::Stuck { why, .. } => Some(why.clone()),
            Self::Proposed { branch, .. } => Some(format!("it waits for {branch} to be merged")),
            Self::Landed { .. } => Some("it is delivered, and not yet closed".into()),
        }
    }
}

/// How a fleet spaces and caps its tries.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RetryPolicy {
    pub tries: u32,
    pub first_wait: Duration,
}

impl RetryPolicy {
    /// Each wait is four times the one before, up to the sixth.
    fn wait(self, failures: u32) -> Duration {
        self.first_wait.saturating_mul(4u32.pow(failures.clamp(1, 6) - 1))
    }

    pub fn longest_wait(self) -> Duration {
        self.wait(self.tries)
    }
}

/// Something that has happened to a task.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// yog has claimed it for a new agent.
    Taken {
        claimant: String,
        supervisor: Supervisor,
    },
    /// yog has given back a claim that no agent works under.
    ClaimReturned,
    /// Its agent's first driver could not make a conversation.
    StartFailed {
        why: String,
        policy: RetryPolicy,
    },
    /// A fleet's Start was refused, and the fleet keeps the task in order to try again.
    Adopted(Supervisor),
    /// Another machine claimed it while a fleet was about to.
    LostRace,
    /// Its agent's turn failed, or an action of its fleet did. `failures` is the count from before that.
    Failed {
        why: String,
        failures: u32,
        policy: RetryPolicy,
    },
    /// Its agent got an error that every agent would get, and the fleet has paused.
    PausedFleet {
        failure: String,
    },
    /// Its agent got such an error too, and goes on as soon as the pause ends.
    AwaitsAccount {
        failure: String,
    },
    /// Its agent works again, so what was judged of it is out of date.
    AgentWentOn,
    /// Its agent waits for the operator, and another may run meanwhile.
    LeftSlot,
    GotSlot,
    GateStarted(Handle),
    /// `is_automatic` says that a fleet asked for the delivery.
    GateEnded {
        ended: Ended,
        branch: String,
        is_automatic: bool,
        policy: RetryPolicy,
    },
    /// This job has ended, and its exit hook was cut short before the verdict.
    GateVanished(Option<Handle>),
    /// The fleet has told the agent why its work was not delivered.
    HandedBack,
    ReturnsUsedUp,
    /// `gets_new_tries` says that no agent is on it, or only the one that paused the fleet.
    FleetStarted {
        supervisor: Supervisor,
        gets_new_tries: bool,
    },
    /// `paused_fleet` says that its agent is the one that paused the fleet.
    FleetStopped {
        paused_fleet: bool,
    },
    /// It is closed or unclaimed, so yog's part in it is over.
    Settled,
}

impl Progress {
    /// Stands for stored progress that cannot be read. No fleet acts on it, and no work of an agent outdates it.
    pub fn damaged(cause: &str) -> Self {
        let why = format!("it is damaged: {cause}; close it or unclaim it");
        Self { stage: Stage::Stuck { at: Usec(i64::MAX), why }, ..Self::default() }
    }

    pub fn apply(&mut self, event: Event, now: Usec) {
        let stuck = |why: String| Stage::Stuck { at: now, why };
        match event {
            Event::Taken { claimant, supervisor } => {
                self.claimed_as = Some(claimant);
                self.supervisor = supervisor;
                self.stage = Stage::Working;
                self.left_slot = false;
            }
            Event::ClaimReturned => self.claimed_as = None,
            Event::StartFailed { why, policy } if self.supervisor != Supervisor::Operator => {
                self.fail(why, policy, now)
            }
            Event::Adopted(supervisor) => self.supervisor = supervisor,
            Event::LostRace if self.claimed_as.is_none() => *self = Self::default(),
            // A failure may have been counted where it arose, and a gate that runs gives its own verdict.
            Event::Failed { why, failures, policy } if failures == self.failures && self.stage != Stage::Closing => {
                self.fail(why, policy, now);
            }
            Event::PausedFleet { failure } => {
                let until = "until this agent goes on, or `yog fleet start` is run again";
                self.stage = stuck(format!("the fleet is paused {until}: {failure}"));
            }
            Event::AwaitsAccount { failure } => self.stage = Stage::Retry { due: now, why: failure },
            // The operator may have started a gate since the fleet looked.
            Event::AgentWentOn if self.stage.awaits_agent() => self.stage = Stage::Working,
            Event::LeftSlot => self.left_slot = true,
            Event::GotSlot => self.left_slot = false,
            Event::GateStarted(job) => {
                self.stage = Stage::Closing;
                self.job = Some(job);
                self.failing_lines.clear();
            }
            Event::GateEnded { ended, branch, is_automatic, policy } => {
                self.after_gate(ended, branch, is_automatic.then_some(policy), now);
            }
            Event::GateVanished(job) if self.stage == Stage::Closing && self.job == job => {
                self.stage = stuck("its gate ended without a verdict; close it again".into());
            }
            Event::HandedBack => {
                self.returns += 1;
                self.apply(Event::AgentWentOn, now);
            }
            Event::ReturnsUsedUp if let Stage::Returned { why, .. } = &self.stage => {
                let times = count(self.returns, "time");
                self.stage = stuck(format!("the fleet gave up after sending it back {times}: {why}"));
            }
            Event::FleetStarted { supervisor, gets_new_tries } => {
                self.supervisor = supervisor;
                if gets_new_tries && matches!(self.stage, Stage::Stuck { .. }) {
                    self.stage = Stage::Retry { due: now, why: "the fleet was started again".into() };
                    self.failures = 0;
                }
            }
            Event::FleetStopped { paused_fleet } => self.leave_fleet(paused_fleet),
            Event::Settled => *self = Self::default(),
            Event::StartFailed { .. }
            | Event::LostRace
            | Event::Failed { .. }
            | Event::AgentWentOn
            | Event::GateVanished(_)
            | Event::ReturnsUsedUp => {}
        }
    }

    fn fail(&mut self, why: String, policy: RetryPolicy, now: Usec) {
        self.failures += 1;
        self.stage = if self.failures >= policy.tries {
            Stage::Stuck { at: now, why: format!("the fleet gave up after {}: {why}", count(self.failures, "failure")) }
        } else {
            Stage::Retry { due: now.after(policy.wait(self.failures)), why }
        };
    }

    /// Moves the task on after its gate. `retries` is given if a fleet would run the gate again.
    fn after_gate(&mut self, ended: Ended, branch: String, retries: Option<RetryPolicy>, at: Usec) {
        match ended {
            Ended::Failed { why, kind, lines, may_pass } => {
                self.failing_lines = lines;
                match (kind, retries) {
                    (Some(RefusalKind::Gate | RefusalKind::Conflict), _) => self.stage = Stage::Returned { at, why },
                    (None, Some(policy)) if may_pass => self.fail(why, policy, at),
                    (Some(RefusalKind::Empty | RefusalKind::Setup) | None, _) => self.stage = Stage::Stuck { at, why },
                }
            }
            Ended::Continued(next) => self.job = Some(next),
            Ended::Proposed => self.stage = Stage::Proposed { at, branch },
            Ended::Landed => self.stage = Stage::Landed { branch },
        }
    }

    /// Hands the task to the operator, without the stages that only make sense in a fleet.
    fn leave_fleet(&mut self, paused_fleet: bool) {
        self.supervisor = Supervisor::Operator;
        self.failures = 0;
        self.returns = 0;
        self.left_slot = false;
        let is_about_fleet = match self.stage {
            Stage::Retry { .. } => true,
            Stage::Stuck { .. } => paused_fleet,
            _ => false,
        };
        if is_about_fleet || self.claimed_as.is_none() {
            self.stage = Stage::Working;
        }
    }
}

#[cfg(test)]
mod tests;
