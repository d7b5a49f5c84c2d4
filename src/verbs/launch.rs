//! Gives an agent a driver, in a unit of its own.

use std::time::Duration;

use super::{Context, exit, find};
use crate::config::Shim;
use crate::config::process::{AGENT_VARIABLE, boot_id};
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::facts::{Registration, Run};
use crate::model::handle::Handle;
use crate::model::time::Usec;
use crate::store::runs::{self, Begun, Wake};
use crate::store::{Connection, mail};
use crate::substrate::litany::{Workspace, host, inbox};
use crate::systemd::{Exit, Service, names};

/// The longest that a launcher can be between recording a run and systemd knowing its unit.
pub const LAUNCH_TIME: Duration = Duration::from_secs(20);

/// Sees to it that the agent is driven, and says whether it will be. It will not under a stop mark.
pub fn wake(cx: &Context, agent: &Registration, wake: Wake) -> Result<bool> {
    match cx.db.write(|db| begin(cx, db, agent, wake))? {
        Some(Begun::New(run)) => start_unit(cx, agent, &run)?,
        Some(Begun::Deferred(run)) => settle_if_vanished(cx, agent.handle, &run, LAUNCH_TIME)?,
        Some(Begun::Halted) | None => return Ok(false),
    }
    Ok(true)
}

/// Records a run, unless it would be for mail and none waits.
pub(super) fn begin(cx: &Context, db: &Connection, agent: &Registration, wake: Wake) -> Result<Option<Begun>> {
    let due = match (wake, &agent.id) {
        (Wake::Anyway, _) => true,
        (Wake::ForMail, Some(id)) => inbox::waiting(&Workspace::named(&cx.paths, &agent.workspace), id).is_some(),
        (Wake::ForMail, None) => !mail::unsettled(db, agent.handle)?.is_empty(),
    };
    due.then(|| runs::begin(db, agent.handle, wake)).transpose()
}

/// Starts the unit of a recorded run. If that fails, the run's end is recorded with the cause.
pub(super) fn start_unit(cx: &Context, agent: &Registration, run: &Run) -> Result<()> {
    let shim = cx.paths.shim(Shim::Unit).to_string_lossy().into_owned();
    let command = |role: &str| vec![shim.clone(), role.to_owned(), agent.handle.to_string(), run.unit.clone()];
    let service = Service {
        name: run.unit.clone(),
        description: format!("yog agent {}", agent.handle),
        slices: names::slices(&agent.workspace, agent.root),
        command: command("drive"),
        exit_hook: command("driver-ended"),
        environment: unit_environment(cx).chain([format!("{AGENT_VARIABLE}={}", agent.handle)]).collect(),
        limits: None,
        time_limit: None,
        slice_limits: Some(cx.config().limits.tree()),
        stdio: None,
        sandbox: None,
    };
    start_service(cx, &service).or_else(|cause| {
        exit::driver_ended(cx, agent.handle, &run.unit, &Exit::Unknown(cause.message.clone()))?;
        Err(cause)
    })
}

/// What yog's own processes in a unit need. Any exit hook may launch a driver.
pub(super) fn own_environment(cx: &Context) -> Environment {
    let variables = host::environment(&cx.paths).into_iter();
    Environment(variables.map(|(name, value)| (name, value.display().to_string())).collect())
}

/// The same variables as systemd takes them.
pub(super) fn unit_environment(cx: &Context) -> impl Iterator<Item = String> {
    own_environment(cx).0.into_iter().map(|(name, value)| format!("{name}={value}"))
}

pub(super) fn start_service(cx: &Context, service: &Service) -> Result<()> {
    // The reply may be all that was lost.
    let runs_anyway = || cx.systemd.unit_property(&service.name, "ActiveState").is_ok_and(|state| state == "active");
    cx.systemd.start(service).or_else(|cause| if runs_anyway() { Ok(()) } else { Err(cause) })
}

/// Records the end of a run whose exit hook never ran: after a reboot, or when its launcher was killed.
pub fn settle_if_vanished(cx: &Context, agent: Handle, run: &Run, older_than: Duration) -> Result<()> {
    if_vanished(cx, run, older_than, |exit| exit::driver_ended(cx, agent, &run.unit, exit))
}

pub(super) fn if_vanished(
    cx: &Context,
    run: &Run,
    older_than: Duration,
    ended: impl FnOnce(&Exit) -> Result<()>,
) -> Result<()> {
    let old_enough = Usec::now().0.abs_diff(run.started.0) as u128 > older_than.as_micros();
    if (run.boot != boot_id() || old_enough) && !cx.systemd.exists(&run.unit)? {
        let _one_row = cx.exclusive("run", &run.unit);
        let cause = "its unit ended without a record, as it does when the disk is full or a process is killed";
        return ended(&Exit::Unknown(cause.into()));
    }
    Ok(())
}

/// Whether `unit` is the agent's driver and may go ahead. A stop can come between a launch and the driver's start.
pub fn admitted(cx: &Context, agent: Handle, unit: &str) -> Result<Option<Registration>> {
    let agent = find::by_handle(cx, agent)?;
    Ok((!agent.halted && agent.run.as_ref().is_some_and(|run| run.unit == unit)).then_some(agent))
}
