//! What is in force where an agent works.

use crate::config::Guards;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::job::confines;
use crate::job::sandbox::secrets;
use crate::model::error::Result;
use crate::model::facts::{Confines, Registration};
use crate::model::name::WorkspaceName;
use crate::model::policy::{Reach, Rules, Site};
use crate::registry::find;
use crate::store::policy;

/// Where a command is judged, with all that decides its verdict there.
pub struct Situation {
    pub confines: Confines,
    pub guards: Guards,
    pub site: Site,
    /// The rules of `guards`, with the standing answers that apply.
    pub rules: Rules,
    /// The agent's `PATH`.
    pub search_path: String,
}

impl Situation {
    pub fn of_agent(cx: &Context, agent: &Registration) -> Result<Self> {
        Self::new(cx, Some(agent), confines::of_agent(cx, agent)?)
    }

    pub fn new(cx: &Context, agent: Option<&Registration>, confines: Confines) -> Result<Self> {
        let guards = confines::guards(cx, &confines);
        let mut variables = agent.map(|agent| cx.environment_of(agent)).transpose()?.unwrap_or_default().0;
        let search_path = variables.remove("PATH").unwrap_or_default();
        variables.retain(|name, _| name.starts_with("GIT_CONFIG") || name == "HOME" || name == "XDG_CONFIG_HOME");
        let root = confines.directory.clone();
        let site = Site {
            home: cx.paths.home.clone(),
            cwd: agent.and_then(|agent| Conversation::of(&cx.paths, agent)?.directory()).unwrap_or(root.clone()),
            top: confines.git.as_ref().map_or(root.clone(), |git| git.top.clone()),
            root,
            secrets: secrets::all(&cx.paths, &guards.sandbox),
            own_tmp: guards.sandbox.enabled,
            cap: cx.config().checkpoints.cap(),
            git_variables: variables,
        };
        let rules = with_answers(cx, agent, &confines, guards.rules.clone())?;
        Ok(Self { confines, guards, site, rules, search_path })
    }
}

/// Adds the standing answers that apply. An answer for an agent holds for its descendants too.
fn with_answers(cx: &Context, agent: Option<&Registration>, confines: &Confines, rules: Rules) -> Result<Rules> {
    let workspace = agent.map_or_else(WorkspaceName::home, |agent| agent.workspace.clone());
    let mut answers = cx.db.read(policy::answers)?;
    let mut ancestors = Vec::new();
    let mut next = agent.map(|agent| agent.handle);
    while let Some(handle) = next {
        let ancestor = find::by_handle(cx, handle)?;
        next = ancestor.parent;
        ancestors.push(ancestor);
    }
    answers.retain(|answer| match answer.scope {
        Reach::Call | Reach::Agent => ancestors.iter().any(|agent| agent.handle.as_str() == answer.target),
        Reach::Project => confines.project.as_os_str() == answer.target.as_str(),
        Reach::Workspace => workspace.as_str() == answer.target,
    });
    Ok(Rules { answers, revoked: ancestors.iter().any(|agent| agent.revoked), ..rules })
}
