//! What the system tests, the demo and the benchmark share.
//!
//! They see yog only from outside, in a throwaway session with a real systemd, bus, journal and git.
//! The one stand-in is the scripted model.
//!
//! ```ignore
//! #[test]
//! fn an_agent_works_in_its_directory() {
//!     session(|| {
//!         let (yog, repo) = (Yog::ready(), Repo::new("project"));
//!         yog.finish(&yog.start_in(&repo, "run: echo hello > greeting"));
//!         assert_eq!(repo.read("greeting"), "hello\n");
//!     });
//! }
//! ```

// Each target uses its own part of this.
#![allow(dead_code, unused_imports)]

pub mod browser;
pub mod bus;
mod check;
pub mod clients;
mod command;
pub mod desktop;
mod dialogue;
pub mod embedding;
mod files;
pub mod interface;
pub mod jobs;
pub mod journal;
pub mod model;
pub mod ops;
pub mod pictures;
pub mod policy;
pub mod programs;
mod repo;
mod session;
pub mod ssh;
pub mod story;
pub mod systemd;
pub mod tasks;
pub mod tmux;
pub mod view;
pub mod web;
pub mod world;
mod yog;

pub use bus::Bus;
pub use check::{Fields, assert_contains, assert_has, assert_lacks, await_some, await_true};
pub use command::{Cmd, Ran, Running, cli, sh};
pub use dialogue::Dialogue;
pub use files::{data, home, read, state, write, write_config, write_program};
pub use model::{
    Gate, Maker, Model, Protocol, Reply, Request, Server, after, bash, call, dispatch, http_error, obey, raw, say,
    think,
};
pub use repo::{PAUSE, Repo};
pub use serde_json::{Value, json};
pub use session::{
    Form, NO_USER_NAMESPACES, ONLY_LOOPBACK, in_both_forms, is_inside, is_run_for_other_tests, offline, run_inside,
    session, session_main, session_main_with, session_within, without_user_namespaces,
};
pub use yog::{KEY, MODEL, PROVIDER, Yog};
