//! A model call as the provider received it, read the same way for every protocol.

use std::collections::BTreeMap;
use std::time::Instant;

use base64::Engine;
use serde_json::Value;

use super::http::Received;
use super::{Protocol, Server};

/// yog's line before the images of results that cannot hold them. It is no message of the user's.
const IMAGES_FOLLOW: &str = "[The images of the results";

/// How each program names a tool of yog's. A dot ends the name of a namespace.
const PREFIXES: [&str; 4] = ["mcp__yog__", "mcp__yog.", "mcp_yog_", "yog_"];
const MAIL: &str = "---\nfrom: ";

pub struct Request {
    pub protocol: Protocol,
    pub(super) server: Server,
    pub model: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    /// When its last byte was read.
    pub arrived: Instant,
    pub system: String,
    pub entries: Vec<Entry>,
    /// The bytes of each image in it.
    pub images: Vec<Vec<u8>>,
    /// Whether an agent program has made it, and not litany.
    pub(super) is_programs: bool,
    bytes: usize,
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
    pub(super) fn parse(protocol: Protocol, server: Server, received: Received) -> Self {
        let body: Value = serde_json::from_slice(&received.body).expect("a request is JSON");
        let in_path = received.path.rsplit('/').next().and_then(|last| last.split(':').next());
        let mut request = Self {
            protocol,
            server,
            model: body["model"].as_str().or(in_path).unwrap().to_owned(),
            headers: received.headers,
            arrived: received.at,
            system: [&body["system"], &body["instructions"], &body["systemInstruction"]["parts"]].map(text_of).concat(),
            entries: Vec::new(),
            images: Vec::new(),
            is_programs: memchr::memmem::find(&received.body, b"# Working under yog").is_some(),
            bytes: received.body.len(),
            body: Value::Null,
        };
        ["messages", "input", "contents"]
            .iter()
            .flat_map(|key| list(&body[key]))
            .for_each(|message| request.take(message));
        // A program adds reminders of its own, which are no messages.
        request
            .entries
            .retain(|entry| !request.is_programs || !matches!(entry, Entry::User(text) if !text.starts_with(MAIL)));
        Self { body, ..request }
    }

    /// Takes one message, or one of Responses' items.
    fn take(&mut self, message: &Value) {
        let content = message.get("parts").unwrap_or(&message["content"]);
        match message["role"].as_str().or(message["type"].as_str()).unwrap_or_default() {
            "system" | "developer" => self.system += &text_of(content),
            "assistant" | "model" | "function_call" | "custom_tool_call" => match self.entries.last_mut() {
                Some(Entry::Assistant(text, calls)) if self.protocol == Protocol::Responses => {
                    *text += &text_of(content);
                    calls.extend(calls_of(message));
                }
                _ => self.entries.push(Entry::Assistant(text_of(content), calls_of(message))),
            },
            "reasoning" => {}
            "tool" => self.entries.push(Entry::ToolResult(text_of(content))),
            "function_call_output" | "custom_tool_call_output" => {
                self.entries.push(Entry::ToolResult(text_of(&message["output"])))
            }
            _ if content.is_string() => {
                // Ollama's messages are one text each, so mail is known by its header.
                let text = text_of(content);
                let (pins, mail) =
                    text.split_at(text.rfind(MAIL).filter(|_| self.protocol == Protocol::Ollama).unwrap_or(0));
                self.entries.extend(
                    [pins, mail]
                        .into_iter()
                        .filter(|text| !text.is_empty() && !text.starts_with(IMAGES_FOLLOW))
                        .map(|text| Entry::User(text.into())),
                );
                list(&message["images"]).iter().for_each(|data| self.take_image(data));
            }
            _ => list(content).iter().for_each(|block| self.take_users_block(block)),
        }
    }

    fn take_users_block(&mut self, block: &Value) {
        let data =
            [&block["source"]["data"], &block["inlineData"]["data"], &block["image_url"]["url"], &block["image_url"]];
        if let Some(data) = data.into_iter().find(|data| data.is_string()) {
            self.take_image(data);
        } else if block["type"] == "tool_result" {
            self.entries.push(Entry::ToolResult(text_of(&block["content"])));
            list(&block["content"])
                .iter()
                .filter(|inner| inner["type"] == "image")
                .for_each(|image| self.take_users_block(image));
        } else if let Some(result) = block.get("functionResponse") {
            self.entries.push(Entry::ToolResult(
                ["result", "output", "error"].map(|key| text_of(&result["response"][key])).concat(),
            ));
        } else if !text_of(&block["text"]).starts_with(IMAGES_FOLLOW) {
            self.entries.push(Entry::User(text_of(&block["text"])));
        }
    }

    /// `data` is base64, bare or in a URL.
    fn take_image(&mut self, data: &Value) {
        let data = data.as_str().unwrap().rsplit(',').next().unwrap();
        self.bytes -= data.len();
        self.images.push(base64::prelude::BASE64_STANDARD.decode(data).expect("an image is base64"));
    }

    /// The length of the prompt, as the scripted model counts it.
    pub fn tokens(&self) -> u64 {
        (self.bytes / 4 + self.images.len() * 1000) as u64
    }

    /// Ollama has the window that it is asked for, and a small one if it is not.
    pub(super) fn window(&self) -> Option<u64> {
        let asked = || self.body["options"]["num_ctx"].as_u64().unwrap_or(4096);
        self.server.window.into_iter().chain((self.protocol == Protocol::Ollama).then(asked)).min()
    }

    /// Whether yog asks for a summary, and not for the agent's next step.
    pub fn wants_summary(&self) -> bool {
        self.system.starts_with("You summarise") || self.prompt().contains("[From yog] Your window is nearly full")
    }

    /// The agent's goal, which litany keeps in the system prompt. For a program it is the operator's first message.
    pub fn goal(&self) -> &str {
        if self.is_programs {
            let goal = self.messages().into_iter().find_map(|text| text.strip_prefix("---\nfrom: user\n---\n"));
            return goal.unwrap_or_default().trim_end();
        }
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
        let message = if self.is_programs { message.trim_end() } else { message };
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

    /// How many times the model has replied in all.
    pub fn replies(&self) -> usize {
        self.entries.iter().filter(|entry| matches!(entry, Entry::Assistant(..))).count()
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

    /// The declaration of each tool that is offered.
    pub fn tools(&self) -> Vec<&Value> {
        let tools = self.body["tools"][0].get("functionDeclarations").unwrap_or(&self.body["tools"]);
        list(tools).iter().map(|tool| tool.get("function").unwrap_or(tool)).collect()
    }

    /// The name of each tool that is offered. Codex puts its tools in namespaces, and may declare them in the input.
    pub fn tool_names(&self) -> Vec<String> {
        let in_input = list(&self.body["input"]).iter().flat_map(|item| list(&item["tools"]));
        let names = |tool: &Value| match (text_of(tool.get("name").unwrap_or(&tool["type"])), list(&tool["tools"])) {
            (name, []) => vec![name],
            (space, inner) => inner.iter().map(|tool| format!("{space}.{}", text_of(&tool["name"]))).collect(),
        };
        self.tools().into_iter().chain(in_input).flat_map(names).collect()
    }

    /// The name under which a tool is offered. So one script serves litany and every program.
    pub fn offered(&self, tool: &str) -> Option<String> {
        self.tool_names()
            .into_iter()
            .find(|name| name == tool || PREFIXES.iter().any(|prefix| name.strip_prefix(prefix) == Some(tool)))
    }

    /// The input schema of an offered tool.
    pub fn tool(&self, name: &str) -> Option<&Value> {
        let tool = self.tools().into_iter().find(|tool| tool["name"] == name)?;
        tool.get("input_schema").or(tool.get("parameters")).or(tool.get("parametersJsonSchema"))
    }

    /// The whole body, for checking that something is nowhere in it.
    pub fn everything(&self) -> String {
        self.body.to_string()
    }

    fn turn(&self) -> &[Entry] {
        self.entries.rsplit(|entry| matches!(entry, Entry::User(_))).next().unwrap_or_default()
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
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
    let parts = list(&message["parts"]).iter().filter_map(|part| part.get("functionCall"));
    let item = Some(message).filter(|item| item["type"] == "function_call");
    let call = |call: &Value| {
        let input = ["input", "args", "arguments"].iter().find_map(|key| call.get(key)).unwrap();
        let parsed = input.as_str().map(|json| serde_json::from_str(json).expect("arguments are JSON"));
        (text_of(&call["name"]), parsed.unwrap_or(input.clone()))
    };
    blocks.chain(functions).chain(parts).chain(item).map(call).collect()
}
