//! An agent's page: its conversation as it grows, and a box to steer it.

use std::collections::HashSet;

use maud::{Markup, html};

use super::handle::Place;
use super::{ROWS, agents, conversation, queue};
use crate::bus::Client;
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::options::{List, Paging, Transcript};
use crate::model::text::clip;
use crate::model::transcript::{Part, PartKind};
use crate::styled::fields;
use crate::web::acts::{Act, Steer};
use crate::web::html::{self, Live, Page, Weight, button, text};

/// How many of the latest entries the page opens with.
const LATEST: u32 = 60;
/// How many entries it grows to while it is open, and how many parts a page of older ones has.
const MOST: u32 = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Conversation,
    Review,
    Steps,
}

pub fn heading(agent: &Agent, tab: Tab) -> Markup {
    let handle = agent.handle;
    let tabs = [
        ("Conversation", format!("/{handle}"), Some(Tab::Conversation)),
        ("Review", format!("/{handle}/review"), Some(Tab::Review)),
        ("Steps", format!("/{handle}/steps"), Some(Tab::Steps)),
        ("Jobs", format!("/jobs?agent={handle}"), None),
        ("Verdicts", format!("/verdicts?agent={handle}"), None),
    ];
    html! {
        header.heading {
            h1 { (text(&agent.title)) }
            (agents::facts(agent))
            (html::tabs("This agent", tabs.map(|(label, address, own)| (label.into(), address, own == Some(tab)))))
        }
    }
}

pub fn page(client: &Client, agent: &Agent, place: &Place, notes: &Markup) -> Result<Page> {
    let (handle, name) = (agent.handle, agent.handle.as_str());
    let before = |entry: u32| (entry > 1).then(|| (entry - 1).to_string());
    let window = match (place.from, place.since) {
        (Some(from), _) => Transcript { after: before(from), limit: Some(MOST + 1), ..Transcript::default() },
        (None, Some(since)) => Transcript { after: before(since), last: Some(MOST), ..Transcript::default() },
        (None, None) => Transcript { last: Some(LATEST), ..Transcript::default() },
    };
    let mut parts = client.agents().transcript(name, window)?;
    let is_at_end = place.from.is_none() || parts.len() <= MOST as usize;
    let later = html::more(&mut parts, if is_at_end { u32::MAX } else { MOST }, |last| {
        format!("/{handle}?from={}", last.place().entry)
    });
    let first = parts.first().map_or(0, |part| part.place().entry);
    let body = html! {
        (heading(agent, Tab::Conversation))
        details.about #about { summary { "Details" } (html::fields(&fields::agent(agent))) }
        (children(client, agent)?)
        (notes)
        div.conversation #conversation {
            @if first > 1 {
                p.more #earlier {
                    a href={ "/" (handle) "?from=" (first.saturating_sub(MOST / 2)) "#e" (first) } rel="prev" {
                        "Earlier"
                    }
                }
            }
            (conversation::parts(handle, &parts))
            @if is_at_end { (present(client, agent, parts.last())?) }
        }
        (later)
        (steering(agent))
    };
    Ok(Page {
        opens_at_end: place.from.is_none() && (agent.busy || agent.held.is_some()),
        // The page keeps its first entry, so that what is being read does not slide away.
        refresh: place.from.is_none().then(|| format!("/{handle}?since={first}")),
        ..Page::new(&agent.title, Live::With(handle), body)
    })
}

fn children(client: &Client, agent: &Agent) -> Result<Markup> {
    // The record sets this for any agent that has descendants.
    if !agent.stop_children {
        return Ok(Markup::default());
    }
    // A list has each agent's descendants right after it.
    let (mut after, mut within, mut children) = (agent.handle, HashSet::from([agent.handle]), Vec::new());
    'pages: loop {
        let page = client.agents().list(List { after: Some(after), limit: Some(ROWS), ..List::default() })?;
        let Some(last) = page.last() else { break };
        after = last.handle;
        for other in page {
            if !other.parent.is_some_and(|parent| within.contains(&parent)) {
                break 'pages;
            }
            within.insert(other.handle);
            if other.parent == Some(agent.handle) {
                children.push(other);
            }
        }
    }
    Ok(html! { details.about #children { summary { "Children (" (children.len()) ")" } (agents::rows(&children)) } })
}

/// What follows the last entry: the reply that is being written, the mail that waits, and what the agent waits for.
fn present(client: &Client, agent: &Agent, last: Option<&Part>) -> Result<Markup> {
    let (agents, name) = (client.agents(), agent.handle.as_str());
    let mut writing = String::new();
    if agent.stoppable {
        let after = last.map(|last| last.place().entry.to_string());
        let pieces = agents.follow(name, Paging { limit: None, after })?;
        writing.extend(
            pieces.iter().take_while(|piece| piece.part.kind == PartKind::Text).map(|piece| piece.part.text.as_str()),
        );
    }
    let letters = agents.inbox(name, Paging::default())?;
    Ok(html! {
        @if !writing.is_empty() { div.reply #writing aria-busy="true" { (html::markdown(&writing)) } }
        @for letter in &letters {
            div.message.unread id={ "unread-" (letter.part) } {
                p.meta { span { (text(letter.from.as_deref().unwrap_or_default())) } span { "not read yet" } }
                (html::markdown(&clip(&letter.text, 6000)))
            }
        }
        @if agent.held.is_some() || !agent.attention.is_empty() {
            div.card.(queue::urgency(agent)) #matter { (queue::matter(agent)) }
        }
    })
}

fn steering(agent: &Agent) -> Markup {
    let steer = |how| Act::steer(agent, how);
    html! {
        form.steer #steer data-acts {
            p.doing.(html::class_of(fields::doing_style(agent))) { "It " (text(&agent.doing)) }
            div.buttons {
                textarea name="text" rows="1" placeholder="A message" aria-label="A message to the agent" {}
                (button("Send", Weight::Primary, &steer(Steer::Message)))
                @if agent.stoppable { (button("Interrupt", Weight::Plain, &steer(Steer::Interrupt))) }
                @if agent.busy || agent.waits_for.is_some() { (button("Stop", Weight::Plain, &steer(Steer::Stop))) }
            }
        }
    }
}
