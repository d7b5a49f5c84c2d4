//! Asks a server how large a model's window is, and whether the model sees images.

use std::io::Read;

use brazen::{Timeouts, WireRequest};
use serde_json::{Value, json};

use super::target::OLLAMA_TOKENS;
use super::transport;
use crate::model::provider::Protocol;
use crate::substrate::brazen::{ANTHROPIC_VERSION, Endpoint};

const WAIT_SECONDS: u64 = 5;
/// The most of a response that is read. OpenRouter's list of models is the longest, at about a megabyte.
const MOST_BYTES: u64 = 16 << 20;
/// The keys under which vLLM, OpenRouter, Groq, Mistral, Anthropic and Gemini have the window in a model's entry.
const WINDOW_KEYS: [&str; 6] =
    ["max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens", "inputTokenLimit"];

#[derive(Default)]
pub struct Answer {
    pub window: Option<u32>,
    pub sees_images: Option<bool>,
}

/// Returns `None` if the server cannot say yet, and should be asked again.
pub fn ask(endpoint: &Endpoint, model: &str) -> Option<Answer> {
    let url = endpoint.provider.url.as_str();
    let root = url.trim_end_matches("/v1");
    let get = |url: String| fetch(endpoint, WireRequest::get(url));
    let list = match endpoint.provider.protocol {
        Protocol::OllamaChat => {
            let body = json!({ "model": model }).to_string().into_bytes();
            return fetch(endpoint, WireRequest::new(format!("{url}/api/show"), body)).map(|shown| of_ollama(&shown));
        }
        Protocol::GoogleGenerativeAi => return get(format!("{url}/v1beta/models/{model}")).map(|own| of_entry(&own)),
        Protocol::AnthropicMessages => get(format!("{url}/v1/models"))?,
        Protocol::OpenaiChat | Protocol::OpenaiResponses => get(format!("{url}/models"))?,
    };
    let entries = list["data"].as_array().map_or(&[][..], Vec::as_slice);
    let is_named = |name: &Value| name == model || *name == format!("{model}:latest");
    // llama.cpp serves its one model under any name.
    let only = entries.first().filter(|entry| entries.len() == 1 && entry["owned_by"] == "llamacpp");
    let Some(entry) = entries.iter().find(|entry| is_named(&entry["id"])).or(only) else {
        return Some(Answer::default());
    };
    match entry["owned_by"].as_str() {
        Some("llamacpp") => {
            let properties = get(format!("{root}/props"))?;
            let window = tokens(&properties["default_generation_settings"]["n_ctx"]);
            Some(Answer { window, sees_images: properties["modalities"]["vision"].as_bool() })
        }
        // This is Ollama's compatible endpoint. It names the window only of a model that it has loaded.
        Some("library") => {
            let loaded = get(format!("{root}/api/ps"))?;
            let own = loaded["models"].as_array()?.iter().find(|entry| is_named(&entry["model"]))?;
            Some(of_entry(own))
        }
        _ => Some(of_entry(entry)),
    }
}

fn of_entry(entry: &Value) -> Answer {
    let modalities = entry["architecture"]["input_modalities"].as_array();
    Answer {
        window: WINDOW_KEYS.iter().find_map(|key| tokens(&entry[key])),
        sees_images: modalities.map(|all| all.contains(&"image".into())).or(entry["capabilities"]["vision"].as_bool()),
    }
}

fn of_ollama(shown: &Value) -> Answer {
    let mut facts = shown["model_info"].as_object().into_iter().flatten();
    let trained = facts.find(|(key, _)| key.ends_with(".context_length")).and_then(|(_, length)| tokens(length));
    Answer {
        window: trained.map(|trained| trained.min(OLLAMA_TOKENS)),
        sees_images: shown["capabilities"].as_array().map(|all| all.contains(&"vision".into())),
    }
}

fn tokens(number: &Value) -> Option<u32> {
    number.as_u64()?.try_into().ok().filter(|tokens| *tokens > 0)
}

/// Fetches JSON from a server. Returns null if the server has no such thing, and `None` if it is not ready to say.
fn fetch(endpoint: &Endpoint, mut request: WireRequest) -> Option<Value> {
    request.headers.extend(endpoint.key_header());
    if endpoint.provider.protocol == Protocol::AnthropicMessages {
        let (name, version) = ANTHROPIC_VERSION;
        request.set_header(name, version);
    }
    request.timeouts = Timeouts { connect: Some(WAIT_SECONDS), response: Some(WAIT_SECONDS), idle: None };
    let response = match transport::request(request) {
        // A timeout counts as an answer, since asking a slow server again would delay every call.
        Err(slow) if slow.is_timeout() => return Some(Value::Null),
        response => response.ok().filter(|response| response.status() != 503)?,
    };
    Some(serde_json::from_reader(std::io::BufReader::new(response.take(MOST_BYTES))).unwrap_or_default())
}
