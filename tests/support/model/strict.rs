//! What the real servers refuse, in about their words. The sources are their SDKs, their docs and public bug reports.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::request::list;
use super::{Maker, Protocol, Request};

pub struct Refusal {
    pub status: u16,
    pub message: String,
}

type Checked = Result<(), Refusal>;

fn require(holds: bool, message: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(Refusal { status: 400, message: message.into() }) }
}

/// Stands for a provider's signature: only the server can make the one that goes with `signed`.
pub fn signature(signed: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    signed.hash(&mut hasher);
    // It is base64, as Gemini's types require.
    format!("{:016x}", hasher.finish())
}

pub fn check(request: &Request) -> Checked {
    match request.protocol {
        Protocol::Anthropic => anthropic(request)?,
        Protocol::OpenAi => chat(request)?,
        Protocol::Responses => responses(request)?,
        Protocol::Gemini => gemini(request)?,
        Protocol::Ollama => only_fields(&request.body, "model messages tools options think stream truncate shift")?,
    }
    images(request)?;
    window(request)
}

fn only_fields(object: &Value, known: &str) -> Checked {
    let mut keys = object.as_object().into_iter().flat_map(|object| object.keys());
    keys.try_for_each(|key| require(known.split(' ').any(|own| own == key), format!("property '{key}' is unsupported")))
}

fn images(request: &Request) -> Checked {
    if request.server.is_blind && !request.images.is_empty() {
        return match request.server.maker {
            Maker::LlamaCpp => Err(Refusal { status: 500, message: "image input is not supported".into() }),
            _ => require(false, "unknown variant `image_url`, expected `text`"),
        };
    }
    for image in &request.images {
        require(image.len() <= 5 << 20, "image exceeds 5 MB maximum")?;
        let decoded = image::load_from_memory(image);
        require(decoded.is_ok_and(|image| image.width().max(image.height()) <= 8000), "Could not process image")?;
    }
    Ok(())
}

fn window(request: &Request) -> Checked {
    let (Some(window), tokens) = (request.window(), request.tokens()) else { return Ok(()) };
    let wanted = tokens + request.body["max_tokens"].as_u64().unwrap_or(0);
    let (fits, message) = match (request.protocol, request.server.maker) {
        (_, Maker::Vllm) => (
            wanted <= window,
            format!("This model's maximum context length is {window} tokens. You requested {wanted}"),
        ),
        (_, Maker::LlamaCpp) => {
            (tokens < window, format!("request ({tokens} tokens) exceeds the available context size ({window} tokens)"))
        }
        (Protocol::Anthropic, _) => {
            (tokens <= window, format!("prompt is too long: {tokens} tokens > {window} maximum"))
        }
        (Protocol::Gemini, _) => (
            tokens <= window,
            format!("The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."),
        ),
        _ => (tokens <= window, "Your input exceeds the context window of this model.".into()),
    };
    require(fits, message)
}

/// Whether a model is one of those that think by a level, and bind their thinking to the prompt.
pub fn is_new_claude(model: &Value) -> bool {
    model.as_str().is_some_and(|model| model.starts_with("claude-") && !model.contains("-4"))
}

/// For each message, what a thinking block in it is bound to. The last is for the reply.
pub fn bindings(body: &Value) -> Vec<String> {
    let unmarked = |blocks: &Value| {
        let mut blocks = blocks.clone();
        blocks
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(|block| drop(block.as_object_mut().unwrap().remove("cache_control")));
        blocks.to_string()
    };
    if !is_new_claude(&body["model"]) {
        return vec![String::new(); list(&body["messages"]).len() + 1];
    }
    let mut all = vec![signature((unmarked(&body["system"]), body["tools"].to_string()))];
    for message in list(&body["messages"]) {
        all.push(signature((all.last(), unmarked(&message["content"]))));
    }
    all
}

fn anthropic(request: &Request) -> Checked {
    let body = &request.body;
    // The betas that Claude Code asks for bring further fields, and messages with the role `system`.
    let has_betas = request.headers.get("anthropic-beta").is_some_and(|betas| betas.contains("claude-code"));
    let known =
        "model max_tokens system messages tools tool_choice stream thinking output_config service_tier metadata";
    only_fields(body, &format!("{known} {}", if has_betas { "context_management safeguards" } else { "" }))?;
    require(request.headers.contains_key("anthropic-version"), "anthropic-version: header is required")?;
    match body["thinking"]["type"].as_str() {
        Some("enabled") => {
            require(!is_new_claude(&body["model"]), "\"thinking.type.enabled\" is not supported for this model")?;
            let budget = body["thinking"]["budget_tokens"].as_u64();
            require(budget >= Some(1024) && budget < body["max_tokens"].as_u64(), "budget_tokens: out of range")?;
        }
        Some(_) => require(is_new_claude(&body["model"]), "adaptive thinking is not supported on this model")?,
        None => {}
    }
    require(request.everything().matches(r#""cache_control":{"#).count() <= 4, "at most 4 blocks with cache_control")?;

    let (messages, bindings) = (list(&body["messages"]), bindings(body));
    require(messages[0]["role"] == "user", "the first message must use the user role")?;
    let is_spoken = |message: &&Value| !has_betas || message["role"] != "system";
    let last = messages.iter().rfind(is_spoken).unwrap();
    require(last["role"] == "user", "This model does not support assistant message prefill")?;
    let (mut ids, mut open) = (Vec::new(), Vec::new());
    for (at, message) in messages.iter().enumerate().filter(|(_, message)| is_spoken(message)) {
        let blocks = list(&message["content"]);
        let has_text = message["content"].as_str().is_some_and(|text| !text.trim().is_empty());
        require(has_text || !blocks.is_empty(), format!("messages.{at}: all messages must have non-empty content"))?;
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        let answered: Vec<&Value> = results.map(|block| &block["tool_use_id"]).collect();
        require(
            answered == std::mem::take(&mut open),
            format!("messages.{at}: tool_use ids and tool_result blocks differ"),
        )?;
        for block in blocks.iter().chain(blocks.iter().flat_map(|block| list(&block["content"]))) {
            match block["type"].as_str().unwrap_or_default() {
                "text" => require(block["text"].as_str().is_some_and(|text| !text.trim().is_empty()), "text is blank")?,
                "thinking" => require(
                    block["signature"] == signature((&bindings[at], block["thinking"].as_str())),
                    format!("messages.{at}.content.0: Invalid `signature` in `thinking` block"),
                )?,
                "tool_use" => {
                    let id = block["id"].as_str().unwrap_or_default();
                    let is_plain = !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                    require(is_plain && !ids.contains(&id), "tool_use ids must be unique, and match ^[a-zA-Z0-9_-]+$")?;
                    ids.push(id);
                    open.push(&block["id"]);
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn openai_schema(schema: &Value) -> Checked {
    require(schema["properties"].is_object(), "Invalid schema for function: object schema missing properties")
}

fn cache_key(body: &Value) -> Checked {
    require(body["prompt_cache_key"].as_str().is_none_or(|key| key.len() <= 64), "Invalid 'prompt_cache_key': too long")
}

fn chat(request: &Request) -> Checked {
    let (body, maker) = (&request.body, request.server.maker);
    let own = match maker {
        Maker::OpenAi => {
            let advice = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
            require(body.get("max_tokens").is_none(), advice)?;
            "max_completion_tokens prompt_cache_key reasoning_effort"
        }
        Maker::OpenRouter => "max_tokens max_completion_tokens reasoning cache_control",
        _ => "max_tokens reasoning_effort",
    };
    only_fields(body, &format!("model messages tools tool_choice stream stream_options service_tier {own}"))?;
    cache_key(body)?;
    list(&body["tools"]).iter().try_for_each(|tool| openai_schema(&tool["function"]["parameters"]))?;

    let (mut open, mut last_role) = (Vec::new(), "");
    for message in list(&body["messages"]) {
        let role = message["role"].as_str().unwrap_or_default();
        if role == "tool" {
            require(message["content"].is_string(), "Image URLs are only allowed for messages with role 'user'")?;
            require(!open.is_empty() && open.remove(0) == &message["tool_call_id"], "a tool message answers no call")?;
        } else {
            require(open.is_empty(), "An assistant message with 'tool_calls' must be followed by tool messages")?;
        }
        require(
            maker != Maker::Mistral || (last_role, role) != ("tool", "user"),
            "Unexpected role 'user' after role 'tool'",
        )?;
        last_role = role;
        if role == "assistant" {
            chat_reply(message, maker)?;
            open.extend(list(&message["tool_calls"]).iter().map(|call| &call["id"]));
        }
    }
    require(open.is_empty() && last_role != "assistant", "the last message must be the user's or a tool's")
}

fn chat_reply(message: &Value, maker: Maker) -> Checked {
    let calls = list(&message["tool_calls"]);
    let has_text = message["content"].as_str().is_some_and(|text| !text.trim().is_empty());
    require(has_text || !calls.is_empty(), "an assistant message must have content or tool_calls")?;
    require(maker != Maker::DeepSeek || message["reasoning_content"].is_string(), "The reasoning must be passed back")?;
    for block in list(&message["reasoning_details"]) {
        require(block["signature"] == signature(block["text"].as_str()), "Invalid `signature` in `thinking` block")?;
    }
    for id in calls.iter().map(|call| call["id"].as_str().unwrap_or_default()) {
        require(maker != Maker::OpenAi || id.len() <= 40, "Invalid 'tool_calls[0].id': string too long")?;
        let is_short = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        require(maker != Maker::Mistral || is_short, "Tool call id must be a-z, A-Z, 0-9, with a length of 9")?;
    }
    match calls.first().filter(|_| maker == Maker::Gemini) {
        Some(call) => {
            thought_signature(&call["extra_content"]["google"]["thought_signature"], &call["function"]["name"])
        }
        None => Ok(()),
    }
}

fn thought_signature(given: &Value, name: &Value) -> Checked {
    require(given.is_string(), "Function call is missing a thought_signature in functionCall parts")?;
    require(
        *given == signature(name.as_str()) || given == "skip_thought_signature_validator",
        "Corrupted thought signature",
    )
}

fn responses(request: &Request) -> Checked {
    let body = &request.body;
    let known =
        "model instructions input tools max_output_tokens reasoning include store stream prompt_cache_key service_tier";
    only_fields(body, &format!("{known} tool_choice parallel_tool_calls text client_metadata"))?;
    cache_key(body)?;
    let mut functions = list(&body["tools"]).iter().filter(|tool| tool["type"] == "function");
    functions.try_for_each(|tool| openai_schema(&tool["parameters"]))?;
    let (items, mut open) = (list(&body["input"]), Vec::new());
    for (at, item) in items.iter().enumerate() {
        match item["type"].as_str().unwrap_or_default() {
            "reasoning" => {
                let is_followed = items.get(at + 1).is_some_and(|next| next["role"] != "user");
                require(
                    is_followed,
                    "Item 'rs_1' of type 'reasoning' was provided without its required following item",
                )?;
                require(item["encrypted_content"] == signature(item["id"].as_str()), "invalid_encrypted_content")?;
            }
            "function_call" | "custom_tool_call" => open.push(&item["call_id"]),
            "function_call_output" | "custom_tool_call_output" => {
                let is_content = |part: &Value| part["type"] == "input_text" || part["type"] == "input_image";
                let is_list = item["output"].as_array().is_some_and(|parts| parts.iter().all(is_content));
                require(item["output"].is_string() || is_list, "Invalid type for 'output'")?;
                require(
                    !open.is_empty() && open.remove(0) == &item["call_id"],
                    "No tool call found for function call output",
                )?;
            }
            _ => require(item["role"] == "assistant" || open.is_empty(), "No tool output found for function call")?,
        }
    }
    require(open.is_empty(), "No tool output found for function call")
}

fn gemini_schema(schema: &Value) -> Checked {
    only_fields(schema, "type description properties required items enum nullable format minimum maximum maxItems")?;
    require(schema["type"].is_string(), "Proto field is not repeating, cannot start list")?;
    require(schema["type"] != "object" || schema["properties"] != json!({}), "properties: should be non-empty")?;
    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    properties.chain(schema.get("items")).try_for_each(gemini_schema)
}

fn gemini(request: &Request) -> Checked {
    let body = &request.body;
    only_fields(body, "systemInstruction contents tools generationConfig")?;
    let declarations = list(&body["tools"][0]["functionDeclarations"]).iter();
    let mut restricted = declarations.filter(|tool| !tool["parametersJsonSchema"].is_object());
    restricted.try_for_each(|tool| gemini_schema(&tool["parameters"]))?;
    let mut open = Vec::new();
    for content in list(&body["contents"]) {
        let parts = list(&content["parts"]);
        require(!parts.is_empty(), "contents.parts must not be empty")?;
        let named = |key: &str| {
            Vec::from_iter(parts.iter().filter_map(|part| part.get(key)).map(|own| (&own["name"], &own["id"])))
        };
        require(named("functionResponse") == open, "the function responses must match the function calls")?;
        open = named("functionCall");
        if let Some(call) = parts.iter().find(|part| part["functionCall"].is_object()) {
            thought_signature(&call["thoughtSignature"], &call["functionCall"]["name"])?;
        }
    }
    require(open.is_empty(), "a function call has no response")
}
