//! Making a workspace, and keeping its config such that yog can run agents in it.

use std::path::Path;

use super::Context;
use crate::model::error::{Doing, Result, bail};
use crate::model::name::WorkspaceName;
use crate::model::name::{ConfigName, RoleName};
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::model::provider::effective;
use crate::model::workspace::WorkspaceRecord;
use crate::store::providers;
use crate::substrate::git;
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::settings::Settings;
use crate::substrate::litany::{Workspace, host};

pub fn create(cx: &Context, op: &mut Op, [name]: [&str; 1], _: Plain) -> Result<WorkspaceRecord> {
    let workspace = Workspace::named(&cx.paths, &name.parse()?);
    op.workspace = Some(workspace.name.clone());
    let _creation = cx.exclusive("creation of", name);
    if workspace.exists() {
        bail!(Refused, "there is a workspace {name} already; choose another name");
    }
    make(cx, &workspace)?;
    op.summary = format!("Created the workspace {name}");
    Ok(describe(workspace))
}

/// A workspace's record, with no agents counted.
pub fn describe(workspace: Workspace) -> WorkspaceRecord {
    let (configs, failure) = match Repo::open(&workspace).and_then(|repo| repo.configs()) {
        Ok(configs) => (configs, None),
        Err(cause) => (Vec::new(), Some(cause.message)),
    };
    WorkspaceRecord {
        name: workspace.name,
        path: workspace.path,
        agents: 0,
        counts: Default::default(),
        configs: configs.into_iter().map(|(name, _)| name).collect(),
        damaged: failure.is_some().then_some(true),
        failure,
    }
}

/// The workspace that was named, which must exist unless it is `home`.
pub(super) fn for_new_agents(cx: &Context, name: Option<&WorkspaceName>) -> Result<Workspace> {
    match name.filter(|name| **name != WorkspaceName::home()) {
        Some(name) => Workspace::existing(&cx.paths, name),
        None => Ok(Workspace::named(&cx.paths, &WorkspaceName::home())),
    }
}

/// Makes the workspace if it is missing, and returns its settings.
pub fn ensure(cx: &Context, workspace: &Workspace) -> Result<Settings> {
    let _creation = cx.exclusive("creation of", &workspace.name);
    if !workspace.exists() {
        make(cx, workspace)?;
    }
    apply_models(cx, workspace, Roles::WithoutProvider)
}

/// Builds it under another name first, so that a failure leaves nothing that would block the next try.
fn make(cx: &Context, workspace: &Workspace) -> Result<()> {
    git::require_version(Path::new("git"))?;
    let what = format!("make the workspace {}", workspace.name);
    let staging = tempfile::Builder::new().prefix(".new").tempdir_in(cx.paths.workspaces()).doing(&what)?;
    let staged = Workspace { name: workspace.name.clone(), path: staging.path().join("workspace") };
    host::call(&cx.paths, "new", &staged.path, &[], &what)?;
    apply_models(cx, &staged, Roles::All)?;
    std::fs::rename(&staged.path, &workspace.path).doing(&what)
}

/// Closes litany's traps in the workspace's config. It commits only if something was open.
pub fn configure(cx: &Context, workspace: &Workspace, config: &ConfigName) -> Result<Settings> {
    edit(cx, workspace, config, |_| {})
}

/// The same for each of its configs, since an agent may follow any. Only a fault in the default one is an error.
pub(super) fn configure_all(cx: &Context, workspace: &Workspace) -> Result<()> {
    for (config, _) in Repo::open(workspace)?.configs()? {
        match configure(cx, workspace, &config) {
            Err(cause) if config == ConfigName::default() => return Err(cause),
            Err(cause) => log::warn!("The config {config} of {} stays as it is: {cause}", workspace.name),
            Ok(_) => {}
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub(super) enum Roles<'a> {
    All,
    Only(&'a RoleName),
    /// Those whose provider yog does not have, as in a workspace that another program made.
    WithoutProvider,
}

/// Writes the models that SetModel chose into some of the workspace's roles.
pub(super) fn apply_models(cx: &Context, workspace: &Workspace, which: Roles<'_>) -> Result<Settings> {
    let (models, known) =
        cx.db.read(|db| Ok((providers::models(db)?, providers::visible(db, Some(&workspace.name))?)))?;
    edit(cx, workspace, &ConfigName::default(), |settings| {
        let mut roles = settings.roles();
        roles.retain(|role| match which {
            Roles::All => true,
            Roles::Only(name) => role.role == *name,
            Roles::WithoutProvider => known.iter().all(|provider| provider.name != role.choice.provider),
        });
        settings.assign_models(|name| {
            let setting =
                effective(&models, &workspace.name, name).filter(|_| roles.iter().any(|role| role.role == *name));
            setting.map(|setting| &setting.choice)
        });
    })
}

fn edit(
    cx: &Context,
    workspace: &Workspace,
    config: &ConfigName,
    change: impl FnOnce(&mut Settings),
) -> Result<Settings> {
    let _config = cx.exclusive("config of", &workspace.name);
    let mut settings = Settings::read(&Repo::open(workspace)?, config)?;
    change(&mut settings);
    settings.make_safe(&cx.paths);
    let files = settings.changes()?;
    if !files.is_empty() {
        host::write_config(&cx.paths, &workspace.path, &[config.as_str()], &files)?;
    }
    Ok(settings)
}
