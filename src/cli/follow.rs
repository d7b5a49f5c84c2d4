//! `yog follow`

use std::process::ExitCode;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::out::{Out, notice, print};
use super::{render, wait};
use crate::bus::{Client, Wakeups};
use crate::model::error::{Doing, Result};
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
        let mut wakeups = Wakeups::on("Agents")?;
        let mut ctrl_c = zbus::block_on(async { signal(SignalKind::interrupt()) }).doing("listen for Ctrl-C")?;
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
                if !out.json {
                    print(&(stream.end_line() + "\n" + &render::outcome(&agent)));
                }
                return Ok(out.status(wait::status(&agent)));
            }
            let detached = zbus::block_on(async {
                tokio::select! {
                    biased;
                    _ = ctrl_c.recv() => Ok(true),
                    woken = wakeups.next(None) => woken.map(|_| false),
                }
            });
            if detached? {
                print(&stream.end_line());
                notice(format_args!(
                    "detached; {name} goes on. To stop it: yog stop {name}. To watch again: yog follow {name}"
                ));
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}
