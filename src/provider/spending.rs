//! The check before each model call.

use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::name::ProviderName;
use crate::model::spend::Usd;
use crate::model::task::Fleet;
use crate::store::ledger::{self, Account, Purpose};
use crate::store::settings::CEILING;
use crate::store::{Connection, tasks};

/// Says why a spending limit forbids the call, with the command that lifts the limit. Returns `None` if the call may be
/// made.
pub fn obstacle(db: &Connection, Account { purpose, agent, provider, model }: Account<'_>) -> Result<Option<String>> {
    let ceiling = CEILING.get(db)?;
    let tree = agent.filter(|_| purpose != Purpose::Monitor).map(|agent| (agent.root, agent.budget));
    if ceiling.is_some()
        && let Some(why) = tree.and(agent).and_then(|agent| agent.program()?.why_unmetered())
    {
        return Ok(Some(format!("a daily ceiling is set, and {why}; to go on, lift it: yog ceiling off")));
    }
    let fleets_task = tree.and(agent).and_then(Registration::fleets_task);
    let fleet = fleets_task.map(|task| tasks::fleet_settings(db, &task.project)).transpose()?.flatten();
    let has_total = fleet.as_ref().is_some_and(|fleet| fleet.total_budget_usd.is_some());
    if (ceiling.is_some() || has_total || tree.is_some_and(|(_, budget)| budget.usd.is_some()))
        && let Some(why) = lack_of_price(db, provider, model)?
    {
        return Ok(Some(why));
    }
    let today = ledger::today(db)?.usd;
    if let Some(ceiling) = ceiling.filter(|ceiling| reached(today, ceiling)) {
        return Ok(Some(format!(
            "{} is spent today, and the daily ceiling is {ceiling}; to go on, raise it: yog ceiling USD",
            Usd(today)
        )));
    }
    if let Some(why) = fleet.map(|fleet| of_fleet(db, &fleet)).transpose()?.flatten() {
        return Ok(Some(why));
    }
    let Some((root, budget)) = tree else { return Ok(None) };
    let spent = ledger::of_tree(db, root)?;
    let dollars = budget.usd.filter(|limit| reached(spent.usd, limit)).map(|limit| {
        format!("{} of its budget of {limit} is spent; to go on, raise it: yog budget {root} USD", Usd(spent.usd))
    });
    let tokens = budget.tokens.filter(|limit| spent.tokens >= *limit);
    Ok(dollars.or(tokens.map(|limit| {
        format!(
            "{} of its budget of {limit} tokens are used; to go on, raise it: yog budget {root} --tokens N",
            spent.tokens
        )
    })))
}

/// Says that a dollar limit cannot be kept with this model, if it has no price.
pub fn lack_of_price(db: &Connection, provider: &ProviderName, model: &str) -> Result<Option<String>> {
    Ok(ledger::price(db, provider, model)?.is_none().then(|| format!(
            "a dollar limit is set, and {model} has no price; give it one, in dollars per million tokens: yog price {provider} {model} INPUT OUTPUT"
)))
}

/// Says that a fleet has spent its total budget, if it has.
pub fn of_fleet(db: &Connection, fleet: &Fleet) -> Result<Option<String>> {
    let spent = Usd(ledger::of_fleet(db, &fleet.project)?.usd);
    Ok(fleet.total_budget_usd.filter(|limit| reached(spent.0, limit)).map(|limit| {
        let again = fleet.command_for_new_total();
        format!("{spent} of the fleet's total budget of {limit} is spent; to go on, give it a new one: {again}")
    }))
}

fn reached(spent: f64, limit: &Usd) -> bool {
    // Sums of decimal fractions fall just short of the round number that they stand for.
    spent + 1e-9 >= limit.0
}
