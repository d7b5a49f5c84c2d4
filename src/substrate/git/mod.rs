//! The user's repositories. gix reads them; the `git` program writes them.

mod branches;
mod checkout;
pub mod diff;

use std::path::Path;
use std::process::Command;

pub use checkout::Checkout;
pub use gix::ObjectId as CommitId;

use crate::model::error::{Result, bail};

/// litany runs `git worktree add --orphan`, which came with this version.
const OLDEST: (u32, u32) = (2, 42);

/// Who makes the commits that are yog's and not the user's. With it, a machine needs no git identity.
pub const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "yog"),
    ("GIT_AUTHOR_EMAIL", "yog@localhost"),
    ("GIT_COMMITTER_NAME", "yog"),
    ("GIT_COMMITTER_EMAIL", "yog@localhost"),
];

/// Checks that `program` is a git that litany can use, and returns its version.
pub fn require_version(program: &Path) -> Result<String> {
    let (major, minor) = OLDEST;
    let Ok(said) = super::capture(Command::new(program).arg("--version"), "run git", b"") else {
        bail!(NotEnabled, "git is missing; install git {major}.{minor} or newer, then run `yog install`");
    };
    let version = said.trim_start_matches("git version ");
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST {
        bail!(NotEnabled, "git {version} is too old; put git {major}.{minor} or newer on PATH, then run `yog install`");
    }
    Ok(version.to_owned())
}

/// Copies a file or a folder of a project to the same place in a worktree. What is there already stays.
pub fn copy_into(project: &Path, path: &Path, worktree: &Path) -> Result<()> {
    let to = worktree.join(path);
    if to.ancestors().skip(1).take_while(|folder| *folder != worktree).any(Path::is_symlink) {
        bail!(Refused, "cannot copy {}: in the worktree it is behind a link", path.display());
    }
    if !project.join(path).exists() || to.is_symlink() || to.is_file() {
        return Ok(());
    }
    let mut copy = Command::new("cp");
    copy.current_dir(project)
        .args(["--archive", "-H", "--reflink=auto", "--remove-destination", "--parents", "--"])
        .args([path, worktree]);
    super::capture(&mut copy, &format!("copy {} into the worktree", path.display()), b"").map(drop)
}
