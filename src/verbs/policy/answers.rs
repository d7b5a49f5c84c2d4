//! Answer, Forget, Revoke and Restore.

use std::collections::BTreeSet;

use super::{calls, verdict_row};
use crate::context::{Context, Lock};
use crate::job::confines;
use crate::lifecycle::{drivers, launch};
use crate::model::agent::Agent;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::{Answer, Plain};
use crate::model::policy::{Cause, Judge, JudgedCall, Reach, Standing, ToolVerdict};
use crate::model::text::{count, one_line, quoted};
use crate::registry::{find, survey};
use crate::store::runs::Wake;
use crate::store::{Connection, agents, policy, requests};
use crate::verbs::once;

pub fn answer(cx: &Context, op: &mut Op, [agent, verdict]: [&str; 2], options: Answer) -> Result<Agent> {
    let verdict = clap::ValueEnum::from_str(verdict, true).ok().filter(|verdict| *verdict != ToolVerdict::Hold);
    let verdict = verdict.ok_or_else(|| error!(InvalidArgs, "the verdict must be pass or refuse"))?;
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    let begun = once::step(cx, op, "answer", |step| {
        let held = held_call(cx, agent.handle, options.call.as_deref())?;
        if verdict == ToolVerdict::Pass {
            require_passable(cx, &agent, &held)?;
        }
        let standing = standing(cx, step.op, &agent, &held, verdict, options.scope.unwrap_or(Reach::Call))?;
        step.commit(|db, op| {
            op.summary = format!("Answered {verdict} to agent {}: {}", agent.handle, one_line(&held.shown, 200));
            for answer in &standing {
                policy::add_answer(db, answer)?;
                op.summary += &format!("; `{}` gets that from now on in this {}", answer.kind, answer.scope);
            }
            let reason = format!("the operator answered {verdict} in op {}", op.id);
            settle(db, &agent, &op.client, JudgedCall { verdict, reason, ..held })?;
            launch::begin(cx, db, &agent, Wake::Anyway)
        })
    })?;
    drivers::launch(cx, &agent, begun)?;
    calls::wake_those_no_longer_held(cx);
    survey::record(cx, &agent)
}

/// Returns the agent's held call, which must be the `meant` one if the caller names one.
fn held_call(cx: &Context, agent: Handle, meant: Option<&str>) -> Result<JudgedCall> {
    let Some(held) = cx.db.read(|db| policy::call(db, agent))?.filter(|call| call.verdict == ToolVerdict::Hold) else {
        bail!(
            Refused,
            "agent {agent} has no held call, so it may have been answered already; `yog attention` shows who waits"
        );
    };
    if let Some(stale) = meant.filter(|call| *call != held.call) {
        let (stale, now) = (quoted(stale), &held.call);
        bail!(Refused, "the call {stale} is no longer held, and {now} now is; see `yog show {agent}`");
    }
    Ok(held)
}

fn require_passable(cx: &Context, agent: &Registration, held: &JudgedCall) -> Result<()> {
    let handle = agent.handle;
    if matches!(held.cause, Cause::Question { .. }) {
        bail!(Refused, "agent {handle} has asked a question; answer it with `yog message {handle} TEXT`");
    }
    if held.cause == Cause::Repetition {
        let rules = calls::rules(cx, Some(agent), &agent.workspace, &confines::of_agent(cx, agent)?.project)?;
        if let Some(refused) = rules.judge(&held.acts).into_iter().find(|act| act.verdict == ToolVerdict::Refuse) {
            bail!(Refused, "no answer passes this call, because {}; run `yog interrupt {handle} TEXT`", refused.reason);
        }
    }
    Ok(())
}

/// Returns a standing answer for each kind of command that the call is held for.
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
    let kinds: Option<BTreeSet<String>> =
        acts.into_iter().filter(|part| part.verdict == ToolVerdict::Hold).map(|part| part.kind).collect();
    let Some(kinds) = kinds.filter(|kinds| !kinds.is_empty() && held.cause == Cause::Rules) else {
        bail!(
            Refused,
            "this call is not held for being a kind of command that yog can name; answer it without a scope"
        );
    };
    Ok(kinds.into_iter().map(|kind| Standing { id: op.id, kind, verdict, scope, target: target.clone() }).collect())
}

/// Stores the operator's verdict on a held call, and queues its row.
fn settle(db: &Connection, agent: &Registration, client: &str, answered: JudgedCall) -> Result<()> {
    let answered = JudgedCall { cause: Cause::Operator, ..answered };
    policy::forget_failures(db, agent.handle)?;
    policy::set_call(db, agent.handle, &answered)?;
    let verdict = (Judge::Operator, answered.verdict.into());
    requests::queue_row(db, &verdict_row(db, client, agent, verdict, &answered.reason, Some(&answered))?)
}

/// Refuses the agent's held call, if it has one. After a Stop or an Interrupt, that call must not run.
pub fn refuse_held(db: &Connection, agent: &Registration, client: &str, reason: &str) -> Result<()> {
    let Some(held) = policy::call(db, agent.handle)?.filter(|call| call.verdict == ToolVerdict::Hold) else {
        return Ok(());
    };
    settle(db, agent, client, JudgedCall { verdict: ToolVerdict::Refuse, reason: reason.into(), ..held })
}

/// Forgets a standing answer, which is named by its id or by a kind such as `git push`.
pub fn forget(cx: &Context, op: &mut Op, [answer]: [&str; 1], _: Plain) -> Result<Done> {
    once::commit(cx, op, "forget", |db, op| {
        let forgotten = policy::forget_answers(db, answer.parse().ok(), &one_line(answer, 400))?;
        if forgotten == 0 {
            bail!(NotFound, "there is no answer {}; `yog rules` shows them", quoted(answer));
        }
        op.summary = format!("Forgot {}: {}", count(forgotten, "answer"), one_line(answer, 200));
        Ok(())
    })?;
    Ok(op.done())
}

pub fn revoke(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    once::commit(cx, op, "revoke", |db, _| set_revoked(db, &agent, true))?;
    op.summary = format!(
        "Revoked the rights of agent {}: it and its descendants ask for everything beyond reading",
        agent.handle
    );
    survey::record(cx, &agent)
}

pub fn restore(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    once::commit(cx, op, "restore", |db, _| {
        if let Some(parent) = agent.parent
            && agents::get(db, parent)?.is_some_and(|parent| parent.revoked)
        {
            bail!(Refused, "the rights of its parent are revoked, and that reaches it too; run `yog restore {parent}`");
        }
        set_revoked(db, &agent, false)
    })?;
    calls::wake_those_no_longer_held(cx);
    op.summary = format!("Restored the rights of agent {}", agent.handle);
    survey::record(cx, &agent)
}

fn set_revoked(db: &Connection, top: &Registration, revoked: bool) -> Result<()> {
    for agent in agents::subtree(db, top)? {
        policy::set_revoked(db, agent.handle, revoked)?;
    }
    Ok(())
}
