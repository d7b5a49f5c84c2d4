//! Which role an agent plays, and which config it follows. litany finds both with git, and tells an injection neither.

use std::collections::HashSet;

use gix::ObjectId;

use super::repo::Repo;
use super::settings;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::RoleOrigin;
use crate::model::name::{AgentId, RoleName};
use crate::model::provider::ResolvedRole;

/// The result of a search that passed more commits than this is worth storing.
const LONG_SEARCH: usize = 16;

/// A config's tip, and all of its commits.
type History = (ObjectId, HashSet<ObjectId>);

impl Repo {
    pub fn resolve_role(&self, agent: &AgentId, known: Option<&RoleOrigin>) -> Result<ResolvedRole> {
        let history = |(_, tip)| Ok((tip, self.ancestry(tip).map(|commit| Ok(commit?.id)).collect::<Result<_>>()?));
        let configs: Vec<History> = self.configs()?.into_iter().map(history).collect::<Result<_>>()?;
        let (origin, searched) = self.origin(agent, known, &configs)?;
        let base: ObjectId = origin.config_commit.parse().doing("read the agent's config")?;
        // An agent follows its config's tip, unless several configs have grown from the commit that it began with.
        let tips: HashSet<ObjectId> =
            configs.iter().filter(|(_, commits)| commits.contains(&base)).map(|(tip, _)| *tip).collect();
        let followed = tips.iter().next().filter(|_| tips.len() == 1).map_or(base, |tip| *tip);
        Ok(ResolvedRole {
            role: origin.role.clone(),
            roles: settings::roles_at(self, followed)?,
            to_keep: (searched > LONG_SEARCH).then_some(origin),
        })
    }

    /// Goes down the agent's branch, past the commit that names its role, to the first that is a config's.
    fn origin(&self, agent: &AgentId, known: Option<&RoleOrigin>, configs: &[History]) -> Result<(RoleOrigin, usize)> {
        let Some(tip) = self.tip(agent)? else { bail!(NotFound, "there is no agent {agent}") };
        let as_of_commit = tip.to_string();
        let ending = format!(" [{agent}]");
        let mut role = None;
        for (searched, commit) in self.ancestry(tip).enumerate() {
            let commit = commit?;
            let id = commit.id.to_string();
            if let Some(known) = known.filter(|known| role.is_none() && known.as_of_commit == id) {
                return Ok((RoleOrigin { as_of_commit, ..known.clone() }, searched));
            }
            if configs.iter().any(|(_, commits)| commits.contains(&commit.id)) {
                let role = role.unwrap_or_else(RoleName::worker);
                return Ok((RoleOrigin { role, config_commit: id, as_of_commit }, searched));
            }
            let message = commit.message_raw_sloppy().to_string();
            let named = || message.lines().next()?.strip_prefix("dispatch: ")?.strip_suffix(&ending)?.parse().ok();
            role = role.or_else(named);
        }
        bail!(Failed, "the branch of agent {agent} does not begin at any config")
    }

    /// A commit and its first parents, newest first.
    fn ancestry(&self, tip: ObjectId) -> impl Iterator<Item = Result<gix::Commit<'_>>> {
        let read = |id: ObjectId| self.0.find_commit(id).doing(format_args!("read commit {id}"));
        std::iter::successors(Some(read(tip)), move |commit| {
            Some(read(commit.as_ref().ok()?.parent_ids().next()?.detach()))
        })
    }
}
