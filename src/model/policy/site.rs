//! Where a line runs, and what its verdict needs to know of the files there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::shell::{UNKNOWN, WILDCARDS};
use crate::model::checkpoint::{Cap, Unsaved};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Site {
    pub home: PathBuf,
    pub cwd: PathBuf,
    /// The agent's own directory.
    pub root: PathBuf,
    /// The top of the git work tree that holds `root`, or else `root`.
    pub top: PathBuf,
    /// The files and folders that hold secrets.
    pub secrets: Vec<PathBuf>,
    /// Whether the sandbox keeps the agent from the user's files in `/tmp`.
    pub own_tmp: bool,
    /// How much a checkpoint holds.
    pub cap: Cap,
    /// Those of the agent's variables that tell git where its settings are.
    pub git_variables: BTreeMap<String, String>,
}

/// The files at a site. They are read only for the few commands whose class depends on them.
pub trait Disk: Send {
    fn git_alias(&self, directory: &Path, name: &str) -> Option<String>;

    /// Whether a branch has commits that `start` lacks. It is `None` if there is no such branch.
    fn is_ahead(&self, directory: &Path, branch: &str, start: &str) -> Option<bool>;

    /// Returns the folder of the nearest `package.json`, with the scripts in that file.
    fn package_scripts(&self, directory: &Path) -> Option<(PathBuf, BTreeMap<String, String>)>;

    fn is_folder(&self, path: &Path) -> bool;

    /// Returns the size of a file, or zero if there is none.
    fn file_bytes(&self, path: &Path) -> u64;

    /// Lists what a checkpoint of the agent's directory would leave out, relative to that directory.
    fn unsaved(&self) -> &[(PathBuf, Unsaved)];
}

impl Site {
    /// Resolves a word as a path, without reading the disk.
    pub fn resolve(&self, word: &str) -> PathBuf {
        let mut path = if word.starts_with(UNKNOWN) { PathBuf::from("/") } else { self.cwd.clone() };
        for part in Path::new(word).components() {
            match part {
                Component::ParentDir => {
                    path.pop();
                }
                Component::CurDir => {}
                part => path.push(part),
            }
        }
        path
    }

    /// Whether the word names a secret file, alone or as in `--file=/path` and `@/path`.
    pub fn is_secret(&self, word: &str) -> bool {
        let path = match word.rsplit_once(['=', '@']) {
            Some((_, path)) if path.starts_with('/') => self.resolve(path),
            _ => self.resolve(word),
        };
        let is_environment = path.starts_with("/proc") && path.ends_with("environ");
        is_environment || self.secrets.iter().any(|secret| path.starts_with(secret))
    }

    /// Whether removing the path loses only the agent's own files, and not the project's history.
    pub(super) fn is_disposable(&self, word: &str) -> bool {
        let path = self.resolve(word);
        match path.strip_prefix(&self.root) {
            Ok(below) => below.components().next().is_some_and(|first| !may_be_git(first.as_os_str())),
            Err(_) => self.own_tmp && path.starts_with("/tmp") && !self.root.starts_with(&path),
        }
    }
}

/// Whether the name is `.git`, or a pattern that the shell may expand to it. A leading `*` matches no dot.
fn may_be_git(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let Some(at) = name.find(WILDCARDS) else { return name == ".git" };
    let (literal, pattern) = name.split_at(at);
    let begins_like_git = !literal.is_empty() && ".git".starts_with(literal);
    begins_like_git || (pattern.contains('{') && pattern.contains(".git"))
}
