//! The user manager and the journal.

pub mod cgroup;
mod helper;
pub mod inhibitor;
pub mod journal;
mod manager;
pub mod names;
pub mod sandbox;
mod timer;
mod unit;

pub use helper::Helper;
pub use manager::Manager;
pub use timer::Timer;
pub use unit::{Exit, Service, allow_exit_hook_time};
