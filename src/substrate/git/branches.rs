//! A checkout's branches and refs.

use std::path::{Path, PathBuf};
use std::process::Command;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::{Checkout, IDENTITY};
use crate::model::error::{Doing, Result, bail, error};
use crate::model::text::quoted;
use crate::model::time::Usec;
use crate::substrate::capture;

/// While a gate has HEAD off its branch, this file in the worktree's git folder names that branch.
const LEFT_BRANCH: &str = "yog-branch";
/// How many of a target's latest commits are searched for a branch's work.
const LATEST: usize = 50;

/// Returns the full name of a branch's ref, which git cannot take for a tag or an option.
pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

impl Checkout {
    pub fn common_folder(&self) -> &Path {
        self.repo.common_dir()
    }

    /// The folder of the checked-out branch's ref, and those above it, since git removes an empty one when it packs
    /// refs.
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
        IDENTITY.map(|(variable, fallback)| {
            let key = if variable.ends_with("_NAME") { "user.name" } else { "user.email" };
            (variable, config.string(key).map_or(fallback.into(), |value| value.to_string()))
        })
    }

    pub fn has_commit(&self) -> bool {
        self.repo.head_id().is_ok()
    }

    pub fn tip(&self, branch: &str) -> Option<gix::ObjectId> {
        self.commit_of(&branch_ref(branch))
    }

    fn commit_of(&self, reference: &str) -> Option<ObjectId> {
        Some(self.repo.try_find_reference(reference).ok()??.try_id()?.detach())
    }

    /// The commit that an unfinished merge is bringing in.
    pub fn merge_head(&self) -> Option<gix::ObjectId> {
        std::fs::read_to_string(self.repo.git_dir().join("MERGE_HEAD")).ok()?.lines().next()?.parse().ok()
    }

    /// The latest commit of `target` that this work tree has, or is merging in.
    pub fn fork_point(&self, target: &str) -> Result<ObjectId> {
        let what = format!("find where the work left {target}");
        match (self.merge_head(), self.tip(target)) {
            (Some(merging), _) => Ok(merging),
            (None, Some(tip)) => {
                let base = self.repo.merge_base(self.repo.head_id().doing(&what)?, tip).doing(&what)?;
                Ok(base.ok_or_else(|| error!(Failed, "the work shares no commit with {target}"))?.detach())
            }
            (None, None) => bail!(NotFound, "there is no branch {target}"),
        }
    }

    pub fn fork_tree(&self, target: &str) -> Result<String> {
        self.tree_of(&self.fork_point(target)?.to_string())
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        let tree = self.repo.rev_parse_single(format!("{commit}^{{tree}}").as_str());
        Ok(tree.doing(format_args!("read commit {commit}"))?.to_string())
    }

    /// The commit that a branch, a tag or any other of git's names stands for.
    pub fn commit_named(&self, name: &str) -> Result<String> {
        let mut git = self.git();
        git.args(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]);
        capture(&mut git, "find a commit", b"").map_err(|_| {
            error!(NotFound, "{} has no commit {}; name a branch, a tag or a commit", self.top.display(), quoted(name))
        })
    }

    /// How many commits lead up to `commit` that the branch lacks.
    pub fn commits_missing_from(&self, branch: &str, commit: &str) -> Result<u32> {
        let range = format!("refs/heads/{branch}..{commit}");
        capture(self.git().args(["rev-list", "--count", &range, "--"]), "count commits", b"")?
            .parse()
            .doing("count commits")
    }

    /// Whether all the work of `branch` is in `target`, by a merge, a squash or a rebase. A missing branch has none.
    pub fn contains(&self, target: &str, branch: &str) -> bool {
        self.tip(branch).is_none_or(|work| self.contains_commit(target, work))
    }

    /// Whether `branch` has changes of its own, and `target` has them all.
    pub fn has_squashed(&self, target: &str, branch: &str) -> bool {
        let (Some(tip), Some(work)) = (self.tip(target), self.tip(branch)) else { return false };
        let Ok(Some(base)) = self.repo.merge_base(tip, work) else { return false };
        self.tree_of(&base.to_string()) != self.tree_of(&work.to_string()) && self.contains(target, branch)
    }

    /// Whether `target` has all the work that a ref saved. A snapshot and a stash keep some in their later parents.
    pub fn contains_saved(&self, target: &str, reference: &str) -> bool {
        let Some(saved) = self.commit_of(reference).and_then(|id| self.repo.find_commit(id).ok()) else { return false };
        let later = saved.parent_ids().skip(1).map(gix::Id::detach);
        [saved.id].into_iter().chain(later).all(|work| self.contains_commit(target, work))
    }

    pub fn contains_commit(&self, target: &str, work: ObjectId) -> bool {
        let Some(target) = self.tip(target) else { return false };
        let Ok(Some(base)) = self.repo.merge_base(target, work) else { return false };
        if base == work {
            return true;
        }
        let Ok(isolated) = self.isolated() else { return false };
        // This gives `None` if the merge has conflicts.
        let adds_nothing_to = |commit: ObjectId| {
            let mut git = isolated.git();
            git.args(["merge-tree", "--write-tree"]).args([commit, work].map(|id| id.to_string()));
            Some(capture(&mut git, "compare", b"").ok()? == self.tree_of(&commit.to_string()).ok()?)
        };
        // A later commit may have changed the same lines again, so after a conflict the one before it is tried.
        let parent = |commit: &ObjectId| Some(self.repo.find_commit(*commit).ok()?.parent_ids().next()?.detach());
        let commits = std::iter::successors(Some(target), parent).take_while(|commit| base != *commit);
        commits.take(LATEST).find_map(adds_nothing_to) == Some(true)
    }

    /// The latest commit of a branch that has a line with this end in its message.
    pub fn commit_with_line(&self, branch: &str, end: &str) -> Option<String> {
        let mut git = self.git();
        git.args(["rev-list", "--fixed-strings", &format!("--grep={end}"), &branch_ref(branch), "--"]);
        let has_line = |id: &&str| {
            let commit = id.parse::<ObjectId>().ok().and_then(|id| self.repo.find_commit(id).ok());
            commit.is_some_and(|commit| commit.message_raw_sloppy().lines().any(|line| line.ends_with(end.as_bytes())))
        };
        capture(&mut git, "find a commit", b"").ok()?.lines().find(has_line).map(str::to_owned)
    }

    /// The latest commit that two branches share.
    pub fn shared_commit(&self, one: &str, other: &str) -> Option<String> {
        Some(self.repo.merge_base(self.tip(one)?, self.tip(other)?).ok()??.to_string())
    }

    /// Whether a commit is in the history of a ref.
    pub fn leads_to(&self, reference: &str, commit: ObjectId) -> bool {
        self.commit_of(reference).is_some_and(|tip| self.descends_from(tip, commit))
    }

    /// Whether `earlier` is `later` or in its history.
    pub fn descends_from(&self, later: ObjectId, earlier: ObjectId) -> bool {
        self.repo.merge_base(later, earlier).ok().flatten().is_some_and(|base| base == earlier)
    }

    pub fn has_reference(&self, name: &str) -> bool {
        self.repo.try_find_reference(name).is_ok_and(|found| found.is_some())
    }

    /// The refs whose names start with `prefix`, each with the time of its commit.
    pub fn references(&self, prefix: &str) -> Result<Vec<(String, Usec)>> {
        let all = self.repo.references().doing("read the refs")?;
        let dated = |mut reference: gix::Reference<'_>| {
            let seconds = reference.peel_to_commit().ok()?.time().ok()?.seconds;
            Some((reference.name().as_bstr().to_string(), Usec(seconds.saturating_mul(1_000_000))))
        };
        Ok(all.prefixed(prefix).doing("read the refs")?.flatten().filter_map(dated).collect())
    }

    pub fn set_reference(&self, name: &str, to: &str) -> Result<()> {
        capture(self.git().args(["update-ref", name, to]), "keep the work", b"").map(drop)
    }

    pub fn remove_reference(&self, name: &str) -> Result<()> {
        capture(self.git().args(["update-ref", "-d", name]), &format!("remove {name}"), b"").map(drop)
    }

    pub fn remove_branch(&self, branch: &str) -> Result<()> {
        self.remove_reference(&branch_ref(branch))
    }

    /// Makes a branch at `start`, unless it exists.
    pub fn ensure_branch(&self, branch: &str, start: &str) -> Result<()> {
        if self.tip(branch).is_some() { Ok(()) } else { self.set_reference(&branch_ref(branch), start) }
    }

    /// Makes an unsigned commit that no branch has yet. `identity` is the variables that name its author.
    pub fn commit(&self, tree: &str, parent: &str, message: &str, identity: &[(String, String)]) -> Result<String> {
        let mut git = self.git();
        git.envs(identity.iter().cloned()).args(["commit-tree", "--no-gpg-sign", "-p", parent, "-F", "-", tree]);
        capture(&mut git, "make the commit", message.as_bytes())
    }

    /// Moves a branch from `from` to `to`. Returns false, and moves nothing, if it is no longer at `from`.
    pub fn move_branch(&self, branch: &str, from: &str, to: &str) -> Result<bool> {
        self.move_branch_with(self.git(), branch, from, to)
    }

    pub(super) fn move_branch_with(&self, mut git: Command, branch: &str, from: &str, to: &str) -> Result<bool> {
        git.args(["update-ref", "-m", "yog: deliver", &branch_ref(branch), to, from]);
        match capture(&mut git, &format!("move {branch}"), b"") {
            Err(_) if self.tip(branch).is_some_and(|tip| tip != from) => Ok(false),
            moved => moved.map(|_| true),
        }
    }

    /// Puts HEAD at a commit, and leaves the branch, the index and the files as they are.
    pub(super) fn leave_branch_for(&self, commit: &str) -> Result<()> {
        let what = "stage the whole change";
        std::fs::write(self.repo.git_dir().join(LEFT_BRANCH), self.branch().unwrap_or_default()).doing(what)?;
        capture(self.git().args(["update-ref", "--no-deref", "HEAD", commit]), what, b"").map(drop)
    }

    /// Puts HEAD back on the branch that a gate took it off, if one did.
    pub fn return_to_branch(&self) -> Result<()> {
        let what = "put the worktree back on its branch";
        let note = self.repo.git_dir().join(LEFT_BRANCH);
        let Ok(branch) = std::fs::read_to_string(&note) else { return Ok(()) };
        if self.tip(&branch).is_some() {
            capture(self.git().args(["symbolic-ref", "HEAD", &branch_ref(&branch)]), what, b"")?;
        }
        std::fs::remove_file(note).doing(what)
    }
}
