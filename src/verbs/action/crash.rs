//! The points inside an action at which a test can have the server killed. A release build has none.
//!
//! The test writes `crash` in yog's runtime folder. With the word `every` in it, the server dies at each point that it
//! has not died at before. With a verb, it dies only between that action's effects and its result. Each death first
//! adds a line to `crashes`: the op's id, the point's name and the result if there is one, with tabs between them.

use serde_json::Value;

use crate::config::Paths;
use crate::model::error::Result;
use crate::model::op::Op;

/// Lets this process be killed at the points. Only the server calls it, since drivers do actions too.
pub fn enable(_paths: &Paths) {
    #[cfg(debug_assertions)]
    debug::FOLDER.get_or_init(|| _paths.runtime.join("yog"));
}

pub fn point(_op: &Op, _name: &str) {
    #[cfg(debug_assertions)]
    debug::die_if_asked(_op, _name, None);
}

/// The point after all of an action's effects, before its result is stored.
pub(super) fn before_result(_op: &Op, _result: &Result<Value>) {
    #[cfg(debug_assertions)]
    debug::die_if_asked(_op, "before result", Some(_result));
}

#[cfg(debug_assertions)]
mod debug {
    use std::path::PathBuf;
    use std::sync::OnceLock;

    use rustix::process::{Signal, getpid, kill_process};

    use super::{Op, Result, Value};

    pub static FOLDER: OnceLock<PathBuf> = OnceLock::new();

    pub fn die_if_asked(op: &Op, point: &str, result: Option<&Result<Value>>) {
        let Some(folder) = FOLDER.get() else { return };
        let Ok(asked) = std::fs::read_to_string(folder.join("crash")) else { return };
        let is_asked = asked == "every" || (asked == op.verb.as_str() && result.is_some());
        let place = format!("{}\t{point}\t", op.id);
        let earlier = std::fs::read_to_string(folder.join("crashes")).unwrap_or_default();
        if !is_asked || earlier.contains(&place) {
            return;
        }
        let result = serde_json::to_string(&result).expect("a result is JSON");
        std::fs::write(folder.join("crashes"), format!("{earlier}{place}{result}\n")).expect("the test can read it");
        kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
    }
}
