//! What an agent is confined to, and the sentences that tell it so.

use std::path::{Path, PathBuf};

use super::protocol::OwnTmp;
use super::sandbox;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result};
use crate::model::facts::{Confines, Registration};
use crate::registry::find;
use crate::store::policy;
use crate::substrate::git::Checkout;
use crate::systemd::sandbox::Sandbox;

/// Returns the real paths that agents cannot read.
pub fn hidden_paths(cx: &Context) -> Vec<PathBuf> {
    sandbox::real_secrets(&cx.paths, &cx.config())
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

/// The sandbox for an agent's job or a gate, unless that is turned off. `tmp` stands for its `/tmp`.
pub fn for_job(
    cx: &Context,
    confines: &Confines,
    tmp: PathBuf,
    environment: &mut Environment,
) -> Result<Option<(Sandbox, OwnTmp)>> {
    let config = cx.config();
    if !config.sandbox.enabled.0 {
        return Ok(None);
    }
    environment.0.retain(|name, _| {
        !["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"].contains(&name.as_str())
    });
    sandbox::around(&cx.paths, &config, confines, allowed(cx, confines)?, tmp, environment).map(Some)
}

fn allowed(cx: &Context, confines: &Confines) -> Result<Vec<PathBuf>> {
    Ok(cx
        .db
        .read(policy::allowed)?
        .into_iter()
        .filter(|(project, _)| *project == confines.project)
        .map(|(_, path)| path)
        .collect())
}

/// The notice for a job that was denied a write. It also tells the operator how to allow it.
pub fn denied_write(cx: &Context, agent: &Registration) -> Result<String> {
    let confines = of_agent(cx, agent)?;
    Ok(format!(
        "the sandbox denied a write. Writable: {}. The operator can open another path for this project with `yog allow \
         PATH -C {}`",
        writable(cx, &confines)?,
        confines.project.display()
    ))
}

/// The notice for a job in a linked worktree whose git could not write a ref.
pub fn denied_ref(cx: &Context, agent: &Registration) -> Result<Option<String>> {
    let branch = of_agent(cx, agent)?.git.filter(|git| git.own != git.common).and_then(|git| git.branch);
    Ok(branch.map(|branch| {
        format!(
            "in this worktree, git can make or move no branch or tag but {branch}. Stay on that branch and commit \
             there, since the work is delivered from it. To try something apart, use `git stash`"
        )
    }))
}

/// Describes the sandbox for the model's prompt.
pub fn described(cx: &Context, confines: &Confines) -> Result<String> {
    let config = cx.config().sandbox;
    if !config.enabled.0 {
        return Ok("off. Your commands can do all that the developer can, so take care.".into());
    }
    let network = if config.network.0 { "on" } else { "off" };
    Ok(format!(
        "you can write {}. Keys are hidden, there is no sudo, and the network is {network}.",
        writable(cx, confines)?
    ))
}

fn writable(cx: &Context, confines: &Confines) -> Result<String> {
    let configured = cx.config().sandbox.write.iter().map(|path| cx.paths.expand(path)).collect::<Vec<_>>();
    let open = [confines.directory.clone()].into_iter().chain(allowed(cx, confines)?).chain(configured);
    let is_linked = confines.git.as_ref().is_some_and(|git| git.own != git.common);
    Ok(format!(
        "{}, /tmp and the usual build caches, but not git's config and hooks{}",
        Vec::from_iter(open.map(|path| path.display().to_string())).join(", "),
        if is_linked { ", nor any tag or branch but this worktree's own" } else { "" },
    ))
}
