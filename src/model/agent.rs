//! The agent record, as every client sees it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::attention::Signal;
use super::delivery::MergeState;
use super::engine::Payment;
use super::failure::{Cause, Retry};
use super::handle::Handle;
pub use super::held::Held;
use super::name::{AgentId, ContextName, EngineName, ProviderName, TaskId, WorkspaceName};
use super::spend::Usd;
use super::time::Usec;
use super::window;
use super::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    InFlight,
    Live,
    Quiescent,
    Stopped,
}
impl_word!(State);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum StopReason {
    Operator,
    Provider,
    Crash,
    Oom,
    Reboot,
    OutputLimit,
}
impl_word!(StopReason);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub handle: Handle,
    pub id: Option<AgentId>,
    pub name: Option<String>,
    pub title: String,
    pub workspace: WorkspaceName,
    pub parent: Option<Handle>,
    pub directory: Option<PathBuf>,
    /// The checkout that the agent was started from, when it works in a worktree of its own.
    pub project: Option<PathBuf>,
    pub branch: Option<String>,
    pub snapshot: Option<String>,
    /// The state of the agent's Merge or Discard.
    pub merge: Option<MergeState>,
    /// The latest job of that Merge. A Discard has none.
    pub merge_job: Option<Handle>,
    pub task: Option<TaskId>,
    /// The program that conducts the agent. It is absent if litany does.
    pub engine: Option<EngineName>,
    /// Who pays for that program's model calls.
    pub payment: Option<Payment>,
    pub provider: Option<ProviderName>,
    pub model: Option<String>,
    pub created_usec: Usec,
    pub updated_usec: Usec,
    pub state: State,
    pub truncated: bool,
    pub stop_reason: Option<StopReason>,
    pub failure: Option<String>,
    /// Why its model call failed, when `stop_reason` is `provider`.
    pub failure_cause: Option<Cause>,
    /// The failed model call that yog will make again by itself.
    pub retry: Option<Retry>,
    pub damaged: Option<bool>,
    pub held: Option<Held>,
    pub stoppable: bool,
    pub nudgeable: bool,
    pub stop_children: bool,
    /// Whether the agent, or something that it started, is still at work.
    pub busy: bool,
    /// How many of the agent's own jobs have results still to come.
    pub jobs_due: u32,
    /// The agent, this one or a descendant, that cannot go on without the operator.
    pub waits_for: Option<Handle>,
    /// The signals that are raised, the most urgent first.
    pub attention: Vec<Signal>,
    /// The most urgent signal, as a sentence.
    pub why: Option<String>,
    /// The lines in which the check that refused the agent's work reported its failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing_lines: Vec<String>,
    pub last_said: Option<String>,
    pub unit: Option<String>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Whether yog counted some of those tokens itself, because the provider reported none.
    pub tokens_estimated: Option<bool>,
    pub window_tokens: Option<u32>,
    pub window_source: Option<window::Source>,
    /// How much of the window its latest prompt and reply take.
    pub window_used_tokens: Option<u64>,
    /// Whether a summary that the operator asked for is still to be made.
    pub compacting: Option<bool>,
    /// The cost of the agent's own model calls that have a price.
    pub cost_usd: Option<f64>,
    /// The budget of the agent's whole tree.
    pub budget_usd: Option<Usd>,
    pub budget_tokens: Option<u64>,
    pub revoked: Option<bool>,
    /// What it is doing or waiting on, in plain words.
    #[serde(default)]
    pub doing: String,
    /// The commands that let it go on, or settle its work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
    /// Whether it has been woken, and waits for a slot in its fleet.
    pub queued: Option<bool>,
    pub context: Option<ContextName>,
    /// Whether it was started so that its calls are refused in place of being held.
    pub unattended: Option<bool>,
}

impl Agent {
    /// Returns the directory that the operator knows it by: its project, and not its worktree.
    pub fn home(&self) -> Option<&Path> {
        self.project.as_deref().or(self.directory.as_deref())
    }

    pub fn window_percent(&self) -> Option<u64> {
        (self.window_used_tokens? * 100).checked_div(self.window_tokens?.into())
    }
}

/// What Start and Fork return: the agent, and what yog did on the way that the caller should know.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Started {
    #[serde(flatten)]
    pub agent: Agent,
    pub notices: Vec<String>,
    /// The variables that were kept from the agent because they look secret.
    pub withheld: Vec<String>,
    /// The limits that apply to the agent, each in a few words.
    pub limits: Vec<String>,
}

/// What Message returns: the agent, and why it will not read the message yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sent {
    #[serde(flatten)]
    pub agent: Agent,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// What Scan did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scanned {
    pub workspace: WorkspaceName,
    /// Agents that had mail waiting, and now have a driver.
    pub woken: Vec<Handle>,
    /// Stopped children whose parents had not been told.
    pub reported: Vec<Handle>,
    /// Why an agent that needed one of the two did not get it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// What Resume did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resumed {
    pub resumed: Vec<Handle>,
    /// A notice for each agent that could not be resumed.
    pub notices: Vec<String>,
}
