//! Files that only the user can read, such as the operator's variables, which are kept off the disk.

use crate::model::environment::Environment;
use crate::model::error::{Doing, Result};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// Makes a new file that only the user can read. A host of an earlier run may still have the old one open.
pub fn fresh_file(path: &Path) -> io::Result<File> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let _ = std::fs::remove_file(path);
    File::options().create_new(true).read(true).write(true).mode(0o600).open(path)
}

/// Keeps the operator's variables in a file that is not on the disk.
pub fn keep_environment(path: &Path, environment: &Environment) -> Result<()> {
    fresh_file(path)
        .and_then(|mut file| file.write_all(&serde_json::to_vec(environment)?))
        .doing("keep the environment")
}

/// Nothing after a reboot.
pub fn kept_environment(path: &Path) -> Option<Environment> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}
