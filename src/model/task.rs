//! Tasks: what balls keeps of one, how far yog has come with it, and the record that clients see.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::agent::State;
use super::attention::Signal;
use super::handle::Handle;
use super::name::{EngineName, TaskId, WorkspaceName};
use super::progress::{Progress, Supervisor};
use super::spend::Usd;
use super::time::Usec;
use super::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Column {
    Ready,
    Blocked,
    Claimed,
    Gated,
    Closed,
}
impl_word!(Column);

/// A task as balls keeps it.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskSpec {
    pub id: TaskId,
    pub title: String,
    pub body: String,
    pub priority: Option<i64>,
    pub tags: Vec<String>,
    pub parent: Option<TaskId>,
    /// The tasks that must be closed before this one is claimed.
    pub needs: Vec<TaskId>,
    /// The tasks that must be closed before this one is.
    pub subtasks: Vec<TaskId>,
    pub claimant: Option<String>,
    pub created: Usec,
    pub updated: Usec,
    pub closed: bool,
}

impl TaskSpec {
    /// The order of `bl list`: the lowest priority number first and none last, then the oldest.
    pub fn rank(&self) -> (bool, Option<i64>, Usec, &TaskId) {
        (self.priority.is_none(), self.priority, self.created, &self.id)
    }

    pub fn column(&self, is_open: &dyn Fn(&TaskId) -> bool) -> Column {
        match &self.claimant {
            _ if self.closed => Column::Closed,
            Some(_) if self.subtasks.iter().any(is_open) => Column::Gated,
            Some(_) => Column::Claimed,
            None if self.needs.iter().any(is_open) => Column::Blocked,
            None => Column::Ready,
        }
    }

    pub fn goal(&self) -> String {
        format!("{}\n\n{}", self.title, self.body).trim_end().to_owned()
    }
}

/// A root agent's task.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub task: Handle,
    pub id: TaskId,
    pub project: PathBuf,
    pub progress: Progress,
    pub release: Option<Release>,
}

/// Why an agent no longer works on its task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Release {
    /// The task was closed or unclaimed, or the attempt retired, at this time.
    Settled(Usec),
    FailedStart,
    /// Its start failed, and the fleet makes another.
    Retried,
}

/// A task's record. A board has thousands, so what is absent is not even written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub handle: Handle,
    pub project: PathBuf,
    pub title: String,
    /// A board leaves this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    pub column: Column,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<TaskId>,
    /// The open tasks that keep it from being claimed or closed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
    pub updated_usec: Usec,
    pub agents: Vec<Handle>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attention: Vec<Signal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Handle>,
    /// What an action did beside the obvious.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// One root agent's work on a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub agent: Handle,
    pub state: State,
    /// It is absent if the engine is litany.
    pub engine: Option<EngineName>,
    pub model: Option<String>,
    pub branch: Option<String>,
    /// Whether the agent no longer works on the task.
    pub released: bool,
    /// What the agent and its descendants have cost.
    pub cost_usd: Option<f64>,
    pub duration_ms: u64,
    /// Only Get gives this and the two counts of lines, and only while the worktree is there.
    pub files: Option<u32>,
    pub added_lines: Option<u32>,
    pub removed_lines: Option<u32>,
}

/// A fleet's settings from StartFleet, and whether anything holds it up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    pub project: PathBuf,
    pub cap: u32,
    pub auto_close: bool,
    pub workspace: Option<WorkspaceName>,
    pub model: Option<String>,
    /// The budget of each agent's tree.
    pub budget_usd: Option<Usd>,
    /// Without one, each agent gets the project's.
    pub engine: Option<EngineName>,
    /// The agent whose provider error paused the fleet.
    pub paused_by: Option<Handle>,
    /// Why it starts nothing for now.
    pub why: Option<String>,
    /// What the caller of StartFleet should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl Fleet {
    pub fn supervisor(&self) -> Supervisor {
        if self.auto_close { Supervisor::ClosingFleet } else { Supervisor::Fleet }
    }
}
