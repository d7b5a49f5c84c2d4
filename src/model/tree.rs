//! A root agent with its descendants. An agent's record depends on its tree and on nothing else.

use std::collections::{HashMap, HashSet};

use super::agent::{Agent, StopReason};
use super::attention::{self, Raised, TreeActivity};
use super::delivery::MergeState;
use super::doing::{self, Descendants};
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

/// Derives every member of one tree. `tree` lists each parent before its children.
pub fn members(tree: &[Facts<'_>]) -> Vec<Member> {
    let statuses = statuses(tree);
    let descendants_of = descendants(tree, &statuses);
    let any_running = statuses.iter().any(Status::is_running);
    let member = |(facts, status): (&Facts<'_>, Status)| {
        let descendants = descendants_of.get(&facts.registration.handle).copied().unwrap_or_default();
        let work_below = facts.registration.jobs_due > 0 || descendants.are_at_work || descendants.waits_for.is_some();
        let raised = attention::raised(*facts, &status, TreeActivity { any_running, work_below });
        Member { record: record(*facts, &status, descendants, &raised), status, raised }
    };
    tree.iter().zip(statuses).map(member).collect()
}

/// Returns each agent's status, in the order of `tree`.
fn statuses(tree: &[Facts<'_>]) -> Vec<Status> {
    let mut running = HashSet::new();
    let mut statuses = Vec::with_capacity(tree.len());
    for &facts in tree {
        // A parent makes a child a moment before it launches the child's driver. The child has not crashed meanwhile.
        let is_starting =
            has_never_run(facts) && facts.registration.parent.is_some_and(|parent| running.contains(&parent));
        let status = if is_starting { Status::Live } else { Status::of(facts) };
        if status.is_running() {
            running.insert(facts.registration.handle);
        }
        statuses.push(status);
    }
    statuses
}

/// Whether the agent has made no model call, and nothing has stopped it either.
fn has_never_run(Facts { registration, summary, .. }: Facts<'_>) -> bool {
    summary.position.step == 0
        && summary.turn == Turn::Unfinished
        && registration.ending.is_none()
        && !registration.halted
}

/// Sums up the descendants of each agent that has any.
fn descendants(tree: &[Facts<'_>], statuses: &[Status]) -> HashMap<Handle, Descendants> {
    let mut descendants_of: HashMap<Handle, Descendants> = HashMap::new();
    // In reverse, each agent comes after all its descendants.
    for (Facts { registration, .. }, status) in tree.iter().zip(statuses).rev() {
        let Some(parent) = registration.parent else { continue };
        let own = descendants_of.get(&registration.handle).copied().unwrap_or_default();
        let of_parent = descendants_of.entry(parent).or_default();
        of_parent.exist = true;
        of_parent.are_at_work |= own.are_at_work || is_at_work(registration, status);
        if let Some(waiting) = waits_for(registration, status, own) {
            of_parent.waits_for = Some(waiting);
        }
    }
    descendants_of
}

/// Returns the agent itself if it cannot go on without the operator, or else such a descendant.
fn waits_for(registration: &Registration, status: &Status, descendants: Descendants) -> Option<Handle> {
    if status.waits_for_operator() { Some(registration.handle) } else { descendants.waits_for }
}

/// Whether the agent runs, or will go on by itself.
fn is_at_work(registration: &Registration, status: &Status) -> bool {
    // A parked agent's jobs do not count. It needs the operator whatever they do, and one may be a server that never
    // ends.
    let awaits_jobs = registration.jobs_due > 0 && !status.is_parked();
    status.is_running() || status.goes_on_by_itself() || awaits_jobs
}

/// Returns the model that Start was asked for by name, or else that of the latest call, or else the one that Start chose.
fn model(Facts { registration, summary, .. }: Facts<'_>) -> Option<&String> {
    match &registration.setup {
        Some(setup) if setup.model_pinned || summary.model.is_none() => Some(&setup.model.model),
        _ => summary.model.as_ref(),
    }
}

fn record(facts: Facts<'_>, status: &Status, descendants: Descendants, raised: &[Raised]) -> Agent {
    let Facts { registration, summary, .. } = facts;
    let setup = registration.setup.as_ref();
    let place = setup.map(|setup| &setup.place);
    // The whole tree shares one setup, but its title and its snapshot are the root's alone.
    let own_setup = setup.filter(|_| registration.parent.is_none());
    let model = model(facts);
    let merge = registration.merge.as_ref();
    let truncated = status.stop_reason() == Some(StopReason::OutputLimit);
    let agent = Agent {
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
        engine: registration.program().map(|program| program.engine.clone()),
        payment: registration.program().map(|program| program.payment),
        provider: setup.filter(|setup| model == Some(&setup.model.model)).map(|setup| setup.model.provider.clone()),
        model: model.cloned(),
        created_usec: registration.created,
        updated_usec: summary.updated.max(registration.ending.as_ref().map_or(registration.created, |end| end.at)),
        state: status.state(),
        truncated,
        stop_reason: status.stop_reason(),
        failure: match status {
            Status::Stopped { failure, .. } => failure.clone(),
            _ => registration.damage.as_ref().map(|damage| format!("damaged: {damage}")),
        },
        failure_cause: match (&summary.turn, status.stop_reason()) {
            (Turn::Failed(failure), Some(StopReason::Provider)) => Some(failure.cause),
            _ => None,
        },
        retry: registration.retry.clone().filter(|_| status.is_running() || status.waits_for_provider()),
        damaged: (registration.damage.is_some() || matches!(summary.turn, Turn::Damaged(_))).then_some(true),
        held: match status {
            Status::Parked(Park::Held(held) | Park::Question(held)) => Some(held.clone()),
            _ => None,
        },
        stoppable: status.is_running(),
        nudgeable: !status.is_running() && !truncated,
        stop_children: descendants.exist,
        busy: descendants.are_at_work || is_at_work(registration, status),
        jobs_due: registration.jobs_due,
        waits_for: waits_for(registration, status, descendants),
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
        doing: doing::describe(facts, status, descendants),
        next: Vec::new(),
        queued: registration.queued.then_some(true),
        context: registration.context().cloned(),
        unattended: setup.is_some_and(|setup| setup.unattended).then_some(true),
    };
    Agent { next: doing::next_steps(&agent, status), ..agent }
}

#[cfg(test)]
mod tests;
