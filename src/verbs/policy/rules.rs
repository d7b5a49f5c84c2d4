//! The Rules query, which explains what is in force.

use std::path::PathBuf;

use strum::VariantArray;

use super::situation::Situation;
use super::{parse, unconfined};
use crate::context::Context;
use crate::job::confines;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::options::{self, Paging};
use crate::model::policy::{Class, Rule, RuleRecord, ToolVerdict};
use crate::registry::find;
use crate::store::policy;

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
