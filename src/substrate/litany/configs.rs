//! A workspace's configs, and the proposals to change them.

use gix::ObjectId;

use super::repo::Repo;
use crate::model::error::{Doing, Result, error};
use crate::model::name::ConfigName;
use crate::model::text::title;
use crate::model::workspace::Proposal;
use crate::substrate::git::diff;

impl Repo {
    pub fn configs(&self) -> Result<Vec<(ConfigName, ObjectId)>> {
        Ok(self
            .refs_in("refs/heads/config/")?
            .into_iter()
            .filter_map(|(name, tip)| Some((name.parse().ok()?, tip)))
            .collect())
    }

    pub fn config_tip(&self, config: &ConfigName) -> Result<ObjectId> {
        let missing =
            || error!(NotFound, "the workspace has no config {config}; `yog workspace list` shows its configs");
        self.target(&format!("refs/heads/config/{config}"))?.ok_or_else(missing)
    }

    /// A file at the tip of a config.
    pub fn config_file(&self, config: &ConfigName, path: &str) -> Result<Option<String>> {
        self.file(&self.tree(self.config_tip(config)?)?, path)
    }

    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        let configs = self.configs()?;
        let mut proposals = Vec::new();
        for (name, tip) in self.refs_in("refs/heads/proposal/")? {
            let commit = self.0.find_commit(tip).doing(format_args!("read the proposal {name}"))?;
            let (Ok(id), Some(parent)) = (name.parse(), commit.parent_ids().next()) else { continue };
            proposals.push(Proposal {
                id,
                title: title(&commit.message_raw_sloppy().to_string()),
                config: configs.iter().find(|(_, tip)| parent == *tip).map(|(config, _)| config.clone()),
                patch: diff::between(&self.0, &self.tree(parent.detach())?, &self.tree(tip)?)?
                    .into_iter()
                    .map(|change| change.patch)
                    .collect(),
            });
        }
        Ok(proposals)
    }
}
