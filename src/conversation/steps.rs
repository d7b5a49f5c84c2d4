//! A conversation's model calls.

use super::program::{Folder, Log};
use super::{Conversation, Transcript};
use crate::model::error::{Doing, Result, bail, error};
use crate::model::facts::Registration;
use crate::model::limits::REPLY_BYTES;
use crate::model::step::{Prompt, Step};
use crate::model::text::{head, one_line};
use crate::model::time::Usec;
use crate::model::transcript::{Author, Part};
use crate::substrate::litany::Layout;
use crate::substrate::litany::steps::Record;
use crate::substrate::sent::{self, Sent};

impl Conversation<'_> {
    fn record(&self, step: u32) -> Record {
        Record::new(&self.workspace, self.id, step)
    }

    /// Reads the log, if a program conducts the conversation. A damaged one reads as empty, and the record says so.
    fn programs_log(&self) -> Option<(Folder, Log)> {
        let folder = self.of_program()?;
        let log = folder.log().unwrap_or_default();
        Some((folder, log))
    }

    /// Lists the numbers of the conversation's model calls, in order. From then on their records can be read.
    pub fn step_numbers(&self) -> Result<Vec<u32>> {
        if let Some((_, log)) = self.programs_log() {
            return Ok(log.steps.iter().map(|step| step.step).collect());
        }
        if self.workspace.packed_steps(self.id).exists() {
            self.unpack()?;
        }
        Ok(self.workspace.step_numbers(self.id))
    }

    /// Reads the steps with these numbers.
    pub fn steps(&self, numbers: &[u32]) -> Vec<Step> {
        match self.programs_log() {
            Some((_, log)) => {
                numbers.iter().filter_map(|number| log.steps.get(number.checked_sub(1)? as usize).cloned()).collect()
            }
            None => numbers.iter().map(|number| self.record(*number).step()).collect(),
        }
    }

    /// Describes the tool call of a step that has begun and has no result, and says when it began.
    pub fn open_tool_call(&self, step: u32) -> Option<(String, Usec)> {
        let Some((folder, log)) = self.programs_log() else { return self.record(step).open_tool_call() };
        let (entry, began) = &log.entries[log.open_calls.first()?.1 as usize - 1];
        let call = folder.read::<Vec<Part>>(entry.parts).ok()?.pop()?;
        Some((format!("{}: {}", call.tool?, one_line(&call.text, 200)), *began))
    }

    /// Names the conversation as a step's model call saw it.
    pub fn version_at(&self, step: u32) -> Result<String> {
        self.record(step).commit().ok_or_else(|| {
            error!(Refused, "step {step} did not succeed, so litany kept no commit for it; choose another")
        })
    }

    /// Returns the number of the last entry from before the first model call since `time`.
    pub fn last_entry_before(&self, transcript: &Transcript, time: Usec) -> u32 {
        if let Some((_, log)) = self.programs_log() {
            let first_new = log.entries.iter().position(|(entry, at)| entry.author == Author::Model && *at >= time);
            return first_new.map_or(transcript.last_number(), |before| before as u32);
        }
        let later_steps = self
            .workspace
            .step_numbers(self.id)
            .into_iter()
            .rev()
            .take_while(|step| self.record(*step).answered() >= time);
        let replies = transcript.entries().iter().rev().filter(|entry| entry.author == Author::Model);
        replies.take(later_steps.count()).last().map_or(transcript.last_number(), |first_new| first_new.number - 1)
    }

    /// Keeps the body of a model call. The conversation must not be packed.
    pub fn keep_sent(&self, step: u32, body: &[u8], last_entry: u32) -> Result<()> {
        std::fs::create_dir_all(self.workspace.step(self.id, step)).doing("record the request")?;
        sent::write(&|step| self.workspace.sent(self.id, step), step, body, last_entry)
    }

    /// Returns what the engine composed for a step, and what the provider was sent.
    pub fn prompt(&self, agent: &Registration, step: u32) -> Result<Prompt> {
        self.unpack()?;
        let sent = sent::read(&|step| self.workspace.sent(self.id, step), step)?;
        if self.of_program().is_some() {
            return self.programs_prompt(agent, sent, step);
        }
        let record = self.record(step);
        let mut request = record.request()?;
        if let Some(sent) = &sent {
            request.make_whole(&self.repo()?, self.id, sent.last_entry)?;
        }
        let (request, omitted_bytes) = half_a_reply(&request.into_json(agent)?);
        let last_entry = sent.as_ref().map(|sent| sent.last_entry);
        let (sent, sent_omitted_bytes) = sent.map(|sent| half_a_reply(&String::from_utf8_lossy(&sent.body))).unzip();
        Ok(Prompt {
            step: record.step(),
            request,
            omitted_bytes,
            file: record.request_file(),
            sent,
            sent_omitted_bytes: sent_omitted_bytes.flatten(),
            last_entry,
            trimmed: Vec::new(),
        })
    }

    /// A program composes its request in the provider's own form, so the two are the same.
    fn programs_prompt(&self, agent: &Registration, sent: Option<Sent>, step: u32) -> Result<Prompt> {
        let Some((sent, record)) = sent.zip(self.steps(&[step]).pop()) else {
            bail!(
                Refused,
                "step {step} of agent {} did not pass through yog, so `yog step` has no prompt to show",
                agent.handle
            );
        };
        let (request, omitted_bytes) = half_a_reply(&String::from_utf8_lossy(&sent.body));
        let last_entry = Some(sent.last_entry);
        let (sent, file) = (Some(request.clone()), self.workspace.sent(self.id, step));
        Ok(Prompt {
            step: record,
            request,
            omitted_bytes,
            file,
            sent,
            sent_omitted_bytes: omitted_bytes,
            last_entry,
            trimmed: Vec::new(),
        })
    }
}

/// Cuts a text so that two fit one reply, and says how many bytes that left out.
fn half_a_reply(whole: &str) -> (String, Option<u64>) {
    let start = head(whole, REPLY_BYTES / 2);
    let omitted_bytes = (whole.len() - start.len()) as u64;
    (start.to_owned(), (omitted_bytes > 0).then_some(omitted_bytes))
}
