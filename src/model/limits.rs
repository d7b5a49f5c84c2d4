//! Sizes past which input is refused. `docs/limits.md` lists them.

use super::error::{Result, bail};

/// A goal, a message or a command.
pub const TEXT_BYTES: usize = 4 << 20;
/// A note, or the reason for a flag.
pub const NOTE_BYTES: usize = 64 << 10;
/// The part of a held call that its record shows.
pub const HELD_BYTES: usize = 256 << 10;
/// Why the operator refuses a call, or why a model wants one out of the sandbox.
pub const REASON_BYTES: usize = 4096;
/// A task's body.
pub const BODY_BYTES: usize = 256 << 10;
/// A task's title, or the note that a delivery adds to its commit.
pub const TITLE_BYTES: usize = 4096;
/// The list that Import reads.
pub const IMPORT_BYTES: usize = 16 << 20;
/// The open items of that list.
pub const MOST_IMPORTED: usize = 1000;
/// A fleet's cap.
pub const MOST_AGENTS: u32 = 256;
/// The attempts of one Fan.
pub const MOST_ATTEMPTS: u32 = 16;
/// The tags or dependencies in one call.
pub const MOST_WORDS: usize = 256;
/// The paths that one Diff or Undo names.
pub const MOST_PATHS: usize = 4096;
/// The text to search for.
pub const QUERY_BYTES: usize = 1024;
/// One file of an embedding model.
pub const MODEL_FILE_BYTES: u64 = 1 << 30;
/// A file that Diff compares line by line.
pub const DIFF_FILE_BYTES: u64 = 4 << 20;
/// One page of a blob or of a job's output, unless the caller asks for another size.
pub const PAGE_BYTES: u64 = 16 << 10;
/// The largest page.
pub const MOST_PAGE_BYTES: u64 = 256 << 10;
/// What one Send types.
pub const KEYS_BYTES: usize = 64 << 10;
/// A name, a request id, a model id or any other single word.
pub const WORD_BYTES: usize = 256;
/// A provider's key or URL.
pub const KEY_BYTES: usize = 16 << 10;
/// All of a caller's environment.
pub const ENVIRONMENT_BYTES: usize = 1 << 20;
/// All the text in one call's options.
pub const OPTION_BYTES: usize = 8 << 20;
/// One call's options, and the members of their lists and maps.
pub const MOST_OPTION_VALUES: usize = 16 << 10;
/// An error's message. A longer one loses its middle.
pub const ERROR_BYTES: usize = 4096;
/// One `AGENTS.md`.
pub const INSTRUCTIONS_BYTES: usize = 256 << 10;
/// What a model says that a command is for. The rest is cut.
pub const DESCRIPTION_BYTES: usize = 200;
/// One attached file, or an image that a tool reads.
pub const ATTACHMENT_BYTES: u64 = 32 << 20;
/// The files that are attached to one message.
pub const MOST_ATTACHMENTS: usize = 16;
/// A file that `edit`, `write` or `apply_patch` changes.
pub const EDIT_FILE_BYTES: u64 = 64 << 20;
/// The text in one reply. A list that would pass it ends early, and goes on with `after`.
pub const REPLY_BYTES: usize = 16 << 20;

/// Refuses text that is blank or over `limit` bytes.
pub fn require_text(what: &str, text: &str, limit: usize) -> Result<()> {
    if text.len() > limit {
        bail!(LimitExceeded, "the {what} is {} bytes, over the limit of {limit}; shorten it", text.len());
    }
    if text.trim().is_empty() {
        bail!(InvalidArgs, "the {what} is blank; give it some text");
    }
    Ok(())
}
