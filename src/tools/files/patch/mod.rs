//! The `apply_patch` tool.

mod hunks;
mod parse;
mod steps;

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use self::parse::{Change, Kind};
use self::steps::Step;
use super::text::{self, Text};
use super::{FileTool, edit, nearest};
use crate::model::error::{Doing, Result, bail, error};

/// Change several files at once. If any part does not fit, nothing is changed. The form:
///
/// *** Begin Patch
///
/// *** Update File: a.py
///
/// @@ def name():
///
///  a line that stays
///
/// -a line to remove
///
/// +a line to add
///
/// *** Add File: b.py
///
/// +each of its lines
///
/// *** Delete File: c.py
///
/// *** End Patch
///
/// Each hunk begins with @@, and after that may name a line above it. `*** Move to: PATH` after Update File renames.
#[derive(Deserialize, JsonSchema)]
pub struct ApplyPatch {
    #[serde(alias = "patch")]
    input: String,
}

impl FileTool for ApplyPatch {
    fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for Change { path, kind } in parse::parse(&self.input).unwrap_or_default() {
            paths.push(path.to_owned());
            if let Kind::Update { move_to: Some(target), .. } = kind {
                paths.push(target.to_owned());
            }
        }
        paths
    }

    fn work(self, _: usize) -> Result<Vec<u8>> {
        let mut plan = Plan::default();
        let changes = parse::parse(&self.input).map_err(|cause| error!(InvalidArgs, "nothing was changed: {cause}"))?;
        for change in &changes {
            plan.add(change).map_err(|cause| error!(InvalidArgs, "nothing was changed: {}: {cause}", change.path))?;
        }
        steps::take_all(&plan.steps)?;
        Ok(plan.report.join("\n").into())
    }
}

/// The changes that a patch will make, worked out before any file is touched.
#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    report: Vec<String>,
}

impl Plan {
    fn add(&mut self, Change { path: name, kind }: &Change<'_>) -> Result<()> {
        let path = super::path(name);
        match kind {
            Kind::Add(lines) => {
                let content: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
                // A file that is deleted and added again is only replaced, so that it keeps its mode.
                if matches!(self.steps.last(), Some(Step::Remove(gone)) if *gone == path && !gone.is_symlink()) {
                    self.steps.pop();
                    self.report.pop();
                }
                self.report.push(format!("{} {name}.", if self.exists(&path) { "Replaced" } else { "Made" }));
                self.steps.push(Step::Save(path.clone(), edit::in_place_of(&path, &content)));
            }
            Kind::Delete => {
                if path.symlink_metadata().doing("delete it")?.is_dir() {
                    bail!(InvalidArgs, "it is a directory");
                }
                self.report.push(format!("Deleted {name}."));
                self.steps.push(Step::Remove(path));
            }
            Kind::Update { move_to, hunks } => {
                if hunks.is_empty() && move_to.is_none() {
                    bail!(InvalidArgs, "the update has no hunk");
                }
                let bytes = self.bytes_of(&path)?;
                if !hunks.is_empty() {
                    let text = Text::decode(&bytes).ok_or_else(|| error!(InvalidArgs, "it is not a text file"))?;
                    let (view, lines) = hunks::apply(&text.view, hunks)?;
                    self.report.push(format!("Changed {name} at {}.", nearest::lines(lines.into_iter())));
                    self.steps.push(Step::Save(path.clone(), text.encode(&view)?));
                }
                if let Some(target) = move_to.filter(|target| target != name) {
                    if self.exists(&super::path(target)) {
                        bail!(Refused, "{target} exists; delete it first");
                    }
                    self.report.push(format!("Moved {name} to {target}."));
                    self.steps.push(Step::Move(path, super::path(target)));
                }
            }
        }
        Ok(())
    }

    /// Whether anything will have this name after the steps so far.
    fn exists(&self, path: &Path) -> bool {
        let decided = self.steps.iter().rev().find_map(|step| match step {
            Step::Save(made, _) | Step::Move(_, made) if made == path => Some(true),
            Step::Move(gone, _) | Step::Remove(gone) if gone == path => Some(false),
            _ => None,
        });
        decided.unwrap_or_else(|| path.symlink_metadata().is_ok())
    }

    /// A file's bytes as the steps so far will leave them.
    fn bytes_of<'a>(&'a self, mut path: &'a Path) -> Result<Vec<u8>> {
        let is_same_file =
            |a: &Path, b: &Path| a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b));
        for step in self.steps.iter().rev() {
            match step {
                Step::Save(saved, bytes) if is_same_file(saved, path) => return Ok(bytes.clone()),
                Step::Move(from, to) if is_same_file(to, path) => path = from,
                Step::Move(gone, _) | Step::Remove(gone) if is_same_file(gone, path) => {
                    bail!(NotFound, "the patch has removed it")
                }
                _ => {}
            }
        }
        text::read(path)
    }
}
