//! The chat's commands. Most are yog's own subcommands, with the agent filled in.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, FromArgMatches, Parser};

use super::scene::Shared;
use super::session::{Order, Session};
use crate::bus::Client;
use crate::cli::out::{ACCENT, DIM, Out, fail, lines, print};
use crate::cli::table::{align, cell, styled};
use crate::cli::{self, Command};
use crate::model::error::{Result, bail, error};
use crate::model::files::expand_home;
use crate::model::handle::Handle;
use crate::model::limits::MOST_ATTACHMENTS;

/// Each command, with its arguments and what it does.
const COMMANDS: [(&str, &str, &str); 10] = [
    ("diff", "[--stat] [--turn]", "Show what it has changed"),
    ("undo", "[--to TURN]", "Take back the changes of its last turn"),
    ("merge", "[--pr]", "Run the gate on its worktree, and deliver that"),
    ("compact", "[FOCUS]", "Have its older steps summarised"),
    ("model", "[MODEL]", "Show its model, or switch to another"),
    ("attach", "[FILE...]", "Send files with your next message; with none, drop them"),
    ("budget", "USD|off", "Change its budget"),
    ("nudge", "", "Let it go on after a stop"),
    ("help", "", "Show the commands and the keys"),
    ("quit", "", "Leave; the agent goes on"),
];

const KEYS: [(&str, &str); 6] = [
    ("Enter", "Send; during a turn, it reads the message after its current step"),
    ("Alt-Enter, Ctrl-J", "Begin a new line"),
    ("Esc", "Interrupt it, or have it read a queued message now"),
    ("Up, Ctrl-R", "Go through or search what you have typed before"),
    ("Ctrl-C", "Drop the line; on an empty one, leave"),
    ("Ctrl-D", "Leave"),
];

#[derive(Parser)]
#[command(name = "yog")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// Splits a command's name from the rest. A line that begins with a path, or with a blank, is a message.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    name.chars().all(|c| c.is_ascii_alphabetic()).then_some((name, rest.trim()))
}

/// Returns what to show in place of the status while a command is typed.
pub fn hint(line: &str) -> Option<String> {
    let (typed, _) = split(line)?;
    match &Vec::from_iter(COMMANDS.iter().filter(|(name, ..)| name.starts_with(typed)))[..] {
        [] => None,
        [(name, arguments, about)] => Some(format!("/{name} {arguments}  {about}")),
        several => Some(Vec::from_iter(several.iter().map(|(name, ..)| format!("/{name}"))).join(" ")),
    }
}

/// Runs a command, and prints its result or its error. It breaks if the operator wants to leave.
pub fn run(client: &Client, out: Out, scene: &Shared, session: &Session, name: &str, rest: &str) -> ControlFlow<()> {
    let (agent, model) = {
        let scene = scene.lock();
        let agent = scene.agent.as_ref();
        (agent.map(|agent| agent.handle), agent.map_or(scene.model.clone(), |agent| agent.model.clone()))
    };
    let words = || shlex::split(rest).ok_or_else(|| error!(InvalidArgs, "a quote is not closed"));
    let name = name.to_ascii_lowercase();
    let done = match (name.as_str(), agent) {
        ("quit" | "exit", _) => return ControlFlow::Break(()),
        ("help" | "", _) => {
            print(&help());
            Ok(())
        }
        ("attach", _) => words().and_then(|files| attach(client, scene, &files)),
        ("model", _) if rest.is_empty() => {
            print(&lines([model.as_deref().unwrap_or("The usual model; `yog models` lists it")]));
            Ok(())
        }
        ("model", None) => {
            scene.lock().model = Some(rest.to_owned());
            Ok(())
        }
        ("model", Some(agent)) => subcommand(client, out, "switch", agent, vec![rest.to_owned()]),
        _ if COMMANDS.iter().all(|(known, ..)| *known != name) => Err(error!(
            InvalidArgs,
            "there is no command /{name}; /help lists them. To send it as text, begin with a blank"
        )),
        (_, None) => Err(error!(Refused, "there is no agent yet; your first message starts one")),
        // The focus is one argument, and needs no quotes.
        ("compact", Some(agent)) if !rest.is_empty() => subcommand(client, out, &name, agent, vec![rest.to_owned()]),
        (_, Some(agent)) => words().and_then(|words| subcommand(client, out, &name, agent, words)),
    };
    if let Err(cause) = done {
        fail(&cause);
    }
    session.order(Order::Refresh);
    ControlFlow::Continue(())
}

fn subcommand(client: &Client, out: Out, name: &str, agent: Handle, words: Vec<String>) -> Result<()> {
    let line = ["yog", name, agent.as_str()].map(String::from).into_iter().chain(words);
    let matches = cli::allow_dashes(cli::explain_arguments(Arguments::command())).try_get_matches_from(line);
    match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(Arguments { command }) => command.run(client, out).map(drop),
        Err(usage) => {
            print(&usage.render().ansi().to_string());
            Ok(())
        }
    }
}

fn attach(client: &Client, scene: &Shared, files: &[String]) -> Result<()> {
    let mut all = if files.is_empty() { Vec::new() } else { scene.lock().attachments.clone() };
    for file in files {
        let path = client.path(&at_home(client, file))?;
        if client.host().is_none() && !path.is_file() {
            bail!(NotFound, "there is no file {}; put a name that has blanks in quotes", path.display());
        }
        all.push(path);
    }
    if all.len() > MOST_ATTACHMENTS {
        bail!(LimitExceeded, "one message takes at most {MOST_ATTACHMENTS} files");
    }
    scene.lock().attachments = all;
    Ok(())
}

/// Expands `~`, as a shell would have. On another machine, the client does.
fn at_home(client: &Client, file: &str) -> PathBuf {
    match std::env::home_dir() {
        Some(home) if client.host().is_none() => expand_home(Path::new(file), &home),
        _ => file.into(),
    }
}

fn help() -> String {
    let command = |(name, arguments, about): &(&str, &str, &str)| {
        [styled(ACCENT, format_args!("/{name} {arguments}")), cell(about)]
    };
    let keys = KEYS.iter().map(|(keys, about)| [styled(DIM, keys), cell(about)]);
    align(&Vec::from_iter(COMMANDS.iter().map(command).chain(keys)), None)
}
