//! Search, with its filters.

use std::path::Path;

use maud::{Markup, html};
use serde::Deserialize;

use crate::bus::Client;
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::lookup::{Hit, Matches};
use crate::model::options::{Plain, Search};
use crate::model::text::quoted;
use crate::model::time::Usec;
use crate::model::transcript::Place;
use crate::styled::moment;
use crate::styled::words::short;
use crate::web::html::{self, Live, Page, text};

const HITS: u32 = 20;

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct Query {
    q: String,
    project: Option<String>,
    since: Option<String>,
    until: Option<String>,
    matches: Option<Matches>,
    after: Option<Handle>,
}

impl Query {
    fn address(&self) -> String {
        let Self { q, project, since, until, matches, after } = self.clone();
        let [matches, after] = [matches.map(|own| own.to_string()), after.map(|own| own.to_string())];
        let parameters = [
            ("q", Some(q)),
            ("project", project),
            ("since", since),
            ("until", until),
            ("matches", matches),
            ("after", after),
        ];
        html::address("/search", &parameters)
    }

    fn hits(&self, client: &Client) -> Result<Vec<Hit>> {
        let time = |text: &Option<String>, read: fn(&str) -> Result<Usec, &'static str>| {
            text.as_deref()
                .map(|text| read(text).map_err(|wrong| error!(InvalidArgs, "{}: {wrong}", quoted(text))))
                .transpose()
        };
        // A relative path, like one with `~`, is below the home directory.
        let below_home = |path: &String| {
            let path = Path::new(path.trim());
            std::env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
        };
        let options = Search {
            agent: None,
            directory: self.project.as_ref().map(below_home),
            since_usec: time(&self.since, moment::since)?,
            until_usec: time(&self.until, moment::until)?,
            matches: self.matches.or(Some(Matches::Best)),
            limit: Some(HITS + 1),
            after: self.after,
        };
        client.manager().search(&self.q, options)
    }
}

pub fn page(client: &Client, (): (), query: Query) -> Result<Page> {
    let is_blank = query.q.trim().is_empty();
    let named =
        query.q.parse::<Handle>().ok().and_then(|handle| client.manager().resolve(handle.as_str(), Plain {}).ok());
    let body = html! {
        header.heading { h1 { "Search" } }
        form.filters action="/search" {
            label.wide { "Words" input type="search" name="q" value=(query.q) required; }
            label { "Project" input name="project" value=[&query.project] placeholder="~/shop"; }
            label { "Since" input name="since" value=[&query.since] placeholder="3d"; }
            label { "Until" input name="until" value=[&query.until] placeholder="2026-01-31"; }
            button.primary { "Search" }
        }
        @if let Some(named) = &named {
            p.card.item #named tabindex="-1" {
                "That names " a.handle.open href={ "/" (named.thing.handle()) } { (named.thing.handle()) }
            }
        }
        @if !is_blank {
            @match query.hits(client) {
                Ok(hits) => { (shortfall(client, &hits)?) (results(&query, hits)) },
                Err(cause) => p.banner.bad { (cause.message) },
            }
        }
    };
    Ok(Page::new(format!("Search: {}", query.q), Live::Never, body))
}

/// Says why there may be more than these hits.
fn shortfall(client: &Client, hits: &[Hit]) -> Result<Markup> {
    let is_incomplete = hits.first().is_some_and(|hit| hit.incomplete.is_some());
    let failure = if is_incomplete || hits.is_empty() { client.manager().meaning(Plain {})?.failure } else { None };
    Ok(html! {
        @if let Some(failure) = failure {
            p.banner { "This went by words alone, since search by meaning has failed: " (failure) }
        } @else if is_incomplete {
            p.banner { "The index is incomplete, so there may be more." }
        }
    })
}

fn results(query: &Query, mut hits: Vec<Hit>) -> Markup {
    let more = html::more(&mut hits, HITS, |last| Query { after: Some(last.handle), ..query.clone() }.address());
    let may_have_partial = query.matches.is_none() && !hits.is_empty() && hits.iter().all(|hit| hit.partial.is_none());
    html! {
        @if hits.is_empty() { (html::nothing("Nothing found.")) }
        ul.rows #hits { @for own in &hits { (hit(query, own)) } }
        (more)
        @if may_have_partial {
            p.more {
                a href=(Query { matches: Some(Matches::All), ..query.clone() }.address()) { "With partial matches" }
            }
        }
    }
}

fn hit(query: &Query, hit: &Hit) -> Markup {
    let place = hit.part.as_ref().and_then(|part| Some((part, part.parse::<Place>().ok()?.entry)));
    let place = place.map(|(part, entry)| format!("?from={}#p{part}", entry.saturating_sub(4))).unwrap_or_default();
    html! {
        li.item tabindex="-1" {
            a.open href={ "/" (hit.handle) (place) } { (hit.title.as_deref().unwrap_or("A note")) }
            p.meta {
                (html::link(hit.handle))
                @if hit.partial.is_some() { span.badge.notable { "partial" } }
                span { (hit.kind) }
                @if let Some(top) = &hit.project {
                    a href=(Query { project: Some(short(top)), after: None, ..query.clone() }.address()) {
                        (html::project(top))
                    }
                }
                time { (hit.updated_usec.day()) }
            }
            @if hit.title.as_ref() != Some(&hit.excerpt) { p.doing { (text(&hit.excerpt)) } }
        }
    }
}
