//! The front page: the agents that need the operator, with the buttons that answer them.

use maud::{Markup, html};
use serde::Deserialize;

use super::{ROWS, agents};
use crate::bus::Client;
use crate::model::agent::{Agent, Held};
use crate::model::attention::Signal;
use crate::model::error::{Kind, Result};
use crate::model::options::{Attention, Plain};
use crate::model::text::count;
use crate::styled::fields;
use crate::web::acts::{Act, Reply, Steer};
use crate::web::events::Topic;
use crate::web::html::{self, Live, Page, Weight, button, text};
use crate::web::stamp::Stamp;

#[derive(Deserialize)]
pub struct Query {
    after: Option<String>,
}

pub fn page(client: &Client, (): (), Query { after }: Query) -> Result<Page> {
    let status = client.manager().status(Plain {})?;
    let list = |after| client.agents().attention(Attention { limit: Some(ROWS + 1), after, ..Attention::default() });
    let mut waiting = match list(after) {
        // The agent that this page follows has been answered since.
        Err(gone) if gone.kind == Kind::NotFound => list(None)?,
        listed => listed?,
    };
    let more = html::more(&mut waiting, ROWS, |last| format!("/?after={}", last.handle));
    let body = html! {
        header.heading {
            h1 { "Attention" }
            p.meta {
                span { (status.counts) }
                span { a href="/spending" { (status.today_usd) " today" } }
                @if status.failed_ops > 0 {
                    span.bad { (count(status.failed_ops, "failed op")) ": " code { "yog ops --unacked" } }
                }
            }
        }
        @if let Some(fault) = &status.config_error { p.banner { (fault) } }
        @for fleet in status.fleets.iter().filter(|fleet| fleet.why.is_some()) {
            p.banner { (text(&fields::fleet_in_one_line(fleet))) }
        }
        @if waiting.is_empty() { (html::nothing("No agent needs you.")) }
        @for agent in &waiting {
            article.card.item.(urgency(agent)) id={ "agent-" (agent.handle) } tabindex="-1" {
                h2 { a.open href={ "/" (agent.handle) } { (agent.title) } }
                (agents::facts(agent))
                (matter(agent))
            }
        }
        (more)
    };
    Ok(Page::new("Attention", Live::On(&[Topic::Agent, Topic::Op]), body))
}

/// Returns the class that colours an agent's card.
pub fn urgency(agent: &Agent) -> &'static str {
    match agent.attention.first() {
        _ if agent.held.is_some() => "blocked",
        Some(Signal::Held | Signal::Question | Signal::Budget) => "blocked",
        Some(Signal::Runaway | Signal::Diverged | Signal::Conflicted | Signal::Stopped | Signal::Truncated) => "wrong",
        _ => "news",
    }
}

/// Says why an agent needs the operator, and offers what can be done about it.
pub fn matter(agent: &Agent) -> Markup {
    let answer = |answer| Act::Answer { agent: agent.handle, stamp: Stamp::of_attention(agent), answer };
    let has = |signal| agent.attention.contains(&signal);
    // An id of its own for each call keeps the focus, and what is typed, from passing to the next.
    let id = format!("answer-{}-{}", agent.handle, agent.held.as_ref().map_or("", |held| &held.call));
    html! {
        div.matter id=(id) {
            @match &agent.held {
                Some(held) if held.is_question() => (question(held, &answer)),
                Some(held) => (held_call(agent, held, &answer)),
                None => {
                    @if let Some(why) = &agent.why { p.why { (text(why)) } }
                    (failing_lines(agent))
                    @if let Some(said) = &agent.last_said { blockquote.said { (text(said)) } }
                    form.buttons data-acts {
                        @if has(Signal::Runaway) || (has(Signal::Budget) && agent.budget_usd.is_some()) {
                            input name="text" inputmode="decimal" placeholder="Dollars in all"
                                aria-label="A new budget, in dollars";
                            (button("Set the budget", Weight::Primary, &answer(Reply::Budget)))
                        }
                        @if has(Signal::Review) || has(Signal::Done) {
                            a.button.primary href={ "/" (agent.handle) "/review" } { "Review" }
                        }
                        @if has(Signal::Stopped) && agent.nudgeable {
                            (button("Go on", Weight::Primary, &answer(Reply::Nudge)))
                        }
                        @if agent.busy {
                            (button("Stop", Weight::Plain, &Act::steer(agent, Steer::Stop)))
                        }
                        (button("Seen", Weight::Plain, &answer(Reply::Seen)))
                    }
                }
            }
        }
    }
}

pub fn failing_lines(agent: &Agent) -> Markup {
    html! { @if !agent.failing_lines.is_empty() { pre.bad { (text(&agent.failing_lines.join("\n"))) } } }
}

fn question(held: &Held, answer: &dyn Fn(Reply) -> Act) -> Markup {
    html! {
        (html::markdown(&held.reason))
        form.buttons data-acts {
            @for (at, choice) in held.choices.iter().enumerate() {
                (button(choice, Weight::Plain, &answer(Reply::Choice(at))))
            }
        }
        form.buttons data-acts {
            input name="text" placeholder="Your answer" aria-label="Your answer" autocomplete="off";
            (button("Answer", Weight::Primary, &answer(Reply::Text)))
        }
    }
}

fn held_call(agent: &Agent, held: &Held, answer: &dyn Fn(Reply) -> Act) -> Markup {
    // Nobody should allow what they cannot see.
    let can_pass = held.can_pass() && held.omitted_bytes.is_none();
    let unconfined = Weight::Asks("Run this command once, outside the sandbox, with all your rights and keys?");
    html! {
        pre.call { (text(&held.lines(agent.handle).join("\n"))) }
        p.why { (text(&held.reason)) }
        @for note in held.notes() { p.notable { (text(&note)) } }
        // Enter in a field presses its form's first button, so the reason shares no form with Allow.
        div.buttons {
            @if can_pass {
                form.buttons data-acts {
                    (button("Allow", Weight::Primary, &answer(Reply::Pass)))
                    @if held.approval.needs_unconfined.is_some() {
                        (button("Allow unconfined", unconfined, &answer(Reply::PassUnconfined)))
                    }
                }
            }
            form.buttons data-acts {
                input name="text" placeholder="Why not? (optional)" aria-label="The reason for a refusal"
                    autocomplete="off";
                (button("Refuse", Weight::Plain, &answer(Reply::Refuse)))
            }
        }
    }
}
