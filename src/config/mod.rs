//! Where things are, what the process was given, and what `config.yaml` says.

mod file;
mod paths;
pub mod process;
pub mod waits;
mod workspace;

pub use file::{
    Config, EngineConfig, Guards, InForce, Limit, Limits, OnDiverged, ProjectConfig, SandboxSettings, servers_in_json,
};
pub use paths::{Paths, Shim};
pub use workspace::Workspace;
