//! Judges each tool call before it runs.

use serde_json::Value;

use super::situation::Situation;
use super::{for_each_parked, unconfined, verdict_row};
use crate::context::Context;
use crate::conversation::Conversation;
use crate::lifecycle::drivers;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::job::MISSING_TOOL;
use crate::model::limits::HELD_BYTES;
use crate::model::policy::circles::{CallDigest, Outcome};
use crate::model::policy::{Act, Approval, Cause, Class, Confinement, Judge, JudgedCall, Site, ToolVerdict};
use crate::model::text::{clip, one_line};
use crate::store::runs::Wake;
use crate::store::{policy, tasks, turns};
use crate::work::authorship::Authorship;

const MOST_CHOICES: usize = 4;
/// How much is kept of a call that nobody has to read before it runs.
const BRIEF_BYTES: usize = 2000;

pub struct ToolCall<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub input: &'a Value,
}

impl ToolCall<'_> {
    /// Returns a number that is the same for two calls that ask for the same thing. All calls of tools that do not
    /// exist count as one. So do commands that differ only in their description, reason or wait.
    pub fn digest(&self) -> CallDigest {
        let mut input = if self.name == MISSING_TOOL { Value::Null } else { self.input.clone() };
        if self.is_command()
            && let Some(arguments) = input.as_object_mut()
        {
            arguments.retain(|name, _| !["description", "reason", "wait"].contains(&name.as_str()));
        }
        CallDigest::of(&format!("{} {input}", self.name))
    }

    fn is_command(&self) -> bool {
        self.name == "bash" && self.input["command"].is_string()
    }

    /// Returns the command, or any other tool's input as JSON.
    fn text(&self) -> String {
        match &self.input["command"] {
            Value::String(command) if self.is_command() => command.clone(),
            _ => self.input.to_string(),
        }
    }

    /// Whether `known` is the verdict on this very call. Some providers give every call the same id.
    fn is_that_of(&self, known: &JudgedCall) -> bool {
        let is_same = match known.digest {
            Some(digest) => digest == self.digest(),
            None => known.shown == clip(&self.text(), BRIEF_BYTES),
        };
        known.call == self.id && is_same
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
    let was_held = match cx.db.read(|db| policy::call(db, agent.handle))?.filter(|known| call.is_that_of(known)) {
        Some(settled) if settled.verdict != ToolVerdict::Hold => return Ok(settled),
        Some(_) => true,
        None => false,
    };
    let judged = weigh(cx, agent, call, acts, was_held)?;
    store_verdict(cx, agent, call, judged, was_held)
}

/// Gives a call its verdict before its turn, if it [only reads](JudgedCall::only_reads). Any other gets none yet.
pub fn judge_early(
    cx: &Context,
    agent: &Registration,
    call: &ToolCall<'_>,
    acts: impl FnOnce(&Site) -> Vec<Act>,
) -> Result<Option<JudgedCall>> {
    let judged = weigh(cx, agent, call, acts, false)?;
    if !judged.only_reads() {
        return Ok(None);
    }
    store_verdict(cx, agent, call, judged, false).map(Some)
}

/// Works out the verdict on a call, and stores nothing.
fn weigh(
    cx: &Context,
    agent: &Registration,
    call: &ToolCall<'_>,
    acts: impl FnOnce(&Site) -> Vec<Act>,
    was_held: bool,
) -> Result<JudgedCall> {
    let situation = Situation::of_agent(cx, agent)?;
    let acts = acts(&situation.site);
    let worst = situation.rules.judge(&acts).remove(0);
    let mut judged = JudgedCall {
        call: call.id.into(),
        tool: call.name.into(),
        shown: clip(&call.text(), BRIEF_BYTES).into_owned(),
        omitted_bytes: None,
        digest: Some(call.digest()),
        class: acts.iter().map(|act| act.class).fold(worst.class, Class::max),
        acts,
        verdict: worst.verdict,
        reason: worst.reason,
        cause: Cause::Rules,
        confinement: Confinement::AsConfigured,
        approval: Approval::default(),
    };
    if call.is_command() {
        unconfined::judge(cx, &situation, call.input, &mut judged)?;
    }
    let is_unattended = is_unattended(cx, agent)?;
    if is_unattended {
        refuse_if_held(&mut judged);
    }
    // With no settings in force nothing passes. No new agent starts then, but one may be at work, or be woken by a job.
    if let Err(fault) = cx.in_force().require_some()
        && judged.verdict == ToolVerdict::Pass
    {
        (judged.verdict, judged.reason) = (ToolVerdict::Hold, fault.message);
    }
    if call.name == "ask" {
        judge_question(cx, agent, call.input, was_held, &mut judged);
        if is_unattended {
            refuse_if_held(&mut judged);
        }
    }
    if call.name != "ask" || judged.verdict == ToolVerdict::Refuse {
        hold_circle(cx, agent, call, &mut judged)?;
    }
    if judged.verdict == ToolVerdict::Hold {
        prepare_approval(cx, &situation, call, &mut judged);
    }
    Ok(judged)
}

/// Whether the agent was started so that it never waits for an answer, or its fleet was.
fn is_unattended(cx: &Context, agent: &Registration) -> Result<bool> {
    if agent.setup.as_ref().is_some_and(|setup| setup.unattended) {
        return Ok(true);
    }
    let Some(task) = agent.fleets_task() else { return Ok(false) };
    Ok(cx.db.read(|db| tasks::fleet_settings(db, &task.project))?.is_some_and(|fleet| fleet.unattended))
}

/// Turns a hold into a refusal that tells the model how to go on.
fn refuse_if_held(judged: &mut JudgedCall) {
    if judged.verdict != ToolVerdict::Hold {
        return;
    }
    judged.reason = match judged.cause {
        Cause::Question { .. } => {
            "the agent runs unattended, so nobody can answer. Take the most likely reading, and say \
             in your report which you took"
                .into()
        }
        _ => format!(
            "{}, and the agent runs unattended, so nobody can approve it. Reach your goal without this call if you \
             can. Otherwise do the rest, and say in your report what is left for the operator",
            judged.reason
        ),
    };
    (judged.verdict, judged.cause) = (ToolVerdict::Refuse, Cause::Unattended);
    judged.approval = Approval::default();
}

/// Holds a call with which the agent would go round the same circle once more.
fn hold_circle(cx: &Context, agent: &Registration, call: &ToolCall<'_>, judged: &mut JudgedCall) -> Result<()> {
    let Some(circle) = cx.db.read(|db| turns::recent_calls(db, agent.handle))?.circle(call.digest()) else {
        return Ok(());
    };
    judged.reason = match judged.verdict {
        _ if call.name == MISSING_TOOL => format!("it keeps calling a tool that it does not have: {circle}"),
        ToolVerdict::Pass => circle,
        _ => format!("{circle}, and {}", judged.reason),
    };
    if judged.confinement == Confinement::Unconfined {
        judged.approval.needs_unconfined = Some(unconfined::HAS_RULE.into());
    }
    (judged.verdict, judged.cause, judged.confinement) =
        (ToolVerdict::Hold, Cause::Repetition, Confinement::AsConfigured);
    Ok(())
}

/// Adds to a held call all that the operator should see before answering.
fn prepare_approval(cx: &Context, situation: &Situation, call: &ToolCall<'_>, judged: &mut JudgedCall) {
    let whole = call.text();
    judged.shown = clip(&whole, HELD_BYTES).into_owned();
    if whole.len() > HELD_BYTES {
        judged.omitted_bytes = Some((whole.len() - HELD_BYTES) as u64);
    }
    let approval = &mut judged.approval;
    for part in situation.rules.judge(&judged.acts).into_iter().filter(|part| part.verdict != ToolVerdict::Pass) {
        if approval.parts.iter().all(|known| known.reason != part.reason) {
            approval.parts.push(part);
        }
    }
    approval.directory = Some(situation.site.cwd.clone()).filter(|cwd| *cwd != situation.site.root);
    if approval.parts.iter().any(|part| part.verdict == ToolVerdict::Refuse) {
        approval.needs_unconfined = None;
    } else if call.is_command() {
        if approval.needs_unconfined.is_none() {
            approval.needs_unconfined = unconfined::need_of(situation, &judged.acts);
        }
        approval.changed_files = changed_files(cx, situation, &judged.acts, &situation.search_path);
    }
}

/// Lists what the commands may run that an agent has changed. If that cannot be found out, the list says so.
pub(super) fn changed_files(cx: &Context, situation: &Situation, acts: &[Act], search_path: &str) -> Vec<String> {
    let changed = Authorship::of(cx, &situation.confines).and_then(|own| own.changed_among(acts, search_path));
    changed.unwrap_or_else(|cause| {
        vec![format!("any file, for all that yog can tell ({})", one_line(&cause.message, 200))]
    })
}

/// Stores a verdict, and writes its row if it is a new one. If the call `was_held`, the operator may have answered
/// meanwhile, and that stands.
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
            turns::add_call(db, agent.handle, call.digest(), Outcome::Failed)?;
        }
        policy::set_call(db, agent.handle, &judged)?;
        if was_held && judged.verdict == ToolVerdict::Hold {
            return Ok((judged, None));
        }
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

/// Wakes the agents whose calls the rules no longer hold. Each agent's own driver then gives the new verdict.
///
/// The rules have changed either way, so an agent that cannot be woken fails neither the action nor the others.
pub fn wake_those_no_longer_held(cx: &Context) {
    if cx.in_force().require_some().is_err() {
        return;
    }
    for_each_parked(cx, |agent| {
        let Some(held) = &agent.held else { return Ok(()) };
        let situation = Situation::of_agent(cx, agent)?;
        let by_rules = situation.rules.judge(&held.acts)[0].verdict;
        let by_project = unconfined::by_rule(cx, &situation, &held.shown)?.map(|(verdict, _)| verdict);
        let is_settled = match held.cause {
            Cause::Rules | Cause::Unconfined | Cause::Question { .. } if is_unattended(cx, agent)? => true,
            Cause::Rules => by_rules != ToolVerdict::Hold || by_project == Some(ToolVerdict::Pass),
            Cause::Unconfined => by_rules == ToolVerdict::Refuse || by_project == Some(ToolVerdict::Pass),
            Cause::Operator | Cause::Repetition | Cause::Unattended | Cause::Question { .. } => false,
        };
        if is_settled {
            drivers::wake(cx, agent, Wake::Anyway)?;
        }
        Ok(())
    });
}
