//! The JSON of `gh issue list`, and that of GitHub's own interface.

use serde::Deserialize;
use serde_json::Value;

use super::{Item, List};
use crate::model::error::{Result, bail, error};
use crate::model::task::as_tag;
use crate::model::text::count;

pub(super) const COMMAND: &str = "gh issue list --json number,title,body,url,labels";

#[derive(Deserialize)]
struct Issue {
    title: Option<String>,
    body: Option<String>,
    number: Option<u64>,
    url: Option<String>,
    /// The issue's page, where `url` is that of the interface.
    html_url: Option<String>,
    state: Option<String>,
    labels: Option<Vec<Value>>,
    /// The interface lists pull requests among the issues, with this key.
    pull_request: Option<Value>,
}

/// Whether a text begins as JSON does. Markdown may begin with a bracket too, as that of a link.
pub(super) fn is_json(text: &str) -> bool {
    let inside = text.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
    inside.starts_with('{') || (text.trim_start().starts_with('[') && inside.trim_end() == "]")
}

/// Reads a list of issues, one issue on each line, or several pages one after another.
pub(super) fn read(text: &str) -> Result<List> {
    let mut text = text.to_owned();
    // Taking the last issue out by hand leaves a comma.
    json_strip_comments::strip(&mut text)
        .map_err(|wrong| error!(InvalidArgs, "the list is not whole JSON: {wrong}"))?;
    let mut values = Vec::new();
    for value in serde_json::Deserializer::from_str(&text).into_iter() {
        flatten(value.map_err(|wrong| error!(InvalidArgs, "the list is not whole JSON: {wrong}"))?, &mut values);
    }
    let (mut items, mut pull_requests) = (Vec::new(), 0);
    for (value, place) in values.into_iter().zip(1..) {
        let issue: Issue = serde_path_to_error::deserialize(value)
            .map_err(|wrong| error!(InvalidArgs, "issue {place} of the list is wrong: {wrong}"))?;
        if issue.pull_request.is_some() {
            pull_requests += 1;
            continue;
        }
        let item = Item::new(&issue.title.unwrap_or_default(), &issue.body.unwrap_or_default());
        if item.title.is_empty() {
            bail!(InvalidArgs, "issue {place} of the list has no title; save the list with `{COMMAND}`");
        }
        let label = |label: &Value| label.as_str().or(label["name"].as_str()).map(as_tag);
        items.push(Item {
            tags: issue.labels.iter().flatten().filter_map(label).collect(),
            source: issue.html_url.or(issue.url).filter(|url| is_url(url)),
            number: issue.number,
            is_done: issue.state.is_some_and(|state| state.eq_ignore_ascii_case("closed")),
            ..item
        });
    }
    let mut notices = Vec::new();
    if pull_requests > 0 {
        notices.push(format!("left out {}", count(pull_requests, "pull request")));
    }
    if items.iter().any(|item| item.source.is_none()) {
        notices.push(format!("the list has no URLs, so its tasks keep none; `{COMMAND}` gives them"));
    }
    Ok(List { items, notices })
}

fn flatten(value: Value, into: &mut Vec<Value>) {
    match value {
        Value::Array(members) => members.into_iter().for_each(|member| flatten(member, into)),
        other => into.push(other),
    }
}

fn is_url(text: &str) -> bool {
    let is_web = text.starts_with("https://") || text.starts_with("http://");
    is_web && text.len() <= 2048 && !text.contains(|c: char| c.is_whitespace() || c.is_control())
}
