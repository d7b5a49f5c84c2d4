//! Queries on one agent's conversation and work.

use std::path::Path;

use crate::context::Context;
use crate::conversation::{self, Conversation};
use crate::model::checkpoint::Checkpoint;
use crate::model::error::{Result, bail, error};
use crate::model::facts::{self, Registration};
use crate::model::files::{Change, File, Selection};
use crate::model::options::{self, Files, Paging, TaskDiff, Transcript};
use crate::model::reply::{one_reply, page_of_changes};
use crate::model::step::{Prompt, Step};
use crate::model::task::Assignment;
use crate::model::time::Usec;
use crate::model::transcript::{Part, Piece, Place};
use crate::registry::find;
use crate::store::{self, agents, windows};
use crate::substrate::git::Checkout;
use crate::verbs::tasks;
use crate::work::checkpoints;
use crate::work::confined::Confined;

pub fn transcript(cx: &Context, [agent]: [&str; 1], options: Transcript) -> Result<Vec<Part>> {
    let after: Place = options.after.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    for name in &options.expand {
        name.parse::<Place>()?;
    }
    let agent = find::agent(cx, agent)?;
    let Some(conversation) = Conversation::of(&cx.paths, &agent) else { return Ok(Vec::new()) };
    let transcript = conversation.transcript()?;
    let earlier = options.last.map_or(0, |last| transcript.entries().len().saturating_sub(last as usize));
    let entries = transcript.entries()[earlier..].iter().filter(|entry| entry.number >= after.entry);
    let parts = entries.flat_map(|entry| transcript.parts(entry));
    let fit = |mut part: Part| {
        part.annotate();
        if !options.full && !options.expand.iter().any(|name| part.is_named(name)) {
            part.collapse();
        }
        part.fit_reply();
        part
    };
    Ok(one_reply(parts.filter(|part| part.place() > after).map(fit), options.limit, Part::bytes).collect())
}

pub fn follow(cx: &Context, [agent]: [&str; 1], options: Paging) -> Result<Vec<Piece>> {
    let cursor = options.after.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let agent = find::agent(cx, agent)?;
    let Some(conversation) = Conversation::of(&cx.paths, &agent) else { return Ok(Vec::new()) };
    let pieces = conversation.follow(agent.handle, cursor)?;
    Ok(one_reply(pieces.into_iter().map(|(piece, _)| piece), options.limit, |piece| piece.part.bytes()).collect())
}

pub fn steps(cx: &Context, [agent]: [&str; 1], options: Paging) -> Result<Vec<Step>> {
    let agent = find::agent(cx, agent)?;
    let Some(conversation) = Conversation::of(&cx.paths, &agent) else { return Ok(Vec::new()) };
    let numbers = options.apply(conversation.step_numbers()?, u32::to_string)?;
    Ok(conversation.steps(&numbers))
}

pub fn step(cx: &Context, [agent]: [&str; 1], options: options::Step) -> Result<Prompt> {
    let agent = find::agent(cx, agent)?;
    let step = step_number(cx, &agent, options.step)?;
    let mut prompt = Conversation::required(&cx.paths, &agent)?.prompt(&agent, step)?;
    if let (Some(last_entry), Some(sent)) = (prompt.last_entry, &prompt.sent) {
        prompt.trimmed = cx.db.read(|db| windows::trimmed(db, agent.handle, last_entry, sent))?;
    }
    Ok(prompt)
}

/// Checks that the agent has the step that is `wanted`. Without one, returns its latest.
pub fn step_number(cx: &Context, agent: &Registration, wanted: Option<u32>) -> Result<u32> {
    let numbers = Conversation::of(&cx.paths, agent).map_or(Ok(Vec::new()), |own| own.step_numbers())?;
    let found = numbers.into_iter().rfind(|number| wanted.is_none_or(|wanted| wanted == *number));
    found
        .ok_or_else(|| error!(NotFound, "agent {0} has no such step; `yog steps {0}` shows those it has", agent.handle))
}

pub fn inbox(cx: &Context, [agent]: [&str; 1], options: Paging) -> Result<Vec<Part>> {
    let agent = find::agent(cx, agent)?;
    let letters = Conversation::of(&cx.paths, &agent).map(|own| own.inbox()).unwrap_or_default();
    Ok(one_reply(options.apply(letters, |part| part.part.clone())?.into_iter(), None, |part| part.text.len()).collect())
}

/// Lists the conversation's own files: its goal, its instructions, its summaries and its transcript.
pub fn files(cx: &Context, [agent]: [&str; 1], Files { path, limit, after }: Files) -> Result<Vec<File>> {
    let agent = find::agent(cx, agent)?;
    agent.require_litany("files")?;
    let files = match Conversation::of(&cx.paths, &agent) {
        Some(conversation) => conversation.files(path.as_deref())?.ok_or_else(|| conversation::gone(&agent))?,
        None => Vec::new(),
    };
    Paging { limit, after }.apply(files, |file| file.path.clone())
}

pub fn checkpoints(cx: &Context, [agent]: [&str; 1], options: Paging) -> Result<Vec<Checkpoint>> {
    let root = find::agent(cx, agent)?.root;
    let records = cx.db.read(|db| store::checkpoints::of(db, root))?.into_iter().map(|entry| entry.record);
    options.apply(records, |record| record.checkpoint.to_string())
}

/// Shows what differs in the agent's checkout since its tree started, whoever changed it, or what it changed in one
/// turn.
pub fn diff(cx: &Context, [agent]: [&str; 1], options: options::Diff) -> Result<Vec<Change>> {
    let agent = find::agent(cx, agent)?;
    let options::Diff { turn, paths, directory, limit, after } = options;
    // The target may have been merged in since the start, and that is not the agent's work.
    if let (Some(Assignment { task, .. }), None) = (&agent.assignment, turn) {
        let options = TaskDiff { directory, agent: Some(agent.handle.to_string()), paths, limit, after };
        return tasks::read::diff(cx, [task.as_str()], options);
    }
    let Some(place) = agent.place() else {
        bail!(
            NotEnabled,
            "yog did not start agent {}, so it does not know how the files were; use `git diff`",
            agent.handle
        );
    };
    let selection = Selection::new(&paths, directory.as_deref(), &[&place.checkout, &place.project])?;
    let wanted = |path: &Path| selection.has_after(path, after.as_deref());
    if let Some(turn) = turn {
        return checkpoints::changes::of_turn(cx, &agent, Some(turn).filter(|turn| *turn > 0), &wanted, limit);
    }
    let Some((checkout, base)) = base_in_git(&agent, place) else {
        return checkpoints::changes::since_start(cx, &agent, &wanted, limit);
    };
    // What the start's snapshot left out is not in the base, and is nobody's change for as long as it is untouched.
    let unsaved = cx.db.read(|db| agents::unsaved(db, agent.root))?;
    let changed = |path: &Path| place.checkout.join(path).symlink_metadata().and_then(|file| file.modified());
    let is_untouched =
        |path: &Path| unsaved.contains(path) && changed(path).is_ok_and(|at| Usec::from(at) < agent.created);
    let wanted = |path: &Path| wanted(path) && !is_untouched(path);
    let confined = Confined::of_agent(cx, &agent, &place.project)?;
    page_of_changes(checkout.changes_since(&base, &wanted, &confined.access(&place.checkout))?, limit)
}

/// Returns the agent's work tree and the tree that its work began from, if git has both.
fn base_in_git(agent: &Registration, place: &facts::Place) -> Option<(Checkout, String)> {
    let checkout = Checkout::at(&place.checkout).ok()?;
    // A gate merges the target in.
    let since_target =
        place.target.as_ref().filter(|_| agent.merge.is_some()).and_then(|target| checkout.fork_tree(target).ok());
    let base = since_target.or_else(|| checkout.tree_of(place.base.as_ref()?).ok())?;
    Some((checkout, base))
}
