//! Putting a directory's files back as a checkpoint has them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Timeline;
use crate::context::Context;
use crate::model::checkpoint::{ContentId, Difference, Node, Occasion, some_skipped};
use crate::model::error::{Doing, Result};
use crate::model::facts::{Place, Registration};
use crate::model::files::Selection;
use crate::model::text::some_of;
use crate::model::undo::{self, Plan, Stretch};
use crate::store::checkpoints::Entry;
use crate::substrate::directory::Directory;
use crate::substrate::git;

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
    /// Plans to take back what the agent changed since the first of the checkpoints, and to keep the user's changes.
    pub fn take_back(&self, entries: &[Entry], now: ContentId) -> Result<Plan> {
        let merge = |current, new, old| {
            let merged = git::merge_texts(&self.vault.get(current)?, &self.vault.get(new)?, &self.vault.get(old)?)?;
            merged.map(|text| self.vault.put(&text)).transpose()
        };
        undo::plan(self.stretches(entries, now, can_be_undone)?, &merge)
    }

    /// Plans to put the selected files back as the first of the checkpoints has them, whoever changed them since.
    pub fn restore(
        &self,
        entries: &[Entry],
        now: ContentId,
        selection: &Selection,
        notices: &mut Vec<String>,
    ) -> Result<Plan> {
        let mut agents = BTreeSet::new();
        let mut users = BTreeSet::new();
        for Stretch { is_agents, differences } in self.stretches(entries, now, can_be_undone)? {
            let paths: &mut BTreeSet<PathBuf> = if is_agents { &mut agents } else { &mut users };
            paths.extend(differences.into_iter().map(|difference| difference.path));
        }
        let all = self.vault.differences(now, entries[0].folder)?;
        let mut plan = Plan::default();
        for step in all.iter().filter(|step| selection.has(&self.named(&step.path))) {
            match step.unsaved() {
                Some(why) => {
                    plan.unsaved.insert(step.path.clone(), why);
                }
                // A file that the user has made since stays, because the agent did not make it.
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

    pub fn apply(&self, place: &Place, steps: &[Difference]) -> Result<()> {
        let directory = Directory::open(&place.directory)?;
        let what = |step: &Difference| format!("restore {}", place.directory.join(&step.path).display());
        let is_folder = |node: Option<Node>| matches!(node, Some(Node::Folder(_)));
        // Paths are removed from the inside out, so that a folder is empty by its turn.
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
