//! A git work tree that an agent is started in.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use gix::bstr::BString;

use super::IDENTITY;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::GitFolders;
use crate::substrate::capture;

pub struct Checkout {
    pub(super) repo: gix::Repository,
    pub top: PathBuf,
}

impl Checkout {
    /// The work tree that holds `directory`, if there is one.
    pub fn around(directory: &Path) -> Result<Option<Self>> {
        let Some(top) = directory.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Ok(None);
        };
        Self::open(top, Default::default()).map(Some)
    }

    pub(super) fn open(top: &Path, options: gix::open::Options) -> Result<Self> {
        let what = format!("read the git repository at {}", top.display());
        let mut repo = gix::open_opts(top, options).doing(&what)?;
        // gix would run these programs for a status, outside any sandbox.
        let mut config = repo.config_snapshot_mut();
        let filters: Vec<_> =
            config.sections_and_ids_by_name("filter").into_iter().flatten().map(|(_, id)| id).collect();
        filters.into_iter().for_each(|id| drop(config.remove_section_by_id(id)));
        config.commit().doing(&what)?;
        Ok(Self { repo, top: top.to_owned() })
    }

    pub fn init(directory: &Path) -> Result<Self> {
        let repo = gix::init(directory).doing(format_args!("make a git repository at {}", directory.display()))?;
        Ok(Self { repo, top: directory.to_owned() })
    }

    pub fn branch(&self) -> Option<String> {
        Some(self.repo.head_name().ok()??.shorten().to_string())
    }

    /// Nothing if `.git` leads to the folder of a worktree that is not this one, as a planted file would.
    pub fn folders(&self) -> Option<GitFolders> {
        let (own, common) = (self.repo.git_dir().canonicalize().ok()?, self.repo.common_dir().canonicalize().ok()?);
        let named = || {
            Some(
                own.join(std::fs::read_to_string(own.join("gitdir")).ok()?.trim_end()).canonicalize().ok()?
                    == self.top.join(".git"),
            )
        };
        let is_submodule = || {
            own.components().any(|part| part.as_os_str() == "modules")
                && self.repo.config_snapshot().string("core.worktree").is_some()
        };
        (own == self.top.join(".git") || named() == Some(true) || is_submodule()).then(|| GitFolders {
            top: self.top.clone(),
            own: own.clone(),
            common,
            branch: self.branch(),
        })
    }

    pub fn head_tree(&self) -> Result<String> {
        Ok(self.repo.head_tree_id_or_empty().doing("read HEAD")?.to_string())
    }

    /// The paths that differ from HEAD, staged or not, and the untracked files that are not ignored.
    pub(super) fn uncommitted(&self) -> Result<impl Iterator<Item = Result<BString>>> {
        let what = "read the git status";
        let status = self.repo.status(gix::progress::Discard).doing(what)?;
        let items = status
            .untracked_files(gix::status::UntrackedFiles::Files)
            .tree_index_track_renames(gix::status::tree_index::TrackRenames::Disabled)
            .into_iter([])
            .doing(what)?;
        Ok(items.map(move |item| Ok(item.doing(what)?.location().to_owned())))
    }

    /// The same paths in order, each once.
    pub fn uncommitted_paths(&self) -> Result<Vec<String>> {
        let paths: Result<std::collections::BTreeSet<BString>> = self.uncommitted()?.collect();
        Ok(paths?.iter().map(ToString::to_string).collect())
    }

    /// A status that cannot be read counts as dirty: a needless snapshot is harmless.
    pub fn is_dirty(&self) -> bool {
        self.uncommitted().map_or(true, |mut paths| paths.next().is_some())
    }

    /// Commits the work tree to `reference` and returns the tree's id. Files, index and HEAD stay as they are.
    ///
    /// As in a stash, what was staged is the second parent.
    pub fn snapshot(&self, reference: &str) -> Result<String> {
        let what = "snapshot your uncommitted work";
        let folder = tempfile::tempdir().doing(what)?;
        let index = folder.path().join("index");
        if let Ok(modified) = self.repo.index_path().metadata().and_then(|index| index.modified()) {
            // git trusts an entry only if it is older than the index, so the copy must not look newer.
            std::fs::copy(self.repo.index_path(), &index)
                .and_then(|_| File::options().write(true).open(&index)?.set_modified(modified))
                .doing(what)?;
        }
        let git =
            |args: &[&str]| capture(self.git().envs(IDENTITY).env("GIT_INDEX_FILE", &index).args(args), what, b"");
        let commit = |tree: &str, message: &str, parents: &[String]| {
            let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
            args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
            git(&args)
        };

        let mut parents = Vec::from_iter(self.repo.head_id().ok().map(|head| head.to_string()));
        // An index with conflicts has no tree. Both sides are in commits already.
        if let Ok(staged) = git(&["write-tree"]) {
            parents.push(commit(&staged, "Staged work, saved by yog", &parents)?);
        }
        git(&["add", "--all"])?;
        let tree = git(&["write-tree"])?;
        git(&["update-ref", reference, &commit(&tree, "Uncommitted work, saved by yog", &parents)?])?;
        Ok(tree)
    }

    /// Checks HEAD out at `path`, on a new branch.
    pub fn add_worktree(&self, branch: &str, path: &Path) -> Result<()> {
        if self.repo.head_id().is_err() {
            bail!(Refused, "{} has no commit to make a worktree from; commit first", self.top.display());
        }
        let mut git = Command::new("git");
        capture(
            git.current_dir(&self.top).args(["worktree", "add", "--quiet", "-b", branch]).arg(path),
            "make a worktree",
            b"",
        )
        .map(drop)
    }

    /// Without hooks, which may be files that an agent wrote.
    pub(super) fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.packedRefsTimeout=10000", "-C"]).arg(&self.top);
        git
    }
}
