//! What changed between checkpoints.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Timeline, position};
use crate::context::Context;
use crate::model::checkpoint::{Difference, Label, Node, Occasion, Unsaved};
use crate::model::error::{Error, Result};
use crate::model::facts::Registration;
use crate::model::files::Change;
use crate::model::reply::page_of_changes;
use crate::store::checkpoints::{self, Entry};
use crate::substrate::git::diff::{Version, change};

/// The checkpoint from before a turn.
pub fn before_turn(cx: &Context, agent: &Registration, turn: u32) -> Result<Entry> {
    let mut entries = cx.db.read(|db| checkpoints::of(db, agent.root))?;
    position(&entries, agent.root, Some(Label { turn, within: 0 })).map(|at| entries.swap_remove(at))
}

/// What the agent changed in `turn`, which is its last by default. For a turn that is not over, it is what the agent
/// has changed so far.
pub fn of_turn(
    cx: &Context,
    agent: &Registration,
    turn: Option<u32>,
    wanted: &dyn Fn(&Path) -> bool,
    limit: Option<u32>,
) -> Result<Vec<Change>> {
    let timeline = Timeline::existing(cx, agent)?;
    let entries = timeline.entries()?;
    let first = position(&entries, agent.root, turn.map(|turn| Label { turn, within: 0 }))?;
    let from_first = &entries[first..];
    let (own, later) =
        from_first.split_at(from_first.partition_point(|own| own.record.turn == entries[first].record.turn));
    let end = match (later.first(), own.last()) {
        (Some(next), _) => next.folder,
        (None, Some(last)) if last.record.occasion.starts_work() => timeline.now(last)?,
        (None, last) => last.unwrap_or(&entries[first]).folder,
    };
    let mut net: BTreeMap<_, Difference> = BTreeMap::new();
    let stretches = timeline.stretches(own, end, Occasion::starts_work)?.into_iter();
    for difference in stretches.filter(|stretch| stretch.is_agents).flat_map(|stretch| stretch.differences) {
        let new = difference.new;
        net.entry(difference.path.clone()).or_insert(difference).new = new;
    }
    patches(&timeline, net.into_values().collect(), wanted, limit)
}

/// What differs since before the agent's first turn, whoever changed it.
pub fn since_start(
    cx: &Context,
    agent: &Registration,
    wanted: &dyn Fn(&Path) -> bool,
    limit: Option<u32>,
) -> Result<Vec<Change>> {
    let timeline = Timeline::existing(cx, agent)?;
    let entries = timeline.entries()?;
    let first = &entries[position(&entries, agent.root, Some(Label { turn: 1, within: 0 }))?];
    let now = timeline.now(entries.last().unwrap_or(first))?;
    patches(&timeline, timeline.vault.differences(first.folder, now)?, wanted, limit)
}

fn patches(
    timeline: &Timeline<'_>,
    mut differences: Vec<Difference>,
    wanted: &dyn Fn(&Path) -> bool,
    limit: Option<u32>,
) -> Result<Vec<Change>> {
    // git would show a file that is only too large to save, and not what is ignored or hidden.
    let is_shown =
        |own: &Difference| own.unsaved().is_none_or(|why| matches!(why, Unsaved::TooLarge | Unsaved::OverCap));
    differences.retain(|own| is_shown(own) && wanted(&timeline.named(&own.path)));
    differences.sort_by(|a, b| a.path.to_string_lossy().cmp(&b.path.to_string_lossy()));
    let version = |node| {
        Ok::<_, Error>(match node {
            Some(Node::File { permissions, content }) => {
                Some(Version::file(permissions.into(), timeline.vault.get(content)?))
            }
            Some(Node::Link(target)) => Some(Version::link(timeline.vault.get(target)?)),
            Some(Node::Unsaved(_, stamp)) => Some(Version::unread(0o644, &stamp.to_le_bytes())),
            Some(Node::Folder(_)) | None => None,
        })
    };
    let patch = |own: Difference| Ok(change(&timeline.named(&own.path), version(own.old)?, version(own.new)?));
    page_of_changes(differences.into_iter().map(patch).filter_map(Result::transpose), limit)
}
