//! The tokens and dollars of every model call, with the prices and budgets that go with them.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, Row};
use strum::{Display, VariantArray, VariantNames};

use super::agents::{AGENTS, set_column};
use super::changes::touch;
use super::sql::{Json, Sql, first, json};
use crate::model::catalog;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::name::{ContextName, ProviderName, WorkspaceName};
use crate::model::record::Map;
use crate::model::report::Cost;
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
    Usec::now().day().saturating_sub(jiff::Span::new().days(back.min(36_500))).to_string()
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
        "INSERT INTO ledger (at, day, purpose, workspace, root, agent, project, task, provider, model, context, fleet)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            Usec::now(),
            day(0),
            account.purpose.as_str(),
            account.agent.map(|agent| &agent.workspace),
            charged.map(|agent| agent.root),
            charged.map(|agent| agent.handle),
            assignment.map(|task| task.project.to_string_lossy()),
            assignment.map(|task| &task.id),
            account.provider,
            account.model,
            account.agent.and_then(Registration::context),
            charged.and_then(Registration::fleets_task).map(|task| task.project.to_string_lossy()),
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

/// Returns what a project's fleet has spent since it was last started.
pub fn of_fleet(db: &Connection, project: &Path) -> Result<Total> {
    total(db, format!("fleet {}", project.display()))
}

pub fn restart_fleet(db: &Connection, project: &Path) -> Result<()> {
    db.run("DELETE FROM totals WHERE key = 'fleet ' || ?", [project.to_string_lossy()]).map(drop)
}

/// The model calls of one tree in a span of time, or those of the monitor.
pub struct Share {
    pub root: Option<Handle>,
    /// The project of the tree's task.
    pub project: Option<PathBuf>,
    pub cost: Cost,
}

pub fn shares_since(db: &Connection, time: Usec, context: Option<&ContextName>) -> Result<Vec<Share>> {
    let sql = "SELECT root, project, count(*) AS calls, sum(input + output) AS tokens, total(cost) AS usd,
                   sum(cost IS NULL) AS unpriced_calls
               FROM ledger WHERE at >= ?1 AND (?2 IS NULL OR context = ?2) GROUP BY root, project";
    db.all(sql, (time, context), |row| {
        let cost = Cost {
            cost_usd: row.get("usd")?,
            calls: row.get("calls")?,
            unpriced_calls: row.get("unpriced_calls")?,
            tokens: row.get("tokens")?,
        };
        Ok(Share { root: row.get("root")?, project: row.get::<_, Option<String>>("project")?.map(Into::into), cost })
    })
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
    context: Option<&ContextName>,
) -> Result<Vec<Spent>> {
    let group = match by {
        Grouping::Day => "day",
        Grouping::Workspace => "workspace",
        Grouping::Agent => "iif(purpose = 'monitor', purpose, root)",
        Grouping::Model => "model",
        Grouping::Task => "task",
    };
    let order = if matches!(by, Grouping::Day) { "label DESC" } else { "usd DESC, input DESC" };
    let sql = format!(
        "SELECT {group} AS label, sum(input) AS input, sum(output) AS output, sum(cache_read) AS cache_read,
                sum(cache_write) AS cache_write, sum(estimated) > 0 AS estimated, sum(calls) AS calls,
                iif(sum(unpriced) < sum(calls), sum(cost), NULL) AS usd, sum(unpriced) AS unpriced_calls
         FROM daily
         WHERE day >= coalesce(?1, '') AND (?2 IS NULL OR workspace = ?2) AND (?3 IS NULL OR root = ?3)
             AND (?4 IS NULL OR context = ?4)
         GROUP BY label ORDER BY {order}"
    );
    db.all(&sql, (since, workspace, root, context), |row| {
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
    let key = (&priced.provider, &priced.model);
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
    set_column(db, root, "budget", Json(budget))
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
                   'cache_write_tokens', cache_write, 'cost_usd', cost, 'context', context,
                   'estimated', json(iif(estimated, 'true', 'null')))) AS call
               FROM ledger WHERE id > ? ORDER BY id LIMIT ?";
    let calls = db.all(sql, (after, limit), |row| Ok((row.get("id")?, json(row, "call")?)))?;
    Ok((calls, db.one("SELECT coalesce(max(id), 0) FROM ledger", [], first)?.unwrap_or(0)))
}
