//! A git work tree that an agent is started in.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{OWN_FORMATS, plain_git, tree_has};
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::GitFolders;
use crate::substrate::capture;

pub struct Checkout {
    pub(super) repo: gix::Repository,
    pub top: PathBuf,
    /// The filters that the user's config defines. They are taken out of `repo`, and run only in the sandbox.
    pub(super) filters: Vec<String>,
}

impl Checkout {
    /// The work tree that holds `directory`, if there is one.
    pub fn around(directory: &Path) -> Result<Option<Self>> {
        directory.ancestors().find(|folder| folder.join(".git").exists()).map(Self::open).transpose()
    }

    /// The work tree whose top is exactly `top`.
    pub fn at(top: &Path) -> Result<Self> {
        if !top.join(".git").exists() {
            bail!(NotFound, "there is no git work tree at {}", top.display());
        }
        Self::open(top)
    }

    fn open(top: &Path) -> Result<Self> {
        let what = format!("read the git repository at {}", top.display());
        // In yog's units, git's variables are set for litany, and would hide the user's own config.
        let mut permissions = gix::open::Permissions::secure();
        permissions.env.git_prefix = gix::sec::Permission::Deny;
        permissions.config.env = false;
        // Checking the index's hash would take longer than reading it.
        let options = gix::open::Options::default().permissions(permissions).config_overrides(["index.skipHash=true"]);
        let opened = gix::open_opts(top, options);
        if opened.as_ref().map_or(top.join(".git"), |repo| repo.common_dir().to_owned()).join("reftable").is_dir() {
            bail!(
                NotEnabled,
                "{} keeps its refs in the reftable format, which yog cannot read or guard; `git refs migrate \
                 --ref-format=files` changes that",
                top.display()
            );
        }
        let mut repo = opened.doing(&what)?;
        let mut config = repo.config_snapshot_mut();
        let sections = config.sections_and_ids_by_name("filter").into_iter().flatten();
        let (filters, ids): (Vec<_>, Vec<_>) = sections
            .map(|(section, id)| (section.header().subsection_name().unwrap_or_default().to_string(), id))
            .unzip();
        for id in ids {
            config.remove_section_by_id(id);
        }
        config.commit().doing(&what)?;
        Ok(Self { repo, top: top.to_owned(), filters })
    }

    pub fn init(directory: &Path) -> Result<Self> {
        gix::init(directory).doing(format_args!("make a git repository at {}", directory.display()))?;
        Self::open(directory)
    }

    /// Makes the empty folder `directory` a worktree of a new bare repository, so that it holds no config or hooks.
    pub fn init_as_worktree(directory: &Path, repository: &Path) -> Result<Self> {
        let what = format!("make a git repository for {}", directory.display());
        capture(
            plain_git().envs(OWN_FORMATS).args(["init", "--quiet", "--bare", "--template="]).arg(repository),
            &what,
            b"",
        )?;
        let mut add = plain_git();
        add.current_dir(repository).args([
            "--git-dir=.",
            "-c",
            "core.hooksPath=/dev/null",
            "worktree",
            "add",
            "--quiet",
        ]);
        capture(add.args(["--orphan", "-b", "yog/scratch"]).arg(directory), &what, b"")?;
        Self::open(directory)
    }

    pub fn branch(&self) -> Option<String> {
        Some(self.repo.head_name().ok()??.shorten().to_string())
    }

    pub fn head(&self) -> Option<String> {
        Some(self.repo.head_id().ok()?.to_string())
    }

    pub fn head_tree(&self) -> Result<String> {
        Ok(self.repo.head_tree_id_or_empty().doing("read HEAD")?.to_string())
    }

    pub(super) fn head_has(&self, path: &Path) -> bool {
        self.repo.head_tree().is_ok_and(|tree| tree_has(&tree, path))
    }

    pub fn is_bare(&self) -> bool {
        // A worktree of a bare repository has that repository's `core.bare`.
        self.repo.workdir().is_none()
    }

    /// The work tree's git folders. Returns `None` if `.git` leads to the folder of another work tree, as a planted
    /// file would.
    pub fn folders(&self) -> Option<GitFolders> {
        let own = self.repo.git_dir().canonicalize().ok()?;
        let common = self.repo.common_dir().canonicalize().ok()?;
        let leads_here = |back: &Path, to: &Path| own.join(back).canonicalize().is_ok_and(|real| real == to);
        let is_own = if own != common {
            let back = std::fs::read_to_string(own.join("gitdir")).ok()?;
            leads_here(back.trim_end().as_ref(), &self.top.join(".git"))
        } else if let Some(back) = self.repo.config_snapshot().string("core.worktree") {
            leads_here(back.to_string().as_ref(), &self.top)
        } else {
            // The folder of `git init --separate-git-dir` does not name its work tree.
            own == self.top.join(".git") || (!own.ends_with(".git") && !self.is_bare())
        };
        is_own.then(|| GitFolders { top: self.top.clone(), own, common, branch: self.branch() })
    }

    /// Names the folders that git would make in the shared git folder, going by the user's config. An `rr-cache` that
    /// nobody asked for would turn rerere on.
    pub fn folders_made_on_first_use(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        if self.repo.config_snapshot().boolean("rerere.enabled") == Some(true) {
            names.push("rr-cache");
        }
        if self.filters.iter().any(|filter| filter == "lfs") {
            names.push("lfs");
        }
        names
    }

    /// A git command with the user's config. It is only for what reads and writes no file of a work tree, and so runs
    /// no filter.
    pub(super) fn git(&self) -> Command {
        let mut git = plain_git();
        // An agent can write hooks, and config that the repository's own includes.
        for setting in ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.packedRefsTimeout=10000"] {
            git.args(["-c", setting]);
        }
        // With no protocol allowed, a partial clone fetches nothing, and so runs no ssh command or credential helper.
        git.env("GIT_ALLOW_PROTOCOL", "none").arg("-C").arg(&self.top);
        git
    }
}
