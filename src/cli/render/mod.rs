//! Records as text for people.

mod agent;
mod conversation;
mod files;
mod jobs;
mod lookup;
mod manager;
mod markdown;
mod policy;
pub mod report;
mod steps;
mod tasks;
mod work;

use std::path::Path;

pub use agent::{acted, agents, attention, outcome, retry, started, status_line};
pub use conversation::{Stream, inbox, transcript};
pub use files::{changed_files, files, patch};
pub use jobs::{ending, job_outcome, jobs, screen, still_running};
pub use lookup::{hits, resolved};
pub use manager::{checks, config_error, dump, ops, status};
pub use markdown::markdown;
pub use policy::{prices, rules, spend, verdicts};
pub use steps::{prompt, steps};
pub use tasks::{attempts, board, fleet, fleet_started, imported, task, task_acted, task_claimed};
pub use work::{checkpoints, collected, undone};

use crate::model::time::{Usec, span};

fn ago(moment: Usec) -> String {
    match moment.elapsed().as_secs() {
        0 => "now".into(),
        seconds @ 1..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        _ => format!("{} ago", span(moment.elapsed())),
    }
}

fn millis(milliseconds: u64) -> String {
    span(std::time::Duration::from_millis(milliseconds))
}

fn local_time(moment: Usec) -> String {
    moment.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%b %d %H:%M:%S").to_string()
}

/// A path with `~` for the home directory.
pub fn short(path: &Path) -> String {
    match std::env::home_dir().and_then(|home| Some(path.strip_prefix(home).ok()?.to_owned())) {
        Some(below) => Path::new("~").join(below).display().to_string(),
        None => path.display().to_string(),
    }
}
