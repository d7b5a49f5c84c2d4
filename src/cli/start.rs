//! `yog start` and `yog fork`, which make a new agent.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use clap::error::ErrorKind;

use super::follow::Follow;
use super::out::{Out, notice, notices};
use super::{input, render};
use crate::bus::Client;
use crate::model::agent::Started;
use crate::model::engine::{EngineRecord, Payment};
use crate::model::error::Result;
use crate::model::name::{AgentName, EngineName, RoleName, WorkspaceName};
use crate::model::options::{self, Listing};
use crate::model::provider::{Effort, Protocol};
use crate::model::servers::PRESETS;
use crate::model::spend::Usd;

#[derive(Args)]
pub struct Start {
    /// What the agent is to do; without it, standard input
    goal: Option<String>,
    /// Work in DIR
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    directory: PathBuf,
    #[command(flatten)]
    new: NewAgent,
    /// Refuse its held calls and questions with a reason, so that it finds another way
    #[arg(long)]
    unattended: bool,
    /// Return at once, even on a terminal
    #[arg(short, long)]
    detach: bool,
}

/// The flags that `yog start` and `yog chat` share.
#[derive(Args)]
pub struct NewAgent {
    /// Claim this task, and work on it in its worktree; a goal is then added to its text
    #[arg(long, value_name = "ID", conflicts_with = "no_worktree")]
    task: Option<String>,
    /// Give the agent a git branch and worktree of its own
    #[arg(long)]
    worktree: bool,
    /// Give it a worktree that starts from this branch, tag or commit
    #[arg(long, value_name = "REF", conflicts_with_all = ["no_worktree", "task"])]
    base: Option<String>,
    /// Share the directory even if another agent is at work in it
    #[arg(long, conflicts_with = "worktree")]
    no_worktree: bool,
    /// What conducts it: litany, claude, codex, gemini, opencode, or one from config.yaml [default: litany]
    #[arg(long)]
    engine: Option<EngineName>,
    /// The model for this agent and its children, as MODEL or PROVIDER/MODEL
    #[arg(long)]
    model: Option<String>,
    /// How hard their model is to think [default: the role's]
    #[arg(long, ignore_case = true)]
    effort: Option<Effort>,
    #[command(flatten)]
    attached: input::Attached,
    /// Park it once it and its children have spent this many dollars
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
    /// Park it once it and its children have used this many tokens
    #[arg(long, value_name = "N")]
    budget_tokens: Option<u64>,
    #[command(flatten)]
    passed: input::PassedVariables,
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

#[derive(Args)]
pub struct Fork {
    agent: String,
    /// What the new agent is to do
    goal: String,
    /// Go on from just before this model call, and not from the end
    #[arg(long, value_name = "N")]
    step: Option<u32>,
    /// Go on from just before this turn's message, in a worktree with the files as they were then
    #[arg(long, value_name = "N", conflicts_with_all = ["step", "directory"])]
    turn: Option<u32>,
    /// Work in DIR [default: where AGENT works]
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Give the new agent a git branch and worktree of its own
    #[arg(long)]
    worktree: bool,
    /// Its model, as MODEL or PROVIDER/MODEL
    #[arg(long)]
    model: Option<String>,
    /// A name to call it by
    #[arg(long)]
    name: Option<AgentName>,
    /// The role that it plays [default: worker]
    #[arg(long)]
    role: Option<RoleName>,
}

impl Fork {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let Self { agent, goal, step, turn, directory, worktree, model, name, role } = self;
        let directory = input::optional_path(client, directory.as_deref())?;
        let options = options::Fork { step, turn, directory, worktree: worktree.then_some(true), name, role, model };
        Ok(announce(out, &client.agents().fork(&agent, &input::text(&goal)?, options)?))
    }
}

impl Start {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let has_task = self.new.task.is_some();
        if self.goal.is_none() && !has_task && std::io::stdin().is_terminal() {
            clap::Error::raw(
                ErrorKind::MissingRequiredArgument,
                "give a goal, as in: yog start \"Fix the failing test\"\n",
            )
            .exit();
        }
        let goal = input::text(self.goal.as_deref().unwrap_or(if has_task { "" } else { "-" }))?;
        let options = options::Start { unattended: self.unattended, ..self.new.options(client, &self.directory)? };
        if has_task || !goal.trim().is_empty() {
            adopt_key_for(client, &options)?;
        }
        let started = client.agents().start(&goal, options)?;
        let announced = announce(out, &started);
        if self.detach || !out.is_terminal() {
            return Ok(announced);
        }
        Follow::after_goal(started.agent.handle).run(client, out)
    }
}

impl NewAgent {
    pub fn options(self, client: &Client, directory: &Path) -> Result<options::Start> {
        let (environment, allow_env) = self.passed.environment(client)?;
        Ok(options::Start {
            workspace: self.workspace,
            directory: Some(client.path(directory)?),
            worktree: (self.worktree || self.no_worktree).then_some(self.worktree),
            base: self.base,
            name: self.name,
            engine: self.engine,
            role: self.role,
            provider: None,
            model: self.model,
            environment,
            task: self.task,
            allow_env,
            budget_usd: self.budget,
            budget_tokens: self.budget_tokens,
            effort: self.effort,
            attach: self.attached.paths(client)?,
            unattended: false,
        })
    }
}

/// Does what [`adopt_key`] does, unless the start is plainly going to be refused.
pub fn adopt_key_for(client: &Client, start: &options::Start) -> Result<()> {
    let directory = start.directory.as_deref();
    if client.host().is_none() && !directory.is_some_and(Path::is_dir) {
        return Ok(());
    }
    adopt_key(client, start.workspace.clone(), start.engine.as_ref(), directory)
}

/// If the engine has no provider yet, adds one with the key that its own tools would take from the shell.
pub fn adopt_key(
    client: &Client,
    workspace: Option<WorkspaceName>,
    engine: Option<&EngineName>,
    directory: Option<&Path>,
) -> Result<()> {
    // The request id belongs to the start that follows.
    let client = client.with_id(None);
    let environment = client.environment()?;
    let found = PRESETS.iter().filter_map(|preset| Some((preset, super::providers::from_shell(preset, &environment)?)));
    let mut found = Vec::from_iter(found);
    if found.is_empty() {
        return Ok(());
    }
    let known = client.workspaces().providers(Listing { workspace, ..Listing::default() })?;
    found.retain(|(preset, _)| known.iter().all(|provider| provider.name.as_str() != preset.name));
    if found.is_empty() {
        return Ok(());
    }
    let options = options::Engines {
        directory: directory.map(Path::to_owned),
        environment: Some(environment),
        ..Default::default()
    };
    let is_meant = |record: &EngineRecord| {
        engine.map_or(record.default, |name| record.engine.as_str().eq_ignore_ascii_case(name.as_str()))
    };
    let Some(engine) = client.workspaces().engines(options)?.into_iter().find(is_meant) else { return Ok(()) };
    let fits = |protocol| engine.protocols.is_empty() || engine.protocols.contains(&protocol);
    if !engine.installed || engine.payment != Payment::Key || known.iter().any(|provider| fits(provider.protocol)) {
        return Ok(());
    }
    let Some((preset, (source, mut options))) = found.into_iter().find(|(preset, _)| fits(preset.protocol)) else {
        return Ok(());
    };
    // A gateway is otherwise taken to speak OpenAI's older protocol, which the program may not.
    if !engine.protocols.is_empty() && !engine.protocols.contains(&Protocol::OpenaiChat) {
        options.protocol = Some(preset.protocol);
    }
    let file = client.workspaces().add_provider(preset.name, options)?.provider.key_file.unwrap_or_default();
    notice(format_args!("added the provider {}, and stored the key from {source} in {}", preset.name, file.display()));
    Ok(())
}

/// Lists what the operator should know of a start, beside its result.
pub fn remarks(started: &Started) -> Vec<String> {
    let mut remarks = started.notices.clone();
    if !started.withheld.is_empty() {
        remarks.push(format!("withheld as secret: {}; `--env NAME` lets one through", started.withheld.join(", ")));
    }
    remarks
}

fn announce(out: Out, started: &Started) -> ExitCode {
    notices(remarks(started));
    out.result(started, render::started)
}
