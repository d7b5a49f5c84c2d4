//! The verbs on agents.

mod attach;
pub mod attention;
pub mod compact;
pub mod config;
pub mod delete;
pub mod merge;
pub mod read;
pub mod resume;
pub mod start;
pub mod steer;
pub mod stop;
pub mod undo;
