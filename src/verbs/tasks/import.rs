//! Import: makes a task of each open item of a list, or brings the item's task up to date.

use crate::context::Context;
use crate::model::error::{Result, bail, error};
use crate::model::import::{Imported, ImportedTask, Item, List, Outcome, matches};
use crate::model::op::Op;
use crate::model::options::ImportTasks;
use crate::model::task::{TaskSpec, require_tag};
use crate::model::text::{count, some_of};
use crate::model::time::Usec;
use crate::substrate::balls::command::{BacklogLock, Line};
use crate::substrate::balls::{Project, Store, import};
use crate::verbs::once;
use crate::work;
use crate::work::tasks::backlog::{actor, bl, operator_environment, report, set_up, stamp};

pub fn import(cx: &Context, op: &mut Op, [text]: [&str; 1], options: ImportTasks) -> Result<Imported> {
    let actor = actor(options.actor.as_deref())?;
    options.tags.iter().try_for_each(|tag| require_tag(tag))?;
    let List { items, mut notices } = List::read(text, &options.tags)?;
    let (done, items): (Vec<Item>, Vec<Item>) = items.into_iter().partition(|item| item.is_done);
    let project = work::tasks::project(cx, options.directory.as_deref())?;
    op.cwd = Some(project.top.clone());
    operator_environment(cx, &project, options.environment)?;
    let backlog = if options.dry_run { None } else { Some(set_up(cx, &project)?) };
    // Another machine may have imported the same list.
    if let Some(backlog) = backlog.as_ref().filter(|_| project.is_shared())
        && bl(cx, backlog, &Line::new(&["sync"]))?.missed_remote()
    {
        bail!(Failed, "the backlog's remote cannot be reached, so a task could be made twice; nothing was imported");
    }

    let (tasks, of_tasks) = once::decide(cx, op, |_| {
        let known = project.store()?.map(|store| store.all_specs()).transpose()?.unwrap_or_default();
        // The items that are done take part, so that no open one gets the task of one with the same title.
        let found = matches(&[&items[..], &done].concat(), &known);
        let (of_open, of_done) = found.split_at(items.len());
        let notices = about_done(of_done, of_open).into_iter().chain(about_claimed(&items, of_open));
        Ok((plan(&items, of_open, &known, options.dry_run)?, Vec::from_iter(notices)))
    })?;
    notices.extend(of_tasks);
    if let Some(backlog) = &backlog {
        notices.extend(create(cx, op, backlog, &actor, &items, &tasks)?);
        update(cx, op, backlog, &actor, &items, &tasks)?;
    }
    op.summary = summary(&tasks, options.dry_run);
    op.set_notices(&notices);
    Ok(Imported { summary: op.summary.clone(), tasks, notices })
}

/// Decides what becomes of each item.
fn plan(
    items: &[Item],
    found: &[Option<&TaskSpec>],
    known: &[TaskSpec],
    is_dry_run: bool,
) -> Result<Vec<ImportedTask>> {
    let new = if is_dry_run { 0 } else { found.iter().filter(|task| task.is_none()).count() };
    let mut new_ids = import::new_ids(new, known.iter().map(|task| &task.id))?.into_iter();
    let decide = |(item, task): (&Item, Option<&TaskSpec>)| ImportedTask {
        id: task.map(|task| task.id.clone()).or_else(|| new_ids.next()),
        title: item.title.clone(),
        outcome: item.outcome(task),
    };
    Ok(items.iter().zip(found.iter().copied()).map(decide).collect())
}

/// Says how many items the list has as done, and which of those still have an open task.
fn about_done(done: &[Option<&TaskSpec>], open: &[Option<&TaskSpec>]) -> Option<String> {
    let mut left = Vec::from_iter(done.iter().flatten());
    left.retain(|task| !task.closed && !open.iter().flatten().any(|own| own.id == task.id));
    let notice = format!("left out {} that the list has as done", count(done.len(), "item"));
    match (done, &left[..]) {
        ([], _) => None,
        (_, []) => Some(notice),
        _ => Some(format!("{notice}; still open here: {}", some_of(left.iter().map(|task| &task.id)))),
    }
}

/// Names the tasks that change while somebody works on them.
fn about_claimed(items: &[Item], found: &[Option<&TaskSpec>]) -> Option<String> {
    let changed = items.iter().zip(found).filter_map(|(item, task)| task.filter(|task| item.has_changed(task)));
    let claimed = Vec::from_iter(changed.filter(|task| !task.closed && task.claimant.is_some()).map(|task| &task.id));
    (!claimed.is_empty()).then(|| {
        format!("work has begun on the old text of {}; `yog message` tells an agent of the change", some_of(claimed))
    })
}

fn store(project: &Project) -> Result<Store> {
    project.store()?.ok_or_else(|| error!(Failed, "the backlog of {} has gone", project.top.display()))
}

/// Adds all the new tasks in one commit.
fn create(
    cx: &Context,
    op: &mut Op,
    backlog: &BacklogLock,
    actor: &str,
    items: &[Item],
    tasks: &[ImportedTask],
) -> Result<Vec<String>> {
    let now = Usec::now();
    let new = items.iter().zip(tasks).filter(|(_, task)| task.outcome == Outcome::Created);
    let records = new.filter_map(|(item, task)| Some(import::new_record(task.id.as_ref()?, item, now)));
    let records = records.collect::<Result<Vec<_>>>()?;
    once::step(cx, op, "create", |step| {
        if records.is_empty() || store(&backlog.project)?.has_change_with(&stamp(step.op)) {
            return step.keep(Vec::new());
        }
        let notices = report(step.op, bl(cx, backlog, &Line::import(actor, records).with("-m", [stamp(step.op)]))?);
        step.keep(notices)
    })
}

/// Updates the tasks whose items have changed. Before a repeat, some may have been updated already.
fn update(
    cx: &Context,
    op: &Op,
    backlog: &BacklogLock,
    actor: &str,
    items: &[Item],
    tasks: &[ImportedTask],
) -> Result<()> {
    let store = store(&backlog.project)?;
    for (item, ImportedTask { id, .. }) in items.iter().zip(tasks).filter(|(_, task)| task.outcome == Outcome::Updated)
    {
        let task = id.as_ref().map(|id| store.open_spec(id)).transpose()?.flatten();
        let Some(task) = task.filter(|task| item.outcome(Some(task)) == Outcome::Updated) else { continue };
        let mut line = Line::by("update", actor).with("-m", [stamp(op)]).with("-t", &item.given_tags);
        let mut operands = vec![task.id.to_string()];
        if item.has_changed(&task) {
            line = line.with("--title", [&item.title]).with("--body", [item.body_for(&task)]);
            line = line.with("-t", &item.tags).with("--no-tag", item.dropped_tags(&task));
            operands.extend(import::extras(item).into_iter().map(|(key, value)| format!("{key}={value}")));
        }
        bl(cx, backlog, &line.on(&Vec::from_iter(operands.iter().map(String::as_str))))?;
    }
    Ok(())
}

fn summary(tasks: &[ImportedTask], is_dry_run: bool) -> String {
    let outcomes = [
        (Outcome::Created, "new"),
        (Outcome::Updated, "updated"),
        (Outcome::Unchanged, "unchanged"),
        (Outcome::Closed, "closed already"),
    ];
    let part = |(outcome, words)| match tasks.iter().filter(|task| task.outcome == outcome).count() {
        0 => None,
        number => Some(format!("{number} {words}")),
    };
    let parts = Vec::from_iter(outcomes.into_iter().filter_map(part));
    let verb = if is_dry_run { "Would import" } else { "Imported" };
    let total = format!("{verb} {}", count(tasks.len(), "item"));
    if parts.is_empty() { total } else { format!("{total}: {}", parts.join(", ")) }
}
