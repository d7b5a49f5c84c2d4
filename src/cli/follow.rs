//! `yog follow`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;

use super::out::{Out, notice, print};
use super::status_line::StatusLine;
use super::{render, wait};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::options::{Paging, Plain};

#[derive(Args)]
pub struct Follow {
    agent: String,
    /// Begin behind this part (12.1), entry (12) or cursor
    #[arg(long, value_name = "PART")]
    after: Option<String>,
    /// Leave out what has been said so far
    #[arg(long, conflicts_with = "after")]
    new: bool,
}

impl Follow {
    /// For an agent whose goal the operator has just typed.
    pub fn after_goal(agent: Handle) -> Self {
        Self { agent: agent.to_string(), after: Some("1".into()), new: false }
    }

    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let Self { agent: mut name, mut after, new: mut skipping } = self;
        let wakeups = client.wakeups("Agents")?;
        let interrupted = super::attach::ctrl_c()?;
        let mut status_line = out.is_terminal().then(StatusLine::new).transpose()?;
        let mut stream = render::Stream::default();
        loop {
            // Asked first: if the agent is at rest now, the pieces read after this are its last.
            let agent = client.agents().get(&name, Plain {})?;
            name = agent.handle.to_string();
            while let pieces @ [.., last] =
                &client.agents().follow(&name, Paging { limit: None, after: after.clone() })?[..]
            {
                for piece in pieces.iter().filter(|_| !skipping) {
                    out.line(piece, |piece| stream.piece(&piece.part, agent.model.as_deref()));
                }
                after = Some(last.cursor.clone());
            }
            skipping = false;
            if !agent.busy {
                drop(status_line);
                if !out.json {
                    print(&(stream.end_line() + "\n" + &render::outcome(&agent)));
                }
                return Ok(out.status(wait::status(&agent)));
            }
            let mut is_woken = false;
            while !is_woken && !interrupted() {
                status_line.iter_mut().for_each(|line| line.show(&render::status_line(&agent)));
                is_woken = wakeups.next(Some(Instant::now() + Duration::from_millis(200)))?;
            }
            if interrupted() {
                drop(status_line);
                print(&stream.end_line());
                notice(format_args!(
                    "detached; {name} goes on. To stop it: yog stop {name}. To watch again: yog follow {name}"
                ));
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}
