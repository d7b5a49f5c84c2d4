//! What an agent is confined to, and the sentences that tell it so.

use std::path::{Path, PathBuf};

use super::sandbox::denials::Met;
use super::sandbox::{Form, Plan, Walls, Work, secrets};
use crate::config::Guards;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result};
use crate::model::facts::{Confines, Registration};
use crate::model::handle::Handle;
use crate::registry::find;
use crate::store::policy;
use crate::substrate::git::Checkout;

/// Returns the sandbox, the policy and the limits of the project. Those of a checkout hold in its worktrees too.
pub fn guards(cx: &Context, confines: &Confines) -> Guards {
    let main = confines.git.as_ref().filter(|git| git.common.ends_with(".git")).and_then(|git| git.common.parent());
    let below = confines.git.as_ref().and_then(|git| confines.directory.strip_prefix(&git.top).ok());
    let tops = Vec::from_iter(main.into_iter().chain([confines.project.as_path()]));
    cx.config().guards(&cx.paths, &tops, below.unwrap_or(Path::new("")))
}

/// Returns the guards of the project that holds `directory`, or without one those for all projects.
pub fn guards_in(cx: &Context, directory: Option<&Path>) -> Guards {
    let config = cx.config();
    // Finding the project takes opening its repository, which is of no use if no project has settings.
    match directory.filter(|_| config.real_projects(&cx.paths).next().is_some()) {
        Some(directory) if let Ok(confines) = of_directory(cx, directory, None) => guards(cx, &confines),
        directory => config.guards(&cx.paths, directory.as_slice(), Path::new("")),
    }
}

/// Returns the guards of a tree. Unlike [`of_agent`], this does not settle its confines.
pub fn guards_of_tree(cx: &Context, root: Handle) -> Result<Guards> {
    Ok(cx.db.read(|db| policy::confines(db, root))?.map_or_else(|| guards_in(cx, None), |own| guards(cx, &own)))
}

/// Returns the paths that agents cannot read in the project that holds `directory`.
pub fn hidden_paths(cx: &Context, directory: Option<&Path>) -> Vec<PathBuf> {
    secrets::all(&cx.paths, &guards_in(cx, directory).sandbox)
}

/// Returns the form of the sandbox, unless that is turned off.
pub fn form(cx: &Context, guards: &Guards) -> Option<Form> {
    guards.sandbox.enabled.then(|| Form::in_force(cx))
}

/// Returns an agent's confines. An agent that another program made is confined to where its root is at its first tool
/// call.
pub fn of_agent(cx: &Context, agent: &Registration) -> Result<Confines> {
    if let Some(fixed) = cx.db.read(|db| policy::confines(db, agent.root))? {
        return Ok(fixed);
    }
    let root = find::by_handle(cx, agent.root)?;
    let cwd = Conversation::of(&cx.paths, &root)
        .and_then(|conversation| conversation.directory())
        .filter(|cwd| !cwd.starts_with(cx.paths.workspaces()) && *cwd != cx.paths.home);
    let directory = cwd.unwrap_or_else(|| cx.paths.scratch(agent.root));
    let directory = std::fs::create_dir_all(&directory)
        .and_then(|()| directory.canonicalize())
        .doing(format_args!("make {}", directory.display()))?;
    let confines = of_directory(cx, &directory, None)?;
    cx.db.write(|db| policy::keep_confines(db, agent.root, &confines))?;
    Ok(confines)
}

/// Works out the confines of a directory. `project` is the checkout that a worktree was made from.
pub fn of_directory(cx: &Context, directory: &Path, project: Option<&Path>) -> Result<Confines> {
    let checkout = Checkout::around(directory)?.filter(|checkout| checkout.top != cx.paths.home);
    let project = project.or(checkout.as_ref().map(|checkout| checkout.top.as_path())).unwrap_or(directory).to_owned();
    Ok(Confines { directory: directory.to_owned(), project, git: checkout.and_then(|checkout| checkout.folders()) })
}

/// Returns the sandbox for an agent's job or for a step, unless that is turned off. `tmp` stands for its `/tmp`.
pub fn walls(
    cx: &Context,
    confines: &Confines,
    work: Work,
    tmp: PathBuf,
    environment: &mut Environment,
) -> Result<Walls> {
    let guards = guards(cx, confines);
    let Some(form) = form(cx, &guards) else { return Ok(Walls::default()) };
    let plan = Plan { form, settings: &guards.sandbox, confines, allowed: allowed(cx, confines)?, tmp, work };
    plan.walls(&cx.paths, environment)
}

pub(super) fn allowed(cx: &Context, confines: &Confines) -> Result<Vec<PathBuf>> {
    Ok(cx
        .db
        .read(policy::allowed)?
        .into_iter()
        .filter(|(project, _)| *project == confines.project)
        .map(|(_, path)| path)
        .collect())
}

/// Returns the sandbox that a job has met, to explain what it was denied. `tmp` stood for its `/tmp`.
pub fn met<'a>(cx: &'a Context, confines: &'a Confines, tmp: PathBuf, can_ask: bool) -> Result<Option<Met<'a>>> {
    let guards = guards(cx, confines);
    let Some(form) = form(cx, &guards) else { return Ok(None) };
    let mut writable = writable(cx, confines, &guards)?;
    let writable_in_words = in_words(&writable, confines, form);
    writable.push(tmp.clone());
    let (network, secrets) = (guards.sandbox.network, secrets::all(&cx.paths, &guards.sandbox));
    Ok(Some(Met { form, confines, network, secrets, writable, writable_in_words, tmp, home: &cx.paths.home, can_ask }))
}

/// Describes the sandbox for the model's prompt.
pub fn described(cx: &Context, confines: &Confines) -> Result<String> {
    let guards = guards(cx, confines);
    let Some(form) = form(cx, &guards) else {
        return Ok("off. Your commands can do all that the developer can, so take care.".into());
    };
    let writable = in_words(&writable(cx, confines, &guards)?, confines, form);
    let network = if guards.sandbox.network { "on" } else { "off" };
    let sockets = if form == Form::Landlock { " Unix sockets do not work." } else { "" };
    let mut text =
        format!("you can write {writable}. Keys are hidden, there is no sudo, and the network is {network}.{sockets}");
    for rule in &guards.unconfined {
        text += &format!(" Exactly `{}`, at the project's top, runs outside it.", rule.command);
    }
    Ok(text)
}

/// Returns the folders in which this agent, or another of its project, may have put a program.
pub fn within_agents_reach(cx: &Context, confines: &Confines) -> Result<Vec<PathBuf>> {
    let mut folders = writable(cx, confines, &guards(cx, confines))?;
    folders.push(confines.project.clone());
    // Whoever opens their whole home has no place left to install a program.
    folders.retain(|folder| !cx.paths.home.starts_with(folder));
    Ok(folders)
}

fn writable(cx: &Context, confines: &Confines, guards: &Guards) -> Result<Vec<PathBuf>> {
    Ok([vec![confines.directory.clone()], allowed(cx, confines)?, guards.sandbox.write.clone()].concat())
}

fn in_words(writable: &[PathBuf], confines: &Confines, form: Form) -> String {
    let is_linked = confines.git.as_ref().is_some_and(|git| git.own != git.common);
    format!(
        "{}, {} and the usual build caches, but not git's config and hooks{}",
        Vec::from_iter(writable.iter().map(|path| path.display().to_string())).join(", "),
        if form == Form::Landlock { "$TMPDIR (which is not /tmp)" } else { "/tmp" },
        if is_linked { ", nor any tag or branch but this worktree's own" } else { "" },
    )
}
