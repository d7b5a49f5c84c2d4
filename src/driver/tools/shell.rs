//! The `bash` and `job` tools.

use std::time::Duration;

use serde::Deserialize;

use super::{Answer, Call};
use crate::config::process::random;
use crate::model::block::Block;
use crate::model::error::{Result, bail, error};
use crate::model::job::{DETACH_AFTER, Entry, JobScreen, Order, Reader, ScreenSize};
use crate::model::op::Verb;
use crate::model::options::{Plain, Send};
use crate::model::text::one_line;
use crate::model::time::{Seconds, span};
use crate::store::{agents, jobs, runs};
use crate::verbs::jobs::{find, read, run, terminal};

pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
pub struct Bash {
    command: String,
    wait: Option<Seconds>,
    tty: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Poll,
    Screen,
    Send,
    Kill,
    Restart,
    List,
}

#[derive(Deserialize)]
pub struct Job {
    action: Action,
    job: Option<String>,
    wait: Option<Seconds>,
    text: Option<String>,
    keys: Option<Vec<String>>,
}

pub fn bash(call: &Call<'_>, Bash { command, wait, tty }: Bash) -> Result<Answer> {
    let cx = call.cx;
    let terminal = tty.unwrap_or(false).then(|| ScreenSize::new(Some(40), Some(120))).transpose()?;
    let order = run::order(cx, &command, call.directory()?, terminal)?;
    let job = start(call, &order)?;
    if terminal.is_some() && wait.is_none() {
        terminal::settled(cx, &job, 0, DETACH_AFTER)?;
    }
    result(
        call,
        watch_own(
            call,
            job,
            wait.map_or(if terminal.is_some() { Duration::ZERO } else { DETACH_AFTER }, |wait| wait.0),
        )?,
    )
}

pub(super) fn start(Call { cx, agent, routed }: &Call<'_>, order: &Order) -> Result<Entry> {
    // A call's id is unique only until compaction drops it, and litany never runs a call twice.
    let job = run::register(cx, &format!("{} {}", routed.id, random()), Some(agent.handle), order)?;
    match run::start_unit(cx, &job) {
        Ok(()) => Ok(job),
        Err(cause) => cx.db.write(|db| jobs::set_reader(db, job.handle, None)).and(Err(cause)),
    }
}

/// Waits for the job that this call started. The operator's stop or interrupt ends the two together.
pub(super) fn watch_own(call: &Call<'_>, job: Entry, wait: Duration) -> Result<Entry> {
    let (cx, job) = (call.cx, watch(call, job, wait)?);
    if job.end.is_none() && call.is_stopped() && cx.db.read(|db| runs::is_being_ended(db, call.agent.handle))? {
        cx.db.write(|db| {
            jobs::mark_killed(db, job.handle, "a stop or an interrupt of its agent")
                .and_then(|()| jobs::set_reader(db, job.handle, None))
        })?;
        cx.systemd.begin_stop(&job.run.unit)?;
        bail!(Failed, "job {} was ended, because the operator stopped or interrupted you", job.handle);
    }
    Ok(job)
}

pub fn job(call: &Call<'_>, Job { action, job, wait, text, keys }: Job) -> Result<Answer> {
    let cx = call.cx;
    let own = || {
        let job = find(cx, job.as_deref().ok_or_else(|| error!(InvalidArgs, "not run: give the handle as `job`"))?)?;
        // Typing into another's job would run commands with that job's rights.
        match job.agent.map(|agent| cx.db.read(|db| agents::root_of(db, agent))).transpose()?.flatten()
            == Some(call.agent.root)
        {
            true => Ok(job),
            false => {
                Err(error!(AccessDenied, "job {} is not yours; read_tool_output can still read its output", job.handle))
            }
        }
    };
    let wait = wait.map(|wait| wait.0);
    match action {
        Action::List => {
            let mut running = cx.db.read(jobs::running)?;
            running.retain(|job| job.agent == Some(call.agent.handle));
            let line = |job: &Entry| {
                format!("{}  {}  {}\n", job.handle, span(job.run.started.elapsed()), one_line(&job.order.command, 100))
            };
            Ok(if running.is_empty() {
                Block::Remark("You have no running job.".into())
            } else {
                Block::Text(running.iter().map(line).collect())
            }
            .into())
        }
        Action::Poll => result(call, watch(call, claim(call, own()?)?, wait.unwrap_or_default())?),
        Action::Screen => screen(terminal::of(cx, &own()?)?),
        Action::Send => {
            let (job, options) =
                (claim(call, own()?)?, Send { keys: keys.unwrap_or_default(), wait: wait.map(Seconds) });
            let shown = call.perform(
                Verb::JobSend,
                [job.handle.as_str(), text.as_deref().unwrap_or_default()],
                options,
                terminal::send,
            );
            // The job may end between this screen and the release, and then the answer must say so.
            let job = release(call, &job)?;
            screen(shown.and_then(|shown| if job.end.is_some() { terminal::of(cx, &job) } else { Ok(shown) })?)
        }
        Action::Kill => {
            let job = claim(call, own()?)?;
            let killed = call.perform(Verb::JobKill, [job.handle.as_str()], Plain {}, run::kill);
            let job = release(call, &job)?;
            killed.and_then(|_| Ok(result(call, job)?.blocks.into()))
        }
        Action::Restart => {
            let job = call.perform(Verb::JobRestart, [own()?.handle.as_str()], Plain {}, run::restart)?;
            result(call, watch(call, claim(call, find(cx, job.handle.as_str())?)?, wait.unwrap_or(DETACH_AFTER))?)
        }
    }
}

/// Keeps a job's result from the inbox while this call may be about to return it.
fn claim(call: &Call<'_>, job: Entry) -> Result<Entry> {
    call.cx.db.write(|db| {
        let now = jobs::get(db, job.handle)?;
        if now.agent == Some(call.agent.handle) && now.reader.is_some() && now.end.is_none() {
            jobs::set_reader(db, job.handle, Some(Reader::Call))?;
        }
        Ok(now)
    })
}

/// In one transaction: either the job has ended and this call returns its result, or the inbox will get it.
fn release(call: &Call<'_>, job: &Entry) -> Result<Entry> {
    call.cx.db.write(|db| {
        let now = jobs::get(db, job.handle)?;
        if now.agent == Some(call.agent.handle) && now.reader == Some(Reader::Call) {
            jobs::set_reader(db, job.handle, now.end.is_none().then_some(Reader::Inbox))?;
        }
        Ok(now)
    })
}

fn watch(call: &Call<'_>, job: Entry, wait: Duration) -> Result<Entry> {
    release(call, &read::await_end(call.cx, job, wait.min(LONGEST_WAIT), |_| call.is_stopped())?)
}

pub(super) fn result(call: &Call<'_>, job: Entry) -> Result<Answer> {
    let handle = job.handle;
    if let Some(end) = &job.end {
        return Ok(Answer { blocks: end.blocks(handle), status: end.exit });
    }
    if job.order.terminal.is_some() {
        return screen(terminal::of(call.cx, &job)?);
    }
    let readings = read::readings(call.cx, &job);
    let advice = format!(
        "[still running as job {handle}: {readings}. Its result will come to you as a message, so you may go on or end \
         your turn. To wait for it now, call job with action poll, job {handle} and a wait.]"
    );
    Ok(Block::Group(vec![read::output(call.cx, job, 0)?.1, Block::Remark(advice)]).into())
}

fn screen(JobScreen { handle, exit, screen, .. }: JobScreen) -> Result<Answer> {
    let state = match exit {
        Some(exit) => format!("[the last screen of job {handle}, which exited with {exit}]"),
        None => format!(
            "[the screen of job {handle}, which is running; cursor in row {}, column {}]",
            screen.cursor_row + 1,
            screen.cursor_column + 1
        ),
    };
    Ok(Block::Group(vec![Block::Page(screen.text), Block::Remark(state)]).into())
}
