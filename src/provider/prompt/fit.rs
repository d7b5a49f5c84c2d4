//! Cuts a prompt down when it outgrows the window.
//!
//! Each change to what was sent before costs the provider's cache all that follows it. So a cut comes only when the
//! window is full, and then frees more than half of it: what is sent anew is less than what can be added before the next.

use brazen::Content;

use super::render::{BLOCK_BYTES, IMAGE_BYTES, MOST_IMAGES_AT_ONCE};
use super::{Entry, Prompt};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::image;
use crate::model::job::job_line;
use crate::model::replay::{Replay, text_bytes};
use crate::model::text::{count, head, one_line, size};
use crate::provider::caller::{Progress, Unanswered};
use crate::provider::wire::Request;
use crate::store::blobs;
use crate::store::windows::{self, Shrunk};
use crate::substrate::brazen::dialogue::Item;

/// The share of the [`Room`] for the newest steps, which stay as they are.
const NEWEST: f64 = 0.2;
/// The share of the room that the very last step may take before its results are clipped.
const LAST_STEP: f64 = 0.6;
/// The share of the room for the user's messages from before a summary.
const KEPT_MESSAGES: f64 = 0.2;
/// The share of the room for a summary.
pub const SUMMARY: f64 = 0.15;
/// If shrinking old results leaves more than this share, older steps are summarised instead.
const AFTER_SHRINKING: f64 = 0.4;

/// With less room than this, yog sends more than it thinks will fit, and lets the server judge.
const LEAST_ROOM: usize = 3000;
/// A text is not cut below this, which is about the line that would stand for it.
const LEAST_TEXT: usize = 300;
/// How much of the last line of a command's output stays when the rest is shrunk.
const LAST_LINE_BYTES: usize = 120;
/// Past this many images in a request, Anthropic takes only small ones.
const MOST_IMAGES: usize = 20;

/// The length to which the longest texts must be cut for all to fit `budget`.
pub fn fair_share(lengths: impl Iterator<Item = usize>, mut budget: usize) -> usize {
    let mut lengths: Vec<usize> = lengths.collect();
    lengths.sort_unstable();
    for (at, length) in lengths.iter().enumerate() {
        let share = budget / (lengths.len() - at);
        if *length > share {
            return share;
        }
        budget -= length;
    }
    usize::MAX
}

/// The bytes that a conversation may take: what the window has left beside the tools, the system prompt and the pinned
/// files.
#[derive(Clone, Copy)]
pub struct Room(usize);

impl Room {
    pub fn share(self, share: f64) -> usize {
        (self.0 as f64 * share) as usize
    }

    /// The bytes that an entry takes. In a large window an image counts for more, so that their number is bounded too.
    fn taken_by(self, entry: &Entry) -> usize {
        let images = image::named_in(entry.text()).count().min(MOST_IMAGES_AT_ONCE);
        bare_bytes(entry) + entry.reasoning_bytes() + images * IMAGE_BYTES.max(self.0 / (2 * MOST_IMAGES))
    }
}

/// An entry's bytes without its reasoning and its images.
fn bare_bytes(entry: &Entry) -> usize {
    let of_block = |block: &Content| match block {
        Content::Text(text) => text.len() + BLOCK_BYTES,
        Content::ToolUse { name, input, .. } => name.len() + text_bytes(input) + BLOCK_BYTES,
        _ => 0,
    };
    entry.text().len() + 2 * BLOCK_BYTES + entry.blocks().iter().map(of_block).sum::<usize>()
}

impl Entry {
    fn reasoning_bytes(&self) -> usize {
        match &self.item {
            Item::Reply { replay, .. } => replay.as_ref().map_or(0, Replay::reasoning_bytes),
            _ => 0,
        }
    }

    /// Whether replacing the text with a line and a handle would save room. The user's messages are never shrunk.
    fn can_shrink(&self) -> bool {
        !self.is_users() && self.text().len() > LEAST_TEXT + job_line(self.text()).map_or(0, str::len)
    }
}

impl Prompt<'_> {
    /// The request for the next call, after any cut that it needs.
    pub(super) fn fitted(&mut self) -> Result<Request, Unanswered> {
        let request = self.render(&self.entries, None)?;
        let room = self.room();
        if request.bytes <= self.head_bytes() + room.0 && request.images <= MOST_IMAGES {
            return Ok(request);
        }
        let clipped = self.clip_last_step(room)?;
        let newest = self.newest_steps(room, room.share(NEWEST));
        let (older, newer) = self.entries.split_at(newest);
        let after_shrinking = |entry: &Entry| if entry.can_shrink() { LEAST_TEXT } else { bare_bytes(entry) };
        let older = older.iter().chain(&self.kept).map(after_shrinking).sum::<usize>()
            + self.rendering.summary.as_ref().map_or(0, String::len);
        let newer: usize = newer.iter().map(|entry| room.taken_by(entry)).sum();
        // A large last step is no reason to summarise, as long as what is before it has become small.
        let is_enough = older + newer.min(room.share(NEWEST)) <= room.share(AFTER_SHRINKING);
        let done = if is_enough {
            // Each result that stays is one that the model need not read again.
            let staying = self.newest_steps(room, room.share(AFTER_SHRINKING).saturating_sub(older)).min(newest);
            format!("{} shrunk", count(self.shrink_before(staying)? + clipped, "result"))
        } else if self.is_worth_a_summary(newest, room) {
            self.replace_by_summary(newest, room, "")?
        } else {
            self.keep_messages_before(newest, room)?;
            "long texts clipped".into()
        };
        Ok(self.finish_cut(&request, &done)?)
    }

    /// Summarises all but the newest steps, although they may fit.
    pub(super) fn summarise(&mut self, focus: &str) -> Result<(), Unanswered> {
        let request = self.render(&self.entries, None)?;
        let room = self.room();
        self.clip_last_step(room)?;
        let taken: usize = self.entries.iter().map(|entry| room.taken_by(entry)).sum();
        let newest = self.newest_steps(room, room.share(NEWEST).min(taken / 5));
        if !self.is_worth_a_summary(newest, room) {
            return Ok(());
        }
        let done = self.replace_by_summary(newest, room, focus)?;
        Ok(self.finish_cut(&request, &done).map(drop)?)
    }

    /// Whether a summary would replace anything. The user's messages stay anyway, so there must be other entries, or an
    /// earlier summary that was written for a much larger window.
    fn is_worth_a_summary(&self, newest: usize, room: Room) -> bool {
        !self.entries[..newest].iter().all(Entry::is_users)
            || self.rendering.summary.as_ref().is_some_and(|summary| summary.len() > room.share(2.0 * SUMMARY))
    }

    /// Whether this request, of so many tokens, left a reply less than its usual length, and a cut would give it more.
    pub(super) fn crowds_out_reply(&self, request: &Request, tokens: u64) -> bool {
        self.target.output_tokens_after(tokens) < self.target.most_output_tokens()
            && request.bytes > self.head_bytes() + self.room().share(0.5)
    }

    fn room(&self) -> Room {
        let most_bytes = self.target.most_prompt_bytes(self.tokens_per_byte);
        Room(most_bytes.saturating_sub(self.head_bytes()).max(LEAST_ROOM))
    }

    /// Stores the new rendering, reports the cut, and returns the request as it now is.
    fn finish_cut(&mut self, before: &Request, done: &str) -> Result<Request> {
        self.save()?;
        self.caller.db.write(|db| windows::forget_instructions(db, self.agent.handle))?;
        let request = self.render(&self.entries, None)?;
        self.note_fill(request.tokens())?;
        let before = before.tokens();
        let after = request.tokens();
        let window = self.target.window().tokens;
        let sentence = format!("from about {before} to {after} tokens, in a window of {window}: {done}");
        (self.caller.report)(Progress::Reduced(&sentence))?;
        Ok(request)
    }

    /// Where in `entries` the steps begin that stay as they are: those that fit `budget`, and the last in any case,
    /// unless that alone is too much.
    fn newest_steps(&self, room: Room, budget: usize) -> usize {
        let mut start = self.entries.len();
        let mut taken = 0;
        let last = self.last_reply().unwrap_or(0);
        for (at, entry) in self.entries.iter().enumerate().rev() {
            taken += room.taken_by(entry);
            let limit = if at >= last { room.share(LAST_STEP + 0.1) } else { budget };
            if taken > limit {
                break;
            }
            // A result cannot be parted from its call.
            if !matches!(entry.item, Item::Result { .. }) {
                start = at;
            }
        }
        start
    }

    /// Clips the longest texts since the model's last reply, if they alone would crowd the window. Returns how many it
    /// clipped.
    fn clip_last_step(&mut self, room: Room) -> Result<usize> {
        let step = self.last_reply().unwrap_or(0)..self.entries.len();
        let taken: usize = self.entries[step.clone()].iter().map(|entry| room.taken_by(entry)).sum();
        let reasoning: usize = self.entries[step.clone()].iter().map(Entry::reasoning_bytes).sum();
        // The model needs the results that it asked for more than long thoughts on why it asked.
        if taken > room.share(LAST_STEP) && reasoning > room.share(LAST_STEP) / 3 {
            self.drop_all_reasoning();
        }
        let entries = &self.entries[step.clone()];
        let other: usize = entries.iter().map(|entry| room.taken_by(entry) - entry.text().len()).sum();
        let lengths = entries.iter().map(|entry| entry.text().len());
        let share = fair_share(lengths, room.share(LAST_STEP).saturating_sub(other)).max(LEAST_TEXT);
        let long: Vec<usize> = step.filter(|at| self.entries[*at].text().len() > share).collect();
        for at in &long {
            self.entries[*at] = self.clipped(&self.entries[*at], share)?;
        }
        Ok(long.len())
    }

    /// Replaces each long result before `newest` with a line, and returns how many it replaced.
    fn shrink_before(&mut self, newest: usize) -> Result<usize> {
        let long: Vec<usize> = (0..newest).filter(|at| self.entries[*at].can_shrink()).collect();
        for at in &long {
            self.entries[*at] = self.replaced(&self.entries[*at], |text, whole| {
                let what = format!("{}, {}", count(text.lines().count(), "line"), size(text.len() as u64));
                let line = format!("[{what}, put away to make room; read_tool_output with address {whole} reads it]");
                let Some(job) = job_line(text) else { return line };
                // A build or a test run says in its last line how it went.
                let last = text.lines().rev().skip(1).find(|line| !line.trim().is_empty()).unwrap_or_default();
                format!("{line}\n{}\n{job}", one_line(last, LAST_LINE_BYTES))
            })?;
        }
        self.make_lean_before(newest);
        Ok(long.len())
    }

    /// Stops sending the reasoning and most images of the entries before `newest`.
    fn make_lean_before(&mut self, newest: usize) {
        self.rendering.lean_before = self.rendering.lean_before.max(self.number_at(newest));
    }

    /// The number of the entry at this place in `entries`. Past their end, it is that of the next entry to come.
    fn number_at(&self, place: usize) -> u32 {
        self.entries.get(place).map_or(self.last_entry + 1, |entry| entry.number)
    }

    /// Puts a summary in place of the entries before `newest`, and says what it did.
    fn replace_by_summary(&mut self, newest: usize, room: Room, focus: &str) -> Result<String, Unanswered> {
        let summary = self.write_summary(newest, room.share(SUMMARY), focus)?;
        let steps = self.entries[..newest].iter().filter(|entry| matches!(entry.item, Item::Reply { .. })).count();
        self.keep_messages_before(newest, room)?;
        self.rendering.summary = Some(summary);
        // A model that has forgotten its edits would take the uncommitted files for the developer's.
        let own_work = "- This is as of your latest summary, so it includes your own changes.";
        self.rendering.surroundings = Some(format!("{}\n{own_work}", self.surroundings.place()?));
        Ok(format!("{} summarised", count(steps, "step")))
    }

    /// Drops the entries before `newest` from the prompt, except for the user's messages.
    fn keep_messages_before(&mut self, newest: usize, room: Room) -> Result<()> {
        self.make_lean_before(newest);
        self.rendering.first_entry = self.number_at(newest);
        self.kept.extend(self.entries.drain(..newest).filter(Entry::is_users));
        self.fit_kept_messages(room.share(KEPT_MESSAGES))?;
        self.rendering.kept_messages = self.kept.iter().map(|entry| entry.number).collect();
        Ok(())
    }

    /// Clips the longest of the kept messages to fit `budget`. If even their starts do not fit, it drops the oldest but
    /// the first, which the summary then stands for.
    fn fit_kept_messages(&mut self, budget: usize) -> Result<()> {
        let share = |kept: &[Entry]| fair_share(kept.iter().map(|entry| entry.text().len()), budget);
        while self.kept.len() > 2 && share(&self.kept) < LEAST_TEXT {
            self.kept.remove(1);
        }
        let share = share(&self.kept).max(LEAST_TEXT);
        for at in 0..self.kept.len() {
            if self.kept[at].text().len() > share {
                self.kept[at] = self.clipped(&self.kept[at], share)?;
            }
        }
        Ok(())
    }

    /// The entry with only the two ends of its text, in about `bytes`.
    fn clipped(&self, entry: &Entry, bytes: usize) -> Result<Entry> {
        self.replaced(entry, |text, whole| {
            let line =
                format!("[… the middle does not fit your window; read_tool_output with address {whole} has it all]");
            let kept = bytes.saturating_sub(line.len() + 2);
            let end = &text[text.ceil_char_boundary(text.len() - kept / 2)..];
            format!("{}\n{line}\n{end}", head(text, kept / 2))
        })
    }

    /// The entry with the text that `shorten` makes of its own. The whole is kept as a blob, and the change is stored.
    fn replaced(&self, entry: &Entry, shorten: impl FnOnce(&str, Handle) -> String) -> Result<Entry> {
        let caller = self.caller;
        let agent = self.agent.handle;
        let put = || blobs::put_kept(caller.paths, caller.db, agent, entry.text().into());
        let blob = entry.whole.map_or_else(put, Ok)?;
        let text = shorten(entry.text(), blob);
        let (item, call) = match &entry.item {
            Item::Result { call, is_error, .. } => {
                let item = Item::Result { call: call.clone(), text: text.clone(), is_error: *is_error };
                (item, Some((call.clone(), *is_error)))
            }
            _ => (Item::Message { text: text.clone(), is_users: entry.is_users() }, None),
        };
        caller.db.write(|db| windows::shrink(db, agent, entry.number, &Shrunk { text, blob, call }))?;
        Ok(Entry { number: entry.number, item, whole: Some(blob) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_leave_their_share_to_long_ones() {
        assert_eq!(fair_share([10, 1000, 20, 5000].into_iter(), 430), 200);
        assert_eq!(fair_share([10, 20].into_iter(), 30), usize::MAX);
        assert_eq!(fair_share([10, 20].into_iter(), 0), 0);
    }
}
