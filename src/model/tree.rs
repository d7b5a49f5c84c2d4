//! A root agent with its descendants. An agent's record depends on its tree and on nothing else.

use std::collections::{HashMap, HashSet};

use super::agent::{Agent, StopReason};
use super::attention::{self, Raised, Surroundings};
use super::delivery::MergeState;
use super::facts::{Facts, Registration, Turn};
use super::handle::Handle;
use super::status::{Park, Status};
use super::text::one_line;

/// An agent's record, with what the verbs need beside it.
#[derive(Debug, Clone)]
pub struct Member {
    pub record: Agent,
    pub status: Status,
    pub raised: Vec<Raised>,
}

#[derive(Clone, Copy, Default)]
struct Below {
    any: bool,
    running: bool,
    parked: Option<Handle>,
}

/// Derives every member of one tree. `tree` lists each parent before its children.
pub fn members(tree: &[Facts<'_>]) -> Vec<Member> {
    let mut running = HashSet::new();
    let status = |facts: &Facts<'_>| {
        let Facts { registration, summary, .. } = facts;
        // litany makes a child a moment before it launches the child's driver.
        let is_newborn = summary.position.step == 0
            && summary.turn == Turn::Unfinished
            && registration.ending.is_none()
            && !registration.halted;
        let status = if is_newborn && registration.parent.is_some_and(|parent| running.contains(&parent)) {
            Status::Live
        } else {
            Status::of(*facts)
        };
        running.extend(status.is_running().then_some(registration.handle));
        status
    };
    let statuses: Vec<Status> = tree.iter().map(status).collect();
    let mut below: HashMap<Handle, Below> = HashMap::new();
    for (facts, status) in tree.iter().zip(&statuses).rev() {
        let handle = facts.registration.handle;
        let own = below.get(&handle).copied().unwrap_or_default();
        if let Some(parent) = facts.registration.parent {
            let parents = below.entry(parent).or_default();
            parents.any = true;
            parents.running |= own.running || is_at_work(facts.registration, status);
            parents.parked = status.waits_for_operator().then_some(handle).or(own.parked).or(parents.parked);
        }
    }
    let tree_running = statuses.iter().any(Status::is_running);
    let member = |(facts, status): (&Facts<'_>, Status)| {
        let below = below.get(&facts.registration.handle).copied().unwrap_or_default();
        let around = Surroundings {
            tree_running,
            work_below: facts.registration.jobs_due > 0 || below.running || below.parked.is_some(),
        };
        let raised = attention::raised(*facts, &status, around);
        Member { record: record(*facts, &status, below, &raised), status, raised }
    };
    tree.iter().zip(statuses).map(member).collect()
}

/// Whether the agent runs, or will go on by itself.
fn is_at_work(registration: &Registration, status: &Status) -> bool {
    // A parked agent needs the operator whatever its jobs do, and a server that it left running would never end.
    let awaits_jobs = registration.jobs_due > 0 && !status.is_parked();
    status.is_running() || status.waits_for_provider() || awaits_jobs
}

fn record(facts: Facts<'_>, status: &Status, below: Below, raised: &[Raised]) -> Agent {
    let Facts { registration, summary, .. } = facts;
    let setup = registration.setup.as_ref();
    let place = setup.map(|setup| &setup.place);
    let own_setup = setup.filter(|_| registration.parent.is_none());
    let pinned = setup.filter(|setup| setup.model_pinned).map(|setup| &setup.model);
    let model = pinned.map(|choice| &choice.model).or(summary.model.as_ref()).or(setup.map(|setup| &setup.model.model));
    let merge = registration.merge.as_ref();
    let truncated = status.stop_reason() == Some(StopReason::OutputLimit);
    Agent {
        handle: registration.handle,
        id: registration.id.clone(),
        name: registration.name.clone(),
        title: own_setup.map_or(&summary.title, |setup| &setup.title).clone(),
        workspace: registration.workspace.clone(),
        parent: registration.parent,
        directory: place.map(|place| &place.directory).or(summary.marks.cwd.as_ref()).cloned(),
        project: place.filter(|place| place.is_worktree()).map(|place| place.project.clone()),
        branch: place.and_then(|place| place.branch.clone()),
        snapshot: own_setup.and_then(|setup| setup.place.snapshot.clone()),
        merge: merge.map(|merge| merge.state),
        merge_job: merge.filter(|merge| merge.state != MergeState::Discarded).and_then(|merge| merge.job),
        task: registration.assignment.as_ref().map(|assignment| assignment.id.clone()),
        provider: setup.filter(|setup| model == Some(&setup.model.model)).map(|setup| setup.model.provider.clone()),
        model: model.cloned(),
        created_usec: registration.created,
        updated_usec: summary.updated.max(registration.ending.as_ref().map_or(registration.created, |end| end.at)),
        state: status.state(),
        truncated,
        stop_reason: status.stop_reason(),
        failure: match status {
            Status::Stopped { failure, .. } => failure.clone(),
            _ => None,
        },
        failure_cause: match (&summary.turn, status.stop_reason()) {
            (Turn::Failed(failure), Some(StopReason::Provider)) => Some(failure.cause),
            _ => None,
        },
        retry: registration.retry.clone().filter(|_| status.is_running() || status.waits_for_provider()),
        damaged: matches!(summary.turn, Turn::Damaged(_)).then_some(true),
        held: match status {
            Status::Parked(Park::Held(held) | Park::Question(held)) => Some(held.clone()),
            _ => None,
        },
        stoppable: status.is_running(),
        nudgeable: !status.is_running() && !truncated,
        stop_children: below.any,
        busy: below.running || is_at_work(registration, status),
        jobs_due: registration.jobs_due,
        waits_for: status.waits_for_operator().then_some(registration.handle).or(below.parked),
        attention: raised.iter().map(|raised| raised.signal).collect(),
        why: raised.first().map(|raised| one_line(&raised.why, 400)),
        failing_lines: attention::failing_lines(facts, raised),
        last_said: summary.last_said.clone(),
        unit: registration.run.as_ref().map(|run| run.unit.clone()),
        input_tokens: summary.usage.input_tokens,
        output_tokens: summary.usage.output_tokens,
        tokens_estimated: summary.usage.estimated.then_some(true),
        window_tokens: registration.fill.map(|fill| fill.window.tokens),
        window_source: registration.fill.map(|fill| fill.window.source),
        window_used_tokens: registration.fill.map(|fill| fill.used_tokens),
        compacting: registration.compact.as_ref().map(|_| true),
        cost_usd: registration.cost_usd,
        budget_usd: registration.budget.usd,
        budget_tokens: registration.budget.tokens,
        revoked: registration.revoked.then_some(true),
    }
}

#[cfg(test)]
mod tests;
