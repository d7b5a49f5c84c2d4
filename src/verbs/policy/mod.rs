//! Verdicts, and the verbs that set what they go by.

pub mod answers;
pub mod calls;
pub mod monitor;
pub mod parse;
pub mod sandbox;
pub mod spend;

use super::manager::ops;
use crate::context::Context;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::op::Verb;
use crate::model::options::{Ops, Verdicts};
use crate::model::policy::{Judge, JudgedCall, Verdict};
use crate::model::record::Map;
use crate::model::text::one_line;

/// Writes a verdict's row, from which the server makes the signal.
fn record(
    cx: &Context,
    client: &str,
    agent: &Registration,
    (judge, verdict): (Judge, Verdict),
    reason: &str,
    call: Option<&JudgedCall>,
) -> Result<()> {
    let mut op = cx.new_op(Verb::Verdict, client)?;
    op.set_agent(agent);
    (op.judge, op.verdict, op.reason) = (Some(judge), Some(verdict), Some(reason.to_owned()));
    op.summary = format!("The {judge} verdict on agent {} is {verdict}: {reason}", agent.handle);
    if let Some(call) = call {
        let shown = one_line(&call.shown, 200);
        op.summary.extend((!reason.contains(&shown)).then(|| format!(", in: {shown}")));
        (op.call, op.class, op.argv) =
            (Some(call.call.clone()), Some(call.class), vec![call.tool.clone(), call.shown.clone()]);
    }
    cx.record(op)
}

/// Newest first.
pub fn verdicts(
    cx: &Context,
    _: [&str; 0],
    Verdicts { agent, judge, verdict, limit, after }: Verdicts,
) -> Result<Vec<Map>> {
    let has =
        |row: &Map, key: &str, word: Option<&str>| word.is_none_or(|word| row.get(key).is_some_and(|own| own == word));
    let options = Ops { agent, verb: Some(Verb::Verdict.to_string()), limit, after, ..Ops::default() };
    ops::rows(cx, options, |row| {
        has(row, "judge", judge.map(Judge::as_str)) && has(row, "verdict", verdict.map(Verdict::as_str))
    })
}
