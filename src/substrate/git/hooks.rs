//! Where a repository's hooks are, and whether some work changes its own checks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Access, Checkout};
use crate::model::conventions::is_test;
use crate::model::error::Result;
use crate::model::files::Change;
use crate::model::files::ChangeKind::{Added, Deleted};
use crate::model::text::some_of;

/// The starts of the names of the files that tell a hook manager what to run.
const HOOK_SETTINGS: [&str; 7] = [
    ".pre-commit-config.",
    ".lintstagedrc",
    "lint-staged.config.",
    "lefthook.",
    ".lefthook",
    ".huskyrc",
    ".simple-git-hooks.",
];
/// The programs whose first argument is a script.
const INTERPRETERS: [&str; 6] = ["sh", "bash", "python", "python3", "node", "ruby"];

/// Whether a file tells a hook manager what to run.
pub(super) fn is_hook_setting(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    HOOK_SETTINGS.iter().any(|start| name.starts_with(start))
}

impl Checkout {
    /// The folder from which git runs hooks. A relative path is from the top of the work tree.
    pub(super) fn hooks_folder(&self) -> PathBuf {
        let named = self.repo.config_snapshot().trusted_path("core.hooksPath").ok().flatten();
        named.unwrap_or_else(|| self.repo.common_dir().join("hooks"))
    }

    /// The folder that `core.hooksPath` names, if that is a relative path.
    fn relative_hooks(&self) -> Option<PathBuf> {
        let named = self.repo.config_snapshot().string("core.hooksPath")?.to_string();
        let is_relative = !named.starts_with(['/', '~', '%']);
        is_relative.then(|| Path::new(&named).components().filter(|part| part.as_os_str() != ".").collect())
    }

    /// The hooks folder, if it is beside the work tree or in its `.git`. From a linked worktree, the same path leads
    /// nowhere.
    pub(super) fn hooks_out_of_reach(&self) -> Option<PathBuf> {
        self.relative_hooks().filter(|folder| folder.starts_with("..") || folder.starts_with(".git"))
    }

    /// The folder with the hooks that people write. husky keeps those above its own folder, which is named `_`.
    pub(super) fn hook_scripts(&self) -> Option<PathBuf> {
        let folder = self.relative_hooks().filter(|_| self.hooks_out_of_reach().is_none())?;
        if folder.ends_with("_") { folder.parent().map(Path::to_owned) } else { Some(folder) }
    }

    /// Whether `git commit` here would run a pre-commit hook.
    pub fn has_pre_commit_hook(&self) -> bool {
        let folder = self.hook_scripts().unwrap_or_else(|| self.hooks_folder());
        self.top.join(folder).join("pre-commit").exists()
    }

    /// What the work since the tree `base` does to the checks that judge it. `commands` are the project's `gate`.
    pub fn cautions(&self, base: &str, commands: &[String], access: &Access<'_>) -> Result<Vec<String>> {
        let scripts = self.hook_scripts();
        let programs = self.programs_of_gate(commands);
        let is_of_gate = |path: &Path| {
            scripts.as_ref().is_some_and(|folder| path.starts_with(folder) && *folder != Path::new(""))
                || is_hook_setting(path)
                || programs.contains(path)
        };
        let wanted = |path: &Path| is_of_gate(path) || is_test(path) || path == Path::new("package.json");
        let changes = self.changes_since(base, &wanted, access)?.collect::<Result<Vec<_>>>()?;

        let name = |path: &str| Path::new(path).file_name().map(ToOwned::to_owned);
        let added = BTreeSet::from_iter(changes.iter().filter(|own| own.status == Added).map(|own| name(&own.path)));
        // A deleted file whose name turns up elsewhere was only moved.
        let deleted = changes.iter().filter(|own| own.status == Deleted && !added.contains(&name(&own.path)));
        let deleted = Vec::from_iter(deleted.map(|own| &own.path).filter(|path| is_test(path.as_ref())));
        let changed = changes.iter().filter(|own| is_of_gate(own.path.as_ref()) || changes_npm_checks(own));
        let changed = Vec::from_iter(changed.map(|own| &own.path));

        let mut cautions = Vec::new();
        if !changed.is_empty() {
            cautions.push(format!("changes the gate's own hook or scripts ({})", some_of(changed)));
        }
        if !deleted.is_empty() {
            cautions.push(format!("deletes tests ({})", some_of(deleted)));
        }
        Ok(cautions)
    }

    /// The files of the repository that the commands start with, and the one that the pre-commit hook links to.
    fn programs_of_gate(&self, commands: &[String]) -> BTreeSet<PathBuf> {
        let simple = commands.iter().flat_map(|line| line.split([';', '&', '|', '\n']));
        let first = simple.filter_map(|command| {
            command.split_whitespace().find(|word| !INTERPRETERS.contains(word) && !word.starts_with('-'))
        });
        let mut programs = BTreeSet::from_iter(first.map(|word| PathBuf::from(word.trim_start_matches("./"))));
        let linked = self.repo.common_dir().join("hooks/pre-commit").read_link();
        programs.extend(linked.ok().and_then(|to| Some(to.strip_prefix("../..").ok()?.to_owned())));
        programs
    }
}

/// Whether a change takes away or rewrites one of the scripts in `package.json` that gates run.
fn changes_npm_checks(change: &Change) -> bool {
    let lines = |sign: char| change.patch.lines().filter_map(move |line| line.strip_prefix(sign));
    let entry = |line: &str| line.trim().trim_end_matches(',').to_owned();
    let is_check = |line: &String| ["\"test\"", "\"lint\"", "\"pre-commit\""].iter().any(|key| line.starts_with(key));
    change.path == "package.json"
        && lines('-').map(entry).filter(is_check).any(|old| !lines('+').any(|new| entry(new) == old))
}
