//! The board of each project, and one task.

use std::path::PathBuf;

use maud::{Markup, html};
use serde::Deserialize;

use super::ROWS;
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::options::{Board, Paging};
use crate::model::spend::Usd;
use crate::model::task::{Column, Task};
use crate::model::text::count;
use crate::styled::fields;
use crate::styled::words::{millis, short};
use crate::web::events::Topic;
use crate::web::html::{self, Live, Page, text};

/// In the order in which a task passes through them.
const COLUMNS: [Column; 5] = [Column::Blocked, Column::Ready, Column::Claimed, Column::Gated, Column::Closed];
/// How many tasks a column has on a whole board.
const CARDS: u32 = 12;

#[derive(Deserialize)]
pub struct Query {
    project: Option<PathBuf>,
    column: Option<Column>,
    after: Option<String>,
}

fn address_of(task: &Task, after: Option<String>) -> String {
    let project = Some(task.project.to_string_lossy().into_owned());
    html::address("/board", &[("project", project), ("column", Some(task.column.to_string())), ("after", after)])
}

pub fn page(client: &Client, (): (), Query { project, column, after }: Query) -> Result<Page> {
    let (per_column, limit) = if column.is_some() { (None, Some(ROWS + 1)) } else { (Some(CARDS), None) };
    let mut tasks = client.tasks().board(Board { directory: project, column, per_column, after, limit })?;
    let more = html::more(&mut tasks, limit.map_or(u32::MAX, |_| ROWS), |last| {
        address_of(last, Some(last.handle.to_string()))
    });
    let fleets = client.tasks().fleets(Paging::default())?;
    let body = html! {
        header.heading { h1 { "Board" @if let Some(column) = column { ": " (column) } } }
        @if tasks.is_empty() { (html::nothing("No tasks. To add one, in a terminal: yog task create TITLE")) }
        @for own in tasks.chunk_by(|one, other| one.project == other.project) {
            h2 { (short(&own[0].project)) }
            @for fleet in fleets.iter().filter(|fleet| fleet.project == own[0].project) {
                p.dim { (text(&fields::fleet_in_one_line(fleet))) }
            }
            @if column.is_some() { @for task in own { (card(task)) } } @else { (columns(own)) }
        }
        (more)
    };
    Ok(Page::new("Board", Live::On(&[Topic::Task]), body))
}

fn columns(tasks: &[Task]) -> Markup {
    html! {
        div.board {
            @for column in COLUMNS {
                @let own = Vec::from_iter(tasks.iter().filter(|task| task.column == column));
                @if let Some(first) = own.first() {
                    section {
                        h3 { (column) " " span.dim { (first.column_tasks.unwrap_or(own.len() as u32)) } }
                        @for task in &own { (card(task)) }
                        @if let Some(all) = first.column_tasks {
                            p.more { a href=(address_of(first, None)) { "All " (all) } }
                        }
                    }
                }
            }
        }
    }
}

fn card(task: &Task) -> Markup {
    html! {
        article.card.task.item id={ "task-" (task.handle) } tabindex="-1" {
            a.open href={ "/" (task.handle) } { (task.title) }
            (facts(task))
            @if let Some(remark) = task.remark() { p.doing.dim { (text(&remark)) } }
        }
    }
}

fn facts(task: &Task) -> Markup {
    html! {
        p.meta {
            a.handle href={ "/" (task.handle) } { (task.id) }
            @for signal in &task.attention { span.badge.notable { (signal) } }
            @for tag in &task.tags { span.badge { (tag) } }
            @if let Some(blockers) = fields::joined(&task.blockers) { span { "needs " (text(&blockers)) } }
            @for attempt in task.live_attempts() { (html::link(attempt.agent)) }
            @if let Some(cost) = task.cost_usd { span { (Usd(cost)) } }
        }
    }
}

pub fn heading(task: &Task) -> Markup {
    html! { header.heading { h1 { (text(&task.title)) } (facts(task)) } }
}

pub fn task(task: &Task, notes: &Markup) -> Page {
    let is_by_hand = task.worktree.is_some() && task.live_attempts().next().is_none();
    let body = html! {
        (heading(task))
        (html::fields(&fields::task(task)))
        @if is_by_hand { p.buttons { a.button.primary href={ "/" (task.handle) "/review" } { "Review" } } }
        @if let Some(body) = &task.body { (html::markdown(body)) }
        @if !task.attempts.is_empty() { h2 { "Agents" } }
        ul.rows {
            @for attempt in &task.attempts {
                li.item tabindex="-1" {
                    a.open href={ "/" (attempt.agent) } { (attempt.agent) " " (attempt.doing) }
                    p.meta {
                        @if attempt.released {
                            span.badge { "released" }
                        } @else {
                            a href={ "/" (attempt.agent) "/review" } { "Review" }
                        }
                        @let lines = attempt.added_lines.zip(attempt.removed_lines);
                        @if let Some((files, (added, removed))) = attempt.files.zip(lines) {
                            span { (count(files, "file")) " " (html::diff::counts(added, removed)) }
                        }
                        @if let Some(engine) = &attempt.engine { span { (engine) } }
                        @if let Some(model) = &attempt.model { span { (model) } }
                        @if let Some(cost) = attempt.cost_usd { span { (Usd(cost)) } }
                        span { (millis(attempt.duration_ms)) }
                    }
                }
            }
        }
        (notes)
    };
    Page::new(&task.title, Live::With(task.handle), body)
}
