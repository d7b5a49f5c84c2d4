//! The report.

use maud::{Markup, html};
use serde::Deserialize;

use super::ROWS;
use crate::bus::Client;
use crate::model::error::{Result, error};
use crate::model::options;
use crate::model::text::quoted;
use crate::styled::moment;
use crate::styled::report::{self, Detail, Section};
use crate::web::events::Topic;
use crate::web::html::{self, Live, Page, text};

const SPANS: [(&str, &str); 4] = [("12 hours", "12h"), ("24 hours", USUAL), ("3 days", "3d"), ("A week", "7d")];
const USUAL: &str = "24h";

#[derive(Deserialize)]
pub struct Query {
    since: Option<String>,
}

pub fn page(client: &Client, (): (), Query { since }: Query) -> Result<Page> {
    let since = since.as_deref().unwrap_or(USUAL);
    let since_usec = Some(moment::since(since).map_err(|wrong| error!(InvalidArgs, "{}: {wrong}", quoted(since)))?);
    let report = client.manager().report(options::Report { since_usec, per_list: Some(ROWS), ..Default::default() })?;
    let sections = report::sections(&report);
    let body = html! {
        header.heading {
            h1 { (report::title(&report)) }
            (html::tabs("Span", SPANS.map(|(label, own)| (label.into(), format!("/report?since={own}"), own == since))))
        }
        @for sentence in report::overview(&report, &sections) { p.overview { (text(&sentence)) "." } }
        @for own in &sections { (section(own)) }
    };
    Ok(Page::new("Report", Live::On(&[Topic::Op]), body))
}

fn section(Section { title, style, entries, more }: &Section) -> Markup {
    html! {
        h2.(html::class_of(*style)) { (title) }
        ul.rows {
            @for entry in entries.iter().take(ROWS as usize) {
                li.item tabindex="-1" {
                    p { (text(&entry.names)) " " strong { (text(&entry.title)) } }
                    @for detail in &entry.details {
                        @match detail {
                            Detail::Words(words) => p.doing { (text(words)) },
                            Detail::Caution(words) => p.doing.notable { (text(words)) },
                            Detail::Verbatim(lines) => pre { (text(&lines.join("\n"))) },
                            Detail::Summary(summary) => blockquote.said { (html::markdown(summary)) },
                            Detail::Command(command) => p.doing.dim { code { (text(command)) } },
                        }
                    }
                }
            }
        }
        @if let rest @ 1.. = entries.len().saturating_sub(ROWS as usize) + more {
            p.more { "… and " (rest) " more, which " code { "yog report --json" } " lists" }
        }
    }
}
