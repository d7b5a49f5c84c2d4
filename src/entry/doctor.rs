//! `yog doctor`, which checks the installation. It does not start the service, and works without it.

use std::process::ExitCode;

use crate::bus::Client;
use crate::cli::{self, Out};
use crate::config::{Paths, Shim};
use crate::context::Context;
use crate::driver::program::trial;
use crate::model::error::Result;
use crate::model::health::{Check, Grade};
use crate::model::options::Paging;
use crate::systemd::names::SERVER;
use crate::verbs::manager::doctor;

const SEE_JOURNAL: &str = "`journalctl --user -u yog -n 20` says why; fix that, then run `yog install`";

pub fn run(cx: &Context, out: Out) -> ExitCode {
    let (service, from_server) = service(cx).unwrap_or_else(|cause| {
        (Check::failed("service", cause.message, "fix the failures below, then run `yog install`"), None)
    });
    // The server's own checks are preferred, because it has its own PATH and knows about its watches.
    let mut checks = Vec::from_iter([service].into_iter().chain(from_server.unwrap_or_else(|| doctor::checks(cx))));
    // Programs are on the PATH of the user's shell. Without systemd or git, their trials could only fail.
    if !checks.iter().any(|check| check.status == Grade::Failed && ["systemd", "git"].contains(&check.check.as_str())) {
        checks.extend(trial::checks(cx));
    }
    report(out, &checks)
}

pub fn report(out: Out, checks: &[Check]) -> ExitCode {
    out.result(&checks, |checks| cli::render_checks(checks));
    out.status(checks.iter().any(|check| check.status == Grade::Failed).into())
}

/// Checks that the service runs this binary. A unit from an earlier `yog install` hides that of a package, and goes on
/// running the earlier binary.
fn check_binary(cx: &Context) -> Check {
    match (cx.paths.shim(Shim::Unit).read_link(), Paths::binary()) {
        (Ok(served), Ok(own)) if served != own => Check::warning(
            "service",
            format!("it runs {}, and this is {}", served.display(), own.display()),
            "run `yog install` with the one that you want",
        ),
        _ => Check::ok("service", "it is running and answers"),
    }
}

/// Checks the service, and returns the server's own checks too if it answers.
fn service(cx: &Context) -> Result<(Check, Option<Vec<Check>>)> {
    let property = |name| cx.systemd.unit_property(SERVER, name);
    let check = match (property("LoadState")?.as_str(), property("ActiveState")?.as_str()) {
        (_, "active") => match Client::connect()?.manager().doctor(Paging::default()) {
            Ok(checks) => return Ok((check_binary(cx), Some(checks))),
            Err(_) => {
                Check::failed("service", "it is running but does not answer", "run `systemctl --user restart yog`")
            }
        },
        ("not-found", _) => Check::failed("service", "it is not installed", "run `yog install`"),
        ("loaded", "inactive") => {
            Check::warning("service", "it is stopped", "run `systemctl --user start yog`, or any yog command")
        }
        (load, active) => Check::failed("service", format!("it is {load} and {active}"), SEE_JOURNAL),
    };
    Ok((check, None))
}
