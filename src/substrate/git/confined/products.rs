//! The files that a gate's checks have made, such as reports. They are no part of the work, at the next gate either.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{git_without_hooks, listed_paths, users_git};
use crate::model::error::{Doing, Result};
use crate::substrate::capture;
use crate::substrate::git::{Checkout, nul_ended, paths_in};

/// The file in the worktree's git folder that lists each product, with the time at which it was written.
const LIST: &str = "yog-products";

/// The file beside it, while checks run, that lists the files that were new or changed before they began.
const BEFORE: &str = "yog-before-checks";

/// The tracked files that differ from what is staged.
pub(super) fn unstaged(top: &Path) -> Result<BTreeSet<PathBuf>> {
    listed_paths(users_git(top).args(["diff", "--name-only", "--no-renames", "-z"]), "compare the files")
}

fn untracked(top: &Path) -> Result<BTreeSet<PathBuf>> {
    listed_paths(users_git(top).args(["ls-files", "--others", "--exclude-standard", "-z"]), "list the new files")
}

fn written(worktree: &Checkout, file: &Path) -> Option<SystemTime> {
    worktree.top.join(file).symlink_metadata().ok()?.modified().ok()
}

/// The products of earlier checks that nobody has written since. A file that somebody has written is their work.
pub(super) fn known(worktree: &Checkout) -> BTreeSet<PathBuf> {
    let list = std::fs::read(worktree.repo.git_dir().join(LIST)).unwrap_or_default();
    let list: Vec<(OsString, SystemTime)> = serde_json::from_slice(&list).unwrap_or_default();
    let untouched = list.into_iter().filter(|(file, at)| written(worktree, file.as_ref()) == Some(*at));
    untouched.map(|(file, _)| file.into()).collect()
}

fn keep(worktree: &Checkout, files: &BTreeSet<PathBuf>) -> Result<()> {
    let what = "note the files that the checks made";
    let list = Vec::from_iter(files.iter().filter_map(|file| Some((file.as_os_str(), written(worktree, file)?))));
    std::fs::write(worktree.repo.git_dir().join(LIST), serde_json::to_vec(&list).doing(what)?).doing(what)
}

/// Notes the files that are there before the checks, and so are not their products. All other work is committed by now.
pub(super) fn begin(worktree: &Checkout) -> Result<()> {
    let before = &(&untracked(&worktree.top)? - &known(worktree)) | &unstaged(&worktree.top)?;
    std::fs::write(worktree.repo.git_dir().join(BEFORE), nul_ended(&before)).doing("note the worktree's files")
}

/// Whether checks began in the worktree, and did not come to their end.
pub fn are_cut_short(worktree: &Checkout) -> bool {
    worktree.repo.git_dir().join(BEFORE).exists()
}

fn before(worktree: &Checkout) -> Result<BTreeSet<PathBuf>> {
    let list = std::fs::read(worktree.repo.git_dir().join(BEFORE)).doing("read what the worktree had")?;
    Ok(paths_in(&list).collect())
}

pub(super) fn forget_beginning(worktree: &Checkout) {
    let _ = std::fs::remove_file(worktree.repo.git_dir().join(BEFORE));
}

/// Notes the files that have appeared since the checks began, and returns them.
pub(super) fn end(worktree: &Checkout) -> Result<BTreeSet<PathBuf>> {
    let made = &untracked(&worktree.top)? - &before(worktree)?;
    keep(worktree, &made)?;
    forget_beginning(worktree);
    Ok(made)
}

/// Takes back what checks that were cut short did to the tracked files, and says whether they had changed any.
pub fn take_back(top: &Path) -> Result<bool> {
    let what = "put the worktree's files back";
    let worktree = Checkout::at(top)?;
    capture(git_without_hooks(top).args(["read-tree", "--reset", "HEAD"]), what, b"")?;
    let changed = &(&unstaged(top)? - &before(&worktree)?) - &BTreeSet::from_iter(worktree.links_in_index()?);
    capture(
        git_without_hooks(top).args(["checkout-index", "--force", "-u", "-z", "--stdin"]),
        what,
        &nul_ended(&changed),
    )?;
    end(&worktree)?;
    Ok(!changed.is_empty())
}
