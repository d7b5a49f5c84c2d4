//! The `AGENTS.md` files that apply in a directory.

use std::path::{Path, PathBuf};

use crate::model::error::{Doing, Result, bail};
use crate::model::limits::INSTRUCTIONS_BYTES;

#[derive(Debug, Default)]
pub struct Instructions {
    /// From the top down: each file's path below the top, and its text.
    pub files: Vec<(PathBuf, String)>,
    /// Links that lead out of the checkout. Following one could send any file of the user's to the provider.
    pub skipped: Vec<PathBuf>,
}

/// One file for each folder from `top` down to `directory`: its `AGENTS.md`, or else its `CLAUDE.md`.
pub fn instructions(top: &Path, directory: &Path) -> Result<Instructions> {
    let mut found = Instructions::default();
    let folders: Vec<&Path> = directory.ancestors().take_while(|folder| folder.starts_with(top)).collect();
    for folder in folders.into_iter().rev() {
        let mut candidates = ["AGENTS.md", "CLAUDE.md"].into_iter().map(|name| folder.join(name));
        let Some(path) = candidates.find(|path| path.is_file()) else { continue };
        let what = format!("read {}", path.display());
        let real = path.canonicalize().doing(&what)?;
        if !real.starts_with(top) || real.starts_with(top.join(".git")) {
            found.skipped.push(path);
            continue;
        }
        let bytes = real.metadata().doing(&what)?.len();
        if bytes > INSTRUCTIONS_BYTES as u64 {
            bail!(
                LimitExceeded,
                "{} is {bytes} bytes, over the limit of {INSTRUCTIONS_BYTES}; shorten it",
                path.display()
            );
        }
        let text = String::from_utf8_lossy(&std::fs::read(&real).doing(&what)?).into_owned();
        found.files.push((path.strip_prefix(top).expect("it is below the top").to_owned(), text));
    }
    Ok(found)
}
