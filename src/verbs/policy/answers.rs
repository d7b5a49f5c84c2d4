//! Answer, Forget, Revoke and Restore.

use std::collections::BTreeSet;

use super::situation::Situation;
use super::{calls, verdict_row};
use crate::context::{Context, Lock};
use crate::lifecycle::{drivers, launch};
use crate::model::agent::Agent;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::health::Done;
use crate::model::limits::{REASON_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::{Answer, Plain};
use crate::model::policy::{Cause, Confinement, Judge, JudgedCall, OPERATOR_SAYS, Reach, Standing, ToolVerdict};
use crate::model::text::{command_line, count, one_line, quoted};
use crate::registry::{find, survey};
use crate::store::runs::Wake;
use crate::store::{Connection, agents, policy, private, requests, turns};
use crate::verbs::once;

pub fn answer(cx: &Context, op: &mut Op, [agent, verdict]: [&str; 2], options: Answer) -> Result<Agent> {
    let verdict = clap::ValueEnum::from_str(verdict, true).ok().filter(|verdict| *verdict != ToolVerdict::Hold);
    let verdict = verdict.ok_or_else(|| error!(InvalidArgs, "the verdict must be pass or refuse"))?;
    let agent = find::for_action(cx, op, agent)?;
    check_options(verdict, &options)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    let begun = once::step(cx, op, "answer", |step| {
        let held = held_call(cx, agent.handle, options.call.as_deref())?;
        let situation = Situation::of_agent(cx, &agent)?;
        if verdict == ToolVerdict::Pass {
            require_passable(&situation, &agent, &held)?;
        }
        let standing = standing(&situation, step.op, &agent, &held, verdict, &options)?;
        if options.unconfined {
            let environment =
                options.environment.clone().unwrap_or_default().completed_by(cx.systemd.environment()?)?;
            require_unconfinable(cx, &situation, &agent, &held, &environment)?;
            private::keep_environment(&cx.paths.lent_environment(agent.handle), &environment)?;
        }
        let confinement = if options.unconfined { Confinement::Unconfined } else { Confinement::AsConfigured };
        let how = if options.unconfined { ", unconfined," } else { "" };
        step.commit(|db, op| {
            op.summary =
                format!("Answered {verdict}{how} to agent {}: {}", agent.handle, command_line(&held.shown, 200));
            op.unconfined = confinement.flag();
            for answer in &standing {
                policy::add_answer(db, answer)?;
                op.summary += &format!("; `{}` gets that from now on in this {}", answer.kind, answer.scope);
            }
            let mut reason = format!("the operator answered {verdict}{how} in op {}", op.id);
            if let Some(why) = &options.reason {
                reason += &format!("{OPERATOR_SAYS}{}", why.trim());
            }
            settle(db, &agent, &op.client, JudgedCall { verdict, reason, confinement, ..held })?;
            launch::begin(cx, db, &agent, Wake::Anyway)
        })
    })?;
    drivers::launch(cx, &agent, begun)?;
    calls::wake_those_no_longer_held(cx);
    survey::record(cx, &agent)
}

fn check_options(verdict: ToolVerdict, Answer { scope, reason, unconfined, .. }: &Answer) -> Result<()> {
    if let Some(reason) = reason {
        require_text("reason", reason, REASON_BYTES)?;
        if verdict == ToolVerdict::Pass {
            bail!(InvalidArgs, "only a refusal takes a reason; to tell the model something, use `yog message`");
        }
    }
    if *unconfined && (verdict != ToolVerdict::Pass || scope.is_some_and(|scope| scope != Reach::Call)) {
        bail!(
            InvalidArgs,
            "`unconfined` goes only with a pass of one call; for a daily command, give the project a rule"
        );
    }
    Ok(())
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

fn require_passable(situation: &Situation, agent: &Registration, held: &JudgedCall) -> Result<()> {
    let handle = agent.handle;
    if matches!(held.cause, Cause::Question { .. }) {
        bail!(Refused, "agent {handle} has asked a question; answer it with `yog message {handle} TEXT`");
    }
    if let Some(refused) = situation.rules.judge(&held.acts).into_iter().find(|act| act.verdict == ToolVerdict::Refuse)
    {
        bail!(
            Refused,
            "no answer passes this call, because {}; run `yog answer {handle} refuse REASON`",
            refused.reason
        );
    }
    Ok(())
}

/// Refuses what is no command, and a command that would run a changed file of which its approval has not warned.
fn require_unconfinable(
    cx: &Context,
    situation: &Situation,
    agent: &Registration,
    held: &JudgedCall,
    environment: &Environment,
) -> Result<()> {
    if held.tool != "bash" {
        bail!(Refused, "only a command can run unconfined, and this is a call of {}", quoted(&held.tool));
    }
    let search_path = environment.0.get("PATH").map_or("", String::as_str);
    let mut new = calls::changed_files(cx, situation, &held.acts, search_path);
    new.retain(|file| !held.approval.changed_files.contains(file));
    if new.is_empty() {
        return Ok(());
    }
    let mut warned = held.clone();
    warned.approval.changed_files.extend(new.iter().cloned());
    cx.db.write(|db| match policy::call(db, agent.handle)? {
        Some(now) if now == *held => policy::set_call(db, agent.handle, &warned),
        _ => Ok(()),
    })?;
    bail!(
        Refused,
        "the command may also run {}, which an agent has changed; look at that, and answer again if it is sound",
        new.join(", ")
    )
}

/// Returns a standing answer for each kind of command that the call is held for.
fn standing(
    situation: &Situation,
    op: &Op,
    agent: &Registration,
    held: &JudgedCall,
    verdict: ToolVerdict,
    Answer { scope, reason, .. }: &Answer,
) -> Result<Vec<Standing>> {
    let scope = scope.unwrap_or(Reach::Call);
    let target = match scope {
        Reach::Call => return Ok(Vec::new()),
        Reach::Agent => agent.handle.to_string(),
        Reach::Project => situation.confines.project.display().to_string(),
        Reach::Workspace => agent.workspace.to_string(),
    };
    let acts = situation.rules.judge(&held.acts);
    let kinds: Option<BTreeSet<String>> =
        acts.into_iter().filter(|part| part.verdict == ToolVerdict::Hold).map(|part| part.kind).collect();
    let Some(kinds) = kinds.filter(|kinds| !kinds.is_empty() && held.cause == Cause::Rules) else {
        bail!(
            Refused,
            "this call is not held for being a kind of command that yog can name; answer it without a scope"
        );
    };
    let answer = |kind| Standing { id: op.id, kind, verdict, scope, target: target.clone(), reason: reason.clone() };
    Ok(kinds.into_iter().map(answer).collect())
}

/// Stores the operator's verdict on a held call, and queues its row.
fn settle(db: &Connection, agent: &Registration, client: &str, answered: JudgedCall) -> Result<()> {
    let answered = JudgedCall { cause: Cause::Operator, ..answered };
    turns::forget_calls(db, agent.handle)?;
    policy::set_call(db, agent.handle, &answered)?;
    let verdict = (Judge::Operator, answered.verdict.into());
    requests::queue_row(db, &verdict_row(db, client, agent, verdict, &answered.reason, Some(&answered))?)
}

/// Refuses the agent's held call, if it has one. After a Stop or an Interrupt that call must not run, nor one that was
/// passed unconfined and has yet to start.
pub fn refuse_held(cx: &Context, db: &Connection, agent: &Registration, client: &str, reason: &str) -> Result<()> {
    let is_pending =
        |call: &JudgedCall| call.verdict == ToolVerdict::Hold || call.confinement == Confinement::Unconfined;
    let Some(held) = policy::call(db, agent.handle)?.filter(is_pending) else { return Ok(()) };
    private::take_environment(&cx.paths.lent_environment(agent.handle));
    let refused = JudgedCall {
        verdict: ToolVerdict::Refuse,
        reason: reason.into(),
        confinement: Confinement::AsConfigured,
        ..held
    };
    settle(db, agent, client, refused)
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
