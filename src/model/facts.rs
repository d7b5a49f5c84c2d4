//! What is known about an agent: what yog wrote down, and what its conversation shows.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::{Held, StopReason};
use super::attention::Signal;
use super::delivery::Merge;
use super::engine::Program;
use super::error::{Result, bail};
use super::failure::{Failure, Retry};
use super::handle::Handle;
use super::name::{AgentId, ContextName, RoleName, WorkspaceName};
use super::policy::JudgedCall;
use super::progress::Supervisor;
use super::provider::{Effort, ModelChoice};
use super::spend::Budget;
use super::task::Assignment;
use super::time::Usec;
use super::usage::Usage;
use super::window::{self, Fill, Window};

/// yog's own record of an agent.
#[derive(Debug, Clone)]
pub struct Registration {
    pub handle: Handle,
    pub workspace: WorkspaceName,
    /// The id of the agent's conversation. It is absent until the first driver has made that, a moment after Start.
    pub id: Option<AgentId>,
    pub name: Option<String>,
    pub parent: Option<Handle>,
    pub root: Handle,
    pub created: Usec,
    /// How the root was started. It is absent for an agent that another program made.
    pub setup: Option<Setup>,
    /// The stop mark: while it is set, nothing but the operator wakes the agent.
    pub halted: bool,
    pub ending: Option<Ending>,
    pub run: Option<Run>,
    /// How many of the agent's jobs have results still to come. One with a terminal is left open on purpose, and does
    /// not count.
    pub jobs_due: u32,
    /// One of its jobs whose result is still to come: one that is due, if there is any.
    pub job: Option<OwnJob>,
    /// Whether it has been woken, and waits for a slot in its fleet.
    pub queued: bool,
    /// Whether a message is being delivered, whose sender will launch a driver.
    pub mail_in_transit: bool,
    /// The call that waits for the operator.
    pub held: Option<JudgedCall>,
    /// The spending limit that the agent is parked on, as a sentence.
    pub over_limit: Option<String>,
    pub retry: Option<Retry>,
    pub fill: Option<Fill>,
    /// What the summary that the operator asked for is to keep. It is empty if they did not say.
    pub compact: Option<String>,
    pub revoked: bool,
    /// The monitor's latest verdict that the agent has diverged.
    pub diverged: Option<Flag>,
    /// The cost of the agent's own model calls that have a price.
    pub cost_usd: Option<f64>,
    /// The budget of the agent's whole tree.
    pub budget: Budget,
    /// The task that the agent's tree is assigned to.
    pub assignment: Option<Assignment>,
    /// What the work of a root agent in a worktree does to the checks that will judge it.
    pub cautions: Vec<String>,
    pub merge: Option<Merge>,
    pub flag: Option<Flag>,
    /// Why the turn of this root's tree looks like a runaway.
    pub runaway: Option<Flag>,
    /// For each signal, the evidence that the operator has acknowledged.
    pub seen: BTreeMap<Signal, String>,
    /// What is wrong with its row, if a column cannot be decoded. That column's field then holds its default.
    pub damage: Option<String>,
}

impl Registration {
    /// Refuses to let a damaged agent work, since what it has lost may be a budget, a hold or a revocation.
    pub fn require_sound(&self) -> Result<()> {
        let Some(damage) = &self.damage else { return Ok(()) };
        bail!(Refused, "agent {0} is damaged and cannot run: {damage}; `yog delete {0}` removes it", self.handle)
    }

    /// Where its tree works. Returns `None` for an agent that another program made.
    pub fn place(&self) -> Option<&Place> {
        self.setup.as_ref().map(|setup| &setup.place)
    }

    /// Returns the program that conducts the agent, unless litany does.
    pub fn program(&self) -> Option<&Program> {
        self.setup.as_ref()?.program.as_ref()
    }

    pub fn context(&self) -> Option<&ContextName> {
        self.setup.as_ref()?.context.as_ref()
    }

    /// Returns the agent's task, if a fleet has that and the agent still works on it.
    pub fn fleets_task(&self) -> Option<&Assignment> {
        self.assignment
            .as_ref()
            .filter(|task| task.release.is_none() && task.progress.supervisor != Supervisor::Operator)
    }

    /// Whether its tree has given up its slot in a fleet, so that none of it may run for now.
    pub fn lacks_slot(&self) -> bool {
        self.fleets_task().is_some_and(|task| task.progress.left_slot)
    }

    /// Refuses a verb that only litany can do.
    pub fn require_litany(&self, verb: &str) -> Result<()> {
        let Some(Program { engine, .. }) = self.program() else { return Ok(()) };
        bail!(Refused, "agent {} has the engine {engine}, and `yog {verb}` works only with litany", self.handle)
    }

    /// Returns the window of the agent's model, as of its latest model call.
    pub fn window(&self) -> Window {
        self.fill.map_or(window::ASSUMED, |fill| fill.window)
    }
}

/// What Start settled for an agent and all its descendants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    pub title: String,
    pub place: Place,
    pub model: ModelChoice,
    /// Whether `model` was asked for by name, and so outranks the workspace's roles.
    pub model_pinned: bool,
    /// The effort that was asked for at the start, which outranks the roles' too.
    pub effort: Option<Effort>,
    /// It is absent if the engine is litany.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Program>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<ContextName>,
    /// Whether a call that would be held is refused instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct OwnJob {
    pub handle: Handle,
    /// The start of its command.
    pub command: String,
}

/// The role that an agent plays and the config that it began from, as its branch showed them at one commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoleOrigin {
    pub role: RoleName,
    pub config_commit: String,
    pub as_of_commit: String,
}

/// Where an agent works.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Place {
    pub directory: PathBuf,
    /// The top of the git work tree that holds `directory`, or `directory` itself outside git.
    pub checkout: PathBuf,
    /// The checkout that the operator named. It differs from `checkout` when yog made a worktree.
    pub project: PathBuf,
    pub branch: Option<String>,
    /// The git tree that the checkout held at the start.
    pub base: Option<String>,
    /// The ref that keeps the uncommitted work found at the start.
    pub snapshot: Option<String>,
    /// The commit that a worktree without a task began at.
    pub start: Option<String>,
    /// The branch that the work in a worktree without a task is for.
    pub target: Option<String>,
}

impl Place {
    /// Makes the place for a directory that is its own project.
    pub fn at(directory: PathBuf) -> Self {
        let checkout = directory.clone();
        let project = directory.clone();
        Self { directory, checkout, project, branch: None, base: None, snapshot: None, start: None, target: None }
    }

    pub fn is_worktree(&self) -> bool {
        self.project != self.checkout
    }
}

/// What a tree of agents may write. It is fixed before their first command, and nothing they do moves it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Confines {
    pub directory: PathBuf,
    /// The project whose `yog allow` paths and answers apply.
    pub project: PathBuf,
    pub git: Option<GitFolders>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GitFolders {
    pub top: PathBuf,
    /// The work tree's own git folder. It differs from `common` in a linked worktree.
    pub own: PathBuf,
    pub common: PathBuf,
    pub branch: Option<String>,
}

impl GitFolders {
    /// Returns the folder in which the jobs of a linked worktree keep their own stash. It is laid out like the common
    /// folder.
    pub fn private_refs(&self) -> PathBuf {
        self.own.join("yog-private")
    }
}

/// A driver's or a job's unit, from just before it starts. An agent has at most one driver.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub unit: String,
    pub started: Usec,
    pub boot: String,
}

/// Why a driver ended early, when the conversation cannot say.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: StopReason,
    pub failure: Option<String>,
    /// How far the conversation had come. The ending no longer applies once the conversation moves on.
    pub position: Position,
    pub at: Usec,
    /// The boot's id, if a signal from outside ended the driver, as at a shutdown. In a later boot, the reason is the
    /// reboot.
    pub boot: Option<String>,
}

impl Ending {
    /// Whether a reboot, a logout or `systemctl stop` ended the driver. Nothing is woken then, since that would undo
    /// the stop.
    pub fn is_from_outside(&self) -> bool {
        self.reason == StopReason::Reboot || self.boot.is_some()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub reason: String,
    pub at: Usec,
}

/// How far a conversation has come: its last model call and its last transcript entry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub step: u32,
    pub entry: u32,
}

/// What an agent's conversation shows of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub title: String,
    pub model: Option<String>,
    pub updated: Usec,
    pub position: Position,
    pub turn: Turn,
    /// When the last model call, which has no result yet, last made progress.
    pub open_call: Option<Usec>,
    /// The first tool call of the last reply that has no result yet.
    pub open_tool: Option<OpenTool>,
    pub last_said: Option<String>,
    pub usage: Usage,
    pub mail: Option<Mail>,
    pub marks: Marks,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenTool {
    pub tool: String,
    /// What the call is about, on one line.
    pub brief: String,
}

/// How the last turn stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Turn {
    #[default]
    Unfinished,
    Finished,
    Failed(Failure),
    Truncated,
    /// The files cannot be read.
    Damaged(String),
}

/// Messages that wait in the inbox.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    pub count: u32,
    pub newest: Usec,
}

/// litany's marks. Those that are strings hold the id of the git object that the mark points at.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub held: Option<Held>,
    pub cwd: Option<PathBuf>,
    pub notify: Option<String>,
    pub conflicted: Option<String>,
    pub out_of_budget: bool,
}

/// Everything that an agent's record is derived from.
#[derive(Debug, Clone, Copy)]
pub struct Facts<'a> {
    pub registration: &'a Registration,
    pub summary: &'a Summary,
    /// Whether a driver that yog did not start holds the agent's lock.
    pub driven_by_hand: bool,
}
