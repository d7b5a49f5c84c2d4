//! The tool calls of an agent's latest reply, and the mark that holds one of them.

use brazen::Content;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::host;
use super::repo::Repo;
use super::transcript::{CheckedOut, Source, blocks_of, checked_out};
use crate::config::{Paths, Workspace};
use crate::model::error::{Doing, Result};
use crate::model::name::AgentId;

pub struct Asked {
    pub id: String,
    pub name: String,
    pub input: Value,
}

/// What litany keeps of a held call. At its next drive it goes on from that call.
#[derive(Serialize, Deserialize)]
pub struct HeldMark {
    pub tool_use_id: String,
    pub tool: String,
    pub reason: String,
}

/// Lists the calls of the latest reply that have no result yet, in order. Only the agent's own driver may call this.
pub fn unanswered(workspace: &Workspace, agent: &AgentId) -> Result<Vec<Asked>> {
    let entries = checked_out(workspace, agent);
    let results = entries.iter().take_while(|entry| entry.source == Source::Tool).count();
    let Some(CheckedOut { number, source: Source::Model(_), file }) = entries.get(results) else {
        return Ok(Vec::new());
    };
    let reply = std::fs::read_to_string(file).doing("read the latest reply")?;
    let asked = |block| match block {
        Content::ToolUse { id, name, input, .. } => Some(Asked { id, name, input }),
        _ => None,
    };
    Ok(blocks_of(*number, &reply)?.0.into_iter().filter_map(asked).skip(results).collect())
}

/// Returns the call that is held, if there is one.
pub fn held(workspace: &Workspace, agent: &AgentId) -> Result<Option<Asked>> {
    if Repo::open(workspace)?.mark("held", agent)?.is_none() {
        return Ok(None);
    }
    Ok(unanswered(workspace, agent)?.into_iter().next())
}

pub fn hold(paths: &Paths, workspace: &Workspace, agent: &AgentId, mark: &HeldMark) -> Result<()> {
    let what = "hold the call";
    let json = serde_json::to_vec(mark).doing(what)?;
    let blob = host::git_in(paths, workspace, &["hash-object", "-w", "--stdin"], what, &json)?;
    host::git_in(paths, workspace, &["update-ref", &format!("refs/litany/held/{agent}"), &blob], what, b"").map(drop)
}
