//! Which paths git tracks and which it ignores, for a walk of one work tree.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix::glob::pattern::Case;
use gix::ignore::Search;

use super::Checkout;

/// git's index and ignore rules for a work tree. Paths are bytes here, relative to its top.
pub struct Ignores {
    /// The user's and the repository's patterns, and then those of each folder down to the current one.
    search: Search,
    index: Option<gix::worktree::Index>,
    case: Case,
}

impl Ignores {
    /// Reads the rules of the work tree at `top`. If that is no repository that can be read, only `.gitignore` files
    /// count.
    pub fn of(top: &Path) -> Self {
        let Ok(Checkout { repo, .. }) = Checkout::at(top) else {
            return Self { search: Search::default(), index: None, case: Case::Sensitive };
        };
        let config = repo.config_snapshot();
        let named = config.trusted_path("core.excludesFile").ok().flatten();
        let users = named.or_else(|| gix::path::env::xdg_config("ignore", &mut |name| std::env::var_os(name)));
        let search = Search::from_git_dir(repo.common_dir(), users, &mut Vec::new(), Default::default());
        let case = if config.boolean("core.ignoreCase") == Some(true) { Case::Fold } else { Case::Sensitive };
        Self { search: search.unwrap_or_default(), index: repo.index().ok(), case }
    }

    /// Adds the patterns of a folder's `.gitignore`, until [`Self::leave`] is given what this returns.
    pub fn enter(&mut self, folder: &[u8], patterns: Option<Vec<u8>>) -> usize {
        let before = self.search.patterns.len();
        if let Some(patterns) = patterns {
            let file = Path::new(OsStr::from_bytes(folder)).join(".gitignore");
            let _ = self.search.add_patterns_buffer(&patterns, file, Some(Path::new("")), Default::default());
        }
        before
    }

    pub fn leave(&mut self, before: usize) {
        self.search.patterns.truncate(before);
    }

    /// Whether git tracks the file or the submodule.
    pub fn tracks(&self, path: &[u8]) -> bool {
        self.index.as_ref().is_some_and(|index| index.entry_index_by_path(path.into()).is_ok())
    }

    pub fn tracks_below(&self, folder: &[u8]) -> bool {
        let prefix = [folder, b"/"].concat();
        self.index.as_ref().is_some_and(|index| index.prefixed_entries(prefix.as_slice().into()).is_some())
    }

    pub fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        let found = self.search.pattern_matching_relative_path(path.into(), Some(is_folder), self.case);
        found.is_some_and(|found| !found.pattern.is_negative())
    }
}
