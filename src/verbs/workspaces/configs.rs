//! A workspace's configs: reading and writing their files, and settling proposals.

use std::path::{Component, Path};

use super::prepare;
use crate::context::{Context, Lock};
use crate::conversation::configs;
use crate::model::error::{Result, bail, error};
use crate::model::files::File;
use crate::model::health::Done;
use crate::model::limits::{TEXT_BYTES, WORD_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::{Listing, Paging, ReadConfig, Scope, WriteConfig};
use crate::model::text::quoted;
use crate::model::workspace::{Decision, Proposal};
use crate::registry::find;
use crate::verbs::once;

pub fn read(
    cx: &Context,
    _: [&str; 0],
    ReadConfig { workspace, config, path, limit, after }: ReadConfig,
) -> Result<Vec<File>> {
    let workspace = prepare::named_or_home(cx, workspace.as_ref())?;
    let files = configs::files(&workspace, &config.unwrap_or_default(), path.as_deref())?;
    Paging { limit, after }.apply(files, |file| file.path.clone())
}

pub fn write(cx: &Context, op: &mut Op, [path, text]: [&str; 2], options: WriteConfig) -> Result<Done> {
    let workspace = prepare::named_or_home(cx, options.workspace.as_ref())?;
    op.workspace = Some(workspace.name.clone());
    let (path, text) = (config_path(path)?, text.trim_start_matches('\u{feff}'));
    require_text("file", text, TEXT_BYTES)?;
    if path.ends_with(".yaml") {
        serde_yaml::from_str::<serde_yaml::Mapping>(text)
            .map_err(|wrong| error!(InvalidArgs, "{path}: {wrong}; nothing was written"))?;
    }

    let _config = cx.lock(Lock::Config(workspace.name.clone()));
    let config = options.config.unwrap_or_default();
    let is_amended = configs::write_file(&cx.paths, &workspace, &config, &path, text)?;
    op.summary = format!("Wrote {path} in the config {config} of {}", workspace.name);
    if is_amended {
        op.summary += ", with the changes that yog needs to run agents safely";
    }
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
    let workspace = prepare::named_or_home(cx, options.workspace.as_ref())?;
    options.paging().apply(configs::proposals(&workspace)?, |proposal| proposal.id.to_string())
}

/// Accepts or rejects a proposal, which is named by the id, handle or name of the agent that made it.
pub fn settle(cx: &Context, op: &mut Op, [proposal, decision]: [&str; 2], options: Scope) -> Result<Done> {
    let decision: Decision = clap::ValueEnum::from_str(decision, true)
        .map_err(|_| error!(InvalidArgs, "the decision must be accept or reject"))?;
    let reviewer = find::agent(cx, proposal).ok();
    let name = options.workspace.as_ref().or(reviewer.as_ref().map(|agent| &agent.workspace));
    let workspace = prepare::named_or_home(cx, name)?;
    op.workspace = Some(workspace.name.clone());
    let id = reviewer.as_ref().and_then(|agent| agent.id.as_ref()).map_or(proposal, |id| id.as_str());
    let find_proposal = || configs::proposals(&workspace).map(|all| all.into_iter().find(|own| own.id.as_str() == id));
    let changed_config = once::decide(cx, op, |op| {
        let Some(found) = find_proposal()? else {
            bail!(NotFound, "there is no proposal {}; `yog proposal list` shows them", quoted(proposal));
        };
        if decision == Decision::Reject {
            op.summary = format!("Rejected the proposal: {}", found.title);
            return Ok(None);
        }
        if found.config.is_none() {
            bail!(Refused, "the config has changed since this proposal was made, so it can only be rejected");
        }
        op.summary = format!("Accepted the proposal: {}", found.title);
        Ok(found.config)
    })?;
    if let Some(open) = find_proposal()? {
        configs::settle_proposal(&cx.paths, &workspace, &open.id, decision)?;
    }
    if let Some(config) = &changed_config {
        prepare::configure(cx, &workspace, config)?;
    }
    Ok(op.done())
}
