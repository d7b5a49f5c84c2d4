//! Which commit a file is from, and which files git runs by itself.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Checkout;
use super::hooks::is_hook_setting;
use crate::model::checkpoint::HeadMark;
use crate::model::error::Result;
use crate::substrate::capture;

/// Of a longer history, as after a switch to an unrelated branch, only so many commits are listed.
const MOST_COMMITS: &str = "--max-count=10000";

impl Checkout {
    pub fn head_mark(&self) -> HeadMark {
        HeadMark { head: self.head(), head_log_bytes: Some(self.head_log().metadata().map_or(0, |log| log.len())) }
    }

    fn head_log(&self) -> PathBuf {
        self.repo.git_dir().join("logs/HEAD")
    }

    /// Lists the commits that were made in this work tree since `mark`, on whatever branch. Those that it has only
    /// checked out, pulled or been rebased onto are not among them.
    pub fn commits_made_since(&self, mark: &HeadMark) -> Result<Vec<String>> {
        let log = std::fs::read(self.head_log()).unwrap_or_default();
        let new_entries = mark.head_log_bytes.and_then(|known| log.get(known as usize..)).unwrap_or_default();
        let mut commits = Vec::from_iter(String::from_utf8_lossy(new_entries).lines().filter_map(commit_made_by));
        // The log may be off, or may have been rewritten. What only this branch has is then all there is to go by.
        if self.has_commit() && self.head() != mark.head {
            let mut git = self.git();
            git.args([
                "--no-replace-objects",
                "rev-list",
                "--ignore-missing",
                MOST_COMMITS,
                "HEAD",
                "--not",
                "--remotes",
            ]);
            git.args(self.branch().map(|own| format!("--exclude={own}"))).arg("--branches").args(&mark.head).arg("--");
            commits.extend(capture(&mut git, "list the new commits", b"")?.lines().map(str::to_owned));
        }
        Ok(commits)
    }

    /// Returns the last commit that changed a file or a folder.
    pub fn last_commit_of(&self, path: &Path) -> Result<Option<String>> {
        if !self.has_commit() {
            return Ok(None);
        }
        let mut git = self.git();
        git.args(["--no-replace-objects", "--literal-pathspecs", "rev-list", "--max-count=1", "HEAD", "--"]).arg(path);
        Ok(Some(capture(&mut git, "find a file's last commit", b"")?).filter(|commit| !commit.is_empty()))
    }

    /// Lists `path` and all below it, if they are byte for byte as HEAD has them. A path that neither has counts as the
    /// same. A link never does, since what it leads to may differ.
    pub fn as_committed(&self, path: &Path) -> Option<Vec<PathBuf>> {
        if super::is_behind_link(&self.top, path) {
            return None;
        }
        let entry = self.repo.head_tree().ok()?.lookup_entry_by_path(path).ok()?;
        let file = self.top.join(path);
        let mut same = vec![path.to_owned()];
        match (entry, file.symlink_metadata().ok()) {
            (None, None) => {}
            (Some(entry), Some(own)) if own.is_file() && entry.mode().is_blob() => {
                let blob = entry.object().ok()?;
                if own.len() != blob.data.len() as u64 || std::fs::read(&file).ok()? != blob.data {
                    return None;
                }
            }
            (Some(entry), Some(own)) if own.is_dir() && entry.mode().is_tree() => {
                let tree = entry.object().ok()?.into_tree();
                let committed = tree.iter().flatten().map(|entry| OsStr::from_bytes(entry.filename()).to_owned());
                let present = std::fs::read_dir(&file).ok()?.flatten().map(|entry| entry.file_name());
                for name in BTreeSet::from_iter(committed.chain(present)) {
                    same.extend(self.as_committed(&path.join(name))?);
                }
            }
            _ => return None,
        }
        Some(same)
    }

    /// Lists the repository's hooks, with the files that tell a hook manager what to run.
    pub fn hook_files(&self) -> Vec<PathBuf> {
        let files_in =
            |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|own| own.path());
        let folders = [self.hooks_folder()].into_iter().chain(self.hook_scripts());
        let mut files = Vec::from_iter(folders.flat_map(|folder| files_in(self.top.join(folder))));
        files.retain(|file| file.extension().is_none_or(|end| end != "sample"));
        if !files.is_empty() {
            files.extend(files_in(self.top.clone()).filter(|file| is_hook_setting(file)));
        }
        files
    }

    /// Lists the files that hold the repository's own config, and those that it includes.
    pub fn config_files(&self) -> Vec<PathBuf> {
        let config = self.repo.config_snapshot();
        let is_own = |source| matches!(source, gix::config::Source::Local | gix::config::Source::Worktree);
        let sections = config.sections().filter(|section| is_own(section.meta().source));
        Vec::from_iter(BTreeSet::from_iter(sections.filter_map(|section| section.meta().path.clone())))
    }
}

/// Returns the commit of an entry in HEAD's log, unless the entry only moved HEAD to one that was there.
fn commit_made_by(entry: &str) -> Option<String> {
    let (ids, message) = entry.split_once('\t')?;
    let (action, what) = message.split_once(": ")?;
    let only_moves = ["checkout", "reset", "clone", "Branch"].contains(&action)
        || ["(start)", "(finish)", "(abort)", "(reset)"].iter().any(|stage| action.ends_with(stage))
        || (!action.starts_with("commit") && what.eq_ignore_ascii_case("fast-forward"));
    ids.split(' ').nth(1).filter(|_| !only_moves).map(str::to_owned)
}
