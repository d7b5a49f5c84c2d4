//! History: every op, model call and job, a batch at a time.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::Value;

use crate::context::Context;
use crate::model::error::{Result, error};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::history::{Batch, Kind};
use crate::model::job::Job;
use crate::model::options::History;
use crate::model::record::{self, Map};
use crate::model::text::quoted;
use crate::model::time::Usec;
use crate::store::{agents, jobs, ledger};

const ROWS: u32 = 1000;

/// Where a batch begins: a file of the log and a place in it, or 0 and a row's number in a table.
type Cursor = (u32, u64);

/// A batch's rows, the cursor of the next batch if there is one, and the share of the whole that has been read.
type Rows = (Vec<Map>, Option<Cursor>, f64);

pub fn batch(cx: &Context, [kind]: [&str; 1], History { after }: History) -> Result<Batch> {
    let kind: Kind = clap::ValueEnum::from_str(kind, true)
        .map_err(|_| error!(InvalidArgs, "{} is not a kind of history; use op, call or job", quoted(kind)))?;
    let (file, at) = match &after {
        Some(cursor) => parse_cursor(cursor)?,
        None => (0, 0),
    };
    let (rows, next, share) = read_rows(cx, kind, file, at)?;
    Ok(Batch { lines: to_lines(cx, kind, rows)?, cursor: next.map(|(file, at)| format!("{file}:{at}")), share })
}

fn parse_cursor(text: &str) -> Result<Cursor> {
    let numbers = text.split_once(':').and_then(|(file, at)| Some((file.parse().ok()?, at.parse().ok()?)));
    numbers.ok_or_else(|| error!(InvalidArgs, "option `after`: give the `cursor` of the batch before"))
}

fn read_rows(cx: &Context, kind: Kind, file: u32, at: u64) -> Result<Rows> {
    let after = at.min(i64::MAX as u64);
    match kind {
        Kind::Op => cx.log.forward(file, at),
        Kind::Call => {
            let (calls, last) = cx.db.read(|db| ledger::calls_after(db, after, ROWS))?;
            Ok(of_table(calls, last))
        }
        Kind::Job => {
            let (entries, last) = cx.db.read(|db| jobs::numbered_after(db, after, ROWS))?;
            Ok(of_table(entries.into_iter().map(|(number, job)| (number, job_row(&job.record()))).collect(), last))
        }
    }
}

/// Makes a batch of numbered rows from a table whose last row has the number `last`.
fn of_table(rows: Vec<(u64, Map)>, last: u64) -> Rows {
    let reached = rows.last().map_or(last, |(number, _)| *number);
    let next = (reached < last).then_some((0, reached));
    let share = reached as f64 / last.max(1) as f64;
    (rows.into_iter().map(|(_, row)| row).collect(), next, share)
}

/// Writes each row as a line of JSON, with the keys that all kinds share.
fn to_lines(cx: &Context, kind: Kind, rows: Vec<Map>) -> Result<String> {
    let (mut lines, mut agents) = (String::new(), HashMap::new());
    for mut row in rows {
        if let Some(handle) = row.get("agent").and_then(|agent| agent.as_str()?.parse::<Handle>().ok()) {
            let agent = match agents.entry(handle) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(cx.db.read(|db| agents::get(db, handle))?),
            };
            if let Some(agent) = agent {
                add_root_and_task(&mut row, agent);
            }
        }
        if let Some(usec) = row.get("ts_usec").and_then(Value::as_i64) {
            row.insert("time".into(), format!("{:.6}", Usec(usec).timestamp()).into());
        }
        row.insert("kind".into(), kind.as_str().into());
        lines += &format!("{}\n", Value::Object(row));
    }
    Ok(lines)
}

/// Adds the agent's root and task, so that a query can gather an agent's tree, or a task's work, without a join.
fn add_root_and_task(row: &mut Map, agent: &Registration) {
    row.entry("root").or_insert(agent.root.as_str().into());
    if let Some(task) = &agent.assignment {
        row.entry("task").or_insert(task.id.as_str().into());
    }
}

/// Turns a job's record into a row, with the keys that ops have for the same things.
fn job_row(job: &Job) -> Map {
    let mut row = record::to_map(job);
    row.retain(|key, _| !["handle", "started_usec", "directory", "follow", "notices"].contains(&key.as_str()));
    let same = serde_json::json!({
        "id": job.handle,
        "ts_usec": job.started_usec,
        "cwd": job.directory,
        "duration_ms": job.readings.wall_usec.map(|usec| usec / 1000),
    });
    row.extend(record::to_map(&same));
    row
}
