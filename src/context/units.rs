//! What all of yog's transient units share: their command, their variables, and how one is started.

use std::time::Duration;

use super::{Context, Lock};
use crate::config::Shim;
use crate::config::process::boot_id;
use crate::conversation;
use crate::model::error::Result;
use crate::model::facts::Run;
use crate::model::time::Usec;
use crate::systemd::{Exit, Helper, Service, names};

/// The longest that a launcher can be between recording a run and systemd knowing its unit.
pub const LAUNCH_TIME: Duration = Duration::from_secs(20);

/// The command that runs yog in one of the roles that it has inside a unit.
pub fn command(cx: &Context, role_and_args: &[&str]) -> Vec<String> {
    let mut command = vec![cx.paths.shim(Shim::Unit).to_string_lossy().into_owned()];
    command.extend(role_and_args.iter().map(|&word| word.to_owned()));
    command
}

/// A service in yog's top slice with no limits, no sandbox and no exit hook. A caller sets those that it needs.
pub fn service(cx: &Context, name: String, description: String, role_and_args: &[&str]) -> Service {
    Service {
        name,
        description,
        slices: vec![names::TOP_SLICE.into()],
        command: command(cx, role_and_args),
        exit_hook: Vec::new(),
        environment: environment(cx),
        limits: None,
        time_limit: None,
        slice_limits: None,
        stdio: None,
        sandbox: None,
    }
}

pub fn helper(cx: &Context, name: String, description: String, role_and_args: &[&str]) -> Helper {
    Helper { name, description, command: command(cx, role_and_args), environment: environment(cx) }
}

/// The variables of every unit, as systemd takes them. Any unit's exit hook may have to launch a driver.
pub fn environment(cx: &Context) -> Vec<String> {
    conversation::environment(&cx.paths).0.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// Starts a transient unit. An error counts only if the unit is not running afterwards.
pub fn start(cx: &Context, service: &Service) -> Result<()> {
    let Err(cause) = cx.systemd.start(service) else { return Ok(()) };
    // The reply may be all that was lost.
    let runs_anyway = cx.systemd.unit_property(&service.name, "ActiveState").is_ok_and(|state| state == "active");
    if runs_anyway { Ok(()) } else { Err(cause) }
}

/// Calls `record_end` if a run's unit is gone and its exit hook never ran: after a reboot, or when its launcher was
/// killed. A run that is not `older_than` this may still be about to get its unit.
pub fn if_vanished(
    cx: &Context,
    run: &Run,
    older_than: Duration,
    record_end: impl FnOnce(&Exit) -> Result<()>,
) -> Result<()> {
    let is_old_enough = u128::from(Usec::now().0.abs_diff(run.started.0)) > older_than.as_micros();
    if (run.boot == boot_id() && !is_old_enough) || cx.systemd.exists(&run.unit)? {
        return Ok(());
    }
    let _run = cx.lock(Lock::Run(run.unit.clone()));
    let cause = "its unit ended without a record, as it does when the disk is full or a process is killed";
    record_end(&Exit::Unknown(cause.into()))
}
