//! The roles in which systemd and litany run yog.

use std::process::ExitCode;

use clap::Parser;

use crate::config::{Paths, Shim, process};
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::provider::adapter;
use crate::store::agents;
use crate::store::ledger::Account;
use crate::systemd::cgroup::Cgroup;
use crate::systemd::{self, Exit};
use crate::verbs::{Context, exit, jobs, policy};
use crate::{driver, job};

/// How the person who started an agent reaches the network. Its model calls go the same way.
const NETWORK_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

#[derive(Parser)]
enum UnitCommand {
    Drive { agent: Handle, unit: String },
    DriverEnded { agent: Handle, unit: String },
    Host,
    JobEnded { job: Handle, unit: String },
}

#[derive(Parser)]
struct AdapterArguments {
    #[arg(long)]
    json: bool,
    #[arg(long)]
    provider: String,
}

pub fn run(cx: &Context, shim: Shim) -> Result<ExitCode> {
    match shim {
        Shim::Unit => match UnitCommand::parse() {
            UnitCommand::Drive { agent, unit } => driver::drive(cx, agent, &unit),
            UnitCommand::DriverEnded { agent, unit } => exit_hook(|exit| exit::driver_ended(cx, agent, &unit, exit)),
            UnitCommand::Host => job::host::run(),
            UnitCommand::JobEnded { job, unit } => {
                exit_hook(|exit| jobs::exit::job_ended(cx, job, &unit, exit, Cgroup::own()))
            }
        },
        Shim::Litany => driver::called_back(cx, litany::cmd::Cli::parse().command),
        Shim::Control if std::env::args().nth(1).is_some_and(|role| role == policy::parse::ROLE) => {
            policy::parse::serve().map(|()| ExitCode::SUCCESS)
        }
        Shim::Control => driver::control::run(cx).map(|()| ExitCode::SUCCESS),
        Shim::Balls => be_balls(&cx.paths),
        Shim::Adapter => call_model(cx, &AdapterArguments::parse().provider),
    }
}

fn be_balls(paths: &Paths) -> Result<ExitCode> {
    use crate::substrate::balls::{deliver, host};
    let args: Vec<String> = std::env::args().skip(1).collect();
    let status = match args.split_first().map(|(role, rest)| (role.as_str(), rest)) {
        Some((host::DELIVERY, rest)) => host::delivery_plugin(paths, rest),
        Some((host::TRACKER, rest)) => host::tracker_plugin(paths, rest),
        Some(("gate", _)) => {
            let delivery = serde_json::from_str(&process::variable(deliver::VARIABLE).unwrap_or_default());
            deliver::run(&delivery.doing("read what to deliver")?)?.map_or(0, |setback| setback as i32)
        }
        _ => host::call(paths)?,
    };
    Ok((status as u8).into())
}

fn exit_hook(record: impl FnOnce(&Exit) -> Result<()>) -> Result<ExitCode> {
    systemd::allow_exit_hook_time();
    // A job's hook has the host's socket for its standard error.
    if let Ok(null) = std::fs::File::options().write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stderr(null);
    }
    let _ = systemd::journal::install_logger();
    record(&Exit::of_this_unit())
        .map(|()| ExitCode::SUCCESS)
        .inspect_err(|cause| log::error!("The end of a unit is not fully recorded: {cause}"))
}

fn call_model(cx: &Context, provider: &str) -> Result<ExitCode> {
    let agent = process::agent().map(|handle| cx.db.read(|db| agents::get(db, handle))).transpose()?.flatten();
    let environment = agent.as_ref().map(|agent| cx.db.read(|db| agents::environment(db, agent.root))).transpose()?;
    for (name, value) in environment.flatten().unwrap_or_default().0 {
        if NETWORK_VARIABLES.contains(&name.to_ascii_uppercase().as_str()) {
            // SAFETY: there is no other thread yet.
            unsafe { std::env::set_var(name, value) };
        }
    }
    let park =
        |call: Account<'_>, why: &str| agent.as_ref().map_or(Ok(()), |agent| policy::spend::park(cx, agent, call, why));
    adapter::run(&cx.paths, &cx.db, agent.as_ref(), provider, park).map(Into::into).doing("answer litany")
}
