//! Has the server killed at the crash points of its debug build, and reads where it died.

use std::path::PathBuf;

use crate::support::*;

fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("XDG_RUNTIME_DIR").unwrap()).join("yog").join(name)
}

/// Takes the pause out of the server's restarts, since a test has many.
pub fn restart_at_once() {
    systemd::override_server("RestartSec=1ms");
}

/// The server dies until this is dropped.
pub struct Crashes;

impl Drop for Crashes {
    fn drop(&mut self) {
        std::fs::remove_file(file("crash")).unwrap();
    }
}

impl Crashes {
    /// The server dies once in each action with this verb, between its effects and its result.
    pub fn before_result_of(verb: &str) -> Self {
        write(file("crashes"), "");
        write(file("crash"), verb);
        Self
    }

    /// The server dies once at each point of each action.
    pub fn everywhere() -> Self {
        Self::before_result_of("every")
    }

    /// Returns what the action of this op was about to return when the server died, if it got that far.
    pub fn first_result_of(&self, op: &str) -> Option<Value> {
        let prefix = format!("{op}\tbefore result\t");
        read(file("crashes"))
            .lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .map(|json| serde_json::from_str(json).unwrap())
    }
}
