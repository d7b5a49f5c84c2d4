//! The subcommands that list, read and steer agents.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

use super::out::{Out, lines};
use super::{input, render};
use crate::bus::Client;
use crate::model::agent::{Agent, State};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::name::WorkspaceName;
use crate::model::options::{self, Plain};
use crate::model::text::count;

#[derive(Subcommand)]
pub enum Command {
    /// List agents, newest first, with children under their parents
    List {
        /// Only those that work in DIR or below it
        #[arg(short = 'C', long, value_name = "DIR")]
        directory: Option<PathBuf>,
        /// Only those in this workspace
        #[arg(short, long)]
        workspace: Option<WorkspaceName>,
        /// Only those in this state
        #[arg(long)]
        state: Option<State>,
        /// At most this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
        /// Go on after this agent
        #[arg(long, value_name = "HANDLE")]
        after: Option<Handle>,
    },
    /// Show an agent
    Show { handle: String },
    /// Print an agent's conversation
    Transcript {
        agent: String,
        /// Show this part (12.1) or entry (12) uncut
        #[arg(short, long, value_name = "PART")]
        expand: Vec<String>,
        /// Show every part uncut
        #[arg(long)]
        full: bool,
    },
    /// Send an agent a message; it reads it after its current step
    Message { agent: String, text: String },
    /// End what an agent is doing now, and send it a message
    Interrupt { agent: String, text: String },
    /// Stop an agent and everything that it started
    Stop { agent: String },
    /// Make a stopped agent go on, with no new message
    Nudge { agent: String },
    /// Deliver waiting mail, and tell parents of children that ended unheard
    Scan {
        #[arg(default_value = "home")]
        workspace: String,
    },
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let agents = client.agents();
        let did = |what: &str, agent: Agent| out.result(&agent, |agent| render::acted(what, agent));
        Ok(match self {
            Self::List { directory, workspace, state, limit, after } => {
                let directory = directory.as_deref().map(input::directory).transpose()?;
                out.result(&agents.list(options::List { workspace, directory, state, limit, after })?, |agents| {
                    render::agents(agents)
                })
            }
            Self::Show { handle } => out.result(&agents.get(&handle, Plain {})?, render::agent),
            Self::Transcript { agent, expand, full } => {
                let mut options = options::Transcript { expand, full, limit: None, after: None };
                let mut parts = Vec::new();
                // One reply holds only so much.
                while let page @ [.., last] = &agents.transcript(&agent, options.clone())?[..] {
                    options.after = Some(last.part.clone());
                    parts.extend_from_slice(page);
                }
                out.result(&parts, |parts| render::transcript(parts))
            }
            Self::Message { agent, text } => did("Sent to", agents.message(&agent, &input::text(&text)?, Plain {})?),
            Self::Interrupt { agent, text } => {
                did("Interrupted", agents.interrupt(&agent, &input::text(&text)?, Plain {})?)
            }
            Self::Stop { agent } => did("Stopped", agents.stop(&agent, Plain {})?),
            Self::Nudge { agent } => did("Nudged", agents.nudge(&agent, Plain {})?),
            Self::Scan { workspace } => out.result(&agents.scan(&workspace, Plain {})?, |scanned| {
                let (woken, reported) = (count(scanned.woken.len(), "agent"), scanned.reported.len());
                lines([format!("Woke {woken} in {}; stopped children reported: {reported}", scanned.workspace)])
            }),
        })
    }
}
