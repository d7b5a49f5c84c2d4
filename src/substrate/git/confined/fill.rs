//! Filling a new worktree: its files, its submodules, and the project's files that git does not track.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{git_without_hooks, users_git};
use crate::model::error::{Doing, Result, bail};
use crate::model::text::one_line;
use crate::substrate::git::{Checkout, is_behind_link};
use crate::substrate::{self, capture};

/// Checks a worktree out, as `git worktree add` would have. Returns what the operator should know.
pub fn check_out(project: &Path, top: &Path) -> Result<Vec<String>> {
    let what = "check the worktree out";
    let worktree = Checkout::at(top)?;
    // A fill outlives a server that is killed, and has to finish before the next.
    let _one_at_a_time = substrate::lock(top, "an earlier checkout").doing(what)?;
    if !worktree.is_unfilled() {
        return Ok(Vec::new());
    }
    let _ = std::fs::remove_file(worktree.repo.index_path().with_extension("lock"));
    capture(git_without_hooks(top).args(["reset", "--hard", "--quiet"]), what, b"")?;
    let mut notices = Vec::new();
    fill_submodules(project, top, Path::new(""), &mut notices)?;
    let nothing = worktree.repo.object_hash().null().to_string();
    let head = worktree.head().unwrap_or_default();
    let mut hook = users_git(top);
    hook.args(["hook", "run", "--ignore-missing", "post-checkout", "--", &nothing, &head, "1"]);
    if let Err(cause) = capture(&mut hook, "run the repository's post-checkout hook", b"") {
        notices.push(one_line(&cause.message, 400));
    }
    worktree.mark_filled()?;
    Ok(notices)
}

/// Clones each submodule from the project's own copy, which needs neither the network nor a key.
pub(super) fn fill_submodules(project: &Path, top: &Path, below: &Path, notices: &mut Vec<String>) -> Result<()> {
    let parent = Checkout::at(&top.join(below))?;
    let submodules = parent.named_submodules();
    let links = if submodules.is_empty() { Vec::new() } else { parent.links_in_index()? };
    for (name, path) in submodules {
        // A sparse checkout has no folder for a submodule outside it.
        if !links.contains(&path) || !parent.top.join(&path).is_dir() {
            continue;
        }
        let whole = below.join(&path);
        let Ok(source) = Checkout::at(&project.join(&whole)) else {
            let (whole, project) = (whole.display(), project.display());
            notices.push(format!(
                "the submodule {whole} is empty, as it is in {project}; `git submodule update --init` there fills it \
                 for later worktrees"
            ));
            continue;
        };
        match fill_submodule(&parent, &name, &path, &source) {
            Ok(()) => fill_submodules(project, top, &whole, notices)?,
            Err(cause) => notices.push(one_line(&cause.message, 400)),
        }
    }
    Ok(())
}

fn fill_submodule(parent: &Checkout, name: &str, path: &Path, source: &Checkout) -> Result<()> {
    let what = format!("fill the submodule {}", path.display());
    let mut git = git_without_hooks(&parent.top);
    // The settings go on the command line, since `git submodule init` would write the config that the user's checkout
    // shares.
    git.args(["-c", "protocol.file.allow=always", "-c", &format!("submodule.{name}.active=true")]);
    git.arg("-c").arg(format!("submodule.{name}.url={}", source.top.display()));
    capture(
        git.args(["submodule", "--quiet", "update", "--checkout", "--no-recommend-shallow", "--"]).arg(path),
        &what,
        b"",
    )?;
    if let Some(url) = source.remote_url("origin") {
        capture(users_git(&parent.top.join(path)).args(["config", "remote.origin.url", &url]), &what, b"")?;
    }
    Ok(())
}

/// Copies files and folders of a project to the same places in a worktree. A file that is there already stays.
pub fn copy(project: &Path, paths: &[PathBuf], top: &Path) -> Result<()> {
    for path in paths {
        let to = top.join(path);
        if project.join(path).exists() && !to.is_symlink() && !to.is_file() {
            copy_over(project, path, top)?;
        }
    }
    Ok(())
}

pub(super) fn copy_over(project: &Path, path: &Path, top: &Path) -> Result<()> {
    if is_behind_link(top, path) {
        bail!(Refused, "cannot copy {}: in the worktree it is behind a link", path.display());
    }
    let mut copy = Command::new("cp");
    copy.current_dir(project).args(["--archive", "-H", "--reflink=auto", "--remove-destination", "--parents", "--"]);
    capture(copy.args([path, top]), &format!("copy {} into the worktree", path.display()), b"").map(drop)
}
