//! Ops and Ack, which read the record and acknowledge its failures.

use std::collections::HashSet;

use crate::context::Context;
use crate::model::error::{Result, bail, error};
use crate::model::handle::{Handle, Kind};
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::{Ack, Ops};
use crate::model::record::Map;
use crate::model::text::{count, quoted};
use crate::registry::find;
use crate::store::{failures, handles};
use crate::verbs::once;

const OPS_PAGE: u32 = 50;
/// At 4096 bytes each, this many rows fill a reply.
const MOST_OPS: u32 = 4096;

/// Lists rows, newest first.
pub fn ops(cx: &Context, _: [&str; 0], options: Ops) -> Result<Vec<Map>> {
    rows(cx, options, &[])
}

/// Lists the rows that match the options, and have each value that `also` gives for a key, newest first.
pub fn rows(cx: &Context, options: Ops, also: &[(&str, Option<&str>)]) -> Result<Vec<Map>> {
    // A deleted agent still has its rows.
    let handle = |text: &str| {
        find::agent(cx, text).map(|agent| agent.handle).or_else(|unknown| text.parse::<Handle>().map_err(|_| unknown))
    };
    let agent = options.agent.as_deref().map(handle).transpose()?;
    let unacked = options.unacked.then(|| cx.db.read(failures::all)).transpose()?;
    let unacked: Option<HashSet<&str>> = unacked.as_ref().map(|ops| ops.iter().map(Handle::as_str).collect());
    // With no more of them to find, the rest of the log need not be read.
    let most = unacked.as_ref().map_or(MOST_OPS, |ops| MOST_OPS.min(ops.len() as u32));
    let own = [
        ("agent", agent.as_ref().map(Handle::as_str)),
        ("context", options.context.as_ref().map(|context| context.as_str())),
        ("verb", options.verb.as_deref()),
    ];
    let equal = Vec::from_iter(also.iter().chain(&own).filter_map(|(key, value)| Some((*key, (*value)?))));
    let wanted = |row: &Map| {
        unacked.as_ref().is_none_or(|ops| row.get("id").and_then(|id| id.as_str()).is_some_and(|id| ops.contains(id)))
            && !(options.failed && row.get("exit").is_some_and(|exit| exit == 0))
    };
    let after = options.after.map(|id| id.parse::<Handle>().map_or(id, |handle| handle.to_string()));
    let rows = cx.log.page(after.as_deref(), options.limit.unwrap_or(OPS_PAGE).min(most) as usize, &equal, wanted)?;
    rows.ok_or_else(|| {
        error!(NotFound, "option `after`: there is no op {}; give the id of a row", quoted(&after.unwrap_or_default()))
    })
}

/// Acknowledges failed ops. Their rows stay.
pub fn ack(cx: &Context, op: &mut Op, _: [&str; 0], options: Ack) -> Result<Done> {
    once::commit(cx, op, "acknowledge", |db, op| {
        if let Some(id) = options.op
            && handles::kind(db, id)? != Some(Kind::Op)
        {
            bail!(NotFound, "there is no op {id}; `yog ops --unacked` shows those that failed");
        }
        op.summary = format!("Acknowledged {}", count(failures::acknowledge(db, options.op)?, "failed op"));
        Ok(())
    })?;
    Ok(op.done())
}
