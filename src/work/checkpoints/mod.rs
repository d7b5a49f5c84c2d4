//! Taking checkpoints of an agent's directory: around each turn, and before a command that discards files.
//!
//! A tree of agents shares one directory, and so one line of checkpoints. What changes while the tree is at work is
//! its own doing, and what changes while it is at rest is the user's.

pub mod changes;
pub mod restore;

use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::config::Workspace;
use crate::context::Context;
use crate::conversation::{self, Conversation, FirstPrompt};
use crate::job::confines;
use crate::model::checkpoint::{Checkpoint, ContentId, HeadMark, ItemKind, Label, Occasion, Skipped, Unsaved};
use crate::model::error::{Error, Result, error, for_each};
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::model::op::Verb;
use crate::model::text::{command_line, title};
use crate::model::time::Usec;
use crate::model::undo::Stretch;
use crate::registry::find;
use crate::store::checkpoints::{self, Entry, Moment, Saved, Vault};
use crate::store::{agents, authorship, clock};
use crate::substrate::directory::Directory;
use crate::substrate::git::Checkout;

/// How many of the paths that a checkpoint left out are named in its record.
const MOST_SKIPPED: usize = 20;

/// A tree's checkpoints, with their vault open. Nobody else takes one in the project meanwhile.
pub struct Timeline<'a> {
    cx: &'a Context,
    pub root: Handle,
    pub place: &'a Place,
    vault: Vault,
    opened: Instant,
}

impl<'a> Timeline<'a> {
    fn open(cx: &'a Context, agent: &'a Registration) -> Result<Self> {
        let place = agent.place().ok_or_else(|| {
            error!(NotEnabled, "yog did not start agent {}, so it has no checkpoints of its files", agent.handle)
        })?;
        Ok(Self { cx, root: agent.root, place, opened: Instant::now(), vault: Vault::open(&cx.paths, &place.project)? })
    }

    /// Opens the checkpoints for a verb that needs earlier ones. It fails, and makes no vault, if there are none.
    pub fn existing(cx: &'a Context, agent: &'a Registration) -> Result<Self> {
        if agent.setup.is_some() && cx.db.read(|db| checkpoints::latest(db, agent.root))?.is_none() {
            return Err(none_yet(agent.root));
        }
        Self::open(cx, agent)
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.cx.db.read(|db| checkpoints::of(db, self.root))
    }

    fn latest(&self) -> Result<Option<Entry>> {
        self.cx.db.read(|db| checkpoints::latest(db, self.root))
    }

    /// What changed from the first of the checkpoints to `end`, split into the stretches of the agent and those of the
    /// user.
    fn stretches(&self, entries: &[Entry], end: ContentId, is_agents: fn(Occasion) -> bool) -> Result<Vec<Stretch>> {
        let ends = entries.iter().skip(1).map(|entry| entry.folder).chain([end]);
        let mut spans: Vec<(bool, ContentId, ContentId)> = Vec::new();
        for (entry, to) in entries.iter().zip(ends).filter(|(entry, to)| entry.folder != *to) {
            let whose = is_agents(entry.record.occasion);
            match spans.last_mut() {
                Some((same, _, latest)) if *same == whose => *latest = to,
                _ => spans.push((whose, entry.folder, to)),
            }
        }
        let stretch = |(is_agents, from, to)| Ok(Stretch { is_agents, differences: self.vault.differences(from, to)? });
        spans.into_iter().map(stretch).collect()
    }

    /// A path of a checkpoint as git names it: from the top of the work tree.
    pub fn named(&self, path: &Path) -> PathBuf {
        self.place.directory.strip_prefix(&self.place.checkout).unwrap_or(Path::new("")).join(path)
    }

    /// Puts the files of a place in the vault, as they are now.
    pub fn save(&self, place: &Place) -> Result<Saved> {
        let directory = Directory::open(&place.directory)?;
        let cap = self.cx.config().checkpoints.cap();
        let own = [self.cx.paths.data(), self.cx.paths.cache()].into_iter().filter_map(|own| own.canonicalize().ok());
        let hidden = Vec::from_iter(confines::hidden_paths(self.cx, Some(&place.project)).into_iter().chain(own));
        let read = |path: &Path, kind: &ItemKind| match kind {
            ItemKind::Link { .. } => directory.read_link(path),
            _ => directory.read(path, cap.file_bytes),
        };
        self.vault.save(&place.directory, &directory.scan(&place.checkout, &hidden, cap)?, &read)
    }

    /// The agent's directory as it is now, or as it last was if it is gone.
    fn now(&self, latest: &Entry) -> Result<ContentId> {
        if self.place.directory.exists() { Ok(self.save(self.place)?.folder) } else { Ok(latest.folder) }
    }

    fn head_mark(&self) -> HeadMark {
        Checkout::at(&self.place.checkout).map(|checkout| checkout.head_mark()).unwrap_or_default()
    }

    /// Records saved files as the tree's next checkpoint.
    pub fn add(&self, mut saved: Saved, occasion: Occasion, about: Option<String>, context: Moment) -> Result<Entry> {
        let latest = self.latest()?;
        let turns = self.cx.db.read(|db| checkpoints::turns(db, self.root))?;
        let label = match latest.as_ref().map(|latest| latest.record.checkpoint) {
            Some(Label { turn, within }) if occasion != Occasion::BeforeTurn => Label { turn, within: within + 1 },
            _ => Label { turn: turns + 1, within: 0 },
        };
        // Checkpoints that were lost with their vault must not keep a new one from being taken.
        let changes = latest.as_ref().and_then(|latest| self.vault.differences(latest.folder, saved.folder).ok());
        saved.skipped.retain(|(path, _)| path != Path::new(".git"));
        saved.skipped.sort_by_key(|(_, why)| *why == Unsaved::Ignored);
        let skipped =
            |(path, why): &(PathBuf, Unsaved)| Skipped { path: self.named(path).display().to_string(), why: *why };
        let git = self.head_mark();
        let shift_began = latest.filter(|latest| latest.record.occasion.starts_work());
        let agents_commits = match &shift_began {
            Some(began) if began.context.git != git && git != HeadMark::default() => {
                Checkout::at(&self.place.checkout)?.commits_made_since(&began.context.git)?
            }
            _ => Vec::new(),
        };
        let record = Checkpoint {
            checkpoint: label,
            turn: label.turn,
            occasion,
            about,
            created_usec: Usec::now(),
            duration_usec: self.opened.elapsed().as_micros() as u64,
            files: saved.files,
            bytes: saved.bytes,
            changed_files: changes.iter().flatten().filter(|change| change.is_of_file()).count() as u64,
            skipped: saved.skipped.iter().take(MOST_SKIPPED).map(skipped).collect(),
            skipped_paths: saved.skipped.len() as u64,
        };
        let entry = Entry { record, folder: saved.folder, context: Moment { git, ..context } };
        self.cx.db.write(|db| {
            if let Some(began) = &shift_began {
                authorship::add_shift(db, &self.place.checkout, began.record.created_usec, entry.record.created_usec)?;
                authorship::add_commits(db, &agents_commits)?;
            }
            checkpoints::add(db, self.root, &self.place.project, &entry)
        })?;
        Ok(entry)
    }
}

fn has_directory(agent: &Registration) -> bool {
    agent.place().is_some_and(|place| place.directory.is_dir())
}

fn is_at_work(latest: Option<&Entry>) -> bool {
    latest.is_some_and(|latest| latest.record.occasion.starts_work())
}

/// Takes a checkpoint as a driver starts. The operator's message begins a turn, and anything else goes on with the last
/// one.
pub fn before_work(cx: &Context, agent: &Registration) {
    record_failure(cx, agent, take_before_work(cx, agent));
}

fn take_before_work(cx: &Context, agent: &Registration) -> Result<()> {
    // The answer to a question, and a message that waits after a held call, are a part of their turn.
    let message = if agent.held.is_some() {
        None
    } else {
        Conversation::of(&cx.paths, agent).and_then(|own| own.operators_message())
    };
    let is_due = |latest: Option<&Entry>| message.is_some() || !is_at_work(latest);
    if !has_directory(agent) || !is_due(cx.db.read(|db| checkpoints::latest(db, agent.root))?.as_ref()) {
        return Ok(());
    }
    let timeline = Timeline::open(cx, agent)?;
    // Another driver of the tree may have taken the checkpoint while this one waited for the vault.
    let latest = timeline.latest()?;
    if !is_due(latest.as_ref()) {
        return Ok(());
    }
    let saved = timeline.save(timeline.place)?;
    match latest.filter(|_| message.is_none()) {
        // Nothing has changed since the agent came to rest, so that checkpoint goes and its stretch of work
        // continues.
        Some(rest)
            if rest.record.occasion == Occasion::AtRest
                && rest.folder == saved.folder
                && rest.context.git == timeline.head_mark() =>
        {
            cx.db.write(|db| checkpoints::remove(db, agent.root, rest.record.checkpoint))
        }
        Some(_) => timeline.add(saved, Occasion::Resumed, None, Moment::default()).map(drop),
        None => {
            let about = message.as_deref().map(title).or(agent.setup.as_ref().map(|setup| setup.title.clone()));
            let conversation = conversation_so_far(cx, agent.root)?;
            timeline.add(saved, Occasion::BeforeTurn, about, Moment { conversation, ..Moment::default() }).map(drop)
        }
    }
}

/// Names the root's conversation as it is now. Before its first turn, a fork has that of its source.
fn conversation_so_far(cx: &Context, root: Handle) -> Result<Option<String>> {
    let root = find::by_handle(cx, root)?;
    if let Some(conversation) = Conversation::of(&cx.paths, &root) {
        return conversation.version();
    }
    let Some(source) = FirstPrompt::load(&cx.paths, root.handle)?.from else { return Ok(None) };
    conversation::workspace::fixed_version(&Workspace::named(&cx.paths, &root.workspace), &source).map(Some)
}

/// Takes the checkpoint that ends a stretch of work, if no driver or job of the tree is left but that of `ending`.
pub fn after_work(cx: &Context, agent: &Registration, ending: Option<Handle>) {
    record_failure(cx, agent, take_after_work(cx, agent, ending));
}

fn take_after_work(cx: &Context, agent: &Registration, ending: Option<Handle>) -> Result<()> {
    let is_due = || {
        cx.db.read(|db| {
            let is_busy = |own: &Registration| own.jobs_due > 0 || (own.run.is_some() && Some(own.handle) != ending);
            Ok(is_at_work(checkpoints::latest(db, agent.root)?.as_ref())
                && !agents::tree(db, agent.root)?.iter().any(is_busy))
        })
    };
    if !has_directory(agent) || !is_due()? {
        return Ok(());
    }
    let timeline = Timeline::open(cx, agent)?;
    if is_due()? {
        timeline.add(timeline.save(timeline.place)?, Occasion::AtRest, None, Moment::default())?;
    }
    Ok(())
}

/// Takes a checkpoint before a command that discards files, unless the last one has them as they are. If this fails,
/// the command must not run.
pub fn before_command(cx: &Context, agent: &Registration, command: &str) -> Result<()> {
    if !has_directory(agent) {
        return Ok(());
    }
    let timeline = Timeline::open(cx, agent)?;
    let saved = timeline.save(timeline.place)?;
    let latest = timeline.latest()?;
    if !is_at_work(latest.as_ref()) || latest.is_none_or(|latest| latest.folder != saved.folder) {
        timeline.add(saved, Occasion::BeforeCommand, Some(command_line(command, 200)), Moment::default())?;
    }
    Ok(())
}

/// Records a failed op if a checkpoint could not be taken. The agent goes on without it.
fn record_failure(cx: &Context, agent: &Registration, taken: Result<()>) {
    let Err(cause) = taken else { return };
    let recorded = cx.new_op(Verb::AgentCheckpoint, format!("agent {}", agent.handle)).and_then(|mut op| {
        op.set_agent(agent);
        op.fail(&cause);
        cx.record(op)
    });
    if recorded.is_err() {
        log::error!("Agent {} has no checkpoint: {cause}", agent.handle);
    }
}

/// The time before which a turn's checkpoints are past their retention.
pub fn expiry(cx: &Context) -> Result<Usec> {
    Ok(cx.db.write(clock::trusted_now)?.before(cx.config().checkpoints.keep.0))
}

/// Removes the checkpoints that are past their retention, and those of deleted agents.
pub fn prune(cx: &Context) -> Result<()> {
    let expiry = expiry(cx)?;
    for gone in cx.db.read(authorship::checkouts)?.iter().filter(|checkout| !checkout.exists()) {
        cx.db.write(|db| authorship::forget_shifts(db, gone))?;
    }
    let projects = cx.db.read(|db| checkpoints::projects_with_expired(db, expiry))?;
    for_each(&projects, |project| sweep(cx, project, expiry))
}

pub fn sweep(cx: &Context, project: &Path, expiry: Usec) -> Result<()> {
    let vault = Vault::open(&cx.paths, project)?;
    cx.db.write(|db| checkpoints::remove_expired(db, project, expiry))?;
    vault.sweep(cx.db.read(|db| checkpoints::folders(db, project))?)
}

/// The index of the checkpoint with this label. Without a label, it is the one from before the last turn.
pub fn position(entries: &[Entry], root: Handle, label: Option<Label>) -> Result<usize> {
    let wanted = label.or(entries.last().map(|last| Label { turn: last.record.turn, within: 0 }));
    entries.iter().position(|entry| Some(entry.record.checkpoint) == wanted).ok_or_else(|| match (wanted, entries) {
        (Some(wanted), [_, ..]) => {
            error!(
                NotFound,
                "agent {root} has no checkpoint {wanted}; `yog checkpoints {root}` lists those that it has"
            )
        }
        _ => none_yet(root),
    })
}

fn none_yet(root: Handle) -> Error {
    error!(NotFound, "agent {root} has no checkpoints: it has not begun, or they are past checkpoints.keep")
}
