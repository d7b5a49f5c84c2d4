//! Run, Kill and Restart.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{concern, exit, read, subject};
use crate::config::{Shim, process};
use crate::job::protocol::{self, Brief};
use crate::model::environment::Environment;
use crate::model::error::{self, Result, bail};
use crate::model::handle::Handle;
use crate::model::job::{Entry, Job, JobKind, Order, Reader, ScreenSize};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::{Plain, Run};
use crate::model::text::one_line;
use crate::store::private;
use crate::store::{Connection, agents, jobs};
use crate::systemd::sandbox::Sandbox;
use crate::systemd::{Exit, Service, names};
use crate::verbs::{Context, find, launch, place, policy};

/// Starts the operator's job. Waiting for it is no part of the action, so that this row comes before the job's end.
pub fn run(cx: &Context, op: &mut Op, [command]: [&str; 1], options: Run) -> Result<Job> {
    let directory = place::existing(options.directory.as_deref().unwrap_or(&cx.paths.home))?;
    let order = order(
        cx,
        command,
        directory,
        options.tty.then(|| ScreenSize::new(options.rows, options.columns)).transpose()?,
    )?;
    let environment = options.environment.unwrap_or_default().completed_by(process::environment())?;
    let job = register(cx, op.id.as_str(), None, &order)?;
    concern(op, &job);
    // Kept for Restart, and off the disk, since it has the operator's secrets.
    private::keep_environment(&cx.paths.job_file(job.handle, "environment"), &environment)?;
    start_unit(cx, &job)?;
    op.summary = format!("Started job {}: {}", job.handle, one_line(command, 200));
    Ok(job.record())
}

pub fn order(cx: &Context, command: &str, directory: PathBuf, terminal: Option<ScreenSize>) -> Result<Order> {
    require_text("command", command, TEXT_BYTES)?;
    if command.contains('\0') {
        bail!(
            InvalidArgs,
            "the command has a NUL, which no shell can take; write it as an escape, such as printf '\\0'"
        );
    }
    Ok(Order {
        command: command.to_owned(),
        directory,
        terminal,
        capture_bytes: cx.config().jobs.capture.0,
        kind: JobKind::Command,
        description: None,
    })
}

/// The job that `cause` asks for, which is registered if it is new.
pub fn register(cx: &Context, cause: &str, agent: Option<Handle>, order: &Order) -> Result<Entry> {
    cx.db.write(|db| match jobs::caused_by(db, cause)? {
        Some(known) => Ok(known),
        None => require_not_halted(db, agent).and_then(|()| jobs::insert(db, cause, agent, order)),
    })
}

/// A stop marks its agents before it looks for their jobs, so no job can slip past it.
fn require_not_halted(db: &Connection, agent: Option<Handle>) -> Result<()> {
    match agent.map(|agent| agents::get(db, agent)).transpose()? {
        Some(None) => bail!(Refused, "not run: the job's agent has been deleted; use `yog run`"),
        Some(Some(agent)) if agent.halted => bail!(Refused, "not run: agent {} was stopped", agent.handle),
        _ => Ok(()),
    }
}

/// Starts the unit of a registered run, unless it has one. If that fails, the run's end is recorded with the cause.
pub fn start_unit(cx: &Context, job: &Entry) -> Result<()> {
    if job.end.is_some() || cx.paths.job_file(job.handle, "report").exists() && cx.systemd.exists(&job.run.unit)? {
        return Ok(());
    }
    service(cx, job).and_then(|service| launch::start_service(cx, &service)).or_else(|cause| {
        exit::job_ended(cx, job.handle, &job.run.unit, &Exit::Unknown(cause.message.clone()), None)?;
        // The exit hook may have been first, and knows more.
        let known = cx.db.read(|db| jobs::get(db, job.handle))?.end.and_then(|end| end.failure);
        Err(known.map_or(cause, |failure| error::error!(Failed, "job {} did not start: {failure}", job.handle)))
    })
}

fn service(cx: &Context, job: &Entry) -> Result<Service> {
    let agent = job.agent.map(|agent| find::by_handle(cx, agent)).transpose()?;
    let mut environment = match (&agent, &job.order.kind) {
        (Some(agent), _) => cx.environment_of(agent)?.unattended(),
        // It is outside the sandbox, and the operator's PATH may lead into the project. Only its steps get that.
        (None, JobKind::Gate(_)) => launch::own_environment(cx),
        (None, _) => {
            let kept = private::kept_environment(&cx.paths.job_file(job.handle, "environment"));
            kept.map_or_else(|| Environment::default().completed_by(process::environment()), Ok)?
        }
    };
    environment = environment.for_commands();
    environment.0.insert("YOG_JOB".into(), job.handle.to_string());
    let sandbox = agent.as_ref().map(|agent| {
        policy::sandbox::for_job(cx, &policy::sandbox::confines(cx, agent)?, cx.paths.tmp(agent.root), &mut environment)
    });
    let (sandbox, own_tmp) = sandbox.transpose()?.flatten().unzip();
    let (shim, limits) = (cx.paths.shim(Shim::Unit).to_string_lossy().into_owned(), cx.config().limits);
    Ok(Service {
        name: job.run.unit.clone(),
        description: format!("yog job {}", job.handle),
        slices: agent
            .as_ref()
            .map_or_else(|| vec![names::TOP_SLICE.into()], |agent| names::slices(&agent.workspace, agent.root)),
        command: vec![shim.clone(), "host".into()],
        exit_hook: vec![shim, "job-ended".into(), job.handle.to_string(), job.run.unit.clone()],
        environment: launch::unit_environment(cx).collect(),
        limits: Some(limits.job()),
        time_limit: None,
        slice_limits: agent.map(|_| limits.tree()),
        stdio: Some(protocol::stdio(&cx.paths, job.handle, &Brief { order: job.order.clone(), environment, own_tmp })?),
        sandbox,
    })
}

/// A unit like a job's that is no job, for trying the sandbox.
pub fn probe_service(cx: &Context, name: String, stdio: [std::os::fd::OwnedFd; 3], sandbox: Sandbox) -> Service {
    Service {
        name,
        description: "yog trying its sandbox".into(),
        slices: vec![names::TOP_SLICE.into()],
        command: vec![cx.paths.shim(Shim::Unit).to_string_lossy().into_owned(), "host".into()],
        exit_hook: Vec::new(),
        environment: launch::unit_environment(cx).collect(),
        limits: None,
        time_limit: None,
        slice_limits: None,
        stdio: Some(stdio),
        sandbox: Some(sandbox),
    }
}

/// A job that has ended already is no error: it may have done so an instant ago.
pub fn kill(cx: &Context, op: &mut Op, [job]: [&str; 1], _: Plain) -> Result<Job> {
    let job = subject(cx, op, job)?;
    op.summary = if job.end.is_some() {
        format!("Job {} had ended already", job.handle)
    } else {
        format!("Killed job {}", job.handle)
    };
    end(cx, &job, &op.client)?;
    read::get(cx, [job.handle.as_str()], Plain {})
}

/// Runs the same command again under the same handle. The earlier output stays in its blob and its row.
pub fn restart(cx: &Context, op: &mut Op, [job]: [&str; 1], _: Plain) -> Result<Job> {
    let job = subject(cx, op, job)?;
    if let Some(delivery) = job.order.delivery() {
        let (owner, command) = (delivery.owner(), delivery.command_to_repeat());
        bail!(Refused, "job {} is a part of delivering the work of {owner}; run `{command}` again", job.handle);
    }
    let _job = cx.exclusive("job", job.handle);
    let job = match cx.db.read(|db| jobs::caused_by(db, op.id.as_str()))? {
        Some(begun) => begun,
        None => {
            cx.db.read(|db| require_not_halted(db, job.agent))?;
            // The agent is to hear how the new run ends, and not that the old one was ended for it.
            let reader = job.agent.map(|_| Reader::Inbox);
            cx.db.write(|db| jobs::set_reader(db, job.handle, job.reader.map(|_| Reader::Call)))?;
            end(cx, &job, &op.client)?;
            // The old unit's exit hook must be through with the files.
            cx.systemd.stop(std::slice::from_ref(&job.run.unit))?;
            cx.db.write(|db| {
                require_not_halted(db, job.agent).and_then(|()| jobs::begin_run(db, job.handle, op.id.as_str(), reader))
            })?
        }
    };
    concern(op, &job);
    start_unit(cx, &job)?;
    op.summary = format!("Restarted job {}: {}", job.handle, one_line(&job.order.command, 200));
    Ok(job.record())
}

/// Returns once the run's end is recorded. Its unit may be only just starting.
fn end(cx: &Context, job: &Entry, by: &str) -> Result<()> {
    cx.db.write(|db| jobs::mark_killed(db, job.handle, by))?;
    let deadline = Instant::now() + Duration::from_secs(15);
    while cx.db.read(|db| jobs::get(db, job.handle)).map(|now| now.end.is_none() && now.run == job.run)? {
        if Instant::now() > deadline {
            bail!(Failed, "{0} did not stop in time; see `systemctl --user status {0}`", job.run.unit);
        }
        cx.systemd.stop(std::slice::from_ref(&job.run.unit))?;
        exit::settle_if_vanished(cx, job, Duration::from_secs(2))?;
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
