//! Which files of a work tree are not as HEAD has them. This is read from outside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::isolated::Isolated;
use super::{Checkout, is_behind_link, nul_ended, paths_in, tree_has_commit_at};
use crate::model::error::{Doing, Result};
use crate::substrate::{capture, output};

const WHAT: &str = "read the git status";

/// What it takes to read a work tree as the user's git would, and no further than an agent can.
pub struct Access<'a> {
    /// The real paths that agents cannot read.
    pub hidden: Vec<PathBuf>,
    /// Runs files through their filters in the sandbox, and returns the ids of the objects that it wrote.
    pub clean: Clean<'a>,
}

pub type Clean<'a> = Box<dyn Fn(&[PathBuf]) -> Result<Vec<String>> + 'a>;

#[derive(Default)]
pub(super) struct Status {
    /// The paths that git knows, and that differ from HEAD, staged or not. One that has a filter may only seem to.
    pub changed: BTreeSet<PathBuf>,
    /// The files that git neither tracks nor ignores. Those of nested repositories are among them.
    pub untracked: BTreeSet<PathBuf>,
    /// The repositories inside the work tree that are not its submodules, outermost first.
    pub nested: Vec<PathBuf>,
    pub unreadable_folders: Vec<PathBuf>,
}

impl Status {
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.changed.union(&self.untracked).cloned().collect()
    }
}

impl Checkout {
    /// Reads the status. A repository that was added to git since the tree `base`, and not as a submodule, counts as
    /// nested too.
    pub(super) fn status(&self, isolated: &Isolated<'_>, base: &gix::Tree<'_>) -> Result<Status> {
        let mut git = isolated.git();
        // For what is inside a submodule, git would go by the submodule's own config.
        git.args(["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty"]);
        let printed = output(&mut git, WHAT, b"")?;
        let mut status = Status { unreadable_folders: unreadable_folders(&printed.stderr), ..Status::default() };
        for line in printed.stdout.split(|byte| *byte == 0).filter(|line| line.len() > 3) {
            let path = PathBuf::from(OsStr::from_bytes(&line[3..]));
            match (line[0], line.ends_with(b"/")) {
                (b'?', true) => status.nested.push(path.components().collect()),
                (b'?', false) => {
                    status.untracked.insert(path);
                }
                _ => {
                    status.changed.insert(path);
                }
            }
        }
        let submodules = self.submodule_paths();
        for path in status.changed.iter().chain(&self.committed_since(base)?) {
            if self.is_repository(path) && !submodules.contains(path) && !tree_has_commit_at(base, path) {
                status.nested.push(path.clone());
            }
        }
        status.nested = Vec::from_iter(BTreeSet::from_iter(status.nested));
        self.add_files_of_nested(isolated, &mut status)?;
        Ok(status)
    }

    fn add_files_of_nested(&self, isolated: &Isolated<'_>, status: &mut Status) -> Result<()> {
        let mut listed = 0;
        while let Some(folder) = status.nested.get(listed).cloned() {
            listed += 1;
            self.treat_as_plain_folder(&|| isolated.git_with_own_index(), &folder)?;
            let mut git = isolated.git_with_own_index();
            git.args(["ls-files", "--others", "--exclude-standard", "-z", "--"]).arg(&folder);
            let printed = output(&mut git, WHAT, b"")?;
            status.unreadable_folders.extend(unreadable_folders(&printed.stderr));
            for path in paths_in(&printed.stdout) {
                if path.as_os_str().as_bytes().ends_with(b"/") {
                    status.nested.push(path.components().collect());
                } else {
                    status.untracked.insert(path);
                }
            }
        }
        Ok(())
    }

    /// Has git look inside a nested repository, which it does once its index has a file there. The next `git add` drops
    /// that placeholder again.
    pub(super) fn treat_as_plain_folder(&self, git: &dyn Fn() -> Command, folder: &Path) -> Result<()> {
        let empty = ObjectId::empty_blob(self.repo.object_hash());
        let entry = index_entry("100644", empty, &folder.join(".yog-absent"));
        capture(git().args(["update-index", "--add", "--replace", "-z", "--index-info"]), WHAT, &entry)?;
        Ok(())
    }

    pub(super) fn is_repository(&self, path: &Path) -> bool {
        let inner = path.join(".git");
        self.top.join(&inner).exists() && !is_behind_link(&self.top, &inner)
    }

    /// The paths that differ between a tree and HEAD.
    pub(super) fn committed_since(&self, base: &gix::Tree<'_>) -> Result<BTreeSet<PathBuf>> {
        super::diff::changed_paths(&self.repo, base, &self.tree(&self.head_tree()?)?)
    }

    pub(super) fn tree(&self, id: &str) -> Result<gix::Tree<'_>> {
        let what = format!("read the git tree {id}");
        self.repo.find_tree(id.parse::<ObjectId>().doing(&what)?).doing(&what)
    }

    pub(super) fn tree_in(&self, commit: &str) -> Result<gix::Tree<'_>> {
        self.tree(&self.tree_of(commit)?)
    }

    /// Those of `paths` that are files with a filter which the user's config defines.
    pub(super) fn with_filter<'p>(
        &self,
        isolated: &Isolated<'_>,
        paths: impl IntoIterator<Item = &'p PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        if self.filters.is_empty() {
            return Ok(Vec::new());
        }
        let is_file = |path: &&PathBuf| {
            self.top.join(path).symlink_metadata().is_ok_and(|file| file.is_file()) && !is_behind_link(&self.top, path)
        };
        let files = nul_ended(paths.into_iter().filter(is_file));
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let printed = output(isolated.git().args(["check-attr", "--stdin", "-z", "filter"]), WHAT, &files)?;
        let fields: Vec<PathBuf> = paths_in(&printed.stdout).collect();
        let is_defined = |found: &&[PathBuf]| self.filters.iter().any(|name| found[2] == Path::new(name));
        Ok(fields.chunks_exact(3).filter(is_defined).map(|found| found[0].clone()).collect())
    }

    /// What git would store for each of the files.
    pub(super) fn cleaned(&self, files: Vec<PathBuf>, access: &Access<'_>) -> Result<BTreeMap<PathBuf, ObjectId>> {
        let ids = if files.is_empty() { Vec::new() } else { (access.clean)(&files)? };
        files.into_iter().zip(ids).map(|(file, id)| Ok((file, id.parse().doing("run git's filters")?))).collect()
    }

    pub(super) fn is_hidden(&self, path: &Path, access: &Access<'_>) -> bool {
        let whole = self.top.join(path);
        access.hidden.iter().any(|hidden| whole.starts_with(hidden))
    }

    /// The paths that differ from HEAD, staged or not, and the untracked files that are not ignored, in order.
    pub fn uncommitted_paths(&self, access: &Access<'_>) -> Result<BTreeSet<PathBuf>> {
        let isolated = self.isolated()?;
        let head = self.tree(&self.head_tree()?)?;
        let status = self.status(&isolated, &head)?;
        let mut paths = status.paths();
        let readable = status.changed.iter().filter(|path| !self.is_hidden(path, access));
        // Where the filter fails, the file counts as changed.
        for (path, id) in self.cleaned(self.with_filter(&isolated, readable)?, access).unwrap_or_default() {
            if head.lookup_entry_by_path(&path).doing(WHAT)?.is_some_and(|entry| entry.object_id() == id) {
                paths.remove(&path);
            }
        }
        paths.extend(status.nested.into_iter().map(|folder| folder.join(".git")).chain(status.unreadable_folders));
        paths.extend(self.submodules().into_iter().filter(|(_, own)| own.seems_dirty()).map(|(path, _)| path));
        Ok(paths)
    }

    /// Whether a submodule has uncommitted changes. No filter runs, so a file that has one may count though it is
    /// unchanged.
    pub(super) fn seems_dirty(&self) -> bool {
        let access = Access { hidden: Vec::new(), clean: Box::new(|_| Ok(Vec::new())) };
        self.uncommitted_paths(&access).map_or(true, |paths| !paths.is_empty())
    }

    /// The paths that `.gitmodules` names. There are none if it cannot be read.
    pub(super) fn submodule_paths(&self) -> BTreeSet<PathBuf> {
        self.named_submodules().into_iter().map(|(_, path)| path).collect()
    }

    pub(super) fn named_submodules(&self) -> Vec<(String, PathBuf)> {
        let Ok(Some(submodules)) = self.repo.submodules() else { return Vec::new() };
        submodules.filter_map(|own| Some((own.name().to_string(), own.path().ok()?.to_path_lossy().into()))).collect()
    }

    /// The submodules that are filled.
    pub(super) fn submodules(&self) -> BTreeMap<PathBuf, Checkout> {
        let filled = self.submodule_paths().into_iter().filter(|path| self.is_repository(path));
        filled.filter_map(|path| Some((path.clone(), Self::at(&self.top.join(path)).ok()?))).collect()
    }
}

/// One entry as `git update-index -z --index-info` reads it.
pub(super) fn index_entry(mode: &str, id: ObjectId, path: &Path) -> Vec<u8> {
    [format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
}

/// The folders that git's warnings name as unreadable. git goes on past such a folder, and only warns.
fn unreadable_folders(warnings: &[u8]) -> Vec<PathBuf> {
    let folder = |line: &[u8]| {
        let (name, _) = line.strip_prefix(b"warning: could not open directory '")?.rsplit_once_str("/': ")?;
        Some(PathBuf::from(OsStr::from_bytes(name)))
    };
    warnings.lines().filter_map(folder).collect()
}
