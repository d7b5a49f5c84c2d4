//! Turns the entries that are sent into messages that every provider accepts.

use std::collections::HashMap;
use std::io::Read;

use base64::Engine;
use brazen::{Content, ImageSource, Message, Role, Tool};
use sha2::{Digest, Sha256};

use super::{Entry, Prompt, fit, ids};
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::image;
use crate::model::job::{AWAIT_JOBS, MISSING_TOOL};
use crate::model::provider::Protocol;
use crate::model::replay::{Replay, text_bytes};
use crate::model::text::{head, size};
use crate::provider::wire::{Request, USUAL_TOKENS_PER_BYTE};
use crate::store::blobs;
use crate::substrate::brazen::dialogue::Item;

/// What the wrapping of a block costs, as bytes of text.
pub const BLOCK_BYTES: usize = 40;
/// What an image costs, as bytes of text.
pub const IMAGE_BYTES: usize = 6000;
/// The most images that are shown of one message, or of one step's results.
pub const MOST_IMAGES_AT_ONCE: usize = 8;
/// How many of the images that the user attached stay when older ones are no longer shown.
const KEPT_IMAGES: usize = 4;

pub fn system(goal: &str, role: &str, place: &str) -> String {
    format!("<goal>\n{goal}\n</goal>\n\n{}\n\n{place}", role.trim_end()).trim_end().to_owned()
}

/// A request as it grows.
struct Draft<'a> {
    prompt: &'a Prompt<'a>,
    request: Request,
    /// The digest of all that is in the request so far.
    digest: Sha256,
    /// The images of results that cannot hold them. They follow as a user's message.
    late_images: Vec<Content>,
    /// How many more images may be shown before the model's next reply.
    images_left: usize,
}

impl Prompt<'_> {
    /// The request with these of the entries since the summary, and then `instruction` if there is one.
    pub(super) fn render(&self, entries: &[Entry], instruction: Option<&str>) -> Result<Request> {
        let mut draft = self.head();
        // An old image of the user's is still shown if it is one of their latest.
        let is_old = |entry: &&Entry| entry.number < self.rendering.lean_before;
        let old_of_user = self.kept.iter().chain(&self.entries).filter(is_old).filter(|entry| entry.is_users());
        let attached: Vec<Handle> = old_of_user.flat_map(|entry| image::named_in(entry.text())).collect();
        let still_shown = &attached[attached.len().saturating_sub(KEPT_IMAGES)..];

        for entry in &self.kept {
            draft.message(entry, still_shown)?;
        }
        if let Some(summary) = &self.rendering.summary {
            draft.push(Role::User, Content::Text(summary.clone()));
        }
        for (at, entry) in entries.iter().enumerate() {
            match &entry.item {
                Item::Message { .. } => draft.message(entry, still_shown)?,
                Item::Reply { blocks, replay } => draft.step(entry, blocks, replay.as_ref(), &entries[at + 1..])?,
                // A result is added with its call. Every provider refuses one that has no call.
                Item::Result { .. } => {}
            }
        }
        match instruction {
            Some(text) => draft.push(Role::User, Content::Text(text.into())),
            None => draft.ensure_message_to_answer(),
        }
        Ok(Request { digest: short(draft.digest), ..draft.request })
    }

    /// The bytes of what is sent whatever the conversation holds.
    pub(super) fn head_bytes(&self) -> usize {
        self.head().request.bytes
    }

    /// Begins a request with the tools, the system prompt and the pinned files.
    fn head(&self) -> Draft<'_> {
        let composed = &self.composed;
        let window = self.target.window();
        let goal = start_of(&composed.goal, window.tokens as usize / 4, "the first message has it");
        let mut place = self.rendering.surroundings.clone().unwrap_or_default();
        if window.is_small() {
            let tokens = window.tokens;
            let output = size(window.result_bytes());
            let page = size(window.page_bytes());
            place += &format!(
                "\n- Window: only {tokens} tokens. You see {output} of a command's output and {page} of a file at once. \
                 Search first, and read only the lines that you need."
            );
        }
        let request = Request {
            system: system(&goal, &composed.role, &place),
            tools: composed.offered_tools.clone(),
            cache_key: composed.cache_key.clone(),
            service_tier: composed.service_tier,
            last_entry: self.last_entry,
            tokens_per_byte: self.tokens_per_byte,
            ..Request::default()
        };
        let mut draft = Draft {
            prompt: self,
            digest: Sha256::new_with_prefix(&request.system),
            request,
            late_images: Vec::new(),
            images_left: MOST_IMAGES_AT_ONCE,
        };
        draft.request.bytes = draft.request.system.len();
        for tool in &draft.request.tools {
            if let Tool::Custom { name, description, input_schema, .. } = tool {
                let text = format!("{name} {} {input_schema}", description.as_deref().unwrap_or_default());
                draft.request.bytes += text.len() + BLOCK_BYTES;
                draft.digest.update(text);
            }
        }
        // The pins' share goes by the usual density, since any change to them would cost the whole cache.
        let left = self.target.most_prompt_bytes(USUAL_TOKENS_PER_BYTE).saturating_sub(draft.request.bytes);
        let share = fit::fair_share(composed.pins.iter().map(String::len), left / 3);
        for pin in &composed.pins {
            draft.push(Role::User, Content::Text(start_of(pin, share.max(600), "read the file for it")));
        }
        draft
    }
}

/// A text, or its start and a line that says where the rest is.
fn start_of(text: &str, bytes: usize, advice: &str) -> String {
    let start = head(text, bytes);
    match text.len() - start.len() {
        0 => text.to_owned(),
        rest => format!("{start}\n[… {} more does not fit your window; {advice}]", size(rest as u64)),
    }
}

fn short(digest: Sha256) -> String {
    format!("{:.16x}", digest.finalize())
}

impl Draft<'_> {
    fn push(&mut self, role: Role, block: Content) {
        self.count(&block);
        let messages = &mut self.request.messages;
        let last = messages.last().map(|last| last.role);
        if (last, role) == (Some(Role::Tool), Role::User) && self.prompt.target.dialect.reply_after_results {
            messages.push(Message { role: Role::Assistant, content: vec![Content::Text("…".into())] });
            self.request.replays.push(Replay::default());
        }
        match messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.push(block),
            None => messages.push(Message { role, content: vec![block] }),
        }
    }

    /// Adds a user's message if the model would otherwise open the conversation, or follow its own reply.
    fn ensure_message_to_answer(&mut self) {
        if self.request.messages.last().is_none_or(|last| last.role == Role::Assistant) {
            self.push(Role::User, Content::Text("[Go on.]".into()));
        }
    }

    fn count(&mut self, block: &Content) {
        self.request.bytes += BLOCK_BYTES;
        match block {
            Content::Text(text) => {
                self.request.bytes += text.len();
                self.digest.update(text);
            }
            Content::ToolUse { id, name, input, .. } => {
                self.request.bytes += name.len() + text_bytes(input);
                self.digest.update(id);
            }
            Content::ToolResult { content, .. } => {
                for block in content {
                    self.count(block);
                }
            }
            _ => {
                self.request.bytes += IMAGE_BYTES;
                self.request.images += 1;
                self.digest.update("image");
            }
        }
    }

    fn message(&mut self, entry: &Entry, still_shown: &[Handle]) -> Result<()> {
        let (text, images) = self.with_images(entry, still_shown)?;
        for block in [text].into_iter().chain(images) {
            self.push(Role::User, block);
        }
        Ok(())
    }

    /// Adds a reply, and the results of its calls from among the entries that follow it.
    fn step(&mut self, entry: &Entry, blocks: &[Content], replay: Option<&Replay>, later: &[Entry]) -> Result<()> {
        let calls = Vec::from_iter(blocks.iter().filter_map(|block| match block {
            // It is yog that calls `AWAIT_JOBS`, so the model is not sent that call.
            Content::ToolUse { id, name, input, .. } if name != AWAIT_JOBS => Some((id, name, input)),
            _ => None,
        }));
        let texts =
            blocks.iter().filter_map(|block| if let Content::Text(text) = block { Some(&**text) } else { None });
        let text = Vec::from_iter(texts.filter(|text| !text.trim().is_empty())).join("\n\n");
        // Providers refuse a reply that has neither text nor calls.
        if text.is_empty() && calls.is_empty() {
            return Ok(());
        }
        self.ensure_message_to_answer();
        let replay = self.replay_of(entry, replay);
        let mut ids = Vec::new();
        if !text.is_empty() {
            self.push(Role::Assistant, Content::Text(text));
        }
        for (at, (id, name, input)) in calls.into_iter().enumerate() {
            let providers = replay.calls().nth(at).and_then(|call| call.id.clone());
            let sent =
                providers.unwrap_or_else(|| ids::for_other_provider(id, self.prompt.target.dialect.short_call_ids));
            // The model is sent the call as it made it.
            let (name, input) = match input["tool"].as_str().filter(|_| name == MISSING_TOOL) {
                Some(own) => (own.to_owned(), input["input"].clone()),
                None => (name.clone(), input.clone()),
            };
            let call = Content::ToolUse { id: sent.clone(), name, input, signature: None };
            self.push(Role::Assistant, call);
            ids.push((id.as_str(), sent));
        }
        self.request.replays.push(replay);
        self.images_left = MOST_IMAGES_AT_ONCE;
        self.results(ids, later)
    }

    /// What goes back to the provider of a reply that is about to be added.
    fn replay_of(&mut self, entry: &Entry, stored: Option<&Replay>) -> Replay {
        let mut replay = stored.cloned().unwrap_or_default();
        let is_bound = self.prompt.target.family.is_some_and(|family| family.binds_reasoning());
        if entry.number < self.prompt.rendering.lean_before || (is_bound && replay.prompt != short(self.digest.clone()))
        {
            replay.drop_reasoning();
        }
        self.request.bytes += replay.reasoning_bytes();
        self.digest.update(replay.reasoning_bytes().to_le_bytes());
        replay
    }

    /// Adds the results of a reply's calls. `ids` has each call's id in the conversation, and the one that is sent.
    fn results(&mut self, ids: Vec<(&str, String)>, later: &[Entry]) -> Result<()> {
        let mut results = HashMap::new();
        for entry in later.iter().take_while(|entry| !matches!(entry.item, Item::Reply { .. })) {
            if let Item::Result { call, is_error, .. } = &entry.item {
                results.insert(call.as_str(), (entry, *is_error));
            }
        }
        for (id, tool_use_id) in ids {
            let (text, mut images, is_error) = match results.get(id) {
                Some((entry, is_error)) => {
                    let (text, images) = self.with_images(entry, &[])?;
                    (text, images, *is_error)
                }
                None => (Content::Text("This call has no result.".into()), Vec::new(), true),
            };
            if self.prompt.target.protocol() != Protocol::AnthropicMessages {
                self.late_images.append(&mut images);
            }
            let content = [text].into_iter().chain(images).collect();
            self.push(Role::Tool, Content::ToolResult { tool_use_id, content, is_error });
        }
        if !self.late_images.is_empty() {
            self.push(Role::User, Content::Text("[The images of the results above, in order:]".into()));
        }
        for image in std::mem::take(&mut self.late_images) {
            self.push(Role::User, image);
        }
        Ok(())
    }

    /// Returns an entry's text, with a line for each image that is not shown, and the images that are.
    fn with_images(&mut self, entry: &Entry, still_shown: &[Handle]) -> Result<(Content, Vec<Content>)> {
        let Prompt { caller, agent, target, rendering, .. } = self.prompt;
        let mut text = entry.text().to_owned();
        let mut images = Vec::new();
        for handle in image::named_in(entry.text()) {
            // Any output can look like a marker, so only the conversation's own blobs count.
            let Some(blob) = caller.db.read(|db| blobs::kept(db, agent.handle, handle))? else { continue };
            let is_old = entry.number < rendering.lean_before && !still_shown.contains(&handle);
            if !target.sees_images() {
                text += &format!("\n[You cannot see image {handle}: this model takes only text.]");
            } else if entry.number < rendering.no_images_before {
                text += &format!("\n[Image {handle} is not shown: the provider refused a request that had it.]");
            } else if is_old || self.images_left == 0 {
                text += &format!("\n[Image {handle} is not shown here; read_tool_output with that address shows it.]");
            } else {
                let mut bytes = Vec::new();
                blobs::open(caller.paths, &blob)?.read_to_end(&mut bytes).doing(format_args!("read image {handle}"))?;
                let Some(kind) = infer::get(&bytes).filter(|_| infer::is_image(&bytes)) else { continue };
                let media_type = kind.mime_type().into();
                let data = base64::prelude::BASE64_STANDARD.encode(bytes);
                images.push(Content::Image { source: ImageSource::Base64 { media_type, data } });
                self.images_left -= 1;
            }
        }
        Ok((Content::Text(text), images))
    }
}
