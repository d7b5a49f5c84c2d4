//! Queries on one agent's conversation and work.

use std::path::Path;

use super::confined::Confined;
use super::{Context, checkpoints, find, survey};
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::files::{Change, File, Selection};
use crate::model::handle::Handle;
use crate::model::limits::REPLY_BYTES;
use crate::model::name::AgentId;
use crate::model::options::{self, Files, Paging, TaskDiff, Transcript};
use crate::model::step::{Prompt, Step};
use crate::model::task::Assignment;
use crate::model::text::head;
use crate::model::time::Usec;
use crate::model::transcript::{Part, Piece, Place};
use crate::store::agents;
use crate::substrate::git::Checkout;
use crate::substrate::litany::follow::{self, Cursor};
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::sent;
use crate::substrate::litany::{Workspace, inbox, steps};

/// Runs `read` on the agent's files. One that litany has yet to make has none.
fn born<T>(
    cx: &Context,
    agent: &Registration,
    read: impl FnOnce(&Workspace, &AgentId) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    agent.id.as_ref().map_or(Ok(Vec::new()), |id| read(&Workspace::named(&cx.paths, &agent.workspace), id))
}

/// The first items that fit `limit` and one reply. The caller goes on with `after`.
fn one_reply<T>(
    items: impl Iterator<Item = T>,
    limit: Option<u32>,
    bytes: impl Fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let mut used = 0;
    items.take(limit.map_or(usize::MAX, |limit| limit as usize)).take_while(move |item| {
        let first = used == 0;
        used += bytes(item) + 256;
        first || used <= REPLY_BYTES
    })
}

pub fn transcript(cx: &Context, [agent]: [&str; 1], options: Transcript) -> Result<Vec<Part>> {
    let after: Place = options.after.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    options.expand.iter().try_for_each(|name| name.parse::<Place>().map(drop))?;
    born(cx, &find::agent(cx, agent)?, |workspace, id| {
        let repo = Repo::open(workspace)?;
        let entries = repo.entries(id)?;
        let parts = entries.iter().filter(|entry| entry.number >= after.entry).flat_map(|entry| repo.parts(entry));
        let fit = |mut part: Part| {
            if !options.full && !options.expand.iter().any(|name| part.is_named(name)) {
                part.collapse();
            }
            part.cut_to(REPLY_BYTES);
            part
        };
        Ok(one_reply(parts.filter(|part| part.place() > after).map(fit), options.limit, |part| part.text.len())
            .collect())
    })
}

pub fn follow(cx: &Context, [agent]: [&str; 1], options: Paging) -> Result<Vec<Piece>> {
    let cursor = options.after.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let agent = find::agent(cx, agent)?;
    let pieces = born(cx, &agent, |workspace, id| pieces(agent.handle, workspace, id, cursor))?;
    Ok(one_reply(pieces.into_iter().map(|(piece, _)| piece), options.limit, |piece| piece.part.text.len()).collect())
}

pub fn pieces(agent: Handle, workspace: &Workspace, id: &AgentId, after: Cursor) -> Result<Vec<(Piece, Cursor)>> {
    let piece = |(mut part, cursor): (Part, Cursor)| {
        part.cut_to(REPLY_BYTES);
        (Piece { agent, part, cursor: cursor.to_string() }, cursor)
    };
    Ok(follow::read(workspace, id, after, REPLY_BYTES)?.into_iter().map(piece).collect())
}

pub fn steps(cx: &Context, [agent]: [&str; 1], options: Paging) -> Result<Vec<Step>> {
    born(cx, &find::agent(cx, agent)?, |workspace, id| {
        let numbers = options.apply(workspace.step_numbers(id), u32::to_string)?;
        Ok(numbers.into_iter().map(|number| steps::Record::new(workspace, id, number).step()).collect())
    })
}

pub fn step(cx: &Context, [agent]: [&str; 1], options: options::Step) -> Result<Prompt> {
    let agent = find::agent(cx, agent)?;
    let record = step_record(cx, &agent, options.step)?;
    let (workspace, id) = (Workspace::named(&cx.paths, &agent.workspace), find::id_of(&agent)?);
    let (mut request, sent) = (record.request()?, sent::read(&workspace, id, record.number())?);
    let repo = Repo::open(&workspace)?;
    if let Some(sent) = &sent {
        request.make_whole(&repo, id, sent.last_entry)?;
    }
    // Both texts must fit one reply.
    let cut = |whole: String| {
        let start = head(&whole, REPLY_BYTES / 2).to_owned();
        let omitted_bytes = Some((whole.len() - start.len()) as u64).filter(|omitted| *omitted > 0);
        (start, omitted_bytes)
    };
    let (request, omitted_bytes) = cut(request.into_json(&agent)?);
    let (sent, sent_omitted_bytes) = sent.map(|sent| cut(String::from_utf8_lossy(&sent.body).into_owned())).unzip();
    let (step, file) = (record.step(), record.request_file());
    Ok(Prompt { step, request, omitted_bytes, file, sent, sent_omitted_bytes: sent_omitted_bytes.flatten() })
}

/// The step with this number, or the latest.
pub fn step_record(cx: &Context, agent: &Registration, number: Option<u32>) -> Result<steps::Record> {
    let mut found = born(cx, agent, |workspace, id| {
        let found = workspace.step_numbers(id).into_iter().rfind(|own| number.is_none_or(|number| number == *own));
        Ok(Vec::from_iter(found.map(|number| steps::Record::new(workspace, id, number))))
    })?;
    found
        .pop()
        .ok_or_else(|| error!(NotFound, "agent {0} has no such step; `yog steps {0}` shows those it has", agent.handle))
}

pub fn inbox(cx: &Context, [agent]: [&str; 1], options: Paging) -> Result<Vec<Part>> {
    let letters = born(cx, &find::agent(cx, agent)?, |workspace, id| Ok(inbox::read(workspace, id)))?;
    Ok(one_reply(options.apply(letters, |part| part.part.clone())?.into_iter(), None, |part| part.text.len()).collect())
}

/// The files of the agent's own branch: its goal, its instructions, its summaries and its transcript.
pub fn files(cx: &Context, [agent]: [&str; 1], Files { path, limit, after }: Files) -> Result<Vec<File>> {
    let agent = find::agent(cx, agent)?;
    let files = born(cx, &agent, |workspace, id| {
        let repo = Repo::open(workspace)?;
        repo.files(repo.tip(id)?.ok_or_else(|| survey::gone(&agent))?, path.as_deref())
    })?;
    Paging { limit, after }.apply(files, |file| file.path.clone())
}

/// What differs in the agent's checkout since its tree started, whoever changed it. Or what it changed in one turn.
pub fn diff(cx: &Context, [agent]: [&str; 1], options: options::Diff) -> Result<Vec<Change>> {
    let (agent, options::Diff { turn, paths, directory, limit, after }) = (find::agent(cx, agent)?, options);
    // The target may have been merged in since the start, and that is not the agent's work.
    if let (Some(Assignment { task, .. }), None) = (&agent.assignment, turn) {
        let options = TaskDiff { directory, agent: Some(agent.handle.to_string()), paths, limit, after };
        return super::tasks::read::diff(cx, [task.as_str()], options);
    }
    let Some(place) = agent.setup.as_ref().map(|setup| &setup.place) else {
        bail!(
            NotEnabled,
            "yog did not start agent {}, so it does not know how the files were; use `git diff`",
            agent.handle
        );
    };
    let selection = Selection::new(&paths, directory.as_deref(), &[&place.checkout, &place.project])?;
    let wanted = |path: &Path| selection.has_after(path, after.as_deref());
    if let Some(turn) = turn {
        return checkpoints::read::of_turn(cx, &agent, Some(turn).filter(|turn| *turn > 0), &wanted, limit);
    }
    let Some((checkout, base)) = base_in_git(&agent, place) else {
        return checkpoints::read::since_start(cx, &agent, &wanted, limit);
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

/// The agent's work tree, and the tree that its work began from. Nothing if git no longer has both, or never had.
fn base_in_git(agent: &Registration, place: &crate::model::facts::Place) -> Option<(Checkout, String)> {
    let checkout = Checkout::at(&place.checkout).ok()?;
    // A gate merges the target in.
    let since_target =
        agent.merge.as_ref().and(place.target.as_ref()).and_then(|target| checkout.fork_tree(target).ok());
    let base = since_target.or_else(|| checkout.tree_of(place.base.as_ref()?).ok())?;
    Some((checkout, base))
}

pub(super) fn page_of_changes(
    changes: impl Iterator<Item = Result<Change>>,
    limit: Option<u32>,
) -> Result<Vec<Change>> {
    one_reply(changes, limit, |change| change.as_ref().map_or(0, |change| change.patch.len())).collect()
}
