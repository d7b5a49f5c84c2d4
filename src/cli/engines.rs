//! `yog engine list`, and the subcommands of `yog mcp` for the user's own servers.

use std::process::ExitCode;

use clap::Subcommand;

use super::input::Project;
use super::out::{Out, PLAIN, notice};
use super::table::{cell, detail_row, maybe, table, whole};
use super::{providers, render};
use crate::bus::Client;
use crate::model::engine::EngineRecord;
use crate::model::error::Result;
use crate::model::mcp::ServerRecord;
use crate::model::options::{AllowMcp, Engines, McpServers, SetMcpKey};

pub fn list(client: &Client, out: Out, project: &Project) -> Result<ExitCode> {
    let options = Engines {
        directory: project.directory(client)?,
        environment: Some(client.environment()?),
        ..Engines::default()
    };
    Ok(out.list(client.workspaces().engines(options)?, engines))
}

fn engines(records: &[EngineRecord]) -> String {
    let row = |record: &EngineRecord| {
        let program = match (&record.path, &record.install) {
            (Some(path), _) => render::short(path),
            (None, _) if record.installed => "built in".into(),
            (None, Some(install)) => format!("missing: {install}"),
            (None, None) => "missing".into(),
        };
        [
            cell(&record.engine),
            maybe(record.default.then_some("yes")),
            cell(record.payment.as_str().replace('_', " ")),
            cell(if record.unjudged.is_some() { "partial" } else { "all" }),
            whole(PLAIN, program),
        ]
    };
    table(["ENGINE", "DEFAULT", "PAYS WITH", "VERDICTS", "PROGRAM"], records.iter().map(row), "")
}

#[derive(Subcommand)]
pub enum McpCommand {
    /// List the MCP servers whose tools agents get here, and those of the project's .mcp.json
    List(Project),
    /// Give agents the servers of the project's .mcp.json, for as long as that file stays as it is
    Allow {
        /// Take that back
        #[arg(long)]
        remove: bool,
        /// Refuse unless the file has this digest, as `yog mcp list --json` gives it
        #[arg(long, conflicts_with = "remove")]
        digest: Option<String>,
        #[command(flatten)]
        project: Project,
    },
    /// Store a key from standard input, which a server's settings can then name as ${NAME}
    Key {
        /// Letters, digits and _, as in GITHUB_TOKEN
        name: String,
        /// Remove the key
        #[arg(long)]
        remove: bool,
    },
}

impl McpCommand {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let policy = client.policy();
        let list = |project: &Project| {
            policy.mcp_servers(McpServers { directory: project.directory(client)?, ..McpServers::default() })
        };
        Ok(match self {
            Self::List(project) => out.list(list(&project)?, servers),
            Self::Allow { remove, digest, project } => {
                let listed = if remove { Vec::new() } else { list(&project)? };
                let of_file = Vec::from_iter(listed.into_iter().filter(|server| server.digest.is_some()));
                // What is shown below is then exactly what was allowed.
                let digest = digest.or_else(|| of_file.first()?.digest.clone());
                let done = policy.allow_mcp(AllowMcp { directory: project.directory(client)?, digest, remove })?;
                for server in &of_file {
                    notice(format_args!("{} is {}", server.name, server.reached_by));
                }
                out.done(&done)
            }
            Self::Key { name, remove } => {
                let key = (!remove).then(providers::read_key).transpose()?;
                out.done(&policy.set_mcp_key(&name, SetMcpKey { key, remove })?)
            }
        })
    }
}

fn servers(records: &[ServerRecord]) -> String {
    let mut rows = Vec::new();
    for ServerRecord { name, file, reached_by, allowed, problem, .. } in records {
        let file = file.file_name().unwrap_or_default().display();
        rows.push([cell(name), cell(file), cell(if *allowed { "yes" } else { "no" }), whole(PLAIN, reached_by)]);
        if let Some(problem) = problem {
            rows.push(detail_row(whole(PLAIN, format_args!("→ {problem}"))));
        }
    }
    let none = "No MCP servers. Name them under `mcp_servers` in config.yaml.";
    let next = if records.iter().all(|server| server.allowed) { "" } else { "To allow them: yog mcp allow\n" };
    table(["SERVER", "FROM", "ALLOWED", "REACHED BY"], rows, none) + next
}
