//! `yog board` and `yog fleet`, which show a project's tasks and keep agents working on them.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::input::{PassedVariables, Project};
use super::out::{Out, lines, notices};
use super::render;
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
    Start {
        /// How many agents may run at once
        #[arg(long, value_name = "N")]
        cap: u32,
        /// Deliver finished work that passes the gate, without your review
        #[arg(long)]
        auto_close: bool,
        /// What conducts the agents, as `yog engine list` names it [default: the project's]
        #[arg(long)]
        engine: Option<EngineName>,
        /// The agents' model, as MODEL or PROVIDER/MODEL
        #[arg(long)]
        model: Option<String>,
        /// Park an agent once it and its children have spent this many dollars
        #[arg(long, value_name = "USD")]
        budget: Option<Usd>,
        /// The workspace that the agents belong to [default: home]
        #[arg(short, long)]
        workspace: Option<WorkspaceName>,
        #[command(flatten)]
        passed: PassedVariables,
    },
    /// Start no more agents; those that run go on, and then wait for review
    Stop,
    /// List the fleets of all projects
    #[command(alias = "status")]
    List,
}

impl Board {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        show_board(client, out, self.project.directory(client)?.filter(|_| !self.all), self.column)
    }
}

pub fn show_board(client: &Client, out: Out, directory: Option<PathBuf>, column: Option<Column>) -> Result<ExitCode> {
    let tasks = client.tasks().board(options::Board { directory, column, limit: None, after: None })?;
    Ok(out.list(tasks, |tasks| render::board(tasks, column.is_some())))
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let tasks = client.tasks();
        let directory = self.project.directory(client)?;
        Ok(match self.verb {
            Verb::Start { cap, auto_close, engine, model, budget: budget_usd, workspace, passed } => {
                super::start::adopt_key(
                    &client.with_id(None),
                    workspace.clone(),
                    engine.as_ref(),
                    directory.as_deref(),
                )?;
                let (environment, allow_env) = passed.environment(client)?;
                let options = options::StartFleet {
                    directory,
                    cap: Some(cap),
                    auto_close,
                    engine,
                    workspace,
                    model,
                    budget_usd,
                    environment,
                    allow_env,
                };
                let fleet = tasks.start_fleet(options)?;
                notices(&fleet.notices);
                out.result(&fleet, |fleet| lines([render::fleet(fleet), "To watch it: yog board, or yog top".into()]))
            }
            Verb::Stop => out.done(&tasks.stop_fleet(OfTask { directory })?),
            Verb::List => out.list(tasks.fleets(Paging::default())?, |fleets| match fleets {
                [] => "No fleets. To start one: yog fleet start --cap N\n".into(),
                _ => lines(fleets.iter().map(render::fleet)),
            }),
        })
    }
}
