//! The roles in which systemd and litany run yog.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::config::{Paths, Shim, process};
use crate::context::Context;
use crate::driver::{self, adapter};
use crate::lifecycle::{self, drivers, outage};
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::time::Usec;
use crate::store::agents;
use crate::substrate::embedding::fetch::Source;
use crate::systemd::cgroup::Cgroup;
use crate::systemd::{self, Exit};
use crate::verbs::manager::meaning;
use crate::verbs::policy;
use crate::work::{confined, gate};
use crate::{job, tools};

#[derive(Parser)]
enum UnitCommand {
    Drive { agent: Handle, unit: String },
    DriverEnded { agent: Handle, unit: String },
    Embed,
    FetchModel { source: Source, folder: PathBuf },
    Gate { job: Handle },
    Host,
    Mcp,
    Notify,
    Pack,
    Program,
    Relay,
    Step,
    JobEnded { job: Handle, unit: String },
    Tool { name: String, page_bytes: usize },
    Wake { agent: Handle, at: i64 },
}

#[derive(Parser)]
struct AdapterArguments {
    #[arg(long)]
    json: bool,
    #[arg(long, required_unless_present = "compact")]
    provider: Option<String>,
    #[arg(long, conflicts_with = "provider")]
    compact: bool,
}

pub fn run(cx: &Context, shim: Shim) -> Result<ExitCode> {
    match shim {
        Shim::Unit => match UnitCommand::parse() {
            UnitCommand::Drive { agent, unit } => driver::drive(cx, agent, &unit),
            UnitCommand::DriverEnded { agent, unit } => exit_hook(|exit| drivers::driver_ended(cx, agent, &unit, exit)),
            UnitCommand::Embed => lifecycle::embedding::run(cx),
            UnitCommand::FetchModel { source, folder } => {
                meaning::serve_fetch(&source, &folder).map(|()| ExitCode::SUCCESS)
            }
            UnitCommand::Gate { job } => gate::run(cx, job),
            UnitCommand::Step => confined::serve(),
            UnitCommand::Mcp => job::mcp::host::run(),
            UnitCommand::Notify => lifecycle::notify::run(cx),
            UnitCommand::Pack => lifecycle::storage::run(cx),
            UnitCommand::Program => job::program::host(),
            UnitCommand::Relay => driver::program::relay(),
            UnitCommand::Host => job::host::run(),
            UnitCommand::JobEnded { job, unit } => {
                exit_hook(|exit| lifecycle::jobs::job_ended(cx, job, &unit, exit, Cgroup::own()))
            }
            UnitCommand::Tool { name, page_bytes } => tools::serve_confined(&name, page_bytes),
            UnitCommand::Wake { agent, at } => {
                let _ = systemd::journal::install_logger();
                outage::wake(cx, agent, Usec(at)).map(|()| ExitCode::SUCCESS)
            }
        },
        Shim::Litany => driver::called_back(cx, litany::cmd::Cli::parse().command),
        Shim::Control if std::env::args().nth(1).is_some_and(|role| role == policy::parse::ROLE) => {
            policy::parse::serve().map(|()| ExitCode::SUCCESS)
        }
        Shim::Control => driver::control::run(cx).map(|()| ExitCode::SUCCESS),
        Shim::Web => super::web::run(&cx.paths),
        Shim::Balls => run_balls(&cx.paths),
        Shim::Adapter => call_model(cx, AdapterArguments::parse().provider.as_deref()),
    }
}

fn run_balls(paths: &Paths) -> Result<ExitCode> {
    use crate::substrate::balls::host;
    let args: Vec<String> = std::env::args().skip(1).collect();
    let status = match args.split_first().map(|(role, rest)| (role.as_str(), rest)) {
        Some((host::DELIVERY, rest)) => host::delivery_plugin(paths, rest),
        Some((host::TRACKER, rest)) => host::tracker_plugin(paths, rest),
        _ => host::call(paths)?,
    };
    Ok((status as u8).into())
}

fn exit_hook(record: impl FnOnce(&Exit) -> Result<()>) -> Result<ExitCode> {
    systemd::allow_exit_hook_time();
    // The standard error of a job's exit hook is the host's socket, which must not get this process's messages.
    if let Ok(null) = std::fs::File::options().write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stderr(null);
    }
    let _ = systemd::journal::install_logger();
    record(&Exit::of_this_unit())
        .map(|()| ExitCode::SUCCESS)
        .inspect_err(|cause| log::error!("The end of a unit is not fully recorded: {cause}"))
}

/// Makes one model call for litany. Without a provider, it makes the summary that the operator asked for.
fn call_model(cx: &Context, provider: Option<&str>) -> Result<ExitCode> {
    let agent = process::agent().map(|handle| cx.db.read(|db| agents::get(db, handle))).transpose()?.flatten();
    if let Some(agent) = &agent {
        // SAFETY: there is no other thread yet.
        unsafe { driver::use_agents_network(cx, agent) }?;
    }
    match (provider, &agent) {
        (Some(provider), _) => adapter::run(cx, agent.as_ref(), provider).map(Into::into).doing("answer litany"),
        (None, Some(agent)) => adapter::compact(cx, agent).map(|()| ExitCode::SUCCESS),
        (None, None) => Ok(ExitCode::SUCCESS),
    }
}
