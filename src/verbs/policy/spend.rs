//! Prices, the ceiling, budgets, and what has been spent.

use super::{for_each_parked, verdict_row};
use crate::config::Guards;
use crate::context::Context;
use crate::job::confines;
use crate::lifecycle::{drivers, launch};
use crate::model::agent::Agent;
use crate::model::engine::{Payment, Program};
use crate::model::error::{Result, bail};
use crate::model::facts::{Registration, Setup};
use crate::model::handle::Handle;
use crate::model::health::Done;
use crate::model::limits::{WORD_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::{Paging, SetBudget, SetCeiling, SetPrice, Spend};
use crate::model::policy::{Judge, Verdict};
use crate::model::spend::{Budget, Grouping, LongPrompt, Price, PricedModel, Rates, Spent, Usd};
use crate::provider::spending;
use crate::registry::{find, survey};
use crate::store::ledger::{self, Account, Purpose};
use crate::store::runs::Wake;
use crate::store::settings::{CEILING, MONITOR};
use crate::store::{agents, providers, requests};
use crate::verbs::action::rows;
use crate::verbs::once;

/// Parks an agent, because the adapter has found a limit in the way of its model call.
pub fn park(cx: &Context, agent: &Registration, call: Account<'_>, why: &str) -> Result<()> {
    let row = cx.db.write(|db| {
        ledger::park(db, agent.handle, call, why)?;
        verdict_row(db, &format!("agent {}", agent.handle), agent, (Judge::Budget, Verdict::Hold), why, None)
    })?;
    cx.record(row)
}

/// Lets each parked agent go on that no limit holds any more. Another limit may now be the reason for the rest.
pub fn resume(cx: &Context, client: &str) {
    for_each_parked(cx, |agent| {
        if agent.over_limit.is_none() {
            return Ok(());
        }
        let begun = cx.db.write(|db| {
            let Some((provider, model)) = ledger::parked_call(db, agent.handle)? else { return Ok(None) };
            let call = Account { purpose: Purpose::Agent, agent: Some(agent), provider: &provider, model: &model };
            if let Some(why) = spending::obstacle(db, call)? {
                ledger::park(db, agent.handle, call, &why)?;
                return Ok(None);
            }
            let verdict = (Judge::Budget, Verdict::Pass);
            requests::queue_row(db, &verdict_row(db, client, agent, verdict, "no limit holds it any more", None)?)?;
            launch::begin(cx, db, agent, Wake::Anyway)
        })?;
        rows::write_queued(cx);
        drivers::launch(cx, agent, begun).map(drop)
    });
}

/// Does what [`resume`] does after a tree has got another model, which may have the price that the first one lacked.
pub fn resume_on_other_model(cx: &Context, root: Handle, client: &str) -> Result<()> {
    cx.db.write(|db| {
        for agent in agents::tree(db, root)? {
            let (Some(why), Some(Setup { model, .. })) = (&agent.over_limit, &agent.setup) else { continue };
            let call = Account { purpose: Purpose::Agent, agent: None, provider: &model.provider, model: &model.model };
            ledger::park(db, agent.handle, call, why)?;
        }
        Ok(())
    })?;
    resume(cx, client);
    Ok(())
}

pub fn set_price(cx: &Context, op: &mut Op, [provider, model]: [&str; 2], options: SetPrice) -> Result<PricedModel> {
    require_text("model id", model, WORD_BYTES)?;
    let (provider, Some(input), Some(output)) = (provider.parse()?, options.input, options.output) else {
        bail!(InvalidArgs, "the options `input` and `output` are needed, in dollars per million tokens");
    };
    if cx.db.read(providers::all)?.iter().all(|known| known.name != provider) {
        bail!(NotFound, "there is no provider {provider}; `yog provider list` shows them");
    }
    let rates = Rates {
        input,
        output,
        cache_read: options.cache_read.unwrap_or(input),
        cache_write: options.cache_write.unwrap_or(input),
    };
    let known = cx.db.read(|db| ledger::price(db, &provider, model))?;
    let price = match (options.above_tokens, known) {
        (None, _) => Price { rates, long_prompt: None },
        (Some(above_tokens), Some(known)) => Price { long_prompt: Some(LongPrompt { above_tokens, rates }), ..known },
        (Some(_), None) => bail!(Refused, "{model} has no price for shorter prompts yet; set that first"),
    };
    let priced = PricedModel { provider, model: model.to_owned(), price, source: None };
    once::commit(cx, op, "set", |db, _| ledger::set_price(db, &priced))?;
    op.summary = format!("Priced {model} on {} at {input} in and {output} out, per million tokens", priced.provider);
    if let Some(tokens) = options.above_tokens {
        op.summary += &format!(", for prompts above {tokens} tokens");
    }
    resume(cx, &op.client);
    Ok(priced)
}

pub fn set_ceiling(cx: &Context, op: &mut Op, _: [&str; 0], SetCeiling { usd, off }: SetCeiling) -> Result<Done> {
    if usd.is_some() == off {
        bail!(InvalidArgs, "give either the option `usd` or the option `off`");
    }
    once::commit(cx, op, "set", |db, op| {
        CEILING.set(db, usd.as_ref())?;
        let ceiling = usd.map_or("There is no daily ceiling".into(), |usd| format!("The daily ceiling is {usd}"));
        op.summary = format!("{ceiling}; {} is spent today", Usd(ledger::today(db)?.usd));
        Ok(())
    })?;
    resume(cx, &op.client);
    Ok(op.done())
}

pub fn set_budget(
    cx: &Context,
    op: &mut Op,
    [agent]: [&str; 1],
    SetBudget { usd, tokens, off }: SetBudget,
) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    if (usd.is_some() || tokens.is_some()) == off {
        bail!(InvalidArgs, "give the option `usd` or `tokens`, or else the option `off`");
    }
    if usd.is_some()
        && let Some(why) = agent.program().and_then(Program::why_unmetered)
    {
        bail!(Refused, "{why}; give it a budget in tokens");
    }
    let budget = if off {
        Budget::default()
    } else {
        Budget { usd: usd.or(agent.budget.usd), tokens: tokens.or(agent.budget.tokens) }
    };
    op.summary = format!("The tree of agent {} has {budget}", agent.root);
    once::commit(cx, op, "set", |db, _| ledger::set_budget(db, agent.root, budget))?;
    resume(cx, &op.client);
    survey::record(cx, &agent)
}

/// Describes the limits on a new agent, for the caller of Start.
pub fn limits_on(cx: &Context, agent: &Registration) -> Result<Vec<String>> {
    let budget = (agent.budget != Budget::default()).then(|| agent.budget.to_string());
    let guards = confines::guards_of_tree(cx, agent.root)?;
    let mut limits = limits_with(cx, Vec::from_iter(budget), agent.program(), &guards)?;
    if agent.setup.as_ref().is_some_and(|setup| setup.unattended) {
        limits.push(UNATTENDED.to_owned());
    }
    Ok(limits)
}

/// How the option `unattended` is described in a list of limits.
pub const UNATTENDED: &str = "unattended, so held calls and questions are refused";

/// Describes the limits that hold for an agent. The list begins with `budgets`, which the caller has described.
pub fn limits_with(
    cx: &Context,
    budgets: Vec<String>,
    program: Option<&Program>,
    guards: &Guards,
) -> Result<Vec<String>> {
    let (ceiling, today, monitor) =
        cx.db.read(|db| Ok((CEILING.get(db)?, Usd(ledger::today(db)?.usd), MONITOR.get(db)?)))?;
    let mut limits = budgets;
    if let Some(ceiling) = ceiling {
        limits.push(format!("a daily ceiling of {ceiling}, of which {today} is spent"));
    }
    if limits.is_empty() {
        limits.push("no spending limit".into());
    }
    if program.is_some_and(|program| program.payment != Payment::Key) {
        limits.push("spend is an estimate".into());
    }
    limits.push(match confines::form(cx, guards) {
        None => "sandbox off".into(),
        Some(form) if guards.sandbox.network => format!("sandbox on, with {}", form.name()),
        Some(form) => format!("sandbox on, without network, with {}", form.name()),
    });
    if let Some(armed) = monitor {
        limits.push(format!("monitor on, with {}", armed.model));
    }
    Ok(limits)
}

pub fn prices(cx: &Context, _: [&str; 0], options: Paging) -> Result<Vec<PricedModel>> {
    options.apply(cx.db.read(ledger::prices)?, |priced| format!("{}/{}", priced.provider, priced.model))
}

pub fn spend(
    cx: &Context,
    _: [&str; 0],
    Spend { by, days, workspace, agent, context, limit, after }: Spend,
) -> Result<Vec<Spent>> {
    // A deleted agent is still in the ledger.
    let root = agent
        .map(|text| find::agent(cx, &text).map(|agent| agent.root).or_else(|unknown| text.parse().map_err(|_| unknown)))
        .transpose()?;
    let since = days.map(|days| ledger::day(days.saturating_sub(1)));
    let rows = cx
        .db
        .read(|db| ledger::spent(db, by.unwrap_or(Grouping::Day), since, workspace.as_ref(), root, context.as_ref()))?;
    Paging { limit, after }.apply(rows, |row| row.group.clone())
}
