//! Committing a work tree's uncommitted work to a ref. Its files, its index and its HEAD stay as they are.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::isolated::Isolated;
use super::status::index_entry;
use super::{Access, Checkout, is_behind_link, nul_ended};
use crate::model::checkpoint::{Cap, Unsaved};
use crate::model::error::{Doing, Result};
use crate::substrate::capture;

const WHAT: &str = "save the uncommitted work";

pub struct Snapshot {
    /// The tree that the ref now has. Absent if there was nothing to save, and so no ref was made.
    pub tree: Option<String>,
    pub skipped: Vec<(PathBuf, Unsaved)>,
}

impl Checkout {
    /// Commits the uncommitted work to `reference`. As in a stash, the commit's first parent is HEAD, and its second is
    /// what was staged.
    pub fn snapshot(&self, reference: &str, cap: Cap, access: &Access<'_>) -> Result<Snapshot> {
        let isolated = self.isolated()?;
        let head_tree = self.head_tree()?;
        let status = self.status(&isolated, &self.tree(&head_tree)?)?;
        let mut paths = status.paths();
        paths.retain(|path| !status.nested.contains(path));
        let mut skipped = self.take_out_unsaved(&mut paths, cap, access);
        skipped.extend(status.unreadable_folders.into_iter().map(|folder| (folder, Unsaved::Unreadable)));
        skipped.extend(status.nested.iter().map(|folder| (folder.join(".git"), Unsaved::History)));
        if paths.is_empty() && status.nested.is_empty() {
            return Ok(Snapshot { tree: None, skipped });
        }

        let git = |args: &[&str], input: &[u8]| capture(isolated.git_with_own_index().args(args), WHAT, input);
        self.copy_index_to(&isolated.own_index())?;
        // An index with conflicts has no tree. Both sides are in commits already.
        let staged = git(&["write-tree", "--missing-ok"], b"").ok();
        let entries = self.entries_for_index(&isolated, &mut paths, access, &mut skipped)?;
        git(&["update-index", "--force-remove", "-z", "--stdin"], &nul_ended(paths.iter().chain(&status.nested)))?;
        paths.retain(|path| self.has_leaf(path));
        git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &nul_ended(&paths))?;
        git(&["update-index", "--add", "--replace", "-z", "--index-info"], &entries)?;
        let tree = git(&["write-tree", "--missing-ok"], b"")?;
        if tree == head_tree && staged.as_ref() == Some(&tree) {
            return Ok(Snapshot { tree: None, skipped });
        }

        let commit = |tree: &str, message: &str, parents: &[String]| {
            let mut args = vec!["commit-tree", "-m", message, tree];
            args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
            git(&args, b"")
        };
        let mut parents = Vec::from_iter(self.head());
        if let Some(staged) = staged {
            parents.push(commit(&staged, "Staged work, saved by yog", &parents)?);
        }
        self.set_reference(reference, &commit(&tree, "Uncommitted work, saved by yog", &parents)?)?;
        Ok(Snapshot { tree: Some(tree), skipped })
    }

    /// Takes the files that are hidden, unreadable or over the cap out of `paths`, and returns them with the reason.
    fn take_out_unsaved(
        &self,
        paths: &mut BTreeSet<PathBuf>,
        cap: Cap,
        access: &Access<'_>,
    ) -> Vec<(PathBuf, Unsaved)> {
        let mut skipped = Vec::new();
        let mut sizes = Vec::new();
        for path in paths.iter().filter(|path| !is_behind_link(&self.top, path)) {
            let whole = self.top.join(path);
            match whole.symlink_metadata() {
                _ if self.is_hidden(path, access) => skipped.push((path.clone(), Unsaved::Hidden)),
                Ok(file) if file.is_file() && File::open(&whole).is_ok() => sizes.push((file.len(), path.clone())),
                Ok(file) if file.is_file() => skipped.push((path.clone(), Unsaved::Unreadable)),
                _ => {}
            }
        }
        skipped.extend(cap.left_out(sizes));
        for (path, _) in &skipped {
            paths.remove(path);
        }
        skipped
    }

    /// Takes the files that have a filter out of `paths`, and returns them as lines for `git update-index`.
    fn entries_for_index(
        &self,
        isolated: &Isolated<'_>,
        paths: &mut BTreeSet<PathBuf>,
        access: &Access<'_>,
        skipped: &mut Vec<(PathBuf, Unsaved)>,
    ) -> Result<Vec<u8>> {
        let filtered = self.with_filter(isolated, &*paths)?;
        let cleaned = self.cleaned(filtered.clone(), access).unwrap_or_default();
        let line = |path: &Path, id: &ObjectId| {
            let is_program = self.top.join(path).metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
            index_entry(if is_program { "100755" } else { "100644" }, *id, path)
        };
        let mut lines = Vec::new();
        for path in filtered {
            paths.remove(&path);
            match cleaned.get(&path) {
                Some(id) => lines.extend(line(&path, id)),
                None => skipped.push((path, Unsaved::FilterFailed)),
            }
        }
        Ok(lines)
    }

    /// Whether there is a file, a link or a submodule at the path.
    fn has_leaf(&self, path: &Path) -> bool {
        let is_leaf = |file: std::fs::Metadata| file.is_file() || file.is_symlink() || self.is_repository(path);
        !is_behind_link(&self.top, path) && self.top.join(path).symlink_metadata().is_ok_and(is_leaf)
    }

    fn copy_index_to(&self, copy: &Path) -> Result<()> {
        let Ok(modified) = self.repo.index_path().metadata().and_then(|index| index.modified()) else { return Ok(()) };
        let make = || {
            std::fs::copy(self.repo.index_path(), copy)?;
            // git trusts an entry only if it is older than the index, so the copy must not look newer.
            File::options().write(true).open(copy)?.set_modified(modified)?;
            // A split index has its other half beside it.
            for shared in std::fs::read_dir(self.repo.git_dir())? {
                let shared = shared?;
                if shared.file_name().as_bytes().starts_with(b"sharedindex.") {
                    std::os::unix::fs::symlink(shared.path(), copy.with_file_name(shared.file_name()))?;
                }
            }
            Ok::<_, std::io::Error>(())
        };
        make().doing(WHAT)
    }

    /// Whether all that a snapshot saved is still in the work tree or in HEAD.
    pub fn still_has(&self, snapshot: &str, access: &Access<'_>) -> Result<bool> {
        let tree = |suffix: &str| {
            let found = self.repo.rev_parse_single(format!("{snapshot}{suffix}^{{tree}}").as_str());
            self.tree(&found.doing(format_args!("read {snapshot}"))?.to_string())
        };
        let saved = tree("")?;
        let before = tree("^")?;
        let work = super::diff::changed_paths(&self.repo, &before, &saved)?;
        let staged = tree("^2").unwrap_or_else(|_| before.clone());
        let staged_apart = super::diff::changed_paths(&self.repo, &staged, &saved)?;
        if !super::diff::changed_paths(&self.repo, &before, &staged)?.is_disjoint(&staged_apart) {
            return Ok(false);
        }
        let not_in_head = self.committed_since(&saved)?;
        let wanted = |path: &Path| work.contains(path) && not_in_head.contains(path);
        Ok(self.changes_since(&saved.id.to_string(), &wanted, access)?.next().is_none())
    }
}
