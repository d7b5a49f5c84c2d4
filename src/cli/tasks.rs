//! `yog task`, the subcommands on a project's backlog.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::input::{self, PassedVariables, Project};
use super::out::{Out, notice, notices};
use super::several::{self, Done};
use super::start::adopt_key;
use super::{render, work};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::job::Job;
use crate::model::name::{EngineName, WorkspaceName};
use crate::model::options::{self, OfTask};
use crate::model::spend::Usd;
use crate::model::task::{Column, Task};

#[derive(Args)]
pub struct Actor {
    /// Act under this name [default: your user name]
    #[arg(long = "as", value_name = "NAME")]
    actor: Option<String>,
}

#[derive(Args)]
pub struct CloseOptions {
    /// Add this to the delivered commit's message
    #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Do it although another has the claim, and stop an agent that is still at it
    #[arg(long)]
    force: bool,
    /// Return once the gate has started
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    passed: PassedVariables,
}

#[derive(Args)]
pub struct Fields {
    /// What is to be done, or - for standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// The lowest number goes first, and tasks without one go last
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i64>,
    /// Add a tag
    #[arg(short, long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// It cannot be claimed before this task is closed
    #[arg(long, value_name = "ID")]
    needs: Vec<String>,
    /// The task that it is a part of
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    #[command(flatten)]
    actor: Actor,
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
    /// Add a task to the project's backlog
    Create {
        /// One line
        title: String,
        #[command(flatten)]
        fields: Fields,
        /// The parent cannot close before it, and gets its work
        #[arg(long, requires = "parent")]
        subtask: bool,
    },
    /// Make tasks of a Markdown list, or of GitHub's issues; a repeat updates them, and makes none twice
    ///
    /// For issues: gh issue list --limit 1000 --json number,title,body,url,labels | yog task import
    Import {
        /// The list; without it, standard input
        file: Option<PathBuf>,
        /// Add a tag to every task
        #[arg(short, long = "tag", value_name = "TAG")]
        tags: Vec<String>,
        /// Only say what would change
        #[arg(short = 'n', long)]
        dry_run: bool,
        #[command(flatten)]
        actor: Actor,
    },
    /// Change a task, or add a note to it
    Update {
        task: String,
        /// One line
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: Option<String>,
        #[command(flatten)]
        fields: Fields,
        /// Add this below the body, with the time and your name
        #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
        /// Remove its priority
        #[arg(long, conflicts_with = "priority")]
        no_priority: bool,
        /// Remove its parent
        #[arg(long, conflicts_with = "parent")]
        no_parent: bool,
        /// Remove a tag
        #[arg(long, value_name = "TAG")]
        no_tag: Vec<String>,
        /// Remove a dependency
        #[arg(long, value_name = "ID")]
        no_needs: Vec<String>,
    },
    /// Show a task with its body and its agents
    #[command(alias = "get")]
    Show { task: String },
    /// The same as `yog board`
    List,
    /// Take a task yourself, and get a worktree for it
    Claim {
        task: String,
        #[command(flatten)]
        actor: Actor,
    },
    /// Put a task back; uncommitted work in its worktree is saved to a ref
    Unclaim {
        task: String,
        /// Do it although another has the claim, and stop an agent that is still at it
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        actor: Actor,
    },
    /// Show what a task's worktree would deliver, or what a closed task has delivered, as a patch
    Diff {
        task: String,
        /// Of a task with several attempts, the one to show
        #[arg(long)]
        agent: Option<String>,
        #[command(flatten)]
        view: work::DiffView,
    },
    /// Run the repository's gate on each task's work, and deliver it as one commit
    Close {
        #[arg(required = true)]
        task: Vec<String>,
        #[command(flatten)]
        closing: CloseOptions,
    },
    /// Make a closed task ready again; what it delivered stays
    Reopen {
        task: String,
        /// Add this below the body, to tell its next agent what is missing
        #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
        #[command(flatten)]
        actor: Actor,
    },
    /// Start several agents on one task, each in a worktree of its own
    Fan {
        task: String,
        /// How many [default: one for each engine or model, or 2]
        #[arg(short = 'n', long, value_name = "N")]
        count: Option<u32>,
        /// As `yog engine list` names it; several are taken in turn
        #[arg(long = "engine", value_name = "ENGINE")]
        engines: Vec<EngineName>,
        /// As MODEL or PROVIDER/MODEL; several are taken in turn
        #[arg(long = "model", value_name = "MODEL")]
        models: Vec<String>,
        /// For each attempt
        #[arg(long, value_name = "USD")]
        budget: Option<Usd>,
        /// The workspace that they belong to [default: home]
        #[arg(short, long)]
        workspace: Option<WorkspaceName>,
        #[command(flatten)]
        passed: PassedVariables,
    },
    /// Compare the diffs, costs and times of a task's attempts
    Compare { task: String },
    /// Close a task with the work of one attempt
    Deliver {
        agent: String,
        #[command(flatten)]
        closing: CloseOptions,
    },
    /// Stop the attempts that were not delivered, and remove their worktrees
    Retire {
        task: String,
        /// Only this attempt
        #[arg(long)]
        agent: Option<String>,
    },
    /// Share the backlog with other machines, through a git remote
    Share {
        /// A remote's name or URL, or off
        remote: String,
    },
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let tasks = client.tasks();
        let directory = self.project.directory(client)?;
        let environment = Some(client.environment()?);
        let text = |text: Option<String>| text.as_deref().map(input::text).transpose();
        let print_task = |what: &str, task: Task| {
            notices(&task.notices);
            out.result(&task, |task| render::task_acted(what, task))
        };
        Ok(match self.verb {
            Verb::Create {
                title,
                fields: Fields { body, priority, tags, needs, parent, actor: Actor { actor } },
                subtask,
            } => {
                let options = options::CreateTask {
                    directory,
                    body: text(body)?,
                    priority,
                    tags,
                    parent,
                    subtask,
                    needs,
                    actor,
                    environment,
                };
                print_task("Created", tasks.create(&input::text(&title)?, options)?)
            }
            Verb::Update {
                task,
                title,
                fields,
                note,
                no_priority,
                no_parent,
                no_tag: remove_tags,
                no_needs: remove_needs,
            } => {
                let Fields { body, priority, tags, needs, parent, actor: Actor { actor } } = fields;
                let body = text(body)?;
                let note = text(note)?;
                let options = options::UpdateTask {
                    directory,
                    title,
                    body,
                    priority,
                    no_priority,
                    tags,
                    remove_tags,
                    parent,
                    no_parent,
                    needs,
                    remove_needs,
                    note,
                    actor,
                    environment,
                };
                print_task("Updated", tasks.update(&task, options)?)
            }
            Verb::Show { task } => out.result(&tasks.get(&task, OfTask { directory })?, render::task),
            Verb::List => super::fleet::show_board(client, out, directory, None)?,
            Verb::Claim { task, actor: Actor { actor } } => {
                let task = tasks.claim(&task, options::ClaimTask { directory, actor, environment })?;
                notices(&task.notices);
                out.result(&task, render::task_claimed)
            }
            Verb::Unclaim { task, force, actor: Actor { actor } } => print_task(
                "Unclaimed",
                tasks.unclaim(&task, options::UnclaimTask { directory, force, actor, environment })?,
            ),
            Verb::Diff { task, agent, view } => view.show(out, |after| {
                tasks.diff(
                    &task,
                    options::TaskDiff {
                        directory: directory.clone(),
                        agent: agent.clone(),
                        paths: view.paths.clone(),
                        limit: None,
                        after,
                    },
                )
            })?,
            Verb::Close { task, closing } => closing
                .run(client, out, directory, &task, |client, task, options| client.tasks().close(task, options))?,
            Verb::Deliver { agent, closing } => {
                closing.run(client, out, directory, &[agent], |client, agent, options| {
                    client.tasks().deliver(agent, options)
                })?
            }
            Verb::Reopen { task, note, actor: Actor { actor } } => {
                let options = options::ReopenTask { directory, note: text(note)?, actor, environment };
                print_task("Reopened", tasks.reopen(&task, options)?)
            }
            Verb::Import { file, tags, dry_run, actor: Actor { actor } } => {
                let options = options::ImportTasks { directory, tags, dry_run, actor, environment };
                let imported = tasks.import(&input::saved_list(file.as_deref())?, options)?;
                notices(&imported.notices);
                out.result(&imported, render::imported)
            }
            Verb::Fan { task, count, engines, models, budget: budget_usd, workspace, passed } => {
                adopt_key(client, workspace.clone(), engines.first(), directory.as_deref())?;
                let (environment, allow_env) = passed.environment(client)?;
                let task = tasks.fan(
                    &task,
                    options::Fan { directory, count, engines, models, workspace, budget_usd, environment, allow_env },
                )?;
                notices(&task.notices);
                out.result(&task, |task| {
                    format!("{}To compare them: yog task compare {}\n", render::attempts(task), task.id)
                })
            }
            Verb::Compare { task } => out.result(&tasks.get(&task, OfTask { directory })?, render::attempts),
            Verb::Retire { task, agent } => {
                print_task("Retired the attempts of", tasks.retire(&task, options::Retire { directory, agent })?)
            }
            Verb::Share { remote } => out.done(&tasks.share(&remote, options::Share { directory, environment })?),
        })
    }
}

impl CloseOptions {
    fn run(
        self,
        client: &Client,
        out: Out,
        directory: Option<PathBuf>,
        targets: &[String],
        begin: impl Fn(&Client, &str, options::CloseTask) -> Result<Job>,
    ) -> Result<ExitCode> {
        let Self { note, force, detach, actor: Actor { actor }, passed } = self;
        let (environment, allow_env) = passed.environment(client)?;
        let note = note.as_deref().map(input::text).transpose()?;
        let options = options::CloseTask { directory, force, note, actor, environment, allow_env };
        several::each(client, out, targets, |client, target| {
            let job = begin(client, target, options.clone())?;
            if detach { Ok(Some(Done::new(&job, render::job_outcome))) } else { follow_close(client, job) }
        })
    }
}

/// Follows a task's gate to its end, and returns the task. Returns `None` after Ctrl-C.
pub fn follow_close(client: &Client, job: Job) -> Result<Option<Done>> {
    let Some(id) = job.task.clone() else { return Ok(Some(Done::new(&job, render::job_outcome))) };
    let directory = Some(job.directory.clone());
    let task = || client.tasks().get(id.as_str(), OfTask { directory: directory.clone() });
    notice(format_args!("running the gate of task {id}, as job {}", job.handle));
    if !work::follow_gate(client, job, || task().map(|task| task.job))? {
        return Ok(None);
    }
    let task = task()?;
    let what = if task.column == Column::Closed { "Closed" } else { "Proposed" };
    Ok(Some(Done::new(&task, |task| render::task_acted(what, task))))
}
