//! A Markdown list. If any item has a checkbox, those are the work. Otherwise the outermost items are.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::{Item, List, github};
use crate::model::error::{Result, bail};
use crate::model::task::as_tag;
use crate::model::text::count;

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is a pattern")
}

/// The bullet of a list that was pasted from elsewhere, or one that was typed with no blank before its checkbox.
static LOOSE_BULLET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^([ \t]*)(?:[•◦▪–][ \t\u{a0}]+|[-*+]\u{a0}+|[-*+]?(\[[ xX]?\][ \t]))"));
/// An item's bullet or number, and its checkbox if it has one.
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:[-*+]|[0-9]+[.)])[ \t]*(?:\[[ \u{a0}]*([xX✓✔]?)[ \u{a0}]*\](?:[^(\n]|$|\n))?"));
/// A comment, or else a code span, in which there is none.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(`[^`]*`)|\s*<!--.*?-->"));
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[((?:[^\[\]]|\[[^\]]*\])+)\]\((https?://[^\s)]+)\)"));
static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r"https?://[^\s<>()`]*[^\s<>()`.,;:!?]"));

/// An item of any list in the text.
struct Listed {
    range: Range<usize>,
    is_outermost: bool,
    /// The tag of the heading that it is under.
    heading: Option<String>,
    /// Whether a heading above it, at any level, says that it is done.
    is_done: bool,
}

pub(super) fn read(text: &str) -> Result<List> {
    let text = &without_indent(&LOOSE_BULLET.replace_all(text, "$1- $2"));
    let all = listed(text);
    let has_box = |listed: &Listed| checkbox(&text[listed.range.clone()]).is_some();
    let uses_boxes = all.iter().any(has_box);
    let mut items = Vec::new();
    // What is nested in an open item is its body, and what is nested in a ticked one is not counted as left out.
    let mut open_item_end = 0;
    let mut ticked_item_end = 0;
    let mut passed_over = 0;
    for (at, listed) in all.iter().enumerate() {
        if listed.range.start < open_item_end {
            continue;
        }
        let is_work = if uses_boxes { has_box(listed) } else { listed.is_outermost };
        let own = &text[listed.range.clone()];
        let has_nested_items = all.get(at + 1).is_some_and(|next| next.range.start < listed.range.end);
        if is_work && checkbox(own) == Some(true) {
            // An open box below a ticked one is work that is left.
            ticked_item_end = ticked_item_end.max(listed.range.end);
            items.extend(own.lines().next().and_then(|line| item(line, listed)));
        } else if is_work {
            open_item_end = listed.range.end;
            items.extend(item(own, listed));
        } else if listed.range.start >= ticked_item_end && !has_nested_items {
            passed_over += 1;
        }
    }
    if items.is_empty() {
        bail!(
            InvalidArgs,
            "there is no list in this text; write one `- TITLE` on each line, or save one with `{}`",
            github::COMMAND
        );
    }
    let mut notices = Vec::new();
    if passed_over > 0 {
        notices.push(format!("left out {} with no checkbox, since others have one", count(passed_over, "item")));
    }
    Ok(List { items, notices })
}

/// Lists the items in the order in which they begin.
fn listed(text: &str) -> Vec<Listed> {
    let mut all = Vec::new();
    let mut depth = 0;
    let mut heading = None;
    // This is the level of the outermost heading that says that the items below it are done.
    let mut done_from = None;
    for (event, range) in Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter() {
        match event {
            Event::Start(Tag::Item) => {
                all.push(Listed {
                    range,
                    is_outermost: depth == 0,
                    heading: heading.clone(),
                    is_done: done_from.is_some(),
                });
                depth += 1;
            }
            Event::End(TagEnd::Item) => depth -= 1,
            // The first level is the title of the whole file.
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                let words = text[range].lines().next().unwrap_or_default().trim_matches(|c: char| !c.is_alphanumeric());
                let says_done = ["done", "completed"].contains(&as_tag(words).as_str());
                done_from = done_from.filter(|above| *above < level).or(says_done.then_some(level));
                heading = (level != HeadingLevel::H1).then(|| as_tag(words));
            }
            _ => {}
        }
    }
    all
}

/// Says whether an item's checkbox is ticked, if it has one.
fn checkbox(item: &str) -> Option<bool> {
    Some(!MARKER.captures(item)?.get(1)?.is_empty())
}

/// Reads an item's own text. Its first line is the title, as it was typed, since `__init__` is no emphasis there.
fn item(text: &str, listed: &Listed) -> Option<Item> {
    let own = after_marker(text)?.trim_start();
    let (first, rest) = own.split_once('\n').unwrap_or((own, ""));
    let first = COMMENT.replace_all(first, "$1");
    let first = first.trim();
    let (title, source) = match LINK.captures(first) {
        Some(link) => (first.replacen(&link[0], &link[1], 1), Some(link[2].to_owned())),
        None => (first.to_owned(), URL.find(first).map(|url| url.as_str().to_owned())),
    };
    let wrapped_in = |mark: &str| title.strip_prefix(mark)?.strip_suffix(mark).filter(|inner| !inner.contains(mark));
    let is_done = checkbox(text) == Some(true) || wrapped_in("~~").is_some() || listed.is_done;
    let item = Item::new(wrapped_in("**").or(wrapped_in("~~")).unwrap_or(&title), &without_indent(rest));
    (!item.title.is_empty()).then(|| Item { tags: Vec::from_iter(listed.heading.clone()), source, is_done, ..item })
}

/// Returns an item's text after its bullet or number, and after its checkbox if it has one.
fn after_marker(item: &str) -> Option<&str> {
    let marker = MARKER.captures(item)?;
    let Some(tick) = marker.get(1) else { return Some(&item[marker.get_match().end()..]) };
    // The match takes in one character after the checkbox, so its own end is too far.
    item[tick.end()..].split_once(']').map(|(_, rest)| rest)
}

/// Takes away the white space that every line begins with.
fn without_indent(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    text.lines().flat_map(|line| [&line[indent(line).min(shared)..], "\n"]).collect()
}
