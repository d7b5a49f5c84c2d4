//! Reads the part of a conversation that its rendering sends.

use super::{Entry, Prompt, Surroundings};
use crate::conversation::Conversation;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::replay::Replay;
use crate::model::window::Guess;
use crate::provider::caller::Caller;
use crate::provider::target::Target;
use crate::provider::wire::USUAL_TOKENS_PER_BYTE;
use crate::store::windows::{self, Shrunk};
use crate::substrate::brazen::dialogue::{EngineRequest, Item};

impl<'a> Prompt<'a> {
    /// `composed` gives the system prompt, the pinned files and the tools. The messages come from the agent's transcript.
    pub fn load(
        caller: Caller<'a>,
        agent: &'a Registration,
        surroundings: &'a dyn Surroundings,
        mut target: Target,
        composed: EngineRequest,
    ) -> Result<Self> {
        let (rendering, mut shrunk) = caller.db.read(|db| {
            let rendering = windows::rendering(db, agent.handle)?;
            windows::shrunk(db, agent.handle, &rendering).map(|shrunk| (rendering, shrunk))
        })?;
        let holds = |guess: &&Guess| guess.origin == target.origin() && guess.instead_of == target.known_window();
        target.guessed_tokens = rendering.guess.as_ref().filter(holds).map(|guess| guess.tokens);
        let transcript = Conversation::required(caller.paths, agent)?.transcript()?;
        let listed = transcript.entries();
        let mut kept = Vec::new();
        let mut entries = Vec::new();
        for stored in listed {
            let list = match stored.number {
                number if number >= rendering.first_entry => &mut entries,
                number if rendering.kept_messages.contains(&number) => &mut kept,
                _ => continue,
            };
            let shrunk = shrunk.remove(&stored.number);
            let whole = shrunk.as_ref().map(|shrunk| shrunk.blob);
            let item = match shrunk {
                Some(Shrunk { text, call: Some((call, is_error)), .. }) => Some(Item::Result { call, text, is_error }),
                shrunk => transcript.item(stored)?.map(|item| as_sent(item, shrunk, &target.origin())),
            };
            list.extend(item.map(|item| Entry { number: stored.number, item, whole }));
        }

        let mut prompt = Self {
            caller,
            agent,
            surroundings,
            target,
            composed,
            rendering,
            kept,
            entries,
            last_entry: listed.last().map_or(0, |entry| entry.number),
            tokens_per_byte: agent.fill.map_or(USUAL_TOKENS_PER_BYTE, |fill| fill.tokens_per_byte),
        };
        if prompt.rendering.surroundings.is_none() {
            prompt.rendering.surroundings = Some(surroundings.place()?);
            prompt.save()?;
        }
        Ok(prompt)
    }
}

/// An item as it is sent to the model `origin`: shrunk if it has been, and without another model's replay.
fn as_sent(item: Item, shrunk: Option<Shrunk>, origin: &str) -> Item {
    match item {
        Item::Message { text, is_users } => Item::Message { text: shrunk.map_or(text, |shrunk| shrunk.text), is_users },
        result @ Item::Result { .. } => result,
        Item::Reply { blocks, replay } => {
            Item::Reply { blocks, replay: replay.filter(|replay: &Replay| replay.origin == origin) }
        }
    }
}
