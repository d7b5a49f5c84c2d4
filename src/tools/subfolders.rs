//! Gives the model a subfolder's instructions when it first works there.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Answer, Call};
use crate::model::block::Block;
use crate::model::error::Result;
use crate::store::windows;
use crate::work::instructions::Project;

/// The most paths of one call that are looked at.
const MOST_PATHS: usize = 64;

/// Puts before `answer` the instructions that hold for `paths` and that the model does not have yet.
pub fn with_instructions(call: &Call<'_>, paths: &[&str], answer: Answer) -> Result<Answer> {
    let Call { cx, agent, .. } = call;
    let Ok(directory) = call.directory() else { return Ok(answer) };
    let project = Project::of_agent(cx, agent)?;
    let existing = paths.iter().take(MOST_PATHS).filter_map(|path| directory.join(path).canonicalize().ok());
    let folders: BTreeSet<PathBuf> = existing.flat_map(|path| project.unpinned_folders(&path)).collect();
    let mut blocks = Vec::new();
    for folder in folders {
        let texts = project.instructions_in(&folder, &mut Vec::new()).unwrap_or_else(|cause| vec![cause.message]);
        if !texts.is_empty() && cx.db.write(|db| windows::instruct(db, agent.handle, &folder.to_string_lossy()))? {
            blocks.extend(texts.into_iter().map(Block::Text));
        }
    }
    if blocks.is_empty() {
        return Ok(answer);
    }
    blocks.extend([
        Block::Remark("[Those hold for your work in that folder. The result follows.]".into()),
        answer.blocks,
    ]);
    Ok(Answer { blocks: Block::Group(blocks), status: answer.status })
}
