//! Where yog keeps things in a session, and reading and writing there.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The session's home directory. It refuses any other, so that no test can touch a real user's files.
pub fn home() -> PathBuf {
    assert!(std::env::var_os("YOG_TEST_INSIDE").is_some(), "this works only inside `session`");
    std::env::home_dir().unwrap()
}

pub fn data() -> PathBuf {
    home().join(".local/share/yog")
}

pub fn state() -> PathBuf {
    home().join(".local/state/yog")
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    match std::fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(cause) => panic!("cannot read {}: {cause}", path.as_ref().display()),
    }
}

/// Makes the folders on the way.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    std::fs::write(path, contents).unwrap();
}

/// An executable shell script.
pub fn write_program(path: impl AsRef<Path>, script: &str) {
    write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

pub fn write_config(yaml: &str) {
    write(home().join(".config/yog/config.yaml"), yaml);
}
