//! Working out how to take changes back, and keep those that others made since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::checkpoint::{ContentId, Difference, Node, Unsaved};
use super::error::Result;

/// Takes the contents `current`, `new` and `old`, and returns `current` with the change from `old` to `new` reverted.
/// Returns `None` if that change overlaps a later one.
pub type Merger<'a> = &'a dyn Fn(ContentId, ContentId, ContentId) -> Result<Option<ContentId>>;

/// What changed between two checkpoints that follow one another.
pub struct Stretch {
    /// Whether the agent made these changes, or an undo of its work did. The others are the user's own.
    pub is_agents: bool,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The changes from what is there now to what should be. Each folder comes before what is in it.
    pub steps: Vec<Difference>,
    /// The paths at which the user's changes are in the way.
    pub overlaps: BTreeSet<PathBuf>,
    /// The paths that changed, and that a checkpoint lacks the content of.
    pub unsaved: BTreeMap<PathBuf, Unsaved>,
}

/// What happened to one path over all the stretches.
struct History {
    /// The changes to revert, as old and new, oldest first. Two with no other change between them are joined.
    unwanted: Vec<(Option<Node>, Option<Node>)>,
    now: Option<Node>,
}

impl History {
    fn add_unwanted(&mut self, old: Option<Node>, new: Option<Node>) {
        match self.unwanted.last_mut() {
            // A folder that git ignored for a time lost its files unseen. The two changes stay apart, so that the
            // folder is reported as unsaved and does not silently come back empty.
            Some((Some(Node::Folder(_)), Some(Node::Unsaved(..)))) => self.unwanted.push((old, new)),
            Some((_, latest)) if is_same(*latest, old) => *latest = new,
            _ => self.unwanted.push((old, new)),
        }
    }
}

fn histories_by_path(stretches: Vec<Stretch>) -> BTreeMap<PathBuf, History> {
    let mut histories = BTreeMap::new();
    for Stretch { is_agents, differences } in stretches {
        for Difference { path, old, new } in differences {
            let history = histories.entry(path).or_insert(History { unwanted: Vec::new(), now: None });
            history.now = new;
            if is_agents {
                history.add_unwanted(old, new);
            }
        }
    }
    histories
}

/// Plans how to revert the agent's changes. `stretches` are in order, and the last ends at the files as they are now.
pub fn plan(stretches: Vec<Stretch>, merge: Merger<'_>) -> Result<Plan> {
    let histories = histories_by_path(stretches);
    let is_unsaved = |path: &Path| matches!(histories.get(path), Some(History { now: Some(Node::Unsaved(..)), .. }));
    let mut plan = Plan::default();
    for (path, History { unwanted, now }) in &histories {
        let mut wanted = *now;
        for &(old, new) in unwanted.iter().rev().filter(|(old, new)| !is_same(*old, *new)) {
            let change = Difference { path: path.clone(), old, new };
            if let Some(why) = change.unsaved() {
                plan.unsaved.insert(change.path, why);
            } else if path.ancestors().skip(1).any(is_unsaved) {
                // Nothing is known of what is below a folder that is not saved now, such as one that git now ignores.
                plan.overlaps.insert(change.path);
            } else if let Some(node) = take_back(wanted, new, old, merge)? {
                wanted = node;
            } else {
                plan.overlaps.insert(change.path);
            }
        }
        if !is_same(wanted, *now) {
            plan.steps.push(Difference { path: path.clone(), old: *now, new: wanted });
        }
    }
    let now = histories.into_iter().map(|(path, history)| (path, history.now)).collect();
    plan.overlaps.extend(blocked(&plan.steps, now));
    Ok(plan)
}

/// Whether two nodes are the same. Any two folders are, because what is in them has differences of its own.
fn is_same(a: Option<Node>, b: Option<Node>) -> bool {
    a == b || matches!((a, b), (Some(Node::Folder(_)), Some(Node::Folder(_))))
}

/// Returns what a path holds once the change from `old` to `new` is reverted in `current`. The outer `None` means that
/// a later change is in the way, and the inner one that the path is to be removed.
fn take_back(
    current: Option<Node>,
    new: Option<Node>,
    old: Option<Node>,
    merge: Merger<'_>,
) -> Result<Option<Option<Node>>> {
    if is_same(current, new) || is_same(current, old) {
        return Ok(Some(old));
    }
    // Only files can be merged.
    let Some(Node::File { permissions: current_permissions, content: current }) = current else { return Ok(None) };
    let Some(Node::File { permissions: new_permissions, content: new }) = new else { return Ok(None) };
    let Some(Node::File { permissions: old_permissions, content: old }) = old else { return Ok(None) };
    let permissions = if current_permissions == new_permissions { old_permissions } else { current_permissions };
    let content = if current == new || current == old {
        Some(old)
    } else if new == old {
        Some(current)
    } else {
        merge(current, new, old)?
    };
    Ok(content.map(|content| Some(Node::File { permissions, content })))
}

/// Returns the paths that would be both a file and a folder after the steps. `known` has what other paths hold now.
pub fn blocked(steps: &[Difference], mut known: BTreeMap<PathBuf, Option<Node>>) -> BTreeSet<PathBuf> {
    known.extend(steps.iter().map(|step| (step.path.clone(), step.new)));
    let is_leaf = |path: &&Path| matches!(known.get(*path), Some(Some(Node::File { .. } | Node::Link(_))));
    let present = known.iter().filter(|(_, node)| node.is_some());
    present.filter_map(|(path, _)| path.ancestors().skip(1).find(is_leaf)).map(Path::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(version: u8) -> Option<Node> {
        Some(Node::File { permissions: 0o644, content: [version; 32] })
    }

    const FOLDER: Option<Node> = Some(Node::Folder([0; 32]));

    fn stretch(is_agents: bool, changes: &[(&str, Option<Node>, Option<Node>)]) -> Stretch {
        let differences = changes.iter().map(|&(path, old, new)| Difference { path: path.into(), old, new });
        Stretch { is_agents, differences: differences.collect() }
    }

    /// Versions merge by their bits: a bit is a line, and no two overlap below 128.
    fn plan_of(stretches: Vec<Stretch>) -> Plan {
        let merge = |current: ContentId, new: ContentId, old: ContentId| {
            Ok((current[0] < 128).then_some([current[0] ^ new[0] ^ old[0]; 32]))
        };
        plan(stretches, &merge).unwrap()
    }

    fn targets(plan: &Plan) -> Vec<(&str, Option<Node>)> {
        plan.steps.iter().map(|step| (step.path.to_str().unwrap(), step.new)).collect()
    }

    #[test]
    fn an_edit_between_two_turns_outlasts_taking_both_back() {
        let turns = vec![
            stretch(true, &[("a", file(0), file(1)), ("new", None, file(1))]),
            stretch(false, &[("a", file(1), file(3)), ("mine", None, file(1))]),
            stretch(true, &[("a", file(3), file(7))]),
        ];
        assert_eq!(targets(&plan_of(turns)), [("a", file(2)), ("new", None)]);
    }

    #[test]
    fn a_change_that_was_taken_back_before_is_in_nobodys_way() {
        let undone = vec![
            stretch(true, &[("a", file(0), file(1))]),
            stretch(true, &[("a", file(1), file(0))]),
            stretch(false, &[("a", file(0), file(128))]),
        ];
        assert_eq!(plan_of(undone), Plan::default());
    }

    #[test]
    fn overlaps_are_named() {
        let agents = [("edited", file(0), file(1)), ("made", None, file(1)), ("was file", file(1), FOLDER)];
        let users = [("edited", file(1), file(128)), ("made", file(1), file(3)), ("was file/mine", None, file(1))];
        let plan = plan_of(vec![stretch(true, &agents), stretch(false, &users)]);
        assert_eq!(Vec::from_iter(plan.overlaps), ["edited", "made", "was file"].map(PathBuf::from));
    }

    #[test]
    fn a_file_that_git_stopped_ignoring_is_not_taken_for_a_new_one() {
        let plan = plan_of(vec![stretch(true, &[(".env", Some(Node::Unsaved(Unsaved::Ignored, 1)), file(1))])]);
        assert!(plan.steps.is_empty());
        assert_eq!(Vec::from_iter(plan.unsaved), [(".env".into(), Unsaved::Ignored)]);
    }
}
