//! Records as text for people.

mod agent;
mod conversation;
mod files;
mod jobs;
mod lookup;
mod manager;
mod policy;
pub mod report;
mod steps;
mod tasks;
mod work;

pub use agent::{acted, agents, attention, outcome, started, status_line};
pub use conversation::{Stream, inbox, transcript};
pub use files::{changed_files, files, patch};
pub use jobs::{ending, job_outcome, jobs, screen, still_running};
pub use lookup::{hits, resolved};
pub use manager::{checks, config_error, dump, ops, status};
pub use policy::{prices, rules, spend, verdicts};
pub use steps::{prompt, steps};
pub use tasks::{attempts, board, fleet_started, imported, task, task_acted, task_claimed};
pub use work::{checkpoints, collected, undone};

use crate::bus::Client;
pub use crate::styled::document::transcript as markdown;
pub use crate::styled::fields::{fleet, retry};
pub use crate::styled::words::short;
use crate::styled::words::{ago, local_time, millis};

/// The start of a command that reaches the same yog as `client`, for a hint that the operator can copy.
pub fn yog_command(client: &Client) -> String {
    client.host().map_or("yog".into(), |host| format!("yog --host {host}"))
}
