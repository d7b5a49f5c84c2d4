//! Keeps a process that agents must not steer from finding its programs where they can write.

use std::path::{Path, PathBuf};

use crate::model::environment::Environment;

/// The folders on `PATH`, without those that are relative.
pub fn search_path(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    environment.0.get("PATH").into_iter().flat_map(std::env::split_paths).filter(|folder| folder.is_absolute())
}

/// Takes off `PATH` whatever is relative, or is within one of `folders`.
pub fn without_folders(mut environment: Environment, folders: &[PathBuf]) -> Environment {
    let kept = std::env::join_paths(search_path(&environment).filter(|folder| !is_within(folder, folders)));
    environment.0.insert("PATH".into(), kept.unwrap_or_default().to_string_lossy().into_owned());
    environment
}

/// Whether a path, or what it links to, is within one of `folders`.
pub fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    folders.iter().any(|folder| path.starts_with(folder) || real.starts_with(folder))
}
