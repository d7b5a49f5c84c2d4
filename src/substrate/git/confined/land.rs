//! The final squash, which is the only part of a delivery that writes the user's checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gix::state::InProgress;

use super::{access, git_without_hooks, succeeds, users_git};
use crate::model::error::{Result, bail};
use crate::model::text::some_of;
use crate::substrate::capture;
use crate::substrate::directory::files_below;
use crate::substrate::git::Checkout;
use crate::substrate::git::diff::changed_paths;

/// Refuses unless the checkout can take changes to these paths and keep all that it has.
pub(super) fn require_room(top: &Path, changed: &BTreeSet<PathBuf>) -> Result<()> {
    let checkout = Checkout::at(top)?;
    if checkout.repo.state().is_some_and(|state| state != InProgress::Bisect || checkout.branch().is_none()) {
        bail!(
            Refused,
            "{} is in the middle of a merge, a rebase or the like; finish that, and try again",
            top.display()
        );
    }
    let uncommitted = checkout.uncommitted_paths(&access(top))?;
    let submodules = checkout.submodule_paths();
    let is_uncommitted = |path: &&PathBuf| uncommitted.contains(*path) && !submodules.contains(*path);
    let mut both = BTreeSet::from_iter(changed.iter().filter(is_uncommitted).cloned());
    both.extend(
        changed.iter().filter(|path| !submodules.contains(*path)).flat_map(|path| untracked_at(&checkout, path)),
    );
    if !both.is_empty() {
        bail!(
            Refused,
            "the work would overwrite uncommitted changes to {} in {}; commit, stash or move them, and try again",
            some_of(both.iter().map(|path| path.display())),
            top.display()
        );
    }
    Ok(())
}

/// The files that HEAD lacks at a path, above it or below it. git would write over ignored ones, which have no copy.
fn untracked_at(checkout: &Checkout, path: &Path) -> Vec<PathBuf> {
    let top = &checkout.top;
    let is_leaf = |path: &&Path| top.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir());
    let mut files = match path.ancestors().filter(|path| !path.as_os_str().is_empty()).filter(is_leaf).last() {
        Some(outermost) => vec![outermost.to_owned()],
        None => files_below(top, path).collect(),
    };
    files.retain(|file| !checkout.head_has(file));
    files
}

/// Moves the checked-out branch from `base` to `commit`, and the files with it. Returns false, and moves nothing, if it
/// is no longer at `base`.
pub fn advance(top: &Path, branch: &str, base: &str, commit: &str) -> Result<bool> {
    let checkout = Checkout::at(top)?;
    if checkout.branch().as_deref() != Some(branch) || checkout.head().as_deref() != Some(base) {
        return Ok(false);
    }
    require_room(top, &changed_paths(&checkout.repo, &checkout.tree_in(base)?, &checkout.tree_in(commit)?)?)?;
    // The update is tried first, because if the branch moved without its files, the user's next commit would undo the
    // delivery.
    update_files(top, &["--dry-run", base, commit])?;
    // The hooks that this runs are still the user's own, since the files have yet to change.
    if !checkout.move_branch_with(users_git(top), branch, base, commit)? {
        return Ok(false);
    }
    update_files(top, &[base, commit])?;
    Ok(true)
}

/// Makes the changes from `base` to `commit` in the files, after a delivery moved their branch and was cut short.
pub fn catch_up(top: &Path, base: &str, commit: &str) -> Result<()> {
    if Checkout::at(top)?.branch().is_some() { update_files(top, &[base, commit]) } else { Ok(()) }
}

fn update_files(top: &Path, args: &[&str]) -> Result<()> {
    // The status is ignored: the refresh fails where files have changed, and has refreshed the others all the same.
    succeeds(git_without_hooks(top).args(["update-index", "-q", "--refresh"]))?;
    let what = format!("update the files in {}", top.display());
    capture(git_without_hooks(top).args(["read-tree", "-m", "-u"]).args(args), &what, b"").map(drop)
}
