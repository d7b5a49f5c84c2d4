//! An agent's model calls, and the exact prompt of one.

use maud::{Markup, html};
use serde::Deserialize;

use super::agent::{self, Tab};
use crate::bus::Client;
use crate::model::error::{Result, error};
use crate::model::options::{self, Paging, Plain};
use crate::model::step::{Prompt, Step};
use crate::model::text::{inert_json, one_line, size};
use crate::model::usage::Usage;
use crate::styled::prompt::{self, Section};
use crate::styled::words::millis;
use crate::web::html::{self, Fragment, Live, Page, chart, text};
use crate::web::stamp::Stamp;

const LISTED: u32 = 200;
/// A longer part is fetched when it is opened.
const INLINE_BYTES: usize = 1024;

#[derive(Deserialize)]
pub struct Query {
    after: Option<String>,
}

pub fn list(client: &Client, name: String, Query { after }: Query) -> Result<Page> {
    let agent = client.agents().get(&name, Plain {})?;
    let mut steps = client.agents().steps(&name, Paging { limit: Some(LISTED + 1), after })?;
    let more = html::more(&mut steps, LISTED, |last| format!("/{}/steps?after={}", agent.handle, last.step));
    let largest = steps.iter().map(|step| step.usage.input_tokens).max().unwrap_or(0) as f64;
    let body = html! {
        (agent::heading(&agent, Tab::Steps))
        @if steps.is_empty() { (html::nothing("No model calls yet.")) } @else {
            div.scroll { table.numbers {
                thead {
                    tr {
                        th { "Step" } th { "Input" } th.wide {} th { "Cached" } th { "Output" } th { "Time" }
                        th { "Result" }
                    }
                }
                tbody {
                    @for Step { step, state, duration_ms, usage, errors, .. } in &steps {
                        tr.item tabindex="-1" {
                            td { a.open href={ "/" (agent.handle) "/steps/" (step) } { "Step " (step) } }
                            td { (tokens(usage, usage.input_tokens)) }
                            td.wide { (chart::bar(usage.input_tokens as f64, largest)) }
                            td { (usage.cache_read_tokens) }
                            td { (tokens(usage, usage.output_tokens)) }
                            td { (millis(*duration_ms)) }
                            td.bad[!errors.is_empty()] { (state) }
                        }
                    }
                }
            } }
        }
        (more)
    };
    let live = Live::Offered(agent.handle, Stamp::of(agent.updated_usec));
    Ok(Page::new(format!("Steps of {}", agent.title), live, body))
}

/// A count of tokens, marked if yog made it because the provider gave none.
fn tokens(usage: &Usage, count: u64) -> String {
    format!("{}{count}", if usage.estimated { "~" } else { "" })
}

fn prompt_of(client: &Client, agent: &str, step: u32) -> Result<Prompt> {
    client.agents().step(agent, options::Step { step: Some(step) })
}

pub fn page(client: &Client, (name, number): (String, u32), _: Plain) -> Result<Page> {
    let (agent, prompt) = (client.agents().get(&name, Plain {})?, prompt_of(client, &name, number)?);
    let (Step { state, model, started_usec, duration_ms, usage, errors, .. }, handle) = (&prompt.step, agent.handle);
    let sections = prompt::sections(&prompt);
    let largest = sections.iter().map(|section| section.bytes).max().unwrap_or(0) as f64;
    let address = format!("/{handle}/steps/{number}");
    let body = html! {
        (agent::heading(&agent, Tab::Steps))
        h2 { "Step " (number) }
        p.meta {
            span.badge.bad[!errors.is_empty()] { (state) }
            @if let Some(model) = model { span { (model) } }
            span { (millis(*duration_ms)) }
            (html::when(*started_usec))
            @if number > 1 { a href={ "/" (handle) "/steps/" (number - 1) } rel="prev" { "The step before" } }
            @if let Some(entry) = prompt.last_entry {
                a href={ "/" (handle) "?from=" (entry.saturating_sub(4)) "#e" (entry) } { "In the conversation" }
            }
        }
        @for error in errors { p.banner.bad { (text(error)) } }
        dl.figures {
            div { dt { "Input tokens" } dd { (tokens(usage, usage.input_tokens)) } }
            div { dt { "Read from the cache" } dd { (usage.cache_read_tokens) } }
            div { dt { "Written to the cache" } dd { (usage.cache_write_tokens) } }
            div { dt { "Output tokens" } dd { (tokens(usage, usage.output_tokens)) } }
            div { dt { "Request" } dd { (size(sections.iter().map(|section| section.bytes as u64).sum())) } }
        }
        h3 { "Trimmed" }
        @match &agent.engine {
            Some(engine) => p.dim { (engine) " fits its own window, so yog does not know what it left out." },
            None if prompt.trimmed.is_empty() => p.dim { "No entry of the conversation was left out or cut." },
            None => ul #trimmed { @for trim in &prompt.trimmed { li { (text(&trim.to_string())) } } },
        }
        h3 { "Parts" }
        @if prompt.sent.is_none() {
            p.banner { "yog has no record of the body that was sent. This is the request as litany composed it." }
        }
        @if usage.cache_read_tokens > 0 {
            p.dim {
                "A provider says only how many tokens it had cached, so the marks are estimated from the parts' sizes."
            }
        }
        @for (at, (section, cached)) in sections.iter().zip(cache_marks(&sections, usage)).enumerate() {
            (part_of_prompt(section, cached, largest, &format!("{address}/parts/{at}")))
        }
        details.part {
            summary.item { span.label { "body" } " " span.about { "all of it, byte for byte" } }
            (html::fetched_when_opened(&format!("{address}/body")))
        }
    };
    Ok(Page::new(format!("Step {number} of {}", agent.title), Live::Never, body))
}

fn part_of_prompt(
    Section { name, text: content, bytes }: &Section,
    cached: Option<&str>,
    largest: f64,
    address: &str,
) -> Markup {
    html! {
        details.part.section {
            summary.item {
                span.label { (name) }
                span.size { (size(*bytes as u64)) }
                (chart::bar(*bytes as f64, largest))
                @if let Some(mark) = cached { span.badge.good { (mark) } }
                span.about { (one_line(content, 120)) }
            }
            @if content.len() <= INLINE_BYTES {
                pre { (text(content)) }
            } @else {
                (html::fetched_when_opened(address))
            }
        }
    }
}

/// Marks the parts that came from the cache, which has the start of a prompt. Images count only by their stand-ins,
/// since their bytes say nothing of their tokens.
fn cache_marks(sections: &[Section], usage: &Usage) -> Vec<Option<&'static str>> {
    let weight = |section: &Section| if section.name == prompt::SETTINGS { 0 } else { section.text.len() as u64 };
    let whole: u64 = sections.iter().map(weight).sum();
    let mut cached = (whole * usage.cache_read_tokens).checked_div(usage.input_tokens).unwrap_or(0);
    let mark = |own: u64| {
        let share = cached.min(own);
        cached -= share;
        match share {
            0 => None,
            _ if share == own => Some("cached"),
            _ => Some("partly cached"),
        }
    };
    sections.iter().map(weight).map(mark).collect()
}

pub fn part(client: &Client, (agent, step, at): (String, u32, usize), _: Plain) -> Result<Fragment> {
    let sections = prompt::sections(&prompt_of(client, &agent, step)?);
    let section = sections.get(at).ok_or_else(|| error!(NotFound, "step {step} has no part {at}"))?;
    Ok(Fragment(html! { pre { (text(&section.text)) } }))
}

pub fn body(client: &Client, (agent, step): (String, u32), _: Plain) -> Result<Fragment> {
    let Prompt { request, omitted_bytes, sent, sent_omitted_bytes, .. } = prompt_of(client, &agent, step)?;
    let (body, omitted) = sent.map_or((request, omitted_bytes), |sent| (sent, sent_omitted_bytes));
    Ok(Fragment(html! { pre { (inert_json(&body)) } (html::omitted(omitted)) }))
}
