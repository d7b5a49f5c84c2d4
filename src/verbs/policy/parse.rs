//! Parses a line of shell in a process of its own.
//!
//! The parser can overflow any stack, or backtrack for years, and a thread that does either cannot be ended alone.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rustix::process::Signal;

use super::disk::Files;
use crate::config::{Paths, Shim};
use crate::model::error::{Doing, Result};
use crate::model::policy::{Act, Site, shell};
use crate::substrate;

/// The argument that makes `yog-control` run [`serve`].
pub const ROLE: &str = "parse";

/// A line of this length cannot nest deeply enough to overflow the parser's stack.
const SHORT_BYTES: usize = 16 << 10;

/// With no more brackets than this, the parser cannot backtrack for long.
const FEW_BRACKETS: usize = 8;

/// Says what a line would do. A simple one is parsed in this process.
pub fn acts(paths: &Paths, line: &str, site: &Site) -> Vec<Act> {
    if line.len() <= SHORT_BYTES && line.matches(['(', '{', '[']).count() <= FEW_BRACKETS {
        return shell::acts(line, site, Files::at(site));
    }
    in_subprocess(paths, line, site).unwrap_or_else(|_| vec![shell::unreadable(line)])
}

pub(super) fn in_subprocess(paths: &Paths, line: &str, site: &Site) -> Result<Vec<Act>> {
    let what = "parse the command";
    let question = serde_json::to_vec(&(line, site)).doing(what)?;
    let parsed = substrate::run(Command::new(paths.shim(Shim::Control)).arg(ROLE), what, &question)?;
    // A Rust program whose stack overflows aborts.
    if parsed.status.signal() == Some(Signal::ABORT.as_raw()) {
        return Ok(vec![shell::unreadable(line)]);
    }
    serde_json::from_slice(&substrate::require_success(parsed, what)?.stdout).doing(what)
}

/// Answers the process that asked for a line to be parsed, on standard input and output.
pub fn serve() -> Result<()> {
    let (line, site): (String, Site) = serde_json::from_reader(std::io::stdin().lock()).doing("read the command")?;
    serde_json::to_writer(std::io::stdout().lock(), &shell::acts(&line, &site, Files::at(&site)))
        .doing("give the answer")
}
