//! Spending: a column for each day, and a bar for each model, agent, task or workspace.

use maud::{Markup, html};
use serde::Deserialize;

use super::ROWS;
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::options::{Plain, Spend};
use crate::model::spend::{Grouping, Spent, Usd};
use crate::model::text::count;
use crate::model::time::Usec;
use crate::web::events::Topic;
use crate::web::html::chart::{self, Column};
use crate::web::html::{self, Live, Page, text};

const SPANS: [u32; 4] = [1, 7, 30, 90];
const USUAL_DAYS: u32 = 30;
const MOST_DAYS: u32 = 366;
const GROUPINGS: [Grouping; 5] = [Grouping::Model, Grouping::Agent, Grouping::Task, Grouping::Workspace, Grouping::Day];

#[derive(Deserialize)]
pub struct Query {
    days: Option<u32>,
    by: Option<Grouping>,
}

/// What the charts measure. Where no call has a price, as with a local model, that is tokens.
#[derive(Clone, Copy)]
enum Measure {
    Dollars,
    Tokens,
}

impl Measure {
    fn of(self, spent: &Spent) -> f64 {
        match self {
            Self::Dollars => spent.cost_usd.unwrap_or(0.0),
            Self::Tokens => (spent.usage.input_tokens + spent.usage.output_tokens) as f64,
        }
    }

    fn in_words(self, amount: f64) -> String {
        match self {
            Self::Dollars => Usd(amount).to_string(),
            Self::Tokens => count(amount as u64, "token"),
        }
    }
}

pub fn page(client: &Client, (): (), Query { days, by }: Query) -> Result<Page> {
    let (days, by) = (days.unwrap_or(USUAL_DAYS).clamp(1, MOST_DAYS), by.unwrap_or(Grouping::Model));
    let spend = |by, limit| client.policy().spend(Spend { by: Some(by), days: Some(days), limit, ..Spend::default() });
    let status = client.manager().status(Plain {})?;
    let daily = spend(Grouping::Day, None)?;
    let mut groups = spend(by, Some(ROWS + 1))?;
    let has_more = groups.len() > ROWS as usize;
    groups.truncate(ROWS as usize);
    let measure = if daily.iter().any(|day| day.cost_usd.is_some_and(|cost| cost > 0.0)) {
        Measure::Dollars
    } else {
        Measure::Tokens
    };
    let total = |part: fn(&Spent) -> u64| daily.iter().map(part).sum::<u64>();
    let span = |days: u32| if days == 1 { "Today".into() } else { format!("{days} days") };
    let address = |days, by| format!("/spending?days={days}&by={by}");
    let body = html! {
        header.heading {
            h1 { "Spending" }
            (html::tabs("Span", SPANS.map(|own| (span(own), address(own, by), own == days))))
        }
        dl.figures {
            div {
                dt { "Today" } dd { (status.today_usd) @if let Some(ceiling) = status.ceiling_usd { " of " (ceiling) } }
            }
            @if days > 1 {
                div {
                    dt { (span(days)) }
                    // `sum` would give -0 where no day has a cost.
                    dd { (Usd(daily.iter().filter_map(|day| day.cost_usd).fold(0.0, |sum, cost| sum + cost))) }
                }
            }
            div { dt { "Model calls" } dd { (total(|day| day.calls)) } }
            @let cached = total(|day| day.usage.cache_read_tokens);
            @if let Some(share) = (100 * cached).checked_div(total(|day| day.usage.input_tokens)) {
                div { dt { "Input from the cache" } dd { (share) "%" } }
            }
        }
        @if let unpriced @ 1.. = total(|day| day.unpriced_calls) {
            p.banner { "No price is known for " (count(unpriced, "call")) ". To set one: " code { "yog price" } }
        }
        @if daily.is_empty() { (html::nothing("Nothing has been spent.")) } @else {
            @if days > 1 { (by_day(&daily, days, measure)) }
            (html::tabs("Grouping", GROUPINGS.map(|own| (format!("By {own}"), address(days, own), own == by))))
            (table(by, &groups, measure))
            @if has_more { p.more { "These are the first " (ROWS) ". " code { "yog spend --by " (by) } " lists all." } }
        }
    };
    Ok(Page::new("Spending", Live::On(&[Topic::Agent, Topic::Op]), body))
}

fn by_day(daily: &[Spent], days: u32, measure: Measure) -> Markup {
    let back = std::iter::successors(Some(Usec::now().day()), |day| day.yesterday().ok());
    let mut dates = Vec::from_iter(back.take(days as usize).map(|day| day.to_string()));
    dates.reverse();
    let column = |date: &String| {
        let value = daily.iter().find(|day| day.group == *date).map_or(0.0, |day| measure.of(day));
        Column { value, title: format!("{date}: {}", measure.in_words(value)) }
    };
    let columns = Vec::from_iter(dates.iter().map(column));
    let highest = columns.iter().map(|column| column.value).fold(0.0, f64::max);
    html! {
        figure.chart {
            p.axis { span { (measure.in_words(highest)) } }
            (chart::columns("Spending on each day", &columns))
            figcaption.axis { span { (dates[0]) } span { "today" } }
        }
    }
}

fn table(by: Grouping, groups: &[Spent], measure: Measure) -> Markup {
    let largest = groups.iter().map(|own| measure.of(own)).fold(0.0, f64::max);
    html! {
        div.scroll { table.numbers {
            thead {
                tr {
                    th { (by) } th { "Cost" } th.wide {} th { "Calls" } th { "Input" } th { "Cached" } th { "Output" }
                }
            }
            tbody {
                @for own @ Spent { group, calls, usage, cost_usd, .. } in groups {
                    tr {
                        td { @if group.is_empty() { span.dim { "none" } } @else { (text(group)) } }
                        td { @match cost_usd { Some(cost) => (Usd(*cost)), None => span.notable { "unpriced" } } }
                        td.wide { (chart::bar(measure.of(own), largest)) }
                        td { (calls) }
                        td { (usage.input_tokens) }
                        td { (usage.cache_read_tokens) }
                        td { (usage.output_tokens) }
                    }
                }
            }
        } }
    }
}
