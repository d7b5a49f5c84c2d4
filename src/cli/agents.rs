//! The subcommands that steer agents.

use std::process::ExitCode;

use clap::Subcommand;

use super::out::{Out, lines, notices};
use super::several::{self, Done};
use super::{input, render};
use crate::bus::Client;
use crate::model::agent::{Agent, StopReason};
use crate::model::attention::Signal;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::name::{ConfigName, RoleName};
use crate::model::options::{self, Plain};
use crate::model::text::count;

#[derive(Subcommand)]
pub enum Command {
    /// Send an agent a message; it reads it after its current step
    Message {
        agent: String,
        text: String,
        #[command(flatten)]
        attached: input::Attached,
    },
    /// End what an agent is doing now, and send it a message
    Interrupt { agent: String, text: String },
    /// Stop agents, and everything that they started
    Stop {
        #[arg(required = true)]
        agent: Vec<String>,
        /// End only its own turn, and leave its children and its other jobs running
        #[arg(long)]
        alone: bool,
    },
    /// Make a stopped agent go on, with no new message
    Nudge { agent: String },
    /// Nudge every agent that a reboot or a logout stopped
    Resume {
        /// Those that stopped for this reason instead: provider, crash or oom
        #[arg(long, hide_possible_values = true)]
        reason: Option<StopReason>,
    },
    /// Take agents off the attention queue until something new happens
    Seen {
        #[arg(required = true)]
        agent: Vec<String>,
        /// Only this signal
        #[arg(long)]
        signal: Option<Signal>,
    },
    /// Put an agent on the attention queue
    Flag { agent: String, reason: Option<String> },
    /// Give an agent and its children another model, from the next model call on
    Switch {
        agent: String,
        /// As MODEL or PROVIDER/MODEL
        model: String,
    },
    /// Move an agent to another config or role, from its next step on
    Retarget {
        agent: String,
        /// The config to follow [default: default]
        #[arg(long)]
        config: Option<ConfigName>,
        /// The role to play, such as planner or worker
        #[arg(long)]
        role: Option<RoleName>,
    },
    /// Give an agent the workflow of another config
    Workflow {
        agent: String,
        #[arg(required_unless_present = "clear")]
        config: Option<ConfigName>,
        /// Go back to the workflow of its own config
        #[arg(long, conflicts_with = "config")]
        clear: bool,
    },
    /// Delete an agent's conversation; the files that it worked on stay
    Delete {
        agent: String,
        /// Delete its descendants too
        #[arg(long)]
        children: bool,
    },
    /// Deliver waiting mail, and tell parents of children that ended unheard
    Scan {
        #[arg(default_value = "home")]
        workspace: String,
    },
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let agents = client.agents();
        let print_agent = |what: &str, agent: Agent| out.result(&agent, |agent| render::acted(what, agent));
        let done = |what: &str, agent: Agent| Some(Done::new(&agent, |agent| render::acted(what, agent)));
        Ok(match self {
            Self::Message { agent, text, attached } => {
                let options = options::Message { call: None, attach: attached.paths(client)? };
                let sent = agents.message(&agent, &input::text(&text)?, options)?;
                notices(&sent.notices);
                out.result(&sent, |sent| render::acted("Sent to", &sent.agent))
            }
            Self::Interrupt { agent, text } => {
                print_agent("Interrupted", agents.interrupt(&agent, &input::text(&text)?, Plain {})?)
            }
            Self::Stop { agent, alone } => several::each(client, out, &agent, |client, agent| {
                Ok(done("Stopped", client.agents().stop(agent, options::Stop { alone })?))
            })?,
            Self::Switch { agent, model } => out.result(&agents.switch_model(&agent, &model, Plain {})?, |agent| {
                let when = if agent.engine.is_some() { "turn" } else { "model call" };
                lines([format!("{} uses {model} from its next {when} on", agent.handle)])
            }),
            Self::Nudge { agent } => print_agent("Nudged", agents.nudge(&agent, Plain {})?),
            Self::Resume { reason } => {
                let result = agents.resume(options::Resume { reason })?;
                notices(&result.notices);
                out.result(&result, |result| match &result.resumed[..] {
                    [] => "No agent was resumed. `yog list --state stopped` shows those that are stopped.\n".into(),
                    all => lines([format!(
                        "Resumed {}: {}",
                        count(all.len(), "agent"),
                        Vec::from_iter(all.iter().map(Handle::as_str)).join(" ")
                    )]),
                })
            }
            Self::Seen { agent, signal } => several::each(client, out, &agent, |client, agent| {
                Ok(done("Seen", client.agents().seen(agent, options::Seen { signal })?))
            })?,
            Self::Flag { agent, reason } => print_agent(
                "Flagged",
                agents.flag(&agent, options::Flag { reason: reason.as_deref().map(input::text).transpose()? })?,
            ),
            Self::Retarget { agent, config, role } => {
                print_agent("Retargeted", agents.retarget(&agent, options::Retarget { config, role })?)
            }
            Self::Workflow { agent, config, .. } => {
                print_agent("Set the workflow of", agents.set_workflow(&agent, options::SetWorkflow { config })?)
            }
            Self::Delete { agent, children } => out.done(&agents.delete(&agent, options::Delete { children })?),
            Self::Scan { workspace } => out.result(&agents.scan(&workspace, Plain {})?, |scanned| {
                let (woken, reported) = (count(scanned.woken.len(), "agent"), scanned.reported.len());
                let done = format!(
                    "Woke {woken} in {}, and told the parents of {reported} that had stopped",
                    scanned.workspace
                );
                lines([done].into_iter().chain(scanned.notices.iter().cloned()))
            }),
        })
    }
}
