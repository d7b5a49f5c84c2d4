//! The report: all that has happened since some time, and all that waits, on one page.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::{Agent, State};
use super::attention::Signal;
use super::delivery::{DeliveryRecord, MergeState};
use super::doing;
use super::handle::Handle;
use super::name::{ContextName, TaskId};
use super::policy::Judge;
use super::progress::{Stage, Supervisor};
use super::task::{Column, Fleet, Task};
use super::time::Usec;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub since_usec: Usec,
    pub until_usec: Usec,
    pub directory: Option<PathBuf>,
    pub context: Option<ContextName>,
    pub delivered: Vec<DeliveryRecord>,
    pub failed: Vec<Matter>,
    /// What cannot go on without the operator, however long ago that began.
    pub waiting: Vec<Matter>,
    pub at_work: Vec<Matter>,
    /// The agents that came to rest with nothing to deliver, and the tasks that were closed without a gate here.
    pub finished: Vec<Matter>,
    pub not_started: Vec<Matter>,
    pub omitted: Option<Omitted>,
    /// The latest refusals of tool calls, oldest first.
    pub refused: Vec<Refused>,
    pub fleets: Vec<Fleet>,
    #[serde(flatten)]
    pub cost: Cost,
}

/// How many matters each list has lost to the option `per_list`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Omitted {
    pub failed: usize,
    pub waiting: usize,
    pub at_work: usize,
    pub finished: usize,
    pub not_started: usize,
}

/// An agent or a task, and how it stands.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Matter {
    pub agent: Option<Handle>,
    pub task: Option<TaskId>,
    pub project: Option<PathBuf>,
    pub title: String,
    pub why: String,
    /// The held call, what the failed check printed, or the agent's last words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    /// The commands that answer it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refused {
    /// The verdict's row.
    pub id: Handle,
    pub ts_usec: Usec,
    pub agent: Option<Handle>,
    pub task: Option<TaskId>,
    pub judge: Judge,
    /// The command, or the tool's name and its input.
    pub command: String,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    /// The cost of the model calls that have a price.
    pub cost_usd: f64,
    pub calls: u64,
    pub unpriced_calls: u64,
    pub tokens: u64,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd += other.cost_usd;
        self.calls += other.calls;
        self.unpriced_calls += other.unpriced_calls;
        self.tokens += other.tokens;
    }
}

/// How far yog has come with the task that an agent works on.
pub struct TaskStanding<'a> {
    pub stage: &'a Stage,
    pub supervisor: Supervisor,
    pub failing_lines: &'a [String],
}

impl Matter {
    fn of_agent(root: &Agent, why: &str) -> Self {
        let project = root.home().map(Into::into);
        Self {
            agent: Some(root.handle),
            task: root.task.clone(),
            project,
            title: root.title.clone(),
            why: why.into(),
            ..Self::default()
        }
    }

    /// Describes a tree by its agent that waits for the operator.
    fn of_parked(root: &Agent, parked: &Agent) -> Self {
        // Once the signal for its wait has been seen, `why` is about some other signal.
        let why = match (parked.attention.first(), &parked.why) {
            (Some(Signal::Held | Signal::Question | Signal::Budget), Some(why)) => why,
            _ => &parked.doing,
        };
        let lines = match &parked.held {
            Some(held) => [held.lines(parked.handle), held.notes()].concat(),
            None => Vec::new(),
        };
        Self { agent: Some(parked.handle), lines, next: parked.next.clone(), ..Self::of_agent(root, why) }
    }

    fn of_task(task: &Task, why: String) -> Self {
        Self {
            task: Some(task.id.clone()),
            project: Some(task.project.clone()),
            title: task.title.clone(),
            why,
            ..Self::default()
        }
    }
}

/// Keeps the first `most` matters, and returns how many others there were.
fn cut(matters: &mut Vec<Matter>, most: usize) -> usize {
    matters.drain(most.min(matters.len())..).count()
}

impl Report {
    /// Keeps the first `most` of each list of matters, and counts the rest.
    pub fn shorten(&mut self, most: usize) {
        self.shorten_finished(most);
        let omitted = self.omitted.get_or_insert_default();
        omitted.failed += cut(&mut self.failed, most);
        omitted.waiting += cut(&mut self.waiting, most);
        omitted.at_work += cut(&mut self.at_work, most);
        omitted.not_started += cut(&mut self.not_started, most);
    }

    /// Shortens only the list that can hold a whole history, so that this need never be in memory at once.
    pub fn shorten_finished(&mut self, most: usize) {
        self.omitted.get_or_insert_default().finished += cut(&mut self.finished, most);
    }

    /// Adds a root agent. `parked` is the agent of its tree that waits for the operator, and `task` is given while it
    /// works on one.
    pub fn add_agent(&mut self, root: &Agent, parked: Option<&Agent>, task: Option<TaskStanding<'_>>) {
        let matter = Matter { next: root.next.clone(), ..Matter::of_agent(root, &root.doing) };
        match (parked, task) {
            (Some(parked), _) => self.waiting.push(Matter::of_parked(root, parked)),
            _ if root.busy || root.merge == Some(MergeState::Running) => self.at_work.push(matter),
            (None, Some(task)) => self.add_agent_on_task(root, matter, &task),
            (None, None) => self.add_other_agent(root, matter),
        }
    }

    fn add_agent_on_task(&mut self, root: &Agent, matter: Matter, task: &TaskStanding<'_>) {
        let next = if root.state == State::Stopped { root.next.clone() } else { doing::review(root) };
        let stage = task.stage.as_of(root.updated_usec);
        match (stage, task.supervisor) {
            (Stage::Stuck { why, .. }, _) | (Stage::Returned { why, .. }, Supervisor::Operator | Supervisor::Fleet) => {
                self.failed.push(Matter { why: why.clone(), lines: task.failing_lines.to_vec(), next, ..matter });
            }
            (Stage::Working, _) if root.failure.is_some() => self.failed.push(matter),
            (Stage::Working, _) if root.state == State::Stopped => {
                self.waiting.push(Matter { next: vec![format!("yog nudge {}", root.handle)], ..matter });
            }
            (Stage::Working, Supervisor::Operator | Supervisor::Fleet) => {
                self.waiting.push(Matter { lines: Vec::from_iter(root.last_said.clone()), next, ..matter });
            }
            (Stage::Proposed { .. }, _) => self.waiting.push(matter),
            _ => self.at_work.push(Matter { why: stage.why().unwrap_or(matter.why), next: Vec::new(), ..matter }),
        }
    }

    fn add_other_agent(&mut self, root: &Agent, matter: Matter) {
        let is_recent = root.updated_usec >= self.since_usec;
        let needs_operator = root.attention.first().is_some_and(|signal| *signal != Signal::Done);
        let is_settled = root.task.is_some() || root.merge.is_some_and(|state| state != MergeState::Failed);
        if (root.failure.is_some() && !is_settled) || root.merge == Some(MergeState::Failed) {
            if is_recent || needs_operator {
                self.failed.push(Matter { lines: root.failing_lines.clone(), ..matter });
            }
        } else if needs_operator && let Some(why) = root.why.clone() {
            let next = if root.next.is_empty() {
                ["show", "seen"].map(|verb| format!("yog {verb} {}", root.handle)).into()
            } else {
                matter.next
            };
            self.waiting.push(Matter { why, next, ..matter });
        } else if is_recent && !is_settled {
            let lines = Vec::from_iter(root.last_said.clone());
            self.finished.push(Matter { lines, next: doing::review(root), ..matter });
        }
    }

    /// Adds a task that no agent works on, and that has no delivery in the report.
    pub fn add_task(&mut self, task: &Task, stage: &Stage) {
        let id = &task.id;
        let by = task.claimant.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
        match (task.column, stage) {
            (Column::Closed, _) if task.updated_usec.seconds() >= self.since_usec.seconds() => {
                self.finished.push(Matter::of_task(task, format!("was closed{by}")));
            }
            (Column::Closed, _) => {}
            (_, Stage::Stuck { why, .. } | Stage::Returned { why, .. }) => {
                let next = vec![if task.claimant.is_some() {
                    format!("yog task close {id}")
                } else {
                    format!("yog start --task {id}")
                }];
                self.failed.push(Matter { next, ..Matter::of_task(task, why.clone()) });
            }
            (_, Stage::Proposed { .. }) => self.waiting.push(Matter::of_task(task, stage.why().unwrap_or_default())),
            (_, stage) if let Some(why) = stage.why() => self.at_work.push(Matter::of_task(task, why)),
            (Column::Claimed | Column::Gated, _) => self.at_work.push(Matter::of_task(task, format!("is claimed{by}"))),
            (Column::Ready, _) if task.blockers.is_empty() => {
                self.not_started.push(Matter::of_task(task, "is ready".into()))
            }
            (Column::Ready | Column::Blocked, _) => {
                let blockers = Vec::from_iter(task.blockers.iter().map(TaskId::as_str)).join(", ");
                self.not_started.push(Matter::of_task(task, format!("is blocked by {blockers}")));
            }
        }
    }
}
