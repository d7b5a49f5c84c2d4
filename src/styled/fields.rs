//! What is said of an agent, a job, a task or a row, as labelled values.

use std::fmt::Display;

use anstyle::Style;
use serde_json::Value;

use super::words::{ago, local_time, short};
use super::{BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN};
use crate::model::agent::{Agent, State, StopReason};
use crate::model::engine::Payment;
use crate::model::failure::Retry;
use crate::model::job::Job;
use crate::model::record::Map;
use crate::model::spend::Usd;
use crate::model::task::{Column, Fleet, Task};
use crate::model::text::count;
use crate::model::window::Source;

pub struct Text {
    pub style: Style,
    pub text: String,
}

/// A value with its label. One that goes on with the field before it has an empty label.
pub type Field<'a> = (&'a str, Text);

fn plain(text: impl Display) -> Text {
    styled(PLAIN, text)
}

fn styled(style: Style, text: impl Display) -> Text {
    Text { style, text: text.to_string() }
}

fn present<'a>(fields: impl IntoIterator<Item = (&'a str, Option<Text>)>) -> Vec<Field<'a>> {
    fields.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

pub fn state(agent: &Agent) -> Text {
    let style = match agent.state {
        State::InFlight | State::Live => GOOD,
        State::Stopped if agent.stop_reason != Some(StopReason::Operator) => BAD,
        State::Stopped | State::Quiescent => PLAIN,
    };
    styled(style, agent.state)
}

pub fn signals(agent: &Agent) -> String {
    Vec::from_iter(agent.attention.iter().map(|signal| signal.as_str())).join(",")
}

pub fn doing_style(agent: &Agent) -> Style {
    match agent {
        Agent { failure: Some(_), .. } => BAD,
        Agent { waits_for: Some(_), .. } | Agent { retry: Some(_), .. } => NOTABLE,
        Agent { busy: true, .. } => GOOD,
        _ => DIM,
    }
}

pub fn agent(agent: &Agent) -> Vec<Field<'static>> {
    let estimated = if agent.tokens_estimated.is_some() { ", by yog's estimate" } else { "" };
    let tokens = format!("{} in, {} out{estimated}", agent.input_tokens, agent.output_tokens);
    let state = [
        ("state", Some(state(agent))),
        ("doing", agent.failure.is_none().then(|| plain(&agent.doing))),
        ("reason", agent.stop_reason.map(plain)),
        ("cause", agent.failure_cause.map(plain)),
        ("retry", agent.retry.as_ref().map(|own| styled(NOTABLE, retry(own)))),
        ("failure", agent.failure.as_ref().map(|failure| styled(BAD, failure))),
        ("attention", (!agent.attention.is_empty()).then(|| styled(NOTABLE, signals(agent)))),
        ("why", agent.why.as_ref().filter(|why| agent.failure.as_ref() != Some(why)).map(plain)),
        ("held call", agent.held.as_ref().filter(|held| held.command.is_some()).map(|held| plain(&held.call))),
    ];
    let held = held_call(agent).into_iter().map(|(style, line)| ("", Some(styled(style, line))));
    let labels = ["next"].into_iter().chain(std::iter::repeat(""));
    let next = labels.zip(agent.next.iter().map(|step| Some(styled(NOTABLE, step))));
    let rest = [
        ("rights", agent.revoked.map(|_| styled(NOTABLE, "revoked"))),
        ("last said", agent.last_said.as_ref().map(plain)),
        ("task", agent.task.as_ref().map(plain)),
        ("directory", agent.directory.as_deref().map(short).map(plain)),
        ("project", agent.project.as_deref().map(short).map(plain)),
        ("branch", agent.branch.as_ref().map(plain)),
        ("merge", agent.merge.map(plain)),
        ("snapshot", agent.snapshot.as_ref().map(plain)),
        ("engine", agent.engine.as_ref().map(plain)),
        ("model", model(agent).map(plain)),
        ("window", window(agent).map(plain)),
        ("tokens", Some(plain(tokens))),
        (
            "cost",
            agent
                .cost_usd
                .map(|cost| plain(format_args!("{}{estimated}", Usd(cost))))
                .or((agent.input_tokens > 0).then(|| plain("unpriced"))),
        ),
        ("budget", agent.budget_usd.map(plain)),
        ("token budget", agent.budget_tokens.map(plain)),
        ("started", Some(plain(local_time(agent.created_usec)))),
        ("updated", Some(plain(ago(agent.updated_usec)))),
        ("jobs due", (agent.jobs_due > 0).then(|| plain(agent.jobs_due))),
        ("unit", agent.unit.as_ref().map(plain)),
        ("parent", agent.parent.map(plain)),
        ("name", agent.name.as_ref().map(plain)),
        ("context", agent.context.as_ref().map(plain)),
        ("workspace", Some(plain(&agent.workspace))),
        ("id", agent.id.as_ref().map(plain)),
    ];
    present(state.into_iter().chain(held).chain(next).chain(rest))
}

/// The lines of the agent's held call, and then all that the operator should know of it.
pub fn held_call(agent: &Agent) -> Vec<(Style, String)> {
    let Some(held) = &agent.held else { return Vec::new() };
    let lines = held.lines(agent.handle).into_iter().map(|line| (BOLD, line));
    lines.chain(held.notes().into_iter().map(|note| (NOTABLE, note))).collect()
}

/// Says when a failed model call will be made again, and why it failed.
pub fn retry(Retry { why, attempts, at_usec, parked, .. }: &Retry) -> String {
    if *parked {
        format!("parked until {}, because {why}", local_time(*at_usec))
    } else {
        format!("trying again after {}, because {why}", count(*attempts, "failed attempt"))
    }
}

fn window(agent: &Agent) -> Option<String> {
    let how = match agent.window_source? {
        Source::Operator => "as you set it",
        Source::Refusal => "as the server's refusal showed",
        Source::Server => "as the server says",
        Source::Engine => "as its program says",
        Source::Table => "by yog's table",
        Source::Assumed => "assumed; set it with `yog model --window`",
    };
    let waiting = if agent.compacting.is_some() { "; a summary is due" } else { "" };
    let percent = agent.window_percent()?;
    let used = agent.window_used_tokens?;
    let size = agent.window_tokens?;
    Some(format!("{percent}% full: {used} of {size} tokens, {how}{waiting}"))
}

pub fn model(agent: &Agent) -> Option<String> {
    let model = agent.model.as_ref()?;
    Some(match (agent.payment, &agent.provider) {
        (Some(Payment::Subscription), _) => format!("{model} on your subscription"),
        (Some(Payment::OwnAccount), _) | (_, None) => model.clone(),
        (_, Some(provider)) => format!("{model} on {provider}"),
    })
}

pub fn job_state(job: &Job) -> Text {
    match job.exit {
        None => styled(GOOD, job.state),
        Some(exit) => styled(if exit == 0 { PLAIN } else { BAD }, format_args!("{} {exit}", job.state)),
    }
}

pub fn job(job: &Job) -> Vec<Field<'static>> {
    present([
        ("description", job.description.as_ref().map(plain)),
        ("state", Some(job_state(job))),
        ("rights", job.unconfined.map(|_| styled(BAD, "yours; it is unconfined"))),
        ("failure", job.failure.as_ref().map(|failure| styled(BAD, failure))),
        ("notices", (!job.notices.is_empty()).then(|| plain(job.notices.join("; ")))),
        ("used", Some(plain(job.readings))),
        ("started", Some(plain(local_time(job.started_usec)))),
        ("directory", Some(plain(short(&job.directory)))),
        ("agent", job.agent.map(plain)),
        ("unit", Some(plain(&job.unit))),
        ("blob", job.blob.map(plain)),
        ("follow", job.follow.as_ref().map(plain)),
    ])
}

pub fn column(task: &Task) -> Text {
    let style = match task.column {
        Column::Claimed => GOOD,
        Column::Gated => NOTABLE,
        Column::Ready => PLAIN,
        Column::Blocked | Column::Closed => DIM,
    };
    styled(style, task.column)
}

pub fn joined(items: &[impl ToString]) -> Option<String> {
    (!items.is_empty()).then(|| Vec::from_iter(items.iter().map(ToString::to_string)).join(" "))
}

pub fn task(task: &Task) -> Vec<Field<'static>> {
    present([
        ("column", Some(column(task))),
        ("attention", joined(&task.attention).map(|signals| styled(NOTABLE, signals))),
        ("why", task.why.as_ref().map(plain)),
        ("delivered", task.delivered.as_ref().map(plain)),
        ("source", task.source.as_ref().map(plain)),
        ("waits for", joined(&task.blockers).map(plain)),
        ("priority", task.priority.map(plain)),
        ("tags", joined(&task.tags).map(plain)),
        ("parent", task.parent.as_ref().map(plain)),
        ("claimant", task.claimant.as_ref().map(plain)),
        ("worktree", task.worktree.as_deref().map(short).map(plain)),
        ("job", task.job.map(plain)),
        ("cost", task.cost_usd.map(Usd).map(plain)),
        ("updated", Some(plain(ago(task.updated_usec)))),
        ("project", Some(plain(short(&task.project)))),
        ("handle", Some(plain(task.handle))),
    ])
}

pub fn fleet_in_one_line(own: &Fleet) -> String {
    fleet(own).replace("\n  ", ". ")
}

pub fn fleet(fleet: &Fleet) -> String {
    let then = if fleet.auto_close { "delivers what passes the gate" } else { "leaves finished work for your review" };
    let tags =
        if fleet.tags.is_empty() { String::new() } else { format!(" on tasks tagged {}", fleet.tags.join(" or ")) };
    let until = if fleet.until_empty { ", until it has nothing left to do" } else { "" };
    let mut text = format!(
        "The fleet of {} runs up to {}{tags}, and {then}{until}",
        short(&fleet.project),
        count(fleet.cap, "agent")
    );
    if let Some((spent, total)) = fleet.spent_usd.zip(fleet.total_budget_usd) {
        text += &format!("\n  It has spent {spent} of {total}");
    }
    if let Some(why) = fleet.why.as_ref().or(fleet.idle.as_ref()) {
        text += &format!("\n  It starts nothing now: {why}");
    }
    text
}

pub fn verdict(word: &str) -> Text {
    let style = match word {
        "pass" | "aligned" => GOOD,
        "hold" | "drifting" => NOTABLE,
        _ => BAD,
    };
    styled(style, word)
}

/// Returns the keys of a row, less those that its heading has.
pub fn op(row: &Map) -> Vec<Field<'_>> {
    let text = |value: &Value| value.as_str().map_or_else(|| plain(value), plain);
    let rest = row.iter().filter(|(key, _)| !["id", "summary"].contains(&key.as_str()));
    rest.map(|(key, value)| (key.as_str(), text(value))).collect()
}
