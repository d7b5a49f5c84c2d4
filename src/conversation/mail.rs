//! Gets a letter into an agent's inbox exactly once. Nothing here wakes the agent.
//!
//! A letter is first *posted*: it is written beside the inbox, and the database notes it under a key. It is then *moved
//! in*, and last *settled*, once its agent has been woken or need not be. A crash can come between any two of these.

use super::Conversation;
use crate::config::{Paths, Workspace};
use crate::model::error::Result;
use crate::model::facts::{Mail, Registration};
use crate::model::handle::Handle;
use crate::model::transcript::{Part, PartKind};
use crate::store::Db;
use crate::store::mail::{self as intents, Intent};
pub use crate::substrate::litany::inbox::Report;
use crate::substrate::litany::inbox::{self, JOB_SENDER, OPERATOR, UNDO_SENDER};
use crate::substrate::litany::{children, host};

pub struct Letter<'a> {
    pub from: Sender<'a>,
    pub text: &'a str,
}

pub enum Sender<'a> {
    Operator,
    /// The operator's undo. Its letter asks for nothing, and so is never a reason to wake the agent.
    Undo,
    Job(Handle),
    /// The parent of the agent that the letter is for.
    Parent(&'a Registration),
    /// A child whose own driver did not report how its turn ended.
    Child(&'a Registration, Report<'a>),
}

/// Posts a letter, unless one was posted under `key` before. From then on it cannot be lost.
pub fn post(paths: &Paths, db: &Db, agent: &Registration, key: &str, letter: &Letter<'_>) -> Result<()> {
    let (sender, sender_name, report) = match letter.from {
        Sender::Operator => (OPERATOR.to_owned(), None, None),
        Sender::Undo => (OPERATOR.to_owned(), Some(UNDO_SENDER.to_owned()), None),
        Sender::Job(job) => {
            // An agent replies to whoever wrote last, and a child must go on replying to its parent.
            let own = Conversation::required(paths, agent)?.id;
            (own.parent().unwrap_or_else(|| own.clone()).to_string(), Some(format!("{JOB_SENDER}{job}")), None)
        }
        Sender::Parent(parent) => (Conversation::required(paths, parent)?.id.to_string(), parent.name.clone(), None),
        Sender::Child(child, report) => {
            (Conversation::required(paths, child)?.id.to_string(), child.name.clone(), Some(report))
        }
    };
    let file = inbox::Letter { sender: &sender, sender_name: sender_name.as_deref(), report, text: letter.text };
    // The transaction keeps out another process with the same key. That one could write the file a second time,
    // after this one's had been moved in.
    db.write(|db| {
        if intents::is_known(db, key)? {
            return Ok(());
        }
        inbox::stage(&Workspace::named(paths, &agent.workspace), key, &file)?;
        intents::intend(db, key, agent.handle, &sender)
    })
}

/// Moves the agent's posted letters in and settles them. Says whether there were any.
pub fn deliver(paths: &Paths, db: &Db, agent: &Registration) -> Result<bool> {
    let letters = db.read(|db| intents::unsettled(db, agent.handle))?;
    if letters.is_empty() {
        return Ok(false);
    }
    Conversation::required(paths, agent)?.move_in(&letters)?;
    db.write(|db| intents::settle(db, agent.handle, &letters))?;
    Ok(true)
}

impl Conversation<'_> {
    /// Moves posted letters into the inbox, except those that have been moved already.
    pub fn move_in(&self, letters: &[Intent]) -> Result<()> {
        for letter in letters {
            inbox::deliver(&self.workspace, &letter.key, &letter.sender, self.id)?;
        }
        Ok(())
    }

    /// Counts the mail in the inbox that is a reason to wake the agent.
    pub fn waiting_mail(&self) -> Option<Mail> {
        inbox::waiting(&self.workspace, self.id)
    }

    /// Reads all the mail in the inbox, oldest first.
    pub fn inbox(&self) -> Vec<Part> {
        inbox::read(&self.workspace, self.id)
    }

    /// Reads the operator's first message that waits.
    pub fn operators_message(&self) -> Option<String> {
        inbox::operators_message(&self.workspace, self.id)
    }

    pub fn has_jobs_result(&self) -> bool {
        inbox::has_jobs_result(&self.workspace, self.id)
    }

    /// Takes a job's result back out. Only the agent's own driver may, since no other can be reading it then.
    pub fn withdraw_result(&self, job: Handle) -> Result<()> {
        inbox::withdraw_result(&self.workspace, self.id, job)
    }

    /// Whether this child's parent has yet to be told how it ended.
    pub fn is_unreported(&self) -> bool {
        self.repo().and_then(|repo| repo.mark("returned", self.id)).is_ok_and(|mark| mark.is_none())
    }

    /// Returns the last reply of a child that has finished its turn, if that is for its parent and was never sent.
    pub fn unsent_report(&self) -> Result<Option<String>> {
        if !children::has_unsent_report(&self.workspace, self.id)? {
            return Ok(None);
        }
        let transcript = self.transcript()?;
        let parts = transcript.entries().last().map(|reply| transcript.parts(reply)).unwrap_or_default();
        Ok(Some(parts.into_iter().filter(|part| part.kind == PartKind::Text).map(|part| part.text).collect()))
    }

    /// Notes that the parent has been told, so that the engine does not tell it again.
    pub fn mark_reported(&self, version: &str) -> Result<()> {
        host::mark_returned(self.paths, &self.workspace, self.id, version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::examples;
    use crate::store::Durability;

    /// A job's exit hook and its driver's can both come to post the job's result.
    #[test]
    fn a_letter_that_several_post_and_deliver_at_once_arrives_once() {
        let folder = tempfile::tempdir().unwrap();
        let paths = Paths::created_in(folder.path());
        let db = Db::new(&paths, Durability::Ordered);
        let agent = Registration { id: Some("20260101T000000Z-00000001".parse().unwrap()), ..examples::registration() };
        let letter = Letter { from: Sender::Job(agent.handle), text: "The job has ended." };
        for round in 1..=30 {
            std::thread::scope(|scope| {
                for _ in 0..6 {
                    scope.spawn(|| {
                        post(&paths, &db, &agent, &format!("result-{round}"), &letter).unwrap();
                        deliver(&paths, &db, &agent).unwrap();
                    });
                }
            });
            assert_eq!(Conversation::required(&paths, &agent).unwrap().inbox().len(), round);
        }
    }
}
