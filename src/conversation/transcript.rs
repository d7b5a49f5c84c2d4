//! A conversation's entries, and following them as they come.

use std::rc::Rc;

use super::Conversation;
use super::program::{Folder, Log};
use crate::model::error::Result;
use crate::model::follow::{Cursor, Follower};
use crate::model::handle::Handle;
use crate::model::limits::REPLY_BYTES;
use crate::model::name::AgentId;
use crate::model::transcript::{Author, Entry, Part, PartKind, Piece};
use crate::substrate::brazen::dialogue::Item;
use crate::substrate::git::CommitId;
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::transcript::{Entry as Stored, Source};
use crate::substrate::litany::{Layout, inbox, live, results};

/// The entries of a conversation at one moment. An entry's text is read only when it is asked for.
pub struct Transcript {
    entries: Vec<Entry>,
    kept: Kept,
}

/// Where the entries' texts are.
enum Kept {
    /// A conversation that is gone has no tip, and no entries.
    Litany {
        repo: Rc<Repo>,
        id: AgentId,
        tip: Option<CommitId>,
        stored: Vec<Stored>,
    },
    Program {
        folder: Folder,
        log: Box<Log>,
    },
}

impl Transcript {
    pub(super) fn at(repo: Rc<Repo>, id: &AgentId, tip: Option<CommitId>) -> Result<Self> {
        let stored = tip.map_or(Ok(Vec::new()), |tip| repo.entries_at(tip))?;
        let entries = stored.iter().enumerate().map(|(index, stored)| entry(index, stored)).collect();
        Ok(Self { entries, kept: Kept::Litany { repo, id: id.clone(), tip, stored } })
    }

    pub(super) fn of_program(folder: Folder) -> Result<Self> {
        let log = folder.log()?;
        let mut entries = Vec::with_capacity(log.entries.len());
        for (index, (entry, _)) in log.entries.iter().enumerate() {
            // No entry ever changes, so its number is all the fingerprint that it needs.
            let number = index as u32 + 1;
            entries.push(Entry { index, number, author: entry.author, fingerprint: number.into() });
        }
        Ok(Self { entries, kept: Kept::Program { folder, log: Box::new(log) } })
    }

    /// Returns a text that differs after every change to the entries.
    pub fn version(&self) -> Option<String> {
        match &self.kept {
            Kept::Litany { tip, .. } => tip.map(|tip| tip.to_string()),
            Kept::Program { .. } => Some(self.last_number().to_string()),
        }
    }

    /// The summaries and then the entries, in order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn last_number(&self) -> u32 {
        self.entries.last().map_or(0, |entry| entry.number)
    }

    /// Reads an entry. One that cannot be read is a single part that says so.
    pub fn parts(&self, entry: &Entry) -> Vec<Part> {
        match &self.kept {
            Kept::Litany { repo, stored, .. } => repo.parts(&stored[entry.index]),
            Kept::Program { folder, log } => folder
                .read(log.entries[entry.index].0.parts)
                .unwrap_or_else(|cause| vec![Part::new(entry.number, 1, PartKind::Damaged, cause.message)]),
        }
    }

    /// Reads an entry as a model is to be sent it. Returns `None` for one that is no part of the dialogue.
    ///
    /// A program renders its own prompts, so none of its entries is.
    pub fn item(&self, entry: &Entry) -> Result<Option<Item>> {
        let Kept::Litany { repo, id, stored, .. } = &self.kept else { return Ok(None) };
        let mut item = repo.item(id, &stored[entry.index])?;
        if let Some(Item::Result { text, .. }) = &mut item {
            *text = results::for_model(text);
        }
        Ok(item)
    }

    /// Reads the goal, and gives it with its [fingerprint](Entry::fingerprint).
    pub fn goal(&self) -> Result<Option<(String, i64)>> {
        match &self.kept {
            Kept::Litany { repo, tip: Some(tip), .. } => {
                let Some(goal) = repo.goal(*tip)? else { return Ok(None) };
                Ok(repo.parts(&goal).pop().map(|part| (part.text, goal.fingerprint())))
            }
            Kept::Litany { .. } => Ok(None),
            Kept::Program { .. } => {
                Ok(self.entries.first().and_then(|first| self.parts(first).pop()).map(|part| (part.text, 0)))
            }
        }
    }

    /// The text of the model's last reply, if that ended a turn.
    pub fn final_reply(&self) -> Option<String> {
        let parts = self.parts(self.entries.iter().rfind(|entry| entry.author == Author::Model)?);
        if parts.iter().any(|part| matches!(part.kind, PartKind::ToolCall | PartKind::Damaged)) {
            return None;
        }
        let texts = parts.iter().filter(|part| part.kind == PartKind::Text).map(|part| part.text.as_str());
        Some(Vec::from_iter(texts).join("\n"))
    }
}

fn entry(index: usize, stored: &Stored) -> Entry {
    let author = match &stored.source {
        Source::Mail(sender) if sender != inbox::OPERATOR => Author::OtherSender,
        Source::Mail(_) | Source::Goal => Author::Operator,
        Source::Model(_) => Author::Model,
        Source::Tool => Author::Tool,
        Source::Summary(_) => Author::Engine,
    };
    Entry { index, number: stored.number, author, fingerprint: stored.fingerprint() }
}

impl Conversation<'_> {
    pub fn transcript(&self) -> Result<Transcript> {
        if let Some(folder) = self.of_program() {
            return Transcript::of_program(folder);
        }
        let repo = self.repo()?;
        let tip = repo.tip(self.id)?;
        Transcript::at(Rc::new(repo), self.id, tip)
    }

    /// Returns about one reply's worth of what comes after `cursor`, each piece with the cursor that goes on after it.
    pub fn follow(&self, agent: Handle, cursor: Cursor) -> Result<Vec<(Piece, Cursor)>> {
        let transcript = self.transcript()?;
        let mut follower = Follower::new(cursor, REPLY_BYTES);
        follower.take_entries(transcript.entries(), |entry| transcript.parts(entry));

        match &transcript.kept {
            Kept::Litany { repo, tip, .. } => {
                let step = self.workspace.step_numbers(self.id).pop().unwrap_or(0);
                // litany closes a reply before it commits it. So an open reply on the same tip follows the entries
                // above.
                if let Some(offset) = follower.wants_step_from(step)
                    && let Some(events) = live::events(&self.workspace.step(self.id, step), offset, REPLY_BYTES)
                    && repo.tip(self.id)? == *tip
                {
                    follower.take_live(step, events);
                }
            }
            // The number of the entry that a reply will be tells it from every other.
            Kept::Program { folder, log } => {
                let next = log.last_entry() + 1;
                if let Some(offset) = follower.wants_step_from(next)
                    && let Some(text) = folder.live(next, offset, REPLY_BYTES)
                {
                    follower.take_live(next, [text]);
                }
            }
        }

        let piece = |(mut part, cursor): (Part, Cursor)| {
            part.fit_reply();
            (Piece { agent, part, cursor: cursor.to_string() }, cursor)
        };
        Ok(follower.into_pieces().into_iter().map(piece).collect())
    }
}
