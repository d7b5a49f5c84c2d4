//! Starting, hosting and reading jobs. An agent's [`program`] and its [`mcp`] servers run in the same sandbox.
//!
//! A job's unit runs a host, which runs the command. The host is given three descriptors and opens nothing of
//! yog's, so it can be confined together with the command:
//!
//! - standard input holds its [`protocol::Brief`], and later its [`protocol::Report`];
//! - standard output is the [`capture`] file;
//! - standard error is the socket on which it answers a [`protocol::Request`].

pub mod capture;
pub mod confines;
pub mod content;
pub mod fold;
pub mod host;
pub mod mcp;
pub mod output;
pub mod pager;
pub mod picture;
pub mod program;
pub mod protocol;
pub mod retention;
pub mod sandbox;
pub mod tail;
pub mod unit;
