//! The verbs on tasks and fleets.

pub mod attempts;
pub mod claims;
pub mod close;
pub mod edit;
pub mod fleet;
pub mod import;
pub mod moves;
pub mod read;
