//! git on a repository's files and objects, and without its config.
//!
//! Filters, merge drivers and monitors are programs that config names, and an agent may have written either. With a
//! git folder of yog's own there are none, so this git can read a work tree from outside the sandbox.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Checkout, IDENTITY, plain_git};
use crate::model::error::{Doing, Result};

/// The user's settings that bear on which files differ, and name no program.
const SETTINGS: [&str; 12] = [
    "core.attributesFile",
    "core.autocrlf",
    "core.checkStat",
    "core.eol",
    "core.excludesFile",
    "core.fileMode",
    "core.ignoreCase",
    "core.sharedRepository",
    "core.sparseCheckout",
    "core.sparseCheckoutCone",
    "core.symlinks",
    "core.trustctime",
];

pub(super) struct Isolated<'a> {
    checkout: &'a Checkout,
    folder: TempDir,
}

impl Checkout {
    pub(super) fn isolated(&self) -> Result<Isolated<'_>> {
        let make = || {
            let folder = tempfile::tempdir()?;
            let path = folder.path();
            let common = self.repo.common_dir();
            std::fs::create_dir(path.join("refs"))?;
            std::fs::write(path.join("HEAD"), self.head().unwrap_or_else(|| "ref: refs/heads/unborn".into()))?;
            let format = self.repo.object_hash();
            let config = format!("[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {format}\n");
            std::fs::write(path.join("config"), config)?;
            for shared in ["objects", "info", "shallow"] {
                symlink(common.join(shared), path.join(shared))?;
            }
            Ok::<_, std::io::Error>(folder)
        };
        Ok(Isolated { checkout: self, folder: make().doing("make a temporary git folder")? })
    }
}

impl Isolated<'_> {
    /// A git command with the work tree's own index, which it only reads.
    pub fn git(&self) -> Command {
        let Checkout { repo, top, .. } = self.checkout;
        let mut git = plain_git();
        git.current_dir(top).env("GIT_DIR", self.folder.path()).env("GIT_WORK_TREE", top);
        git.env("GIT_INDEX_FILE", repo.index_path()).env("GIT_OPTIONAL_LOCKS", "0").env("GIT_LITERAL_PATHSPECS", "1");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env("LC_ALL", "C").envs(IDENTITY);
        let config = repo.config_snapshot();
        for key in SETTINGS {
            if let Some(value) = config.string(key) {
                git.arg("-c").arg(format!("{key}={value}"));
            }
        }
        git
    }

    /// A git command with an index of its own, which is empty at first.
    pub fn git_with_own_index(&self) -> Command {
        let mut git = self.git();
        git.env("GIT_INDEX_FILE", self.own_index());
        git
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn own_index(&self) -> PathBuf {
        self.folder.path().join("index")
    }
}
