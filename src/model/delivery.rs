//! Delivering a worktree's work: what a gate is to deliver, and what it found.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::handle::Handle;
use super::name::{ContextName, TaskId};
use super::text::{clip, count, one_line};
use super::time::Usec;
use super::word::impl_word;

/// The body of the commit in which the gate saves uncommitted work, on the work's own branch. Later gates know such a
/// commit by these words, so they never change.
pub const BY_THE_GATE: &str = "Committed by yog's gate.";
/// A delivered commit's body is cut to this.
const BODY_BYTES: usize = 64 << 10;
/// A longer line of a commit's body is wrapped. commitlint refuses one, by default.
const LONGEST_LINE: usize = 100;
const WRAP_AT: usize = 72;
/// How many lines of a failed check are shown in attention.
const MOST_FAILING_LINES: usize = 8;

/// What a gate job delivers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delivery {
    pub project: PathBuf,
    /// The task to close. It is absent for Merge of an agent that has no task.
    pub task: Option<TaskId>,
    pub title: String,
    pub agent: Option<Handle>,
    pub worktree: PathBuf,
    pub branch: String,
    pub target: String,
    pub note: Option<String>,
    /// The task's body and the agent's summary, for the commit's message.
    #[serde(default)]
    pub about: Vec<String>,
    /// The project's `gate` commands.
    #[serde(default)]
    pub commands: Vec<String>,
    /// The project's `copy` paths, which are never delivered.
    #[serde(default)]
    pub copied: Vec<PathBuf>,
    /// Whether a fleet asked for the delivery. Empty work then does not count as done.
    pub automatic: bool,
    /// The command that takes the place of the delivery.
    pub pull_request: Option<String>,
}

/// What a gate has let through.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivered {
    /// The commit on the target. A pull request has none.
    pub commit: Option<String>,
    pub target: String,
    pub files: u32,
    pub added_lines: u32,
    pub removed_lines: u32,
    pub deleted_files: u32,
}

impl std::fmt::Display for Delivered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { commit, target, files, added_lines, removed_lines, deleted_files } = self;
        match commit {
            Some(commit) => write!(f, "{commit:.10} on {target}")?,
            None => write!(f, "a pull request for {target}")?,
        }
        write!(f, ": {}, +{added_lines} -{removed_lines}", count(*files, "file"))?;
        if *deleted_files > 0 { write!(f, ", {deleted_files} deleted") } else { Ok(()) }
    }
}

/// One delivery, as Report lists it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeliveryRecord {
    /// The gate.
    pub job: Handle,
    pub at_usec: Usec,
    pub project: PathBuf,
    pub task: Option<TaskId>,
    pub title: String,
    pub source: Option<String>,
    pub agent: Option<Handle>,
    pub context: Option<ContextName>,
    #[serde(flatten)]
    pub delivered: Delivered,
    /// The agent's last reply, or its start.
    pub summary: Option<String>,
    /// The checks that the work passed.
    pub checks: Vec<String>,
    /// What the work does to its own checks.
    pub cautions: Vec<String>,
    /// What the agent's tree had cost by then.
    pub cost_usd: Option<f64>,
}

impl Delivery {
    /// Returns the first line of the delivered commit's message. balls finds a task's commit by the id in it.
    pub fn subject(&self) -> String {
        let title = one_line(&self.title, 200);
        self.task.as_ref().map_or(title.clone(), |task| format!("{title} [{task}]"))
    }

    /// Returns the body of the delivered commit's message, which ends with the messages of the work's own commits.
    pub fn body(&self, commits: &[String]) -> String {
        let subject = self.subject();
        // The commits that an earlier gate made are not the work's own.
        let is_own = |message: &&String| message.lines().next() != Some(&subject) && !message.contains(BY_THE_GATE);
        let commits = commits.iter().filter(is_own);
        let parts = self.note.iter().chain(&self.about).chain(commits).map(|part| part.trim());
        let mut parts: Vec<&str> = parts.filter(|part| !part.is_empty()).collect();
        parts.dedup();
        let body = parts.join("\n\n").replace('\0', "");
        clip(&Vec::from_iter(body.lines().map(wrapped)).join("\n"), BODY_BYTES).into_owned()
    }

    /// Names whose work this is, as in `task bl-1a2b` or `agent K7M2QX`.
    pub fn owner(&self) -> String {
        match (&self.task, self.agent) {
            (Some(task), _) => format!("task {task}"),
            (None, Some(agent)) => format!("agent {agent}"),
            (None, None) => "a worktree".into(),
        }
    }

    /// Returns the command that runs the gate again.
    pub fn command_to_repeat(&self) -> String {
        match (&self.task, self.agent) {
            (Some(task), _) => format!("yog task close {task}"),
            (None, agent) => format!("yog merge {}", agent.as_ref().map_or("AGENT", Handle::as_str)),
        }
    }
}

fn wrapped(line: &str) -> String {
    if line.chars().count() <= LONGEST_LINE {
        return line.to_owned();
    }
    let mut text = String::new();
    let mut column = 0;
    for word in line.split_inclusive(' ') {
        if column > 0 && column + word.trim_end().chars().count() > WRAP_AT {
            text.truncate(text.trim_end().len());
            text.push('\n');
            column = 0;
        }
        text.push_str(word);
        column += word.chars().count();
    }
    text
}

/// Why a gate job delivered nothing. The number is the job's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum RefusalKind {
    /// A check failed, or the work is not fit to deliver.
    Gate = 10,
    Conflict = 11,
    Empty = 12,
    /// A check could not run, or a hook refused the message. The agent cannot fix that.
    Setup = 13,
}

impl RefusalKind {
    pub fn of_status(status: i32) -> Option<Self> {
        [Self::Gate, Self::Conflict, Self::Empty, Self::Setup].into_iter().find(|kind| *kind as i32 == status)
    }

    pub fn because(self, why: impl Into<String>) -> Refusal {
        Refusal { kind: self, why: why.into(), lines: Vec::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(rename = "setback")]
    pub kind: RefusalKind,
    pub why: String,
    /// What the failed check printed about its failure.
    pub lines: Vec<String>,
}

/// What a gate has found so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The checks of the work that passed, each as a verdict names it.
    pub passed: Vec<String>,
    /// What the work does to its own checks, each as the end of a sentence that begins with "the work".
    pub cautions: Vec<String>,
    pub notices: Vec<String>,
    /// The message of the delivered commit, as the hooks left it.
    pub message: String,
}

/// How the checks of a gate ended.
#[derive(Debug, Serialize, Deserialize)]
pub enum Checked {
    /// The tree passed, and may be committed on top of `base`.
    Passed {
        base: String,
        tree: String,
    },
    /// There is no work.
    Nothing,
    /// The target has all of the work, as after a gate that was cut short.
    AlreadyThere,
    Refused(Refusal),
}

/// What has become of a delivery, once its gate or its pull request command has ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Ended {
    Failed {
        why: String,
        kind: Option<RefusalKind>,
        lines: Vec<String>,
        /// Whether the cause is outside the work, so that another try may succeed.
        may_pass: bool,
    },
    /// The gate has passed, and this job runs the pull request command.
    Continued(Handle),
    Proposed,
    Landed,
}

/// What Discard did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Discarded {
    pub summary: String,
    /// The ref that has the work, unless there was none.
    pub saved: Option<String>,
    pub notices: Vec<String>,
}

/// The state of the worktree of an agent without a task, once Merge or Discard was called.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    /// The latest gate or pull request command, or the op of a Discard.
    pub job: Option<Handle>,
    pub at: Usec,
    pub state: MergeState,
    pub why: Option<String>,
    #[serde(default)]
    pub failing_lines: Vec<String>,
}

impl Merge {
    pub fn now(state: MergeState, job: Option<Handle>) -> Self {
        Self { job, at: Usec::now(), state, why: None, failing_lines: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum MergeState {
    Running,
    Failed,
    Proposed,
    Merged,
    Discarded,
}
impl_word!(MergeState);

fn tells_of_failure(line: &str) -> bool {
    const WORDS: [&str; 8] = ["fail", "error", "panicked", "assert", "not ok", "✖", "✗", "not found"];
    let line = line.to_lowercase();
    WORDS.iter().any(|word| line.contains(word))
}

impl Refusal {
    /// Adds the lines of a check's output that tell of a failure, and as many of its last lines as there is room for.
    pub fn with_output(mut self, output: &str) -> Self {
        let lines = output.lines().map(|line| one_line(line, 200)).filter(|line| line.contains(char::is_alphanumeric));
        let mut lines: Vec<(usize, String)> = lines.enumerate().collect();
        lines.sort_by_cached_key(|(at, line)| std::cmp::Reverse((tells_of_failure(line), *at)));
        lines.truncate(MOST_FAILING_LINES);
        lines.sort();
        self.lines = lines.into_iter().map(|(_, line)| line).collect();
        self
    }

    /// Returns the first line that reports a failure, or else the last line.
    pub fn telling_line(&self) -> Option<&String> {
        self.lines.iter().find(|line| tells_of_failure(line)).or(self.lines.last())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_failing_lines_are_those_that_say_so_and_then_the_last() {
        let output = format!("FAILED test_add - assert 1 == 3\n{}====\nexit\n", "a passing line\n".repeat(50));
        let lines = RefusalKind::Gate.because("").with_output(&output).lines;
        assert_eq!(lines.len(), MOST_FAILING_LINES);
        assert_eq!([&lines[0], &lines[7]], ["FAILED test_add - assert 1 == 3", "exit"]);
    }

    #[test]
    fn only_overlong_lines_are_wrapped() {
        let (short, long) = ("word ".repeat(19), "word ".repeat(40));
        assert_eq!(wrapped(&short), short);
        assert!(wrapped(&long).lines().all(|line| line.len() <= WRAP_AT));
        assert_eq!(wrapped(&long).replace('\n', " "), long);
    }
}
