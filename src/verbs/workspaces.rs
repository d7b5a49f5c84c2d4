//! Making a workspace, and keeping its config such that yog can run agents in it.

use std::path::Path;

use super::Context;
use crate::model::error::{Doing, Result};
use crate::model::name::RoleName;
use crate::model::provider::effective;
use crate::store::providers;
use crate::substrate::git;
use crate::substrate::litany::repo::{DEFAULT_LINEAGE, Repo};
use crate::substrate::litany::settings::Settings;
use crate::substrate::litany::{Workspace, host};

/// Makes the workspace if it is missing, and returns its settings.
pub fn ensure(cx: &Context, workspace: &Workspace) -> Result<Settings> {
    let _creation = cx.exclusive("creation", &workspace.name);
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
pub fn configure(cx: &Context, workspace: &Workspace) -> Result<Settings> {
    edit(cx, workspace, |_| {})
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
    edit(cx, workspace, |settings| {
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

fn edit(cx: &Context, workspace: &Workspace, change: impl FnOnce(&mut Settings)) -> Result<Settings> {
    let _config = cx.exclusive("config", &workspace.name);
    let mut settings = Settings::read(&Repo::open(workspace)?, DEFAULT_LINEAGE)?;
    change(&mut settings);
    settings.make_safe();
    let files = settings.changes();
    if !files.is_empty() {
        host::write_config(&cx.paths, &workspace.path, &[], &files)?;
    }
    Ok(settings)
}
