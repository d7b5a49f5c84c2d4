//! A workspace's configs: their files and roles, the proposals to change them, and which one an agent follows.
//!
//! Two changes to one workspace's configs must not run at once. The callers hold its lock.

use super::Conversation;
use crate::config::{Paths, Workspace};
use crate::model::error::{Result, error};
use crate::model::facts::RoleOrigin;
use crate::model::files::File;
use crate::model::name::{AgentId, ConfigName, RoleName};
use crate::model::provider::{ModelChoice, ResolvedRole, Role};
use crate::model::workspace::{Decision, Proposal};
use crate::substrate::litany::host::{self, ConfigFiles};
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::settings::{self, Settings};

pub fn names(workspace: &Workspace) -> Result<Vec<ConfigName>> {
    Ok(Repo::open(workspace)?.configs()?.into_iter().map(|(name, _)| name).collect())
}

pub fn roles(workspace: &Workspace, config: &ConfigName) -> Result<Vec<Role>> {
    Ok(Settings::read(&Repo::open(workspace)?, config)?.roles())
}

/// Lists a config's files, or reads the one at `path` as people write it.
pub fn files(workspace: &Workspace, config: &ConfigName, path: Option<&str>) -> Result<Vec<File>> {
    let repo = Repo::open(workspace)?;
    let mut files = repo.files(repo.config_tip(config)?, path)?;
    for file in &mut files {
        file.text = file.text.take().map(|text| settings::as_written(&file.path, text));
    }
    Ok(files)
}

/// Writes one file, and says whether yog had to amend it. A config that does not exist is made from the default one.
pub fn write_file(paths: &Paths, workspace: &Workspace, config: &ConfigName, path: &str, text: &str) -> Result<bool> {
    let is_new = !names(workspace)?.contains(config);
    let source = if is_new { ConfigName::default() } else { config.clone() };
    let mut files = ConfigFiles::from([(path.to_owned(), text.to_owned())]);
    let mut settings = Settings::read_with(&Repo::open(workspace)?, &source, &files)?;
    settings.check().map_err(|cause| error!(InvalidArgs, "{cause}; nothing was written"))?;
    if path == "workflow.yaml" {
        host::check_workflow(paths, text).map_err(|cause| error!(InvalidArgs, "{cause}; nothing was written"))?;
    }
    settings.make_safe();
    let amended = settings.changes()?;
    let is_amended = amended.contains_key(path);
    files.extend(amended);
    if is_new {
        // litany would not make a config for an edit that changes nothing.
        host::copy_branch(paths, &workspace.path, &format!("config/{source}"), &format!("config/{config}"))?;
    }
    host::write_config(paths, &workspace.path, &[config.as_str()], &files)?;
    Ok(is_amended)
}

/// Changes what yog cannot run agents with, and gives each role the model that `choose` picks for it, if any.
///
/// It writes only if that changes something, and returns the roles as they then are.
pub fn prepare<'a>(
    paths: &Paths,
    workspace: &Workspace,
    config: &ConfigName,
    choose: impl Fn(&Role) -> Option<&'a ModelChoice>,
) -> Result<Vec<Role>> {
    let mut settings = Settings::read(&Repo::open(workspace)?, config)?;
    let roles = settings.roles();
    settings.assign_models(|name| choose(roles.iter().find(|role| role.role == *name)?));
    settings.make_safe();
    let files = settings.changes()?;
    if !files.is_empty() {
        host::write_config(paths, &workspace.path, &[config.as_str()], &files)?;
    }
    Ok(settings.roles())
}

pub fn proposals(workspace: &Workspace) -> Result<Vec<Proposal>> {
    Repo::open(workspace)?.proposals()
}

pub fn settle_proposal(paths: &Paths, workspace: &Workspace, proposal: &AgentId, decision: Decision) -> Result<()> {
    let args = [proposal.as_str(), &format!("--{decision}")];
    host::call(paths, "proposal", &workspace.path, &args, "settle the proposal").map(drop)
}

impl Conversation<'_> {
    /// Finds the agent's role. `known` is what an earlier call said to keep.
    pub fn role(&self, known: Option<&RoleOrigin>) -> Result<ResolvedRole> {
        self.repo()?.resolve_role(self.id, known)
    }

    /// From its next step on, the agent follows `config`, and plays `role` if one is given.
    pub fn retarget(&self, config: &ConfigName, role: Option<&RoleName>) -> Result<()> {
        match role {
            Some(role) => self.change_config("retarget", &["--config", config.as_str(), "--role", role.as_str()]),
            None => self.change_config("retarget", &["--config", config.as_str()]),
        }
    }

    /// From their next steps on, the agent and its descendants take their workflow from `config`, or from their own.
    pub fn set_workflow(&self, config: Option<&ConfigName>) -> Result<()> {
        match config {
            Some(config) => self.change_config("workflow", &["--config", config.as_str()]),
            None => self.change_config("workflow", &["--clear"]),
        }
    }

    fn change_config(&self, command: &str, flags: &[&str]) -> Result<()> {
        self.unpack()?;
        let args = [&[self.id.as_str()], flags].concat();
        host::call(self.paths, command, &self.workspace.path, &args, "change the agent's config").map(drop)
    }
}
