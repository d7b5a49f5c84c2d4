//! The check before each model call, and the count of what it uses.

use super::{Caller, Progress, Target};
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::name::ProviderName;
use crate::model::spend::{CacheLife, Usd};
use crate::model::task::Fleet;
use crate::model::usage::Usage;
use crate::store::ledger::{self, Account, Purpose};
use crate::store::settings::CEILING;
use crate::store::{Connection, tasks};

/// One attempt's row in the ledger. It is added at the first write, and updated as more usage is known.
#[derive(Default)]
pub(super) struct LedgerRow {
    id: Option<i64>,
    usage: Usage,
}

impl LedgerRow {
    pub fn exists(&self) -> bool {
        self.id.is_some()
    }

    /// Stores the attempt's usage so far and reports it, unless the row has that already.
    pub fn write(&mut self, caller: Caller<'_>, target: &Target, usage: Usage, cache: CacheLife) -> Result<()> {
        if self.exists() && self.usage == usage {
            return Ok(());
        }
        self.id = Some(caller.db.write(|db| ledger::write(db, caller.account(target), self.id, usage, cache))?);
        let before = std::mem::replace(&mut self.usage, usage);
        (caller.report)(Progress::Usage(before, usage))
    }
}

/// Says why a spending limit forbids the call, with the command that lifts the limit. Returns `None` if the call may be
/// made.
pub fn obstacle(db: &Connection, Account { purpose, agent, provider, model }: Account<'_>) -> Result<Option<String>> {
    // The monitor's calls count only towards the day.
    let charged = agent.filter(|_| purpose != Purpose::Monitor);
    let ceiling = CEILING.get(db)?;
    if ceiling.is_some()
        && let Some(why) = charged.and_then(|agent| agent.program()?.why_unmetered())
    {
        return Ok(Some(format!("a daily ceiling is set, and {why}; to go on, lift it: yog ceiling off")));
    }
    let fleet = match charged.and_then(Registration::fleets_task) {
        Some(task) => tasks::fleet_settings(db, &task.project)?,
        None => None,
    };
    let has_dollar_limit = ceiling.is_some()
        || fleet.as_ref().is_some_and(|fleet| fleet.total_budget_usd.is_some())
        || charged.is_some_and(|agent| agent.budget.usd.is_some());
    if has_dollar_limit && let Some(why) = lack_of_price(db, provider, model)? {
        return Ok(Some(why));
    }
    if let Some(ceiling) = ceiling
        && let Some(why) = of_day(db, ceiling)?
    {
        return Ok(Some(why));
    }
    if let Some(fleet) = &fleet
        && let Some(why) = of_fleet(db, fleet)?
    {
        return Ok(Some(why));
    }
    charged.map_or(Ok(None), |agent| of_tree(db, agent))
}

/// Says that a dollar limit cannot be kept with this model, if it has no price.
pub fn lack_of_price(db: &Connection, provider: &ProviderName, model: &str) -> Result<Option<String>> {
    if ledger::price(db, provider, model)?.is_some() {
        return Ok(None);
    }
    Ok(Some(format!(
        "a dollar limit is set, and {model} has no price; give it one, in dollars per million tokens: \
         yog price {provider} {model} INPUT OUTPUT"
    )))
}

/// Says that the daily ceiling is reached, if it is.
fn of_day(db: &Connection, ceiling: Usd) -> Result<Option<String>> {
    let spent = Usd(ledger::today(db)?.usd);
    Ok(reached(spent.0, &ceiling).then(|| {
        format!("{spent} is spent today, and the daily ceiling is {ceiling}; to go on, raise it: yog ceiling USD")
    }))
}

/// Says that an agent's tree has spent its budget of dollars or of tokens, if it has.
fn of_tree(db: &Connection, Registration { root, budget, .. }: &Registration) -> Result<Option<String>> {
    let spent = ledger::of_tree(db, *root)?;
    if let Some(limit) = budget.usd.filter(|limit| reached(spent.usd, limit)) {
        return Ok(Some(format!(
            "{} of its budget of {limit} is spent; to go on, raise it: yog budget {root} USD",
            Usd(spent.usd)
        )));
    }
    Ok(budget.tokens.filter(|limit| spent.tokens >= *limit).map(|limit| {
        format!(
            "{} of its budget of {limit} tokens are used; to go on, raise it: yog budget {root} --tokens N",
            spent.tokens
        )
    }))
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
