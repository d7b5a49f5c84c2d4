//! The subcommands for workspaces, their config and the proposals to change it.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::out::{ACCENT, BAD, BOLD, DIM, Out, lines, paint};
use super::providers::Only;
use super::table::{cell, styled, table};
use super::{input, render};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::name::{ConfigName, WorkspaceName};
use crate::model::options::{DeleteWorkspace, Paging, Plain, ReadConfig, WriteConfig};
use crate::model::workspace::{Decision, Proposal, WorkspaceRecord};

#[derive(Subcommand)]
pub enum Command {
    /// Create, list and delete workspaces
    #[command(subcommand)]
    Workspace(WorkspaceCommand),
    /// Read and write a workspace's litany config: its roles, souls and workflow
    #[command(subcommand)]
    Config(ConfigCommand),
    /// List and settle the config changes that reviewer agents propose
    #[command(subcommand)]
    Proposal(ProposalCommand),
}

#[derive(Subcommand)]
pub enum WorkspaceCommand {
    /// List the workspaces
    List,
    /// Make a workspace
    Create { name: String },
    /// Delete a workspace, with its own providers and keys
    Delete {
        name: String,
        /// Delete its agents too
        #[arg(long)]
        agents: bool,
    },
}

#[derive(Args)]
pub struct Which {
    /// The workspace [default: home]
    #[arg(short, long)]
    workspace: Option<WorkspaceName>,
    /// The config; writing to a new name copies `default` first [default: default]
    #[arg(long, value_name = "NAME")]
    config: Option<ConfigName>,
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// List a config's files, or print one
    Read {
        path: Option<String>,
        #[command(flatten)]
        which: Which,
    },
    /// Replace one file; agents see it from their next step on
    Write {
        path: String,
        #[arg(default_value = "-")]
        text: String,
        #[command(flatten)]
        which: Which,
    },
}

#[derive(Subcommand)]
pub enum ProposalCommand {
    /// Show the proposals with their patches
    List(Only),
    /// Accept or reject one
    Settle {
        proposal: String,
        decision: Decision,
        #[command(flatten)]
        only: Only,
    },
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let workspaces = client.workspaces();
        Ok(match self {
            Self::Workspace(WorkspaceCommand::List) => out.list(workspaces.list(Paging::default())?, list),
            Self::Workspace(WorkspaceCommand::Create { name }) => out
                .result(&workspaces.create(&name, Plain {})?, |_| {
                    lines([format!("Created the workspace {name}. To use it: yog start -w {name} \"GOAL\"")])
                }),
            Self::Workspace(WorkspaceCommand::Delete { name, agents }) => {
                out.done(&workspaces.delete(&name, DeleteWorkspace { agents })?)
            }
            Self::Config(ConfigCommand::Read { path, which: Which { workspace, config } }) => render::files(
                out,
                workspaces.read_config(ReadConfig { workspace, config, path, limit: None, after: None })?,
            ),
            Self::Config(ConfigCommand::Write { path, text, which: Which { workspace, config } }) => {
                out.done(&workspaces.write_config(&path, &input::text(&text)?, WriteConfig { workspace, config })?)
            }
            Self::Proposal(ProposalCommand::List(only)) => out.list(workspaces.proposals(only.into())?, proposals),
            Self::Proposal(ProposalCommand::Settle { proposal, decision, only }) => {
                out.done(&workspaces.settle_proposal(&proposal, decision.as_str(), only.into())?)
            }
        })
    }
}

fn list(workspaces: &[WorkspaceRecord]) -> String {
    let row = |WorkspaceRecord { name, agents, counts, configs, failure, .. }: &WorkspaceRecord| {
        let configs = || cell(Vec::from_iter(configs.iter().map(ConfigName::as_str)).join(" "));
        let last = failure.as_ref().map_or_else(configs, |failure| styled(BAD, format_args!("damaged: {failure}")));
        [styled(ACCENT, name), cell(agents), cell(counts.running), cell(counts.attention), last]
    };
    let empty = "No workspaces. The first `yog start` makes one.";
    table(["WORKSPACE", "AGENTS", "RUNNING", "ATTENTION", "CONFIGS"], workspaces.iter().map(row), empty)
}

fn proposals(proposals: &[Proposal]) -> String {
    let one = |Proposal { id, title, config, patch }: &Proposal| {
        let target = config
            .as_ref()
            .map_or("stale: it can only be rejected".into(), |config| format!("for the config {config}"));
        format!("{} {}\n{}\n{}", paint(ACCENT, id), paint(DIM, target), paint(BOLD, title), render::patch(patch))
    };
    if proposals.is_empty() { "No proposals.\n".into() } else { Vec::from_iter(proposals.iter().map(one)).join("\n") }
}
