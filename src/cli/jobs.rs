//! `yog run`, `yog job` and `yog page`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};

use super::out::{Out, PLAIN, notice, notices, paint, print};
use super::wait::STILL_RUNNING;
use super::{attach, input, render};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::job::{DETACH_AFTER, Job, JobState};
use crate::model::limits::MOST_PAGE_BYTES;
use crate::model::options::{self, Plain, Poll};
use crate::model::page::Operation;
use crate::model::text::{inert, size};
use crate::model::time::Seconds;

/// The size of a screen of 24 lines and 80 columns, in bytes.
const SCREENFUL: u64 = 1920;

#[derive(Subcommand)]
pub enum Command {
    /// Run a command as a job: get its result, or after 3 s its handle
    ///
    /// One argument is a line for bash; several are a program and its arguments. On a terminal it also detaches
    /// after a screenful. The exit status is the command's, or 124 if it is still running.
    Run(Run),
    /// List, watch, type into and end jobs
    #[command(subcommand)]
    Job(JobCommand),
    /// Read a blob, or a job's output
    Page(Page),
}

#[derive(Args)]
pub struct Run {
    /// Give it a terminal, for `yog job screen`, `send` and `attach`
    #[arg(short, long)]
    tty: bool,
    /// Wait this long for the result [default: 3]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<Seconds>,
    /// Run it in DIR
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    directory: PathBuf,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

#[derive(Subcommand)]
pub enum JobCommand {
    /// List jobs, newest first
    List {
        /// Only this agent's
        #[arg(long)]
        agent: Option<String>,
        /// Only those in this state
        #[arg(long)]
        state: Option<JobState>,
        #[command(flatten)]
        within: input::InContext,
        /// At most this many [default: 100]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
        /// Go on after this job
        #[arg(long, value_name = "JOB")]
        after: Option<Handle>,
    },
    /// Print a job's result, or its output so far; exit with its status, or 124
    Poll {
        job: String,
        /// Wait this long for it to end
        #[arg(long, value_name = "SECONDS")]
        wait: Option<Seconds>,
    },
    /// Print what a job's terminal shows
    Screen { job: String },
    /// Type into a job's terminal, and print its screen
    Send {
        job: String,
        /// Typed as it is; a newline in it is Enter
        #[arg(required_unless_present_any = ["key", "enter"])]
        text: Option<String>,
        /// Then press a key: Enter, Tab, Escape, Up, PageDown, F1, C-c, M-x and the like
        #[arg(short, long)]
        key: Vec<String>,
        /// Then press Enter
        #[arg(short, long)]
        enter: bool,
    },
    /// Connect this terminal to a job; Ctrl-] detaches, or Ctrl-C if the job has no terminal
    Attach { job: String },
    /// Change the size of a job's terminal
    Resize { job: String, rows: u32, columns: u32 },
    /// End a job and every process that it started
    Kill { job: String },
    /// Run a job's command again, under the same handle
    Restart { job: String },
}

#[derive(Args)]
pub struct Page {
    handle: String,
    #[arg(default_value = "read")]
    operation: Operation,
    /// For grep, a regular expression
    #[arg(required_if_eq("operation", "grep"))]
    pattern: Option<String>,
    /// Begin at this byte
    #[arg(long, value_name = "BYTE")]
    offset: Option<u64>,
    /// Begin at this line
    #[arg(long, value_name = "N", conflicts_with = "offset")]
    line: Option<u64>,
    /// At most this many lines [default for head and tail: 40]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<u64>,
    /// At most this many bytes [default: 16384]
    #[arg(long, value_name = "N")]
    bytes: Option<u64>,
    /// Read on to the end; into a file or a pipe, this gives the original bytes
    #[arg(long, conflicts_with_all = ["lines", "bytes", "pattern"])]
    all: bool,
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let jobs = client.jobs();
        Ok(match self {
            Self::Run(run) => run.run(client, out)?,
            Self::Page(page) => page.run(client, out)?,
            Self::Job(JobCommand::List { agent, state, within, limit, after }) => out
                .list(jobs.list(options::Jobs { agent, state, context: within.context, limit, after })?, render::jobs),
            Self::Job(JobCommand::Poll { job, wait }) => conclude(
                out,
                &await_end(client, &job, Some(Instant::now() + wait.map(|wait| wait.0).unwrap_or_default()))?,
            ),
            Self::Job(JobCommand::Screen { job }) => out.result(&jobs.screen(&job, Plain {})?, render::screen),
            Self::Job(JobCommand::Send { job, text, mut key, enter }) => {
                if enter {
                    key.push("Enter".into());
                }
                let text = input::text(text.as_deref().unwrap_or_default())?;
                out.result(&jobs.send(&job, &text, options::Send { keys: key, wait: None })?, render::screen)
            }
            Self::Job(JobCommand::Attach { job }) => attach::run(client, out, &job)?,
            Self::Job(JobCommand::Resize { job, rows, columns }) => out.result(
                &jobs.resize(&job, options::Resize { rows: Some(rows), columns: Some(columns) })?,
                render::screen,
            ),
            Self::Job(JobCommand::Kill { job }) => out.result(&jobs.kill(&job, Plain {})?, render::job_outcome),
            Self::Job(JobCommand::Restart { job }) => out.result(&jobs.restart(&job, Plain {})?, render::job_outcome),
        })
    }
}

/// Waits until the job ends or the deadline passes. That may take several calls, since each waits only so long.
pub fn await_end(client: &Client, job: &str, deadline: Option<Instant>) -> Result<Job> {
    loop {
        let wait =
            deadline.map_or(Duration::from_secs(60), |deadline| deadline.saturating_duration_since(Instant::now()));
        let job = client.jobs().poll(job, Poll { wait: Some(Seconds(wait)), ..Poll::default() })?;
        if job.exit.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(job);
        }
    }
}

/// Shows a job's output on standard error as it comes, until the job ends or Ctrl-C is pressed.
pub fn stream(client: &Client, mut job: Job) -> Result<Job> {
    let interrupted = attach::ctrl_c()?;
    let mut since = 0;
    loop {
        let options = Poll { wait: Some(Seconds(Duration::from_millis(250))), since: Some(since), until_bytes: None };
        job = poll_again(client, job, options, &interrupted)?;
        eprint!("{}", inert(job.output.as_deref().unwrap_or_default()));
        since = job.output_bytes.unwrap_or(since);
        if job.exit.is_some() || interrupted() {
            return Ok(job);
        }
    }
}

/// Polls a job. Ctrl-C also ends the ssh of `--host`, so after it a failed poll returns the job as it was last seen,
/// with no new output.
fn poll_again(client: &Client, job: Job, options: Poll, interrupted: &impl Fn() -> bool) -> Result<Job> {
    match client.jobs().poll(job.handle.as_str(), options) {
        Err(_) if interrupted() => Ok(Job { output: None, ..job }),
        polled => polled,
    }
}

/// Prints a job's output, and on standard error whatever its exit status does not say. Returns that status.
pub fn conclude(out: Out, job: &Job) -> ExitCode {
    let output = job.output.as_deref().unwrap_or_default();
    out.document(job, output.as_bytes(), || paint(PLAIN, output));
    if !out.json {
        if out.is_terminal() && job.output.as_ref().is_some_and(|output| !output.is_empty() && !output.ends_with('\n'))
        {
            print("\n");
        }
        notices(&job.failure);
        notices(&job.notices);
        if job.follow.is_some() {
            notice(render::still_running(job));
        }
    }
    out.status(job.exit.map_or(STILL_RUNNING, |exit| exit as u8))
}

impl Run {
    fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let command = input::command(&self.command)?;
        let wait = self.wait.map_or(DETACH_AFTER, |wait| wait.0);
        let streams = out.is_terminal() && !self.tty;
        let deadline = Instant::now() + wait;
        let options = options::Run {
            directory: Some(client.path(&self.directory)?),
            environment: Some(client.environment()?),
            tty: self.tty,
            rows: None,
            columns: None,
            // The first call waits briefly, because most commands are then over and need no second call.
            wait: Some(Seconds(wait.min(Duration::from_millis(100)))),
        };
        let mut job = client.jobs().run(&command, options)?;
        let interrupted = attach::ctrl_c()?;
        let mut since = None;
        while job.exit.is_none()
            && Instant::now() < deadline
            && !interrupted()
            && !(streams && job.output_bytes > Some(SCREENFUL))
        {
            if streams {
                print(&paint(PLAIN, job.output.take().unwrap_or_default()));
                since = job.output_bytes;
            }
            // Each wait is short, so that Ctrl-C is noticed between them.
            let wait =
                Some(Seconds(deadline.saturating_duration_since(Instant::now()).min(Duration::from_millis(500))));
            job =
                poll_again(client, job, Poll { wait, since, until_bytes: since.map(|since| since + 4) }, &interrupted)?;
        }
        Ok(conclude(out, &job))
    }
}

impl Page {
    fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let Self { handle, mut operation, pattern, offset, line, lines, bytes, all } = self;
        let mut options =
            options::Page { pattern, offset, line, lines, bytes: bytes.or(all.then_some(MOST_PAGE_BYTES)) };
        loop {
            let page = client.jobs().page(&handle, operation.as_str(), options.clone())?;
            match (&page.text, &page.bytes) {
                (Some(text), bytes) if page.matches != Some(0) => {
                    out.document(&page, bytes.as_deref().unwrap_or(text.as_bytes()), || paint(PLAIN, text))
                }
                _ => out.result(&page, |page| paint(PLAIN, page.blocks().plain())),
            };
            match page.next_offset {
                Some(next) if all => {
                    operation = Operation::Read;
                    options.offset = Some(next);
                    options.line = None;
                }
                Some(next) if !out.json => {
                    notice(format_args!(
                        "{} more; go on with: yog page {} read --offset {next}",
                        size(page.size - next),
                        page.handle
                    ));
                    return Ok(ExitCode::SUCCESS);
                }
                _ => return Ok(ExitCode::SUCCESS),
            }
        }
    }
}
