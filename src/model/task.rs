//! Tasks: what balls keeps of one, how far yog has come with it, and the record that clients see.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::agent::State;
use super::attention::Signal;
use super::delivery::Delivered;
use super::error::{Result, bail};
use super::handle::Handle;
use super::import::Mark;
use super::limits::{WORD_BYTES, require_text};
use super::name::{ContextName, EngineName, TaskId, WorkspaceName};
use super::progress::{Progress, Supervisor};
use super::spend::Usd;
use super::text::{head, quoted, shell_word};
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

/// What stands between a task's body and each note that is added to it.
pub const BEFORE_NOTE: &str = "\n\n---\n\n";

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
    /// The URL of what it was imported from.
    pub source: Option<String>,
    pub imported: Option<Box<Mark>>,
    /// The commit that has a closed task's work, if yog delivered that.
    pub commit: Option<String>,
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
        let mut text = format!("{}\n\n{}", self.title, self.body).trim_end().to_owned();
        if let Some(source) = &self.source {
            text += &format!("\n\nIts source: {source}");
        }
        text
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
    /// The URL of what it was imported from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// What a closed task's gate let through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivered: Option<Box<Delivered>>,
    /// How many tasks its column has, if a board has only the first of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column_tasks: Option<u32>,
    /// What an action did beside the obvious.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl Task {
    /// Lists the attempts that have not been released, oldest first.
    pub fn live_attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| !attempt.released)
    }

    /// Says what the task waits for, what it has delivered, or what its only agent is doing.
    pub fn remark(&self) -> Option<String> {
        let doing = match Vec::from_iter(self.live_attempts())[..] {
            [one] => Some(format!("{} {}", one.name.as_deref().unwrap_or("it"), one.doing)),
            _ => None,
        };
        self.why.clone().or(self.delivered.as_ref().map(ToString::to_string)).or(doing)
    }
}

/// One root agent's work on a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub agent: Handle,
    pub name: Option<String>,
    pub state: State,
    /// What it is doing or waiting on, in plain words.
    #[serde(default)]
    pub doing: String,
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
    /// It starts only the tasks that have one of these tags, if there are any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The budget of all its agents together.
    pub total_budget_usd: Option<Usd>,
    /// What its agents have spent since it was last started. Only Fleets and Report give this.
    pub spent_usd: Option<Usd>,
    /// Whether it stops once it has nothing left to do.
    #[serde(default)]
    pub until_empty: bool,
    /// Whether its agents' held calls and questions are refused.
    #[serde(default)]
    pub unattended: bool,
    /// How many agents may wait for the operator without taking up a slot.
    #[serde(default = "Fleet::usual_max_waiting")]
    pub max_waiting: u32,
    pub context: Option<ContextName>,
    /// The agent whose provider error paused the fleet.
    pub paused_by: Option<Handle>,
    /// What holds it up, if it can start nothing whatever tasks it has.
    pub why: Option<String>,
    /// Why it starts nothing for now, be that a hold, its cap or its backlog.
    pub idle: Option<String>,
    /// The limits that apply to it, each in a few words. Only StartFleet gives these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<String>,
    /// What the caller of StartFleet should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl Fleet {
    pub fn usual_max_waiting() -> u32 {
        16
    }

    /// Whether the task has one of the fleet's tags, in any letter case, or the fleet has none.
    pub fn takes(&self, task: &TaskSpec) -> bool {
        let is_wanted = |tag: &String| self.tags.iter().any(|own| own.to_lowercase() == tag.to_lowercase());
        self.tags.is_empty() || task.tags.iter().any(is_wanted)
    }

    /// Returns the command that starts this fleet again as it is, with another total budget.
    pub fn command_for_new_total(&self) -> String {
        let project = shell_word(&self.project.to_string_lossy());
        let mut command = format!("yog fleet start -C {project} --cap {}", self.cap);
        let switches =
            [("auto-close", self.auto_close), ("until-empty", self.until_empty), ("unattended", self.unattended)];
        for (name, is_on) in switches {
            if is_on {
                command += &format!(" --{name}");
            }
        }
        let values = [
            ("engine", self.engine.as_ref().map(ToString::to_string)),
            ("model", self.model.clone()),
            ("workspace", self.workspace.as_ref().map(ToString::to_string)),
            ("budget", self.budget_usd.map(|usd| usd.0.to_string())),
            ("max-waiting", (self.max_waiting != Self::usual_max_waiting()).then(|| self.max_waiting.to_string())),
        ];
        for (name, value) in values {
            if let Some(value) = value {
                command += &format!(" --{name} {}", shell_word(&value));
            }
        }
        for tag in &self.tags {
            command += &format!(" --tag {}", shell_word(tag));
        }
        command + " --total-budget USD"
    }

    pub fn supervisor(&self) -> Supervisor {
        if self.auto_close { Supervisor::ClosingFleet } else { Supervisor::Fleet }
    }
}

/// Refuses what balls would not take as a tag.
pub fn require_tag(tag: &str) -> Result<()> {
    require_text("tag", tag, WORD_BYTES)?;
    if tag.contains(|c: char| c.is_whitespace() || c.is_control() || c == ',') {
        bail!(
            InvalidArgs,
            "{} is not a tag, since a tag has no white space and no comma; write it as {}",
            quoted(tag),
            as_tag(tag)
        );
    }
    Ok(())
}

/// Makes a tag of a label or a heading, such as `good-first-issue` of `Good first issue`.
pub fn as_tag(words: &str) -> String {
    let words = words.split(|c: char| c.is_whitespace() || c.is_control() || c == ',').filter(|word| !word.is_empty());
    head(&Vec::from_iter(words).join("-").to_lowercase().replace(":-", ":"), WORD_BYTES).to_owned()
}
