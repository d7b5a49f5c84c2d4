//! `yog wait`, which returns when agents are at rest or jobs have ended.

use std::process::ExitCode;
use std::time::Instant;

use clap::Args;

use super::out::Out;
use super::several::{self, Done};
use super::{jobs, render};
use crate::bus::Client;
use crate::model::agent::{Agent, State};
use crate::model::error::Result;
use crate::model::lookup::{Resolved, Thing};
use crate::model::options::Plain;
use crate::model::time::Seconds;

pub const NEEDS_OPERATOR: u8 = 3;
pub const STILL_RUNNING: u8 = 124;

#[derive(Args)]
pub struct Wait {
    #[arg(required = true)]
    handle: Vec<String>,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Seconds>,
}

impl Wait {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let deadline = self.timeout.map(|timeout| Instant::now() + timeout.0);
        let wakeups = client.wakeups("Agents.Changed")?;
        several::each(client, out, &self.handle, |client, handle| {
            if let Ok(Resolved { thing: Thing::Job(_), .. }) = client.manager().resolve(handle, Plain {}) {
                let job = jobs::await_end(client, handle, deadline)?;
                let status = job.exit.map_or(STILL_RUNNING, |exit| (exit != 0).into());
                return Ok(Some(Done::new(&job, render::job_outcome).with_status(status)));
            }
            let mut agent = client.agents().get(handle, Plain {})?;
            while agent.busy && wakeups.next(deadline)? {
                agent = client.agents().get(agent.handle.as_str(), Plain {})?;
            }
            Ok(Some(Done::new(&agent, render::outcome).with_status(status(&agent))))
        })
    }
}

/// The exit status that stands for an agent's state.
pub fn status(agent: &Agent) -> u8 {
    match agent {
        Agent { busy: true, .. } => STILL_RUNNING,
        Agent { waits_for: Some(_), .. } => NEEDS_OPERATOR,
        Agent { state: State::Stopped, .. } => 1,
        _ => 0,
    }
}
