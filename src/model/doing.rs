//! What an agent is doing or waiting on, in plain words, and the commands that let it go on.

use super::agent::{Agent, Held, StopReason};
use super::attention::Signal;
use super::delivery::MergeState;
use super::facts::{Facts, OpenTool, OwnJob};
use super::handle::Handle;
use super::job::AWAIT_JOBS;
use super::progress::{Stage, Supervisor};
use super::status::{Park, Status};
use super::task::{Assignment, Release};
use super::text::{command_line, one_line};

const DOING_BYTES: usize = 200;

/// What an agent's descendants are doing, taken together.
#[derive(Clone, Copy, Default)]
pub struct Descendants {
    pub exist: bool,
    pub are_at_work: bool,
    /// A descendant that cannot go on without the operator.
    pub waits_for: Option<Handle>,
}

/// Returns the end of a sentence that begins with the agent's name.
pub fn describe(facts: Facts<'_>, status: &Status, descendants: Descendants) -> String {
    let Facts { registration, summary, .. } = facts;
    let text = match status {
        Status::InFlight | Status::Live if let Some(retry) = &registration.retry => {
            format!("waits for its provider: {}", retry.why)
        }
        Status::InFlight | Status::Live if registration.compact.is_some() => "summarises its older steps".into(),
        Status::InFlight => "thinks".into(),
        Status::Live if let Some(call) = &summary.open_tool => in_call(call, registration.job.as_ref()),
        Status::Live if let (None, Some(job)) = (&registration.id, &registration.job) => {
            format!("sets its worktree up: {}", command_of(job))
        }
        Status::Live if summary.position.step == 0 => "starts".into(),
        Status::Live => "works".into(),
        Status::Parked(park) => on_park(park),
        Status::Stopped { failure: Some(failure), .. } => format!("stopped: {failure}"),
        Status::Stopped { failure: None, .. } => "stopped, as you asked".into(),
        Status::Finished => after_turn(facts, descendants),
    };
    one_line(&text, DOING_BYTES)
}

fn command_of(job: &OwnJob) -> String {
    command_line(&job.command, DOING_BYTES)
}

fn on_job(job: &OwnJob) -> String {
    format!("waits for job {}: {}", job.handle, command_of(job))
}

fn in_call(OpenTool { tool, brief }: &OpenTool, job: Option<&OwnJob>) -> String {
    let verb = match tool.to_ascii_lowercase().as_str() {
        AWAIT_JOBS => return job.map_or("works".into(), on_job),
        "bash" => "runs",
        "read_file" | "read" => "reads",
        "edit" | "apply_patch" => "edits",
        "write" => "writes",
        "grep" | "glob" | "search" | "search_history" => "searches for",
        "dispatch" => "starts a child:",
        _ => return format!("calls {tool} {brief}"),
    };
    format!("{verb} {brief}")
}

fn on_park(park: &Park) -> String {
    match park {
        Park::Held(held) => {
            format!(
                "waits for your approval: {}",
                command_line(held.command.as_ref().unwrap_or(&held.tool), DOING_BYTES)
            )
        }
        Park::Question(held) => format!("asks you: {}", held.reason),
        Park::Budget(why) => format!("waits at a spending limit: {}", why.split(';').next().unwrap_or(why)),
        Park::Provider(retry) => format!("waits for its provider: {}", retry.why),
        Park::Slot => "waits for a free slot in its fleet".into(),
    }
}

fn after_turn(facts: Facts<'_>, descendants: Descendants) -> String {
    let registration = facts.registration;
    match (&registration.job, descendants.waits_for) {
        (_, Some(child)) => format!("waits for agent {child}, which needs you"),
        (Some(job), _) if registration.jobs_due > 0 => on_job(job),
        _ if descendants.are_at_work => "waits for its children".into(),
        (Some(job), _) => format!("{}, and left job {} running: {}", of_work(facts), job.handle, command_of(job)),
        (None, _) => of_work(facts),
    }
}

/// Says how the delivery of a finished agent's work stands.
fn of_work(Facts { registration, summary, .. }: Facts<'_>) -> String {
    let finished = || "finished its turn".to_owned();
    if registration.parent.is_some() {
        return finished();
    }
    if let Some(Assignment { id, progress, release, .. }) = &registration.assignment {
        return match (release, progress.stage.as_of(summary.updated)) {
            (Some(Release::Settled(at)), _) if summary.updated <= *at => format!("is done with task {id}"),
            (Some(_), _) => finished(),
            (None, Stage::Closing | Stage::Landed { .. } | Stage::Retry { .. }) => "waits for its gate".into(),
            (None, Stage::Proposed { branch, .. }) => format!("waits for {branch} to be merged"),
            (None, Stage::Returned { why, .. } | Stage::Stuck { why, .. }) => format!("is not delivered: {why}"),
            (None, _) if progress.supervisor == Supervisor::ClosingFleet => "waits for its gate".into(),
            (None, _) => format!("waits for your review of task {id}"),
        };
    }
    let Some(merge) = registration.merge.as_ref().filter(|merge| summary.updated <= merge.at) else {
        return finished();
    };
    match merge.state {
        MergeState::Running => "waits for its gate".into(),
        MergeState::Failed => format!("is not merged: {}", merge.why.as_deref().unwrap_or("its gate failed")),
        MergeState::Proposed => "waits for its pull request to be merged".into(),
        MergeState::Merged => "is merged".into(),
        MergeState::Discarded => "is discarded".into(),
    }
}

/// Lists the commands that let an agent go on, or settle its work. Each can be run alone, once a word in capitals is
/// filled in.
pub fn next_steps(agent: &Agent, status: &Status) -> Vec<String> {
    let handle = agent.handle;
    let mut steps = match status {
        Status::Parked(Park::Question(_)) => vec![format!("yog message {handle} ANSWER")],
        Status::Parked(Park::Held(held)) => answers(handle, held),
        // The sentence about a spending limit ends with the command that lifts it.
        Status::Parked(Park::Budget(why)) => match why.split_once(": yog ") {
            Some((_, arguments)) => vec![format!("yog {arguments}")],
            None => Vec::new(),
        },
        Status::Stopped { reason, .. } if agent.damaged.is_none() => after_stop(agent, *reason),
        _ if agent.attention.contains(&Signal::Review) => review(agent),
        _ if agent.attention.contains(&Signal::Done) && agent.task.is_none() => review(agent),
        _ => Vec::new(),
    };
    if agent.attention.contains(&Signal::Runaway) {
        steps.extend(["follow", "stop", "seen"].map(|verb| format!("yog {verb} {handle}")));
        steps.push(format!("yog budget {handle} USD"));
    }
    steps
}

/// Returns the commands that answer a held call.
fn answers(agent: Handle, held: &Held) -> Vec<String> {
    let mut answers = Vec::new();
    if held.can_pass() {
        answers.push(format!("yog answer {agent} pass"));
    }
    if held.approval.needs_unconfined.is_some() {
        answers.push(format!("yog answer {agent} pass --unconfined"));
    }
    answers.push(format!("yog answer {agent} refuse REASON"));
    answers
}

/// Returns the command that lets a stopped agent go on, if there is one to advise.
fn after_stop(agent: &Agent, reason: StopReason) -> Vec<String> {
    match reason {
        StopReason::Operator => Vec::new(),
        StopReason::Reboot => vec!["yog resume".into()],
        StopReason::OutputLimit => vec![format!("yog message {} TEXT", agent.handle)],
        // Without a conversation, there is nothing to nudge.
        _ if agent.id.is_none() => Vec::new(),
        StopReason::Provider | StopReason::Crash | StopReason::Oom => vec![format!("yog nudge {}", agent.handle)],
    }
}

/// Returns the commands that review and deliver a root agent's work, if it has a worktree.
pub fn review(agent: &Agent) -> Vec<String> {
    let handle = agent.handle;
    let is_attempt = agent.branch.as_ref().is_some_and(|branch| branch.starts_with("attempt/"));
    let has_worktree =
        agent.project.is_some() && !matches!(agent.merge, Some(MergeState::Merged | MergeState::Discarded));
    let message = format!("yog message {handle} TEXT");
    match &agent.task {
        Some(task) if is_attempt => {
            vec![format!("yog task compare {task}"), format!("yog task deliver {handle}"), message]
        }
        Some(task) => vec![format!("yog task diff {task}"), format!("yog task close {task}"), message],
        None if has_worktree => ["diff", "merge", "discard"].map(|verb| format!("yog {verb} {handle}")).into(),
        None => Vec::new(),
    }
}
