//! What yog reads of the Agent Client Protocol, version 1. Any field or update that is not named here is passed over.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::SERVER;
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::model::usage::Usage;

pub const VERSION: u32 = 1;
/// The code of the error for a program that is not signed in.
pub const AUTHENTICATION_REQUIRED: i64 = -32000;

/// How a program can take an earlier session up again.
pub fn resume_method(initialized: &Value) -> Option<&'static str> {
    let capabilities = &initialized["agentCapabilities"];
    if capabilities["sessionCapabilities"]["resume"].is_object() {
        return Some("session/resume");
    }
    (capabilities["loadSession"] == true).then_some("session/load")
}

pub fn takes_images(initialized: &Value) -> bool {
    initialized["agentCapabilities"]["promptCapabilities"]["image"] == true
}

/// Returns the text of an update that has more of a reply or of its reasoning.
pub fn piece_of_reply(params: &Value) -> Option<&str> {
    let update = &params["update"];
    update["content"]["text"]
        .as_str()
        .filter(|_| update["sessionUpdate"].as_str().is_some_and(|kind| kind.ends_with("_chunk")))
}

/// What a program reports while it works.
pub enum Update {
    /// More of a reply or of its reasoning. `message` tells one reply from the next.
    Chunk {
        is_thought: bool,
        text: String,
        message: Value,
    },
    /// What is new of a tool call.
    Call(Value),
    Window {
        used: u64,
        size: u32,
        model: Option<String>,
    },
    /// The subscription's limit is reached until this time.
    PlanLimit(Usec),
    /// The turn has failed, although the program will say that it ended.
    Failed,
}

impl Update {
    pub fn of(method: &str, params: &mut Value) -> Option<Self> {
        // Claude Code's adapter tells of a limit in a usage update only after a call has succeeded. This always comes.
        if method == "_claude/sdkMessage" {
            let limit = &params["message"]["rate_limit_info"];
            let second = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected")?;
            return Some(Self::PlanLimit(Usec(second.checked_mul(1_000_000)?)));
        }
        let update = params.get_mut("update").filter(|_| method == "session/update")?.take();
        Some(match update["sessionUpdate"].as_str()? {
            kind @ ("agent_message_chunk" | "agent_thought_chunk") => Self::Chunk {
                is_thought: kind == "agent_thought_chunk",
                text: update["content"]["text"].as_str()?.to_owned(),
                message: update["messageId"].clone(),
            },
            "tool_call" | "tool_call_update" => Self::Call(update),
            "usage_update" => Self::Window {
                used: update["used"].as_u64()?,
                size: update["size"].as_u64()?.try_into().ok().filter(|size| *size > 0)?,
                model: update["_meta"]["_claude/model"].as_str().map(str::to_owned),
            },
            _ if update["_meta"]["codex"]["threadStatus"]["type"] == "systemError" => Self::Failed,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Read,
    Edit,
    Delete,
    Move,
    Search,
    Execute,
    Think,
    Fetch,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Progress {
    #[default]
    Open,
    Completed,
    Failed,
}

/// A tool call, as far as its updates have told it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    name: Option<String>,
    title: String,
    pub kind: Kind,
    raw_input: Value,
    pub paths: Vec<String>,
    /// The edits that it makes, each with its `path`, `oldText` and `newText`.
    edits: Vec<Value>,
    #[serde(skip)]
    pub progress: Progress,
    #[serde(skip)]
    pub output: String,
    /// Whether the tool is one of yog's. The driver then gets the call itself, and judges and records it.
    #[serde(skip)]
    pub is_yogs: bool,
}

impl ToolCall {
    pub fn id_in(update: &Value) -> &str {
        update["toolCallId"].as_str().unwrap_or_default()
    }

    /// Takes in the fields that an update has. The others stay as they were.
    pub fn merge(&mut self, update: &Value) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let list = |key: &str| update[key].as_array().into_iter().flatten();
        self.id = Self::id_in(update).to_owned();
        self.name = text(&update["name"]).or(self.name.take());
        if let Some(title) = text(&update["title"]) {
            self.title = title;
        }
        if let Ok(kind) = Kind::deserialize(&update["kind"]) {
            self.kind = kind;
        }
        if update["rawInput"].as_object().is_some_and(|input| !input.is_empty()) {
            self.raw_input = update["rawInput"].clone();
        }
        let edits = Vec::from_iter(list("content").filter(|item| item["type"] == "diff"));
        // Claude Code gives no location for a search.
        let named = list("locations").chain(edits.iter().copied()).chain([&update["rawInput"]]);
        for path in named.filter_map(|item| text(&item["path"])) {
            if !self.paths.contains(&path) {
                self.paths.push(path);
            }
        }
        if !edits.is_empty() {
            let edit =
                |diff: &&Value| json!({ "path": diff["path"], "oldText": diff["oldText"], "newText": diff["newText"] });
            self.edits = edits.iter().map(edit).collect();
        }
        let shown = Vec::from_iter(list("content").filter_map(|item| text(&item["content"]["text"])));
        if let Some(output) = text(&update["rawOutput"]) {
            self.output = output;
        } else if !shown.is_empty() {
            self.output = shown.join("\n");
        }
        match update["status"].as_str() {
            Some("completed") => self.progress = Progress::Completed,
            Some("failed") => self.progress = Progress::Failed,
            _ => {}
        }
        self.is_yogs |= self.names_yogs_tool();
    }

    /// Each program has its own way to name the tool of an MCP server. A command's title is the command, so no title
    /// counts for one.
    fn names_yogs_tool(&self) -> bool {
        let is_titled_so =
            [format!("mcp__{SERVER}__"), format!("{SERVER}_")].iter().any(|own| self.title.starts_with(own));
        match self.kind {
            Kind::Other => is_titled_so || self.id.starts_with(&format!("mcp_{SERVER}_")),
            Kind::Execute => self.raw_input["server"] == SERVER && self.command().is_none(),
            _ => false,
        }
    }

    /// The command, if the call runs one and says which.
    pub fn command(&self) -> Option<&str> {
        self.raw_input["command"].as_str().filter(|_| self.kind == Kind::Execute)
    }

    /// The tool's name, or else that of its kind.
    pub fn tool(&self) -> String {
        let kind = || json!(self.kind).as_str().unwrap_or_default().to_owned();
        self.name.as_deref().map_or_else(kind, |name| one_line(name, 64))
    }

    /// The call's arguments, or else what the program says of it.
    pub fn input(&self) -> Value {
        match &self.raw_input {
            Value::Null if !self.edits.is_empty() => json!({ "edits": self.edits }),
            Value::Null => json!({ "title": self.title, "paths": self.paths }),
            input => input.clone(),
        }
    }
}

/// Answers a request for permission. No lasting option is ever chosen, since later calls would then skip yog.
pub fn permission(options: &Value, is_allowed: bool) -> Value {
    let kind = if is_allowed { "allow_once" } else { "reject_once" };
    match options.as_array().into_iter().flatten().find(|option| option["kind"] == kind) {
        Some(option) => json!({ "outcome": { "outcome": "selected", "optionId": option["optionId"] } }),
        None => json!({ "outcome": { "outcome": "cancelled" } }),
    }
}

/// The tokens that a program says a prompt has taken.
pub fn usage(response: &Value) -> Usage {
    let tokens = |key: &str| response["usage"][key].as_u64().unwrap_or(0).min(u32::MAX.into());
    let (cache_read_tokens, cache_write_tokens) = (tokens("cachedReadTokens"), tokens("cachedWriteTokens"));
    Usage {
        input_tokens: tokens("inputTokens") + cache_read_tokens + cache_write_tokens,
        output_tokens: tokens("outputTokens"),
        cache_read_tokens,
        cache_write_tokens,
        estimated: true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(updates: &[Value]) -> ToolCall {
        let mut call = ToolCall::default();
        updates.iter().for_each(|update| call.merge(update));
        call
    }

    #[test]
    fn a_later_update_adds_to_a_call_and_takes_nothing_away() {
        let read = call(&[
            json!({"toolCallId": "1", "kind": "read", "rawInput": {"file": "a"}, "locations": [{"path": "/a"}]}),
            json!({"toolCallId": "1", "rawInput": {}, "locations": [], "status": "completed", "rawOutput": "text"}),
        ]);
        assert_eq!((read.tool(), read.input(), read.paths), ("read".into(), json!({"file": "a"}), vec!["/a".into()]));
        assert_eq!((read.progress, read.output.as_str()), (Progress::Completed, "text"));
    }

    #[test]
    fn no_command_or_file_can_pass_for_a_tool_of_yogs() {
        assert!(call(&[json!({"kind": "other", "title": "mcp__yog__bash"})]).is_yogs);
        assert!(call(&[json!({"kind": "execute", "rawInput": {"server": "yog", "tool": "bash"}})]).is_yogs);
        for disguised in [
            json!({"kind": "execute", "title": "yog_bash; git push"}),
            json!({"kind": "execute", "rawInput": {"server": "yog", "command": "git push"}}),
            json!({"kind": "edit", "title": "mcp__yog__bash"}),
        ] {
            assert!(!call(std::slice::from_ref(&disguised)).is_yogs, "{disguised}");
        }
    }
}
