//! The user's repositories.
//!
//! Outside the sandbox, yog runs no program that a repository's config names. gix reads refs and objects, and
//! [`isolated`] reads files. Whatever needs the user's filters or hooks is in [`confined`].

mod authorship;
mod branches;
mod checkout;
pub mod confined;
pub mod diff;
mod hooks;
mod ignore;
mod isolated;
mod remains;
mod remote;
mod snapshot;
mod status;
mod worktrees;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use branches::branch_ref;
pub use checkout::Checkout;
pub use gix::ObjectId as CommitId;
pub(super) use ignore::Ignores;
pub use remote::Remote;
pub use snapshot::Snapshot;
pub use status::Access;
pub use worktrees::remove_folder;

use crate::model::error::{Doing, Result, bail};

/// litany runs `git worktree add --orphan`, which came with this version.
const OLDEST: (u32, u32) = (2, 42);

/// Who makes the commits that are yog's and not the user's. With it, a machine needs no git identity.
pub const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "yog"),
    ("GIT_AUTHOR_EMAIL", "yog@localhost"),
    ("GIT_COMMITTER_NAME", "yog"),
    ("GIT_COMMITTER_EMAIL", "yog@localhost"),
];

/// The formats of the repositories that litany and balls make, whatever git's defaults are. gix must read them.
pub const OWN_FORMATS: [(&str, &str); 2] = [("GIT_DEFAULT_HASH", "sha1"), ("GIT_DEFAULT_REF_FORMAT", "files")];

/// Checks that `program` is a git that litany can use, and returns its version.
pub fn require_version(program: &Path) -> Result<String> {
    let (major, minor) = OLDEST;
    let Ok(printed) = super::capture(Command::new(program).arg("--version"), "run git", b"") else {
        bail!(NotEnabled, "git is missing; install git {major}.{minor} or newer, then run `yog install`");
    };
    let version = printed.trim_start_matches("git version ");
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST {
        bail!(NotEnabled, "git {version} is too old; put git {major}.{minor} or newer on PATH, then run `yog install`");
    }
    Ok(version.to_owned())
}

/// A git command without the variables that this process has for litany.
fn plain_git() -> Command {
    let mut git = Command::new("git");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_")) {
        git.env_remove(name);
    }
    git
}

/// Returns what an alias stands for in `directory`. `variables` say where git's settings are.
pub fn alias(directory: &Path, name: &str, variables: &BTreeMap<String, String>) -> Option<String> {
    let mut git = plain_git();
    git.current_dir(directory).envs(variables).args(["config", "--get", &format!("alias.{name}")]);
    super::capture(&mut git, "look a git alias up", b"").ok()
}

/// Adds the changes from `base` to `theirs` to `ours`. Returns `None` if the two overlap, or are not text.
pub fn merge_texts(ours: &[u8], base: &[u8], theirs: &[u8]) -> Result<Option<Vec<u8>>> {
    let merge = || {
        let folder = tempfile::tempdir()?;
        for (name, text) in [("ours", ours), ("base", base), ("theirs", theirs)] {
            std::fs::write(folder.path().join(name), text)?;
        }
        let mut git = plain_git();
        git.current_dir(&folder).env("GIT_DIR", "none").env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["merge-file", "--stdout", "ours", "base", "theirs"]).output()
    };
    let merged = merge().doing("merge two versions of a file")?;
    Ok(merged.status.success().then_some(merged.stdout))
}

/// Whether a folder on the way to `path` is a link. To git such a path is not in the work tree, and it may be any file
/// of the user's.
fn is_behind_link(top: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| folder != Path::new("") && top.join(folder).is_symlink())
}

fn tree_has(tree: &gix::Tree<'_>, path: &Path) -> bool {
    tree.lookup_entry_by_path(path).is_ok_and(|entry| entry.is_some())
}

/// Whether a tree has the commit of another repository at `path`, as it does for a submodule.
fn tree_has_commit_at(tree: &gix::Tree<'_>, path: &Path) -> bool {
    tree.lookup_entry_by_path(path).ok().flatten().is_some_and(|entry| entry.mode().is_commit())
}

/// Paths as git reads them with `-z`.
fn nul_ended(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// Paths as git prints them with `-z`.
fn paths_in(listed: &[u8]) -> impl Iterator<Item = PathBuf> {
    listed.split_inclusive(|byte| *byte == 0).map(|path| OsStr::from_bytes(&path[..path.len() - 1]).into())
}
