//! `yog wait`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;

use super::out::Out;
use super::render;
use crate::bus::{Client, Wakeups};
use crate::model::agent::{Agent, State};
use crate::model::error::Result;
use crate::model::options::Plain;

pub const NEEDS_OPERATOR: u8 = 3;
pub const STILL_RUNNING: u8 = 124;

#[derive(Args)]
pub struct Wait {
    handle: String,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds")
}

impl Wait {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut wakeups = Wakeups::on("Agents")?;
        let mut agent = client.agents().get(&self.handle, Plain {})?;
        while agent.busy && zbus::block_on(wakeups.next(deadline))? {
            agent = client.agents().get(agent.handle.as_str(), Plain {})?;
        }
        out.result(&agent, render::outcome);
        Ok(out.status(status(&agent)))
    }
}

pub fn status(agent: &Agent) -> u8 {
    match agent {
        Agent { busy: true, .. } => STILL_RUNNING,
        Agent { waits_for: Some(_), .. } => NEEDS_OPERATOR,
        Agent { state: State::Stopped, .. } => 1,
        _ => 0,
    }
}
