//! The subcommands that show an agent's work, undo it, merge it and discard it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::input::{self, PassedVariables};
use super::out::{Out, lines, notice, notices};
use super::{jobs, pager, render};
use crate::bus::{Client, all_pages};
use crate::model::checkpoint::Label;
use crate::model::delivery::MergeState;
use crate::model::error::{Result, bail};
use crate::model::files::Change;
use crate::model::handle::Handle;
use crate::model::job::Job;
use crate::model::options::{self, Paging, Plain};

/// How a patch is shown.
#[derive(Args)]
pub struct DiffView {
    /// Only the files, and how much each changed
    #[arg(long)]
    stat: bool,
    /// Do not use $PAGER, even on a terminal
    #[arg(long)]
    no_pager: bool,
    /// Only these files or folders; a name may have * and ?
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what an agent has changed since it started, or in one turn, as a patch
    Diff {
        agent: String,
        /// Only what it changed in turn N [default: its last]
        #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "0")]
        turn: Option<u32>,
        #[command(flatten)]
        view: DiffView,
    },
    /// List the saved copies of an agent's directory
    Checkpoints { agent: String },
    /// Take back what an agent changed in its last turn; a second undo takes the first back
    ///
    /// Your own later edits stay. Where they overlap with the agent's, nothing is changed. Only files change: commits,
    /// branches and git's index stay. The agent is told when it next wakes.
    Undo {
        agent: String,
        /// Go back to before this turn, or to a checkpoint such as 3.1
        #[arg(long, value_name = "TURN")]
        to: Option<Label>,
        /// Only restore these files, whole, over any later edits
        #[arg(last = true, value_name = "PATH")]
        paths: Vec<String>,
    },
    /// Run the gate on the work in an agent's worktree, deliver it as one commit, and remove the worktree
    Merge {
        agent: String,
        /// Run the project's pull_request command in place of delivering, and keep the worktree
        #[arg(long)]
        pr: bool,
        /// The branch to deliver to [default: the one that the worktree was made from]
        #[arg(long, value_name = "BRANCH")]
        into: Option<String>,
        /// The commit's subject [default: the agent's title]
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: Option<String>,
        /// Add this to the commit's message
        #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
        /// Stop the agent if it is still at work
        #[arg(long)]
        force: bool,
        /// Return once the gate has started
        #[arg(short, long)]
        detach: bool,
        #[command(flatten)]
        passed: PassedVariables,
    },
    /// Save the work in an agent's worktree to a ref, and remove the worktree and its branch
    Discard {
        agent: String,
        /// Stop the agent if it is still at work
        #[arg(long)]
        force: bool,
    },
    /// List what finished agents have left behind
    Gc {
        /// Remove it, except for what holds work that is nowhere else, and pack the conversations
        #[arg(long)]
        remove: bool,
        /// Only for the project that DIR is in
        #[arg(short = 'C', long, value_name = "DIR")]
        directory: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let agents = client.agents();
        let here = || client.host().is_none().then(|| client.path(Path::new(".")).ok()).flatten();
        Ok(match self {
            Self::Diff { agent, turn, view } => view.show(out, |after| {
                let paths = view.paths.clone();
                agents.diff(&agent, options::Diff { turn, paths, directory: here(), limit: None, after })
            })?,
            Self::Checkpoints { agent } => {
                out.list(agents.checkpoints(&agent, Paging::default())?, render::checkpoints)
            }
            Self::Undo { agent, to, paths } => {
                let undone = agents.undo(&agent, options::Undo { to, paths, directory: here() })?;
                notices(&undone.notices);
                out.result(&undone, render::undone)
            }
            Self::Merge { agent, pr, into, title, note, force, detach, passed } => {
                let (environment, allow_env) = passed.environment(client)?;
                let note = note.as_deref().map(input::text).transpose()?;
                let options = options::Merge { pull_request: pr, into, title, note, force, environment, allow_env };
                merge(client, out, &agent, agents.merge(&agent, options)?, detach)?
            }
            Self::Discard { agent, force } => {
                let discarded = agents.discard(&agent, options::Discard { force })?;
                notices(&discarded.notices);
                out.result(&discarded, |discarded| lines([&discarded.summary]))
            }
            Self::Gc { remove, directory } => {
                let directory = input::optional_path(client, directory.as_deref())?;
                out.result(&client.manager().gc(options::Gc { remove, directory })?, render::collected)
            }
        })
    }
}

fn merge(client: &Client, out: Out, agent: &str, job: Job, detach: bool) -> Result<ExitCode> {
    notices(&job.notices);
    if detach {
        return Ok(out.result(&job, render::job_outcome));
    }
    if job.task.is_some() {
        return Ok(super::tasks::follow_close(client, job)?.map_or(ExitCode::SUCCESS, |done| done.print(out)));
    }
    notice(format_args!("running the gate, as job {}", job.handle));
    let root = || {
        let mut record = client.agents().get(agent, Plain {})?;
        while let Some(parent) = record.parent {
            record = client.agents().get(parent.as_str(), Plain {})?;
        }
        Ok(record)
    };
    if !follow_gate(client, job, || root().map(|agent| agent.merge_job))? {
        return Ok(ExitCode::SUCCESS);
    }
    let agent = root()?;
    let what = if agent.merge == Some(MergeState::Proposed) { "Proposed" } else { "Merged" };
    Ok(out.result(&agent, |agent| render::acted(what, agent)))
}

/// Shows a gate's output as it comes. If `latest` then names another job, which is the pull request command, it shows
/// that one's too.
///
/// Returns false if the operator pressed Ctrl-C before the end.
pub fn follow_gate(client: &Client, mut job: Job, latest: impl Fn() -> Result<Option<Handle>>) -> Result<bool> {
    loop {
        job = jobs::stream(client, job)?;
        notices(&job.notices);
        match (job.exit, latest()?.filter(|next| *next != job.handle)) {
            (None, _) => {
                notice(format_args!("detached; {}", render::still_running(&job)));
                return Ok(false);
            }
            (Some(0), Some(next)) => job = client.jobs().get(next.as_str(), Plain {})?,
            (Some(0), None) => return Ok(true),
            (Some(_), _) => bail!(Refused, "{}", job.failure.clone().unwrap_or_else(|| render::ending(&job))),
        }
    }
}

impl DiffView {
    pub fn show(&self, out: Out, page: impl Fn(Option<String>) -> Result<Vec<Change>>) -> Result<ExitCode> {
        let changes = all_pages(None, page, |change| &change.path)?;
        let patch: String = changes.iter().map(|change| change.patch.as_str()).collect();
        let rendered = || if self.stat { render::changed_files(&changes) } else { render::patch(&patch) };
        if out.is_terminal() && !self.no_pager && !changes.is_empty() && pager::page(&rendered()) {
            return Ok(ExitCode::SUCCESS);
        }
        Ok(if self.stat {
            out.result(&changes, |_| rendered())
        } else {
            out.document(&changes, patch.as_bytes(), rendered)
        })
    }
}
