//! Agents: one in full, many as a tree, and what became of one.

use std::collections::HashMap;

use super::{ago, short};
use crate::cli::out::{ACCENT, BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, columns, paint};
use crate::cli::table::{cell, detail_row, labelled, maybe, styled, table, table_without, whole};
use crate::model::agent::{Agent, Started, State};
use crate::model::handle::Handle;
use crate::model::spend::Usd;
use crate::styled::fields::{self, doing_style, held_call, model, retry, signals};
use crate::styled::fit;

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
        let project = agent.home().and_then(|path| path.file_name());
        [
            styled(ACCENT, format_args!("{branch}{}", agent.handle)),
            fields::state(agent).into(),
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
        rows.extend(details.map(detail_row));
    }
    table(["AGENT", "SIGNAL", "NAME", "COST", "SINCE", "WHAT"], rows, "No agent needs you.")
}

pub fn agent(agent: &Agent) -> String {
    format!("{} {}\n{}", paint(ACCENT.bold(), agent.handle), paint(BOLD, &agent.title), labelled(fields::agent(agent)))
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
