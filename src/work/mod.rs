//! What agents do to the user's files, and how that is saved, taken back and delivered. Nothing here starts a driver
//! or a job.

pub mod authorship;
pub mod checkpoints;
pub mod code_remote;
pub mod confined;
pub mod gate;
pub mod instructions;
pub mod merge;
pub mod place;
pub mod ports;
pub mod tasks;
pub mod worktree;

use std::path::{Path, PathBuf};

use crate::model::error::{Result, bail, error};
use crate::model::text::quoted;

/// Checks a directory that a caller named, and returns its real path.
pub fn existing_directory(directory: &Path) -> Result<PathBuf> {
    let shown = quoted(&directory.to_string_lossy());
    if directory.is_relative() {
        bail!(InvalidArgs, "the directory {shown} is relative; give the whole path");
    }
    let real =
        directory.canonicalize().map_err(|cause| error!(InvalidArgs, "cannot use the directory {shown}: {cause}"))?;
    if !real.is_dir() {
        bail!(InvalidArgs, "{shown} is not a directory; name the folder to work in");
    }
    if real.to_str().is_none_or(|text| text.trim() != text) {
        bail!(InvalidArgs, "litany cannot work in {shown}: its path is not UTF-8, or ends in white space; rename it");
    }
    Ok(real)
}

/// Returns the option `directory` of a verb that is about one project.
pub fn require_directory<T>(directory: Option<T>) -> Result<T> {
    directory.ok_or_else(|| error!(InvalidArgs, "option `directory` is needed: it says which project this is for"))
}
