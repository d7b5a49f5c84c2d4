//! Makes a [`Summary`] of an agent's files, and reads again only what has changed.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::calls::HeldMark;
use super::repo::{MarkIds, Repo};
use super::response::{self, Outcome, Response};
use super::transcript::Source;
use super::{Layout, inbox, packing, steps_file};
use crate::config::Workspace;
use crate::model::agent::Held;
use crate::model::error::{Doing, Result};
use crate::model::facts::{Marks, Summary, Turn};
use crate::model::name::AgentId;
use crate::model::text::{one_line, title};
use crate::model::time::Usec;
use crate::model::transcript::{Part, PartKind};
use crate::model::usage::Usage;

/// File times move in ticks. A file changed less than this ago can change again and keep its time.
const CLOCK_TICK: Duration = Duration::from_millis(12);

/// A summary, with what it takes to tell whether it is still true.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub summary: Summary,
    /// Absent when the files cannot be trusted to look different after a change.
    stamp: Option<Stamp>,
    earlier: Earlier,
}

/// The steps before the last, which never change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Earlier {
    usage: Usage,
    /// How many they are. A workspace that is being copied in gets its steps in any order.
    count: usize,
}

/// What a conversation's steps come to. A [packed](super::packing) one has this stored.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    earlier: Earlier,
    /// The number of the last step. The other fields are that step's.
    last: u32,
    usage: Usage,
    outcome: Outcome,
    answered: Usec,
    is_open: bool,
}

impl Tally {
    pub(super) fn of_folder(workspace: &Workspace, agent: &AgentId) -> Self {
        Self::of_steps(workspace, agent, &workspace.step_numbers(agent), None)
    }

    /// Reads only the steps that `previous` has not counted.
    fn of_steps(workspace: &Workspace, agent: &AgentId, steps: &[u32], previous: Option<&Reading>) -> Self {
        let last = steps.last().copied().unwrap_or(0);
        let (counted, mut usage) = previous
            .filter(|known| known.earlier.count == steps.partition_point(|step| *step < known.summary.position.step))
            .filter(|known| known.summary.position.step <= last)
            .map_or_else(Default::default, |known| (known.summary.position.step, known.earlier.usage));
        for step in steps.iter().filter(|step| (counted..last).contains(step)) {
            usage += Response::of_step(&workspace.step(agent, *step)).usage;
        }
        let earlier = Earlier { usage, count: steps.len().saturating_sub(1) };
        let folder = workspace.step(agent, last);
        let answered = modified(&folder.join(response::FILE));
        let Response { usage, outcome, .. } = Response::of_step(&folder);
        Self { earlier, last, usage, outcome, answered, is_open: folder.join(response::STAGING).exists() }
    }

    /// Returns `None` unless the conversation is packed.
    fn of_file(workspace: &Workspace, agent: &AgentId) -> Result<Option<Self>> {
        let file = workspace.packed_steps(agent);
        match steps_file::tally(&file) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|cause| packing::damaged(&file, &cause)),
        }
    }
}

/// What shows that an agent's files have changed. Making one opens no folder, so it raises no inotify event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Stamp {
    tip: String,
    marks: Option<Box<MarkIds>>,
    /// The times of the inbox, the steps folder, the last step's response and that step's folder.
    modified: [Usec; 4],
}

/// Reads the agents of one workspace. Its marks are listed once, so it serves for one pass.
pub struct Reader {
    workspace: Workspace,
    opened: Result<(Repo, HashMap<AgentId, MarkIds>)>,
}

impl Reader {
    pub fn new(workspace: Workspace) -> Self {
        let opened = Repo::open(&workspace).and_then(|repo| repo.marks().map(|marks| (repo, marks)));
        Self { workspace, opened }
    }

    /// Returns `None` if the agent is gone. An agent that cannot be read is damaged, which is no error.
    pub fn read(&self, agent: &AgentId, previous: Option<&Reading>) -> Option<Reading> {
        self.try_read(agent, previous).unwrap_or_else(|cause| {
            let known = previous.map(|reading| reading.summary.clone()).unwrap_or_default();
            let summary = Summary { turn: Turn::Damaged(cause.message), position: Default::default(), ..known };
            self.workspace.exists().then(|| Reading { summary, ..Reading::default() })
        })
    }

    fn try_read(&self, agent: &AgentId, previous: Option<&Reading>) -> Result<Option<Reading>> {
        let (repo, marks) = self.opened.as_ref().map_err(Clone::clone)?;
        let Some(tip) = repo.tip(agent)? else { return Ok(None) };
        let marks = marks.get(agent);
        let stamp_at = |step: u32| {
            let folder = self.workspace.step(agent, step);
            let files = [self.workspace.inbox(agent), self.workspace.steps(agent), folder.join(response::FILE), folder];
            Stamp {
                tip: tip.to_string(),
                marks: marks.cloned().map(Box::new),
                modified: files.map(|file| modified(&file)),
            }
        };
        if let Some(same) = previous.filter(|known| known.stamp == Some(stamp_at(known.summary.position.step))) {
            return Ok(Some(same.clone()));
        }

        let listed = Usec::now();
        let steps = self.workspace.step_numbers(agent);
        let stamp = stamp_at(steps.last().copied().unwrap_or(0));
        let mut summary = conversation(repo, tip)?;
        let in_folder = Tally::of_steps(&self.workspace, agent, &steps, previous);
        // The file is looked for last, since the folder may have been packed while it was read.
        let tally = match Tally::of_file(&self.workspace, agent)? {
            Some(packed) => packed,
            // It may as well have been unpacked.
            None if steps.is_empty() => Tally::of_folder(&self.workspace, agent),
            None => in_folder,
        };
        summary.turn = match tally.outcome {
            Outcome::Open => Turn::Unfinished,
            Outcome::Failed(cause) => Turn::Failed(cause),
            Outcome::Truncated => Turn::Truncated,
            Outcome::Complete => summary.turn,
        };
        summary.position.step = tally.last;
        summary.updated = summary.updated.max(tally.answered);
        summary.open_call = tally.is_open.then_some(tally.answered);
        summary.usage = tally.earlier.usage;
        summary.usage += tally.usage;
        summary.marks = read_marks(repo, agent, tip, marks.cloned().unwrap_or_default())?;
        // The inbox is read last. Opening it raises an event, so after a later failure the agent would be read again
        // for ever.
        summary.mail = inbox::waiting(&self.workspace, agent);
        let settled = stamp.modified.iter().all(|at| is_settled(*at, listed));
        Ok(Some(Reading { summary, stamp: settled.then_some(stamp), earlier: tally.earlier }))
    }
}

/// The part of a summary that is in git.
fn conversation(repo: &Repo, tip: ObjectId) -> Result<Summary> {
    let committed =
        repo.0.find_commit(tip).and_then(|commit| commit.time()).doing(format_args!("read commit {tip}"))?;
    let tree = repo.tree(tip)?;
    let entries = repo.entries_of(&tree)?;
    let mut summary = Summary {
        title: title(&repo.file(&tree, "goal.md")?.unwrap_or_default()),
        updated: Usec(committed.seconds.saturating_mul(1_000_000)),
        ..Summary::default()
    };
    summary.position.entry = entries.last().map_or(0, |entry| entry.number);
    let replies = entries.iter().rev().filter(|entry| matches!(entry.source, Source::Model(_)));
    let results = entries.iter().rev().take_while(|entry| entry.source == Source::Tool).count();
    // Only the latest replies are searched. A model may only call tools for a long time, and what it said before is out
    // of date.
    for entry in replies.take(20) {
        let parts = repo.try_parts(entry)?;
        summary.model = summary.model.or_else(|| parts.first()?.from.clone());
        if entry.number + results as u32 == summary.position.entry {
            summary.open_tool =
                parts.iter().filter(|part| part.kind == PartKind::ToolCall).nth(results).and_then(Part::as_open_tool);
        }
        if entry.number == summary.position.entry && parts.iter().all(|part| part.kind != PartKind::ToolCall) {
            summary.turn = Turn::Finished;
        }
        if let Some(said) = parts.iter().rfind(|part| part.kind == PartKind::Text && !part.text.trim().is_empty()) {
            summary.last_said = Some(one_line(&said.text, 200));
            break;
        }
    }
    Ok(summary)
}

fn read_marks(repo: &Repo, agent: &AgentId, tip: ObjectId, ids: MarkIds) -> Result<Marks> {
    let held = ids.held.and_then(|id| id.parse().ok()).map(|blob| -> Result<Held> {
        let mark: HeldMark = serde_json::from_str(&repo.text(blob)?).doing("read the held mark")?;
        Ok(Held { call: mark.tool_use_id, tool: mark.tool, reason: mark.reason, ..Held::default() })
    });
    Ok(Marks {
        held: held.transpose()?,
        cwd: repo.cwd(agent),
        notify: ids.notify,
        conflicted: ids.conflicted,
        // The mark outlives the event, which is over once the conversation has moved on.
        out_of_budget: ids.budget_exhausted == Some(tip.to_string()),
    })
}

/// Whether a file that was `modified` then will have another time after any change that comes later than `read`.
pub fn is_settled(modified: Usec, read: Usec) -> bool {
    modified < read.before(CLOCK_TICK) || modified.since(read).as_secs() > 0
}

pub fn modified(path: &Path) -> Usec {
    path.metadata().and_then(|file| file.modified()).map(Usec::from).unwrap_or_default()
}
