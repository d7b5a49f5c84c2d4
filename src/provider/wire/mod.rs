//! yog's seam between brazen and HTTP. It amends each request to what the server needs, and reads each stream for
//! what brazen would lose. There is one file for each protocol.

mod anthropic;
mod chat;
mod gemini;
mod ollama;
mod responses;
mod stream;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brazen::{
    CanonicalError, CanonicalRequest, Content, ErrorKind, Message, Role, ServiceTier, Tool, Transport,
    TransportResponse, WireRequest,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::stream::{Extras, MOST_BYTES, MOST_ERROR_BYTES, complaint};
use super::target::Target;
use super::transport;
use crate::model::error::Result;
use crate::model::failure::Field;
use crate::model::provider::Protocol;
use crate::model::replay::{Item, Replay};
use crate::model::spend::CacheLife;

/// The tokens per byte of English and code, which yog assumes until a provider has counted.
pub const USUAL_TOKENS_PER_BYTE: f64 = 0.28;
/// The longest `prompt_cache_key` that OpenAI takes.
const CACHE_KEY_BYTES: usize = 64;

/// A prompt in no provider's form yet.
#[derive(Default)]
pub struct Request {
    pub system: String,
    pub tools: Vec<Tool>,
    pub messages: Vec<Message>,
    /// One replay for each assistant message. It is empty for a message that has nothing to replay.
    pub replays: Vec<Replay>,
    pub cache_key: Option<String>,
    pub service_tier: Option<ServiceTier>,
    /// The conversation's last entry.
    pub last_entry: u32,
    /// The size of the whole request, with each image as the text that would cost as much.
    pub bytes: usize,
    pub tokens_per_byte: f64,
    pub images: usize,
    /// A digest of the whole request, to which the reply's reasoning is bound.
    pub digest: String,
}

impl Request {
    pub fn question(instructions: &str, question: &str) -> Self {
        Self {
            system: instructions.into(),
            messages: vec![Message { role: Role::User, content: vec![Content::Text(question.into())] }],
            bytes: instructions.len() + question.len(),
            tokens_per_byte: USUAL_TOKENS_PER_BYTE,
            ..Self::default()
        }
    }

    /// Estimates the request's tokens.
    pub fn tokens(&self) -> u64 {
        self.tokens_of(self.bytes)
    }

    pub fn tokens_of(&self, bytes: usize) -> u64 {
        (bytes as f64 * self.tokens_per_byte).ceil() as u64
    }
}

/// brazen's transport for one attempt.
pub struct Wire<'a> {
    target: &'a Target,
    request: &'a Request,
    cache: CacheLife,
    sending: &'a (dyn Fn(&[u8]) -> Result<()> + Sync),
    extras: Arc<Mutex<Extras>>,
}

impl<'a> Wire<'a> {
    /// `sending` is called with the body before it is sent.
    pub fn new(
        target: &'a Target,
        request: &'a Request,
        cache: CacheLife,
        sending: &'a (dyn Fn(&[u8]) -> Result<()> + Sync),
    ) -> Self {
        Self { target, request, cache, sending, extras: Arc::default() }
    }

    /// What brazen is to encode. Reasoning and effort are put in afterwards, since brazen knows only some forms of each.
    pub fn for_brazen(&self) -> CanonicalRequest {
        let Self { target, request, .. } = self;
        let takes_key = target.dialect.cache_key || target.protocol() == Protocol::OpenaiResponses;
        let short = |key: &String| {
            if key.len() <= CACHE_KEY_BYTES { key.clone() } else { format!("{:x}", Sha256::digest(key)) }
        };
        CanonicalRequest {
            model: target.model.clone(),
            system: Some(vec![Content::Text(request.system.clone())]),
            messages: request.messages.clone(),
            tools: request.tools.clone(),
            max_tokens: Some(self.output_tokens()),
            cache_key: request.cache_key.as_ref().filter(|_| takes_key).map(short),
            service_tier: request.service_tier,
            ..CanonicalRequest::default()
        }
    }

    pub fn extras(&self) -> Extras {
        std::mem::take(&mut self.extras.lock().expect("nothing panics under it"))
    }

    fn output_tokens(&self) -> u32 {
        self.target.output_tokens_after(self.request.tokens())
    }

    fn refuses(&self, field: Field) -> bool {
        self.target.learned.refused_fields.contains(&field)
    }

    fn amend(&self, body: &[u8]) -> serde_json::Result<Vec<u8>> {
        let mut body: Value = serde_json::from_slice(body)?;
        match self.target.protocol() {
            Protocol::AnthropicMessages => anthropic::amend(self, &mut body),
            Protocol::OpenaiChat => chat::amend(self, &mut body),
            Protocol::OpenaiResponses => responses::amend(self, &mut body),
            Protocol::GoogleGenerativeAi => gemini::amend(self, &mut body),
            Protocol::OllamaChat => ollama::amend(self, &mut body),
        }
        for field in &self.target.learned.refused_fields {
            remove(&mut body, field.as_str());
        }
        serde_json::to_vec(&body)
    }

    /// The messages of `role` in a body's list, each with its replay.
    fn replies<'b>(
        &'b self,
        messages: &'b mut Value,
        role: &'b str,
    ) -> impl Iterator<Item = (&'b mut Value, &'b Replay)> {
        items(messages).filter(move |message| message["role"] == role).zip(&self.request.replays)
    }
}

impl Transport for Wire<'_> {
    fn send(&self, mut wire: WireRequest) -> Result<TransportResponse, CanonicalError> {
        let unsent = |cause: String| transport::failure(ErrorKind::Config, cause);
        wire.body = self.amend(&wire.body).map_err(|cause| unsent(cause.to_string()))?;
        (self.sending)(&wire.body).map_err(|cause| unsent(cause.message))?;
        let response = transport::request(wire).map_err(transport::unanswered)?;
        let milliseconds = transport::header(&response, "retry-after-ms").and_then(|text| text.trim().parse().ok());
        self.extras.lock().expect("nothing panics under it").retry_after =
            milliseconds.and_then(|milliseconds: f64| Duration::try_from_secs_f64(milliseconds / 1000.0).ok());
        let reader: Box<dyn stream::Reader> = match self.target.protocol() {
            Protocol::AnthropicMessages => Box::<anthropic::Reader>::default(),
            Protocol::OpenaiChat => Box::<chat::Reader>::default(),
            Protocol::OpenaiResponses => Box::<responses::Reader>::default(),
            Protocol::GoogleGenerativeAi => Box::new(gemini::Reader),
            Protocol::OllamaChat => Box::new(ollama::Reader),
        };
        Ok(stream::tap(response, reader, self.extras.clone()))
    }
}

/// The members of a list. Anything else has none.
fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}

fn remove(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

/// Adds text to a string, or makes one.
fn append(text: &mut Value, more: &str) {
    match text {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// A reply's blocks as its provider wrote them, around the calls that brazen encoded. Returns `None` if the two
/// disagree.
fn replayed_blocks(replay: &Replay, calls: Vec<Value>) -> Option<Vec<Value>> {
    if replay.items.is_empty() || replay.calls().count() != calls.len() {
        return None;
    }
    let mut calls = calls.into_iter();
    let block = |item: &Item| match item {
        Item::Reasoning(block) | Item::Text(block) => Some(block.clone()),
        Item::Call(own) => {
            let mut call = calls.next()?;
            call.as_object_mut()?.extend(own.fields.clone());
            Some(call)
        }
    };
    replay.items.iter().map(block).collect()
}
