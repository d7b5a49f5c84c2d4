//! The command line: a subcommand for each verb, each a client of the bus.

mod agents;
mod attach;
mod bar;
mod chat;
mod compact;
mod complete;
mod engines;
mod export;
mod fleet;
mod follow;
pub mod help;
mod input;
mod jobs;
mod manager;
mod out;
mod pager;
mod policy;
mod providers;
mod reading;
mod render;
mod report;
mod search;
mod several;
mod spool;
mod start;
mod status_line;
mod table;
mod tasks;
mod wait;
mod web;
mod work;
mod workspaces;

use std::process::ExitCode;

use clap::{Args, Subcommand};

use crate::bus::{Client, Host};
use crate::model::error::Result;
use crate::model::text::inert;
pub use bar::prompt as print_prompt;
pub use chat::Chat;
pub use complete::offer_candidates;
pub use engines::{McpCommand, list as list_engines};
pub use input::Project;
pub use out::{Out, fail, lines};
pub use render::checks as render_checks;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Print the record, or an array of records, as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Repeating an action with the same ID returns its first result and does nothing twice
    #[arg(long, global = true, value_name = "ID")]
    request_id: Option<String>,

    /// Use that user's yog on another machine, through ssh
    #[arg(short = 'H', long, global = true, value_name = "USER@HOST")]
    pub host: Option<Host>,
    /// The value of `TERM`.
    #[arg(skip)]
    pub term: Option<String>,
}

impl Globals {
    pub fn connect(&self) -> Result<Client> {
        let show_progress = |what: &str| eprintln!("yog: {}", inert(what));
        Ok(Client::connect_to(self.host.clone())?.with_id(self.request_id.clone()).with_progress(show_progress))
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Start an agent in the current directory
    Start(start::Start),
    /// Watch an agent's text and tool calls as they happen, until it is at rest
    ///
    /// Ctrl-C only detaches. The exit status is that of `yog wait`. With --json, each piece is one line.
    Follow(follow::Follow),
    #[command(flatten)]
    Reading(reading::Command),
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Work(work::Command),
    /// Start a new agent that goes on from another's conversation
    Fork(start::Fork),
    /// Have an agent's older steps summarised, to make room in its model's window
    ///
    /// yog does this by itself when the window is full. The transcript stays whole.
    Compact(compact::Compact),
    /// Wait until agents are at rest, with their children and jobs, or until jobs end
    ///
    /// The exit status is 0 if it finished, 1 if it stopped, 3 if it needs you, and 124 if the time ran out. For
    /// several, it is the highest of theirs.
    Wait(wait::Wait),
    /// Show what was delivered, what failed, what waits for you, what was refused, and the cost
    Report(report::Report),
    /// Open the web view in a browser, and print its address and a code to sign in with
    ///
    /// It listens on loopback only, and stays on until --off. Whoever is signed in can do what you can.
    Web(web::Web),
    /// Search goals, transcripts, notes and tasks
    ///
    /// A whole match has every word in one passage. If there is none, matches that lack a word or spell it otherwise
    /// are listed, and marked partial. "Two words" in quotes is a phrase, and pars* is any word that starts so.
    Search(search::Search),
    /// Have search find texts by their meaning too; with no command, say how that stands
    Meaning(search::Meaning),
    /// Create, import, review and close the tasks of a project
    Task(tasks::Command),
    /// Show a project's tasks, with their agents and costs
    Board(fleet::Board),
    /// Have agents work through a project's tasks
    Fleet(fleet::Command),
    #[command(flatten)]
    Jobs(jobs::Command),
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Manager(manager::Command),
    /// Write every op, model call and job to a file, for other tools to query
    Export(export::Export),
    #[command(flatten)]
    Providers(providers::Command),
    #[command(flatten)]
    Workspaces(workspaces::Command),
}

impl Command {
    /// Whether this is `yog status --prompt`, which must not even connect to the bus.
    pub fn is_for_prompt(&self) -> bool {
        matches!(self, Self::Manager(manager::Command::Status { prompt: true, .. }))
    }

    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        match self {
            Self::Start(start) => start.run(client, out),
            Self::Agents(command) => command.run(client, out),
            Self::Work(command) => command.run(client, out),
            Self::Fork(fork) => fork.run(client, out),
            Self::Compact(compact) => compact.run(client, out),
            Self::Follow(follow) => follow.run(client, out),
            Self::Reading(command) => command.run(client, out),
            Self::Workspaces(command) => command.run(client, out),
            Self::Jobs(command) => command.run(client, out),
            Self::Policy(command) => command.run(client, out),
            Self::Report(report) => report.run(client, out),
            Self::Web(web) => web.run(client, out),
            Self::Search(search) => search.run(client, out),
            Self::Meaning(meaning) => meaning.run(client, out),
            Self::Task(command) => command.run(client, out),
            Self::Board(board) => board.run(client, out),
            Self::Fleet(command) => command.run(client, out),
            Self::Export(export) => export.run(client, out),
            Self::Wait(wait) => wait.run(client, out),
            Self::Manager(command) => command.run(client, out),
            Self::Providers(command) => command.run(client, out),
        }
    }
}

/// Gives the arguments that many subcommands share their help, in this one place.
pub fn explain_arguments(command: clap::Command) -> clap::Command {
    let explain = |argument: clap::Arg| {
        let help = match argument.get_id().as_str() {
            _ if argument.get_help().is_some() => return argument,
            "agent" => "An agent's handle, name or litany id",
            "job" => "A job's handle",
            "task" => "A task's id, such as bl-1a2b, or its handle",
            "handle" => "Six characters, such as K7M2QX",
            "text" | "reason" => "The text, or - for standard input",
            "command" => "A line for bash, or a program and its arguments",
            "provider" => "A provider's name, as `yog provider list` shows it",
            "model" => "A model's id, as its provider lists it",
            "config" => "A config's name, as `yog workspace list` shows it",
            "op" => "The id of a row, as `yog ops` shows it",
            "input" | "output" => "Dollars per million such tokens",
            _ => return argument,
        };
        argument.help(help)
    };
    command.mut_args(explain).mut_subcommands(explain_arguments)
}

/// Lets text begin with a dash, as a list does.
pub fn allow_dashes(command: clap::Command) -> clap::Command {
    let is_one_text = |argument: &clap::Arg| {
        let takes_one = matches!(argument.get_action(), clap::ArgAction::Set);
        argument.is_positional()
            && takes_one
            && ["goal", "title", "text", "reason", "pattern", "focus"].contains(&argument.get_id().as_str())
    };
    let allow = |argument: clap::Arg| {
        if is_one_text(&argument) {
            argument.allow_hyphen_values(true).value_parser(input::not_a_flag)
        } else {
            argument
        }
    };
    command.mut_args(allow).mut_subcommands(allow_dashes)
}

/// Whether a usage error is about a word that is typed as a flag, and not about text that begins with a dash.
pub fn names_flag(wrong: &clap::Error) -> bool {
    let word = wrong.get(clap::error::ContextKind::InvalidArg).map(ToString::to_string);
    word.is_some_and(|word| input::not_a_flag(&word).is_err())
}
