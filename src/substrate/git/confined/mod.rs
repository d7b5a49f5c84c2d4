//! What runs the user's own git on a work tree's files: with their config, their filters and their hooks.
//!
//! An agent may have written any of those programs, so all of this runs in the sandbox.

pub mod checks;
mod command;
pub mod fill;
mod hooks;
pub mod land;
pub mod products;
mod stage;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Access, paths_in};
use crate::model::error::{Doing, Result};
use crate::substrate::{capture, output};

/// A git command as the user has set git up. It starts no maintenance, which the sandbox would deny.
fn users_git(top: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.fsmonitor=false"]).current_dir(top);
    git
}

/// A git command for yog's own commits and merges. The gate runs the hooks once, on the whole change.
fn git_without_hooks(top: &Path) -> Command {
    let mut git = users_git(top);
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "submodule.recurse=false"]);
    git
}

/// Runs a git command that answers with its exit status, and returns whether that was 0.
fn succeeds(git: &mut Command) -> Result<bool> {
    Ok(git.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().doing("run git")?.success())
}

/// Runs a git command that lists paths with `-z`, and returns them.
fn listed_paths(git: &mut Command, what: &str) -> Result<BTreeSet<PathBuf>> {
    Ok(paths_in(&output(git, what, b"")?.stdout).collect())
}

/// Writes files to the repository as `git add` would, and returns the ids of their objects.
pub fn clean(top: &Path, files: &[PathBuf]) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for some in files.chunks(200) {
        let printed = capture(users_git(top).args(["hash-object", "-w", "--"]).args(some), "run git's filters", b"")?;
        ids.extend(printed.lines().map(str::to_owned));
    }
    Ok(ids)
}

/// The access for a step. It is in the sandbox already, so filters can run at once, and what is hidden cannot be read
/// anyway.
fn access(top: &Path) -> Access<'_> {
    Access { hidden: Vec::new(), clean: Box::new(|files| clean(top, files)) }
}
