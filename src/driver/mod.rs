//! What runs inside an agent's unit: litany's loop with everything that it calls back into yog for, or else the driver
//! of a [`program`].

pub mod adapter;
pub mod control;
mod injection;
pub mod program;
mod surroundings;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use litany::cmd::{self, Command, Outcome, prelude};
use rustix::process::{WaitOptions, wait};

use self::injection::Tools;
use crate::config::{Shim, Workspace, process};
use crate::context::Context;
use crate::conversation::FirstPrompt;
use crate::conversation::mail::{self, Letter, Sender};
use crate::lifecycle::{drivers, launch, setup};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Registration, Turn};
use crate::model::handle::Handle;
use crate::model::name::AgentId;
use crate::registry::{find, register, survey};
use crate::store::agents;
use crate::store::runs::{self, Report, Wake};
use crate::substrate::litany::{PIN_FOLDER, children, debris, host, inbox, objects, packing};
use crate::verbs::policy::runaways;
use crate::work::{checkpoints, gate};

/// A function that changes the files of a config checkout.
type Editor<'a> = &'a dyn Fn(&Path) -> std::io::Result<()>;

/// The main process of a driver's unit.
pub fn drive(cx: &Context, agent: Handle, unit: &str) -> Result<ExitCode> {
    prelude::install_stop_handler();
    let outcome = launch::admitted(cx, agent, unit).and_then(|admitted| match admitted {
        Some(agent) if agent.program().is_some() => {
            program::drive(cx, &agent, unit, prelude::stop_flag()).map(|()| Outcome::Quiet)
        }
        Some(agent) => first_command(cx, &agent)?.map_or(Ok(Outcome::Quiet), |command| run(cx, command, &no_editor)),
        None => Ok(Outcome::Quiet),
    });
    // `prompt` prints the agent's id, which the journal has no use for.
    let outcome = outcome.map(|outcome| if matches!(outcome, Outcome::Line(_)) { Outcome::Quiet } else { outcome });
    finish_driving(cx, outcome)
}

/// Does what comes before any engine's work: a new worktree's set-up or the wait for a gate, and a checkpoint.
fn prepare(cx: &Context, agent: &Registration) -> Result<()> {
    let is_stopped = || prelude::stop_flag().load(Ordering::SeqCst);
    match agent.id {
        Some(_) => gate::await_end(cx, agent, is_stopped)?,
        None => setup::set_up(cx, agent, is_stopped)?,
    }
    checkpoints::before_work(cx, agent);
    Ok(())
}

/// Prepares the agent for a drive, and returns the litany command that begins it, unless there is nothing to do.
fn first_command(cx: &Context, agent: &Registration) -> Result<Option<Command>> {
    let workspace = Workspace::named(&cx.paths, &agent.workspace);
    let Some(id) = &agent.id else {
        prepare(cx, agent)?;
        return prompt_command(cx, agent.handle, workspace).map(Some);
    };
    packing::ready_for_drive(&cx.paths, &workspace, id)?;
    debris::remove(&workspace, id);
    send_lost_goal(cx, agent, &workspace, id)?;
    prepare(cx, agent)?;
    compact_if_asked(cx, agent)?;
    if injection::is_still_held(cx, agent, &workspace, id)? {
        return Ok(None);
    }
    Ok(Some(Command::Advance(cmd::advance::Args { workspace: workspace.path, agent: id.to_string() })))
}

/// Sends a child its goal, if its parent's driver was killed before it had done so. litany would find nothing to do.
fn send_lost_goal(cx: &Context, child: &Registration, workspace: &Workspace, id: &AgentId) -> Result<()> {
    let (Some(parent), Some(_)) = (child.parent, children::unsent_goal(workspace, id)?) else { return Ok(()) };
    // The parent's driver may as well be alive, and about to send it.
    let _no_start = runaways::lock_starts_of_children(cx)?;
    let Some(goal) = children::unsent_goal(workspace, id)? else { return Ok(()) };
    let letter = Letter { from: Sender::Parent(&find::by_handle(cx, parent)?), text: &goal };
    mail::post(&cx.paths, &cx.db, child, &format!("goal-{}", child.handle), &letter)?;
    mail::deliver(&cx.paths, &cx.db, child).map(drop)
}

/// Has this process reach providers the way that the person who started the agent does.
///
/// # Safety
///
/// The process must have no other thread yet.
pub unsafe fn use_agents_network(cx: &Context, agent: &Registration) -> Result<()> {
    for (name, value) in cx.db.read(|db| agents::environment(db, agent.root))?.unwrap_or_default().for_model_calls() {
        // SAFETY: the caller has promised it.
        unsafe { std::env::set_var(name, value) };
    }
    Ok(())
}

/// Returns the command that makes the agent's conversation. litany reads each pinned text from a file.
fn prompt_command(cx: &Context, agent: Handle, workspace: Workspace) -> Result<Command> {
    let first = FirstPrompt::load(&cx.paths, agent)?;
    let mut pin = Vec::new();
    for (at, text) in first.pins.iter().enumerate() {
        let source = cx.paths.first_prompt(agent).join(format!("{at:02}.md"));
        std::fs::write(&source, text).doing(format_args!("write {}", source.display()))?;
        pin.push(format!("{PIN_FOLDER}/{at:02}.md={}", source.display()));
    }
    Ok(Command::Prompt(cmd::prompt::Args {
        repo: workspace.path,
        message: first.goal,
        from: first.from,
        config: None,
        name: Some(first.name),
        pin,
        role: first.role.map(|role| role.to_string()),
        cwd: Some(first.directory),
    }))
}

/// Makes the summary that the operator asked for, if the agent is between two turns. Within a turn, the next model call
/// makes it.
fn compact_if_asked(cx: &Context, agent: &Registration) -> Result<()> {
    if agent.compact.is_some() && survey::summary(cx, agent).turn == Turn::Finished {
        let status = std::process::Command::new(cx.paths.shim(Shim::Adapter)).arg("--compact").status();
        // The exit status is ignored: the adapter records its own failure, and the conversation can go on either way.
        status.doing("start the summary")?;
    }
    Ok(())
}

/// Runs a litany command for litany, which calls itself through `driver_target`, or for a yog process that started this
/// one.
pub fn called_back(cx: &Context, command: Command) -> Result<ExitCode> {
    match command {
        Command::Advance(args) if process::variable(host::LOCK_VARIABLE).is_none() => {
            give_unit(cx, &args.workspace, &args.agent).map(|()| ExitCode::SUCCESS)
        }
        // With the lock inherited, this is a driver handing over to itself after a round of tool calls.
        Command::Advance(_) => {
            prelude::install_stop_handler();
            finish_driving(cx, run(cx, command, &no_editor))
        }
        Command::Dispatch(mut args) => {
            args.cwd = args.cwd.or_else(|| injection::directory_of(cx, &args.repo, &args.branch));
            finish(run(cx, Command::Dispatch(args), &no_editor)?)
        }
        _ => finish(run(cx, command, &host::edit_from_stdin)?),
    }
}

/// Runs a command of `yog litany` in the operator's own terminal, with yog's providers and tools.
pub fn by_hand(
    cx: &Context,
    command: Command,
    caller_environment: Environment,
    editor: Editor<'_>,
) -> Result<ExitCode> {
    if let Command::Prompt(_) | Command::Advance(_) = command {
        // In a process group of its own, the driver can be stopped together with its model call.
        let _ = rustix::process::setpgid(None, None);
        prelude::install_stop_handler();
    }
    finish(run_with(cx, command, &Tools::new(cx, Some(caller_environment)), editor)?)
}

/// Starts a unit in place of the detached driver that litany launches, which would die with its launcher's unit.
fn give_unit(cx: &Context, workspace: &Path, id: &str) -> Result<()> {
    let Some(workspace) = Workspace::at(&cx.paths, workspace) else {
        bail!(
            NotFound,
            "{} is not in {}, so yog cannot drive its agents",
            workspace.display(),
            cx.paths.workspaces().display()
        );
    };
    let id = id.parse()?;
    // Every finished turn launches a driver for itself, which has nothing to do unless mail came meanwhile.
    if inbox::waiting(&workspace, &id).is_none() {
        return Ok(());
    }
    if let Some(agent) = register::agent(cx, &workspace, &id)? {
        drivers::wake(cx, &agent, Wake::ForMail)?;
    }
    Ok(())
}

fn run(cx: &Context, command: Command, editor: Editor<'_>) -> Result<Outcome> {
    run_with(cx, command, &Tools::new(cx, None), editor)
}

fn run_with(cx: &Context, command: Command, tools: &Tools<'_>, editor: Editor<'_>) -> Result<Outcome> {
    if let Command::Advance(args) = &command
        && let Some(workspace) = Workspace::at(&cx.paths, &args.workspace)
    {
        objects::keep_before_retarget(&cx.paths, &workspace, &args.agent.parse()?)?;
    }
    let outcome = host::run(&cx.paths, command, Some(tools), editor);
    // litany does not wait for the launchers that it starts. They must reach systemd before this unit ends and kills
    // them.
    while matches!(wait(WaitOptions::empty()), Ok(_) | Err(rustix::io::Errno::INTR)) {}
    outcome
}

/// Ends a drive, and records for the exit hook what the exit status cannot say.
fn finish_driving(cx: &Context, outcome: Result<Outcome>) -> Result<ExitCode> {
    let report =
        |report: Report| process::agent().map_or(Ok(()), |agent| cx.db.write(|db| runs::report(db, agent, &report)));
    let is_being_ended =
        || process::agent().is_some_and(|agent| cx.db.read(|db| runs::is_being_ended(db, agent)) == Ok(true));
    // The stop flag would not survive an exec. An error during a stop only means that the signal reached a child.
    if prelude::stop_flag().load(Ordering::SeqCst) || (outcome.is_err() && is_being_ended()) {
        report(Report::Terminated)?;
        return Ok(ExitCode::SUCCESS);
    }
    // To litany, a model call that waits for a spending limit or for its provider has failed.
    let is_parked = |agent| {
        let waits = |agent: Registration| agent.over_limit.is_some() || agent.retry.is_some_and(|retry| retry.parked);
        find::by_handle(cx, agent).is_ok_and(waits)
    };
    if outcome.is_err() && process::agent().is_some_and(is_parked) {
        return Ok(ExitCode::SUCCESS);
    }
    let finished = outcome.and_then(finish);
    if let Err(cause) = &finished {
        report(Report::Failed(cause.message.clone()))?;
    }
    finished
}

fn finish(outcome: Outcome) -> Result<ExitCode> {
    match outcome {
        Outcome::Line(line) => println!("{line}"),
        Outcome::Quiet => {}
        Outcome::Code(code) => return Ok(code.into()),
        Outcome::Exec(mut successor) => Err(successor.exec()).doing("hand over to the next step")?,
    }
    Ok(ExitCode::SUCCESS)
}

fn no_editor(_: &Path) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
