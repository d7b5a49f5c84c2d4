//! The check before each model call, and the count during it.

use brazen::Event;

use crate::model::error::Result;
use crate::model::spend::Usd;
use crate::store::ledger::{self, Account, Purpose};
use crate::store::settings::CEILING;
use crate::store::{Connection, Db};
use crate::substrate::brazen::Meter;

/// Why the call may not be made, with the command that lifts that.
pub fn obstacle(db: &Connection, Account { purpose, agent, provider, model }: Account<'_>) -> Result<Option<String>> {
    let ceiling = CEILING.get(db)?;
    let tree = agent.filter(|_| purpose == Purpose::Agent).map(|agent| (agent.root, agent.budget));
    if (ceiling.is_some() || tree.is_some_and(|(_, budget)| budget.usd.is_some()))
        && ledger::price(db, provider, model)?.is_none()
    {
        return Ok(Some(format!(
            "a dollar limit is set, and {model} has no price; give it one, in dollars per million tokens: yog price {provider} {model} INPUT OUTPUT"
        )));
    }
    // Sums of decimal fractions fall just short of the round number that they stand for.
    let reached = |spent: f64, limit: &Usd| spent + 1e-9 >= limit.0;
    let today = ledger::today(db)?.usd;
    if let Some(ceiling) = ceiling.filter(|ceiling| reached(today, ceiling)) {
        return Ok(Some(format!(
            "{} is spent today, and the daily ceiling is {ceiling}; to go on, raise it: yog ceiling USD",
            Usd(today)
        )));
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

/// Writes to the ledger each time that the provider reports usage, so a call that is killed still counts.
pub struct Count<'a> {
    db: &'a Db,
    account: Account<'a>,
    meter: Meter,
    row: Option<i64>,
}

impl<'a> Count<'a> {
    pub fn new(db: &'a Db, account: Account<'a>) -> Self {
        Self { db, account, meter: Meter::default(), row: None }
    }

    pub fn take(&mut self, event: &Event) -> Result<()> {
        if let Event::Usage(usage) = event {
            self.meter.take(usage);
            self.row = Some(self.db.write(|db| ledger::write(db, self.account, self.row, self.meter.usage()))?);
        }
        Ok(())
    }
}
