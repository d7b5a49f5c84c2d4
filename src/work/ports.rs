//! The TCP ports that each worktree has to itself, so that the servers and tests of two do not meet.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::Path;

use crate::config::process::random;
use crate::context::Context;
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::store::ports;

/// These are below the ports that Linux gives to connections, and above those that development servers take by default.
const ALL: Range<u16> = 20_000..30_000;
const EACH: u16 = 10;

#[derive(Clone, Copy)]
pub struct Ports {
    first: u16,
}

impl Ports {
    /// Returns the ports of a worktree, which gets some if it has none. Returns `None` if all are taken.
    pub fn of(cx: &Context, worktree: &Path) -> Result<Option<Self>> {
        cx.db.write(|db| {
            let mut taken = Vec::new();
            for (owner, first) in ports::all(db)? {
                match owner {
                    _ if owner == worktree => return Ok(Some(Self { first })),
                    _ if owner.exists() => taken.push(first),
                    _ => ports::take_back(db, first)?,
                }
            }
            // Another user's yog has the same range, so the search begins anywhere in it.
            let mut candidates = Vec::from_iter(ALL.step_by(EACH.into()));
            let begin = random() as usize % candidates.len();
            candidates.rotate_left(begin);
            let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
            let found =
                candidates.into_iter().find(|first| !taken.contains(first) && (*first..first + EACH).all(is_free));
            let Some(first) = found else { return Ok(None) };
            ports::give(db, worktree, first)?;
            Ok(Some(Self { first }))
        })
    }

    pub fn add_to(self, environment: &mut Environment) {
        environment.0.insert("YOG_PORT".into(), self.first.to_string());
        environment.0.insert("YOG_PORTS".into(), self.to_string());
    }
}

impl std::fmt::Display for Ports {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.first, self.first + EACH - 1)
    }
}
