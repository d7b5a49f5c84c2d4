//! Adding and removing linked worktrees. Their files are checked out in the sandbox, by [`super::confined::fill`].

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Checkout;
use crate::model::error::{Doing, Result, bail};
use crate::substrate::capture;

/// A new worktree is locked with this reason. Until it is filled, it would look like work that deletes every file.
const UNFILLED: &str = "yog has yet to check it out";

impl Checkout {
    /// Makes an empty worktree of `branch`. A branch that does not exist is made at `start`.
    pub fn add_worktree(&self, path: &Path, branch: &str, start: &str) -> Result<()> {
        if !self.has_commit() {
            bail!(Refused, "{} has no commit to make a worktree from; commit first", self.top.display());
        }
        let mut git = self.git();
        git.args(["worktree", "add", "--quiet", "--no-checkout", "--lock", "--reason", UNFILLED]);
        if self.tip(branch).is_some() {
            // git may still list a worktree there whose folder was deleted.
            self.remove_worktree(path)?;
            git.arg(path).arg(branch);
        } else {
            git.args(["--no-track", "-b", branch]).arg(path).arg(start);
        }
        capture(&mut git, "make a worktree", b"").map(drop)
    }

    pub fn is_unfilled(&self) -> bool {
        std::fs::read_to_string(self.repo.git_dir().join("locked")).is_ok_and(|reason| reason.trim_end() == UNFILLED)
    }

    pub(super) fn mark_filled(&self) -> Result<()> {
        std::fs::remove_file(self.repo.git_dir().join("locked")).doing("unlock the worktree")
    }

    /// The work tree that has a branch checked out, or will go back to it after a rebase or a bisection.
    pub fn holder_of(&self, branch: &str) -> Option<PathBuf> {
        let linked = self.repo.worktrees().ok()?.into_iter().filter_map(|linked| linked.base().ok());
        let main = self.repo.main_repo().ok().and_then(|main| main.workdir().map(Path::to_owned));
        let tops = [self.top.clone()].into_iter().chain(main).chain(linked).filter_map(|top| top.canonicalize().ok());
        let holds = |other: &Self| {
            let notes = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];
            let noted = notes.iter().find_map(|note| std::fs::read_to_string(other.repo.git_dir().join(note)).ok());
            let own = other.branch().or(noted.map(|name| name.trim_end().trim_start_matches("refs/heads/").into()));
            !other.is_bare() && own.as_deref() == Some(branch)
        };
        tops.filter_map(|top| Self::at(&top).ok()).find(holds).map(|holder| holder.top)
    }

    /// Removes a linked worktree with whatever is in it.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        let what = "remove the worktree";
        // The folder is moved away first. After a kill, half a worktree would look like work that deletes the other
        // half.
        let bin = path.with_added_extension("removed");
        remove_folder(&bin);
        let was_there = path.exists();
        if was_there {
            std::fs::rename(path, &bin).doing(what)?;
        }
        let forgotten = capture(self.git().args(["worktree", "remove", "--force", "--force"]).arg(path), what, b"");
        if was_there && let Err(cause) = forgotten {
            // git does not know the folder as a worktree, so it is put back.
            std::fs::rename(&bin, path).doing(what)?;
            return Err(cause);
        }
        remove_folder(&bin);
        Ok(())
    }

    /// Has git ignore a path in all worktrees, unless the repository ignores or tracks it already. Returns whether that
    /// was needed.
    pub fn exclude(&self, path: &Path) -> Result<bool> {
        let isolated = self.isolated()?;
        let mut git = isolated.git();
        git.args(["ls-files", "--others", "--exclude-standard", "--"]).arg(path);
        if capture(&mut git, "read the git status", b"")?.is_empty() {
            return Ok(false);
        }
        let folder = self.repo.common_dir().join("info");
        if folder.is_symlink() || folder.join("exclude").is_symlink() {
            bail!(Refused, "{} is behind a link; have git ignore {}", folder.join("exclude").display(), path.display());
        }
        let line = path.to_string_lossy().replace('\\', r"\\").replace('[', r"\[").replace('?', r"\?");
        std::fs::create_dir_all(&folder)
            .and_then(|()| File::options().create(true).append(true).open(folder.join("exclude")))
            .and_then(|mut file| file.write_all(format!("\n/{line}\n").as_bytes()))
            .doing("write git's info/exclude")?;
        Ok(true)
    }
}

/// Removes a folder of yog's own, if it is there. Build tools leave folders in it that cannot be written.
pub fn remove_folder(path: &Path) {
    if std::fs::remove_dir_all(path).is_err() && path.is_dir() {
        let _ = capture(Command::new("chmod").args(["-R", "u+rwX", "--"]).arg(path), "open a folder", b"");
        let _ = std::fs::remove_dir_all(path);
    }
}
