//! The subcommands that list agents and read them.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

use super::input::{self, InContext};
use super::out::{Format, Out, notices};
use super::render;
use crate::bus::{Client, all_pages};
use crate::model::agent::State;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::name::WorkspaceName;
use crate::model::options::{self, Paging, Plain};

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
        #[command(flatten)]
        within: InContext,
        /// At most this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
        /// Go on after this agent
        #[arg(long, value_name = "HANDLE")]
        after: Option<Handle>,
    },
    /// List the agents that need you, most urgent first
    Attention {
        /// Only those in this workspace
        #[arg(short, long)]
        workspace: Option<WorkspaceName>,
        #[command(flatten)]
        within: InContext,
        /// At most this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Show whatever a handle names, with the notes that mention it
    #[command(alias = "get", alias = "resolve")]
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
        /// Begin after this part or entry
        #[arg(long, value_name = "PART")]
        after: Option<String>,
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// List an agent's model calls, with their tokens, time and errors
    Steps { agent: String },
    /// Print what was sent in one model call
    Step {
        agent: String,
        /// The call's number [default: the latest]
        step: Option<u32>,
    },
    /// Print the mail that an agent has yet to read
    Inbox { agent: String },
    /// List the files of an agent's conversation, or print one
    Files { agent: String, path: Option<String> },
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let agents = client.agents();
        let paging = |after| Paging { limit: None, after };
        Ok(match self {
            Self::List { directory, workspace, state, within: InContext { context }, limit, after } => {
                let directory = input::optional_path(client, directory.as_deref())?;
                out.list(
                    agents.list(options::List { workspace, directory, state, context, limit, after })?,
                    render::agents,
                )
            }
            Self::Attention { workspace, within: InContext { context }, limit } => {
                let overview = client.manager().status(Plain {})?;
                if out.json {
                    notices(&overview.config_error);
                }
                let waiting = agents.attention(options::Attention { workspace, context, limit, after: None })?;
                out.list(waiting, |waiting| render::config_error(&overview) + &render::attention(waiting))
            }
            Self::Show { handle } => out.result(&client.manager().resolve(&handle, Plain {})?, render::resolved),
            Self::Transcript { agent, expand, full, after, format } => {
                let page = |after| {
                    agents.transcript(
                        &agent,
                        options::Transcript { expand: expand.clone(), full, last: None, limit: None, after },
                    )
                };
                let out = out.in_format(format);
                let render = |parts: &[_]| {
                    if format == Format::Markdown {
                        render::markdown(parts)
                    } else {
                        render::transcript(parts, out.look())
                    }
                };
                out.list(all_pages(after, page, |part| &part.part)?, render)
            }
            Self::Steps { agent } => out.list(agents.steps(&agent, paging(None))?, render::steps),
            Self::Step { agent, step } => out.result(&agents.step(&agent, options::Step { step })?, render::prompt),
            Self::Inbox { agent } => out.list(agents.inbox(&agent, paging(None))?, render::inbox),
            Self::Files { agent, path } => {
                render::files(out, agents.files(&agent, options::Files { path, limit: None, after: None })?)
            }
        })
    }
}
