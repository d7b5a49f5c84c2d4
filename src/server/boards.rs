//! Each project's board, kept in memory, and the signals for the tasks that change.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::pending::Pending;
use super::{Event, Server};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::name::TaskId;
use crate::model::options::{self, Paging};
use crate::model::task::{Column, Task, TaskSpec};
use crate::store::deliveries;
use crate::store::tasks::{self, Entry, Worker};
use crate::substrate::balls::{Board, Project};
use crate::verbs::tasks::read::{self, Around};
use crate::work;

/// The changes within this time go out together.
const PACE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Boards {
    read: Mutex<HashMap<PathBuf, Arc<Board>>>,
    /// The projects whose tasks may have other records now.
    stale: Pending<BTreeSet<PathBuf>>,
}

impl Boards {
    /// Has a project's records made again, and those that differ signalled.
    pub fn mark_stale(&self, top: &Path) {
        self.stale.note(|projects| {
            projects.insert(top.to_owned());
        });
    }
}

impl Server {
    /// Returns a project's board as it was last read.
    pub(super) fn known_board(&self, project: &Project) -> Arc<Board> {
        self.boards.read.lock().expect("a panic ends the server").get(&project.top).cloned().unwrap_or_default()
    }

    pub(super) fn board(&self, project: &Project) -> Result<Arc<Board>> {
        let now = project.board(&self.known_board(project))?;
        self.boards.read.lock().expect("a panic ends the server").insert(project.top.clone(), now.clone());
        Ok(now)
    }

    /// Returns a project's records in the board's order, each with the task that it was made from.
    pub(super) fn records(&self, project: &Project) -> Result<Vec<(Task, Arc<TaskSpec>)>> {
        let (board, top) = (self.board(project)?, &project.top);
        let specs = board.specs();
        let (entries, workers, costs) = self.cx.db.read(|db| {
            Ok((tasks::of_project(db, top)?, tasks::workers_of_project(db, top)?, tasks::costs(db, top)?))
        })?;
        let mut entries: HashMap<TaskId, Entry> = entries.into_iter().map(|entry| (entry.id.clone(), entry)).collect();
        let new: Vec<&TaskId> = specs.iter().map(|spec| &spec.id).filter(|id| !entries.contains_key(id)).collect();
        if !new.is_empty() {
            let registered =
                self.cx.db.write(|db| new.iter().map(|id| tasks::register(db, top, id)).collect::<Result<Vec<_>>>())?;
            entries.extend(registered.into_iter().map(|entry| (entry.id.clone(), entry)));
        }
        let mut by_task: HashMap<Handle, Vec<Worker>> = HashMap::new();
        for worker in workers {
            by_task.entry(worker.task).or_default().push(worker);
        }
        let deliveries = &self.cx.db.read(|db| deliveries::of_tasks(db, top))?;
        let view = self.view();
        let around = Around {
            project,
            is_open: &|id| board.is_open(id),
            costs: &costs,
            deliveries,
            agent: &|agent| view.get(agent),
        };
        let record = |spec: &Arc<TaskSpec>| {
            let entry = &entries[&spec.id];
            (read::record(&around, spec, entry, by_task.get(&entry.handle).map_or(&[], Vec::as_slice)), spec.clone())
        };
        Ok(specs.into_iter().map(record).collect())
    }

    /// Notes that something may have changed in a project's backlog, on its branch, or in yog's part in its tasks.
    pub(super) fn project_changed(&self, top: &Path) {
        self.boards.mark_stale(top);
        self.fleets.wake();
    }

    /// The thread that signals and indexes the tasks that change. `first` are the projects that were there at the
    /// start.
    pub(super) fn watch_boards(&self, mut first: BTreeSet<PathBuf>) {
        let mut shown: HashMap<Handle, (Task, Arc<TaskSpec>)> = HashMap::new();
        loop {
            for top in self.boards.stale.wait(None) {
                let is_news = !first.remove(&top);
                let records = self
                    .records(&Project::at(&self.cx.paths, &top))
                    .inspect_err(|cause| log::warn!("{}: {cause}", top.display()));
                for (task, spec) in records.into_iter().flatten() {
                    let before = shown.get(&task.handle);
                    let is_same_text = before.is_some_and(|(_, known)| Arc::ptr_eq(known, &spec) || *known == spec);
                    if is_same_text && before.is_some_and(|(known, _)| *known == task) {
                        continue;
                    }
                    if !is_same_text {
                        self.indexer.enqueue([task.handle]);
                    }
                    if !task.attention.is_empty() {
                        self.matters.wake();
                    }
                    if is_news {
                        self.emit(Event::Task(Box::new(task.clone())));
                    }
                    shown.insert(task.handle, (task, spec));
                }
            }
            std::thread::sleep(PACE);
        }
    }
}

pub fn board(server: &Server, _: [&str; 0], options: options::Board) -> Result<Vec<Task>> {
    let here = options.directory.map(|directory| work::tasks::project(&server.cx, Some(&directory))).transpose()?;
    let mut all = Vec::new();
    for project in here.map_or_else(|| Project::all(&server.cx.paths), |project| vec![project]) {
        let mut tasks = Vec::from_iter(server.records(&project)?.into_iter().map(|(task, _)| task));
        if let Some(most) = options.per_column {
            shorten_columns(&mut tasks, most);
        }
        all.append(&mut tasks);
    }
    all.retain(|task| options.column.is_none_or(|column| task.column == column));
    let after = options
        .after
        .map(|after| all.iter().find(|task| task.id.as_str() == after).map_or(after, |task| task.handle.to_string()));
    Paging { limit: options.limit, after }.apply(all, |task| task.handle.to_string())
}

/// Keeps the first `most` tasks of each column. Those of a column that loses any say how many it has.
fn shorten_columns(tasks: &mut Vec<Task>, most: u32) {
    let mut counts: HashMap<Column, u32> = HashMap::new();
    tasks.retain(|task| {
        let count = counts.entry(task.column).or_default();
        *count += 1;
        *count <= most
    });
    for task in tasks {
        task.column_tasks = Some(counts[&task.column]).filter(|count| *count > most);
    }
}
