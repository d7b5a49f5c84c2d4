//! The verbs on agents.

mod attach;
pub mod attention;
pub mod compact;
pub mod config;
pub mod delete;
pub mod footprint;
pub mod fork;
pub mod merge;
mod new_agent;
pub mod read;
pub mod resume;
pub mod scan;
pub mod start;
pub mod steer;
pub mod stop;
pub mod undo;
