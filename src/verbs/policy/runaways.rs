//! Keeps a tree of agents from going on, or spreading, without end.

use std::fs::File;

use crate::context::Context;
use crate::job::confines;
use crate::model::engine::Payment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Flag, Registration};
use crate::model::op::Verb;
use crate::model::spend::Budget;
use crate::model::time::Usec;
use crate::registry::{find, survey};
use crate::store::settings::CEILING;
use crate::store::turns;
use crate::substrate;

/// Counts a model call. With no spending limit in force, each `limits.turn.model_calls` of them raise attention.
pub fn count_model_call(cx: &Context, agent: &Registration) -> Result<()> {
    let every = confines::guards_of_tree(cx, agent.root)?.limits.model_calls();
    let root = agent.root;
    let raised = cx.db.write(|db| {
        let calls = turns::count_model_call(db, root)?;
        // A program on an account of its own need not report its tokens, so its budget may never be reached.
        let has_budget = agent.budget != Budget::default()
            && agent.program().is_none_or(|program| program.payment != Payment::OwnAccount);
        if calls.checked_rem(every) != Some(0) || has_budget || CEILING.get(db)?.is_some() {
            return Ok(None);
        }
        let reason = format!("it has made {calls} model calls in this turn, and no spending limit is in force");
        turns::set_runaway(db, root, &Flag { reason: reason.clone(), at: Usec::now() })?;
        Ok(Some(reason))
    })?;
    let Some(reason) = raised else { return Ok(()) };
    let mut op = cx.new_op(Verb::AgentRunaway, format!("agent {}", agent.handle))?;
    op.set_agent(&find::by_handle(cx, root)?);
    op.summary = format!("Agent {root} may have run away: {reason}");
    op.reason = Some(reason);
    cx.record(op)
}

/// Takes the lock that a driver holds while its `dispatch` tool starts a child. That is rare and quick, so all trees
/// share one.
pub fn lock_starts_of_children(cx: &Context) -> Result<File> {
    substrate::lock(&cx.paths.workspaces(), "the start of a child").doing("lock the workspaces")
}

/// Runs `start`, which makes and registers one more child in the agent's tree, unless the tree is wide enough.
pub fn start_child<T>(cx: &Context, agent: &Registration, start: impl FnOnce() -> Result<T>) -> Result<T> {
    let limits = confines::guards_of_tree(cx, agent.root)?.limits;
    let _only_start = lock_starts_of_children(cx)?;

    let tree = survey::subtree(cx, &find::by_handle(cx, agent.root)?)?;
    let is_at_work = |own: &&survey::Surveyed| own.member.record.busy || own.member.status.is_parked();
    let (at_work, most) = (tree.iter().skip(1).filter(is_at_work).count(), limits.children_at_once());
    if at_work >= most as usize {
        bail!(
            LimitExceeded,
            "not run: {at_work} children are at work in this tree, and limits.children.at_once in config.yaml is {most}. \
             Do the work yourself, or end your turn to wait for one"
        );
    }
    let most = limits.children_per_turn();
    if cx.db.read(|db| turns::children(db, agent.root))? >= most {
        bail!(
            LimitExceeded,
            "not run: this tree has started {most} children since the operator last spoke, which is \
             limits.children.per_turn in config.yaml. Do the work yourself, or message one of them"
        );
    }
    let started = start()?;
    cx.db.write(|db| turns::count_child(db, agent.root))?;
    Ok(started)
}
