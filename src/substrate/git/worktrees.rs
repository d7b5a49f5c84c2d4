//! Adding and removing linked worktrees. Their files are checked out in the sandbox, by [`super::confined::fill`].

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gix::bstr::ByteSlice;

use super::{Checkout, plain_git};
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::GitFolders;
use crate::substrate::directory::Directory;
use crate::substrate::{capture, output};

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

    /// The work tree that has a branch checked out.
    pub fn holder_of(&self, branch: &str) -> Option<PathBuf> {
        let linked = self.repo.worktrees().ok()?.into_iter().filter_map(|linked| linked.base().ok());
        let main = self.repo.main_repo().ok().and_then(|main| main.workdir().map(Path::to_owned));
        let tops = [self.top.clone()].into_iter().chain(main).chain(linked).filter_map(|top| top.canonicalize().ok());
        let holds = |other: &Self| !other.is_bare() && other.branch().as_deref() == Some(branch);
        tops.filter_map(|top| Self::at(&top).ok()).find(holds).map(|holder| holder.top)
    }

    /// Removes a linked worktree with whatever is in it.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        // Moved away first: after a kill, half a worktree would look like work that deletes the other half.
        let (what, bin) = ("remove the worktree", path.with_added_extension("removed"));
        remove_folder(&bin);
        let was_there = path.exists();
        if was_there {
            std::fs::rename(path, &bin).doing(what)?;
        }
        let forgotten = capture(self.git().args(["worktree", "remove", "--force", "--force"]).arg(path), what, b"");
        if let (true, Err(foreign)) = (was_there, forgotten) {
            return std::fs::rename(&bin, path).doing(what).and(Err(foreign));
        }
        remove_folder(&bin);
        Ok(())
    }

    /// The repositories inside a worktree whose work or history would go with it. `project` is what it was made from.
    pub fn repositories_to_keep(&self, project: &Self) -> Result<Vec<PathBuf>> {
        let mut found = Directory::open(&self.top)?.repositories()?;
        let (submodules, with_work) = (self.submodule_paths(), self.submodules_with_work(project));
        found.retain(|path| !submodules.contains(path) || with_work.contains(path));
        Ok(found)
    }

    /// The submodules of a worktree that have changes, or a commit that those of the `project` lack.
    fn submodules_with_work(&self, project: &Self) -> Vec<PathBuf> {
        let known = project.submodules();
        let has_work = |(path, own): &(PathBuf, Self)| {
            let is_known = |head: gix::Id<'_>| known.get(path).is_some_and(|other| other.repo.has_object(head));
            own.seems_dirty() || own.repo.head_id().is_ok_and(|head| !is_known(head))
        };
        self.submodules().into_iter().filter(has_work).map(|(path, _)| path).collect()
    }

    /// The submodules, and other repositories, that the index has a commit of.
    pub(super) fn links_in_index(&self) -> Result<Vec<PathBuf>> {
        let listed =
            output(self.isolated()?.git().args(["ls-files", "--stage", "-z"]), "read git's index", b"")?.stdout;
        let links = listed.split(|byte| *byte == 0).filter(|entry| entry.starts_with(b"160000 "));
        Ok(links.filter_map(|entry| Some(OsStr::from_bytes(entry.split_once_str("\t")?.1).into())).collect())
    }

    /// Moves a path of a worktree to the same place below `folder`. A submodule takes its history along.
    pub fn move_out(&self, path: &Path, folder: &Path) -> Result<()> {
        let (from, to, what) = (self.top.join(path), folder.join(path), format!("keep {}", path.display()));
        let mv = |from: &Path, to: &Path| capture(Command::new("mv").args(["-T", "--"]).args([from, to]), &what, b"");
        let history = self.submodules().get(path).and_then(Self::folders).map(|git| git.own);
        let own = self.folders().map(|git| git.own);
        std::fs::create_dir_all(to.parent().unwrap_or(folder)).doing(&what)?;
        // A folder that cannot be written cannot be moved either.
        if from.symlink_metadata().is_ok_and(|file| file.is_dir()) {
            capture(Command::new("chmod").args(["u+rwx", "--"]).arg(&from), &what, b"")?;
        }
        mv(&from, &to)?;
        if let Some(history) = history.filter(|history| own.is_some_and(|own| history.starts_with(own))) {
            std::fs::remove_file(to.join(".git")).doing(&what)?;
            mv(&history, &to.join(".git"))?;
            let mut git = plain_git();
            git.current_dir("/").args(["config", "--file"]).arg(to.join(".git/config"));
            capture(git.args(["--unset", "core.worktree"]), &what, b"")?;
        }
        Ok(())
    }

    /// The commits in the stash that a worktree's agent has to itself, oldest first.
    pub fn own_stashes(&self) -> Vec<String> {
        let entries = |log: PathBuf| {
            let log = std::fs::read(log).unwrap_or_default();
            let id = |line: &str| line.split(' ').nth(1)?.parse::<gix::ObjectId>().ok();
            Vec::from_iter(String::from_utf8_lossy(&log).lines().filter_map(id))
        };
        let Some(folders @ GitFolders { common, .. }) = &self.folders() else { return Vec::new() };
        let users = entries(common.join("logs/refs/stash"));
        let own = entries(folders.private_refs().join("logs/refs/stash")).into_iter();
        own.filter(|id| !users.contains(id) && self.repo.has_object(id)).map(|id| id.to_string()).collect()
    }

    /// Has git ignore a path in all worktrees, unless the repository does or tracks it. Says whether that was needed.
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
            .doing("write git's info/exclude")
            .map(|()| true)
    }
}

/// Removes a folder of yog's own, if it is there. Build tools leave folders in it that cannot be written.
pub fn remove_folder(path: &Path) {
    if std::fs::remove_dir_all(path).is_err() && path.is_dir() {
        let _ = capture(Command::new("chmod").args(["-R", "u+rwX", "--"]).arg(path), "open a folder", b"");
        let _ = std::fs::remove_dir_all(path);
    }
}
