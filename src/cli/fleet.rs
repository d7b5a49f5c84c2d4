//! `yog board` and `yog fleet`, which show a project's tasks and keep agents working on them.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::input::{PassedVariables, Project};
use super::out::{Out, lines, notices};
use super::render;
use super::start::adopt_key;
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::name::{EngineName, WorkspaceName};
use crate::model::options::{self, OfTask, Paging};
use crate::model::spend::Usd;
use crate::model::task::Column;

#[derive(Args)]
pub struct Board {
    #[command(flatten)]
    project: Project,
    /// Every project's tasks
    #[arg(long, conflicts_with = "directory")]
    all: bool,
    /// Only this column, with all of its tasks
    #[arg(long)]
    column: Option<Column>,
}

#[derive(Args)]
pub struct Command {
    #[command(flatten)]
    project: Project,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Keep agents working on the project's ready tasks; a second start replaces the settings and ends a pause
    Start(Start),
    /// Start no more agents; those that run go on, and then wait for review
    Stop,
    /// List the fleets of all projects, each with why it starts nothing
    #[command(alias = "status")]
    List,
}

#[derive(Args)]
struct Start {
    /// How many agents may run at once
    #[arg(long, value_name = "N")]
    cap: u32,
    /// Deliver finished work that passes the gate, without your review
    #[arg(long)]
    auto_close: bool,
    /// Only the tasks with this tag; with several, those that have any of them
    #[arg(short, long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// End the fleet once it has nothing left to start, go on with or deliver
    #[arg(long)]
    until_empty: bool,
    /// Refuse held calls and questions with a reason, so that agents find another way
    #[arg(long)]
    unattended: bool,
    /// How many agents may wait for you without taking up a slot [default: 16]
    #[arg(long, value_name = "N")]
    max_waiting: Option<u32>,
    /// Park an agent once it and its children have spent this many dollars
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
    /// Park them all, and start no more, once they have together spent this many dollars from now on
    #[arg(long, value_name = "USD")]
    total_budget: Option<Usd>,
    /// What conducts the agents, as `yog engine list` names it [default: the project's]
    #[arg(long)]
    engine: Option<EngineName>,
    /// The agents' model, as MODEL or PROVIDER/MODEL
    #[arg(long)]
    model: Option<String>,
    /// The workspace that the agents belong to [default: home]
    #[arg(short, long)]
    workspace: Option<WorkspaceName>,
    #[command(flatten)]
    passed: PassedVariables,
}

impl Start {
    fn run(self, client: &Client, out: Out, directory: Option<PathBuf>) -> Result<ExitCode> {
        adopt_key(client, self.workspace.clone(), self.engine.as_ref(), directory.as_deref())?;
        let (environment, allow_env) = self.passed.environment(client)?;
        let fleet = client.tasks().start_fleet(options::StartFleet {
            directory,
            cap: Some(self.cap),
            auto_close: self.auto_close,
            tags: self.tags,
            total_budget_usd: self.total_budget,
            until_empty: self.until_empty,
            unattended: self.unattended,
            max_waiting: self.max_waiting,
            engine: self.engine,
            workspace: self.workspace,
            model: self.model,
            budget_usd: self.budget,
            environment,
            allow_env,
        })?;
        notices(&fleet.notices);
        Ok(out.result(&fleet, render::fleet_started))
    }
}

impl Board {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        show_board(client, out, self.project.directory(client)?.filter(|_| !self.all), self.column)
    }
}

pub fn show_board(client: &Client, out: Out, directory: Option<PathBuf>, column: Option<Column>) -> Result<ExitCode> {
    let tasks = client.tasks().board(options::Board { directory, column, ..Default::default() })?;
    Ok(out.list(tasks, |tasks| render::board(tasks, column.is_some())))
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let tasks = client.tasks();
        let directory = self.project.directory(client)?;
        Ok(match self.verb {
            Verb::Start(start) => start.run(client, out, directory)?,
            Verb::Stop => out.done(&tasks.stop_fleet(OfTask { directory })?),
            Verb::List => out.list(tasks.fleets(Paging::default())?, |fleets| match fleets {
                [] => "No fleets. To start one: yog fleet start --cap N\n".into(),
                _ => lines(fleets.iter().map(render::fleet)),
            }),
        })
    }
}
