//! A model call as a program has made it.

use serde_json::Value;

use crate::model::limits::WORD_BYTES;
use crate::model::provider::Protocol;

/// The headers that carry a key, or that hold for one connection only.
const NOT_PASSED_ON: [&str; 11] = [
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "transfer-encoding",
    "x-api-key",
    "x-goog-api-key",
];

pub(super) fn is_passed_on(header: &str) -> bool {
    !NOT_PASSED_ON.iter().any(|own| header.eq_ignore_ascii_case(own))
}

/// What a call asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aim {
    Reply,
    /// It asks for the conversation's title, which yog has no use for.
    Title,
    /// It only counts tokens, which is free.
    Count,
}

pub struct ProgramCall {
    pub model: String,
    pub aim: Aim,
    /// The names of the tools that it offers the model.
    pub tools: Vec<String>,
    /// The path and the query, from the provider's base URL on.
    pub(super) path: String,
    pub(super) headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl ProgramCall {
    /// Returns `None` for anything but a model call of this protocol. The key is good for more than those, such as
    /// files and batches, which yog could not count.
    pub fn parse(protocol: Protocol, target: &str, mut headers: Vec<(String, String)>, body: Vec<u8>) -> Option<Self> {
        let json: Value = serde_json::from_slice(&body).ok()?;
        let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
        let named = json["model"].as_str();
        let (passed, model, is_count) = match (protocol, path) {
            (Protocol::AnthropicMessages, "/v1/messages") => (path, named?, false),
            (Protocol::AnthropicMessages, "/v1/messages/count_tokens") => (path, named?, true),
            (Protocol::OpenaiChat, "/v1/chat/completions") => ("/chat/completions", named?, false),
            // A call in the background would be answered, and paid for, after it had ended here.
            (Protocol::OpenaiResponses, "/v1/responses") if json["background"] != true => ("/responses", named?, false),
            (Protocol::GoogleGenerativeAi, _) => {
                let (model, method) = path.strip_prefix("/v1beta/models/")?.split_once(':')?;
                let is_plain = model.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
                if !is_plain || !["streamGenerateContent", "generateContent", "countTokens"].contains(&method) {
                    return None;
                }
                (path, model, method == "countTokens")
            }
            _ => return None,
        };
        if model.len() > WORD_BYTES {
            return None;
        }
        let aim = match is_count {
            true => Aim::Count,
            false if asks_for_title(&json) => Aim::Title,
            false => Aim::Reply,
        };
        let mut tools = Vec::new();
        gather_tools(&json["tools"], &mut tools);
        // Codex declares the tools of its newer models among the input.
        for item in json["input"].as_array().into_iter().flatten() {
            gather_tools(&item["tools"], &mut tools);
        }
        headers.retain(|(name, _)| is_passed_on(name));
        Some(Self { model: model.to_owned(), aim, tools, path: format!("{passed}{query}"), headers, body })
    }
}

fn asks_for_title(json: &Value) -> bool {
    let formats = [&json["text"]["format"], &json["output_config"]["format"]];
    let mut fields = formats.into_iter().filter_map(|format| format["schema"]["properties"].as_object());
    fields.any(|fields| fields.keys().eq(["title"]))
}

fn gather_tools(list: &Value, names: &mut Vec<String>) {
    for tool in list.as_array().into_iter().flatten() {
        // The tools of a namespace other than the plain one are an MCP server's, whatever they are called.
        if let Some(namespace) = tool["name"].as_str().filter(|name| tool["tools"].is_array() && *name != "functions") {
            let mut inner = Vec::new();
            gather_tools(&tool["tools"], &mut inner);
            names.extend(inner.iter().map(|name| format!("{namespace}.{name}")));
            continue;
        }
        gather_tools(&tool["tools"], names);
        gather_tools(&tool["functionDeclarations"], names);
        let name = [&tool["name"], &tool["function"]["name"], &tool["type"]].into_iter().find_map(Value::as_str);
        names.extend(name.map(str::to_owned));
        // Codex's `exec` runs JavaScript, and its description declares the tools that this can call.
        if name == Some("exec") {
            let declarations = tool["description"].as_str().unwrap_or_default().split("const tools: { ").skip(1);
            names.extend(declarations.filter_map(|rest| Some(rest.split_once('(')?.0.to_owned())));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(protocol: Protocol, target: &str, body: Value) -> Option<ProgramCall> {
        let headers = vec![("X-Api-Key".into(), "dummy".into()), ("anthropic-beta".into(), "b".into())];
        ProgramCall::parse(protocol, target, headers, body.to_string().into())
    }

    #[test]
    fn only_a_model_call_of_the_providers_protocol_is_passed_on() {
        let call = parse(Protocol::AnthropicMessages, "/v1/messages?beta=true", json!({"model": "m"})).unwrap();
        assert_eq!((call.path.as_str(), call.headers.len()), ("/v1/messages?beta=true", 1));
        for (protocol, target) in [
            (Protocol::AnthropicMessages, "/v1/messages/batches"),
            (Protocol::AnthropicMessages, "/v1/responses"),
            (Protocol::OpenaiResponses, "/v1/responses/../files"),
            (Protocol::GoogleGenerativeAi, "/v1beta/models/m:batchGenerateContent"),
            (Protocol::GoogleGenerativeAi, "/v1beta/models/../files/m:generateContent"),
        ] {
            assert!(parse(protocol, target, json!({"model": "m"})).is_none(), "{target}");
        }
    }

    #[test]
    fn a_tool_is_found_wherever_a_request_declares_it() {
        let exec = json!({"name": "exec", "description": "declare const tools: { exec_command(args: {}): void; };"});
        let namespaces = json!([
            {"name": "functions", "tools": [exec]},
            {"name": "mcp__yog", "tools": [{"name": "shell"}]},
        ]);
        let body = json!({"model": "m", "tools": [{"type": "local_shell"}], "input": [{"tools": namespaces}]});
        let tools = parse(Protocol::OpenaiResponses, "/v1/responses", body).unwrap().tools;
        assert_eq!(tools, ["local_shell", "exec", "exec_command", "functions", "mcp__yog.shell"]);
    }
}
