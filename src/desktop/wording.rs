//! What a notification says, and which buttons it has.

use super::buttons::Button;
use crate::model::agent::{Agent, Held};
use crate::model::attention::Signal;
use crate::model::error::Error;
use crate::model::handle::Handle;
use crate::model::policy::ToolVerdict;
use crate::model::text::{command_line, count, one_line};

/// The longest command that gets an Allow button. Notification servers cut longer bodies themselves, and nobody should
/// allow what they cannot see.
const SHOWN_BYTES: usize = 400;
const SHOWN_LINES: usize = 6;

#[derive(Debug, Clone, PartialEq)]
pub struct Content {
    pub summary: String,
    pub body: String,
    /// Whether an agent cannot go on without the operator.
    pub is_urgent: bool,
    pub buttons: Vec<(String, Button)>,
}

pub fn is_blocked(agent: &Agent) -> bool {
    matches!(agent.attention.first(), Some(Signal::Held | Signal::Question | Signal::Budget))
}

/// The notification for one agent. `place` names its machine if that is not this one.
pub fn of_agent(agent: &Agent, place: &str) -> Content {
    let handle = agent.handle;
    let signal = agent.attention[0];
    let what = match signal {
        Signal::Held => "waits for your approval",
        Signal::Question => "has a question",
        Signal::Budget => "is at a spending limit",
        Signal::Runaway => "may have run away",
        Signal::Diverged => "has diverged from its goal",
        Signal::Stopped | Signal::Truncated | Signal::Conflicted => "has stopped",
        Signal::Review => "is ready for review",
        Signal::Done => "has finished",
        Signal::Flagged | Signal::Notify | Signal::Mail => "needs you",
    };
    let mut lines = vec![agent.title.clone()];
    let mut buttons = Vec::new();
    match (&agent.held, signal) {
        (Some(held), Signal::Held) => {
            // What decides the answer comes before the title, since a server may cut the end.
            let (about_call, is_whole) = lines_of_call(handle, held);
            lines = [about_call, lines].concat();
            buttons = answers(handle, held, is_whole);
        }
        (Some(Held { call, reason, choices, .. }), Signal::Question) => {
            lines.push(one_line(reason, SHOWN_BYTES * 2));
            buttons.extend(choices.iter().map(|text| {
                (one_line(text, 60), Button::Choice { agent: handle, call: call.clone(), text: text.clone() })
            }));
        }
        (_, Signal::Done) => lines.extend(agent.last_said.clone()),
        _ => lines.extend(agent.why.iter().map(|why| one_line(why, SHOWN_BYTES))),
    }
    if agent.busy || agent.waits_for.is_some() {
        buttons.push(("Stop".into(), Button::Stop(handle)));
    }
    buttons.push(("Open".into(), Button::Open(Some(handle))));
    Content {
        summary: format!("{handle}{place} {what}"),
        body: lines.join("\n"),
        is_urgent: is_blocked(agent),
        buttons,
    }
}

/// The lines that describe a held call, and whether they show all of it.
fn lines_of_call(agent: Handle, held: &Held) -> (Vec<String>, bool) {
    let (own, notes) = (held.lines(agent), held.notes());
    // GNOME joins the lines of a body, so each one's end has a mark.
    let command = own.join(" ⏎\n");
    let is_short = command.len() <= SHOWN_BYTES && own.len() <= SHOWN_LINES;
    let is_whole = is_short && !held.is_cut() && notes.len() < SHOWN_LINES && notes.concat().len() <= SHOWN_BYTES * 2;
    let mut lines = vec![if is_short { command } else { command_line(&own.join("\n"), SHOWN_BYTES) }];
    if !is_whole {
        lines.push("(open it to see the rest)".into());
    }
    for note in [&held.reason].into_iter().chain(&notes).take(SHOWN_LINES) {
        lines.push(one_line(note, SHOWN_BYTES * 2));
    }
    (lines, is_whole)
}

/// The buttons that answer a held call. Only a call that is shown whole can be allowed.
fn answers(agent: Handle, held: &Held, is_whole: bool) -> Vec<(String, Button)> {
    let answer = |verdict| Button::Answer { agent, call: held.call.clone(), verdict };
    let mut buttons = Vec::new();
    if is_whole && held.can_pass() {
        buttons.push(("Allow".into(), answer(ToolVerdict::Pass)));
        if held.approval.needs_unconfined.is_some() {
            buttons.push(("Allow unconfined".into(), Button::PassUnconfined { agent, call: held.call.clone() }));
        }
    }
    buttons.push(("Refuse".into(), answer(ToolVerdict::Refuse)));
    buttons
}

pub fn of_burst(agents: &[&Agent], place: &str) -> Content {
    let mut agents = agents.to_vec();
    agents.sort_by_key(|agent| (agent.attention[0], agent.handle));
    let row = |agent: &&Agent| format!("{} {}: {}", agent.handle, agent.attention[0], one_line(&agent.title, 60));
    let mut rows = Vec::from_iter(agents.iter().take(SHOWN_LINES).map(row));
    if agents.len() > SHOWN_LINES {
        rows.push(format!("… and {} more", agents.len() - SHOWN_LINES));
    }
    Content {
        summary: format!("{}{place} need you", count(agents.len(), "agent")),
        body: rows.join("\n"),
        is_urgent: is_blocked(agents[0]),
        buttons: vec![("Open".into(), Button::Open(None))],
    }
}

pub fn of_failure(cause: &Error) -> Content {
    Content {
        summary: "yog could not do that".into(),
        body: cause.message.clone(),
        is_urgent: false,
        buttons: Vec::new(),
    }
}
