//! A task's record, and its diff.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use crate::context::Context;
use crate::model::agent::Agent;
use crate::model::attention::Signal;
use crate::model::delivery::Delivered;
use crate::model::error::{Result, bail};
use crate::model::files::{Change, Selection};
use crate::model::handle::Handle;
use crate::model::name::TaskId;
use crate::model::options::{OfTask, TaskDiff};
use crate::model::progress::Stage;
use crate::model::reply::page_of_changes;
use crate::model::task::{Attempt, Column, Task, TaskSpec};
use crate::model::text::count;
use crate::registry::{find, survey};
use crate::store::deliveries;
use crate::store::tasks::{self, Entry, Worker};
use crate::substrate::balls::Project;
use crate::substrate::git::Checkout;
use crate::substrate::git::diff::Totals;
use crate::work::tasks::LoadedTask;

/// What a record is made from, beside the task itself.
pub struct Around<'a> {
    pub project: &'a Project,
    pub is_open: &'a dyn Fn(&TaskId) -> bool,
    pub costs: &'a HashMap<TaskId, f64>,
    pub deliveries: &'a HashMap<TaskId, Delivered>,
    pub agent: &'a dyn Fn(Handle) -> Option<Arc<Agent>>,
}

/// Makes a task's record without the body, as a board has it.
pub fn record(around: &Around<'_>, spec: &TaskSpec, entry: &Entry, workers: &[Worker]) -> Task {
    let agents: Vec<_> = workers.iter().filter_map(|worker| Some((worker, (around.agent)(worker.agent)?))).collect();
    let at_work = || agents.iter().filter(|(worker, _)| !worker.released).map(|(_, agent)| agent);
    let stage = if spec.closed || at_work().any(|agent| entry.progress.stage.is_outdated(agent.updated_usec)) {
        &Stage::Working
    } else {
        &entry.progress.stage
    };
    let mut attention = BTreeSet::from_iter(at_work().flat_map(|agent| agent.attention.iter().copied()));
    if matches!(stage, Stage::Stuck { .. }) && at_work().next().is_none() {
        attention.insert(Signal::Review);
    }
    let attempt = |(worker, agent): &(&Worker, Arc<Agent>)| Attempt {
        agent: agent.handle,
        name: agent.name.clone(),
        state: agent.state,
        doing: agent.doing.clone(),
        engine: agent.engine.clone(),
        model: agent.model.clone(),
        branch: agent.branch.clone(),
        released: worker.released,
        cost_usd: worker.cost_usd,
        duration_ms: agent.updated_usec.since(agent.created_usec).as_millis() as u64,
        files: None,
        added_lines: None,
        removed_lines: None,
    };
    Task {
        id: spec.id.clone(),
        handle: entry.handle,
        project: entry.project.clone(),
        title: spec.title.clone(),
        body: None,
        column: if matches!(stage, Stage::Proposed { .. }) { Column::Gated } else { spec.column(around.is_open) },
        priority: spec.priority,
        tags: spec.tags.clone(),
        parent: spec.parent.clone(),
        blockers: spec.needs.iter().chain(&spec.subtasks).filter(|other| (around.is_open)(other)).cloned().collect(),
        claimant: spec.claimant.clone(),
        worktree: (spec.claimant.is_some() && !spec.closed)
            .then(|| around.project.worktree(&spec.id))
            .filter(|path| path.exists()),
        updated_usec: spec.updated,
        agents: agents.iter().map(|(_, agent)| agent.handle).collect(),
        attempts: agents.iter().map(attempt).collect(),
        cost_usd: around.costs.get(&spec.id).copied(),
        attention: attention.into_iter().collect(),
        why: stage.why(),
        job: entry.progress.job,
        source: spec.source.clone(),
        delivered: around.deliveries.get(&spec.id).filter(|_| spec.closed).cloned().map(Box::new),
        column_tasks: None,
        notices: Vec::new(),
    }
}

/// Makes a task's whole record, as an action returns it.
pub(super) fn full_record(cx: &Context, task: &LoadedTask, notices: Vec<String>) -> Result<Task> {
    let (workers, costs) =
        cx.db.read(|db| Ok((tasks::workers(db, task.entry.handle)?, tasks::costs(db, &task.project.top)?)))?;
    let agent = |handle| Some(survey::agent(cx, &find::by_handle(cx, handle).ok()?).ok()?.member.record.into());
    let deliveries = &HashMap::from_iter(delivered(cx, task)?.map(|own| (task.spec.id.clone(), own)));
    let is_open = &|other: &TaskId| task.store.is_open(other);
    let around = Around { project: &task.project, is_open, costs: &costs, deliveries, agent: &agent };
    Ok(Task { body: Some(task.spec.body.clone()), notices, ..record(&around, &task.spec, &task.entry, &workers) })
}

fn delivered(cx: &Context, task: &LoadedTask) -> Result<Option<Delivered>> {
    cx.db.read(|db| deliveries::of_task(db, &task.project.top, &task.spec.id))
}

pub fn get(cx: &Context, [task]: [&str; 1], options: OfTask) -> Result<Task> {
    let task = LoadedTask::find(cx, task, options.directory.as_deref())?;
    let mut record = full_record(cx, &task, Vec::new())?;
    for attempt in &mut record.attempts {
        let place = find::by_handle(cx, attempt.agent)?.setup.map(|setup| setup.place.checkout);
        // A later claim has the same worktree.
        let Some(worktree) = place.filter(|worktree| worktree.exists() && (!attempt.released || task.spec.closed))
        else {
            continue;
        };
        let totals = Checkout::at(&worktree).and_then(|checkout| Totals::of(changes(cx, &task, &checkout, &|_| true)?));
        if let Ok(Totals { files, added_lines, removed_lines, .. }) = totals {
            attempt.files = Some(files);
            attempt.added_lines = Some(added_lines);
            attempt.removed_lines = Some(removed_lines);
        }
    }
    Ok(record)
}

/// Shows what the task's worktree would deliver, committed or not. Of a closed task, it shows what was delivered.
pub fn diff(cx: &Context, [task]: [&str; 1], options: TaskDiff) -> Result<Vec<Change>> {
    let task = LoadedTask::find(cx, task, options.directory.as_deref())?;
    let id = &task.spec.id;
    let chosen = options.agent.map(|agent| find::agent(cx, &agent)).transpose()?;
    if let Some(agent) =
        chosen.as_ref().filter(|agent| agent.assignment.as_ref().is_none_or(|own| own.task != task.entry.handle))
    {
        bail!(
            NotFound,
            "agent {} is no attempt at task {id}; `yog task compare {id}` shows those that are",
            agent.handle
        );
    }
    // Of several attempts, the commit is only one's work.
    let is_for_task = chosen.as_ref().is_none_or(|agent| !task.is_attempt(agent));
    let mut agents = match chosen {
        Some(agent) => vec![agent],
        None => task.at_work(cx)?,
    };
    if agents.len() > 1 {
        bail!(
            Ambiguous,
            "task {id} has {}; name one with --agent, as `yog task compare {id}` lists them",
            count(agents.len(), "attempt")
        );
    }
    let worktree = agents
        .pop()
        .and_then(|agent| agent.setup)
        .map_or_else(|| task.project.worktree(id), |setup| setup.place.checkout);
    let Ok(worktree) = worktree.canonicalize() else {
        let commit = delivered(cx, &task)?.and_then(|own| own.commit).or(task.spec.commit.clone());
        if let Some(commit) = commit.filter(|_| task.spec.closed && is_for_task) {
            let selection = Selection::new(&options.paths, options.directory.as_deref(), &[&task.project.top])?;
            let wanted = |path: &Path| selection.has_after(path, options.after.as_deref());
            let main = task.project.checkout()?;
            return page_of_changes(main.changes_between(&format!("{commit}^"), &commit, &wanted)?, options.limit);
        }
        let remedy = if task.spec.closed {
            format!("it is closed, and `git log -p -F --grep '[{id}]'` shows its work")
        } else {
            "a claim makes one".into()
        };
        bail!(NotFound, "task {id} has no worktree; {remedy}");
    };
    let selection = Selection::new(&options.paths, options.directory.as_deref(), &[&worktree, &task.project.top])?;
    let wanted = |path: &Path| selection.has_after(path, options.after.as_deref());
    page_of_changes(changes(cx, &task, &Checkout::at(&worktree)?, &wanted)?, options.limit)
}

/// Returns the changes in a worktree since it left the task's target.
fn changes<'a>(
    cx: &Context,
    task: &LoadedTask,
    worktree: &'a Checkout,
    wanted: &dyn Fn(&Path) -> bool,
) -> Result<impl Iterator<Item = Result<Change>> + use<'a>> {
    let base = worktree.fork_tree(&task.target()?)?;
    worktree.changes_since(&base, wanted, &task.confined(cx).access(&worktree.top))
}
