//! Files that only the user can read, such as the operator's variables, which are kept off the disk.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::model::environment::Environment;
use crate::model::error::{Doing, Result};

/// Puts a new, empty file at `path`. The old one is not truncated, because a host of an earlier run may have it open.
pub fn fresh_file(path: &Path) -> io::Result<File> {
    replace(path, b"")
}

/// Keeps the operator's variables at `path`, which must be in the runtime folder.
pub fn keep_environment(path: &Path, environment: &Environment) -> Result<()> {
    let what = "keep the environment";
    replace(path, &serde_json::to_vec(environment).doing(what)?).doing(what)?;
    Ok(())
}

/// Returns the variables that were kept at `path`. After a reboot there are none.
pub fn kept_environment(path: &Path) -> Option<Environment> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// Returns the variables that were kept at `path` for one use, and removes them.
pub fn take_environment(path: &Path) -> Option<Environment> {
    let environment = kept_environment(path);
    let _ = std::fs::remove_file(path);
    environment
}

/// Writes a file under a name of its own, and renames it to `path`. Any number of writers can do so at once, and a
/// reader always finds one whole file.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // A temporary file has the mode 0600.
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    staged.write_all(content)?;
    Ok(staged.persist(path)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn parallel_writers_all_succeed_and_readers_find_a_whole_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("yog/project.environment");
        let mut environment = Environment::default();
        environment.0.insert("NAME".into(), "value".repeat(1000));
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| {
                    for _ in 0..200 {
                        keep_environment(&path, &environment).unwrap();
                        assert!(kept_environment(&path).is_some_and(|kept| kept.0 == environment.0));
                    }
                });
            }
        });
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(std::fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }

    #[test]
    fn a_fresh_file_leaves_the_old_one_to_whoever_has_it_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("capture");
        let mut old = fresh_file(&path).unwrap();
        let mut new = fresh_file(&path).unwrap();
        new.write_all(b"new").unwrap();
        old.write_all(b"from the earlier run").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"new");
    }
}
