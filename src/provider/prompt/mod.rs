//! The prompt: a rendering of the whole conversation that fits the model's window.

mod fit;
mod ids;
mod load;
mod render;
mod summary;

use brazen::{Content, Role};

use super::caller::{Caller, Progress, Unanswered};
use super::target::Target;
use super::wire::{Request, USUAL_TOKENS_PER_BYTE};
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::failure::{Cause, Complaint, Diagnosis};
use crate::model::handle::Handle;
use crate::model::usage::Usage;
use crate::model::window::{Fill, Guess, LEAST_TOKENS, Rendering, Source, Window};
use crate::store::windows;
use crate::substrate::brazen::Reply;
use crate::substrate::brazen::dialogue::{EngineRequest, Item};

/// How often one call is rendered anew for a server that rejects it.
const MOST_RENDERINGS: u32 = 8;
/// The range of any real count of tokens per byte. It keeps a server's wrong count from cutting the prompt to nothing.
const TOKENS_PER_BYTE: std::ops::RangeInclusive<f64> = 0.2..=1.0;

/// What the prompt says of the world outside the conversation. Each is asked for only when it is needed.
pub trait Surroundings {
    /// Describes where the agent works.
    fn place(&self) -> Result<String>;
    /// Lists the agent's jobs and children that are still at work. It is empty if there are none.
    fn running(&self) -> Result<String>;
}

/// One entry of the conversation, as the model is sent it.
#[derive(Clone)]
struct Entry {
    number: u32,
    item: Item,
    /// The blob with the entry's whole text, if `item` has less.
    whole: Option<Handle>,
}

pub struct Prompt<'a> {
    caller: Caller<'a>,
    agent: &'a Registration,
    surroundings: &'a dyn Surroundings,
    target: Target,
    composed: EngineRequest,
    rendering: Rendering,
    /// The user's messages from before the summary.
    kept: Vec<Entry>,
    /// Everything since the summary.
    entries: Vec<Entry>,
    last_entry: u32,
    tokens_per_byte: f64,
}

impl Prompt<'_> {
    /// Gets the model's next reply.
    pub fn reply(mut self) -> Result<Reply, Unanswered> {
        if let Some(focus) = &self.agent.compact {
            self.compact(focus)?;
        }
        let mut renderings = 1;
        let mut was_cut_off = false;
        loop {
            let request = self.fitted()?;
            let (diagnosis, complaint) = match self.caller.call(&mut self.target, &request) {
                Ok((reply, usage)) => {
                    self.learn_density(&request, usage);
                    // llama.cpp takes any prompt that fits, and ends the reply where the window does.
                    if !reply.is_cut_off || was_cut_off || !self.crowds_out_reply(&request, usage.input_tokens) {
                        return Ok(self.accept(reply, &request, usage)?);
                    }
                    (self.caller.report)(Progress::CallEnded(Some("the window had too little room for the reply")))?;
                    self.summarise("")?;
                    was_cut_off = true;
                    continue;
                }
                Err(Unanswered::Rejected(diagnosis, complaint)) => (diagnosis, complaint),
                Err(failed) => return Err(failed),
            };
            if renderings == MOST_RENDERINGS || !self.adapt(diagnosis, &complaint, &request)? {
                return Err(self.give_up(diagnosis, complaint)?);
            }
            (self.caller.report)(Progress::CallEnded(Some(&complaint.sentence())))?;
            renderings += 1;
        }
    }

    /// Makes the summary that the operator asked for.
    pub fn compact(&mut self, focus: &str) -> Result<(), Unanswered> {
        self.summarise(focus)?;
        Ok(self.caller.db.write(|db| windows::set_compact(db, self.agent.handle, None))?)
    }

    /// Changes what the server objected to, and says whether there was anything to change.
    fn adapt(&mut self, diagnosis: Diagnosis, complaint: &Complaint, request: &Request) -> Result<bool> {
        // A limit on the size of a body is reached by images long before it is by text.
        let is_too_heavy = diagnosis == Diagnosis::Overflow(None) && complaint.status == Some(413);
        match diagnosis {
            _ if (diagnosis == Diagnosis::BadImages || is_too_heavy) && request.images > 0 => {
                self.rendering.no_images_before = self.last_entry + 1;
                self.save()?;
            }
            Diagnosis::Overflow(named) => self.learn_from_overflow(named, request)?,
            Diagnosis::NoImages if request.images > 0 => {
                self.target.learn(self.caller.db, |learned| learned.sees_images = Some(false))?;
            }
            Diagnosis::Reasoning if request.replays.iter().any(|replay| replay.adds_anything()) => {
                self.drop_all_reasoning();
                self.save()?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn drop_all_reasoning(&mut self) {
        let first_without_reply = self.last_reply().map_or(0, |at| self.entries[at].number + 1);
        self.rendering.lean_before = self.rendering.lean_before.max(first_without_reply);
        for entry in &mut self.entries {
            if let Item::Reply { replay: Some(replay), .. } = &mut entry.item {
                replay.drop_reasoning();
            }
        }
    }

    /// Corrects what yog believes of the window after the server found a prompt too long. `named` is the size that it
    /// gave, if any.
    fn learn_from_overflow(&mut self, named: Option<u32>, request: &Request) -> Result<()> {
        let guess = (request.tokens() * 9 / 10).try_into().unwrap_or(u32::MAX).max(LEAST_TOKENS);
        let is_smaller = |tokens: u32| tokens < self.target.window().tokens;
        match named.filter(|tokens| *tokens > 0) {
            Some(tokens) if is_smaller(tokens) => {
                self.target.guessed_tokens = None;
                let window = Window { tokens, source: Source::Refusal };
                self.target.learn(self.caller.db, |learned| learned.window = Some(window))
            }
            None if is_smaller(guess) => {
                let origin = self.target.origin();
                let instead_of = self.target.known_window();
                self.rendering.guess = Some(Guess { tokens: guess, origin, instead_of });
                self.target.guessed_tokens = Some(guess);
                self.save()
            }
            // The window is as large as yog thought, so the text is denser.
            _ => {
                self.tokens_per_byte *= 1.3;
                Ok(())
            }
        }
    }

    fn give_up(&mut self, diagnosis: Diagnosis, complaint: Complaint) -> Result<Unanswered> {
        let cause = if matches!(diagnosis, Diagnosis::Overflow(_)) { Cause::Window } else { Cause::Request };
        if cause == Cause::Window {
            // The remedy is a server with a larger window, so the next call must ask it again.
            self.target.learn(self.caller.db, |learned| {
                learned.window = None;
                learned.asked = false;
            })?;
            self.rendering.guess = None;
            self.save()?;
        }
        Ok(Unanswered::Failed(complaint.into_failure(cause, self.target.provider().as_str())))
    }

    /// Readies a reply for the conversation, and notes how full the window now is.
    fn accept(&mut self, mut reply: Reply, request: &Request, usage: Usage) -> Result<Reply> {
        let messages = request.messages.iter().chain(&self.composed.messages);
        let stored = self.entries.iter().flat_map(Entry::blocks);
        ids::make_unique(&mut reply, messages.flat_map(|message| &message.content).chain(stored));
        reply.replay.origin = self.target.origin();
        reply.replay.prompt = request.digest.clone();
        self.note_fill(usage.input_tokens + usage.output_tokens)?;
        Ok(reply)
    }

    fn learn_density(&mut self, request: &Request, usage: Usage) {
        if !usage.estimated {
            let counted = usage.input_tokens as f64 / request.bytes.max(1) as f64;
            self.tokens_per_byte = counted.clamp(*TOKENS_PER_BYTE.start(), *TOKENS_PER_BYTE.end());
        }
    }

    fn note_fill(&self, used_tokens: u64) -> Result<()> {
        let fill = Fill { window: self.target.window(), used_tokens, tokens_per_byte: self.tokens_per_byte };
        self.caller.db.write(|db| windows::set_fill(db, self.agent.handle, &fill))
    }

    fn save(&self) -> Result<()> {
        self.caller.db.write(|db| windows::set_rendering(db, self.agent.handle, self.last_entry, &self.rendering))
    }

    /// The place in `entries` of the model's latest reply.
    fn last_reply(&self) -> Option<usize> {
        self.entries.iter().rposition(|entry| matches!(entry.item, Item::Reply { .. }))
    }
}

impl Entry {
    /// The blocks of a reply. Any other entry has none.
    fn blocks(&self) -> &[Content] {
        match &self.item {
            Item::Reply { blocks, .. } => blocks,
            _ => &[],
        }
    }

    /// The text of a message or a result. A reply has none.
    fn text(&self) -> &str {
        match &self.item {
            Item::Message { text, .. } | Item::Result { text, .. } => text,
            Item::Reply { .. } => "",
        }
    }

    fn is_users(&self) -> bool {
        matches!(self.item, Item::Message { is_users: true, .. })
    }
}

/// Passes a request on as the engine composed it, for a conversation in no workspace of yog's.
pub fn pass_on(caller: Caller<'_>, mut target: Target, composed: EngineRequest) -> Result<Reply, Unanswered> {
    let system = render::system(&composed.goal, &composed.role, "");
    let replies = composed.messages.iter().filter(|message| message.role == Role::Assistant).count();
    let request = Request {
        system,
        tools: composed.declared_tools,
        bytes: serde_json::to_string(&composed.messages).map_or(0, |json| json.len()),
        messages: composed.messages,
        replays: vec![Default::default(); replies],
        tokens_per_byte: USUAL_TOKENS_PER_BYTE,
        ..Request::default()
    };
    let (mut reply, _) = caller.call(&mut target, &request)?;
    ids::make_unique(&mut reply, request.messages.iter().flat_map(|message| &message.content));
    Ok(Reply { replay: Default::default(), ..reply })
}
