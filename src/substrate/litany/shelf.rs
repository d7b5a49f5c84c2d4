//! Keeps the work of a step from growing with the conversation.
//!
//! At each step litany reads every file in the worktree's `messages/`, and writes them all out again as its request.
//! yog renders the prompt from the branch instead. So older files leave the worktree, under git's `skip-worktree` bit,
//! and every commit still has them.

use std::collections::HashSet;
use std::path::Path;

use super::transcript::{CheckedOut, Source, checked_out};
use super::{Layout, host};
use crate::config::{Paths, Workspace};
use crate::model::error::{Doing, Result};
use crate::model::name::AgentId;
use crate::substrate::capture;

/// With this many files in the worktree, the older ones are shelved.
const MOST_FILES: usize = 48;

/// Takes the older entries out of the worktree, if it has too many. Only the agent's own driver may call this, while
/// litany waits for a model call.
pub fn shelve(paths: &Paths, workspace: &Workspace, agent: &AgentId) -> Result<()> {
    let entries = checked_out(workspace, agent);
    if entries.len() < MOST_FILES {
        return Ok(());
    }
    let newest_step = entries.iter().position(|entry| matches!(entry.source, Source::Model(_))).unwrap_or(0);

    // litany works out whom the agent owes a reply from the last end of a turn, and from who has written since.
    let mut senders = HashSet::new();
    let mut has_end_of_turn = false;
    let mut old = Vec::new();
    for (at, CheckedOut { source, file, .. }) in entries.iter().enumerate() {
        let is_needed = match source {
            Source::Mail(sender) => senders.insert(sender),
            Source::Model(_) if !has_end_of_turn => {
                has_end_of_turn = !has_call(file);
                has_end_of_turn
            }
            _ => false,
        };
        if at > newest_step && !is_needed {
            old.push(file);
        }
    }

    // The bit is set first. Without it, litany's next commit would take a missing file out of the conversation.
    let mut git = host::git(paths);
    git.current_dir(workspace.worktree(agent).join("messages"));
    git.args(["update-index", "--skip-worktree", "-z", "--stdin"]);
    let names = Vec::from_iter(old.iter().filter_map(|file| file.file_name()?.to_str()));
    capture(&mut git, "shelve older entries", names.join("\0").as_bytes())?;
    // The oldest go first, in case this is cut short. litany skips a lone result, but fails on a lone call.
    for file in old.into_iter().rev() {
        std::fs::remove_file(file).doing("shelve older entries")?;
    }
    Ok(())
}

/// Whether a reply calls a tool. Quotes in a text are escaped, so only a block's own type can match the search.
fn has_call(reply: &Path) -> bool {
    std::fs::read(reply).is_ok_and(|json| memchr::memmem::find(&json, br#""type":"tool_use""#).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shelving_that_is_cut_short_leaves_no_call_without_its_result() {
        let folder = tempfile::tempdir().unwrap();
        let paths = Paths::created_in(folder.path());
        let workspace = Workspace::named(&paths, &"home".parse().unwrap());
        let agent: AgentId = "20260101T000000Z-00000001".parse().unwrap();
        let messages = workspace.worktree(&agent).join("messages");
        let step = |call: usize| [format!("{call:03}-model.json"), format!("{:03}-tool.json", call + 1)];
        std::fs::create_dir_all(&messages).unwrap();
        for name in (1..MOST_FILES).step_by(2).flat_map(step) {
            std::fs::write(messages.join(name), r#"[{"type":"tool_use"}]"#).unwrap();
        }
        for args in [["init", ".."], ["add", "."]] {
            capture(host::git(&paths).current_dir(&messages).args(args), "make the worktree", b"").unwrap();
        }
        // A folder is not removed as a file is, so the work ends at this result.
        let [its_call, obstacle] = step(21).map(|name| messages.join(name));
        std::fs::remove_file(&obstacle).and_then(|()| std::fs::create_dir(&obstacle)).unwrap();

        assert!(shelve(&paths, &workspace, &agent).is_err());
        assert!(!its_call.exists() && step(23).iter().all(|later| messages.join(later).exists()));
    }
}
