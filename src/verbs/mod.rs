//! What the operator can ask of yog, in a folder for each interface of the bus. Each verb works without a server too.
//!
//! An action takes its row, its positional arguments and its options. It fills the row in, and [`action`] writes it.
//! [`once`] keeps its effects from happening twice.

pub mod action;
pub mod agents;
pub mod jobs;
pub mod manager;
pub mod once;
pub mod policy;
pub mod tasks;
pub mod workspaces;
