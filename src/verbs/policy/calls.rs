//! Judges each tool call before it runs, and explains what a command would get.

use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{for_each_parked, parse, verdict_row};
use crate::context::Context;
use crate::conversation::Conversation;
use crate::job::confines;
use crate::job::sandbox::secrets;
use crate::lifecycle::drivers;
use crate::model::error::Result;
use crate::model::facts::{Confines, Registration};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::name::WorkspaceName;
use crate::model::options::{self, Paging};
use crate::model::policy::shell::Site;
use crate::model::policy::{Act, Cause, Class, Judge, JudgedCall, Reach, RuleRecord, Rules, ToolVerdict};
use crate::model::text::{clip, one_line};
use crate::registry::find;
use crate::store::policy;
use crate::store::runs::Wake;

/// After this many failures in a row, the same call is held.
const MOST_FAILURES: u32 = 5;
const MOST_CHOICES: usize = 4;

pub struct ToolCall<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub input: &'a Value,
}

impl ToolCall<'_> {
    /// Returns a hash that is the same for two calls that ask for the same thing.
    pub fn digest(&self) -> String {
        format!("{:x}", Sha256::digest(format!("{} {}", self.name, self.input)))
    }
}

/// Returns the verdict on a tool call. `acts` says what the call would do where the agent is.
///
/// The engine asks again about a held call each time that it is driven. A verdict that has not changed gets no second
/// row.
pub fn judge(
    cx: &Context,
    agent: &Registration,
    call: &ToolCall<'_>,
    acts: impl FnOnce(&Site) -> Vec<Act>,
) -> Result<JudgedCall> {
    let shown =
        clip(&call.input["command"].as_str().map_or_else(|| call.input.to_string(), str::to_owned), 2000).into_owned();
    let known =
        cx.db.read(|db| policy::call(db, agent.handle))?.filter(|known| known.call == call.id && known.shown == shown);
    if let Some(settled) = known.clone().filter(|known| known.verdict != ToolVerdict::Hold) {
        return Ok(settled);
    }
    let confines = confines::of_agent(cx, agent)?;
    let acts = acts(&site(cx, Some(agent), &confines));
    let worst = rules(cx, Some(agent), &agent.workspace, &confines.project)?.judge(&acts).remove(0);
    let mut judged = JudgedCall {
        call: call.id.into(),
        tool: call.name.into(),
        shown,
        class: acts.iter().map(|act| act.class).fold(worst.class, Class::max),
        acts,
        verdict: worst.verdict,
        reason: worst.reason,
        cause: Cause::Rules,
    };
    if call.name == "ask" {
        judge_question(cx, agent, call.input, known.is_some(), &mut judged);
    } else if cx.db.read(|db| policy::failures(db, agent.handle, &call.digest()))? >= MOST_FAILURES {
        let besides =
            if judged.verdict == ToolVerdict::Pass { String::new() } else { format!(", and {}", judged.reason) };
        judged.verdict = ToolVerdict::Hold;
        judged.cause = Cause::Repetition;
        judged.reason = format!("the same call has failed {MOST_FAILURES} times in a row{besides}");
    }
    if known.as_ref().is_some_and(|known| known.verdict == judged.verdict) {
        return Ok(judged);
    }
    store_verdict(cx, agent, call, judged, known.is_some())
}

/// Stores a verdict and writes its row. If the call `was_held`, the operator may have answered meanwhile, and that
/// stands.
fn store_verdict(
    cx: &Context,
    agent: &Registration,
    call: &ToolCall<'_>,
    judged: JudgedCall,
    was_held: bool,
) -> Result<JudgedCall> {
    let (stands, row) = cx.db.write(|db| {
        if was_held && let Some(answered) = policy::call(db, agent.handle)?.filter(|now| now.cause == Cause::Operator) {
            return Ok((answered, None));
        }
        // A refused call never runs, and a model can repeat it as endlessly as a failing one.
        if judged.verdict == ToolVerdict::Refuse {
            policy::call_ran(db, agent.handle, Some(&call.digest()))?;
        }
        policy::set_call(db, agent.handle, &judged)?;
        let (client, verdict) = (format!("agent {}", agent.handle), (Judge::Tool, judged.verdict.into()));
        let row = verdict_row(db, &client, agent, verdict, &judged.reason, Some(&judged))?;
        Ok((judged, Some(row)))
    })?;
    if let Some(row) = row {
        cx.record(row)?;
    }
    Ok(stands)
}

/// Judges a call of `ask`. A question is held until the operator's mail waits, and that mail comes right after the
/// call's result.
fn judge_question(cx: &Context, agent: &Registration, input: &Value, was_asked: bool, judged: &mut JudgedCall) {
    let question =
        input["question"].as_str().map(|question| one_line(question, 2000)).filter(|question| !question.is_empty());
    let choices =
        serde_json::from_value::<Option<Vec<String>>>(input["choices"].clone()).map(Option::unwrap_or_default);
    let has_mail = || Conversation::of(&cx.paths, agent).is_some_and(|own| own.operators_message().is_some());
    let (verdict, reason) = match (question, choices) {
        _ if has_mail() => (
            ToolVerdict::Pass,
            if was_asked { "the operator has answered" } else { "a message from the operator is waiting" }.into(),
        ),
        (Some(question), Ok(choices)) if choices.len() <= MOST_CHOICES => {
            judged.cause = Cause::Question {
                question: question.clone(),
                choices: choices.iter().map(|choice| one_line(choice, 200)).collect(),
            };
            (ToolVerdict::Hold, question)
        }
        _ => (
            ToolVerdict::Refuse,
            format!("ask takes a `question`, and at most {MOST_CHOICES} `choices`, each a string"),
        ),
    };
    judged.verdict = verdict;
    judged.reason = reason;
}

fn site(cx: &Context, agent: Option<&Registration>, confines: &Confines) -> Site {
    let cwd = agent.and_then(|agent| Conversation::of(&cx.paths, agent)?.directory());
    let (config, root) = (cx.config(), confines.directory.clone());
    Site {
        home: cx.paths.home.clone(),
        cwd: cwd.unwrap_or(root.clone()),
        root,
        secrets: secrets(&cx.paths, &config),
        own_tmp: config.sandbox.enabled.0,
    }
}

/// Returns the rules with the standing answers that apply. An answer for an agent holds for its descendants too.
pub(super) fn rules(
    cx: &Context,
    agent: Option<&Registration>,
    workspace: &WorkspaceName,
    project: &Path,
) -> Result<Rules> {
    let mut answers = cx.db.read(policy::answers)?;
    let mut ancestors = Vec::new();
    let mut next = agent.map(|agent| agent.handle);
    while let Some(ancestor) = next.map(|handle| find::by_handle(cx, handle)).transpose()? {
        next = ancestor.parent;
        ancestors.push(ancestor);
    }
    answers.retain(|answer| match answer.scope {
        Reach::Call | Reach::Agent => ancestors.iter().any(|agent| agent.handle.as_str() == answer.target),
        Reach::Project => project == Path::new(&answer.target),
        Reach::Workspace => workspace.as_str() == answer.target,
    });
    Ok(Rules { answers, revoked: ancestors.iter().any(|agent| agent.revoked), ..cx.config().policy.rules() })
}

/// Wakes the agents whose calls the rules no longer hold. Each agent's own driver then gives the new verdict.
///
/// The rules have changed either way, so an agent that cannot be woken fails neither the action nor the others.
pub fn wake_those_no_longer_held(cx: &Context) {
    for_each_parked(cx, |agent| {
        let Some(held) = agent.held.as_ref().filter(|held| held.cause == Cause::Rules) else { return Ok(()) };
        let rules = rules(cx, Some(agent), &agent.workspace, &confines::of_agent(cx, agent)?.project)?;
        if rules.judge(&held.acts)[0].verdict != ToolVerdict::Hold {
            drivers::wake(cx, agent, Wake::Anyway)?;
        }
        Ok(())
    });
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
    let (confines, workspace) = match agent {
        Some(agent) => (confines::of_agent(cx, agent)?, agent.workspace.clone()),
        None => (confines::of_directory(cx, &directory, None)?, WorkspaceName::home()),
    };
    let acts = parse::in_subprocess(&cx.paths, command, &site(cx, agent, &confines))?;
    let judged = rules(cx, agent, &workspace, &confines.project)?.judge(&acts);
    Ok(judged.into_iter().map(RuleRecord::Act).collect())
}

fn all_rules(cx: &Context) -> Result<Vec<RuleRecord>> {
    let rules = cx.config().policy.rules();
    let classes = <Class as clap::ValueEnum>::value_variants()
        .iter()
        .map(|class| RuleRecord::Class { class: *class, verdict: rules.for_class(*class) });
    let written = rules.rules.iter().map(|rule| RuleRecord::Rule {
        command: rule.command.clone(),
        class: rule.class,
        verdict: rule.verdict,
    });
    let (answers, allowed) = cx.db.read(|db| Ok((policy::answers(db)?, policy::allowed(db)?)))?;
    let allowed = allowed.into_iter().map(|(project, path)| RuleRecord::Allow { project, path });
    Ok(classes.chain(written).chain(answers.into_iter().map(RuleRecord::Answer)).chain(allowed).collect())
}
