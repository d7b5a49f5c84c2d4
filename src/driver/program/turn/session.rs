//! Opens the program's session, and prompts it until the turn is over.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::ending::Next;
use super::{Prompt, Turn};
use crate::conversation::program::Event;
use crate::driver::program::texts;
use crate::model::error::{Result, bail};
use crate::substrate::program::acp;

/// A program may go on replaying a session for a moment after it has said that it is loaded.
const REPLAY_PAUSE: Duration = Duration::from_millis(100);
/// The longest that the end of such a replay is waited for.
const REPLAY_TIME: Duration = Duration::from_secs(2);

/// What the prompts of an open session are made with.
struct Opened {
    /// What goes before the first.
    opening: Vec<String>,
    /// Whether the session has never had a prompt.
    is_new: bool,
    takes_images: bool,
}

impl Turn {
    pub(super) fn converse(&mut self) -> Result<()> {
        let Some(mut opened) = self.open_session()? else { return Ok(()) };
        loop {
            let blocks = self.compose_prompt(&mut opened)?;
            let last_entry = self.recorder.writer.log().last_entry();
            self.recorder.writer.add(Event::Prompted(last_entry))?;
            self.prompt = Some(Prompt::up_to(last_entry));
            self.begin_prompt()?;
            let response = self.ask("session/prompt", json!({ "sessionId": self.session, "prompt": blocks }))?;
            if self.conclude(response)? == Next::Rest {
                return Ok(());
            }
        }
    }

    /// Takes the mail in, and returns the content blocks of all that the program has yet to get.
    fn compose_prompt(&mut self, opened: &mut Opened) -> Result<Vec<Value>> {
        let writer = &mut self.recorder.writer;
        writer.take_mail()?;
        if writer.log().unheard().next().is_none() {
            writer.add_message(texts::YOG, texts::GO_ON)?;
        }
        let (log, mut messages) = (writer.log(), std::mem::take(&mut opened.opening));
        // A program may have kept a prompt whose first model call failed. A new session has not.
        if log.prompted > log.heard && !opened.is_new {
            messages.push(texts::from_sender(texts::YOG, texts::MAY_REPEAT));
        }
        opened.is_new = false;
        messages.extend(texts::unheard(&writer.folder, log)?);
        let mut blocks = Vec::new();
        for text in messages {
            if opened.takes_images {
                blocks.extend(texts::with_images(&self.driver, &text)?);
            } else {
                blocks.push(texts::text_block(&text));
            }
        }
        Ok(blocks)
    }

    /// Notes that the program has what the prompt brought. Until then, the next prompt would bring it again.
    pub(super) fn note_heard(&mut self) -> Result<()> {
        let (Some(prompt), log) = (&self.prompt, self.recorder.writer.log()) else { return Ok(()) };
        if log.heard == prompt.last_entry {
            return Ok(());
        }
        self.recorder.writer.add(Event::Heard { session: self.session.clone(), entry: prompt.last_entry })
    }

    /// Returns `None` if the driver is stopped first, or the program is not signed in.
    fn open_session(&mut self) -> Result<Option<Opened>> {
        let about = json!({ "name": "yog", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": acp::VERSION, "clientCapabilities": {}, "clientInfo": about });
        let Some(initialized) = self.require("initialize", hello)? else { return Ok(None) };
        if initialized["protocolVersion"] != acp::VERSION {
            let title = self.driver.engine.title();
            bail!(
                Failed,
                "{title} speaks version {} of ACP, and yog speaks {}",
                initialized["protocolVersion"],
                acp::VERSION
            );
        }
        let mut opening = Vec::new();
        let is_new = !self.resume(&initialized)?;
        if is_new {
            match self.ask("session/new", self.launch.session.clone())? {
                None => return Ok(None),
                Some(Err(cause)) => return self.fail_with(&cause).map(|()| None),
                Some(Ok(opened)) => self.session = opened["sessionId"].as_str().unwrap_or_default().to_owned(),
            }
            let writer = &self.recorder.writer;
            opening.extend(self.launch.preamble.as_ref().map(|text| texts::from_sender(texts::YOG, text)));
            if writer.log().heard > 0 {
                opening.push(texts::recap(&writer.folder, writer.log())?);
            }
        }
        if let Some(mode) = self.launch.mode
            && self.require("session/set_mode", json!({ "sessionId": self.session, "modeId": mode }))?.is_none()
        {
            return Ok(None);
        }
        Ok(Some(Opened { opening, is_new, takes_images: acp::takes_images(&initialized) }))
    }

    /// Takes the conversation's session up again, and says whether that worked.
    fn resume(&mut self, initialized: &Value) -> Result<bool> {
        let earlier = self.recorder.writer.log().session.clone();
        let Some((session, method)) = earlier.zip(acp::resume_method(initialized)) else { return Ok(false) };
        let mut params = self.launch.session.clone();
        params["sessionId"] = session.as_str().into();
        match self.ask(method, params)? {
            Some(Ok(_)) => self.session = session,
            Some(Err(cause)) if cause.code != acp::AUTHENTICATION_REQUIRED => {
                let title = self.driver.engine.title();
                let text =
                    format!("{title} could not take its session up again ({cause}), so it goes on in a new one.");
                self.recorder.writer.add_message(texts::YOG, &text)?;
                return Ok(false);
            }
            Some(Err(_)) | None => return Ok(false),
        }
        if method == "session/load" {
            self.await_end_of_replay()?;
        }
        Ok(true)
    }

    fn await_end_of_replay(&mut self) -> Result<()> {
        let deadline = Instant::now() + REPLAY_TIME;
        while Instant::now() < deadline {
            if !self.take_event(REPLAY_PAUSE)? {
                break;
            }
        }
        Ok(())
    }
}
