//! Where things are, what the process was given, and what `config.yaml` says.

mod file;
mod paths;
pub mod process;
pub mod waits;
mod workspace;

pub use file::{Config, Limit, Limits, OnDiverged, ProjectConfig};
pub use paths::{Paths, Shim};
pub use workspace::Workspace;
