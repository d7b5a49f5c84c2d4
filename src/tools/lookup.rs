//! The tools that read output, search, resolve a handle and write a note.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Call, Input};
use crate::job::{fold, output};
use crate::lifecycle::embedding;
use crate::model::block::Block;
use crate::model::error::{Result, error};
use crate::model::lookup::{Hit, Matches, Resolved, Thing};
use crate::model::op::Verb;
use crate::model::options::{self, Plain};
use crate::model::page::Operation;
use crate::model::record;
use crate::registry::survey;
use crate::store::search::{self as index, Index};
use crate::verbs::jobs;
use crate::verbs::manager::{notes, resolve, search};

/// Read output that was folded or put away, a job's output so far, or an image again.
#[derive(Deserialize, JsonSchema)]
pub struct ReadToolOutput {
    /// A handle such as K7M2QX, or K7M2QX@16384 to go on from that byte.
    address: String,
    /// Default read, or grep if there is a pattern.
    #[schemars(with = "Option<String>", extend("enum" = ["read", "head", "tail", "grep", "stat"]))]
    operation: Option<Operation>,
    /// A regular expression. The hits have line numbers.
    pattern: Option<String>,
    /// For read, the first line.
    line: Option<u64>,
    /// How many lines at most.
    lines: Option<u64>,
}

impl Input for ReadToolOutput {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let cx = call.cx;
        let Self { address, operation, pattern, line, lines } = self;
        if let Some(folded_by_engine) = call.engine()?.read_output(&address) {
            return Ok(Block::Page(folded_by_engine?).into());
        }
        let (handle, offset) = split_address(&address)?;
        let content = output::content(cx, handle.parse()?)?;
        if let Some(marker) = output::as_picture(cx, call.agent.handle, &content, "shown again")? {
            return Ok(marker.into());
        }
        let operation = operation.unwrap_or(if pattern.is_some() { Operation::Grep } else { Operation::Read });
        let most_bytes = call.window()?.result_bytes();
        let bytes = (content.media_type()? == crate::job::content::TEXT).then_some(most_bytes);
        let mut page =
            jobs::read::page(cx, [handle, operation.as_str()], options::Page { pattern, offset, line, lines, bytes })?;
        if let Some(matches) = page.blob {
            page.folded = Some(fold::for_model(&output::content(cx, matches)?, matches, most_bytes)?);
        }
        Ok(page.blocks().into())
    }
}

/// Splits `HANDLE` or `HANDLE@BYTE` into the handle and the byte.
fn split_address(address: &str) -> Result<(&str, Option<u64>)> {
    let Some((handle, offset)) = address.split_once('@') else { return Ok((address, None)) };
    let offset = offset.trim().parse().map_err(|_| error!(InvalidArgs, "an address is a handle, or HANDLE@BYTE"))?;
    Ok((handle, Some(offset)))
}

/// Search other agents' conversations, and all tasks and notes, for earlier work. It does not search files.
#[derive(Deserialize, JsonSchema)]
pub struct Search {
    text: String,
}

impl Input for Search {
    /// Reads the index itself, since a driver never waits for the server.
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let cx = call.cx;
        let options = options::Search { matches: Some(Matches::Best), limit: Some(10), ..Default::default() };
        let mut request = search::request(cx, &self.text, options)?;
        // The agent's own conversation is left out, because this very call holds the words.
        request.scope.except = Some(call.agent.handle);
        let near = search::near(cx, &request, |model| embedding::encoder(cx, model)?.encode(&self.text));
        let by_meaning = near.as_ref().ok().and_then(Option::as_deref);
        let hits = Index::open(&cx.paths.cache().join(index::FILE))?.search(&request, by_meaning)?;
        let none = || Block::Remark("Nothing found. The very latest work may not be indexed yet.".into());
        let mut blocks =
            vec![if hits.is_empty() { none() } else { Block::Page(hits.iter().map(line_of_hit).collect()) }];
        if near.is_err() {
            blocks.push(Block::Remark("Search by meaning has failed, so this went by words alone.".into()));
        }
        Ok(Block::Group(blocks).into())
    }
}

fn line_of_hit(Hit { handle, kind, excerpt, project, updated_usec, partial, .. }: &Hit) -> String {
    let partial = if partial.is_some() { ", partial" } else { "" };
    let project = project.as_ref().map(|top| format!(", in {}", top.display())).unwrap_or_default();
    format!("{handle} ({kind}{partial}, {}{project}): {excerpt}\n", updated_usec.day())
}

/// Search every entry of this workspace's conversations for a literal text, also your own from before a summary.
#[derive(Deserialize, JsonSchema)]
pub struct SearchHistory {
    pattern: Option<String>,
    /// In place of a pattern, the address of a hit, to read it whole.
    entry: Option<String>,
}

impl Input for SearchHistory {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        Ok(Block::Text(call.engine()?.search_history(self.pattern.as_deref(), self.entry.as_deref())?).into())
    }
}

/// Show the agent, job, output or note that a handle names.
#[derive(Deserialize, JsonSchema)]
pub struct Resolve {
    handle: String,
}

impl Input for Resolve {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let Resolved { thing, notes } =
            resolve::resolve(call.cx, &self.handle, |agent| survey::record(call.cx, agent))?;
        let shown = match thing {
            Thing::Note(note) => Block::Text(format!("Note {} by {}:\n{}", note.handle, note.client, note.text)),
            thing => {
                Block::Page(record::to_map(&thing).iter().map(|(key, value)| format!("{key}: {value}\n")).collect())
            }
        };
        let notes: String =
            notes.iter().map(|note| format!("Note {} by {}: {}\n", note.handle, note.client, note.text)).collect();
        Ok(Block::Group(vec![shown, Block::Text(notes)]).into())
    }
}

/// Leave a short note, such as a finding or a dead end. The operator and later agents find it by search.
#[derive(Deserialize, JsonSchema)]
pub struct Note {
    text: String,
}

impl Input for Note {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let note = call.perform(Verb::Note, [&self.text], Plain {}, notes::note)?;
        Ok(Block::Remark(format!("Wrote note {}.", note.handle)).into())
    }
}

/// Propose a lasting fact for the prompt of every later agent in this workspace. The operator decides on it.
#[derive(Deserialize, JsonSchema)]
pub struct Remember {
    fact: String,
}

impl Input for Remember {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        call.engine()?.propose_fact(&self.fact)?;
        Ok(Block::Remark("It is proposed, unless it was known already.".into()).into())
    }
}
