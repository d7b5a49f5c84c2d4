//! A command in a unit of its own: what was asked for, how it ended, and the record that clients see.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::block::Block;
use super::delivery::Delivery;
use super::error::{Error, Result, bail};
use super::facts::Run;
use super::handle::Handle;
use super::name::{ContextName, TaskId};
use super::policy::Confinement;
use super::text::{clip, size};
use super::time::{Usec, span};
use super::word::impl_word;

/// How the last line of a tool's result begins when its job has ended.
const ENDED: &str = "[job ";
/// How that line begins when the job is still running.
pub const RUNNING: &str = "[still running as job ";
/// How it begins when the job is still running on a terminal.
pub const RUNNING_ON_SCREEN: &str = "[the screen of job ";
/// The tool that yog itself calls for a child whose turn would end while a job of its own is due.
pub const AWAIT_JOBS: &str = "await_jobs";
/// The tool that yog puts in place of one that does not exist, once a model keeps calling such. litany asks for no
/// verdict on those, so they could not be held. Its input is the `tool` and the `input` of the model's call.
pub const MISSING_TOOL: &str = "missing_tool";
/// How long Run waits for a result before it returns the handle.
pub const DETACH_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ScreenSize {
    pub rows: NonZeroU16,
    pub columns: NonZeroU16,
}

impl ScreenSize {
    /// Checks a terminal's size. The default is 24 rows by 80 columns.
    pub fn new(rows: Option<u32>, columns: Option<u32>) -> Result<Self> {
        let side =
            |cells: u32| u16::try_from(cells).ok().filter(|cells| (2..=500).contains(cells)).and_then(NonZeroU16::new);
        let (Some(rows), Some(columns)) = (side(rows.unwrap_or(24)), side(columns.unwrap_or(80))) else {
            bail!(InvalidArgs, "a terminal has from 2 to 500 rows, and as many columns");
        };
        Ok(Self { rows, columns })
    }
}

/// What a job runs. It stays the same through restarts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub command: String,
    pub directory: PathBuf,
    pub terminal: Option<ScreenSize>,
    pub capture_bytes: u64,
    #[serde(rename = "errand")]
    pub kind: JobKind,
    /// What the model says that the command is for.
    pub description: Option<String>,
    #[serde(default)]
    pub confinement: Confinement,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<ContextName>,
}

/// What a job is for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Command,
    /// The job stands for a call of one of the file tools, and leaves no row unless it goes wrong.
    FileTool,
    Gate(Box<Delivery>),
    PullRequest(Box<Delivery>),
}

impl Order {
    /// Makes the order for a plain command.
    pub fn new(command: &str, directory: PathBuf, capture_bytes: u64) -> Self {
        Self {
            command: command.to_owned(),
            directory,
            terminal: None,
            capture_bytes,
            kind: JobKind::Command,
            description: None,
            confinement: Confinement::AsConfigured,
            context: None,
        }
    }

    pub fn is_for_tool(&self) -> bool {
        matches!(self.kind, JobKind::FileTool)
    }

    pub fn delivery(&self) -> Option<&Delivery> {
        match &self.kind {
            JobKind::Gate(delivery) | JobKind::PullRequest(delivery) => Some(delivery),
            JobKind::Command | JobKind::FileTool => None,
        }
    }
}

/// Who has yet to learn how an agent's job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Reader {
    /// A tool call is waiting for it.
    Call,
    /// The result goes to the agent's inbox.
    Inbox,
}
impl_word!(Reader);

/// yog's own record of a job.
#[derive(Debug, Clone)]
pub struct Entry {
    pub handle: Handle,
    pub agent: Option<Handle>,
    pub order: Order,
    /// The job's latest run.
    pub run: Run,
    /// The id for the row that records the run's end.
    pub exit_op: Handle,
    /// Who asked for the job to end.
    pub killed_by: Option<String>,
    pub reader: Option<Reader>,
    pub end: Option<End>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum EndReason {
    /// The command ended by itself.
    Exited,
    Killed,
    Oom,
    /// The command could not be started, or its unit was ended from outside.
    Crash,
    Reboot,
}
impl_word!(EndReason);

/// Why a job's exit status is not its command's own. It is stored as its sentence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum JobFailure {
    /// The job's unit was stopped from outside yog. If the machine has rebooted since, the shutdown did that.
    StoppedFromOutside,
    Other(String),
}

/// Stored rows hold these very words, so they never change.
const STOPPED_FROM_OUTSIDE: &str = "its unit was stopped from outside yog, as at a logout or a shutdown";

impl JobFailure {
    pub fn as_str(&self) -> &str {
        match self {
            Self::StoppedFromOutside => STOPPED_FROM_OUTSIDE,
            Self::Other(sentence) => sentence,
        }
    }
}

impl From<String> for JobFailure {
    fn from(sentence: String) -> Self {
        if sentence == STOPPED_FROM_OUTSIDE { Self::StoppedFromOutside } else { Self::Other(sentence) }
    }
}

impl From<JobFailure> for String {
    fn from(failure: JobFailure) -> Self {
        failure.as_str().to_owned()
    }
}

impl std::fmt::Display for JobFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct End {
    pub at: Usec,
    pub exit: i32,
    pub reason: EndReason,
    pub failure: Option<JobFailure>,
    pub notices: Vec<String>,
    pub readings: Readings,
    pub output: Block,
    /// The blob that has all the captured output. It is absent when `output` has all of it.
    pub blob: Option<Handle>,
    /// How much the command wrote, captured or not.
    pub output_bytes: u64,
    pub screen: Option<Screen>,
}

/// What the job's cgroup counted. A reading that the kernel does not offer is absent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    pub wall_usec: Option<u64>,
    pub cpu_usec: Option<u64>,
    pub memory_peak: Option<u64>,
    pub pids_peak: Option<u64>,
    /// How long some process of the job was stalled for want of each resource.
    pub cpu_pressure_usec: Option<u64>,
    pub memory_pressure_usec: Option<u64>,
    pub io_pressure_usec: Option<u64>,
}

impl std::fmt::Display for Readings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let time = |usec| span(Duration::from_micros(usec));
        // A stall is mentioned only if it is long enough to explain a slow job.
        let stall = |usec: Option<u64>, what| {
            usec.filter(|usec| *usec > 1_000_000).map(|usec| format!("{} stalled on {what}", time(usec)))
        };
        let parts = [
            self.wall_usec.map(time),
            self.cpu_usec.map(|usec| format!("{} CPU", time(usec))),
            self.memory_peak.map(|bytes| format!("{} memory", size(bytes))),
            self.pids_peak.map(|peak| format!("{peak} processes")),
            stall(self.cpu_pressure_usec, "CPU"),
            stall(self.memory_pressure_usec, "memory"),
            stall(self.io_pressure_usec, "I/O"),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Running,
    Exited,
}
impl_word!(JobState);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub handle: Handle,
    pub state: JobState,
    pub exit: Option<i32>,
    pub reason: Option<EndReason>,
    pub failure: Option<String>,
    pub notices: Vec<String>,
    /// The command, or its start if it is long.
    pub command: String,
    pub description: Option<String>,
    pub directory: PathBuf,
    pub tty: bool,
    /// Whether it is an agent's job that runs with the operator's own rights.
    pub unconfined: Option<bool>,
    pub agent: Option<Handle>,
    pub task: Option<TaskId>,
    pub context: Option<ContextName>,
    pub unit: String,
    pub started_usec: Usec,
    pub ended_usec: Option<Usec>,
    /// The output, folded if it is long.
    pub output: Option<String>,
    /// How much the command has written. Given as `since`, this makes Poll return only later output.
    pub output_bytes: Option<u64>,
    pub blob: Option<Handle>,
    /// The yog command that follows the job's output, while the job runs.
    pub follow: Option<String>,
    #[serde(flatten)]
    pub readings: Readings,
}

impl Entry {
    /// Returns the job's record without its output, as lists have it.
    pub fn record(&self) -> Job {
        let end = self.end.as_ref();
        Job {
            handle: self.handle,
            state: if end.is_some() { JobState::Exited } else { JobState::Running },
            exit: end.map(|end| end.exit),
            reason: end.map(|end| end.reason),
            failure: end.and_then(|end| end.failure.clone()).map(String::from),
            notices: end.map(|end| end.notices.clone()).unwrap_or_default(),
            command: clip(&self.order.command, 4096).into_owned(),
            description: self.order.description.clone(),
            directory: self.order.directory.clone(),
            tty: self.order.terminal.is_some(),
            unconfined: self.order.confinement.flag(),
            agent: self.agent,
            task: self.order.delivery().and_then(|delivery| delivery.task.clone()),
            context: self.order.context.clone(),
            unit: self.run.unit.clone(),
            started_usec: self.run.started,
            ended_usec: end.map(|end| end.at),
            output: None,
            output_bytes: end.map(|end| end.output_bytes),
            blob: end.and_then(|end| end.blob),
            follow: end.is_none().then(|| format!("yog job attach {}", self.handle)),
            readings: end.map(|end| end.readings).unwrap_or_default(),
        }
    }
}

impl End {
    /// Makes this a failure, because what had to follow the command could not be done.
    pub fn fail(&mut self, cause: Error) {
        self.exit = self.exit.max(1);
        self.failure = Some(JobFailure::Other(cause.message));
    }

    /// Returns why the job failed, and then its notices.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.failure.iter().map(JobFailure::as_str).chain(self.notices.iter().map(String::as_str))
    }

    /// Builds the result that a tool returns or an inbox gets. `output` is the output as the model sees it.
    pub fn blocks(&self, job: Handle, output: Block) -> Block {
        let mut blocks = vec![output];
        blocks.extend(self.remarks().map(|remark| Block::Remark(format!("[{remark}]"))));
        blocks.push(Block::Remark(format!("{ENDED}{job} exited with {}: {}]", self.exit, self.readings)));
        Block::Group(blocks)
    }
}

/// What a terminal shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    pub text: String,
    pub rows: u16,
    pub columns: u16,
    /// The cursor's row and column count from zero.
    pub cursor_row: u16,
    pub cursor_column: u16,
    /// Whether a full-screen program has switched to the alternate screen.
    pub alternate: bool,
}

/// What Screen, Send and Resize return.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobScreen {
    pub handle: Handle,
    pub state: JobState,
    pub exit: Option<i32>,
    #[serde(flatten)]
    pub screen: Screen,
}

/// What Attach returns beside the descriptor.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub handle: Handle,
    pub tty: bool,
    /// For a terminal, the codes that draw its screen. Otherwise the end of the output so far.
    pub snapshot: String,
    /// The size of the output before the snapshot.
    pub omitted_bytes: u64,
}

/// Returns the last line of a tool's result, if that is yog's own line about a job.
pub fn job_line(result: &str) -> Option<&str> {
    state_in_result(result)?;
    result.lines().next_back()
}

/// Returns the state of the job that a tool's result reports on, if it reports on one.
///
/// A transcript keeps a result only as text, so this is the one place that reads the state back from those words.
pub fn state_in_result(result: &str) -> Option<JobState> {
    let line = result.lines().next_back()?;
    if line.starts_with(ENDED) {
        Some(JobState::Exited)
    } else if line.starts_with(RUNNING) || line.starts_with(RUNNING_ON_SCREEN) {
        Some(JobState::Running)
    } else {
        None
    }
}
