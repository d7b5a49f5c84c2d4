//! The queries that are answered from the live view.

use std::sync::Arc;

use super::Server;
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::health::{Check, Overview};
use crate::model::options::{List, Plain};
use crate::verbs;

pub fn get(server: &Server, [agent]: [&str; 1], _: Plain) -> Result<Arc<Agent>> {
    if let Some(record) = agent.parse().ok().and_then(|handle| server.view().get(handle)) {
        return Ok(record);
    }
    let agent = verbs::find::agent(&server.cx, agent)?;
    server.catch_up();
    server.view().get(agent.handle).ok_or_else(|| verbs::survey::gone(&agent))
}

pub fn list(server: &Server, _: [&str; 0], options: List) -> Result<Vec<Arc<Agent>>> {
    let directory = options.directory.map(|directory| directory.canonicalize().unwrap_or(directory));
    server.view().list(&List { directory, ..options })
}

/// The checks of [`verbs::doctor`], and those that only the server can make.
pub fn doctor(server: &Server, _: [&str; 0], _: Plain) -> Result<Vec<Check>> {
    let trouble = server.watch_trouble.lock().expect("a panic ends the server").clone();
    let mut checks = verbs::doctor::checks(&server.cx);
    checks.push(trouble.unwrap_or_else(|| Check::ok("live view", "inotify reports every change")));
    Ok(checks)
}

pub fn status(server: &Server, _: [&str; 0], _: Plain) -> Result<Overview> {
    Ok(Overview { version: env!("CARGO_PKG_VERSION").into(), counts: server.view().counts() })
}
