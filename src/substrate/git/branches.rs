//! A checkout's branches and worktrees, as tasks need them.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Checkout, IDENTITY};
use crate::model::error::{Doing, Result, bail, error};
use crate::substrate::capture;

/// How many of a target's latest commits are searched for a branch's work.
const LATEST: usize = 50;

impl Checkout {
    /// The work tree whose top is exactly `top`.
    pub fn at(top: &Path) -> Result<Self> {
        let found = Self::around(top)?.filter(|checkout| checkout.top == top);
        found.ok_or_else(|| error!(NotFound, "there is no git work tree at {}", top.display()))
    }

    /// As balls sees it, to which the ignore rules of the user's own git config do not apply.
    pub fn for_delivery(top: &Path) -> Result<Self> {
        let mut permissions = gix::open::Permissions::secure();
        (permissions.config.system, permissions.config.git, permissions.config.user) = (false, false, false);
        Self::at(top).and_then(|_| Self::open(top, gix::open::Options::default().permissions(permissions)))
    }

    pub fn common_folder(&self) -> &Path {
        self.repo.common_dir()
    }

    /// The folder of the checked-out branch's ref, and those above it. git removes an empty one when it packs refs.
    pub fn branch_folders(&self) -> Vec<PathBuf> {
        let heads = self.repo.common_dir().join("refs/heads");
        let branch = heads.join(self.branch().unwrap_or_else(|| "HEAD".into()));
        branch.ancestors().skip(1).take_while(|folder| folder.starts_with(&heads)).map(Path::to_owned).collect()
    }

    pub fn remote_url(&self, name: &str) -> Option<String> {
        Some(self.repo.config_snapshot().string(format!("remote.{name}.url").as_str())?.to_string())
    }

    /// The variables that make commits the user's, for a git that does not read their config.
    pub fn identity(&self) -> [(&'static str, String); 4] {
        let config = self.repo.config_snapshot();
        let mut keys = ["user.name", "user.email"].into_iter().cycle();
        IDENTITY.map(|(variable, own)| {
            (variable, keys.next().and_then(|key| config.string(key)).map_or(own.into(), |name| name.to_string()))
        })
    }

    pub fn has_commit(&self) -> bool {
        self.repo.head_id().is_ok()
    }

    pub fn tip(&self, branch: &str) -> Option<gix::ObjectId> {
        Some(self.repo.try_find_reference(format!("refs/heads/{branch}").as_str()).ok()??.try_id()?.detach())
    }

    /// The commit that an unfinished merge is bringing in.
    pub fn merge_head(&self) -> Option<gix::ObjectId> {
        std::fs::read_to_string(self.repo.git_dir().join("MERGE_HEAD")).ok()?.lines().next()?.parse().ok()
    }

    /// The tree of the latest commit of `target` that this work tree has.
    pub fn fork_tree(&self, target: &str) -> Result<String> {
        let what = format!("find where the work left {target}");
        let base = match (self.merge_head(), self.tip(target)) {
            (Some(merging), _) => merging,
            (None, Some(tip)) => self
                .repo
                .merge_base(self.repo.head_id().doing(&what)?, tip)
                .doing(&what)?
                .ok_or_else(|| error!(Failed, "the work shares no commit with {target}"))?
                .detach(),
            (None, None) => bail!(NotFound, "there is no branch {target}"),
        };
        Ok(self.repo.find_commit(base).and_then(|commit| commit.tree_id()).doing(&what)?.to_string())
    }

    /// Whether all the work of `branch` is in `target`, by a merge, a squash or a rebase. A missing branch has none.
    pub fn contains(&self, target: &str, branch: &str) -> bool {
        let (Some(target), Some(work)) = (self.tip(target), self.tip(branch)) else {
            return self.tip(branch).is_none();
        };
        let Ok(Some(base)) = self.repo.merge_base(target, work) else { return false };
        let adds_nothing_to = |commit: gix::ObjectId| {
            let merged = capture(
                self.git().args(["merge-tree", "--write-tree"]).args([commit, work].map(|id| id.to_string())),
                "compare",
                b"",
            );
            merged.is_ok_and(|tree| {
                self.repo
                    .find_commit(commit)
                    .and_then(|commit| commit.tree_id())
                    .is_ok_and(|own| tree.parse::<gix::ObjectId>().is_ok_and(|merged| own == merged))
            })
        };
        // A later commit may have changed the same lines again, so the ones before the tip are tried too.
        let parent = |commit: &gix::ObjectId| Some(self.repo.find_commit(*commit).ok()?.parent_ids().next()?.detach());
        base == work
            || std::iter::successors(Some(target), parent)
                .take_while(|commit| base != *commit)
                .take(LATEST)
                .any(adds_nothing_to)
    }

    /// Whether `target` has gained a commit whose subject ends in `marker` since `branch` left it.
    pub fn has_gained(&self, target: &str, branch: &str, marker: &str) -> bool {
        let (Some(target), Some(work)) = (self.tip(target), self.tip(branch)) else { return false };
        let Ok(Some(base)) = self.repo.merge_base(target, work) else { return false };
        let parent = |commit: &gix::Commit<'_>| self.repo.find_commit(commit.parent_ids().next()?).ok();
        std::iter::successors(self.repo.find_commit(target).ok(), parent)
            .take_while(|commit| base != commit.id)
            .take(LATEST)
            .any(|commit| commit.message().is_ok_and(|message| message.summary().ends_with(marker.as_bytes())))
    }

    pub fn has_reference(&self, name: &str) -> bool {
        self.repo.try_find_reference(name).is_ok_and(|found| found.is_some())
    }

    pub fn keep_tip(&self, branch: &str, reference: &str) -> Result<()> {
        capture(self.git().args(["update-ref", reference, &format!("refs/heads/{branch}")]), "keep the work", b"")
            .map(drop)
    }

    /// Removes a linked worktree with whatever is in it.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        // Moved away first: after a kill, half a worktree would look like work that deletes the other half.
        let (what, bin) = ("remove the worktree", path.with_added_extension("removed"));
        let _ = std::fs::remove_dir_all(&bin);
        let was_there = path.exists();
        if was_there {
            std::fs::rename(path, &bin).doing(what)?;
        }
        let forgotten = capture(self.git().args(["worktree", "remove", "--force", "--force"]).arg(path), what, b"");
        if let (true, Err(foreign)) = (was_there, forgotten) {
            return std::fs::rename(&bin, path).doing(what).and(Err(foreign));
        }
        let _ = std::fs::remove_dir_all(&bin);
        Ok(())
    }

    pub fn remove_branch(&self, branch: &str) -> Result<()> {
        capture(self.git().args(["update-ref", "-d", &format!("refs/heads/{branch}")]), "remove the branch", b"")
            .map(drop)
    }

    /// Has git ignore a path in all worktrees, unless the repository does or tracks it. Says whether that was needed.
    pub fn exclude(&self, path: &Path) -> Result<bool> {
        let mut git = self.git();
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_LITERAL_PATHSPECS", "1");
        if capture(
            git.args(["ls-files", "--others", "--exclude-standard", "--"]).arg(path),
            "read the git status",
            b"",
        )?
        .is_empty()
        {
            return Ok(false);
        }
        let (folder, line) = (
            self.repo.common_dir().join("info"),
            path.to_string_lossy().replace('\\', r"\\").replace('[', r"\[").replace('?', r"\?"),
        );
        std::fs::create_dir_all(&folder)
            .and_then(|()| File::options().create(true).append(true).open(folder.join("exclude")))
            .and_then(|mut file| std::io::Write::write_all(&mut file, format!("\n/{line}\n").as_bytes()))
            .doing("write git's info/exclude")
            .map(|()| true)
    }
}
