//! The instruction files that a model is given: the user's, the project's, and what those import.
//!
//! They are read outside the sandbox and sent to the provider. So none may be a hidden file, and none of a project's
//! may be outside the project, wherever its links lead.

pub mod skills;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::context::Context;
use crate::job::confines;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::Registration;
use crate::model::files::expand_home;
use crate::model::limits::INSTRUCTIONS_BYTES;

/// A folder's instructions are in the first of these that it has.
const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// How deep imports may be nested. The limit is Claude Code's.
const MOST_DEPTH: usize = 5;
/// One file brings in at most this many others.
const MOST_IMPORTS: usize = 32;

/// A folder whose files a model may be given.
pub struct Project {
    top: PathBuf,
    /// Where the agent starts. The instructions from the top down to here are pinned.
    directory: PathBuf,
    home: PathBuf,
    hidden: Vec<PathBuf>,
}

/// What an agent starts with: the user's instructions, then the project's from the top down, then its skills.
pub fn pinned(
    cx: &Context,
    top_and_directory: Option<(&Path, &Path)>,
    notices: &mut Vec<String>,
) -> Result<Vec<String>> {
    let anywhere = Project::new(cx, Path::new("/"), Path::new("/"));
    let mut texts = anywhere.with_imports(&cx.paths.instructions_file(), "The user's", notices)?;
    let Some((top, directory)) = top_and_directory else { return Ok(texts) };
    let project = Project::new(cx, top, directory);
    let folders: Vec<&Path> = directory.ancestors().take_while(|folder| folder.starts_with(top)).collect();
    for folder in folders.into_iter().rev() {
        texts.extend(project.instructions_in(folder, notices)?);
    }
    texts.extend(skills::list(&project, notices));
    Ok(texts)
}

impl Project {
    fn new(cx: &Context, top: &Path, directory: &Path) -> Self {
        let mut hidden = confines::hidden_paths(cx, Some(top));
        hidden.extend([top.join(".git"), cx.paths.runtime.clone(), "/proc".into()]);
        Self { top: top.to_owned(), directory: directory.to_owned(), home: cx.paths.home.clone(), hidden }
    }

    pub fn of_agent(cx: &Context, agent: &Registration) -> Result<Self> {
        let confines = confines::of_agent(cx, agent)?;
        Ok(Self::new(cx, confines.git.as_ref().map_or(&confines.directory, |git| &git.top), &confines.directory))
    }

    /// The project's folders at and above a real path whose instructions the agent did not start with.
    pub fn unpinned_folders(&self, path: &Path) -> Vec<PathBuf> {
        let below =
            path.ancestors().take_while(|folder| folder.starts_with(&self.top) && !self.directory.starts_with(folder));
        below.filter(|folder| folder.is_dir()).map(Path::to_owned).collect()
    }

    /// The texts of a folder's instruction file and its imports, each under its name.
    pub fn instructions_in(&self, folder: &Path, notices: &mut Vec<String>) -> Result<Vec<String>> {
        let file = FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file());
        file.map_or(Ok(Vec::new()), |file| self.with_imports(&file, "The project's", notices))
    }

    fn with_imports(&self, file: &Path, whose: &str, notices: &mut Vec<String>) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        let mut seen = HashSet::new();
        let mut waiting = vec![(file.to_owned(), 0)];
        while let Some((path, depth)) = waiting.pop() {
            if !path.is_file() || !seen.insert(path.canonicalize().doing(format_args!("read {}", path.display()))?) {
                continue;
            }
            if seen.len() > MOST_IMPORTS + 1 {
                notices.push(format!("{} imports over {MOST_IMPORTS} files; the rest are left out", file.display()));
                break;
            }
            if depth > MOST_DEPTH {
                notices.push(format!("{} is left out: imports nest only {MOST_DEPTH} deep", path.display()));
                continue;
            }
            let text = match self.read(&path) {
                Ok(Some(text)) => text,
                Ok(None) => {
                    let path = path.display();
                    let how = if depth == 0 { "links" } else { "is imported from" };
                    notices
                        .push(format!("{path} {how} out of the project, or is hidden, so the model does not get it"));
                    continue;
                }
                // A word such as `@package-lock.json` may only be meant as the file's name.
                Err(cause) if depth > 0 => {
                    notices.push(format!("an import is left out: {cause}"));
                    continue;
                }
                Err(cause) => return Err(cause),
            };
            let beside = |import: &str| path.with_file_name(expand_home(Path::new(import), &self.home));
            waiting.extend(imports(&text).into_iter().rev().map(|import| (beside(import), depth + 1)));
            let name = path.strip_prefix(&self.top).ok().filter(|_| self.top.parent().is_some()).unwrap_or(&path);
            texts.push(format!("{whose} instructions in {}:\n\n{text}", name.display()));
        }
        Ok(texts)
    }

    /// Reads a file for the model. Returns `None` if it is hidden, is outside the project, or is not a regular file.
    fn read(&self, path: &Path) -> Result<Option<String>> {
        let what = format!("read {}", path.display());
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        let file = File::options().read(true).custom_flags(nonblocking).open(path).doing(&what)?;
        // The open file is checked, and not its name, which a running job could point elsewhere meanwhile.
        let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).doing(&what)?;
        let metadata = file.metadata().doing(&what)?;
        if !metadata.is_file()
            || !real.starts_with(&self.top)
            || self.hidden.iter().any(|hidden| real.starts_with(hidden))
        {
            return Ok(None);
        }
        if metadata.len() > INSTRUCTIONS_BYTES as u64 {
            let path = path.display();
            let bytes = metadata.len();
            bail!(LimitExceeded, "{path} is {bytes} bytes, over the limit of {INSTRUCTIONS_BYTES}; shorten it");
        }
        let mut bytes = Vec::new();
        file.take(INSTRUCTIONS_BYTES as u64).read_to_end(&mut bytes).doing(&what)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if text.contains('\0') {
            bail!(InvalidArgs, "{} is not text", path.display());
        }
        Ok(Some(text.into_owned()))
    }
}

/// The paths that follow an `@` at the start of a word, outside code.
fn imports(text: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    let mut is_fenced = false;
    for line in text.lines() {
        if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
            is_fenced = !is_fenced;
        } else if !is_fenced {
            let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
            let named = words.filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
            paths.extend(named.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')'])));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_a_word_that_begins_with_an_at_sign_outside_code() {
        let text = "See @README, and (@docs/a.md).\r\nmail me@example.org or `@not`\n```\n@never\n```\n- @~/own.md";
        assert_eq!(imports(text), ["README", "docs/a.md", "~/own.md"]);
    }
}
