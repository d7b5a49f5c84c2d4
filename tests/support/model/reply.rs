//! What a script answers. Replies join with [`Reply::then`]: `say("One").then(after(&gate)).then(bash("ls"))`.

use serde_json::{Value, json};

use super::Gate;

#[derive(Clone, Default)]
#[must_use]
pub struct Reply {
    pub(super) parts: Vec<Part>,
    pub(super) usage: Option<(u64, u64)>,
    pub(super) cut_off: bool,
}

#[derive(Clone)]
pub(super) enum Part {
    Text(String),
    Thinking(String),
    Call {
        name: String,
        input: Value,
    },
    /// A `bash` call whose result is that of the command's end, however long it takes.
    Bash(String),
    Wait(Gate),
    Raw(Vec<u8>),
    HttpError(u16, String),
    HangUp,
}

impl From<Part> for Reply {
    fn from(part: Part) -> Self {
        Self { parts: vec![part], ..Self::default() }
    }
}

/// Texts that follow each other are pieces of one block.
pub fn say(text: &str) -> Reply {
    Part::Text(text.to_owned()).into()
}

pub fn think(text: &str) -> Reply {
    Part::Thinking(text.to_owned()).into()
}

pub fn call(name: &str, input: Value) -> Reply {
    Part::Call { name: name.to_owned(), input }.into()
}

/// Runs a command to its end: where the offered tool takes `wait`, the call has a long one.
pub fn bash(command: &str) -> Reply {
    Part::Bash(command.to_owned()).into()
}

/// Starts a child.
pub fn dispatch(goal: &str) -> Reply {
    call("dispatch", json!({"role": "worker", "goal": goal}))
}

/// Sends nothing more until the gate opens. As the first part, it holds back the HTTP status too.
pub fn after(gate: &Gate) -> Reply {
    Part::Wait(gate.clone()).into()
}

pub fn hang() -> Reply {
    after(&Gate::default())
}

/// One chunk of the stream, as it is. A reply that ends with one gets no closing events.
pub fn raw(bytes: impl AsRef<[u8]>) -> Reply {
    Part::Raw(bytes.as_ref().to_vec()).into()
}

/// Closes the connection in the middle of the response.
pub fn hang_up() -> Reply {
    Part::HangUp.into()
}

/// Only gates may come before it.
pub fn http_error(status: u16, message: &str) -> Reply {
    Part::HttpError(status, message.to_owned()).into()
}

impl Reply {
    pub fn then(mut self, next: Self) -> Self {
        self.parts.extend(next.parts);
        Self { parts: self.parts, usage: next.usage.or(self.usage), cut_off: self.cut_off || next.cut_off }
    }

    /// Without this, a reply reports 100 tokens in and 10 out.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self { usage: Some((input_tokens, output_tokens)), ..self }
    }

    /// Ends as a reply does at the output limit.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }
}
