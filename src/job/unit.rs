//! A new job: what it is to run, its entry in the register, and the unit that hosts it.

use std::path::PathBuf;

use super::confines;
use super::protocol::{self, Brief};
use crate::config::process;
use crate::context::{Context, units};
use crate::conversation;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::job::{Entry, JobKind, Order, ScreenSize};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::registry::find;
use crate::store::{Connection, agents, jobs, private};
use crate::systemd::sandbox::Sandbox;
use crate::systemd::{Service, names};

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

/// Registers the job that `cause` asks for, or returns the one that it has asked for before.
pub fn register(cx: &Context, cause: &str, agent: Option<Handle>, order: &Order) -> Result<Entry> {
    cx.db.write(|db| {
        if let Some(known) = jobs::caused_by(db, cause)? {
            return Ok(known);
        }
        require_not_halted(db, agent)?;
        jobs::insert(db, cause, agent, order)
    })
}

/// Refuses a job for an agent that was stopped or deleted. A stop marks its agents before it looks for their jobs, so
/// no job can slip past it.
pub fn require_not_halted(db: &Connection, agent: Option<Handle>) -> Result<()> {
    match agent.map(|agent| agents::get(db, agent)).transpose()? {
        Some(None) => bail!(Refused, "not run: the job's agent has been deleted; use `yog run`"),
        Some(Some(agent)) if agent.halted => bail!(Refused, "not run: agent {} was stopped", agent.handle),
        _ => Ok(()),
    }
}

/// The unit that hosts a job.
pub fn service(cx: &Context, job: &Entry) -> Result<Service> {
    let agent = job.agent.map(|agent| find::by_handle(cx, agent)).transpose()?;
    let mut environment = match (&agent, &job.order.kind) {
        (Some(agent), _) => cx.environment_of(agent)?.unattended(),
        // A gate runs outside the sandbox, and the operator's PATH may lead into the project. Only its steps get that
        // PATH.
        (None, JobKind::Gate(_)) => conversation::environment(&cx.paths),
        (None, _) => {
            let kept = private::kept_environment(&cx.paths.job_file(job.handle, "environment"));
            kept.map_or_else(|| Environment::default().completed_by(process::environment()), Ok)?
        }
    };
    environment = environment.for_commands();
    environment.0.insert("YOG_JOB".into(), job.handle.to_string());
    let sandbox = agent.as_ref().map(|agent| {
        confines::for_job(cx, &confines::of_agent(cx, agent)?, cx.paths.tmp(agent.root), &mut environment)
    });
    let (sandbox, own_tmp) = sandbox.transpose()?.flatten().unzip();
    let limits = cx.config().limits;
    Ok(Service {
        name: job.run.unit.clone(),
        description: format!("yog job {}", job.handle),
        slices: agent
            .as_ref()
            .map_or_else(|| vec![names::TOP_SLICE.into()], |agent| names::slices(&agent.workspace, agent.root)),
        command: units::command(cx, &["host"]),
        exit_hook: units::command(cx, &["job-ended", job.handle.as_str(), &job.run.unit]),
        environment: units::environment(cx),
        limits: Some(limits.job()),
        time_limit: None,
        slice_limits: agent.map(|_| limits.tree()),
        stdio: Some(protocol::stdio(&cx.paths, job.handle, &Brief { order: job.order.clone(), environment, own_tmp })?),
        sandbox,
    })
}

/// A unit that is set up like a job's but is not registered as one, for trying the sandbox.
pub fn probe_service(cx: &Context, name: String, stdio: [std::os::fd::OwnedFd; 3], sandbox: Sandbox) -> Service {
    Service {
        name,
        description: "yog trying its sandbox".into(),
        slices: vec![names::TOP_SLICE.into()],
        command: units::command(cx, &["host"]),
        exit_hook: Vec::new(),
        environment: units::environment(cx),
        limits: None,
        time_limit: None,
        slice_limits: None,
        stdio: Some(stdio),
        sandbox: Some(sandbox),
    }
}
