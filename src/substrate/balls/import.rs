//! The records that `bl import` takes. It adds any number of tasks in one commit, under ids that its caller chooses.

use balls::id::IdScheme;
use balls::task::Task;
use serde_json::Value;

use super::Store;
use crate::model::error::{Doing, Result, error};
use crate::model::import::Item;
use crate::model::name::TaskId;
use crate::model::time::Usec;

/// The keys that yog adds to the file of an imported task.
pub(super) const SOURCE: &str = "source";
pub(super) const IMPORTED: &str = "imported";

/// Returns new ids in ascending order, which is the board's order for tasks of the same second.
pub fn new_ids<'a>(number: usize, taken: impl Iterator<Item = &'a TaskId>) -> Result<Vec<TaskId>> {
    let mut taken = Vec::from_iter(taken.map(TaskId::to_string));
    let known = taken.len();
    for _ in 0..number {
        taken.push(IdScheme::default().mint(&taken).doing("choose an id")?);
    }
    taken[known..].sort();
    taken[known..].iter().map(|id| id.parse()).collect()
}

/// Returns the keys that tie a task to the item that it was made from.
pub fn extras(item: &Item) -> Vec<(&'static str, String)> {
    let mark = serde_json::to_string(&item.mark()).expect("it is plain data");
    item.source.iter().map(|url| (SOURCE, url.clone())).chain([(IMPORTED, mark)]).collect()
}

pub fn new_record(id: &TaskId, item: &Item, now: Usec) -> Result<Value> {
    let extra = extras(item).into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect();
    let (title, body, tags) = (item.title.clone(), item.body.clone(), item.all_tags());
    record(id, Task { title, body, tags, extra, created: now.seconds(), updated: now.seconds(), ..Task::default() })
}

/// Returns the record that makes a closed task open and unclaimed again, with `body`.
pub fn reopened_record(store: &Store, id: &TaskId, body: String) -> Result<Value> {
    let file =
        store.last_file(id)?.ok_or_else(|| error!(NotFound, "the backlog's history lacks the file of task {id}"))?;
    let task = Task::parse(&file).doing(format_args!("read task {id}"))?;
    record(id, Task { claimant: None, updated: Usec::now().seconds(), body, ..task })
}

fn record(id: &TaskId, task: Task) -> Result<Value> {
    let mut record = serde_json::to_value(&task).doing("write a task")?;
    record["id"] = id.as_str().into();
    record["body"] = task.body.into();
    Ok(record)
}
