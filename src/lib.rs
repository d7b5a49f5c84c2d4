//! The service manager for coding agents.
//!
//! Programs use yog through its D-Bus interface, its command line and the journal. This library is only the
//! binary's entry point. `docs/architecture.md` describes the layers, which are listed here from the bottom up.

mod model;

mod config;

mod substrate;
mod systemd;

mod store;

mod conversation;

mod provider;

mod context;

mod registry;

mod job;

mod work;

mod lifecycle;

mod verbs;

mod tools;

mod driver;
mod server;

mod bus;
mod styled;

mod desktop;
mod mcp;
mod tui;
mod web;

mod cli;

mod entry;

#[cfg(test)]
mod properties;

pub use entry::main;
