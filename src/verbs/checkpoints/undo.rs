//! Undo: taking an agent's changes back, or restoring files from a checkpoint.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Timeline, position};
use crate::model::checkpoint::{ContentId, Difference, Label, Node, Occasion, Undone, some_skipped};
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::files::Selection;
use crate::model::op::Op;
use crate::model::options::Undo;
use crate::model::task::Stage;
use crate::model::text::{count, one_line, some_of};
use crate::model::undo::{self, Plan, Stretch};
use crate::store::checkpoints::{Entry, Moment};
use crate::substrate::directory::Directory;
use crate::substrate::git::{self, Checkout};
use crate::substrate::litany::inbox::{Letter, OPERATOR, UNDO_SENDER};
use crate::verbs::{Context, find, mail, merge, survey};

/// So many of the files that an undo changed are named, to its caller and to the agent.
const MOST_NAMED: usize = 100;

pub fn undo(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Undo) -> Result<Undone> {
    let root = find::subject(cx, op, agent)?.root;
    let _tree = cx.exclusive("tree", root);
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
        let applied = timeline.apply(place, &plan.steps);
        // Even after a failure, so that what was done of it can be undone.
        timeline.add(timeline.save(place)?, Occasion::AfterUndo, Some(what.clone()), moment())?;
        applied?;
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
    if survey::agent(cx, agent)?.member.record.busy {
        bail!(Refused, "agent {handle} is at work, and may change files meanwhile; wait, or run `yog stop {handle}`");
    }
    let task_is_closing = agent.assignment.as_ref().is_some_and(|task| task.progress.stage == Stage::Closing);
    if task_is_closing || merge::running_job(cx, agent)?.is_some() {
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
    let letter = Letter { sender: OPERATOR, sender_name: Some(UNDO_SENDER), died_at: None, text: &text };
    mail::post(cx, agent, op.id.as_str(), &letter)?;
    mail::leave(cx, agent).map(drop)
}

/// Makes a new agent's directory as another's was at a checkpoint, and returns what the operator should know.
pub fn rewind(cx: &Context, source: &Registration, checkpoint: &Entry, new: &Place) -> Result<Vec<String>> {
    let timeline = Timeline::existing(cx, source)?;
    let mut steps = timeline.vault.differences(timeline.save(new)?.folder, checkpoint.folder)?;
    let lacking = steps.extract_if(.., |step| step.unsaved().is_some()).filter_map(|step| match (step.old, step.new) {
        (None, Some(Node::Unsaved(why, _))) if step.path != Path::new(".git") => {
            Some((timeline.named(&step.path), why))
        }
        _ => None,
    });
    let lacking = Vec::from_iter(lacking);
    timeline.apply(new, &steps)?;
    timeline.vault.forget(&new.directory)?;
    if lacking.is_empty() {
        return Ok(Vec::new());
    }
    Ok(vec![format!("the fork lacks what checkpoints do not hold: {}", some_skipped(&lacking))])
}

fn can_be_undone(since: Occasion) -> bool {
    since.starts_work() || since == Occasion::BeforeUndo
}

impl Timeline<'_> {
    fn take_back(&self, entries: &[Entry], now: ContentId) -> Result<Plan> {
        let merge = |current, new, old| {
            let merged = git::merge_texts(&self.vault.get(current)?, &self.vault.get(new)?, &self.vault.get(old)?)?;
            merged.map(|text| self.vault.put(&text)).transpose()
        };
        undo::plan(self.stretches(entries, now, can_be_undone)?, &merge)
    }

    /// Puts the selected files as the first of the checkpoints has them, whoever changed them since.
    fn restore(
        &self,
        entries: &[Entry],
        now: ContentId,
        selection: &Selection,
        notices: &mut Vec<String>,
    ) -> Result<Plan> {
        let (mut agents, mut users) = (BTreeSet::new(), BTreeSet::new());
        for Stretch { is_agents, differences } in self.stretches(entries, now, can_be_undone)? {
            let paths: &mut BTreeSet<PathBuf> = if is_agents { &mut agents } else { &mut users };
            paths.extend(differences.into_iter().map(|difference| difference.path));
        }
        let (all, mut plan) = (self.vault.differences(now, entries[0].folder)?, Plan::default());
        for step in all.iter().filter(|step| selection.has(&self.named(&step.path))) {
            match step.unsaved() {
                Some(why) => drop(plan.unsaved.insert(step.path.clone(), why)),
                // A file that the user has made since is not the agent's to take along.
                None if step.new.is_none() && !agents.contains(&step.path) => {}
                None => plan.steps.push(step.clone()),
            }
        }
        plan.overlaps = undo::blocked(&plan.steps, all.into_iter().map(|own| (own.path, own.old)).collect());
        let edited =
            plan.steps.iter().filter(|step| step.is_of_file() && step.old.is_some() && users.contains(&step.path));
        let edited = Vec::from_iter(edited.map(|step| self.named(&step.path).display().to_string()));
        if !edited.is_empty() {
            notices.push(format!(
                "your later edits to {} are gone; `yog undo {}` brings them back",
                some_of(edited),
                self.root
            ));
        }
        Ok(plan)
    }

    fn apply(&self, place: &Place, steps: &[Difference]) -> Result<()> {
        let directory = Directory::open(&place.directory)?;
        let what = |step: &Difference| format!("restore {}", place.directory.join(&step.path).display());
        let is_folder = |node: Option<Node>| matches!(node, Some(Node::Folder(_)));
        // From the inside out, so that a folder is empty by its turn.
        for step in steps.iter().rev().filter(|step| step.old.is_some()) {
            if step.new.is_none() || is_folder(step.old) != is_folder(step.new) {
                directory.remove(&step.path).doing(what(step))?;
            }
        }
        for step in steps {
            let written = match step.new {
                Some(Node::File { permissions, content }) => {
                    directory.write_file(&step.path, permissions, &self.vault.get(content)?)
                }
                Some(Node::Link(target)) => directory.write_link(&step.path, &self.vault.get(target)?),
                Some(Node::Folder(_)) => directory.make_folder(&step.path),
                Some(Node::Unsaved(..)) | None => Ok(()),
            };
            written.doing(what(step))?;
        }
        Ok(())
    }
}
