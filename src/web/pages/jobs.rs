//! The list of jobs, and one job with its output or its screen.

use maud::{Markup, html};
use serde::Deserialize;
use strum::VariantArray;

use super::{ROWS, content};
use crate::bus::Client;
use crate::model::error::{Kind, Result};
use crate::model::handle::Handle;
use crate::model::job::{Job, JobState};
use crate::model::options::{Jobs, Plain};
use crate::model::text::command_line;
use crate::styled::fields;
use crate::web::acts::Act;
use crate::web::events::Topic;
use crate::web::html::{self, Live, Page, Weight, button, code, text};

#[derive(Deserialize)]
pub struct Query {
    agent: Option<String>,
    state: Option<JobState>,
    after: Option<Handle>,
}

pub fn list(client: &Client, (): (), Query { agent, state, after }: Query) -> Result<Page> {
    let mut jobs =
        client.jobs().list(Jobs { agent: agent.clone(), state, after, limit: Some(ROWS + 1), context: None })?;
    let address =
        |state, after| html::address("/jobs", &[("agent", agent.clone()), ("state", state), ("after", after)]);
    let more =
        html::more(&mut jobs, ROWS, |last| address(state.map(|own| own.to_string()), Some(last.handle.to_string())));
    let body = html! {
        header.heading {
            h1 { "Jobs" @if let Some(agent) = &agent { " of " (text(agent)) } }
            (html::filter(JobState::VARIANTS, state, |state| address(state, None)))
        }
        @if jobs.is_empty() { (html::nothing("No jobs.")) }
        ul.rows {
            @for job in &jobs {
                li.item id={ "job-" (job.handle) } tabindex="-1" {
                    a.open.mono href={ "/" (job.handle) } { (title(job)) }
                    (facts(job))
                }
            }
        }
        (more)
    };
    Ok(Page::new("Jobs", Live::On(&[Topic::Job]), body))
}

fn title(job: &Job) -> String {
    job.description.clone().unwrap_or_else(|| command_line(&job.command, 200))
}

fn facts(job: &Job) -> Markup {
    html! {
        p.meta {
            (html::link(job.handle))
            (html::badge(&fields::job_state(job)))
            @if job.unconfined.is_some() { span.badge.bad { "unconfined" } }
            @if let Some(agent) = job.agent { span { "of " (html::link(agent)) } }
            @if job.readings.wall_usec.is_some() { span { (job.readings) } }
            (html::when(job.started_usec))
        }
    }
}

pub fn page(client: &Client, job: &Job, offset: Option<u64>, notes: &Markup) -> Result<Page> {
    let (handle, is_running) = (job.handle, job.state == JobState::Running);
    let shown = if job.tty && offset.is_none() {
        client.jobs().screen(handle.as_str(), Plain {}).map(|own| {
            html! {
                pre.output.screen #screen { (text(&own.screen.text)) }
                p.more { a href={ "/" (handle) "?offset=0" } { "All its lines" } }
            }
        })
    } else {
        content::page(client, handle, offset)
    };
    let shown = match shown {
        // The record outlasts the whole output, and has its start and its end.
        Err(gone) if gone.kind != Kind::Failed => html! {
            p.banner { (gone.message) }
            pre.output { (text(job.output.as_deref().unwrap_or_default())) }
        },
        shown => shown?,
    };
    let asks = Weight::Asks("End this job, and all that it has started?");
    let body = html! {
        header.heading { h1 { (text(&title(job))) } (facts(job)) }
        details.about #about {
            summary { "Details" } (code::block("sh", &job.command)) (html::fields(&fields::job(job)))
        }
        (notes)
        (shown)
        @if let Some(failure) = &job.failure { p.banner.bad #failure { (text(failure)) } }
        @for notice in &job.notices { p.banner { (text(notice)) } }
        @if is_running {
            form.steer #kill data-acts {
                p.doing.mono { (handle) " " (title(job)) }
                div.buttons { (button("Kill", asks, &Act::Kill { job: handle, unit: job.unit.clone() })) }
            }
        }
    };
    let follows = is_running && offset.is_none();
    Ok(Page {
        opens_at_end: follows,
        ..Page::new(title(job), if follows { Live::Often } else { Live::With(handle) }, body)
    })
}
