//! What is in force where an agent works, and the Rules query that explains it.

use std::path::PathBuf;

use strum::VariantArray;

use super::{parse, unconfined};
use crate::config::Guards;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::job::confines;
use crate::job::sandbox::secrets;
use crate::model::error::Result;
use crate::model::facts::{Confines, Registration};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::name::WorkspaceName;
use crate::model::options::{self, Paging};
use crate::model::policy::{Class, Reach, Rule, RuleRecord, Rules, Site, ToolVerdict};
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

    fn new(cx: &Context, agent: Option<&Registration>, confines: Confines) -> Result<Self> {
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

/// Lists the verdicts that the parts of a command would get, or without a command all the rules.
pub fn explain(cx: &Context, _: [&str; 0], options: options::Rules) -> Result<Vec<RuleRecord>> {
    let agent = options.agent.map(|agent| find::agent(cx, &agent)).transpose()?;
    let records = match &options.command {
        Some(command) => explain_command(cx, agent.as_ref(), command, options.directory)?,
        None => all_rules(cx)?,
    };
    // The records have no key, so `after` counts them.
    let page = Paging { limit: options.limit, after: options.after }
        .apply(records.into_iter().zip(1u32..), |(_, number)| number.to_string())?;
    Ok(page.into_iter().map(|(record, _)| record).collect())
}

fn explain_command(
    cx: &Context,
    agent: Option<&Registration>,
    command: &str,
    directory: Option<PathBuf>,
) -> Result<Vec<RuleRecord>> {
    require_text("command", command, TEXT_BYTES)?;
    let directory = directory.unwrap_or_else(|| cx.paths.data().join("scratch"));
    let situation = match agent {
        Some(agent) => Situation::of_agent(cx, agent)?,
        None => Situation::new(cx, None, confines::of_directory(cx, &directory, None)?)?,
    };
    let mut judged = situation.rules.judge(&parse::in_subprocess(&cx.paths, command, &situation.site)?);
    if let Some(ruling) = unconfined::by_rule(cx, &situation, command)?
        && judged[0].verdict != ToolVerdict::Refuse
    {
        judged.truncate(1);
        (judged[0].verdict, judged[0].reason) = ruling;
    }
    Ok(judged.into_iter().map(RuleRecord::Act).collect())
}

fn all_rules(cx: &Context) -> Result<Vec<RuleRecord>> {
    let config = cx.config();
    let record = |Rule { command, class, verdict, .. }: Rule, project| RuleRecord::Rule {
        command,
        class,
        verdict,
        project,
        unconfined: None,
    };
    let everywhere = config.general_guards(&cx.paths).rules;
    let mut records = Vec::new();
    // Until there is a server, no call can be of the class `mcp`.
    let has_servers = config.has_mcp_servers() || cx.db.read(policy::has_allowed_mcp)?;
    let is_in_use = |class: &&Class| **class != Class::Mcp || has_servers || everywhere.classes.contains_key(class);
    for &class in Class::VARIANTS.iter().filter(is_in_use) {
        records.push(RuleRecord::Class { class, verdict: everywhere.for_class(class), project: None });
    }
    records.extend(everywhere.rules.into_iter().map(|rule| record(rule, None)));
    for (top, settings) in config.real_projects(&cx.paths) {
        let (own, project) = (settings.policy.confined.rules(), || Some(top.clone()));
        for (class, verdict) in own.classes {
            records.push(RuleRecord::Class { class, verdict, project: project() });
        }
        records.extend(own.rules.into_iter().map(|rule| record(rule, project())));
        records.extend(settings.policy.unconfined.iter().map(|rule| RuleRecord::Rule {
            command: rule.command.clone(),
            class: None,
            verdict: Some(ToolVerdict::Pass),
            project: project(),
            unconfined: Some(true),
        }));
    }
    let (answers, allowed) = cx.db.read(|db| Ok((policy::answers(db)?, policy::allowed(db)?)))?;
    records.extend(answers.into_iter().map(RuleRecord::Answer));
    records.extend(allowed.into_iter().map(|(project, path)| RuleRecord::Allow { project, path }));
    Ok(records)
}
