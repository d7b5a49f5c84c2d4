//! The ids of tool calls, which the conversation and each provider have their own rules for.

use std::collections::HashSet;

use brazen::Content;
use sha2::{Digest, Sha256};

use crate::model::replay::Item;
use crate::substrate::brazen::Reply;

/// The longest id that every provider takes.
const MOST_BYTES: usize = 40;

/// Gives each call an id that no call in `earlier` has, and that can name a folder.
///
/// litany skips a call whose id has a result, and some servers repeat ids. The provider's own id stays in the replay
/// if it is new, because a gateway may keep a signature in it.
pub fn make_unique<'a>(reply: &mut Reply, earlier: impl Iterator<Item = &'a Content>) {
    let mut used = HashSet::new();
    for block in earlier {
        if let Content::ToolUse { id, .. } = block {
            used.insert(id.clone());
        }
    }
    let ids = reply
        .blocks
        .iter_mut()
        .filter_map(|block| if let Content::ToolUse { id, .. } = block { Some(id) } else { None });
    let mut replays =
        reply.replay.items.iter_mut().filter_map(|item| if let Item::Call(call) = item { Some(call) } else { None });
    for id in ids {
        let replay = replays.next();
        let providers = replay.as_ref().and_then(|replay| replay.id.clone());
        let providers = providers.filter(|own| !own.is_empty() && !used.contains(own));
        *id = fresh(id, &mut used);
        used.extend(providers.clone());
        if let Some(replay) = replay {
            replay.id = providers.filter(|own| own != id);
        }
    }
}

fn fresh(id: &str, used: &mut HashSet<String>) -> String {
    let plain: String = id.chars().filter(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')).collect();
    let whole = Some(plain.clone()).filter(|id| (1..=MOST_BYTES).contains(&id.len()));
    let numbered = (used.len()..).map(|n| format!("{plain:.30}_{n}"));
    whole.into_iter().chain(numbered).find(|id| used.insert(id.clone())).expect("the numbers do not run out")
}

/// Fits an id from the conversation to the rules of a provider that did not make it.
pub fn for_other_provider(id: &str, must_be_short: bool) -> String {
    let is_short = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
    if must_be_short && !is_short {
        format!("{:.9x}", Sha256::digest(id))
    } else if id.len() > MOST_BYTES {
        format!("call_{:.24x}", Sha256::digest(id))
    } else {
        id.to_owned()
    }
}
