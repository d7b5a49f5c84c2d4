//! Undo: taking an agent's changes back, or restoring files from a checkpoint.

use std::path::PathBuf;

use crate::context::{Context, Lock};
use crate::conversation::mail::{self, Letter, Sender};
use crate::model::checkpoint::{Label, Occasion, Undone, some_skipped};
use crate::model::error::{Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::files::Selection;
use crate::model::op::Op;
use crate::model::options::Undo;
use crate::model::text::{count, one_line, some_of};
use crate::model::undo::Plan;
use crate::registry::{find, survey};
use crate::store::checkpoints::{Entry, Moment};
use crate::substrate::git::Checkout;
use crate::verbs::action::crash;
use crate::work::checkpoints::{Timeline, position};
use crate::work::merge;

/// So many of the files that an undo changed are named, to its caller and to the agent.
const MOST_NAMED: usize = 100;

pub fn undo(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Undo) -> Result<Undone> {
    let root = find::for_action(cx, op, agent)?.root;
    let _tree = cx.lock(Lock::Tree(root));
    let agent = find::by_handle(cx, root)?;
    let timeline = Timeline::existing(cx, &agent)?;
    let place = timeline.place;
    let selection = Selection::new(&options.paths, options.directory.as_deref(), &[&place.checkout, &place.project])?;

    // After a crash this goes by the checkpoints that the first try had, and so comes to the same steps.
    let mut entries = timeline.entries()?;
    let own = entries.split_off(entries.iter().position(|own| own.context.op == Some(op.id)).unwrap_or(entries.len()));
    let is_done = own.iter().any(|own| own.record.occasion == Occasion::AfterUndo);
    if !is_done {
        require_at_rest(cx, &agent, place)?;
    }
    let from = match (options.to, entries.last().map(|last| last.record.occasion)) {
        // An undo that was cut short is not one to take back.
        (None, Some(Occasion::AfterUndo)) if selection.is_all() => {
            let undo = entries.last().and_then(|last| last.context.op);
            entries.iter().position(|entry| entry.context.op == undo).unwrap_or_default()
        }
        (to, _) => position(&entries, root, to)?,
    };
    let (entries, saved) = (&entries[from..], timeline.save(place)?);
    let (to, now) = (entries[0].record.checkpoint, own.first().map_or(saved.folder, |before| before.folder));
    let mut notices = Vec::new();
    let plan = if selection.is_all() {
        timeline.take_back(entries, now)?
    } else {
        timeline.restore(entries, now, &selection, &mut notices)?
    };
    let what = described(entries, &selection);
    let unsaved = Vec::from_iter(plan.unsaved.iter().map(|(path, why)| (timeline.named(path), *why)));
    if !unsaved.is_empty() {
        notices.push(format!("not taken back, because checkpoints do not hold it: {}", some_skipped(&unsaved)));
    }
    require_steps(&timeline, &plan, entries, &selection, &notices)?;

    let is_gone = |path: &&PathBuf| place.directory.join(path).symlink_metadata().is_err();
    if plan.unsaved.keys().any(|path| is_gone(&path)) && plan.steps.iter().any(|step| step.new.is_none()) {
        notices.push("if the agent only renamed such a file, a second undo brings it back under its new name".into());
    }
    let moment = || Moment { op: Some(op.id), ..Moment::default() };
    if !is_done {
        // On a repeat too, since the files may have been edited after the crash.
        timeline.add(saved, Occasion::BeforeUndo, None, moment())?;
        crash::point(op, "before undo");
        let applied = timeline.apply(place, &plan.steps);
        // Even after a failure, so that what was done of it can be undone.
        timeline.add(timeline.save(place)?, Occasion::AfterUndo, Some(what.clone()), moment())?;
        applied?;
        crash::point(op, "after undo");
    }
    if Checkout::at(&place.checkout).is_ok_and(|checkout| checkout.head() != entries[0].context.head) {
        notices.push("HEAD has moved since then. Undo changes only files, so the commits stay".into());
    }

    let changed = plan.steps.iter().filter(|step| step.is_of_file()).map(|step| timeline.named(&step.path));
    let changed = Vec::from_iter(changed.map(|path| path.display().to_string()));
    let (files, paths) = (changed.len(), Vec::from_iter(changed.into_iter().take(MOST_NAMED)));
    tell(cx, op, &agent, &what, &paths, files)?;
    op.summary = format!("For agent {root}, {what}: {}", count(files, "file"));
    op.stdout = Some([paths.clone(), notices.clone()].concat().join("\n"));
    Ok(Undone { summary: op.summary.clone(), to, paths, files: files as u64, notices })
}

fn require_at_rest(cx: &Context, agent: &Registration, place: &Place) -> Result<()> {
    let handle = agent.handle;
    if survey::record(cx, agent)?.busy {
        bail!(Refused, "agent {handle} is at work, and may change files meanwhile; wait, or run `yog stop {handle}`");
    }
    if merge::running_job(cx, agent)?.is_some() {
        bail!(Refused, "the work of agent {handle} is at its gate; wait for that, or end it with `yog job kill`");
    }
    if !place.directory.is_dir() || agent.assignment.as_ref().is_some_and(|task| task.release.is_some()) {
        bail!(
            Refused,
            "agent {handle} no longer has its directory; `yog fork {handle} GOAL --turn N` brings its files back"
        );
    }
    Ok(())
}

/// What the undo does, as the end of a sentence.
fn described(entries: &[Entry], selection: &Selection) -> String {
    let (first, last) = (&entries[0].record, entries.last().map_or(0, |last| last.record.turn));
    match (first.occasion, first.checkpoint) {
        (_, label) if !selection.is_all() => format!("restored files from checkpoint {label}"),
        (Occasion::BeforeUndo, _) if first.turn == last => "took the undo back".into(),
        (_, Label { turn, within: 0 }) if turn == last => format!("took turn {turn} back"),
        (_, Label { turn, within: 0 }) => format!("took turns {turn} to {last} back"),
        (_, label) => format!("took back all since checkpoint {label}"),
    }
}

fn require_steps(
    timeline: &Timeline<'_>,
    plan: &Plan,
    entries: &[Entry],
    selection: &Selection,
    notices: &[String],
) -> Result<()> {
    let (root, to) = (timeline.root, entries[0].record.checkpoint);
    if !plan.overlaps.is_empty() {
        let names = some_of(plan.overlaps.iter().map(|path| timeline.named(path).display().to_string()));
        let remedy = if selection.is_all() {
            format!("`yog undo {root} --to {to} -- PATH` restores a file whole, over those edits")
        } else {
            "move that away first".into()
        };
        bail!(Refused, "nothing was changed, because later edits are in the way in {names}; {remedy}");
    }
    if plan.steps.is_empty() {
        let cause = match notices.last() {
            Some(unsaved) => unsaved.clone(),
            None if !selection.is_all() => format!("no such file differs from checkpoint {to}"),
            None => format!("no change that the agent made since checkpoint {to} is left"),
        };
        bail!(Refused, "there is nothing to undo: {cause}; `yog checkpoints {root}` shows what there is to go back to");
    }
    Ok(())
}

/// The letter wakes nobody. The agent reads it with whatever wakes it next.
fn tell(cx: &Context, op: &Op, agent: &Registration, what: &str, paths: &[String], files: usize) -> Result<()> {
    if agent.id.is_none() {
        return Ok(());
    }
    let mut text = format!("The operator ran `yog undo`, which {what}. These files have changed or gone:\n");
    text.extend(paths.iter().map(|path| format!("- {}\n", one_line(path, 300))));
    if files > paths.len() {
        text += &format!("- and {} more\n", files - paths.len());
    }
    text +=
        "What you remember of them is out of date, so read them again. Do not redo that work unless you are asked to.";
    mail::post(&cx.paths, &cx.db, agent, op.id.as_str(), &Letter { from: Sender::Undo, text: &text })?;
    mail::deliver(&cx.paths, &cx.db, agent)?;
    Ok(())
}
