//! The subcommands on yog as a whole.

use std::process::ExitCode;

use clap::Subcommand;

use super::out::{Out, lines};
use super::{input, render};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::options::{self, Paging, Plain};

#[derive(Subcommand)]
pub enum Command {
    /// Write a note; `yog show` finds it from every handle that it mentions
    Note { text: String },
    /// Say how many agents run, and how many need you
    Status {
        /// Go on, and print a line of waybar's JSON for each change
        #[arg(long)]
        watch: bool,
        /// Print the two counts for a shell's prompt, or nothing if both are zero; it never waits for the service
        ///
        /// With YOG_CONTEXT set, they are that context's.
        #[arg(long, conflicts_with_all = ["watch", "host"])]
        prompt: bool,
    },
    /// Show the latest actions and how they ended
    Ops {
        /// Only rows about this agent
        #[arg(long)]
        agent: Option<String>,
        /// Only rows with this verb, such as agent.exit
        #[arg(long)]
        verb: Option<String>,
        #[command(flatten)]
        within: input::InContext,
        /// Only rows that did not end with status 0
        #[arg(long)]
        failed: bool,
        /// Only the failed rows that `yog ack` has not quieted
        #[arg(long)]
        unacked: bool,
        /// At most this many [default: 50]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
        /// Go on with the rows older than this one
        #[arg(long, value_name = "ID")]
        after: Option<String>,
    },
    /// Quiet one failed op, or all of them
    Ack { op: Option<Handle> },
    /// List the calls in progress and the running agents, with what each waits on
    Dump,
    /// Check config.yaml, and accept it even if you have emptied it; any other good edit is in force once it is saved
    Reload,
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let manager = client.manager();
        Ok(match self {
            Self::Note { text } => out.result(&manager.note(&input::text(&text)?, Plain {})?, |note| {
                let mentions = Vec::from_iter(note.mentions.iter().map(Handle::as_str)).join(", ");
                lines([format!(
                    "Wrote note {}{}{mentions}",
                    note.handle,
                    if mentions.is_empty() { "" } else { ", on " }
                )])
            }),
            Self::Status { watch: true, .. } => match super::bar::feed(client)? {},
            Self::Status { watch: false, .. } => out.result(&manager.status(Plain {})?, render::status),
            Self::Ops { agent, verb, within, failed, unacked, limit, after } => {
                let options = options::Ops { agent, verb, context: within.context, failed, unacked, limit, after };
                out.list(manager.ops(options)?, render::ops)
            }
            Self::Ack { op } => out.done(&manager.ack(options::Ack { op })?),
            Self::Dump => out.list(manager.dump(Paging::default())?, render::dump),
            Self::Reload => out.done(&manager.reload(Plain {})?),
        })
    }
}
