//! A new job: what it is to run, its entry in the register, and the unit that hosts it.

use std::path::PathBuf;

use super::confines;
use super::protocol::{self, Brief};
use super::sandbox::{self, Walls, Work};
use crate::config::process;
use crate::context::{Context, units};
use crate::conversation;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::job::{Entry, JobKind, Order, ScreenSize};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::policy::Confinement;
use crate::registry::find;
use crate::store::{Connection, agents, jobs, private};
use crate::systemd::{Service, names};

pub fn order(cx: &Context, command: &str, directory: PathBuf, terminal: Option<ScreenSize>) -> Result<Order> {
    require_text("command", command, TEXT_BYTES)?;
    if command.contains('\0') {
        bail!(
            InvalidArgs,
            "the command has a NUL, which no shell can take; write it as an escape, such as printf '\\0'"
        );
    }
    Ok(Order { terminal, ..Order::new(command, directory, cx.config().jobs.capture.0) })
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
    let mut environment = environment(cx, job, agent.as_ref())?.for_commands();
    environment.0.insert("YOG_JOB".into(), job.handle.to_string());
    let (walls, guards) = match &agent {
        Some(agent) => {
            let confines = confines::of_agent(cx, agent)?;
            // Another job of the tree may still be running, and so not have been tidied up after.
            sandbox::restore_links(&confines);
            let walls = match job.order.confinement {
                Confinement::Unconfined => Walls::default(),
                Confinement::AsConfigured => {
                    confines::walls(cx, &confines, Work::Untrusted, cx.paths.tmp(agent.root), &mut environment)?
                }
            };
            (walls, confines::guards(cx, &confines))
        }
        None => (Walls::default(), confines::guards_in(cx, Some(&job.order.directory))),
    };
    let brief = Brief { order: job.order.clone(), environment, enclosure: walls.host };
    Ok(Service {
        slices: agent
            .as_ref()
            .map_or_else(|| vec![names::TOP_SLICE.into()], |agent| names::slices(&agent.workspace, agent.root)),
        exit_hook: units::command(cx, &["job-ended", job.handle.as_str(), &job.run.unit]),
        limits: Some(guards.limits.job()),
        slice_limits: agent.map(|_| guards.limits.tree()),
        stdio: Some(protocol::stdio(&cx.paths, job.handle, &brief)?),
        sandbox: walls.unit,
        ..units::service(cx, job.run.unit.clone(), format!("yog job {}", job.handle), &["host"])
    })
}

fn environment(cx: &Context, job: &Entry, agent: Option<&Registration>) -> Result<Environment> {
    match (agent, &job.order.kind) {
        (Some(agent), _) if job.order.confinement == Confinement::Unconfined => {
            let lent = private::take_environment(&cx.paths.lent_environment(agent.handle));
            Ok(lent.unwrap_or_default().completed_by(cx.systemd.environment()?)?.without_editor())
        }
        (Some(agent), _) => Ok(cx.environment_of(agent)?.unattended()),
        // A gate runs outside the sandbox, and the operator's PATH may lead into the project. Only its steps get that
        // PATH.
        (None, JobKind::Gate(_)) => Ok(conversation::environment(&cx.paths)),
        (None, _) => {
            let kept = private::kept_environment(&cx.paths.job_file(job.handle, "environment"));
            kept.map_or_else(|| Environment::default().completed_by(process::environment()), Ok)
        }
    }
}
