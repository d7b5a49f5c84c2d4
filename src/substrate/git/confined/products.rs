//! The files that a gate's checks have made, such as reports. They are no part of the work, at the next gate either.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::users_git;
use crate::model::error::{Doing, Result};
use crate::substrate::git::{Checkout, paths_in};
use crate::substrate::output;

/// In the worktree's git folder. It lists each such file with the time at which it was written.
const LIST: &str = "yog-products";

pub(super) fn untracked(top: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut git = users_git(top);
    let listed = output(git.args(["ls-files", "--others", "--exclude-standard", "-z"]), "list the new files", b"")?;
    Ok(paths_in(&listed.stdout).collect())
}

fn written(worktree: &Checkout, file: &Path) -> Option<SystemTime> {
    worktree.top.join(file).symlink_metadata().ok()?.modified().ok()
}

/// Those that nobody has written since. One that somebody has is theirs.
pub(super) fn known(worktree: &Checkout) -> BTreeSet<PathBuf> {
    let list = std::fs::read(worktree.repo.git_dir().join(LIST)).unwrap_or_default();
    let list: Vec<(OsString, SystemTime)> = serde_json::from_slice(&list).unwrap_or_default();
    let untouched = list.into_iter().filter(|(file, at)| written(worktree, file.as_ref()) == Some(*at));
    untouched.map(|(file, _)| file.into()).collect()
}

pub(super) fn keep(worktree: &Checkout, files: &BTreeSet<PathBuf>) -> Result<()> {
    let what = "note the files that the checks made";
    let list = Vec::from_iter(files.iter().filter_map(|file| Some((file.as_os_str(), written(worktree, file)?))));
    std::fs::write(worktree.repo.git_dir().join(LIST), serde_json::to_vec(&list).doing(what)?).doing(what)
}
