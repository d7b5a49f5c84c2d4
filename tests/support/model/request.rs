//! A model call as the provider received it, read the same way for both protocols.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use super::Protocol;
use super::http::Received;

pub struct Request {
    pub protocol: Protocol,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    /// When its last byte was read.
    pub arrived: Instant,
    pub system: String,
    pub entries: Vec<Entry>,
}

/// One block of the conversation.
#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    User(String),
    /// A whole reply of the model's: its text, and the name and input of each tool call.
    Assistant(String, Vec<(String, Value)>),
    ToolResult(String),
}

impl Request {
    pub(super) fn parse(protocol: Protocol, received: Received) -> Self {
        let body: Value = serde_json::from_slice(&received.body).expect("a request is JSON");
        let (mut system, mut entries) = (text_of(&body["system"]), Vec::new());
        for message in list(&body["messages"]) {
            let content = &message["content"];
            match message["role"].as_str().unwrap_or_default() {
                "system" | "developer" => system += &text_of(content),
                "assistant" => entries.push(Entry::Assistant(text_of(content), calls_of(message))),
                "tool" => entries.push(Entry::ToolResult(text_of(content))),
                _ if content.is_string() => entries.push(Entry::User(text_of(content))),
                _ => entries.extend(list(content).iter().map(|block| match block["type"].as_str() {
                    Some("tool_result") => Entry::ToolResult(text_of(&block["content"])),
                    _ => Entry::User(text_of(&block["text"])),
                })),
            }
        }
        Self { protocol, headers: received.headers, body, arrived: received.at, system, entries }
    }

    /// The agent's goal, which litany keeps in the system prompt.
    pub fn goal(&self) -> &str {
        let goal = self.system.strip_prefix("<goal>\n").and_then(|rest| rest.rsplit_once("\n</goal>"));
        goal.map_or("", |(goal, _)| goal)
    }

    /// `worker`, `compactor` and so on, from the heading of the role's instructions.
    pub fn role(&self) -> String {
        let instructions = self.system.rsplit("\n</goal>").next().unwrap_or_default();
        instructions.lines().find_map(|line| line.strip_prefix("# ")).unwrap_or_default().to_lowercase()
    }

    /// The last message from the operator or another agent, without litany's header.
    pub fn prompt(&self) -> &str {
        let message = self.messages().pop().unwrap_or_default();
        message.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n")).map_or(message, |(_, text)| text)
    }

    /// Everything on the user's side but tool results: pinned files, then mail with its headers.
    pub fn messages(&self) -> Vec<&str> {
        self.entries
            .iter()
            .filter_map(|entry| if let Entry::User(text) = entry { Some(text.as_str()) } else { None })
            .collect()
    }

    /// How many times the model has replied since the last message.
    pub fn round(&self) -> usize {
        self.turn().iter().filter(|entry| matches!(entry, Entry::Assistant(..))).count()
    }

    /// The tool results since the last message.
    pub fn results(&self) -> Vec<&str> {
        self.turn()
            .iter()
            .filter_map(|entry| if let Entry::ToolResult(text) = entry { Some(text.as_str()) } else { None })
            .collect()
    }

    #[track_caller]
    pub fn last_result(&self) -> &str {
        self.results().pop().expect("the request has a tool result")
    }

    /// The input schema of an offered tool.
    pub fn tool(&self, name: &str) -> Option<&Value> {
        list(&self.body["tools"]).iter().find_map(|tool| match self.protocol {
            Protocol::Anthropic => (tool["name"] == name).then(|| &tool["input_schema"]),
            Protocol::OpenAi => (tool["function"]["name"] == name).then(|| &tool["function"]["parameters"]),
        })
    }

    /// The whole body, for checking that something is nowhere in it.
    pub fn everything(&self) -> String {
        self.body.to_string()
    }

    fn turn(&self) -> &[Entry] {
        self.entries.rsplit(|entry| matches!(entry, Entry::User(_))).next().unwrap_or_default()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Content is a string or a list of blocks.
fn text_of(content: &Value) -> String {
    content
        .as_str()
        .map_or_else(|| list(content).iter().filter_map(|block| block["text"].as_str()).collect(), str::to_owned)
}

fn calls_of(message: &Value) -> Vec<(String, Value)> {
    let blocks = list(&message["content"]).iter().filter(|block| block["type"] == "tool_use");
    let functions = list(&message["tool_calls"]).iter().map(|call| &call["function"]);
    let arguments =
        |function: &Value| serde_json::from_str(&text_of(&function["arguments"])).expect("arguments are JSON");
    let anthropic = blocks.map(|block| (text_of(&block["name"]), block["input"].clone()));
    anthropic.chain(functions.map(|function| (text_of(&function["name"]), arguments(function)))).collect()
}
