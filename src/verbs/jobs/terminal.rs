//! Screen, Send, Resize and Attach.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::job::output;
use crate::job::protocol::{self, Reply, Request};
use crate::model::error::{Error, Result, bail, error};
use crate::model::job::{Attachment, Entry, Job, JobScreen, JobState, ScreenSize};
use crate::model::keys;
use crate::model::limits::KEYS_BYTES;
use crate::model::op::Op;
use crate::model::options::{Plain, Resize, Send};
use crate::model::text::count;
use crate::registry::find;
use crate::verbs::once;

/// A program that has written nothing for this long has drawn its answer.
const QUIET: Duration = Duration::from_millis(200);
/// How long Send waits for the screen to settle, unless the caller says.
const SETTLE: Duration = Duration::from_secs(2);

pub fn screen(cx: &Context, [job]: [&str; 1], _: Plain) -> Result<JobScreen> {
    screen_of(cx, &find::job(cx, job)?)
}

pub fn send(cx: &Context, op: &mut Op, [job, text]: [&str; 2], Send { keys, wait }: Send) -> Result<JobScreen> {
    // What is typed at a prompt may be a password.
    op.argv[1] = format!("[{}]", count(text.chars().count(), "character"));
    let job = find::job_for_action(cx, op, job)?;
    require_terminal(&job)?;
    if text.len() + keys.len() > KEYS_BYTES {
        bail!(LimitExceeded, "one Send types at most {KEYS_BYTES} bytes; send it in pieces");
    }
    for key in &keys {
        keys::encode(key, false)?;
    }
    op.summary = format!("Typed into job {}", job.handle);
    let run = once::decide(cx, op, |_| if job.end.is_some() { Err(has_ended(&job)) } else { Ok(job.run.clone()) })?;
    // The host types once for each op. But what the first try typed may have ended the job, and its host with it.
    if job.end.is_some() || job.run != run {
        return screen_of(cx, &job);
    }
    let (reply, _) = ask_running(cx, &job, &Request::Send { text: text.to_owned(), keys, once: op.id.to_string() })?;
    settled_screen(cx, &job, reply.written, wait.map_or(SETTLE, |wait| wait.0.min(Duration::from_secs(15))))
}

pub fn resize(cx: &Context, op: &mut Op, [job]: [&str; 1], options: Resize) -> Result<JobScreen> {
    let job = find::job_for_action(cx, op, job)?;
    let now = screen_of(cx, &job)?.screen;
    let size = ScreenSize::new(options.rows.or(Some(now.rows.into())), options.columns.or(Some(now.columns.into())))?;
    let (reply, _) = ask_running(cx, &job, &Request::Resize(size))?;
    op.summary = format!("Resized job {} to {} rows of {} columns", job.handle, size.rows, size.columns);
    settled_screen(cx, &job, reply.written, QUIET)
}

/// Does the part of Attach that leaves a row. A descriptor cannot be stored, so each repeat [connects](connect) anew.
pub fn attach(cx: &Context, op: &mut Op, [job]: [&str; 1], _: Plain) -> Result<Job> {
    let job = find::job_for_action(cx, op, job)?;
    ask_running(cx, &job, &Request::Screen)?;
    op.summary = format!("Attached to job {}", job.handle);
    Ok(job.record())
}

pub fn connect(cx: &Context, [job]: [&str; 1], _: Plain) -> Result<(UnixStream, Attachment)> {
    let job = find::job(cx, job)?;
    let (Reply { snapshot, omitted_bytes, .. }, stream) = ask_running(cx, &job, &Request::Attach)?;
    Ok((stream, Attachment { handle: job.handle, tty: job.order.terminal.is_some(), snapshot, omitted_bytes }))
}

pub fn screen_of(cx: &Context, job: &Entry) -> Result<JobScreen> {
    Ok(look(cx, job)?.0)
}

/// Returns the screen once the program has written more than `before` and then gone quiet, or after `wait`.
pub fn settled_screen(cx: &Context, job: &Entry, before: u64, wait: Duration) -> Result<JobScreen> {
    let began = Instant::now();
    let mut changed: Option<Instant> = None;
    let mut known = before;
    loop {
        let (screen, written) = look(cx, job)?;
        let Some(written) = written else { return Ok(screen) };
        if written != known {
            changed = Some(Instant::now());
            known = written;
        }
        if began.elapsed() >= wait || changed.is_some_and(|changed| changed.elapsed() >= QUIET) {
            return Ok(screen);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns what the terminal shows, and how much has been written to it if the job still runs.
fn look(cx: &Context, job: &Entry) -> Result<(JobScreen, Option<u64>)> {
    require_terminal(job)?;
    let (state, exit, screen, written) = match ask(cx, job, &Request::Screen)? {
        Ok((reply, _)) => (JobState::Running, None, reply.screen, Some(reply.written)),
        Err(Entry { end, .. }) => {
            (JobState::Exited, end.as_ref().map(|end| end.exit), end.and_then(|end| end.screen), None)
        }
    };
    let screen = screen.ok_or_else(|| {
        error!(NotFound, "the screen of job {0} was lost with its host; `yog job poll {0}` says why", job.handle)
    })?;
    Ok((JobScreen { handle: job.handle, state, exit, screen }, written))
}

/// Asks the job's host, and returns its answer. If there is no host any more, the inner error is the job as it ended.
fn ask(cx: &Context, job: &Entry, request: &Request) -> Result<Result<(Reply, UnixStream), Entry>> {
    let deadline = Instant::now() + Duration::from_secs(3);
    let mut job = job.clone();
    while job.end.is_none() {
        match protocol::ask(&cx.paths, job.handle, request) {
            Ok((Reply { refusal: Some(refusal), .. }, _)) => bail!(Refused, "job {}: {refusal}", job.handle),
            Ok(answer) => return Ok(Ok(answer)),
            Err(cause) if Instant::now() > deadline => {
                bail!(Failed, "job {0} does not answer ({cause}); `yog job kill {0}` ends it", job.handle)
            }
            Err(_) => job = output::await_end(cx, job, Duration::from_millis(20), |_| false)?,
        }
    }
    Ok(Err(job))
}

fn ask_running(cx: &Context, job: &Entry, request: &Request) -> Result<(Reply, UnixStream)> {
    ask(cx, job, request)?.map_err(|job| has_ended(&job))
}

fn has_ended(job: &Entry) -> Error {
    error!(Refused, "job {0} has ended; `yog job poll {0}` shows how", job.handle)
}

fn require_terminal(job: &Entry) -> Result<()> {
    match job.order.terminal {
        Some(_) => Ok(()),
        None => {
            bail!(Refused, "job {} has no terminal; poll it for its output, or run it again with a tty", job.handle)
        }
    }
}
