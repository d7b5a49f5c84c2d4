//! A project's tasks, read from the store's last commit. Its files may be halfway through a change; a commit is not.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use balls::task::On;
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::Project;
use super::import::{IMPORTED, SOURCE};
use crate::model::error::{Doing, Result};
use crate::model::name::TaskId;
use crate::model::task::TaskSpec;
use crate::model::text::one_line;
use crate::model::time::Usec;

const WHAT: &str = "read the tasks";
/// How many of the latest commits are searched for one that an op made before a crash.
const RECENT: usize = 200;
/// The start of the line in a close's message that names the delivered commit.
pub const DELIVERED_AS: &str = "Delivered by yog as ";

pub struct Store {
    repo: gix::Repository,
    tip: ObjectId,
    /// The file of each open task.
    files: BTreeMap<TaskId, ObjectId>,
}

/// Every task of a project at one commit.
#[derive(Default)]
pub struct Board {
    tip: Option<ObjectId>,
    open: BTreeMap<TaskId, (ObjectId, Arc<TaskSpec>)>,
    /// The closed tasks, latest first, with only what their commits' messages say.
    closed: Vec<Arc<TaskSpec>>,
}

impl Project {
    /// Returns `None` if balls is not set up here.
    pub fn store(&self) -> Result<Option<Store>> {
        self.head()?.map(Store::read).transpose()
    }

    fn head(&self) -> Result<Option<(gix::Repository, ObjectId)>> {
        if !self.is_set_up() {
            return Ok(None);
        }
        let repo = gix::open_opts(self.folders().store(), gix::open::Options::isolated()).doing(WHAT)?;
        // While balls rebases onto a remote, HEAD is detached and moves, so the commit from before the rebase is read.
        let rebasing = std::fs::read_to_string(repo.git_dir().join("rebase-merge/orig-head"));
        let tip = match rebasing.ok().and_then(|id| id.trim().parse().ok()) {
            Some(before) => before,
            None => repo.head_id().doing(WHAT)?.detach(),
        };
        Ok(Some((repo, tip)))
    }

    /// The board as it is now. Only what differs from `known` is read.
    pub fn board(&self, known: &Arc<Board>) -> Result<Arc<Board>> {
        match self.head()? {
            Some((_, tip)) if Some(tip) == known.tip => Ok(known.clone()),
            Some(head) => Store::read(head)?.board(known).map(Arc::new),
            None => Ok(Arc::default()),
        }
    }
}

impl Store {
    fn read((repo, tip): (gix::Repository, ObjectId)) -> Result<Self> {
        let mut files = BTreeMap::new();
        if let Some(folder) = find(&repo, tip, "tasks")? {
            for file in repo.find_tree(folder).doing(WHAT)?.decode().doing(WHAT)?.entries {
                let id = file.filename.to_str().ok().and_then(|name| name.strip_suffix(".md")?.parse().ok());
                files.extend(id.map(|id| (id, file.oid.to_owned())));
            }
        }
        Ok(Self { repo, tip, files })
    }

    pub fn is_open(&self, task: &TaskId) -> bool {
        self.files.contains_key(task)
    }

    pub fn open_spec(&self, task: &TaskId) -> Result<Option<TaskSpec>> {
        self.files.get(task).map(|file| self.parse(task, *file)).transpose()
    }

    /// Reads the open tasks, in the order of their ids. Unlike a new [`Board`], this does not walk the history.
    pub fn open_specs(&self) -> Result<Vec<TaskSpec>> {
        self.files.iter().map(|(id, file)| self.parse(id, *file)).collect()
    }

    /// Reads a task, open or closed. A closed one is found in the history, as it was just before its close.
    pub fn spec(&self, task: &TaskId) -> Result<Option<TaskSpec>> {
        if self.is_open(task) {
            return self.open_spec(task);
        }
        let Some((closed, commit)) = self.closes().find(|(closed, _)| closed.id == *task) else { return Ok(None) };
        self.completed(closed, &commit).map(Some)
    }

    /// Reads every task whole: the open ones, and then the closed ones, latest first.
    pub fn all_specs(&self) -> Result<Vec<TaskSpec>> {
        let mut all = self.open_specs()?;
        let mut listed = HashSet::new();
        for (closed, commit) in self.closes() {
            if !self.is_open(&closed.id) && listed.insert(closed.id.clone()) {
                all.push(self.completed(closed, &commit)?);
            }
        }
        Ok(all)
    }

    /// Reads a closed task's file as it was just before its close.
    pub(super) fn last_file(&self, task: &TaskId) -> Result<Option<String>> {
        let Some((_, commit)) = self.closes().find(|(closed, _)| closed.id == *task) else { return Ok(None) };
        self.file_before(task, &commit)?.map(|file| self.text(file)).transpose()
    }

    fn closes(&self) -> impl Iterator<Item = (TaskSpec, gix::Commit<'_>)> {
        self.history().filter_map(|commit| Some((closed_by(&commit)?, commit)))
    }

    fn file_before(&self, task: &TaskId, commit: &gix::Commit<'_>) -> Result<Option<ObjectId>> {
        let Some(before) = commit.parent_ids().next() else { return Ok(None) };
        find(&self.repo, before.detach(), &format!("tasks/{task}.md"))
    }

    /// Adds to what the message of a close says all that the task's file had.
    fn completed(&self, closed: TaskSpec, close: &gix::Commit<'_>) -> Result<TaskSpec> {
        let Some(file) = self.file_before(&closed.id, close)? else { return Ok(closed) };
        let whole = self.parse(&closed.id, file)?;
        Ok(TaskSpec { closed: true, updated: closed.updated, commit: closed.commit, ..whole })
    }

    fn text(&self, file: ObjectId) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.repo.find_blob(file).doing(WHAT)?.data).into_owned())
    }

    /// The task of a recent commit whose message has this line.
    pub fn changed_with(&self, line: &str) -> Option<TaskId> {
        trailer(&self.recent_with(line)?, "bl-id")?.parse().ok()
    }

    /// Whether the message of a recent commit has this line. An import's commit names no task.
    pub fn has_change_with(&self, line: &str) -> bool {
        self.recent_with(line).is_some()
    }

    fn recent_with(&self, line: &str) -> Option<gix::Commit<'_>> {
        let has_line = |commit: &gix::Commit<'_>| commit.message_raw_sloppy().lines().any(|own| own == line.as_bytes());
        self.history().take(RECENT).find(has_line)
    }

    fn history(&self) -> impl Iterator<Item = gix::Commit<'_>> {
        let parent = |commit: &gix::Commit<'_>| self.repo.find_commit(commit.parent_ids().next()?).ok();
        std::iter::successors(self.repo.find_commit(self.tip).ok(), parent)
    }

    fn board(&self, known: &Board) -> Result<Board> {
        let mut board = Board { tip: Some(self.tip), ..Board::default() };
        for (id, file) in &self.files {
            let spec = match known.open.get(id) {
                Some((same, spec)) if same == file => spec.clone(),
                _ => Arc::new(self.parse(id, *file)?),
            };
            board.open.insert(id.clone(), (*file, spec));
        }
        for commit in self.history() {
            if Some(commit.id) == known.tip {
                board.closed.extend(known.closed.iter().cloned());
                break;
            }
            board.closed.extend(closed_by(&commit).map(Arc::new));
        }
        // balls gives the id of a closed task out again.
        let mut listed = HashSet::new();
        board.closed.retain(|spec| !self.is_open(&spec.id) && listed.insert(spec.id.clone()));
        Ok(board)
    }

    /// Parses a task's file. A damaged one gives a task that waits for itself, so it shows and nothing starts it.
    fn parse(&self, id: &TaskId, file: ObjectId) -> Result<TaskSpec> {
        let text = self.text(file)?;
        let task = match balls::task::Task::parse(&text) {
            Ok(task) => task,
            Err(cause) => {
                let title = format!("damaged: {}", one_line(&cause.to_string(), 200));
                return Ok(TaskSpec { body: text, needs: vec![id.clone()], ..bare(id.clone(), title, Usec(0)) });
            }
        };
        let blockers = |on| {
            task.blockers
                .iter()
                .filter(|blocker| blocker.on == on)
                .filter_map(|blocker| blocker.id.parse().ok())
                .collect()
        };
        let extra = |key: &str| task.extra.get(key).and_then(|value| value.as_str());
        Ok(TaskSpec {
            source: extra(SOURCE).map(str::to_owned),
            imported: extra(IMPORTED).and_then(|mark| serde_json::from_str(mark).ok()),
            needs: blockers(On::Claim),
            subtasks: blockers(On::Close),
            body: task.body,
            priority: task.priority,
            tags: task.tags,
            parent: task.parent.and_then(|parent| parent.parse().ok()),
            claimant: task.claimant,
            updated: moment(task.updated),
            ..bare(id.clone(), task.title, moment(task.created))
        })
    }
}

impl Board {
    pub fn is_open(&self, task: &TaskId) -> bool {
        self.open.contains_key(task)
    }

    pub fn open_spec(&self, task: &TaskId) -> Option<&TaskSpec> {
        self.open.get(task).map(|(_, spec)| &**spec)
    }

    /// The open tasks by rank, and then the closed ones, latest first.
    pub fn specs(&self) -> Vec<&Arc<TaskSpec>> {
        let mut specs: Vec<&Arc<TaskSpec>> = self.open.values().map(|(_, spec)| spec).collect();
        specs.sort_by(|a, b| a.rank().cmp(&b.rank()));
        specs.extend(&self.closed);
        specs
    }
}

fn find(repo: &gix::Repository, commit: ObjectId, path: &str) -> Result<Option<ObjectId>> {
    let tree = repo.find_commit(commit).and_then(|commit| commit.tree()).doing(WHAT)?;
    Ok(tree.lookup_entry_by_path(path).doing(WHAT)?.map(|entry| entry.object_id()))
}

fn moment(seconds: i64) -> Usec {
    Usec(seconds.saturating_mul(1_000_000))
}

fn bare(id: TaskId, title: String, created: Usec) -> TaskSpec {
    TaskSpec {
        id,
        title,
        body: String::new(),
        priority: None,
        tags: Vec::new(),
        parent: None,
        needs: Vec::new(),
        subtasks: Vec::new(),
        claimant: None,
        created,
        updated: created,
        closed: false,
        source: None,
        imported: None,
        commit: None,
    }
}

/// The value of a commit's trailer. The last match counts, because a title or a note may look like a trailer too.
fn trailer(commit: &gix::Commit<'_>, key: &str) -> Option<String> {
    let mut lines = commit.message_raw_sloppy().lines().rev();
    let value = lines.find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b": "))?;
    Some(value.to_str_lossy().into_owned())
}

fn closed_by(commit: &gix::Commit<'_>) -> Option<TaskSpec> {
    trailer(commit, "bl-op").filter(|op| op == "close")?;
    let title = commit.message_raw_sloppy().lines().next()?.to_str_lossy().into_owned();
    let spec = bare(trailer(commit, "bl-id")?.parse().ok()?, title, moment(commit.time().ok()?.seconds));
    let delivered =
        commit.message_raw_sloppy().lines().skip(1).find_map(|line| line.strip_prefix(DELIVERED_AS.as_bytes()));
    let delivered = delivered.and_then(|id| ObjectId::from_hex(id).ok()).map(|id| id.to_string());
    Some(TaskSpec { closed: true, claimant: trailer(commit, "bl-actor"), commit: delivered, ..spec })
}
