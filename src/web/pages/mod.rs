//! The pages. Each is a function of the bus's records.

mod agent;
pub mod agents;
pub mod board;
pub mod content;
pub mod conversation;
pub mod handle;
pub mod jobs;
pub mod queue;
pub mod report;
pub mod review;
pub mod search;
pub mod spending;
pub mod steps;
pub mod verdicts;

/// How many rows a list shows at once.
const ROWS: u32 = 50;
