//! Files that yog shows: those it keeps in git, and those an agent changed.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::error::{Result, bail};
use super::limits::MOST_PATHS;
use super::text::quoted;
use super::word::impl_word;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub size: u64,
    /// The file's content, if the file was asked for by its path.
    pub text: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}
impl_word!(ChangeKind);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub status: ChangeKind,
    pub added_lines: u32,
    pub removed_lines: u32,
    /// A unified diff that `git apply` takes. For a binary or huge file it only says that the file differs.
    pub patch: String,
}

/// The paths that a caller named, each relative to the top of a work tree. An empty selection has every path.
pub struct Selection(Vec<(PathBuf, Option<GlobMatcher>)>);

impl Selection {
    /// Resolves each path from the caller's `directory`, as git does. If that leads into none of `tops`, the path is
    /// taken to be relative to the top.
    pub fn new(paths: &[String], directory: Option<&Path>, tops: &[&Path]) -> Result<Self> {
        if paths.len() > MOST_PATHS {
            bail!(LimitExceeded, "{} paths are over the limit of {MOST_PATHS}; name their folder", paths.len());
        }
        if paths.iter().any(String::is_empty) {
            bail!(InvalidArgs, "a path is empty; `.` names the whole directory");
        }
        let resolve = |text: &String| {
            let whole = without_dots(&directory.unwrap_or(Path::new("")).join(text));
            let inside = tops.iter().find_map(|top| whole.as_ref()?.strip_prefix(top).ok().map(Path::to_owned));
            let Some(path) = inside.or_else(|| without_dots(text.as_ref()).filter(|path| path.is_relative())) else {
                bail!(InvalidArgs, "{} is outside {}; name a path in it", quoted(text), tops[0].display());
            };
            let glob = if text.contains(['*', '?']) { Glob::new(&path.to_string_lossy()).ok() } else { None };
            Ok((path, glob.map(|glob| glob.compile_matcher())))
        };
        paths.iter().map(resolve).collect::<Result<_>>().map(Self)
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, path: &Path) -> bool {
        let matches = |(named, glob): &(PathBuf, Option<GlobMatcher>)| {
            path.starts_with(named) || glob.as_ref().is_some_and(|glob| glob.is_match(path))
        };
        self.is_all() || self.0.iter().any(matches)
    }

    /// Whether a path is selected, and comes after the last one of the page before.
    pub fn has_after(&self, path: &Path, after: Option<&str>) -> bool {
        self.has(path) && after.is_none_or(|after| *path.to_string_lossy() > *after)
    }
}

/// Resolves `.` and `..` without reading the disk. Returns `None` if the path climbs above its own start.
fn without_dots(path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if !plain.pop() => return None,
            Component::ParentDir | Component::CurDir => {}
            part => plain.push(part),
        }
    }
    Some(plain)
}

/// Puts `home` in place of a path's leading `~`, as a shell does.
pub fn expand_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |below| home.join(below))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_from_the_callers_directory_if_that_is_in_the_project() {
        let select = |path: &str, directory: &str| {
            Selection::new(&[path.into()], Some(directory.as_ref()), &["/worktree".as_ref(), "/shop".as_ref()])
        };
        for (path, directory) in [
            ("a.py", "/shop/src"),
            ("../src/./a.py", "/worktree/docs"),
            ("src/", "/elsewhere"),
            ("/shop/src/a.py", "/"),
            ("*.py", "/shop"),
        ] {
            let selection = select(path, directory).unwrap();
            assert!(selection.has("src/a.py".as_ref()) && !selection.has("srcs/a.rs".as_ref()), "{path}");
        }
        assert!(select("../x", "/shop").is_err() && select("/etc/passwd", "/shop").is_err());
    }
}
