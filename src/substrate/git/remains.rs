//! What a worktree holds that no commit can, and that would be lost with the worktree.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gix::bstr::ByteSlice;

use super::{Checkout, is_behind_link, nul_ended, plain_git};
use crate::model::conventions::is_build_output;
use crate::model::error::{Doing, Result};
use crate::model::facts::GitFolders;
use crate::substrate::directory::{Directory, bytes_in};
use crate::substrate::{capture, output};

impl Checkout {
    /// The repositories and submodules in a worktree whose work or history is nowhere else.
    ///
    /// `project` is the checkout that the worktree was made from.
    pub fn repositories_to_keep(&self, project: &Self) -> Result<Vec<PathBuf>> {
        let mut found = Directory::open(&self.top)?.survey()?.repositories;
        let own = self.submodules();
        let known = project.submodules();
        found.retain(|path| own.get(path).zip(known.get(path)).is_none_or(|(own, known)| own.has_more_than(known)));
        found.extend(self.files_in_empty_submodules()?);
        Ok(found)
    }

    /// Whether a submodule has changes, a commit, a branch or a stash that another copy of it lacks.
    fn has_more_than(&self, other: &Self) -> bool {
        let Ok(references) = self.repo.references() else { return true };
        let all = references.all().into_iter().flatten().flatten();
        let is_local = |name: &[u8]| name.starts_with(b"refs/heads/") || name == b"refs/stash";
        let tips = all.filter(|own| is_local(own.name().as_bstr())).filter_map(|own| own.try_id());
        tips.chain(self.repo.head_id().ok()).any(|tip| !other.repo.has_object(tip))
            || self.seems_dirty()
            || !self.repositories_to_keep(other).is_ok_and(|inner| inner.is_empty())
    }

    /// The folders of submodules that are not filled, and have files all the same. git sees none of those.
    pub(super) fn files_in_empty_submodules(&self) -> Result<Vec<PathBuf>> {
        let has_files = |path: &Path| {
            let whole = self.top.join(path);
            !whole.is_symlink() && std::fs::read_dir(whole).is_ok_and(|mut entries| entries.next().is_some())
        };
        let mut paths = self.links_in_index()?;
        paths.retain(|path| !self.is_repository(path) && !is_behind_link(&self.top, path) && has_files(path));
        Ok(paths)
    }

    /// The ignored paths that may be somebody's work: they are not named as a build's output is, and the `project`
    /// does not have the same in their place.
    pub fn ignored_work(&self, project: &Self) -> Result<Vec<PathBuf>> {
        let mut open = Directory::open(&self.top)?.survey()?.ignored;
        let mut work = Vec::new();
        while let Some(path) = open.pop() {
            let own = self.top.join(&path);
            let theirs = project.top.join(&path);
            if is_build_output(&path) || own.is_symlink() {
                continue;
            }
            if own.is_dir() && theirs.is_dir() {
                let entries = std::fs::read_dir(&own).into_iter().flatten().flatten();
                open.extend(entries.map(|entry| path.join(entry.file_name())));
            } else if bytes_in(&own) > 0 && !are_alike(&own, &theirs).unwrap_or(false) {
                work.push(path);
            }
        }
        work.sort();
        Ok(work)
    }

    /// Has git look again at the files of a worktree that it was told to take as unchanged.
    pub fn notice_all_files(&self) -> Result<()> {
        let what = "read git's index";
        let isolated = self.isolated()?;
        let listed = output(isolated.git().args(["ls-files", "-v", "-z"]), what, b"")?.stdout;
        // A small letter marks a file that is assumed unchanged, and an S one that a sparse checkout leaves out.
        for (tags, option) in [(b"hs", "--no-assume-unchanged"), (b"Ss", "--no-skip-worktree")] {
            let marked = listed.split(|byte| *byte == 0).filter(|line| line.len() > 2 && tags.contains(&line[0]));
            let paths = marked.map(|line| Path::new(OsStr::from_bytes(&line[2..])));
            let present = nul_ended(paths.filter(|path| self.top.join(path).symlink_metadata().is_ok()));
            if !present.is_empty() {
                capture(
                    isolated.git().args(["update-index", "--no-split-index", option, "-z", "--stdin"]),
                    what,
                    &present,
                )?;
            }
        }
        Ok(())
    }

    /// The submodules, and other repositories, that the index has a commit of.
    pub(super) fn links_in_index(&self) -> Result<Vec<PathBuf>> {
        let listed =
            output(self.isolated()?.git().args(["ls-files", "--stage", "-z"]), "read git's index", b"")?.stdout;
        let links = listed.split(|byte| *byte == 0).filter(|entry| entry.starts_with(b"160000 "));
        Ok(links.filter_map(|entry| Some(OsStr::from_bytes(entry.split_once_str("\t")?.1).into())).collect())
    }

    /// Moves a path of a worktree to the same place below `folder`. A submodule takes its history along.
    pub fn move_out(&self, path: &Path, folder: &Path) -> Result<()> {
        let from = self.top.join(path);
        let to = folder.join(path);
        let what = format!("keep {}", path.display());
        let mv = |from: &Path, to: &Path| capture(Command::new("mv").args(["-T", "--"]).args([from, to]), &what, b"");
        let history = self.submodules().get(path).and_then(Self::folders).map(|git| git.own);
        let own = self.folders().map(|git| git.own);
        std::fs::create_dir_all(to.parent().unwrap_or(folder)).doing(&what)?;
        // A folder that cannot be written cannot be moved either.
        if from.symlink_metadata().is_ok_and(|file| file.is_dir()) {
            capture(Command::new("chmod").args(["u+rwx", "--"]).arg(&from), &what, b"")?;
        }
        mv(&from, &to)?;
        if let Some(history) = history.filter(|history| own.is_some_and(|own| history.starts_with(own))) {
            std::fs::remove_file(to.join(".git")).doing(&what)?;
            mv(&history, &to.join(".git"))?;
            let mut git = plain_git();
            git.current_dir("/").args(["config", "--file"]).arg(to.join(".git/config"));
            capture(git.args(["--unset", "core.worktree"]), &what, b"")?;
        }
        Ok(())
    }

    /// The commits in the stash that a worktree's agent has to itself, oldest first.
    pub fn own_stashes(&self) -> Vec<String> {
        let entries = |log: PathBuf| {
            let log = std::fs::read(log).unwrap_or_default();
            let id = |line: &str| line.split(' ').nth(1)?.parse::<gix::ObjectId>().ok();
            Vec::from_iter(String::from_utf8_lossy(&log).lines().filter_map(id))
        };
        let Some(folders @ GitFolders { common, .. }) = &self.folders() else { return Vec::new() };
        let users = entries(common.join("logs/refs/stash"));
        let own = entries(folders.private_refs().join("logs/refs/stash")).into_iter();
        own.filter(|id| !users.contains(id) && self.repo.has_object(id)).map(|id| id.to_string()).collect()
    }
}

fn are_alike(one: &Path, other: &Path) -> io::Result<bool> {
    let about_one = one.metadata()?;
    let about_other = other.metadata()?;
    if !about_one.is_file() || !about_other.is_file() || about_one.len() != about_other.len() {
        return Ok(false);
    }
    let bytes = |path: &Path| File::open(path).map(|file| BufReader::new(file).bytes().map_while(io::Result::ok));
    Ok(bytes(one)?.eq(bytes(other)?))
}
