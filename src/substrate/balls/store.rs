//! A project's tasks, read from the store's last commit. Its files may be halfway through a change; a commit is not.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use balls::task::On;
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::Project;
use crate::model::error::{Doing, Result};
use crate::model::name::TaskId;
use crate::model::task::TaskSpec;
use crate::model::text::one_line;
use crate::model::time::Usec;

const WHAT: &str = "read the tasks";
/// How many of the latest commits are searched for one that an op made before a crash.
const RECENT: usize = 200;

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
        let tip = rebasing.ok().and_then(|id| id.trim().parse().ok());
        let tip = tip.map_or_else(|| repo.head_id().map(gix::Id::detach).doing(WHAT), Ok)?;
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

    /// Reads a task, open or closed. A closed one is found in the history, as it was just before its close.
    pub fn spec(&self, task: &TaskId) -> Result<Option<TaskSpec>> {
        if self.is_open(task) {
            return self.open_spec(task);
        }
        let Some((closed, commit)) =
            self.history().find_map(|commit| Some((closed_by(&commit).filter(|spec| spec.id == *task)?, commit)))
        else {
            return Ok(None);
        };
        let file =
            commit.parent_ids().next().map(|before| find(&self.repo, before.detach(), &format!("tasks/{task}.md")));
        let whole = file.transpose()?.flatten().map(|file| self.parse(task, file)).transpose()?;
        Ok(Some(whole.map(|spec| TaskSpec { closed: true, updated: closed.updated, ..spec }).unwrap_or(closed)))
    }

    /// The task of a recent commit whose message has this line.
    pub fn changed_with(&self, line: &str) -> Option<TaskId> {
        let has_line = |commit: &gix::Commit<'_>| commit.message_raw_sloppy().lines().any(|own| own == line.as_bytes());
        trailer(&self.history().take(RECENT).find(has_line)?, "bl-id")?.parse().ok()
    }

    fn history(&self) -> impl Iterator<Item = gix::Commit<'_>> {
        let parent = |commit: &gix::Commit<'_>| self.repo.find_commit(commit.parent_ids().next()?).ok();
        std::iter::successors(self.repo.find_commit(self.tip).ok(), parent)
    }

    fn board(&self, known: &Board) -> Result<Board> {
        let mut board = Board { tip: Some(self.tip), ..Board::default() };
        for (id, file) in &self.files {
            let same = known.open.get(id).filter(|(known, _)| known == file).map(|(_, spec)| Ok(spec.clone()));
            board.open.insert(id.clone(), (*file, same.unwrap_or_else(|| self.parse(id, *file).map(Arc::new))?));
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
        let text = String::from_utf8_lossy(&self.repo.find_blob(file).doing(WHAT)?.data).into_owned();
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
        Ok(TaskSpec {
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
    }
}

/// The value of a commit's trailer. The last match counts, because a title or a note may look like a trailer too.
fn trailer(commit: &gix::Commit<'_>, key: &str) -> Option<String> {
    let values = commit
        .message_raw_sloppy()
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b": "));
    values.map(|value| value.to_str_lossy().into_owned())
}

fn closed_by(commit: &gix::Commit<'_>) -> Option<TaskSpec> {
    trailer(commit, "bl-op").filter(|op| op == "close")?;
    let title = commit.message_raw_sloppy().lines().next()?.to_str_lossy().into_owned();
    let spec = bare(trailer(commit, "bl-id")?.parse().ok()?, title, moment(commit.time().ok()?.seconds));
    Some(TaskSpec { closed: true, claimant: trailer(commit, "bl-actor"), ..spec })
}
