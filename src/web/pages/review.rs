//! Review: an agent's or a task's diff, comments on its lines, and the buttons that settle the work.

use maud::{Markup, html};
use serde::Deserialize;

use super::agent::{self, Tab};
use super::{board, queue};
use crate::bus::Client;
use crate::model::agent::Agent;
use crate::model::attention::Signal;
use crate::model::checkpoint::{Checkpoint, Label, Occasion};
use crate::model::delivery::MergeState;
use crate::model::error::{Kind, Result, bail, error};
use crate::model::files::Change;
use crate::model::handle::Handle;
use crate::model::text::{count, quoted};
use crate::web::acts::{Act, Settle, Steer};
use crate::web::html::{self, Fragment, Live, Page, Weight, button, diff, text};
use crate::web::stamp::Stamp;
use crate::web::work::{Owner, Work};

/// How many lines the page opens with. A file that does not fit is closed, and is fetched when it is opened.
const OPEN_LINES: usize = 1500;
/// A browser takes seconds to lay out more lines than this.
const MOST_LINES: usize = 20_000;

#[derive(Deserialize)]
pub struct Query {
    turn: Option<u32>,
    path: Option<String>,
    /// An open review sets this to learn whether it is outdated. It gets a page with the stamp and no body.
    #[serde(default)]
    only_stamp: bool,
}

pub fn page(client: &Client, name: String, Query { turn, path, only_stamp }: Query) -> Result<Page> {
    // The whole is read before a part of it, so that no button stands for later work than is shown.
    let work = Work::read(client, &name)?;
    let (handle, stamp) = (work.owner.handle(), work.stamp());
    if only_stamp {
        return Ok(Page { live: Live::Offered(handle, stamp), ..Page::default() });
    }
    let Work { owner, checkpoints, whole } = work;
    let (title, heading, buttons) = match &owner {
        Owner::Agent(agent) => {
            let turns = turns(handle, &checkpoints, turn);
            let heading = html! { (agent::heading(agent, Tab::Review)) (turns) (standing(agent)) };
            (&agent.title, heading, agents_buttons(agent, &checkpoints, turn, &stamp))
        }
        Owner::Task(task) => {
            let close = Act::Close { task: handle, stamp: stamp.clone() };
            (&task.title, board::heading(task), button("Close the task", Weight::Asks(DELIVER), &close))
        }
    };
    let shown = if turn.is_none() && path.is_none() { whole } else { owner.changes(client, turn, path.as_deref()) };
    let (files, buttons) = match shown {
        Ok(changes) => (files(handle, &changes, turn, matches!(owner, Owner::Agent(_))), buttons),
        Err(cause) if cause.kind == Kind::Failed => return Err(cause),
        Err(cause) => (html! { p.nothing { (text(&cause.message)) } }, Markup::default()),
    };
    let body = html! {
        (heading)
        form #review data-acts { (files) div.steer { div.buttons { (buttons) } } }
    };
    Ok(Page {
        refresh: Some("?only_stamp=true".into()),
        ..Page::new(format!("Review of {title}"), Live::Offered(handle, stamp), body)
    })
}

/// One file of the diff, for a page on which it was closed.
pub fn file(client: &Client, name: String, Query { turn, path, .. }: Query) -> Result<Fragment> {
    let owner = Owner::find(client, &name)?;
    let (changes, path) = (owner.changes(client, turn, path.as_deref())?, path.unwrap_or_default());
    let change = changes.iter().find(|change| change.path == path);
    let change = change.ok_or_else(|| error!(NotFound, "{} is no longer changed", quoted(&path)))?;
    if let lines @ MOST_LINES.. = change.patch.lines().count() {
        bail!(LimitExceeded, "this diff has {lines} lines, which is too many for a page; `yog diff` shows it");
    }
    Ok(Fragment(diff::of_file(change, matches!(owner, Owner::Agent(_)))))
}

fn turns(agent: Handle, checkpoints: &[Checkpoint], chosen: Option<u32>) -> Markup {
    let starts = || checkpoints.iter().filter(|own| own.occasion == Occasion::BeforeTurn);
    let whole = ("Whole".into(), format!("/{agent}/review"), chosen.is_none());
    let turn = |own: &Checkpoint| {
        (format!("Turn {}", own.turn), format!("/{agent}/review?turn={}", own.turn), chosen == Some(own.turn))
    };
    html! {
        (html::tabs("Turns", [whole].into_iter().chain(starts().map(turn))))
        @if let Some(about) = starts().find(|own| Some(own.turn) == chosen).and_then(|own| own.about.as_ref()) {
            blockquote.said { (text(about)) }
        }
    }
}

/// What the reviewer should know before the diff.
fn standing(agent: &Agent) -> Markup {
    let is_routine = agent.attention.iter().all(|signal| matches!(signal, Signal::Review | Signal::Done));
    let why = agent.why.as_ref().filter(|why| !is_routine && **why != format!("it {}", agent.doing));
    html! {
        p.why {
            "It " (text(&agent.doing)) "."
            @if let Some(job) = agent.merge_job.filter(|_| agent.merge != Some(MergeState::Discarded)) {
                " Its gate: " (html::link(job))
            }
        }
        @if let Some(why) = why { p.notable { (text(why)) } }
        (queue::failing_lines(agent))
    }
}

fn files(owner: Handle, changes: &[Change], turn: Option<u32>, takes_comments: bool) -> Markup {
    let total = |lines: fn(&Change) -> u32| changes.iter().map(lines).sum::<u32>();
    let mut room = OPEN_LINES;
    let mut fits = |change: &Change| {
        let Some(left) = room.checked_sub(change.patch.lines().count()) else { return false };
        room = left;
        true
    };
    let source = |change: &Change| {
        let parameters = [("path", Some(change.path.clone())), ("turn", turn.map(|turn| turn.to_string()))];
        html::address(&format!("/{owner}/review/file"), &parameters)
    };
    html! {
        @if changes.is_empty() {
            (html::nothing("No changes."))
        } @else {
            p.meta {
                span {
                    (count(changes.len(), "file")) " "
                    (diff::counts(total(|own| own.added_lines), total(|own| own.removed_lines)))
                }
                @if takes_comments { span { "Press a line's number to comment on it." } }
            }
        }
        @for change in changes {
            @let is_open = fits(change);
            details.file open[is_open] id={ "file-" (change.path) } {
                summary.item {
                    span.mono { (change.path) } " " span.dim { (change.status) }
                    " " (diff::counts(change.added_lines, change.removed_lines))
                }
                @if is_open {
                    (diff::of_file(change, takes_comments))
                } @else {
                    (html::fetched_when_opened(&source(change)))
                }
            }
        }
    }
}

const DELIVER: &str = "Run the gate on all of this work, and deliver it if it passes?";
const DISCARD: &str = "Save the work to a ref, and remove its worktree and its branch?";

fn agents_buttons(agent: &Agent, checkpoints: &[Checkpoint], turn: Option<u32>, stamp: &Stamp) -> Markup {
    let settle = |how| Act::Settle { agent: agent.handle, stamp: stamp.clone(), how };
    let is_settled = matches!(agent.merge, Some(MergeState::Merged | MergeState::Discarded));
    let is_open = !agent.busy && !is_settled && agent.merge != Some(MergeState::Running);
    let undo = match (turn, checkpoints.last()) {
        (Some(turn), _) => format!("Undo from turn {turn} on"),
        (None, Some(last)) if last.occasion == Occasion::AfterUndo => "Take the undo back".into(),
        (None, _) => "Undo the last turn".into(),
    };
    let to = turn.map(|turn| Label { turn, within: 0 });
    html! {
        @if !is_settled {
            textarea name="text" rows="1" placeholder="A message, sent with your comments"
                aria-label="A message to the agent" {}
            (button("Send", Weight::Primary, &Act::steer(agent, Steer::Message)))
        }
        @if is_open && agent.project.is_some() {
            @let label = if agent.task.is_some() { "Close the task" } else { "Merge" };
            (button(label, Weight::Asks(DELIVER), &settle(Settle::Merge)))
        }
        @if is_open && !checkpoints.is_empty() {
            (button(&undo, Weight::Asks(&format!("{undo}? Your own later edits stay.")), &settle(Settle::Undo { to })))
        }
        @if is_open && agent.project.is_some() {
            (button("Discard", Weight::Asks(DISCARD), &settle(Settle::Discard)))
        }
    }
}
