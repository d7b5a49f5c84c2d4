//! `yog follow`, which prints an agent's conversation as it grows.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;

use super::out::{Out, notice, print};
use super::status_line::StatusLine;
use super::{render, wait};
use crate::bus::Client;
use crate::bus::signals::Wakeups;
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::options::{Paging, Plain};

#[derive(Args)]
pub struct Follow {
    agent: String,
    /// Begin after this part (12.1), entry (12) or cursor
    #[arg(long, value_name = "PART")]
    after: Option<String>,
    /// Leave out what has been said so far
    #[arg(long, conflicts_with = "after")]
    new: bool,
}

impl Follow {
    /// Follows an agent from its second entry on. The first is the goal, which the operator has just typed.
    pub fn after_goal(agent: Handle) -> Self {
        Self { agent: agent.to_string(), after: Some("1".into()), new: false }
    }

    pub fn run(mut self, client: &Client, out: Out) -> Result<ExitCode> {
        let wakeups = client.wakeups("Agents")?;
        let interrupted = super::attach::ctrl_c()?;
        let mut stream = render::Stream::new(out.look());
        let mut status_line = (out.is_terminal() && out.moves_cursor).then(StatusLine::new).transpose()?;
        let ended = self.until_rest(client, out, &mut stream, &mut status_line, &wakeups, &interrupted);
        print(&stream.end_line());
        drop(status_line);
        match ended {
            Ok(Some(agent)) => {
                if !out.json {
                    print(&format!("\n{}", render::outcome(&agent)));
                }
                Ok(out.status(wait::status(&agent)))
            }
            // Ctrl-C also ends the ssh of `--host`, and with it the connection.
            Err(cause) if !interrupted() => Err(cause),
            _ => {
                let name = self.agent;
                let yog = render::yog_command(client);
                notice(format_args!(
                    "detached; {name} goes on. To stop it: {yog} stop {name}. To watch again: {yog} follow {name}"
                ));
                Ok(ExitCode::SUCCESS)
            }
        }
    }

    /// Prints the conversation until the agent is at rest, and returns the agent. Returns `None` after Ctrl-C.
    fn until_rest(
        &mut self,
        client: &Client,
        out: Out,
        stream: &mut render::Stream,
        status_line: &mut Option<StatusLine>,
        wakeups: &Wakeups,
        interrupted: &impl Fn() -> bool,
    ) -> Result<Option<Agent>> {
        let mut reported_retry = None;
        while !interrupted() {
            // The state is read first. If the agent is at rest now, the pieces that are read next are its last.
            let agent = client.agents().get(&self.agent, Plain {})?;
            self.agent = agent.handle.to_string();
            self.print_new_pieces(client, out, &agent, stream, status_line)?;
            let retry = agent.retry.as_ref().map(|retry| (retry.since_usec, retry.parked));
            if retry != reported_retry
                && let Some(retry) = &agent.retry
            {
                print(&stream.end_line());
                notice(render::retry(retry));
            }
            reported_retry = retry;
            if !agent.busy {
                return Ok(Some(agent));
            }
            let mut is_woken = false;
            while !is_woken && !interrupted() {
                if let Some(line) = status_line {
                    line.show(&render::status_line(&agent));
                }
                is_woken = wakeups.next(Some(Instant::now() + Duration::from_millis(200)))?;
            }
        }
        Ok(None)
    }

    /// Prints what the agent has said since the cursor, and moves the cursor on. With `--new`, the first call only
    /// moves the cursor.
    fn print_new_pieces(
        &mut self,
        client: &Client,
        out: Out,
        agent: &Agent,
        stream: &mut render::Stream,
        status_line: &mut Option<StatusLine>,
    ) -> Result<()> {
        loop {
            let pieces = client.agents().follow(&self.agent, Paging { limit: None, after: self.after.clone() })?;
            let Some(last) = pieces.last() else { break };
            self.after = Some(last.cursor.clone());
            if self.new {
                continue;
            }
            for piece in &pieces {
                out.line(piece, |piece| {
                    let text = stream.piece(&piece.part, agent.model.as_deref());
                    if let Some(line) = status_line {
                        line.track_output(&text);
                    }
                    text
                });
            }
        }
        self.new = false;
        Ok(())
    }
}
