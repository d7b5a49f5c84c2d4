//! The record of a delivery, which the task and the report show.

use super::{Outcome, summary_of};
use crate::context::Context;
use crate::model::delivery::{Delivered, Delivery, DeliveryRecord, Findings};
use crate::model::error::{Result, error};
use crate::model::job::Entry;
use crate::model::text::clip;
use crate::model::time::Usec;
use crate::store::{agents, deliveries, ledger};
use crate::substrate::git::diff::Totals;
use crate::substrate::git::{Checkout, branch_ref};
use crate::work::tasks::LoadedTask;

const SUMMARY_BYTES: usize = 4000;

/// Stores what a gate has let through, unless that was no work at all.
pub(super) fn keep(
    cx: &Context,
    job: &Entry,
    delivery: &Delivery,
    findings: &Findings,
    outcome: &Outcome,
) -> Result<()> {
    let Delivery { project, task, branch, target, .. } = delivery;
    let main = Checkout::at(project)?;
    let commit = match outcome {
        Outcome::Delivered { commit } => Some(commit.clone()),
        // An earlier gate may have been cut short just after its squash.
        Outcome::AlreadyThere if let Some(commit) = main.commit_with_line(target, &delivery.subject()) => Some(commit),
        Outcome::ReadyForPullRequest => None,
        Outcome::AlreadyThere | Outcome::Nothing | Outcome::Refused(_) => return Ok(()),
    };
    let (old, new) = match &commit {
        Some(commit) => (format!("{commit}^"), commit.clone()),
        None => {
            let base = main.shared_commit(target, branch);
            (base.ok_or_else(|| error!(Failed, "{branch} shares no commit with {target}"))?, branch_ref(branch))
        }
    };
    let Totals { files, deleted_files, added_lines, removed_lines } =
        Totals::of(main.changes_between(&old, &new, &|_| true)?)?;
    let delivered = Delivered { commit, target: target.clone(), files, deleted_files, added_lines, removed_lines };

    let agent = delivery.agent.map(|agent| cx.db.read(|db| agents::get(db, agent))).transpose()?.flatten();
    let cost = agent.as_ref().map(|agent| cx.db.read(|db| ledger::of_tree(db, agent.root))).transpose()?;
    let summary = agent.as_ref().and_then(|agent| summary_of(cx, agent));
    let record = DeliveryRecord {
        job: job.handle,
        at_usec: Usec::now(),
        project: project.clone(),
        task: task.clone(),
        title: delivery.title.clone(),
        source: task.as_ref().and_then(|id| LoadedTask::of(cx, project, id).ok()?.spec.source),
        agent: delivery.agent,
        context: job.order.context.clone(),
        delivered,
        summary: summary.map(|text| clip(text.trim(), SUMMARY_BYTES).into_owned()),
        checks: findings.passed.clone(),
        cautions: findings.cautions.clone(),
        cost_usd: cost.map(|cost| cost.usd).filter(|usd| *usd > 0.0),
    };
    cx.db.write(|db| deliveries::add(db, &record))
}
