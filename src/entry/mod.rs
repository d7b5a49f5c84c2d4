//! Picks the process's role, from the name it was run by and then from its arguments.

mod doctor;
mod install;
mod login;
mod serve;
mod shims;
mod substrates;
mod web;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::bus::Client;
use crate::cli::{self, Globals, Out};
use crate::config::{Paths, Shim, process};
use crate::context::Context;
use crate::model::error::{Doing, Result, bail};
use crate::model::name::EngineName;
use crate::store::Durability;
use crate::{desktop, server};

const AFTER_HELP: &str = "\
AGENT is a handle such as K7M2QX, a unique name or a litany id. A text argument of - is read from standard input.

Exit status: 0 done, 1 refused or failed, 2 usage, 3 needs the operator, 124 timed out or still running.";

/// The service manager for coding agents
#[derive(Parser)]
#[command(name = "yog", version, after_help = AFTER_HELP, max_term_width = cli::help::WIDTH)]
struct Arguments {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Verb(Box<cli::Command>),
    /// Talk with an agent: start one, or join one
    ///
    /// Leaving only detaches. Type /help there for the commands and the keys.
    Chat(Box<cli::Chat>),
    /// Watch and steer everything in one screen
    Top {
        agent: Option<String>,
        /// Start new agents in DIR
        #[arg(short = 'C', long, value_name = "DIR", default_value = ".", hide_default_value = true)]
        directory: PathBuf,
    },
    /// List the programs that can conduct agents, and sign in to one
    #[command(subcommand)]
    Engine(EngineCommand),
    /// Give agents the tools of your MCP servers; with no command, serve the verbs to another assistant
    ///
    /// It serves them over MCP, on standard input and output.
    #[command(args_conflicts_with_subcommands = true)]
    Mcp {
        #[command(subcommand)]
        command: Option<cli::McpCommand>,
        /// Also serve the verbs that loosen policy or delete data
        #[arg(long)]
        allow_unsafe: bool,
    },
    /// With --host, bring that machine's notifications and their buttons to this desktop
    Notify,
    /// Set up the user service for this binary, and start it
    Install,
    /// Remove the user service, and keep all data
    Uninstall,
    /// Check the machine and yog's data, with a remedy for each failure
    Doctor,
    /// Be the service; systemd runs this
    Serve,
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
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

#[derive(Subcommand)]
enum EngineCommand {
    /// List the engines, with who pays for each and how to install one that is missing
    List(cli::Project),
    /// Sign in to your subscription with the program's own command; its new agents then use that
    ///
    /// The login stays in a folder that no agent's command can read. To use a key for one agent all the same, start it
    /// with --model PROVIDER/MODEL.
    Login {
        /// An engine's name, such as claude
        engine: EngineName,
    },
    /// Sign out, so that the engine's new agents use a key again
    Logout {
        /// An engine's name, such as claude
        engine: EngineName,
    },
}

/// Runs yog as its command line says.
pub fn main() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let shim = Shim::ALL.into_iter().find(|shim| Path::new(&program).ends_with(shim.file_name()));
    match shim {
        // The error is printed bare, because the shim's caller quotes it in an error of its own.
        Some(shim) => context().and_then(|cx| shims::run(&cx, shim)).unwrap_or_else(|cause| {
            eprintln!("{cause}");
            ExitCode::FAILURE
        }),
        None => run(arguments()).unwrap_or_else(|cause| cli::fail(&cause)),
    }
}

fn command() -> clap::Command {
    cli::help::grouped(Arguments::command().mut_subcommands(cli::explain_arguments))
}

fn arguments() -> Arguments {
    clap_complete::CompleteEnv::with_factory(|| cli::offer_candidates(command()))
        .var("YOG_COMPLETE")
        .completer("yog")
        .complete();
    let matches = cli::allow_dashes(command()).try_get_matches().unwrap_or_else(|wrong| {
        // An unknown flag was taken for the text, so the error is about the word after it. Read strictly, the line
        // names the flag.
        if wrong.kind() == ErrorKind::UnknownArgument
            && let Err(strict) = command().try_get_matches()
            && strict.kind() == ErrorKind::UnknownArgument
            && cli::names_flag(&strict)
        {
            strict.exit()
        }
        wrong.exit()
    });
    Arguments::from_arg_matches(&matches).unwrap_or_else(|wrong| wrong.exit())
}

fn run(Arguments { mut globals, command }: Arguments) -> Result<ExitCode> {
    globals.term = process::variable("TERM");
    let out = Out::new(&globals);
    let client = || Client::connect_to(globals.host.clone());
    match command {
        Command::Verb(verb) if verb.is_for_prompt() => {
            // A prompt is no place for an error, and no agent has a context that is not valid.
            let context = process::environment().context();
            let kept = server::prompt::read(&Paths::from_environment()?).filter(|_| context.is_ok());
            Ok(cli::print_prompt(out, kept, context.ok().flatten().as_ref()))
        }
        Command::Verb(verb) => verb.run(&globals.connect()?, out),
        Command::Chat(chat) => chat.run(&globals.connect()?, out, Paths::from_environment()?.chat_history()),
        Command::Top { agent, directory } => {
            crate::tui::run(&client()?, agent.as_deref(), &directory).map(|()| ExitCode::SUCCESS)
        }
        Command::Engine(EngineCommand::List(project)) => cli::list_engines(&globals.connect()?, out, &project),
        Command::Mcp { command: Some(command), .. } => command.run(&globals.connect()?, out),
        Command::Mcp { allow_unsafe, .. } => crate::mcp::serve(&client()?, allow_unsafe).map(|()| ExitCode::SUCCESS),
        Command::Notify if globals.host.is_none() => {
            bail!(
                InvalidArgs,
                "the service sends this machine's notifications itself; for another's, run `yog --host USER@HOST notify`"
            )
        }
        Command::Notify => {
            let search_path = process::search_path();
            let binary = Paths::binary()?;
            let here = desktop::Desktop { variable: &process::variable, search_path, binary };
            desktop::relay(&client()?, &here).map(|()| ExitCode::SUCCESS)
        }
        Command::Doctor if globals.host.is_some() => {
            Ok(doctor::report(out, &client()?.manager().doctor(Default::default())?))
        }
        _ if let Some(host) = &globals.host => {
            bail!(InvalidArgs, "this works only on the machine that it runs on; log in to {host} and run it there")
        }
        Command::Manual { folder } => clap_mangen::generate_to(self::command(), folder)
            .map(|()| ExitCode::SUCCESS)
            .doing("write the manual pages"),
        Command::Engine(EngineCommand::Login { engine }) => login::sign_in(&context()?, out, &engine),
        Command::Engine(EngineCommand::Logout { engine }) => login::sign_out(&context()?, out, &engine),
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
