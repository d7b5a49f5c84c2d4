//! Undo: taking an agent's changes back, or restoring files from a checkpoint.

use std::path::PathBuf;

use crate::context::{Context, Lock};
use crate::conversation::mail::{self, Letter, Sender};
use crate::model::checkpoint::{Label, Occasion, Undone, some_skipped};
use crate::model::error::{Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::files::Selection;
use crate::model::handle::Handle;
use crate::model::op::Op;
use crate::model::options::Undo;
use crate::model::text::{count, one_line, some_of};
use crate::model::undo::Plan;
use crate::registry::{find, survey};
use crate::store::checkpoints::{Entry, Moment, Saved};
use crate::substrate::git::Checkout;
use crate::verbs::action::crash;
use crate::work::checkpoints::{Timeline, position};
use crate::work::merge;

/// The most changed files that an undo names, to its caller and to the agent.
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
    let first_own = entries.iter().position(|entry| entry.context.op == Some(op.id));
    let own = entries.split_off(first_own.unwrap_or(entries.len()));
    let is_done = own.iter().any(|own| own.record.occasion == Occasion::AfterUndo);
    if !is_done {
        require_at_rest(cx, &agent, place)?;
    }
    let entries = &entries[starting_point(&entries, root, options.to, &selection)?..];
    let saved = timeline.save(place)?;
    let to = entries[0].record.checkpoint;
    let now = own.first().map_or(saved.folder, |before| before.folder);

    let mut notices = Vec::new();
    let plan = if selection.is_all() {
        timeline.take_back(entries, now)?
    } else {
        timeline.restore(entries, now, &selection, &mut notices)?
    };
    let what = described(entries, &selection);
    notices.extend(unsaved_notice(&timeline, &plan));
    require_steps(&timeline, &plan, entries, &selection, &notices)?;

    let is_gone = |path: &PathBuf| place.directory.join(path).symlink_metadata().is_err();
    if plan.unsaved.keys().any(is_gone) && plan.steps.iter().any(|step| step.new.is_none()) {
        notices.push("if the agent only renamed such a file, a second undo brings it back under its new name".into());
    }
    if !is_done {
        apply(op, &timeline, &plan, saved, &what)?;
    }
    if Checkout::at(&place.checkout).is_ok_and(|checkout| checkout.head() != entries[0].context.git.head) {
        notices.push("HEAD has moved since then. Undo changes only files, so the commits stay".into());
    }

    let changed = plan.steps.iter().filter(|step| step.is_of_file()).map(|step| timeline.named(&step.path));
    let changed = Vec::from_iter(changed.map(|path| path.display().to_string()));
    let files = changed.len();
    let paths = Vec::from_iter(changed.into_iter().take(MOST_NAMED));
    tell_agent(cx, op, &agent, &what, &paths, files)?;
    op.summary = format!("For agent {root}, {what}: {}", count(files, "file"));
    op.stdout = Some([paths.clone(), notices.clone()].concat().join("\n"));
    Ok(Undone { summary: op.summary.clone(), to, paths, files: files as u64, notices })
}

/// Returns the position of the checkpoint to go back to. Right after an undo, that is the one from before the undo.
fn starting_point(entries: &[Entry], root: Handle, to: Option<Label>, selection: &Selection) -> Result<usize> {
    match (to, entries.last()) {
        // An undo that was cut short is not one to take back.
        (None, Some(last)) if last.record.occasion == Occasion::AfterUndo && selection.is_all() => {
            Ok(entries.iter().position(|entry| entry.context.op == last.context.op).unwrap_or_default())
        }
        _ => position(entries, root, to),
    }
}

/// Names the changed files that no checkpoint holds, if there are any.
fn unsaved_notice(timeline: &Timeline<'_>, plan: &Plan) -> Option<String> {
    if plan.unsaved.is_empty() {
        return None;
    }
    let unsaved = Vec::from_iter(plan.unsaved.iter().map(|(path, why)| (timeline.named(path), *why)));
    Some(format!("not taken back, because checkpoints do not hold it: {}", some_skipped(&unsaved)))
}

/// Changes the files, between two checkpoints that let a second undo take this one back.
fn apply(op: &Op, timeline: &Timeline<'_>, plan: &Plan, before: Saved, what: &str) -> Result<()> {
    let moment = || Moment { op: Some(op.id), ..Moment::default() };
    // A repeat takes this checkpoint again, since the files may have been edited after the crash.
    timeline.add(before, Occasion::BeforeUndo, None, moment())?;
    crash::point(op, "before undo");
    let applied = timeline.apply(timeline.place, &plan.steps);
    // This one is taken even after a failure, so that the part that was done can be undone.
    timeline.add(timeline.save(timeline.place)?, Occasion::AfterUndo, Some(what.to_owned()), moment())?;
    applied?;
    crash::point(op, "after undo");
    Ok(())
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

/// Says what the undo does, as the end of a sentence.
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

/// Refuses a plan that would overwrite later edits, or that changes nothing.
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

/// Tells the agent which files have changed. The letter does not wake it, and is read with whatever does so next.
fn tell_agent(cx: &Context, op: &Op, agent: &Registration, what: &str, paths: &[String], files: usize) -> Result<()> {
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
