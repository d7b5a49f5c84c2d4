//! The latest verdicts.

use maud::{Markup, html};
use serde::Deserialize;
use strum::VariantArray;

use super::ROWS;
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::held::call_lines;
use crate::model::options::Verdicts;
use crate::model::policy::Verdict;
use crate::model::record::{self, Map};
use crate::model::time::Usec;
use crate::styled::fields;
use crate::web::events::Topic;
use crate::web::html::{self, Live, Page, text};

#[derive(Deserialize)]
pub struct Query {
    agent: Option<String>,
    verdict: Option<Verdict>,
    after: Option<String>,
}

pub fn page(client: &Client, (): (), Query { agent, verdict, after }: Query) -> Result<Page> {
    let options = Verdicts { agent: agent.clone(), verdict, after, limit: Some(ROWS + 1), ..Verdicts::default() };
    let mut rows = client.policy().verdicts(options)?;
    let address = |verdict, after| {
        html::address("/verdicts", &[("agent", agent.clone()), ("verdict", verdict), ("after", after)])
    };
    let more = html::more(&mut rows, ROWS, |last| {
        address(verdict.map(|own| own.to_string()), Some(record::text(last, "id").into()))
    });
    let body = html! {
        header.heading {
            h1 { "Verdicts" @if let Some(agent) = &agent { " on " (text(agent)) } }
            (html::filter(Verdict::VARIANTS, verdict, |verdict| address(verdict, None)))
        }
        @if rows.is_empty() { (html::nothing("No verdicts.")) }
        ul.rows { @for own in &rows { (row(own)) } }
        (more)
    };
    Ok(Page::new("Verdicts", Live::On(&[Topic::Verdict]), body))
}

fn row(row: &Map) -> Markup {
    let word = |key| record::text(row, key);
    let call = row.get("argv").and_then(|argv| argv[0].as_str().zip(argv[1].as_str()));
    html! {
        li.item id={ "op-" (word("id")) } tabindex="-1" {
            @if let Some((tool, input)) = call { pre.bare { (text(&call_lines(tool, input).join("\n"))) } }
            p.meta {
                a.handle.open href={ "/" (word("id")) } { (word("id")) }
                (html::badge(&fields::verdict(word("verdict"))))
                span { "by the " (word("judge")) @if word("judge") == "tool" { " rules" } }
                @if !word("agent").is_empty() { span { "on " (text(word("agent"))) } }
                (html::when(Usec(row.get("ts_usec").and_then(|time| time.as_i64()).unwrap_or_default())))
            }
            p.doing.dim { (text(word("reason"))) }
        }
    }
}
