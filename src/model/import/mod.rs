//! A list of work from elsewhere: reading it, and matching its items with the tasks that a backlog has.

mod github;
mod markdown;

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::{Display, VariantArray, VariantNames};

use super::error::{Result, bail};
use super::limits::{BODY_BYTES, IMPORT_BYTES, MOST_IMPORTED, MOST_WORDS, TITLE_BYTES, require_text};
use super::name::TaskId;
use super::task::{BEFORE_NOTE, TaskSpec};
use super::text::{quoted, some_of};
use super::word::impl_word;

/// One piece of work in a list.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Item {
    pub title: String,
    pub body: String,
    pub tags: Vec<String>,
    /// The tags that the caller gives every item. They are no part of the item, so a later import keeps them.
    pub given_tags: Vec<String>,
    pub source: Option<String>,
    /// The issue's number, in a list that has no URLs.
    number: Option<u64>,
    /// Whether another item of the list has the same issue, which then tells neither apart.
    shares_issue: bool,
    /// Whether the list has it ticked or closed.
    pub is_done: bool,
}

/// What makes an item the same from one import to the next.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Identity {
    Url(String),
    Number(u64),
    /// The item's tags and its title, since the same title may stand under several headings.
    Title(String),
}

/// What a task keeps of the item that it was last imported from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(flatten)]
    identity: Identity,
    digest: String,
    /// The length of the item's body. What the task has after that was added here.
    body_bytes: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Created,
    Updated,
    Unchanged,
    /// The item's task is closed, and stays so.
    Closed,
}
impl_word!(Outcome);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ImportedTask {
    /// A dry run gives a new task none.
    pub id: Option<TaskId>,
    pub title: String,
    pub outcome: Outcome,
}

/// What Import did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Imported {
    pub summary: String,
    /// One for each open item, in the list's order.
    pub tasks: Vec<ImportedTask>,
    pub notices: Vec<String>,
}

pub struct List {
    /// No two are the same item.
    pub items: Vec<Item>,
    pub notices: Vec<String>,
}

impl List {
    /// Reads a Markdown list, or the JSON of `gh issue list`. Each item also gets `tags`.
    pub fn read(text: &str, tags: &[String]) -> Result<Self> {
        require_text("list", text, IMPORT_BYTES)?;
        // A list that was saved from a terminal, or from `jq -C`, has colours.
        let text = anstream::adapter::strip_str(text).to_string();
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut list = if github::is_json(&text) { github::read(&text)? } else { markdown::read(&text)? };
        list.tell_apart();
        let open = list.items.iter().filter(|item| !item.is_done).count();
        if open > MOST_IMPORTED {
            bail!(
                LimitExceeded,
                "the list has {open} open items, over the limit of {MOST_IMPORTED}; import it in parts"
            );
        }
        for item in list.items.iter_mut().filter(|item| !item.is_done) {
            item.given_tags = tags.to_vec();
            let mut seen = HashSet::new();
            item.tags.retain(|tag| !tag.is_empty() && seen.insert(tag.clone()));
            item.check()?;
        }
        Ok(list)
    }

    /// Makes sure that no two items are the same one.
    fn tell_apart(&mut self) {
        let mut titles: HashMap<Identity, HashSet<String>> = HashMap::new();
        for item in &self.items {
            titles.entry(item.identity()).or_default().insert(item.title.to_lowercase());
        }
        for item in &mut self.items {
            item.shares_issue = titles[&item.identity()].len() > 1;
        }
        let mut seen = HashSet::new();
        let repeats = Vec::from_iter(self.items.extract_if(.., |item| !seen.insert((item.identity(), item.is_done))));
        if !repeats.is_empty() {
            let titles = some_of(repeats.iter().map(|item| quoted(&item.title)));
            self.notices.push(format!("left out, since the list has it twice: {titles}"));
        }
    }
}

impl Item {
    fn new(title: &str, body: &str) -> Self {
        // Neither D-Bus nor a command line can carry a NUL.
        let title =
            Vec::from_iter(title.split(|c: char| c.is_whitespace() || c == '\0').filter(|word| !word.is_empty()));
        let body = body.replace("\r\n", "\n").replace('\0', "");
        Self { title: title.join(" "), body: body.trim_start_matches('\n').trim_end().to_owned(), ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        let sizes = [("title", self.title.len(), TITLE_BYTES), ("body", self.body.len(), BODY_BYTES)];
        if let Some((what, bytes, limit)) = sizes.into_iter().find(|(_, bytes, limit)| bytes > limit) {
            let title = quoted(&self.title);
            bail!(
                LimitExceeded,
                "the {what} of {title} is {bytes} bytes, over the limit of {limit}; nothing was imported"
            );
        }
        if self.all_tags().len() > MOST_WORDS {
            bail!(LimitExceeded, "{} has over {MOST_WORDS} tags; nothing was imported", quoted(&self.title));
        }
        Ok(())
    }

    fn identity(&self) -> Identity {
        // Any other link, as to a manual, may be in many items.
        let issue = self.source.as_deref().map(|url| url.split(['#', '?']).next().unwrap_or(url).trim_end_matches('/'));
        let is_issue = |url: &&str| {
            let mut parts = url.rsplit('/');
            parts.next().is_some_and(|last| last.parse::<u64>().is_ok())
                && parts.next().is_some_and(|kind| ["issues", "pull", "merge_requests"].contains(&kind))
        };
        match (issue.filter(is_issue), self.number) {
            (Some(url), _) if !self.shares_issue => Identity::Url(url.to_lowercase()),
            (None, Some(number)) if !self.shares_issue => Identity::Number(number),
            _ => Identity::Title(format!("{}: {}", self.tags.join(" "), self.title.to_lowercase())),
        }
    }

    pub fn all_tags(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        self.tags.iter().chain(&self.given_tags).filter(|tag| seen.insert(*tag)).cloned().collect()
    }

    /// Whether the item is another than when its task was last imported.
    pub fn has_changed(&self, task: &TaskSpec) -> bool {
        task.imported.as_deref() != Some(&self.mark())
    }

    pub fn mark(&self) -> Mark {
        let content = serde_json::json!([self.title, self.body, self.tags, self.source]);
        let digest = format!("{:.16x}", Sha256::digest(content.to_string()));
        Mark { identity: self.identity(), digest, body_bytes: self.body.len(), tags: self.tags.clone() }
    }

    /// Says what importing the item does to its task. What was edited here stays for as long as the item is the same.
    pub fn outcome(&self, task: Option<&TaskSpec>) -> Outcome {
        match task {
            None => Outcome::Created,
            Some(task) if task.closed => Outcome::Closed,
            Some(task) if self.has_changed(task) || self.given_tags.iter().any(|tag| !task.tags.contains(tag)) => {
                Outcome::Updated
            }
            Some(_) => Outcome::Unchanged,
        }
    }

    /// Returns the item's body, followed by the notes that its task has got here.
    pub fn body_for(&self, task: &TaskSpec) -> String {
        let own = match task.imported.as_ref().map_or(0, |mark| mark.body_bytes) {
            _ if task.body.trim() == self.body => "",
            0 => &task.body,
            bytes => match task.body.get(bytes..) {
                Some("") => "",
                Some(after) if let Some(notes) = after.strip_prefix(BEFORE_NOTE) => notes,
                // The body was rewritten here too.
                _ => task.body.split_once(BEFORE_NOTE).map_or("", |(_, notes)| notes),
            },
        };
        let rule = if self.body.is_empty() || own.is_empty() { "" } else { BEFORE_NOTE };
        format!("{}{rule}{own}", self.body)
    }

    /// Lists the tags that the item gave its task before, and no longer has.
    pub fn dropped_tags<'a>(&'a self, task: &'a TaskSpec) -> impl Iterator<Item = &'a String> {
        task.imported.iter().flat_map(|mark| &mark.tags).filter(|tag| !self.all_tags().contains(tag))
    }
}

/// Finds the task of each item among `tasks`, of which an earlier one wins. No task is that of two items.
///
/// A task is an item's if it was imported from it. Otherwise the same title is enough, unless the two are known to be
/// different issues.
pub fn matches<'a>(items: &[Item], tasks: &'a [TaskSpec]) -> Vec<Option<&'a TaskSpec>> {
    let mut by_identity = HashMap::new();
    let mut by_title: HashMap<String, Vec<&TaskSpec>> = HashMap::new();
    for task in tasks {
        if let Some(mark) = &task.imported {
            by_identity.entry(&mark.identity).or_insert(task);
        }
        // A task that was made here and closed is past work, which may have to be done again.
        if task.imported.is_some() || !task.closed {
            by_title.entry(task.title.to_lowercase()).or_default().push(task);
        }
    }
    let mut found = Vec::from_iter(items.iter().map(|item| by_identity.get(&item.identity()).copied()));
    let mut taken = HashSet::<&TaskId>::from_iter(found.iter().flatten().map(|task| &task.id));
    for (item, found) in items.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
        let own = item.identity();
        let is_other_issue =
            |mark: &Mark| !matches!(own, Identity::Title(_)) && discriminant(&mark.identity) == discriminant(&own);
        let may_be_same = |task: &&TaskSpec| !task.imported.as_deref().is_some_and(is_other_issue);
        let candidates = by_title.get(&item.title.to_lowercase()).into_iter().flatten().copied();
        *found = candidates.filter(may_be_same).find(|task| taken.insert(&task.id));
    }
    found
}

#[cfg(test)]
mod tests;
