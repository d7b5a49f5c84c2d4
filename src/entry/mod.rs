//! Picks the process's role, from the name it was run by and then from its arguments.

mod doctor;
mod install;
mod serve;
mod shims;
mod substrates;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cli::{self, Globals, Out};
use crate::config::{Paths, Shim};
use crate::model::error::Result;
use crate::store::Durability;
use crate::verbs::Context;

const AFTER_HELP: &str = "\
AGENT is a handle such as K7M2QX, a unique name or a litany id. A text argument of - is read from standard input.

Exit status: 0 done, 1 refused or failed, 2 usage, 3 needs the operator, 124 timed out or still running.";

/// The service manager for coding agents
#[derive(Parser)]
#[command(name = "yog", version, after_help = AFTER_HELP, max_term_width = 110)]
struct Arguments {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Verb(cli::Command),
    /// Set up the user service for this binary, and start it
    Install,
    /// Remove the user service, and keep all data
    Uninstall,
    /// Check the machine and yog's data, with a remedy for each failure
    Doctor,
    /// Be the service; systemd runs this
    Serve,
    /// Run the linked litany on yog's data
    #[command(disable_help_flag = true)]
    Litany {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run the linked balls, on the same tasks as yog and your own bl
    #[command(disable_help_flag = true)]
    Bl {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run the linked brazen with yog's providers and keys
    #[command(disable_help_flag = true)]
    Bz {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
}

/// Runs yog as its command line says.
pub fn main() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let shim = Shim::ALL.into_iter().find(|shim| Path::new(&program).ends_with(shim.file_name()));
    match shim {
        // Whoever runs a shim quotes this in an error of their own.
        Some(shim) => context().and_then(|cx| shims::run(&cx, shim)).unwrap_or_else(|cause| {
            eprintln!("{cause}");
            ExitCode::FAILURE
        }),
        None => run(arguments()).unwrap_or_else(|cause| cli::fail(&cause)),
    }
}

fn arguments() -> Arguments {
    let matches = Arguments::command().mut_subcommands(cli::explain_arguments).get_matches();
    Arguments::from_arg_matches(&matches).unwrap_or_else(|wrong| wrong.exit())
}

fn run(Arguments { globals, command }: Arguments) -> Result<ExitCode> {
    let out = Out::new(&globals);
    match command {
        Command::Verb(verb) => cli::run(globals, verb),
        Command::Install => install::install(&context()?, out),
        Command::Uninstall => install::uninstall(&context()?, out),
        Command::Doctor => Ok(doctor::run(&context()?, out)),
        Command::Serve => Ok(serve::run()),
        Command::Litany { args } => substrates::litany(&context()?, args),
        Command::Bl { args } => substrates::bl(&context()?, &args),
        Command::Bz { args } => substrates::bz(&context()?, args),
    }
}

fn context() -> Result<Context> {
    Ok(Context::new(Paths::from_environment()?, Durability::Ordered))
}
