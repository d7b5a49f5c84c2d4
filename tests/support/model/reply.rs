//! What a script answers. Replies join with [`Reply::then`]: `say("One").then(after(&gate)).then(bash("ls"))`.

use serde_json::{Value, json};

use super::Gate;

#[derive(Clone, Default)]
#[must_use]
pub struct Reply {
    pub(super) parts: Vec<Part>,
    pub(super) usage: Option<Usage>,
    pub(super) ending: Ending,
}

#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub input: u64,
    pub output: u64,
    /// The part of the input that was written to the cache.
    pub cache_write: u64,
}

impl Usage {
    pub const USUAL: Self = Self { input: 100, output: 10, cache_write: 0 };
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ending {
    #[default]
    Whole,
    /// At the output limit.
    CutOff,
    Refusal,
    /// The prompt and the reply together have filled the window.
    FullWindow,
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
    HttpError {
        status: u16,
        headers: String,
        body: Value,
    },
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

/// Runs a command to its end: the call has a long `wait`.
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
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    // Every protocol puts the cause under `error`.
    http_answer(status, &[], json!({"type": "error", "error": {"type": kind, "message": message}}))
}

/// An error with headers and a body of the test's own.
pub fn http_answer(status: u16, headers: &[&str], body: Value) -> Reply {
    Part::HttpError { status, headers: headers.iter().map(|header| format!("{header}\r\n")).collect(), body }.into()
}

impl Reply {
    pub fn then(mut self, next: Self) -> Self {
        self.parts.extend(next.parts);
        let ending = if next.ending == Ending::Whole { self.ending } else { next.ending };
        Self { parts: self.parts, usage: next.usage.or(self.usage), ending }
    }

    /// Without this, a reply reports 100 tokens in and 10 out.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self { usage: Some(Usage { input: input_tokens, output: output_tokens, cache_write: 0 }), ..self }
    }

    /// Reports that so many of the input's tokens were written to the cache.
    pub fn cache_write(self, tokens: u64) -> Self {
        Self { usage: Some(Usage { cache_write: tokens, ..self.usage.unwrap_or(Usage::USUAL) }), ..self }
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    /// Ends as a reply does at the output limit.
    pub fn cut_off(self) -> Self {
        self.ending(Ending::CutOff)
    }
}
