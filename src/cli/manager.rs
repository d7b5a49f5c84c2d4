//! The subcommands on yog as a whole.

use std::process::ExitCode;

use clap::Subcommand;

use super::out::{Out, lines};
use super::render;
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::options::{self, Plain};

#[derive(Subcommand)]
pub enum Command {
    /// Say how many agents run, and how many need you
    Status,
    /// Show the latest actions and how they ended
    Ops {
        /// Only rows about this agent
        #[arg(long)]
        agent: Option<String>,
        /// Only rows with this verb, such as agent.exit
        #[arg(long)]
        verb: Option<String>,
        /// Only rows that did not end with status 0
        #[arg(long)]
        failed: bool,
        /// At most this many [default: 50]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
        /// Go on with the rows older than this one
        #[arg(long, value_name = "ID")]
        after: Option<String>,
    },
    /// Check config.yaml; a good edit is in force as soon as it is saved
    Reload,
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let manager = client.manager();
        Ok(match self {
            Self::Status => out.result(&manager.status(Plain {})?, |status| {
                lines([format!("yog {}: {}", status.version, status.counts)])
            }),
            Self::Ops { agent, verb, failed, limit, after } => {
                out.result(&manager.ops(options::Ops { agent, verb, failed, limit, after })?, |rows| render::ops(rows))
            }
            Self::Reload => out.result(&manager.reload(Plain {})?, |done| lines([&done.summary])),
        })
    }
}
