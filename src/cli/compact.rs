//! `yog compact`, which has an agent summarise its older steps.

use std::process::ExitCode;

use clap::Args;

use super::out::{Out, lines, notice};
use super::{input, render};
use crate::bus::Client;
use crate::model::error::{Result, bail};
use crate::model::op::Verb;
use crate::model::options::{self, Ops, Plain};
use crate::model::record::Map;

#[derive(Args)]
pub struct Compact {
    agent: String,
    /// What the summary must keep
    focus: Option<String>,
}

impl Compact {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let agents = client.agents();
        let wakeups = client.wakeups("Agents.Changed")?;
        let was_busy = agents.get(&self.agent, Plain {})?.busy;
        let focus = self.focus.as_deref().map(input::text).transpose()?;
        let mut agent = agents.compact(&self.agent, options::Compact { focus })?;
        let handle = agent.handle.to_string();
        if was_busy || (agent.compacting.is_some() && !agent.busy) {
            return Ok(
                out.result(&agent, |_| format!("{handle} summarises its older steps before its next model call\n"))
            );
        }
        while agent.busy && wakeups.next(None)? {
            let was_retrying = agent.retry.is_some();
            agent = agents.get(&handle, Plain {})?;
            if !was_retrying && let Some(retry) = &agent.retry {
                notice(render::retry(retry));
            }
        }
        let done = summary_row(client, &handle)?;
        if let Some(cause) = done.as_ref().and_then(|row| row.get("stderr")?.as_str()) {
            bail!(Failed, "no summary was made: {cause}");
        }
        let said = done.as_ref().and_then(|row| row["summary"].as_str());
        Ok(out.result(&agent, |_| lines([said.unwrap_or("There are no older steps to summarise")])))
    }
}

/// Finds the op that records the summary, unless none was made since the agent was last asked for one.
fn summary_row(client: &Client, agent: &str) -> Result<Option<Map>> {
    let latest = |verb: Verb| -> Result<_> {
        let wanted = Ops { agent: Some(agent.into()), verb: Some(verb.to_string()), limit: Some(1), ..Ops::default() };
        Ok(client.manager().ops(wanted)?.pop())
    };
    let time = |row: &Map| row["ts_usec"].as_i64();
    let asked = latest(Verb::AgentCompact)?;
    Ok(latest(Verb::AgentWindow)?.filter(|row| time(row) >= asked.as_ref().and_then(time)))
}
