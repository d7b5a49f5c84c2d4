//! What a fleet does next, as a pure function of its tasks and their agents.

mod idle;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{Agent, State};
use super::handle::Handle;
use super::name::TaskId;
use super::progress::{Event, Progress, RetryPolicy, Stage, Supervisor};
use super::task::{Column, Fleet, TaskSpec};
use super::time::Usec;

/// All that a fleet goes by.
pub struct Situation<'a> {
    pub fleet: &'a Fleet,
    /// The project's open tasks, the most urgent first.
    pub backlog: Vec<&'a TaskSpec>,
    pub is_open: &'a dyn Fn(&TaskId) -> bool,
    /// Returns a closed task that this one needs, and whose code is not on this machine yet.
    pub lacks_code_of: &'a dyn Fn(&TaskSpec) -> Option<TaskId>,
    /// The tasks that the fleet has taken on.
    pub kept: &'a [KeptTask],
    /// How the agent in [`Fleet::paused_by`] stands, unless it is gone.
    pub paused_by: Option<State>,
    /// Why no agent could be started or make a model call now.
    pub obstacle: Option<String>,
    /// Whether `backlog` is all that there is. One that cannot be fetched may have more tasks than it shows.
    pub is_backlog_current: bool,
    /// Whether a delivery could be pushed, if it has to be. A gate would otherwise only use up its tries.
    pub can_deliver: bool,
    pub retry_policy: RetryPolicy,
    pub most_returns: u32,
    pub now: Usec,
}

#[derive(Debug, Clone)]
pub struct KeptTask {
    pub id: TaskId,
    pub progress: Progress,
    pub worker: Option<Worker>,
}

/// The agent that works on a task.
#[derive(Debug, Clone)]
pub struct Worker {
    pub agent: Handle,
    pub updated: Usec,
    pub activity: Activity,
}

/// What a fleet needs to know of how an agent stands.
#[derive(Debug, Clone, PartialEq)]
pub enum Activity {
    /// Something of its tree runs, or goes on by itself.
    Busy,
    /// It waits for the operator, with a held call or a question, or at a spending limit.
    Parked,
    /// It has been woken, and waits for a slot.
    Queued,
    Finished,
    Failed(Failure),
    /// The operator stopped it, or its conversation is gone. A fleet leaves it alone.
    Stopped,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub why: String,
    pub kind: FailureKind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// Every agent would get it, as with a wrong key or no credit.
    Account,
    /// The reply was cut off at the output limit.
    Truncated,
    Other,
}

impl Activity {
    /// `is_queued` says that some agent of the root's tree waits for a slot.
    pub fn of(agent: &Agent, is_queued: bool) -> Self {
        if is_queued {
            return Self::Queued;
        }
        if agent.busy {
            return Self::Busy;
        }
        if agent.waits_for.is_some() {
            return Self::Parked;
        }
        let kind = match agent.failure_cause {
            Some(cause) if cause.is_about_account() => FailureKind::Account,
            _ if agent.truncated => FailureKind::Truncated,
            _ => FailureKind::Other,
        };
        match &agent.failure {
            Some(why) => Self::Failed(Failure { why: why.clone(), kind }),
            None if agent.state == State::Stopped => Self::Stopped,
            None => Self::Finished,
        }
    }
}

/// A change to what is stored. The fleet plans again after these, before it acts.
#[derive(Debug, Clone, PartialEq)]
pub enum Update {
    Task(TaskId, Event),
    /// The agent of this task got an error that every agent would get.
    Pause {
        task: TaskId,
        agent: Handle,
        failure: String,
    },
    /// The fleet is not paused, and this is what holds it up, if anything does.
    Hold(Option<String>),
    /// The agent of this task gives its slot up, unless it has been woken meanwhile.
    FreeSlot(TaskId, Handle),
    /// The fleet has nothing left to do, for this reason, and was to run only until then.
    End(String),
}

/// An action that a fleet takes for a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    Start,
    /// Drives the agent again from where it failed.
    Nudge(Handle),
    /// Asks the agent to go on in smaller steps.
    Continue(Handle),
    /// Tells the agent why its work was not delivered.
    HandBack {
        agent: Handle,
        why: String,
    },
    Close,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub updates: Vec<Update>,
    /// This is empty if there are any updates.
    pub moves: Vec<(TaskId, Move)>,
    /// How long it is until a retry is due.
    pub wait: Option<Duration>,
    /// Why no task starts. It is absent if there are any updates.
    pub idle: Option<String>,
}

/// What one of a fleet's tasks needs.
#[derive(PartialEq)]
enum Need {
    Nothing,
    /// It takes up a slot, and needs nothing else.
    Slot,
    /// Its agent waits for the operator, and takes up a slot that it could give up.
    Parked,
    /// Its agent waits for the operator, without a slot.
    Aside,
    /// Its agent goes on as soon as it has a slot.
    Queued,
    /// It is tried again after this time.
    Later {
        wait: Duration,
        keeps_slot: bool,
    },
    Update(Update),
    Move(Move),
}

/// Lists the tasks that have exactly this need.
fn tasks_with<'a>(needs: &[(&'a KeptTask, Need)], wanted: &Need) -> Vec<&'a KeptTask> {
    needs.iter().filter(|(_, need)| need == wanted).map(|(task, _)| *task).collect()
}

impl Situation<'_> {
    pub fn plan(&self) -> Plan {
        let needs: Vec<(&KeptTask, Need)> = self.kept.iter().map(|task| (task, self.need(task))).collect();
        let updates = self.updates(&needs);
        if !updates.is_empty() {
            return Plan { updates, ..Plan::default() };
        }
        let free = self.free_slots(&needs);
        // An agent that the operator has answered goes on even while the fleet is held up.
        let queued = tasks_with(&needs, &Need::Queued).into_iter().take(free);
        let mut updates = Vec::from_iter(queued.map(|task| Update::Task(task.id.clone(), Event::GotSlot)));
        updates.extend(self.slots_to_free(&needs));
        if !updates.is_empty() {
            return Plan { updates, ..Plan::default() };
        }
        let mut moves = if self.fleet.why.is_none() { self.fill_slots(&needs, free) } else { Vec::new() };
        let starts = moves.iter().any(|(_, action)| *action == Move::Start);
        if !starts && self.fleet.until_empty && self.is_through(&needs) {
            return Plan { updates: vec![Update::End(self.describe_backlog(&needs))], ..Plan::default() };
        }
        let idle = (!starts).then(|| self.why_idle(&needs, free - moves.len()));
        // The close comes after the starts, which a gate would slow down.
        if let Some(id) = self.next_to_close(&needs) {
            moves.push((id.clone(), Move::Close));
        }
        let waits =
            needs.iter().filter_map(|(_, need)| if let Need::Later { wait, .. } = need { Some(*wait) } else { None });
        Plan { updates, moves, wait: waits.min(), idle }
    }

    fn free_slots(&self, needs: &[(&KeptTask, Need)]) -> usize {
        let has_slot = |need: &Need| matches!(need, Need::Slot | Need::Parked | Need::Later { keeps_slot: true, .. });
        (self.fleet.cap as usize).saturating_sub(needs.iter().filter(|(_, need)| has_slot(need)).count())
    }

    /// Frees the slots of parked agents, as far as `max_waiting` allows, and of those that are left to the operator.
    fn slots_to_free(&self, needs: &[(&KeptTask, Need)]) -> Vec<Update> {
        let aside = tasks_with(needs, &Need::Aside).len();
        let mut tasks = tasks_with(needs, &Need::Parked);
        tasks.truncate((self.fleet.max_waiting as usize).saturating_sub(aside));
        // Work that is left to the operator takes up no slot, so a message must not let its agent run without one.
        for task in tasks_with(needs, &Need::Nothing) {
            let is_at_gate = matches!(task.progress.stage, Stage::Closing | Stage::Landed { .. });
            let has_paused_fleet = task.worker.as_ref().map(|worker| worker.agent) == self.fleet.paused_by;
            if !task.progress.left_slot && !is_at_gate && !has_paused_fleet {
                tasks.push(task);
            }
        }
        let free = |task: &KeptTask| Some(Update::FreeSlot(task.id.clone(), task.worker.as_ref()?.agent));
        tasks.into_iter().filter_map(free).collect()
    }

    fn updates(&self, needs: &[(&KeptTask, Need)]) -> Vec<Update> {
        let mut updates = Vec::new();
        for (_, need) in needs {
            let Need::Update(update) = need else { continue };
            updates.push(update.clone());
            // Only one agent pauses the fleet, so the other tasks are judged again after that.
            if matches!(update, Update::Pause { .. }) {
                return updates;
            }
        }
        // A pause ends when the agent that caused it has got through to its provider, or is gone.
        let is_paused = self.paused_by.is_some_and(|state| state != State::Quiescent);
        if !is_paused && (self.fleet.paused_by.is_some() || self.fleet.why != self.obstacle) {
            updates.push(Update::Hold(self.obstacle.clone()));
        }
        updates
    }

    fn need(&self, task: &KeptTask) -> Need {
        let stage = &task.progress.stage;
        let activity = task.worker.as_ref().map(|worker| &worker.activity);
        let is_active = matches!(activity, Some(Activity::Busy | Activity::Parked | Activity::Queued));
        let is_outdated = task.worker.as_ref().is_some_and(|worker| stage.is_outdated(worker.updated));
        if is_outdated || (is_active && matches!(stage, Stage::Retry { .. })) {
            return Need::Update(Update::Task(task.id.clone(), Event::AgentWentOn));
        }
        if let Some(worker) = task.worker.as_ref().filter(|_| is_active) {
            return match (&worker.activity, task.progress.left_slot) {
                (Activity::Parked, false) => Need::Parked,
                (Activity::Parked, true) => Need::Aside,
                (Activity::Queued, true) => Need::Queued,
                _ => Need::Slot,
            };
        }
        if matches!(stage, Stage::Closing | Stage::Stuck { .. } | Stage::Proposed { .. } | Stage::Landed { .. }) {
            return Need::Nothing;
        }
        if let Some(wait) = self.wait_for_retry(stage) {
            // When only its gate is tried again, it needs no agent.
            return Need::Later { wait, keeps_slot: activity != Some(&Activity::Finished) };
        }
        match &task.worker {
            None => Need::Move(Move::Start),
            Some(Worker { agent, activity: Activity::Failed(failure), .. }) => {
                self.after_failure(task, *agent, failure)
            }
            Some(Worker { agent, activity: Activity::Finished, .. }) => self.after_turn(task, *agent),
            Some(_) => Need::Nothing,
        }
    }

    fn wait_for_retry(&self, stage: &Stage) -> Option<Duration> {
        let Stage::Retry { due, .. } = stage else { return None };
        // A clock that was set back must not make the wait longer than any that the fleet sets.
        Some(due.since(self.now)).filter(|wait| !wait.is_zero() && *wait < self.retry_policy.longest_wait())
    }

    fn after_failure(&self, task: &KeptTask, agent: Handle, failure: &Failure) -> Need {
        if matches!(task.progress.stage, Stage::Retry { .. }) {
            let is_truncated = failure.kind == FailureKind::Truncated;
            return Need::Move(if is_truncated { Move::Continue(agent) } else { Move::Nudge(agent) });
        }
        let (id, why) = (task.id.clone(), failure.why.clone());
        Need::Update(match failure.kind {
            FailureKind::Account if self.fleet.paused_by.is_none_or(|cause| cause == agent) => {
                Update::Pause { task: id, agent, failure: why }
            }
            FailureKind::Account => Update::Task(id, Event::AwaitsAccount { failure: why }),
            FailureKind::Truncated | FailureKind::Other => {
                Update::Task(id, Event::Failed { why, failures: task.progress.failures, policy: self.retry_policy })
            }
        })
    }

    fn after_turn(&self, task: &KeptTask, agent: Handle) -> Need {
        match &task.progress.stage {
            _ if task.progress.supervisor != Supervisor::ClosingFleet => Need::Nothing,
            Stage::Returned { why, .. } if task.progress.returns < self.most_returns => {
                Need::Move(Move::HandBack { agent, why: why.clone() })
            }
            Stage::Returned { .. } => Need::Update(Update::Task(task.id.clone(), Event::ReturnsUsedUp)),
            _ => Need::Move(Move::Close),
        }
    }

    /// Chooses the moves for the free slots. Work that is begun comes before new work.
    fn fill_slots(&self, needs: &[(&KeptTask, Need)], free: usize) -> Vec<(TaskId, Move)> {
        let mut moves = Vec::new();
        for (task, need) in needs {
            if let Need::Move(going_on @ (Move::Nudge(_) | Move::Continue(_) | Move::HandBack { .. })) = need {
                moves.push((task.id.clone(), going_on.clone()));
            }
        }
        // One start at a time, so that each sees the board, the ceiling and the failures as they are then.
        if moves.len() < free
            && let Some(id) = self.next_to_start(needs)
        {
            moves.push((id.clone(), Move::Start));
        }
        moves.truncate(free);
        moves
    }

    fn next_to_start(&self, needs: &[(&KeptTask, Need)]) -> Option<&TaskId> {
        self.first_in_backlog(|spec| self.is_due(spec, needs) && (self.lacks_code_of)(spec).is_none())
    }

    /// Whether the fleet would start a task, given a slot and the code that the task needs.
    fn is_due(&self, spec: &TaskSpec, needs: &[(&KeptTask, Need)]) -> bool {
        let is_ready = spec.column(self.is_open) == Column::Ready && self.fleet.takes(spec);
        let Some((task, need)) = needs.iter().find(|(task, _)| task.id == spec.id) else { return is_ready };
        let is_left_claimed = spec.claimant.is_some() && spec.claimant == task.progress.claimed_as;
        *need == Need::Move(Move::Start) && (is_ready || is_left_claimed)
    }

    /// Picks a finished task unless a gate runs, since each delivery changes what the next is checked against.
    fn next_to_close(&self, needs: &[(&KeptTask, Need)]) -> Option<&TaskId> {
        let finished = tasks_with(needs, &Need::Move(Move::Close));
        if finished.is_empty()
            || !self.can_deliver
            || self.kept.iter().any(|task| task.progress.stage == Stage::Closing)
        {
            return None;
        }
        self.first_in_backlog(|spec| finished.iter().any(|task| task.id == spec.id))
    }

    /// Finds the most urgent wanted task. A parent is passed over until its subtasks have delivered to its branch.
    fn first_in_backlog(&self, is_wanted: impl Fn(&TaskSpec) -> bool) -> Option<&TaskId> {
        let found = self.backlog.iter().find(|spec| is_wanted(spec) && !spec.subtasks.iter().any(self.is_open));
        found.map(|spec| &spec.id)
    }
}

#[cfg(test)]
mod tests;
