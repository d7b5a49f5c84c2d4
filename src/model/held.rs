//! A tool call that waits for the operator, and what every face shows of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::handle::Handle;
use super::policy::{Approval, Class, ToolVerdict};
use super::text::{inert, size};

/// What the operator agrees to with `--unconfined`.
pub const UNCONFINED_MEANS: &str =
    "Unconfined, it runs once with all your rights and keys, and the model sees its output";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub call: String,
    pub tool: String,
    /// Why the call is held, or the question that it asks.
    pub reason: String,
    /// The command, or any other tool's input as JSON.
    pub command: Option<String>,
    /// How much of a very long call `command` lacks.
    pub omitted_bytes: Option<u64>,
    pub class: Option<Class>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    #[serde(flatten)]
    pub approval: Box<Approval>,
}

impl Held {
    pub fn is_question(&self) -> bool {
        self.tool == "ask"
    }

    /// Whether an answer can let it run. A call that the rules refuse is held only because the model keeps making it.
    pub fn can_pass(&self) -> bool {
        !self.is_question() && self.approval.parts.iter().all(|part| part.verdict != ToolVerdict::Refuse)
    }

    /// Whether `command` is only the start of a long one.
    pub fn is_cut(&self) -> bool {
        self.command.as_ref().is_some_and(|command| command.ends_with('…'))
    }

    /// Returns the call, line by line. It is empty for a question.
    pub fn lines(&self, agent: Handle) -> Vec<String> {
        let mut lines = self.command.as_ref().map_or(Vec::new(), |command| call_lines(&self.tool, command));
        if let Some(bytes) = self.omitted_bytes {
            lines.push(format!("({} more: yog transcript {agent} --full)", size(bytes)));
        }
        lines
    }

    /// Returns what the operator should know beside the call and its first reason.
    pub fn notes(&self) -> Vec<String> {
        let Approval { parts, directory, needs_unconfined, changed_files } = &*self.approval;
        let mut notes = Vec::new();
        if let Some(directory) = directory {
            notes.push(format!("It runs in {}", directory.display()));
        }
        for part in parts.iter().filter(|part| !self.reason.contains(&part.reason)) {
            notes.push(format!("Also held: {}", part.reason));
        }
        if !changed_files.is_empty() {
            notes.push(format!("Warning: it may run what an agent has changed: {}", changed_files.join(", ")));
        }
        if let Some(why) = needs_unconfined {
            notes.extend([format!("In the sandbox it may fail: {why}"), UNCONFINED_MEANS.into()]);
        }
        notes.iter().map(|note| inert(note).replace(['\n', '\t'], " ")).collect()
    }
}

/// Returns the lines of a tool call, each after a mark that no wrapped line begins with. They cannot drive a terminal.
pub fn call_lines(tool: &str, shown: &str) -> Vec<String> {
    let (mark, text) = match serde_json::from_str(shown) {
        _ if tool == "bash" => ("$", shown.to_owned()),
        Ok(Value::Object(input)) => {
            let argument = |(name, value): (&String, &Value)| match value {
                Value::String(text) => format!("\n{name}: {}", text.replace('\n', "\n  ")),
                other => format!("\n{name}: {other}"),
            };
            (tool, input.iter().map(argument).collect())
        }
        _ => (tool, shown.to_owned()),
    };
    let marks = [mark].into_iter().chain(std::iter::repeat("│"));
    let line = |(mark, line): (&str, &str)| inert(format!("{mark} {line}").trim_end_matches(' ')).replace('\t', "    ");
    marks.zip(text.trim_end_matches('\n').split('\n')).map(line).collect()
}
