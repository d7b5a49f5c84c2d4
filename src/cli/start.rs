//! `yog start`

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use clap::error::ErrorKind;

use super::out::{Out, notice};
use super::{input, render};
use crate::bus::Client;
use crate::config::process;
use crate::model::agent::Started;
use crate::model::error::{Result, bail};
use crate::model::name::{AgentName, RoleName, WorkspaceName};
use crate::model::options::{self, AddProvider, Scope};
use crate::model::provider::{Key, PRESETS};

#[derive(Args)]
pub struct Start {
    /// What the agent is to do; without it, standard input
    goal: Option<String>,
    /// Work in DIR
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    directory: PathBuf,
    /// Give the agent a git branch and worktree of its own
    #[arg(long)]
    worktree: bool,
    /// Share the directory even if another agent is running in it
    #[arg(long, conflicts_with = "worktree")]
    no_worktree: bool,
    /// The model for this agent and its children, as MODEL or PROVIDER/MODEL
    #[arg(long)]
    model: Option<String>,
    /// Pass on a variable although it looks secret, or set one with NAME=VALUE
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// A name to call the agent by
    #[arg(long)]
    name: Option<AgentName>,
    /// The role that it plays [default: worker]
    #[arg(long)]
    role: Option<RoleName>,
    /// The workspace that it belongs to [default: home]
    #[arg(short, long)]
    workspace: Option<WorkspaceName>,
}

impl Start {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        if self.goal.is_none() && std::io::stdin().is_terminal() {
            clap::Error::raw(
                ErrorKind::MissingRequiredArgument,
                "give a goal, as in: yog start \"Fix the failing test\"\n",
            )
            .exit();
        }
        let goal = input::text(self.goal.as_deref().unwrap_or("-"))?;
        let directory = input::directory(&self.directory)?;
        let mut environment = process::environment();
        let mut allow_env = Vec::new();
        for entry in self.env {
            allow_env.push(match entry.split_once('=') {
                Some((name, value)) => {
                    environment.0.insert(name.into(), value.into());
                    name.to_owned()
                }
                None if environment.0.contains_key(&entry) => entry,
                None => {
                    bail!(InvalidArgs, "--env {entry}: that variable is not set; export it, or write {entry}=VALUE")
                }
            });
        }
        // A start that is plainly going to be refused must not store a key on its way.
        if !goal.trim().is_empty() && directory.is_dir() {
            adopt_key(&client.with_id(None), self.workspace.clone())?;
        }
        let options = options::Start {
            workspace: self.workspace,
            directory: Some(directory),
            worktree: (self.worktree || self.no_worktree).then_some(self.worktree),
            name: self.name,
            role: self.role,
            provider: None,
            model: self.model,
            environment: Some(environment),
            allow_env,
        };
        announce(out, &client.agents().start(&goal, options)?)
    }
}

/// With no provider yet, sets one up from the key that its own tools would use.
fn adopt_key(client: &Client, workspace: Option<WorkspaceName>) -> Result<()> {
    let mut presets = PRESETS.iter().filter_map(|preset| Some((preset.name, preset.variables?)));
    let Some((name, variable, key, url)) =
        presets.find_map(|(name, (key, url))| Some((name, key, process::variable(key)?, url)))
    else {
        return Ok(());
    };
    if client.workspaces().providers(Scope { workspace })?.is_empty() {
        let options = AddProvider { key: Some(Key(key)), url: process::variable(url), ..AddProvider::default() };
        let file = client.workspaces().add_provider(name, options)?.provider.key_file.unwrap_or_default();
        notice(format_args!("added the provider {name}, and stored the key from {variable} in {}", file.display()));
    }
    Ok(())
}

fn announce(out: Out, started: &Started) -> Result<ExitCode> {
    started.notices.iter().for_each(notice);
    if !started.withheld.is_empty() {
        notice(format_args!("withheld as secret: {}; `--env NAME` lets one through", started.withheld.join(", ")));
    }
    Ok(out.result(started, |started| render::started(&started.agent)))
}
