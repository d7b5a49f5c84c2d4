//! Agents: one in full, many as a tree, and what became of one.

use std::collections::HashMap;

use super::{ago, local_time, short};
use anstyle::Style;

use crate::cli::out::{ACCENT, BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, columns, paint};
use crate::cli::table::{Cell, cell, fields, fit, maybe, styled, table, table_without, whole};
use crate::model::agent::{Agent, Started, State, StopReason};
use crate::model::engine::Payment;
use crate::model::failure::Retry;
use crate::model::handle::Handle;
use crate::model::spend::Usd;
use crate::model::text::count;
use crate::model::window::Source;

pub fn state(agent: &Agent) -> Cell {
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

pub fn agents(agents: &[Agent]) -> String {
    let last_children: HashMap<Handle, Handle> =
        agents.iter().filter_map(|agent| Some((agent.parent?, agent.handle))).collect();
    // This maps each listed agent to the indent of its children's rows.
    let mut indents: HashMap<Handle, String> = HashMap::new();
    let doing_width = columns().map_or(60, |columns| (columns / 3).min(60));
    let row = |agent: &Agent| {
        let (branch, indent) =
            match agent.parent.and_then(|parent| Some((indents.get(&parent)?, last_children[&parent]))) {
                Some((above, last)) if last == agent.handle => (format!("{above}└─"), format!("{above}  ")),
                Some((above, _)) => (format!("{above}├─"), format!("{above}│ ")),
                None => Default::default(),
            };
        indents.insert(agent.handle, indent);
        let project = agent.project.as_ref().or(agent.directory.as_ref()).and_then(|path| path.file_name());
        [
            styled(ACCENT, format_args!("{branch}{}", agent.handle)),
            state(agent),
            styled(NOTABLE, signals(agent)),
            maybe(agent.name.as_ref()),
            maybe(agent.cost_usd.map(Usd)),
            styled(DIM, ago(agent.updated_usec)),
            maybe(project.map(|name| name.display())),
            styled(doing_style(agent), fit(&agent.doing, doing_width)),
            cell(&agent.title),
        ]
    };
    let heading = ["AGENT", "STATE", "ATTENTION", "NAME", "COST", "UPDATED", "PROJECT", "DOING", "TITLE"];
    let optional = ["UPDATED", "PROJECT", "STATE", "ATTENTION"];
    table_without(
        &optional,
        heading,
        agents.iter().map(row),
        "No agents. To start one: yog chat, or yog start \"GOAL\"",
    )
}

fn doing_style(agent: &Agent) -> Style {
    match agent {
        Agent { failure: Some(_), .. } => BAD,
        Agent { waits_for: Some(_), .. } | Agent { retry: Some(_), .. } => NOTABLE,
        Agent { busy: true, .. } => GOOD,
        _ => DIM,
    }
}

pub fn attention(agents: &[Agent]) -> String {
    let mut rows = Vec::new();
    for agent in agents {
        rows.push([
            styled(ACCENT, agent.handle),
            styled(NOTABLE, signals(agent)),
            maybe(agent.name.as_ref()),
            maybe(agent.cost_usd.map(Usd)),
            styled(DIM, ago(agent.updated_usec)),
            styled(BOLD, &agent.title),
        ]);
        let why = agent.why.iter().map(|why| if agent.held.is_some() { whole(PLAIN, why) } else { cell(why) });
        let failing = agent.failing_lines.iter().map(|line| styled(BAD, format_args!("│ {line}")));
        let held = held_call(agent).into_iter().map(|(style, line)| whole(style, line));
        let next = (!agent.next.is_empty()).then(|| whole(NOTABLE, format_args!("→ {}", agent.next.join(" · "))));
        let said = agent.last_said.iter().map(|said| styled(DIM, format_args!("said: {said}")));
        let details = why.chain(failing).chain(held).chain(next).chain(said);
        rows.extend(details.map(|detail| [cell(""), cell(""), cell(""), cell(""), cell(""), detail]));
    }
    table(["AGENT", "SIGNAL", "NAME", "COST", "SINCE", "WHAT"], rows, "No agent needs you.")
}

pub fn agent(agent: &Agent) -> String {
    let estimated = if agent.tokens_estimated.is_some() { ", by yog's estimate" } else { "" };
    let tokens = format!("{} in, {} out{estimated}", agent.input_tokens, agent.output_tokens);
    let state = [
        ("state", Some(state(agent))),
        ("doing", agent.failure.is_none().then(|| cell(&agent.doing))),
        ("reason", agent.stop_reason.map(cell)),
        ("cause", agent.failure_cause.map(cell)),
        ("retry", agent.retry.as_ref().map(|own| styled(NOTABLE, retry(own)))),
        ("failure", agent.failure.as_ref().map(|failure| styled(BAD, failure))),
        ("attention", (!agent.attention.is_empty()).then(|| styled(NOTABLE, signals(agent)))),
        ("why", agent.why.as_ref().filter(|why| agent.failure.as_ref() != Some(why)).map(cell)),
        ("held call", agent.held.as_ref().filter(|held| held.command.is_some()).map(|held| cell(&held.call))),
    ];
    let held = held_call(agent).into_iter().map(|(style, line)| ("", Some(styled(style, line))));
    let labels = ["next"].into_iter().chain(std::iter::repeat(""));
    let next = labels.zip(agent.next.iter().map(|step| Some(styled(NOTABLE, step))));
    let rest = [
        ("rights", agent.revoked.map(|_| styled(NOTABLE, "revoked"))),
        ("last said", agent.last_said.as_ref().map(cell)),
        ("task", agent.task.as_ref().map(cell)),
        ("directory", agent.directory.as_deref().map(short).map(cell)),
        ("project", agent.project.as_deref().map(short).map(cell)),
        ("branch", agent.branch.as_ref().map(cell)),
        ("merge", agent.merge.map(cell)),
        ("snapshot", agent.snapshot.as_ref().map(cell)),
        ("engine", agent.engine.as_ref().map(cell)),
        ("model", model(agent).map(cell)),
        ("window", window(agent).map(cell)),
        ("tokens", Some(cell(tokens))),
        (
            "cost",
            agent
                .cost_usd
                .map(|cost| cell(format_args!("{}{estimated}", Usd(cost))))
                .or((agent.input_tokens > 0).then(|| cell("unpriced"))),
        ),
        ("budget", agent.budget_usd.map(cell)),
        ("token budget", agent.budget_tokens.map(cell)),
        ("started", Some(cell(local_time(agent.created_usec)))),
        ("updated", Some(cell(ago(agent.updated_usec)))),
        ("jobs due", (agent.jobs_due > 0).then(|| cell(agent.jobs_due))),
        ("unit", agent.unit.as_ref().map(cell)),
        ("parent", agent.parent.map(cell)),
        ("name", agent.name.as_ref().map(cell)),
        ("context", agent.context.as_ref().map(cell)),
        ("workspace", Some(cell(&agent.workspace))),
        ("id", agent.id.as_ref().map(cell)),
    ];
    let details = fields(state.into_iter().chain(held).chain(next).chain(rest));
    format!("{} {}\n{details}", paint(ACCENT.bold(), agent.handle), paint(BOLD, &agent.title))
}

/// The lines of the agent's held call, and then all that the operator should know of it.
fn held_call(agent: &Agent) -> Vec<(Style, String)> {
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

fn model(agent: &Agent) -> Option<String> {
    let model = agent.model.as_ref()?;
    Some(match (agent.payment, &agent.provider) {
        (Some(Payment::Subscription), _) => format!("{model} on your subscription"),
        (Some(Payment::OwnAccount), _) | (_, None) => model.clone(),
        (_, Some(provider)) => format!("{model} on {provider}"),
    })
}

pub fn started(Started { agent, limits, .. }: &Started) -> String {
    let place = agent.directory.as_deref().map(|directory| format!(" in {}", short(directory))).unwrap_or_default();
    let engine = agent.engine.as_ref().map(|engine| format!("{engine} and ")).unwrap_or_default();
    let model = model(agent).map(|model| format!(", with {engine}{model}")).unwrap_or_default();
    let limits = paint(DIM, format_args!("In force: {}", limits.join("; ")));
    format!("Started {}{}\n{limits}\n", paint(ACCENT.bold(), agent.handle), paint(PLAIN, place + &model))
}

/// The line that `yog follow` keeps under its output.
pub fn status_line(agent: &Agent) -> String {
    let doing = fit(&agent.doing, columns().map_or(40, |columns| columns.saturating_sub(64).max(24)));
    let cost = agent.cost_usd.map(|cost| format!(" · {}", Usd(cost))).unwrap_or_default();
    let window = agent.window_percent().map(|percent| format!(" · window {percent}%")).unwrap_or_default();
    let quiet = agent.updated_usec.elapsed().as_secs();
    format!(
        "{} {doing}, {quiet}s · {} in, {} out{cost}{window} · Ctrl-C detaches",
        agent.handle, agent.input_tokens, agent.output_tokens
    )
}

pub fn acted(what: &str, agent: &Agent) -> String {
    format!("{what} {}: {}\n", paint(ACCENT, agent.handle), paint(PLAIN, &agent.title))
}

/// Says what state an agent is in when a wait for it ends.
pub fn outcome(agent: &Agent) -> String {
    let handle = agent.handle;
    let (style, text) = match agent {
        Agent { busy: true, retry: Some(own), .. } => (NOTABLE, format!("is {}", retry(own))),
        Agent { busy: true, doing, .. } => {
            (PLAIN, format!("is still at work, and {doing}. To stop it: yog stop {handle}"))
        }
        Agent { waits_for: Some(parked), why: Some(why), .. } if *parked == handle => {
            (NOTABLE, format!("needs you: {why}"))
        }
        Agent { waits_for: Some(parked), .. } => (NOTABLE, format!("needs you. See: yog show {parked}")),
        Agent { state: State::Stopped, failure: Some(failure), .. } => (BAD, format!("stopped: {failure}")),
        Agent { state: State::Stopped, .. } => (PLAIN, format!("was stopped. To make it go on: yog nudge {handle}")),
        _ => (GOOD, "finished its turn".into()),
    };
    let mut lines = vec![format!("{} {}", paint(ACCENT, handle), paint(style, text))];
    if !agent.busy && agent.state != State::Stopped {
        lines.extend(held_call(agent).into_iter().map(|(style, line)| paint(style, line)));
        lines.extend(agent.next.iter().map(|step| paint(style, format_args!("→ {step}"))));
    }
    lines.join("\n") + "\n"
}
