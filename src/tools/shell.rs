//! The `bash` and `job` tools.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Call, Input, subfolders};
use crate::config::process::random;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::job::{output, unit};
use crate::lifecycle;
use crate::model::block::Block;
use crate::model::error::{Result, bail};
use crate::model::job::{DETACH_AFTER, Entry, JobScreen, Order, RUNNING, RUNNING_ON_SCREEN, Reader, ScreenSize};
use crate::model::limits::DESCRIPTION_BYTES;
use crate::model::op::Verb;
use crate::model::options::{Plain, Send};
use crate::model::policy::{Act, Class, Confinement, Site};
use crate::model::text::{command_line, one_line};
use crate::model::time::{Seconds, span};
use crate::registry::find;
use crate::store::{agents, jobs, runs};
use crate::verbs::jobs::{run, terminal};
use crate::verbs::policy::parse;

pub const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// How long a command is waited for, unless the model says.
const USUAL_WAIT: Duration = Duration::from_secs(30);
/// An exit hook that takes longer than this to deliver a result has been killed.
const DELIVERY_WAIT: Duration = Duration::from_secs(10);

/// Run a bash command, as a job with a six-character handle. Each call is a new shell in your working directory, with
/// no input, and with standard error in the output.
///
/// If it has not ended after `wait` seconds, you get its output so far. It goes on with no time limit, and its result
/// comes to you as a message.
///
/// You see up to 16 KB of output, or less with a small window, so read files with read_file. Past that you get the two
/// ends, and read_tool_output has the rest, so do not pipe into head or tail. Do not use timeout, nohup or &: whatever
/// a job leaves behind ends with it. For a REPL, a program that asks questions or a server that is to stay up, set
/// `tty` and use the job tool.
#[derive(Deserialize, JsonSchema)]
pub struct Bash {
    command: String,
    /// A few words for the operator on what it is for.
    description: Option<String>,
    /// Default 30, at most 600. Give a long build or test run enough.
    #[schemars(with = "Option<f64>")]
    wait: Option<Seconds>,
    /// Run it on a terminal.
    tty: Option<bool>,
    /// Ask the operator to run it outside the sandbox, with their keys. Only if it cannot work inside.
    unconfined: Option<bool>,
    /// Why it must be unconfined.
    #[expect(dead_code, reason = "the verdict reads it")]
    reason: Option<String>,
}

impl Input for Bash {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let cx = call.cx;
        let Self { command, description, wait, tty, unconfined, .. } = self;
        let terminal = tty.unwrap_or(false).then(|| ScreenSize::new(Some(40), Some(120))).transpose()?;
        let description = description.map(|text| one_line(&text, DESCRIPTION_BYTES)).filter(|text| !text.is_empty());
        let order = unit::order(cx, &command, call.directory()?, terminal)?;
        let job = start(call, &Order { description, confinement: call.confinement, ..order })?;
        let wait = match (wait, terminal) {
            (Some(wait), _) => wait.0,
            (None, None) => USUAL_WAIT,
            (None, Some(_)) => {
                terminal::settled_screen(cx, &job, 0, DETACH_AFTER)?;
                Duration::ZERO
            }
        };
        let mut answer = result(call, watch_own(call, job, wait)?)?;
        if unconfined == Some(true) && call.confinement != Confinement::Unconfined {
            let remark = Block::Remark("[the operator passed this only to run in the sandbox]".into());
            answer.blocks = Block::Group(vec![remark, answer.blocks]);
        }
        // Any word of the command may be a path.
        let words: Vec<&str> = command
            .split(|c: char| c.is_whitespace() || ";&|()<>='\"".contains(c))
            .filter(|word| !word.is_empty())
            .collect();
        subfolders::with_instructions(call, &words, answer)
    }

    fn acts(self, cx: &Context, site: &Site) -> Option<Vec<Act>> {
        // A shell with a terminal runs only what is typed into it, and that is judged then.
        if self.tty == Some(true) && is_bare_shell(&self.command) {
            return Some(vec![Act::tool("bash", Class::Process)]);
        }
        Some(parse::acts(&cx.paths, &self.command, site))
    }
}

/// Whether the command starts an interactive shell, and gives it nothing to run.
fn is_bare_shell(command: &str) -> bool {
    let mut words = command.split_whitespace();
    let is_shell = words
        .next()
        .and_then(|path| path.rsplit('/').next())
        .is_some_and(|name| ["bash", "sh", "zsh", "dash", "fish"].contains(&name));
    is_shell && words.all(|word| ["-i", "-l", "--norc", "--noprofile", "--login"].contains(&word))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Poll,
    Screen,
    Send,
    Kill,
    Restart,
    List,
}

/// Act on a job that bash started. poll gives its result, or its output so far. screen shows its terminal. send types
/// `text`, presses `keys` and shows the terminal. kill ends it. restart runs it again. list names those that run.
#[derive(Deserialize, JsonSchema)]
pub struct Job {
    action: Action,
    /// Its handle.
    job: Option<String>,
    /// For poll, seconds to wait for its end, up to 600.
    #[schemars(with = "Option<f64>")]
    wait: Option<Seconds>,
    /// A newline in it is Enter.
    text: Option<String>,
    /// Such as Enter, Tab, Escape, Up or C-c.
    keys: Option<Vec<String>>,
}

impl Input for Job {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let cx = call.cx;
        let own = || own_job(call, self.job.as_deref());
        let wait = self.wait.map(|wait| wait.0);
        match self.action {
            Action::List => list(call),
            Action::Poll => result(call, watch(call, claim(call, own()?)?, wait.unwrap_or_default())?),
            Action::Screen => Ok(screen(terminal::screen_of(cx, &own()?)?)),
            Action::Send => {
                let options = Send { keys: self.keys.unwrap_or_default(), wait: self.wait };
                send(call, own()?, self.text.as_deref().unwrap_or_default(), options)
            }
            Action::Kill => {
                let job = claim(call, own()?)?;
                let killed = call.perform(Verb::JobKill, [job.handle.as_str()], Plain {}, run::kill);
                let job = release(call, &job)?;
                killed?;
                // The job's exit status is left out, since the call itself has succeeded.
                Ok(result(call, job)?.blocks.into())
            }
            Action::Restart => {
                let job = call.perform(Verb::JobRestart, [own()?.handle.as_str()], Plain {}, run::restart)?;
                let job = claim(call, find::job(cx, job.handle.as_str())?)?;
                let usual = if job.order.terminal.is_some() { DETACH_AFTER } else { USUAL_WAIT };
                result(call, watch(call, job, wait.unwrap_or(usual))?)
            }
        }
    }

    fn acts(self, cx: &Context, site: &Site) -> Option<Vec<Act>> {
        let command = || find::job(cx, self.job.as_deref()?).ok().map(|job| job.order.command);
        let (mut acts, name) = match self.action {
            Action::Poll | Action::Screen | Action::List => return None,
            Action::Kill => (Vec::new(), "job kill"),
            Action::Restart => {
                let again = command().filter(|command| !is_bare_shell(command));
                (again.map(|command| parse::acts(&cx.paths, &command, site)).unwrap_or_default(), "job restart")
            }
            Action::Send => {
                let mut typed = parse::acts(&cx.paths, self.text.as_deref().unwrap_or_default(), site);
                // What is typed into any other program need not be shell.
                let into_shell = command().is_some_and(|command| is_bare_shell(&command));
                typed.retain(|act| into_shell || act.class > Class::Unknown);
                (typed, "job send")
            }
        };
        acts.push(Act::tool(name, Class::Process));
        Some(acts)
    }
}

/// Waits until a message comes, or until no job is due. It has no properties, so no model is offered it.
#[derive(Deserialize, JsonSchema)]
pub struct AwaitJobs {}

impl Input for AwaitJobs {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let cx = call.cx;
        let agent = call.agent;
        let conversation = Conversation::required(&cx.paths, agent)?;
        while !call.is_stopped()
            && find::by_handle(cx, agent.handle)?.jobs_due > 0
            && conversation.waiting_mail().is_none()
        {
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(Block::Remark("The agent's turn was kept open until a job's result or another message came.".into()).into())
    }
}

/// Registers and starts a job for this call.
pub(super) fn start(Call { cx, agent, id, .. }: &Call<'_>, order: &Order) -> Result<Entry> {
    // The cause gets a random part, because a call's id is unique only within one window. The engine never runs a call
    // twice.
    let job = unit::register(cx, &format!("{id} {}", random()), Some(agent.handle), order)?;
    if let Err(cause) = lifecycle::jobs::start(cx, &job) {
        cx.db.write(|db| jobs::set_reader(db, job.handle, None))?;
        return Err(cause);
    }
    Ok(job)
}

/// Waits for the job that this call started. The operator's stop or interrupt ends the two together.
pub(super) fn watch_own(call: &Call<'_>, job: Entry, wait: Duration) -> Result<Entry> {
    let cx = call.cx;
    let job = watch(call, job, wait)?;
    if job.end.is_none() && call.is_stopped() && cx.db.read(|db| runs::is_being_ended(db, call.agent.handle))? {
        cx.db.write(|db| {
            jobs::mark_killed(db, job.handle, "a stop or an interrupt of its agent")?;
            jobs::set_reader(db, job.handle, None)
        })?;
        cx.systemd.begin_stop(&job.run.unit)?;
        bail!(Failed, "job {} was ended, because the operator stopped or interrupted you", job.handle);
    }
    Ok(job)
}

/// Finds the job that a call names, which must be one of the agent's tree.
fn own_job(call: &Call<'_>, handle: Option<&str>) -> Result<Entry> {
    let cx = call.cx;
    let Some(handle) = handle else { bail!(InvalidArgs, "not run: give the handle as `job`") };
    let job = find::job(cx, handle)?;
    // Typing into another tree's job would run commands with that job's rights.
    let root = job.agent.map(|agent| cx.db.read(|db| agents::root_of(db, agent))).transpose()?.flatten();
    if root != Some(call.agent.root) {
        bail!(AccessDenied, "job {} is not yours; read_tool_output can still read its output", job.handle);
    }
    Ok(job)
}

/// Lists the agent's running jobs.
fn list(call: &Call<'_>) -> Result<Answer> {
    let mut running = call.cx.db.read(jobs::running)?;
    running.retain(|job| job.agent == Some(call.agent.handle));
    if running.is_empty() {
        return Ok(Block::Remark("You have no running job.".into()).into());
    }
    let line = |job: &Entry| {
        format!("{}  {}  {}\n", job.handle, span(job.run.started.elapsed()), command_line(&job.order.command, 100))
    };
    Ok(Block::Text(running.iter().map(line).collect()).into())
}

/// Types into a job's terminal, and answers with its screen.
fn send(call: &Call<'_>, job: Entry, text: &str, options: Send) -> Result<Answer> {
    if job.order.confinement == Confinement::Unconfined {
        bail!(AccessDenied, "job {} runs outside the sandbox, so only the operator may type into it", job.handle);
    }
    let job = claim(call, job)?;
    let shown = call.perform(Verb::JobSend, [job.handle.as_str(), text], options, terminal::send);
    // The job may end between this screen and the release, and then the answer must say so.
    let job = release(call, &job)?;
    let shown = shown?;
    Ok(screen(if job.end.is_some() { terminal::screen_of(call.cx, &job)? } else { shown }))
}

/// Makes this call the reader of a job's result, so that the result does not go to the inbox too.
fn claim(call: &Call<'_>, job: Entry) -> Result<Entry> {
    let cx = call.cx;
    let agent = call.agent;
    let now = cx.db.write(|db| {
        let now = jobs::get(db, job.handle)?;
        if now.agent == Some(agent.handle) && now.reader.is_some() && now.end.is_none() {
            jobs::set_reader(db, job.handle, Some(Reader::Call))?;
        }
        Ok(now)
    })?;
    if now.agent == Some(agent.handle) && now.end.is_some() {
        // The job ended while the model was thinking, so its result is in the inbox, or its exit hook is putting it
        // there.
        let deadline = Instant::now() + DELIVERY_WAIT;
        while cx.db.read(|db| jobs::get(db, job.handle))?.reader == Some(Reader::Inbox) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        Conversation::required(&cx.paths, agent)?.withdraw_result(job.handle)?;
    }
    Ok(now)
}

/// Undoes a [`claim`] in one transaction, so either the job has ended and this call returns its result, or the inbox
/// will get it.
fn release(call: &Call<'_>, job: &Entry) -> Result<Entry> {
    call.cx.db.write(|db| {
        let now = jobs::get(db, job.handle)?;
        if now.agent == Some(call.agent.handle) && now.reader == Some(Reader::Call) {
            jobs::set_reader(db, job.handle, now.end.is_none().then_some(Reader::Inbox))?;
        }
        Ok(now)
    })
}

/// Waits for a claimed job to end, for at most `wait`, and then releases it.
fn watch(call: &Call<'_>, job: Entry, wait: Duration) -> Result<Entry> {
    release(call, &lifecycle::jobs::await_end(call.cx, job, wait.min(call.longest_wait), || call.is_stopped())?)
}

/// The answer for a job: its result, its screen, or its output so far.
pub(super) fn result(call: &Call<'_>, job: Entry) -> Result<Answer> {
    let handle = job.handle;
    if let Some(end) = &job.end {
        return Ok(Answer { blocks: output::for_model(call.cx, &job, call.agent.handle)?, status: end.exit });
    }
    if job.order.terminal.is_some() {
        return Ok(screen(terminal::screen_of(call.cx, &job)?));
    }
    let readings = output::readings(call.cx, &job);
    let advice = format!(
        "{RUNNING}{handle}: {readings}. Its result will come to you as a message, so you may go on or end \
         your turn. To wait for it now, call job with action poll, job {handle} and a wait.]"
    );
    Ok(Block::Group(vec![output::for_model(call.cx, &job, call.agent.handle)?, Block::Remark(advice)]).into())
}

fn screen(JobScreen { handle, exit, screen, .. }: JobScreen) -> Answer {
    let state = match exit {
        Some(exit) => format!("[the last screen of job {handle}, which exited with {exit}]"),
        None => format!(
            "{RUNNING_ON_SCREEN}{handle}, which is running; cursor in row {}, column {}]",
            screen.cursor_row + 1,
            screen.cursor_column + 1
        ),
    };
    Block::Group(vec![Block::Page(screen.text), Block::Remark(state)]).into()
}
