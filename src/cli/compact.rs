//! `yog compact`, which has an agent summarise its older steps.

use std::process::ExitCode;

use clap::Args;

use super::out::{Out, lines, notice};
use super::{input, render};
use crate::bus::Client;
use crate::model::error::{Result, bail};
use crate::model::op::Verb;
use crate::model::options::{self, Ops, Plain};
use crate::model::time::Usec;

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

        let latest = |verb: Verb| -> Result<_> {
            let wanted =
                Ops { agent: Some(handle.clone()), verb: Some(verb.to_string()), limit: Some(1), ..Ops::default() };
            Ok(client.manager().ops(wanted)?.pop())
        };
        let time = |row: &crate::model::record::Map| row["ts_usec"].as_i64().map(Usec);
        let asked = latest(Verb::AgentCompact)?;
        let done = latest(Verb::AgentWindow)?.filter(|row| time(row) >= asked.as_ref().and_then(time));
        if let Some(cause) = done.as_ref().and_then(|row| row.get("stderr")?.as_str()) {
            bail!(Failed, "no summary was made: {cause}");
        }
        let said = done.as_ref().and_then(|row| row["summary"].as_str());
        Ok(out.result(&agent, |_| lines([said.unwrap_or("There are no older steps to summarise")])))
    }
}
