//! Getting a worktree's work into commits, on top of its target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{git_without_hooks, listed_paths, products, succeeds, users_git};
use crate::model::delivery::Delivery;
use crate::model::error::Result;
use crate::model::text::some_of;
use crate::substrate::capture;
use crate::substrate::git::{Checkout, branch_ref, nul_ended, tree_has_commit_at};

/// Stages all of the work. `base` is the tree that it began from.
pub(super) fn stage_all(delivery: &Delivery, worktree: &Checkout, base: &str, notices: &mut Vec<String>) -> Result<()> {
    let what = "stage the work";
    let top = &worktree.top;
    let base = worktree.tree(base)?;
    worktree.notice_all_files()?;
    let status = worktree.status(&worktree.isolated()?, &base)?;

    // git would deliver a link to a commit that nobody else has, in place of a nested repository's files.
    let submodules = worktree.submodule_paths();
    let mut links = worktree.links_in_index()?;
    links.retain(|path| !submodules.contains(path) && !tree_has_commit_at(&base, path));
    capture(
        git_without_hooks(top).args(["update-index", "--force-remove", "-z", "--stdin"]),
        what,
        &nul_ended(&links),
    )?;
    for folder in &status.nested {
        worktree.treat_as_plain_folder(&|| git_without_hooks(top), folder)?;
    }
    if !status.nested.is_empty() {
        let names = some_of(status.nested.iter().map(|folder| folder.display()));
        notices.push(format!("the files of the nested repository {names} are delivered as plain files"));
    }

    let is_unreadable = |path: &PathBuf| {
        top.join(path).symlink_metadata().is_ok_and(|file| file.is_file())
            && std::fs::File::open(top.join(path)).is_err()
    };
    let mut unreadable: Vec<PathBuf> = status.paths().into_iter().filter(is_unreadable).collect();
    let products = &products::known(worktree) & &status.untracked;
    let exclusions = unreadable.iter().chain(&products).map(|path| {
        let mut exclusion = std::ffi::OsString::from(":(exclude,literal)");
        exclusion.push(path);
        PathBuf::from(exclusion)
    });
    let pathspecs = nul_ended([PathBuf::from(".")].into_iter().chain(exclusions));
    let mut add = git_without_hooks(top);
    capture(add.args(["add", "--all", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul"]), what, &pathspecs)?;
    unreadable.extend(status.unreadable_folders);
    if !unreadable.is_empty() {
        let names = some_of(unreadable.iter().map(|path| path.display()));
        notices.push(format!("not delivered, because git cannot read it: {names}"));
    }

    // The work may have changed the rules by which git ignored the copies.
    let is_new = |path: &&PathBuf| base.lookup_entry_by_path(path).is_ok_and(|own| own.is_none());
    let copies = Vec::from_iter(delivery.copied.iter().filter(is_new));
    if !copies.is_empty() {
        let mut unstage = git_without_hooks(top);
        unstage.args(["--literal-pathspecs", "rm", "-r", "--cached", "--force", "--quiet", "--ignore-unmatch", "--"]);
        capture(unstage.args(copies), what, b"")?;
    }
    let ignored = worktree.ignored_work(&Checkout::at(&delivery.project)?)?;
    if !ignored.is_empty() {
        let names = some_of(ignored.iter().map(|path| path.display()));
        notices.push(format!("not delivered, because git ignores it: {names}"));
    }
    Ok(())
}

pub(super) fn commit_staged(top: &Path, message: &str) -> Result<()> {
    if !succeeds(users_git(top).args(["diff-index", "--cached", "--quiet", "--ignore-submodules=none", "HEAD"]))? {
        let mut commit = git_without_hooks(top);
        commit.args(["commit", "--quiet", "--cleanup=whitespace", "--file=-"]);
        capture(&mut commit, "commit the work", message.as_bytes())?;
    }
    Ok(())
}

/// Says why the work's submodules cannot be delivered, if they cannot. A commit holds only a link to each, which must
/// lead somewhere.
pub(super) fn fault_in_submodules(project: &Path, top: &Path, base: &str) -> Result<Option<String>> {
    let worktree = Checkout::at(top)?;
    if let Some(path) = worktree.files_in_empty_submodules()?.first() {
        let path = path.display();
        return Ok(Some(format!(
            "{path} is a submodule that is not filled, so no commit can hold the files put in it"
        )));
    }
    let moved = worktree.committed_since(&worktree.tree(base)?)?;
    for (path, own) in worktree.submodules() {
        let ask = |args: &[&str]| capture(users_git(&own.top).args(args), "read a submodule", b"");
        if !ask(&["status", "--porcelain"])?.is_empty() {
            return Ok(Some(format!(
                "the submodule {} has uncommitted changes, which no commit here can hold; commit and push them there, \
                 or take them back",
                path.display()
            )));
        }
        let Ok(head) = own.repo.head_id() else { continue };
        let is_in_project = || Checkout::at(&project.join(&path)).is_ok_and(|other| other.repo.has_object(head));
        if moved.contains(&path) && !is_in_project() && ask(&["branch", "--remotes", "--contains", "HEAD"])?.is_empty()
        {
            return Ok(Some(format!(
                "the submodule {} is at a commit that only this worktree has; push it from there",
                path.display()
            )));
        }
    }
    Ok(None)
}

/// Merges a branch in, and returns the files that conflict. Such a merge stays open, to be resolved there.
pub(super) fn merge(top: &Path, branch: &str) -> Result<BTreeSet<PathBuf>> {
    let mut git = git_without_hooks(top);
    git.args(["merge", "--no-edit", "--ff", "--commit", "--no-squash", "--no-verify-signatures"]);
    match capture(git.arg(branch_ref(branch)), &format!("merge {branch} in"), b"") {
        Err(_) if Checkout::at(top)?.merge_head().is_some() => conclude_merge(top),
        merged => merged.map(|_| BTreeSet::new()),
    }
}

/// Commits an open merge whose conflicts are resolved and staged. Returns the files whose conflicts are not.
pub(super) fn conclude_merge(top: &Path) -> Result<BTreeSet<PathBuf>> {
    let names = |filter: &[&str]| {
        listed_paths(users_git(top).args(["diff", "--name-only", "-z"]).args(filter), "find conflicts")
    };
    let mut open = names(&["--diff-filter=U"])?;
    if Checkout::at(top)?.merge_head().is_some() {
        // Markers that one side had already are that side's text.
        let marked = |side: &str| names(&["-G^(<{7}|>{7}) ", side]);
        open.extend(&marked("HEAD")? & &marked("MERGE_HEAD")?);
        if open.is_empty() {
            capture(git_without_hooks(top).args(["commit", "--no-edit"]), "commit the merge", b"")?;
        }
    }
    Ok(open)
}

/// The messages of the work's own commits, oldest first.
pub(super) fn messages_since(top: &Path, branch: &str) -> Result<Vec<String>> {
    let mut log = users_git(top);
    log.args(["log", "--no-show-signature", "--no-merges", "--max-count=200", "--reverse", "--format=%B", "-z"]);
    let printed = capture(log.arg(format!("refs/heads/{branch}..HEAD")).arg("--"), "read the work's commits", b"")?;
    Ok(printed.split('\0').map(str::to_owned).collect())
}
