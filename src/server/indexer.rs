//! Keeps the search index up with the view, in the background.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::Server;
use crate::conversation::Reader;
use crate::model::agent::Agent;
use crate::model::error::{Error, Result, bail};
use crate::model::handle::Handle;
use crate::model::lookup::{HitKind, Note, possible_handles};
use crate::model::text;
use crate::model::transcript::{Author, Part, PartKind};
use crate::store::search::{self, Index, Subject, Text, Update};
use crate::store::{notes, tasks};
use crate::substrate::balls::Project;

/// How many handles are indexed in one transaction.
const BATCH: usize = 32;
/// How much text is in memory at once, unless one conversation has more.
const BATCH_BYTES: usize = 1 << 20;
/// How long a search waits for a short queue, so that what was just said is found.
const CATCH_UP: Duration = Duration::from_millis(500);

/// The least time between two tries, once both have failed.
const SECOND_TRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Indexer {
    queue: Mutex<Queue>,
    changed: Condvar,
    /// The connection for searches. It is absent while the index is being made anew.
    reader: Mutex<Option<Index>>,
}

#[derive(Default)]
struct Queue {
    order: VecDeque<Handle>,
    members: HashSet<Handle>,
    /// How many handles the thread has taken and not yet indexed.
    in_hand: usize,
    /// The error that a search met, which the thread has yet to look into.
    search_failure: Option<Error>,
}

impl Indexer {
    pub fn enqueue(&self, handles: impl IntoIterator<Item = Handle>) {
        let queue = &mut *self.queue();
        queue.order.extend(handles.into_iter().filter(|handle| queue.members.insert(*handle)));
        self.changed.notify_all();
    }

    /// Counts the index as incomplete until its thread has listed what there is to do.
    pub fn expect_work(&self) {
        self.queue().in_hand = 1;
    }

    pub fn backlog(&self) -> usize {
        self.queue().len()
    }

    /// Runs a search, and says whether the index had everything.
    pub fn read<T: Default>(&self, search: impl FnOnce(&Index) -> Result<T>) -> Result<(T, bool)> {
        let short = |queue: &mut Queue| (1..=BATCH).contains(&queue.len());
        let (queue, _) =
            self.changed.wait_timeout_while(self.queue(), CATCH_UP, short).expect("a panic ends the server");
        let complete = queue.len() == 0;
        drop(queue);
        let found = self.reader.lock().expect("a panic ends the server").as_ref().map(search);
        match found {
            Some(Ok(found)) => Ok((found, complete)),
            None => Ok((T::default(), false)),
            Some(Err(cause)) => {
                self.queue().search_failure = Some(cause);
                self.changed.notify_all();
                bail!(
                    Failed,
                    "the search index cannot be read, and is made again if it is damaged; search again in a moment"
                )
            }
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().expect("a panic ends the server")
    }

    /// Ends the last batch and waits for the next.
    fn next_batch(&self) -> Result<Vec<Handle>> {
        let mut queue = self.queue();
        queue.in_hand = 0;
        self.changed.notify_all();
        let mut queue = self
            .changed
            .wait_while(queue, |queue| queue.order.is_empty() && queue.search_failure.is_none())
            .expect("a panic ends the server");
        if let Some(cause) = queue.search_failure.take() {
            return Err(cause);
        }
        let Queue { order, members, in_hand, .. } = &mut *queue;
        *in_hand = order.len().min(BATCH);
        Ok(order.drain(..*in_hand).filter(|handle| members.remove(handle)).collect())
    }
}

impl Queue {
    fn len(&self) -> usize {
        self.order.len() + self.in_hand
    }
}

impl Server {
    /// The indexer's thread.
    pub(super) fn index(&self) {
        // On Linux this lowers the priority of one thread.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
        let path = self.cx.paths.cache().join(search::FILE);
        search::remove_files(&self.cx.paths.cache().join(search::FORMER_FILE));
        let mut last_failure: Option<Instant> = None;
        loop {
            let Err(cause) = self.keep_index(&path);
            self.indexer.expect_work();
            if Index::is_damaged(&path) {
                log::warn!("The search index is damaged, and is made again: {cause}");
                *self.indexer.reader.lock().expect("a panic ends the server") = None;
                search::remove_files(&path);
            } else {
                log::warn!("The search index is kept as it is, and is brought up to date later: {cause}");
            }
            // On a full disk the next try fails too.
            if last_failure.is_some_and(|at| at.elapsed() < SECOND_TRY) {
                std::thread::sleep(SECOND_TRY);
            }
            last_failure = Some(Instant::now());
        }
    }

    fn keep_index(&self, path: &Path) -> Result<Infallible> {
        self.cx.paths.create()?;
        let mut index = Index::open(path)?;
        // Oldest first, because a search takes the passage that was indexed last for the latest.
        let agents: Vec<Handle> = self.view().agents().rev().map(|agent| agent.handle).collect();
        let others = self.cx.db.read(|db| Ok([notes::handles(db)?, tasks::handles(db)?].concat()))?;
        // A board that is not yet read would make its open tasks look closed.
        for project in Project::all(&self.cx.paths) {
            let _ = self.board(&project);
        }
        self.indexer.enqueue(agents.into_iter().chain(others).chain(index.handles()?));
        *self.indexer.reader.lock().expect("a panic ends the server") = Some(Index::open(path)?);
        // A reboot may have cut the embedding short.
        self.embedder.stale.wake();
        loop {
            self.index_batch(&mut index, self.indexer.next_batch()?)?;
        }
    }

    fn index_batch(&self, index: &mut Index, handles: Vec<Handle>) -> Result<()> {
        let (mut updates, mut reader) = (Vec::new(), Reader::new(&self.cx.paths));
        for handle in handles {
            match self.cx.db.read(|db| tasks::get(db, handle)) {
                Ok(Some(task)) => updates.extend(self.task_updates(index, &task)?),
                Ok(None) => updates.extend(self.update(index, handle, &mut reader)?),
                Err(cause) => log::warn!("{handle} is not indexed: {cause}"),
            }
            let bytes: usize = updates.iter().flat_map(|update| &update.texts).map(|text| text.text.len()).sum();
            if bytes > BATCH_BYTES {
                self.apply(index, &std::mem::take(&mut updates))?;
            }
        }
        self.apply(index, &updates)
    }

    fn apply(&self, index: &mut Index, updates: &[Update]) -> Result<()> {
        index.apply(updates)?;
        if updates.iter().any(Update::changes_prose) {
            self.embedder.stale.wake();
        }
        Ok(())
    }

    /// Returns the updates that replace a task's text, if it has changed. A closed or unreadable task keeps what it
    /// has.
    fn task_updates(&self, index: &Index, task: &tasks::Entry) -> Result<Vec<Update>> {
        let (project, indexed) = (Project::at(&self.cx.paths, &task.project), index.subject(task.handle)?);
        let mut spec = self.known_board(&project).open_spec(&task.id).cloned();
        if spec.is_none() && indexed.is_none() {
            // A closed task is looked for in the backlog's history, which is slow, only if the index lacks it.
            spec = project.store().ok().flatten().and_then(|store| store.spec(&task.id).ok().flatten());
        }
        let Some(spec) = spec else { return Ok(Vec::new()) };
        let (handle, text) = (task.handle, format!("{} {}", task.id, spec.goal()));
        let digest = Sha256::digest(&text);
        let version = format!("{digest:x}");
        if indexed.as_ref().is_some_and(|indexed| indexed.version == version) {
            return Ok(Vec::new());
        }
        let source = i64::from_le_bytes(std::array::from_fn(|at| digest[at]));
        let texts = vec![Text { kind: HitKind::Task, part: None, source, text, is_prose: true }];
        let (title, project) = (Some(text::title(&spec.title)), Some(project.top));
        let subject = Some(Subject { version, title, task: Some(spec.id), project, updated: spec.updated });
        let update = Update { handle, subject, texts };
        Ok(if indexed.is_some() { vec![Update::removal(handle), update] } else { vec![update] })
    }

    /// Returns what the index lacks of one handle.
    fn update(&self, index: &Index, handle: Handle, reader: &mut Reader<'_>) -> Result<Option<Update>> {
        let (indexed, agent) = (index.subject(handle)?, self.view().get(handle));
        if let Some(agent) = agent {
            return conversation(index, reader, &agent, indexed);
        }
        let note = self.cx.db.read(|db| notes::get(db, handle));
        let Ok(note) = note.inspect_err(|cause| log::warn!("{handle} is not indexed: {cause}")) else {
            return Ok(None);
        };
        Ok(match (note, indexed) {
            (Some(note), None) => {
                let subject =
                    Subject { project: self.project_of(&note), updated: note.created_usec, ..Subject::default() };
                let text = Text { kind: HitKind::Note, part: None, source: 0, text: note.text, is_prose: true };
                Some(Update { handle, subject: Some(subject), texts: vec![text] })
            }
            (None, Some(_)) => Some(Update::removal(handle)),
            _ => None,
        })
    }

    /// A note belongs to the project of the agent that wrote it, or else of one that it mentions.
    fn project_of(&self, note: &Note) -> Option<PathBuf> {
        let mut handles = possible_handles(&note.client).into_iter().chain(note.mentions.iter().copied());
        handles.find_map(|handle| self.view().get(handle)?.home().map(Path::to_owned))
    }
}

/// Returns what the index lacks of a conversation. Entries that compaction drops stay, so it is still found by them.
fn conversation(
    index: &Index,
    reader: &mut Reader<'_>,
    agent: &Agent,
    indexed: Option<Subject>,
) -> Result<Option<Update>> {
    let Some(id) = &agent.id else { return Ok(None) };
    let subject_at = |version| Subject {
        version,
        title: Some(agent.title.clone()),
        task: None,
        project: agent.home().map(Path::to_owned),
        updated: agent.updated_usec,
    };
    let version = indexed.as_ref().map(|indexed| indexed.version.clone());
    let transcript = match reader.transcript_if_changed(&agent.workspace, id, version.as_deref()) {
        Ok(Some(transcript)) => transcript,
        // A record can change with no new text, and it can learn of a text after the index has.
        Ok(None) => {
            let subject = version.map(subject_at);
            return Ok((subject != indexed).then(|| Update { handle: agent.handle, subject, texts: Vec::new() }));
        }
        // A damaged conversation keeps what it has in the index.
        Err(_) => return Ok(None),
    };
    let Ok(goal) = transcript.goal() else { return Ok(None) };
    let mut known = index.sources(agent.handle)?;
    let mut texts = Vec::new();
    if let Some((text, source)) = goal
        && known.insert(source)
    {
        texts.push(Text { kind: HitKind::Goal, part: None, source, text, is_prose: true });
    }
    for entry in transcript.entries().iter().filter(|entry| known.insert(entry.fingerprint)) {
        for Part { part, kind, text, .. } in transcript.parts(entry) {
            // The first entry repeats the goal.
            let is_prose = kind == PartKind::Text || (entry.author == Author::Operator && entry.number > 1);
            texts.push(Text { kind: HitKind::Transcript, part: Some(part), source: entry.fingerprint, text, is_prose });
        }
    }
    Ok(Some(Update { handle: agent.handle, subject: transcript.version().map(subject_at), texts }))
}
