//! `yog litany`, `yog bl` and `yog bz`: the linked programs, in the operator's own terminal.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use litany::cmd::{Cli, Command};

use crate::bus::Client;
use crate::config::{Shim, Workspace, process};
use crate::context::Context;
use crate::model::error::Result;
use crate::model::name::AgentId;
use crate::store::{agents, providers};
use crate::substrate::git::{self, Checkout};
use crate::substrate::litany::{host, packing};
use crate::verbs::workspaces::prepare;
use crate::{driver, provider};

pub fn litany(cx: &Context, words: Vec<OsString>) -> Result<ExitCode> {
    let command = Cli::parse_from([OsString::from("yog litany")].into_iter().chain(words.clone())).command;
    prepare(cx)?;
    let caller_environment = process::environment();
    for (name, value) in host::environment(&cx.paths) {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    let driven = match &command {
        // litany's own stop signals any process that has the inbox open, and the agent can be relaunched after it.
        Command::Stop(args) => {
            return Client::connect()?.agents().stop(&args.branch, Default::default()).map(|_| ExitCode::SUCCESS);
        }
        Command::Prompt(args) => Some(&args.repo),
        Command::Advance(args) => Some(&args.workspace),
        _ => None,
    };
    if let Some(workspace) = driven.and_then(|path| Workspace::at(&cx.paths, path)) {
        prepare::ensure(cx, &workspace)?;
    }
    for (workspace, agent) in agents_named(cx, &words)? {
        packing::ready_for_drive(&cx.paths, &workspace, &agent)?;
    }
    driver::by_hand(cx, command, caller_environment, &edit)
}

/// Lists the conversations that the words of a litany command name: by id, by branch or by name.
fn agents_named(cx: &Context, words: &[OsString]) -> Result<Vec<(Workspace, AgentId)>> {
    let Some(workspace) = words.iter().find_map(|word| Workspace::at(&cx.paths, Path::new(word))) else {
        return Ok(Vec::new());
    };
    let mut named = Vec::new();
    for word in words.iter().filter_map(|word| word.to_str()?.rsplit('/').next()) {
        let called = cx.db.read(|db| agents::called(db, word))?.into_iter();
        let own = called.filter(|agent| agent.workspace == workspace.name && agent.program().is_none());
        named.extend(own.filter_map(|agent| Some((workspace.clone(), agent.id?))));
    }
    Ok(named)
}

/// Opens a folder in `$EDITOR`. That may hold arguments, so a shell splits it, while the folder stays one word.
fn edit(folder: &Path) -> io::Result<()> {
    let status =
        std::process::Command::new("sh").args(["-c", r#"eval "${EDITOR:-vi}" '"$0"'"#]).arg(folder).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("$EDITOR ended with {status}"))) }
}

/// Creates yog's folders and shims, in case the service has never run. Shims that exist are kept, since they point to
/// the service's binary.
fn prepare(cx: &Context) -> Result<()> {
    cx.paths.create()?;
    if !Shim::ALL.iter().all(|shim| cx.paths.shim(*shim).exists()) {
        cx.paths.link_shims()?;
    }
    crate::substrate::balls::host::write_plugins(&cx.paths)
}

pub fn bl(cx: &Context, args: &[String]) -> Result<ExitCode> {
    prepare(cx)?;
    // `bl close` does not read the user's git config, and fails without an identity.
    let checkout = std::env::current_dir().ok().and_then(|directory| Checkout::around(&directory).ok()?);
    let identity = checkout
        .map_or_else(|| git::IDENTITY.map(|(name, value)| (name, value.to_owned())), |checkout| checkout.identity());
    let mut environment = crate::substrate::balls::command::for_balls(process::environment());
    for (name, value) in identity.into_iter().filter(|(name, _)| process::variable(name).is_none()) {
        environment.0.insert(name.into(), value);
    }
    for (name, value) in environment.0 {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    crate::substrate::balls::host::bl(&cx.paths, args).map(|status| (status as u8).into())
}

pub fn bz(cx: &Context, args: Vec<String>) -> Result<ExitCode> {
    cx.paths.create()?;
    let providers = cx.db.read(|db| providers::visible(db, None))?;
    provider::run_brazen(&cx.paths, providers, args, &mut io::stdin(), &mut io::stdout()).map(Into::into)
}
