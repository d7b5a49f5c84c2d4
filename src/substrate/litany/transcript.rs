//! The `messages/` folder of an agent's branch.

use std::path::PathBuf;

use brazen::Content;
use gix::ObjectId;
use serde::Deserialize;

use super::dialogue::{take_replay, text_of};
use super::layout::names_in;
use super::repo::Repo;
use super::{Layout, results, unescape_model};
use crate::config::Workspace;
use crate::model::error::{Doing, Result};
use crate::model::name::AgentId;
use crate::model::replay::Replay;
use crate::model::transcript::{Part, PartKind};

/// One file of the transcript, not yet read.
#[derive(Debug, Clone)]
pub struct Entry {
    pub number: u32,
    pub source: Source,
    pub(super) blob: ObjectId,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// What compaction wrote, as block `n` of entry 0.
    Summary(usize),
    /// `goal.md`, which is no part of the transcript.
    Goal,
    Mail(String),
    Model(String),
    Tool,
}

impl Entry {
    /// A number that differs between entries whose contents differ.
    pub fn fingerprint(&self) -> i64 {
        i64::from_le_bytes(*self.blob.as_bytes().first_chunk().expect("an object id is longer"))
    }
}

impl Repo {
    pub fn goal(&self, tip: ObjectId) -> Result<Option<Entry>> {
        Ok(self.tree(tip)?.find_entry("goal.md").map(|file| Entry {
            number: 0,
            source: Source::Goal,
            blob: file.object_id(),
        }))
    }

    /// Lists an agent's summaries and entries, in order.
    pub fn entries(&self, agent: &AgentId) -> Result<Vec<Entry>> {
        self.tip(agent)?.map_or(Ok(Vec::new()), |tip| self.entries_at(tip))
    }

    /// Lists the summaries and entries of one commit, in order.
    pub fn entries_at(&self, tip: ObjectId) -> Result<Vec<Entry>> {
        let tree = self.tree(tip)?;
        let summary = |(at, (_, blob))| Entry { number: 0, source: Source::Summary(at + 1), blob };
        let summaries = self.folder(&tree, "summary")?.into_iter().enumerate().map(summary);
        Ok(summaries.chain(self.entries_of(&tree)?).collect())
    }

    /// The commit that a revision names now.
    pub fn commit_at(&self, revision: &str) -> Result<String> {
        Ok(self.0.rev_parse_single(revision).doing(format_args!("read {revision}"))?.to_string())
    }

    /// The number of the last entry at a commit or a branch.
    pub fn last_entry_at(&self, revision: &str) -> Result<u32> {
        let commit = self.0.rev_parse_single(revision).doing(format_args!("read {revision}"))?;
        Ok(self.entries_of(&self.tree(commit.detach())?)?.last().map_or(0, |entry| entry.number))
    }

    pub(super) fn entries_of(&self, tree: &gix::Tree<'_>) -> Result<Vec<Entry>> {
        let entry = |(name, blob): (String, ObjectId)| {
            let (number, source) = parse_name(&name)?;
            Some(Entry { number, source, blob })
        };
        let mut entries: Vec<Entry> = self.folder(tree, "messages")?.into_iter().filter_map(entry).collect();
        entries.sort_by_key(|entry| entry.number);
        Ok(entries)
    }

    /// The parts of an entry. An entry that cannot be read has one part, which says so.
    pub fn parts(&self, entry: &Entry) -> Vec<Part> {
        self.try_parts(entry).unwrap_or_else(|cause| vec![Part::new(entry.number, 1, PartKind::Damaged, cause.message)])
    }

    pub(super) fn try_parts(&self, entry: &Entry) -> Result<Vec<Part>> {
        let text = self.text(entry.blob)?;
        let model = match &entry.source {
            Source::Summary(block) => return Ok(vec![Part::new(0, *block, PartKind::Summary, text)]),
            Source::Goal => return Ok(vec![Part::new(0, 0, PartKind::Message, text)]),
            Source::Mail(sender) => return Ok(vec![mail_part(entry.number, sender, &text)]),
            Source::Model(model) => Some(model),
            Source::Tool => None,
        };
        let (blocks, replay) = blocks_of(entry.number, &text)?;
        // litany names an entry after the model of the agent's role, which need not be the one that was called.
        let model = replay.as_ref().and_then(Replay::model).or(model.map(String::as_str));
        let part =
            |(at, block)| Some(Part { from: model.map(str::to_owned), ..block_part(entry.number, at + 1, block)? });
        Ok(blocks.into_iter().enumerate().filter_map(part).collect())
    }
}

/// An entry's file in an agent's worktree.
pub(super) struct CheckedOut {
    pub number: u32,
    pub source: Source,
    pub file: PathBuf,
}

/// Lists the entries that are in an agent's worktree, newest first. Those that are [shelved](super::shelf) are not.
pub(super) fn checked_out(workspace: &Workspace, agent: &AgentId) -> Vec<CheckedOut> {
    let folder = workspace.worktree(agent).join("messages");
    let entry = |name: String| {
        let (number, source) = parse_name(&name)?;
        Some(CheckedOut { number, source, file: folder.join(name) })
    };
    let mut entries = Vec::from_iter(names_in(&folder).filter_map(entry));
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.number));
    entries
}

/// Returns the number of the newest entry in an agent's worktree, which may not be committed yet.
pub(super) fn newest_checked_out(workspace: &Workspace, agent: &AgentId) -> Option<u32> {
    checked_out(workspace, agent).first().map(|entry| entry.number)
}

/// The number and the source of the entry that has this file name.
fn parse_name(name: &str) -> Option<(u32, Source)> {
    let (number, rest) = name.split_once('-')?;
    let source = match rest.rsplit_once('.')? {
        (sender, "md") => Source::Mail(sender.to_owned()),
        ("tool", "json") => Source::Tool,
        (model, "json") => Source::Model(unescape_model(model)),
        _ => return None,
    };
    Some((number.parse().ok()?, source))
}

/// The blocks of a reply or of a tool's result, and what of a reply must go back to its provider.
pub(super) fn blocks_of(number: u32, json: &str) -> Result<(Vec<Content>, Option<Replay>)> {
    #[derive(Deserialize)]
    struct Reply {
        content: Vec<Content>,
    }
    let blocks = if json.trim_start().starts_with('[') {
        serde_json::from_str(json)
    } else {
        serde_json::from_str(json).map(|reply: Reply| reply.content)
    };
    let mut blocks = blocks.doing(format_args!("read transcript entry {number}"))?;
    let replay = take_replay(&mut blocks);
    Ok((blocks, replay))
}

/// A letter's header and its text.
fn split_mail(file: &str) -> (&str, &str) {
    file.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n")).unwrap_or(("", file))
}

pub(super) fn header_field<'a>(file: &'a str, name: &str) -> Option<&'a str> {
    split_mail(file).0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

pub(super) fn mail_part(number: u32, sender: &str, file: &str) -> Part {
    let (_, body) = split_mail(file);
    let field = |name: &str| header_field(file, name);
    let text = match field("epitaph") {
        Some(epitaph) if epitaph != "final-response" => format!("[{epitaph}] {body}"),
        _ => body.to_owned(),
    };
    Part {
        from: Some(field("from_name").unwrap_or(sender).to_owned()),
        ..Part::new(number, 1, PartKind::Message, text)
    }
}

fn block_part(number: u32, at: usize, block: Content) -> Option<Part> {
    let part = |kind, text| Part::new(number, at, kind, text);
    Some(match block {
        Content::Text(text) => part(PartKind::Text, text),
        Content::Thinking { text, .. } => part(PartKind::Thinking, text),
        Content::ToolUse { id, name, input, .. } => Part::tool_call(number, at, id, name, &input),
        Content::ToolResult { tool_use_id, content, is_error } => {
            let text = results::for_operator(&text_of(content));
            Part { call: Some(tool_use_id), is_error: Some(is_error), ..part(PartKind::ToolResult, text) }
        }
        _ => return None,
    })
}
