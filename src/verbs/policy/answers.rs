//! Answer, Forget, Revoke and Restore.

use super::calls;
use crate::context::{Context, Lock};
use crate::job::confines;
use crate::lifecycle::drivers;
use crate::model::agent::Agent;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::{Answer, Plain};
use crate::model::policy::{Cause, Judge, JudgedCall, Reach, Standing, ToolVerdict};
use crate::model::text::{count, one_line, quoted};
use crate::registry::{find, survey};
use crate::store::runs::Wake;
use crate::store::{agents, policy};

pub fn answer(cx: &Context, op: &mut Op, [agent, verdict]: [&str; 2], options: Answer) -> Result<Agent> {
    let verdict = clap::ValueEnum::from_str(verdict, true).ok().filter(|verdict| *verdict != ToolVerdict::Hold);
    let verdict = verdict.ok_or_else(|| error!(InvalidArgs, "the verdict must be pass or refuse"))?;
    let agent = find::for_action(cx, op, agent)?;
    let (handle, _tree) = (agent.handle, cx.lock(Lock::Tree(agent.root)));
    let reason = format!("the operator answered {verdict} in op {}", op.id);
    let call = cx.db.read(|db| policy::call(db, handle))?;
    // A repeat after a crash finds its own answer, and has only the waking left to do.
    if call.as_ref().is_none_or(|call| call.reason != reason) {
        let Some(held) = call.filter(|call| call.verdict == ToolVerdict::Hold) else {
            bail!(
                Refused,
                "agent {handle} has no held call, so it may have been answered already; `yog attention` shows who waits"
            );
        };
        if let Some(stale) = options.call.filter(|call| *call != held.call) {
            bail!(
                Refused,
                "the call {} is no longer held, and {} now is; see `yog show {handle}`",
                quoted(&stale),
                held.call
            );
        }
        if matches!(held.cause, Cause::Question { .. }) && verdict == ToolVerdict::Pass {
            bail!(Refused, "agent {handle} has asked a question; answer it with `yog message {handle} TEXT`");
        }
        if held.cause == Cause::Repetition && verdict == ToolVerdict::Pass {
            let rules = calls::rules(cx, Some(&agent), &agent.workspace, &confines::of_agent(cx, &agent)?.project)?;
            if let Some(refused) = rules.judge(&held.acts).into_iter().find(|part| part.verdict == ToolVerdict::Refuse)
            {
                bail!(
                    Refused,
                    "no answer passes this call, because {}; run `yog interrupt {handle} TEXT`",
                    refused.reason
                );
            }
        }
        let standing = standing(cx, op, &agent, &held, verdict, options.scope.unwrap_or(Reach::Call))?;
        op.summary = format!("Answered {verdict} to agent {handle}: {}", one_line(&held.shown, 200));
        op.summary.extend(
            standing.iter().map(|answer| format!("; `{}` gets that from now on in this {}", answer.kind, answer.scope)),
        );
        settle(cx, &agent, &op.client, JudgedCall { verdict, reason, cause: Cause::Operator, ..held }, &standing)?;
    }
    drivers::wake(cx, &agent, Wake::Anyway)?;
    calls::wake_those_no_longer_held(cx)?;
    survey::record(cx, &agent)
}

/// An answer for each kind of command that the call is held for.
fn standing(
    cx: &Context,
    op: &Op,
    agent: &Registration,
    held: &JudgedCall,
    verdict: ToolVerdict,
    scope: Reach,
) -> Result<Vec<Standing>> {
    let project = confines::of_agent(cx, agent)?.project;
    let target = match scope {
        Reach::Call => return Ok(Vec::new()),
        Reach::Agent => agent.handle.to_string(),
        Reach::Project => project.display().to_string(),
        Reach::Workspace => agent.workspace.to_string(),
    };
    let acts = calls::rules(cx, Some(agent), &agent.workspace, &project)?.judge(&held.acts);
    let kinds: Option<std::collections::BTreeSet<String>> =
        acts.into_iter().filter(|part| part.verdict == ToolVerdict::Hold).map(|part| part.kind).collect();
    let Some(kinds) = kinds.filter(|kinds| !kinds.is_empty() && held.cause == Cause::Rules) else {
        bail!(
            Refused,
            "this call is not held for being a kind of command that yog can name; answer it without a scope"
        );
    };
    Ok(kinds.into_iter().map(|kind| Standing { id: op.id, kind, verdict, scope, target: target.clone() }).collect())
}

fn settle(cx: &Context, agent: &Registration, client: &str, answered: JudgedCall, standing: &[Standing]) -> Result<()> {
    cx.db.write(|db| {
        standing.iter().try_for_each(|answer| policy::add_answer(db, answer))?;
        policy::forget_failures(db, agent.handle)?;
        policy::set_call(db, agent.handle, &answered)
    })?;
    super::record(cx, client, agent, (Judge::Operator, answered.verdict.into()), &answered.reason, Some(&answered))
}

/// For Stop and Interrupt, after which the call must not run.
pub fn refuse_held(cx: &Context, agent: &Registration, op: &Op, reason: &str) -> Result<()> {
    let held = cx.db.read(|db| policy::call(db, agent.handle))?.filter(|call| call.verdict == ToolVerdict::Hold);
    let refused = held.map(|held| JudgedCall {
        verdict: ToolVerdict::Refuse,
        reason: reason.into(),
        cause: Cause::Operator,
        ..held
    });
    refused.map_or(Ok(()), |refused| settle(cx, agent, &op.client, refused, &[]))
}

/// Takes an answer's id, or a kind such as `git push`.
pub fn forget(cx: &Context, op: &mut Op, [answer]: [&str; 1], _: Plain) -> Result<Done> {
    let forgotten = cx.db.write(|db| policy::forget_answers(db, answer.parse().ok(), &one_line(answer, 400)))?;
    if forgotten == 0 {
        bail!(NotFound, "there is no answer {}; `yog rules` shows them", quoted(answer));
    }
    op.summary = format!("Forgot {}: {}", count(forgotten, "answer"), one_line(answer, 200));
    Ok(op.done())
}

pub fn revoke(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    set_revoked(cx, &agent, true)?;
    op.summary = format!(
        "Revoked the rights of agent {}: it and its descendants ask for everything beyond reading",
        agent.handle
    );
    survey::record(cx, &agent)
}

pub fn restore(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    if let Some(parent) =
        agent.parent.map(|parent| find::by_handle(cx, parent)).transpose()?.filter(|parent| parent.revoked)
    {
        bail!(
            Refused,
            "the rights of its parent are revoked, and that reaches it too; run `yog restore {}`",
            parent.handle
        );
    }
    set_revoked(cx, &agent, false)?;
    calls::wake_those_no_longer_held(cx)?;
    op.summary = format!("Restored the rights of agent {}", agent.handle);
    survey::record(cx, &agent)
}

fn set_revoked(cx: &Context, top: &Registration, revoked: bool) -> Result<()> {
    cx.db.write(|db| {
        agents::subtree(db, top)?.iter().try_for_each(|agent| policy::set_revoked(db, agent.handle, revoked))
    })
}
