//! A workspace's configs: reading and writing them, settling proposals, and moving agents between them.

use std::path::{Component, Path};

use super::{Context, find, survey, workspaces};
use crate::model::agent::Agent;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::files::File;
use crate::model::health::Done;
use crate::model::limits::{TEXT_BYTES, WORD_BYTES, require_text};
use crate::model::name::{ConfigName, WorkspaceName};
use crate::model::op::Op;
use crate::model::options::{Listing, Paging, ReadConfig, Retarget, Scope, SetWorkflow, WriteConfig};
use crate::model::text::quoted;
use crate::model::workspace::{Decision, Proposal};
use crate::substrate::litany::Workspace;
use crate::substrate::litany::host::{self, ConfigFiles};
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::settings::{self, Settings};

fn existing(cx: &Context, name: Option<WorkspaceName>) -> Result<Workspace> {
    Workspace::existing(&cx.paths, &name.unwrap_or_else(WorkspaceName::home))
}

pub fn read(
    cx: &Context,
    _: [&str; 0],
    ReadConfig { workspace, config, path, limit, after }: ReadConfig,
) -> Result<Vec<File>> {
    let repo = Repo::open(&existing(cx, workspace)?)?;
    let mut files = repo.files(repo.config_tip(&config.unwrap_or_default())?, path.as_deref())?;
    for file in &mut files {
        file.text = file.text.take().map(|text| settings::as_written(&file.path, text));
    }
    Paging { limit, after }.apply(files, |file| file.path.clone())
}

pub fn write(cx: &Context, op: &mut Op, [path, text]: [&str; 2], options: WriteConfig) -> Result<Done> {
    let workspace = existing(cx, options.workspace)?;
    op.workspace = Some(workspace.name.clone());
    let (path, text) = (config_path(path)?, text.trim_start_matches('\u{feff}'));
    require_text("file", text, TEXT_BYTES)?;
    if path.ends_with(".yaml") {
        serde_yaml::from_str::<serde_yaml::Mapping>(text)
            .map_err(|wrong| error!(InvalidArgs, "{path}: {wrong}; nothing was written"))?;
    }

    let _config = cx.exclusive("config of", &workspace.name);
    let (repo, config) = (Repo::open(&workspace)?, options.config.unwrap_or_default());
    let is_new = repo.configs()?.iter().all(|(name, _)| *name != config);
    let source = if is_new { ConfigName::default() } else { config.clone() };
    let mut files = ConfigFiles::from([(path.clone(), text.to_owned())]);
    let mut settings = Settings::read_with(&repo, &source, &files)?;
    settings.check().map_err(|cause| error!(InvalidArgs, "{cause}; nothing was written"))?;
    if path == "workflow.yaml" {
        host::check_workflow(&cx.paths, text).map_err(|cause| error!(InvalidArgs, "{cause}; nothing was written"))?;
    }
    settings.make_safe(&cx.paths);
    let amended = settings.changes()?;
    op.summary = format!("Wrote {path} in the config {config} of {}", workspace.name);
    op.summary.extend(amended.contains_key(&path).then_some(", with the changes that yog needs to run agents safely"));
    files.extend(amended);
    if is_new {
        // litany would not make a config for an edit that changes nothing.
        host::copy_branch(&cx.paths, &workspace.path, &format!("config/{source}"), &format!("config/{config}"))?;
    }
    host::write_config(&cx.paths, &workspace.path, &[config.as_str()], &files)?;
    Ok(op.done())
}

fn config_path(path: &str) -> Result<String> {
    require_text("path", path, WORD_BYTES)?;
    let name = |part| match part {
        Component::Normal(name) => name.to_str().filter(|name: &&str| !name.starts_with('.')),
        _ => None,
    };
    let names: Option<Vec<&str>> = Path::new(path.trim_start_matches("./")).components().map(name).collect();
    let wrong = || error!(InvalidArgs, "{} is not a path in a config; write one like souls/worker.md", quoted(path));
    Ok(names.filter(|names| !names.is_empty()).ok_or_else(wrong)?.join("/"))
}

pub fn proposals(cx: &Context, _: [&str; 0], options: Listing) -> Result<Vec<Proposal>> {
    options
        .paging()
        .apply(Repo::open(&existing(cx, options.workspace.clone())?)?.proposals()?, |proposal| proposal.id.to_string())
}

/// A proposal goes by its reviewer: that agent's id, handle or name.
pub fn settle(cx: &Context, op: &mut Op, [proposal, decision]: [&str; 2], options: Scope) -> Result<Done> {
    let decision: Decision = clap::ValueEnum::from_str(decision, true)
        .map_err(|_| error!(InvalidArgs, "the decision must be accept or reject"))?;
    let reviewer = find::agent(cx, proposal).ok();
    let workspace = existing(cx, options.workspace.or(reviewer.as_ref().map(|agent| agent.workspace.clone())))?;
    op.workspace = Some(workspace.name.clone());
    let id = reviewer.as_ref().and_then(|agent| agent.id.as_ref()).map_or(proposal, |id| id.as_str());
    let Some(proposal) = Repo::open(&workspace)?.proposals()?.into_iter().find(|proposal| proposal.id.as_str() == id)
    else {
        bail!(NotFound, "there is no proposal {}; `yog proposal list` shows them", quoted(proposal));
    };
    let advanced = match (decision, proposal.config) {
        (Decision::Accept, None) => {
            bail!(Refused, "the config has changed since this proposal was made, so it can only be rejected")
        }
        (Decision::Accept, config) => config,
        (Decision::Reject, _) => None,
    };
    host::call(&cx.paths, "proposal", &workspace.path, &[id, &format!("--{decision}")], "settle the proposal")?;
    if let Some(config) = &advanced {
        workspaces::configure(cx, &workspace, config)?;
    }
    op.summary =
        format!("{} the proposal: {}", if advanced.is_some() { "Accepted" } else { "Rejected" }, proposal.title);
    Ok(op.done())
}

/// From its next step on, the agent follows another config, plays another role, or both.
pub fn retarget(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Retarget) -> Result<Agent> {
    let agent = find::subject(cx, op, agent)?;
    let config = options.config.unwrap_or_default();
    let settings = workspaces::configure(cx, &Workspace::named(&cx.paths, &agent.workspace), &config)?;
    let mut args = vec!["--config", config.as_str()];
    op.summary = format!("Moved agent {} to the config {config}", agent.handle);
    if let Some(role) = &options.role {
        settings.role(role)?;
        args.extend(["--role", role.as_str()]);
        op.summary += &format!(", as {role}");
    }
    mark(cx, &agent, "retarget", &args)
}

/// From its next step on, the agent and its descendants take `workflow.yaml` from another config.
pub fn set_workflow(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: SetWorkflow) -> Result<Agent> {
    let agent = find::subject(cx, op, agent)?;
    let Some(config) = options.config else {
        op.summary = format!("Gave agent {} its own config's workflow again", agent.handle);
        return mark(cx, &agent, "workflow", &["--clear"]);
    };
    workspaces::configure(cx, &Workspace::named(&cx.paths, &agent.workspace), &config)?;
    op.summary = format!("Gave agent {} the workflow of the config {config}", agent.handle);
    mark(cx, &agent, "workflow", &["--config", config.as_str()])
}

fn mark(cx: &Context, agent: &Registration, verb: &str, args: &[&str]) -> Result<Agent> {
    let workspace = Workspace::named(&cx.paths, &agent.workspace);
    host::call(
        &cx.paths,
        verb,
        &workspace.path,
        &[&[find::id_of(agent)?.as_str()], args].concat(),
        "change the agent's config",
    )?;
    Ok(survey::agent(cx, agent)?.member.record)
}
