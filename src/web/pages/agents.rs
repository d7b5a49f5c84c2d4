//! The list of agents.

use maud::{Markup, html};
use serde::Deserialize;
use strum::VariantArray;

use super::ROWS;
use crate::bus::Client;
use crate::model::agent::{Agent, State};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::options::List;
use crate::model::spend::Usd;
use crate::styled::fields;
use crate::web::events::Topic;
use crate::web::html::{self, Live, Page, text};

#[derive(Deserialize)]
pub struct Query {
    state: Option<State>,
    after: Option<Handle>,
}

pub fn page(client: &Client, (): (), Query { state, after }: Query) -> Result<Page> {
    let mut agents = client.agents().list(List { state, after, limit: Some(ROWS + 1), ..List::default() })?;
    let address = |state, after| html::address("/agents", &[("state", state), ("after", after)]);
    let more =
        html::more(&mut agents, ROWS, |last| address(state.map(|own| own.to_string()), Some(last.handle.to_string())));
    let body = html! {
        header.heading { h1 { "Agents" } (html::filter(State::VARIANTS, state, |state| address(state, None))) }
        @if agents.is_empty() { (html::nothing("No agents. To start one, in a terminal: yog chat")) }
        (rows(&agents))
        (more)
    };
    Ok(Page::new("Agents", Live::On(&[Topic::Agent]), body))
}

pub fn rows(agents: &[Agent]) -> Markup {
    html! {
        ul.rows {
            @for agent in agents {
                li.item.child[agent.parent.is_some()] id={ "agent-" (agent.handle) } tabindex="-1" {
                    a.open href={ "/" (agent.handle) } { (agent.title) }
                    (facts(agent))
                    p.doing.(html::class_of(fields::doing_style(agent))) { (text(&agent.doing)) }
                }
            }
        }
    }
}

/// The line under an agent's title.
pub fn facts(agent: &Agent) -> Markup {
    html! {
        p.meta {
            (html::link(agent.handle))
            @if agent.attention.is_empty() { (html::badge(&fields::state(agent))) }
            @for signal in &agent.attention { span.badge.notable { (signal) } }
            @if let Some(name) = &agent.name { span { (name) } }
            @if let Some(task) = &agent.task { span { (text(task.as_str())) } }
            @if let Some(parent) = agent.parent { span { "child of " (html::link(parent)) } }
            @if let Some(top) = agent.home() { (html::project(top)) }
            @if let Some(cost) = agent.cost_usd { span { (Usd(cost)) } }
            (html::when(agent.updated_usec))
        }
    }
}
