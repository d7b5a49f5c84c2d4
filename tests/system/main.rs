//! yog from outside: each test boots a systemd user session, installs yog in it, and uses it as a person would.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod cli;
mod config;
mod faults;
mod input;
mod interface;
mod ops;
mod places;
mod providers;
mod requests;
mod service;
mod story;
mod traps;
mod units;
