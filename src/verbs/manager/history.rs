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

pub fn batch(cx: &Context, [kind]: [&str; 1], History { after }: History) -> Result<Batch> {
    let kind: Kind = clap::ValueEnum::from_str(kind, true)
        .map_err(|_| error!(InvalidArgs, "{} is not a kind of history; use op, call or job", quoted(kind)))?;
    let wrong = || error!(InvalidArgs, "option `after`: give the `cursor` of the batch before");
    let numbers = |text: &str| {
        text.split_once(':').and_then(|(file, at)| Some((file.parse().ok()?, at.parse().ok()?))).ok_or_else(wrong)
    };
    let (file, at): (u32, u64) = after.as_deref().map(numbers).transpose()?.unwrap_or_default();
    let of_table = |(rows, last): (Vec<(u64, Map)>, u64)| {
        let reached = rows.last().map_or(last, |(number, _)| *number);
        (
            rows.into_iter().map(|(_, row)| row).collect(),
            (reached < last).then_some((0, reached)),
            reached as f64 / last.max(1) as f64,
        )
    };
    let after = at.min(i64::MAX as u64);
    let (rows, next, share): (Vec<Map>, _, _) = match kind {
        Kind::Op => cx.log.forward(file, at)?,
        Kind::Call => of_table(cx.db.read(|db| ledger::calls_after(db, after, ROWS))?),
        Kind::Job => {
            let (entries, last) = cx.db.read(|db| jobs::numbered_after(db, after, ROWS))?;
            of_table((entries.into_iter().map(|(number, job)| (number, job_row(&job.record()))).collect(), last))
        }
    };
    let (mut lines, mut agents) = (String::new(), HashMap::new());
    for mut row in rows {
        if let Some(handle) = row.get("agent").and_then(|agent| agent.as_str()?.parse::<Handle>().ok()) {
            let agent = match agents.entry(handle) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(cx.db.read(|db| agents::get(db, handle))?),
            };
            agent.iter().for_each(|agent| add_family(&mut row, agent));
        }
        if let Some(usec) = row.get("ts_usec").and_then(Value::as_i64) {
            row.insert("time".into(), format!("{:.6}", Usec(usec).timestamp()).into());
        }
        row.insert("kind".into(), kind.as_str().into());
        lines += &format!("{}\n", Value::Object(row));
    }
    Ok(Batch { lines, cursor: next.map(|(file, at)| format!("{file}:{at}")), share })
}

/// So that a query can gather an agent's tree, or a task's work, without a join.
fn add_family(row: &mut Map, agent: &Registration) {
    row.entry("root").or_insert(agent.root.as_str().into());
    if let Some(task) = &agent.assignment {
        row.entry("task").or_insert(task.id.as_str().into());
    }
}

/// Under the keys that ops have for the same things.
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
