//! A conversation's model calls.

use super::{Conversation, Transcript};
use crate::model::error::{Result, error};
use crate::model::facts::Registration;
use crate::model::limits::REPLY_BYTES;
use crate::model::step::{Prompt, Step};
use crate::model::text::head;
use crate::model::time::Usec;
use crate::model::transcript::Author;
use crate::substrate::litany::steps::Record;
use crate::substrate::litany::{Layout, sent};

impl Conversation<'_> {
    fn record(&self, step: u32) -> Record {
        Record::new(&self.workspace, self.id, step)
    }

    /// Lists the numbers of the conversation's model calls, in order.
    pub fn step_numbers(&self) -> Vec<u32> {
        self.workspace.step_numbers(self.id)
    }

    pub fn last_step(&self) -> Option<u32> {
        self.step_numbers().pop()
    }

    pub fn step(&self, step: u32) -> Step {
        self.record(step).step()
    }

    /// Describes the tool call of a step that has begun and has no result, and says when it began.
    pub fn open_tool_call(&self, step: u32) -> Option<(String, Usec)> {
        self.record(step).open_tool_call()
    }

    /// Names the conversation as a step's model call saw it.
    pub fn version_at(&self, step: u32) -> Result<String> {
        self.record(step).commit().ok_or_else(|| {
            error!(Refused, "step {step} did not succeed, so litany kept no commit for it; choose another")
        })
    }

    /// Returns the number of the last entry from before the first model call since `time`.
    pub fn last_entry_before(&self, transcript: &Transcript, time: Usec) -> u32 {
        let later_steps =
            self.step_numbers().into_iter().rev().take_while(|step| self.record(*step).answered() >= time);
        let replies = transcript.entries().iter().rev().filter(|entry| entry.author == Author::Model);
        replies.take(later_steps.count()).last().map_or(transcript.last_number(), |first_new| first_new.number - 1)
    }

    /// Returns what the engine composed for a step, and what the provider was sent.
    pub fn prompt(&self, agent: &Registration, step: u32) -> Result<Prompt> {
        let record = self.record(step);
        let mut request = record.request()?;
        let sent = sent::read(&self.workspace, self.id, step)?;
        if let Some(sent) = &sent {
            request.make_whole(&self.repo()?, self.id, sent.last_entry)?;
        }
        let (request, omitted_bytes) = half_a_reply(&request.into_json(agent)?);
        let (sent, sent_omitted_bytes) = sent.map(|sent| half_a_reply(&String::from_utf8_lossy(&sent.body))).unzip();
        Ok(Prompt {
            step: record.step(),
            request,
            omitted_bytes,
            file: record.request_file(),
            sent,
            sent_omitted_bytes: sent_omitted_bytes.flatten(),
        })
    }
}

/// Cuts a text so that two fit one reply, and says how many bytes that left out.
fn half_a_reply(whole: &str) -> (String, Option<u64>) {
    let start = head(whole, REPLY_BYTES / 2);
    let omitted_bytes = (whole.len() - start.len()) as u64;
    (start.to_owned(), (omitted_bytes > 0).then_some(omitted_bytes))
}
