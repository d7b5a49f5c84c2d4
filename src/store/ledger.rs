//! The tokens and dollars of every model call, with the prices and budgets that go with them.

use rusqlite::{Connection, Row};
use strum::{Display, VariantArray, VariantNames};

use super::agents::AGENTS;
use super::changes::touch;
use super::sql::{Json, Sql, first, json};
use crate::model::catalog;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::name::{ProviderName, WorkspaceName};
use crate::model::record::Map;
use crate::model::spend::{Budget, CacheLife, Grouping, Price, PricedModel, Spent, Total};
use crate::model::time::Usec;
use crate::model::usage::Usage;
use crate::model::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Agent,
    Summary,
    Monitor,
}
impl_word!(Purpose);

/// Who makes a model call, for what, and with which model.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub purpose: Purpose,
    pub agent: Option<&'a Registration>,
    pub provider: &'a ProviderName,
    pub model: &'a str,
}

impl<'a> Account<'a> {
    /// Returns the agent whose budget the call counts towards. The monitor's calls count only towards the day.
    fn charged_agent(self) -> Option<&'a Registration> {
        self.agent.filter(|_| self.purpose != Purpose::Monitor)
    }
}

/// Returns the local date of `back` days ago.
pub fn day(back: u32) -> String {
    let today = Usec::now().timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).date();
    std::iter::successors(Some(today), |day| day.yesterday().ok())
        .take(back.min(36_500) as usize + 1)
        .last()
        .unwrap_or(today)
        .to_string()
}

/// Writes a call's usage so far. `row` is what an earlier write for the same call returned.
pub fn write(db: &Connection, account: Account<'_>, row: Option<i64>, usage: Usage, cache: CacheLife) -> Result<i64> {
    let row = match row {
        Some(row) => row,
        None => insert(db, account)?,
    };
    let cost = price(db, account.provider, account.model)?.map(|price| price.cost(usage, cache));
    let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, estimated } = usage;
    let sql = "UPDATE ledger SET input = ?, output = ?, cache_read = ?, cache_write = ?, estimated = ?, cost = ?
               WHERE id = ?";
    db.run(sql, (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, estimated, cost, row))?;
    if let Some(agent) = account.charged_agent() {
        touch(db, agent.handle)?;
    }
    Ok(row)
}

/// Adds a call's row, with no usage yet, and returns its id.
fn insert(db: &Connection, account: Account<'_>) -> Result<i64> {
    let charged = account.charged_agent();
    let assignment = charged.and_then(|agent| agent.assignment.as_ref());
    db.run(
        "INSERT INTO ledger (at, day, purpose, workspace, root, agent, project, task, provider, model)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            Usec::now(),
            day(0),
            account.purpose.as_str(),
            account.agent.map(|agent| &agent.workspace),
            charged.map(|agent| agent.root),
            charged.map(|agent| agent.handle),
            assignment.map(|task| task.project.to_string_lossy()),
            assignment.map(|task| &task.id),
            account.provider.as_str(),
            account.model,
        ),
    )?;
    Ok(db.last_insert_rowid())
}

fn total(db: &Connection, key: String) -> Result<Total> {
    let read = |row: &Row<'_>| Ok(Total { usd: row.get("usd")?, tokens: row.get("tokens")? });
    Ok(db.one("SELECT coalesce(cost, 0.0) AS usd, tokens FROM totals WHERE key = ?", [key], read)?.unwrap_or_default())
}

pub fn today(db: &Connection) -> Result<Total> {
    total(db, format!("day {}", day(0)))
}

pub fn of_tree(db: &Connection, root: Handle) -> Result<Total> {
    total(db, format!("tree {root}"))
}

fn usage(row: &Row<'_>) -> rusqlite::Result<Usage> {
    Ok(Usage {
        input_tokens: row.get("input")?,
        output_tokens: row.get("output")?,
        cache_read_tokens: row.get("cache_read")?,
        cache_write_tokens: row.get("cache_write")?,
        estimated: row.get("estimated")?,
    })
}

/// Sums the ledger by group. Days come latest first, and other groups most expensive first.
pub fn spent(
    db: &Connection,
    by: Grouping,
    since: Option<String>,
    workspace: Option<&WorkspaceName>,
    root: Option<Handle>,
) -> Result<Vec<Spent>> {
    let group = match by {
        Grouping::Day => "day",
        Grouping::Workspace => "workspace",
        Grouping::Agent => "iif(purpose = 'monitor', purpose, root)",
        Grouping::Model => "provider || '/' || model",
        Grouping::Task => "task",
    };
    let order = if matches!(by, Grouping::Day) { "label DESC" } else { "usd DESC, input DESC" };
    let sql = format!(
        "SELECT coalesce({group}, '') AS label, sum(input) AS input, sum(output) AS output,
                sum(cache_read) AS cache_read, sum(cache_write) AS cache_write, max(estimated) AS estimated,
                count(*) AS calls, sum(cost) AS usd, sum(cost IS NULL) AS unpriced_calls
         FROM ledger
         WHERE day >= coalesce(?1, '') AND (?2 IS NULL OR workspace = ?2) AND (?3 IS NULL OR root = ?3)
         GROUP BY label ORDER BY {order}"
    );
    db.all(&sql, (since, workspace, root), |row| {
        Ok(Spent {
            group: row.get("label")?,
            usage: usage(row)?,
            calls: row.get("calls")?,
            cost_usd: row.get("usd")?,
            unpriced_calls: row.get("unpriced_calls")?,
        })
    })
}

/// Lists the operator's own prices, and then the shipped ones that those do not replace.
pub fn prices(db: &Connection) -> Result<Vec<PricedModel>> {
    let mut prices: Vec<PricedModel> =
        db.all("SELECT price FROM prices ORDER BY provider, model", [], |row| json(row, "price"))?;
    let shipped: Vec<_> = catalog::prices()
        .filter(|shipped| prices.iter().all(|own| (&own.provider, &own.model) != (&shipped.provider, &shipped.model)))
        .collect();
    prices.extend(shipped);
    Ok(prices)
}

pub fn price(db: &Connection, provider: &ProviderName, model: &str) -> Result<Option<Price>> {
    Ok(prices(db)?
        .into_iter()
        .find(|priced| priced.provider == *provider && priced.model == model)
        .map(|priced| priced.price))
}

/// Sets a model's price, and prices its calls that had none. Those that had one keep their cost.
pub fn set_price(db: &Connection, priced: &PricedModel) -> Result<()> {
    let key = (priced.provider.as_str(), &priced.model);
    db.run("INSERT OR REPLACE INTO prices VALUES (?, ?, ?)", (key.0, key.1, Json(priced)))?;
    let unpriced = "FROM ledger WHERE provider = ? AND model = ? AND cost IS NULL";
    for agent in db.all(&format!("SELECT DISTINCT agent {unpriced} AND agent IS NOT NULL"), key, first)? {
        touch(db, agent)?;
    }
    let sql = format!("SELECT id, input, output, cache_read, cache_write, estimated {unpriced}");
    let calls: Vec<(i64, Usage)> = db.all(&sql, key, |row| Ok((row.get("id")?, usage(row)?)))?;
    for (id, usage) in calls {
        db.run("UPDATE ledger SET cost = ? WHERE id = ?", (priced.price.cost(usage, CacheLife::Minutes), id))?;
    }
    Ok(())
}

pub fn set_budget(db: &Connection, root: Handle, budget: Budget) -> Result<()> {
    db.run("UPDATE agents SET budget = ? WHERE handle = ?", (Json(budget), root))?;
    touch(db, root)
}

/// Notes that an agent waits because a spending limit forbids `call`. `why` says which limit.
pub fn park(db: &Connection, agent: Handle, call: Account<'_>, why: &str) -> Result<()> {
    db.run(
        "UPDATE agents SET over_limit = ?, parked_call = ? WHERE handle = ?",
        (why, Json((call.provider, call.model)), agent),
    )?;
    touch(db, agent)
}

/// Returns the provider and the model of the call that an agent was last parked on.
pub fn parked_call(db: &Connection, agent: Handle) -> Result<Option<(ProviderName, String)>> {
    let sql = "SELECT parked_call, handle FROM agents WHERE handle = ?";
    Ok(AGENTS.find(db, sql, [agent], |row| json(row, "parked_call"))?.flatten())
}

/// Returns the calls after the one numbered `after`, each with its number, and the highest number that there is.
pub fn calls_after(db: &Connection, after: u64, limit: u32) -> Result<(Vec<(u64, Map)>, u64)> {
    let sql = "SELECT id, json_patch('{}', json_object(
                   'id', 'call-' || id, 'ts_usec', at, 'day', day, 'purpose', purpose, 'workspace', workspace,
                   'root', root, 'agent', agent, 'project', project, 'task', task, 'provider', provider, 'model', model,
                   'input_tokens', input, 'output_tokens', output, 'cache_read_tokens', cache_read,
                   'cache_write_tokens', cache_write, 'cost_usd', cost,
                   'estimated', json(iif(estimated, 'true', 'null')))) AS call
               FROM ledger WHERE id > ? ORDER BY id LIMIT ?";
    let calls = db.all(sql, (after, limit), |row| Ok((row.get("id")?, json(row, "call")?)))?;
    Ok((calls, db.one("SELECT coalesce(max(id), 0) FROM ledger", [], first)?.unwrap_or(0)))
}
