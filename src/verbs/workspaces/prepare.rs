//! Making a workspace, and keeping its configs such that yog can run agents with them.

use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::conversation::{self, configs};
use crate::model::error::{Doing, Result};
use crate::model::name::{ConfigName, RoleName, WorkspaceName};
use crate::model::op::Op;
use crate::model::provider::{Role, effective};
use crate::store::providers;
use crate::substrate::directory::remove_abandoned;

/// How the names of folders begin that are not yet, or no longer, a workspace.
const BEING_MADE: &str = ".new";
pub(super) const BEING_DELETED: &str = ".deleted";

/// Returns the workspace that was named, which must exist unless it is `home`.
pub fn for_new_agents(cx: &Context, name: Option<&WorkspaceName>) -> Result<Workspace> {
    match name.filter(|name| **name != WorkspaceName::home()) {
        Some(name) => Workspace::existing(&cx.paths, name),
        None => Ok(Workspace::named(&cx.paths, &WorkspaceName::home())),
    }
}

/// Returns the workspace that was named. `home` is made if it is missing, so that it can be read before any Start.
pub fn named_or_home(cx: &Context, name: Option<&WorkspaceName>) -> Result<Workspace> {
    let workspace = for_new_agents(cx, name)?;
    if !workspace.exists() {
        ensure(cx, &workspace)?;
    }
    Ok(workspace)
}

/// Makes the workspace if it is missing, and returns its roles.
pub fn ensure(cx: &Context, workspace: &Workspace) -> Result<Vec<Role>> {
    let _creation = cx.lock(Lock::Workspace(workspace.name.clone()));
    if !workspace.exists() {
        make(cx, workspace)?;
    }
    apply_models(cx, workspace, Roles::WithoutProvider)
}

/// Builds a workspace under another name first, so that a failure leaves nothing that would block the next try.
pub fn make(cx: &Context, workspace: &Workspace) -> Result<()> {
    let what = format!("make the workspace {}", workspace.name);
    let staging = tempfile::Builder::new().prefix(BEING_MADE).tempdir_in(cx.paths.workspaces()).doing(&what)?;
    let staged = Workspace { name: workspace.name.clone(), path: staging.path().join("workspace") };
    conversation::workspace::create(&cx.paths, &staged)?;
    apply_models(cx, &staged, Roles::All)?;
    std::fs::rename(&staged.path, &workspace.path).doing(&what)
}

/// Changes what yog cannot run agents with in one config, and returns its roles.
pub fn configure(cx: &Context, workspace: &Workspace, config: &ConfigName) -> Result<Vec<Role>> {
    let _config = cx.lock(Lock::Config(workspace.name.clone()));
    configs::prepare(&cx.paths, workspace, config, |_| None)
}

/// Does [`configure`] for each config, since an agent may follow any. Only a fault in the default one is an error.
pub fn configure_all(cx: &Context, workspace: &Workspace) -> Result<()> {
    for config in configs::names(workspace)? {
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
pub(super) fn apply_models(cx: &Context, workspace: &Workspace, which: Roles<'_>) -> Result<Vec<Role>> {
    let (models, known) =
        cx.db.read(|db| Ok((providers::models(db)?, providers::visible(db, Some(&workspace.name))?)))?;
    let _config = cx.lock(Lock::Config(workspace.name.clone()));
    configs::prepare(&cx.paths, workspace, &ConfigName::default(), |role| {
        let is_meant = match which {
            Roles::All => true,
            Roles::Only(name) => role.role == *name,
            Roles::WithoutProvider => known.iter().all(|provider| provider.name != role.choice.provider),
        };
        if !is_meant {
            return None;
        }
        effective(&models, &workspace.name, &role.role).map(|setting| &setting.choice)
    })
}

/// Removes the remains of workspaces that a killed process was making or deleting.
pub fn remove_abandoned_folders(cx: &Context) {
    for prefix in [BEING_MADE, BEING_DELETED] {
        remove_abandoned(&cx.paths.workspaces(), prefix);
    }
}

/// Checks the workspace that a setting is for, if it is for one, and names it in the row.
pub(super) fn scope(cx: &Context, op: &mut Op, workspace: Option<WorkspaceName>) -> Result<Option<WorkspaceName>> {
    op.workspace.clone_from(&workspace);
    workspace.map(|name| named_or_home(cx, Some(&name)).map(|_| name)).transpose()
}
