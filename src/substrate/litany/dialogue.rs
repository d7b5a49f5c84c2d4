//! An entry of a transcript as a model is to be sent it.

use brazen::Content;

use super::inbox::{JOB_SENDER, OPERATOR};
use super::repo::Repo;
use super::transcript::{Entry, Source, blocks_of, header_field};
use crate::model::error::Result;
use crate::model::name::AgentId;
use crate::model::replay::Replay;
use crate::substrate::brazen::dialogue::Item;

/// The start of the thinking block that holds a reply's [`Replay`]. That block is the reply's last, and is never shown.
pub(super) const REPLAY_MARK: &str = "\u{1}replay ";

impl Repo {
    /// Returns `None` for an entry that is no part of the dialogue.
    pub fn item(&self, agent: &AgentId, entry: &Entry) -> Result<Option<Item>> {
        let text = self.text(entry.blob)?;
        Ok(match &entry.source {
            Source::Summary(_) | Source::Goal => None,
            Source::Mail(sender) => {
                let is_parents = agent.parent().is_some_and(|parent| parent.as_str() == sender);
                let is_jobs = header_field(&text, "from_name").is_some_and(|name| name.starts_with(JOB_SENDER));
                Some(Item::Message { is_users: sender == OPERATOR || (is_parents && !is_jobs), text })
            }
            Source::Model(_) => {
                let (blocks, replay) = blocks_of(entry.number, &text)?;
                Some(Item::Reply { blocks, replay })
            }
            Source::Tool => match blocks_of(entry.number, &text)?.0.pop() {
                Some(Content::ToolResult { tool_use_id, content, is_error }) => {
                    Some(Item::Result { call: tool_use_id, text: text_of(content), is_error })
                }
                _ => None,
            },
        })
    }
}

pub(super) fn text_of(content: Vec<Content>) -> String {
    content.into_iter().filter_map(|block| if let Content::Text(text) = block { Some(text) } else { None }).collect()
}

/// Takes a reply's last block out if it is the one that holds its replay.
pub(super) fn take_replay(blocks: &mut Vec<Content>) -> Option<Replay> {
    let Some(Content::Thinking { text, .. }) = blocks.last() else { return None };
    let replay = serde_json::from_str(text.strip_prefix(REPLAY_MARK)?).ok()?;
    blocks.pop();
    Some(replay)
}
