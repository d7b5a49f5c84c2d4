//! Verdicts, and the verbs that set what they go by.

pub mod answers;
pub mod calls;
mod disk;
pub mod mcp;
pub mod monitor;
pub mod parse;
pub mod rules;
pub mod runaways;
pub mod sandbox;
mod situation;
pub mod spend;
mod unconfined;

use std::path::Path;

use super::manager::ops;
use crate::context::Context;
use crate::job::confines;
use crate::model::error::Result;
use crate::model::facts::{Confines, Registration};
use crate::model::handle::Kind;
use crate::model::op::{Op, Verb};
use crate::model::options::{Ops, Verdicts};
use crate::model::policy::{Judge, JudgedCall, Verdict};
use crate::model::record::Map;
use crate::model::text::command_line;
use crate::store::{Connection, agents, handles};
use crate::work::existing_directory;

/// Returns the confines of a directory that the caller has named.
fn confines_of(cx: &Context, directory: &Path) -> Result<Confines> {
    confines::of_directory(cx, &existing_directory(directory)?, None)
}

/// Makes a verdict's row, from which the server makes the signal.
fn verdict_row(
    db: &Connection,
    client: &str,
    agent: &Registration,
    (judge, verdict): (Judge, Verdict),
    reason: &str,
    call: Option<&JudgedCall>,
) -> Result<Op> {
    let mut op = Op::new(handles::mint(db, Kind::Op)?, Verb::Verdict, client);
    op.set_agent(agent);
    op.judge = Some(judge);
    op.verdict = Some(verdict);
    op.reason = Some(reason.to_owned());
    op.summary = format!("The {judge} verdict on agent {} is {verdict}: {reason}", agent.handle);
    if let Some(call) = call {
        for part in call.approval.parts.iter().filter(|part| !reason.contains(&part.reason)) {
            op.summary += &format!("; {}", part.reason);
            op.stdout.get_or_insert_default().push_str(&format!("{}\n", part.reason));
        }
        let shown = command_line(&call.shown, 200);
        if !reason.contains(&shown) {
            op.summary += &format!(", in: {shown}");
        }
        op.call = Some(call.call.clone());
        op.unconfined = call.confinement.flag();
        op.class = Some(call.class);
        op.argv = vec![call.tool.clone(), call.shown.clone()];
    }
    Ok(op)
}

/// Lists verdicts, newest first.
pub fn verdicts(
    cx: &Context,
    _: [&str; 0],
    Verdicts { agent, judge, verdict, context, limit, after }: Verdicts,
) -> Result<Vec<Map>> {
    let options = Ops { agent, verb: Some(Verb::Verdict.to_string()), context, limit, after, ..Ops::default() };
    ops::rows(cx, options, &[("verdict", verdict.map(Verdict::as_str)), ("judge", judge.map(Judge::as_str))])
}

/// Runs `let_go_on` for each parked agent. A failure is logged, and the others are still served.
fn for_each_parked(cx: &Context, let_go_on: impl Fn(&Registration) -> Result<()>) {
    let parked = cx.db.read(agents::parked).inspect_err(|cause| log::error!("Parked agents stay parked: {cause}"));
    for agent in parked.unwrap_or_default() {
        if let Err(cause) = let_go_on(&agent) {
            log::error!("Agent {} stays parked: {cause}", agent.handle);
        }
    }
}
