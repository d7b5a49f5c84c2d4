//! A reply as each protocol streams it.

mod anthropic;
mod chat;
mod gemini;
mod ollama;
mod responses;

use std::io::Result;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::http::Response;
use super::reply::{Ending, Part, Usage};
use super::{Maker, Protocol, Reply, Request};

#[derive(Clone, Copy, PartialEq)]
enum Prose {
    Text,
    Thinking,
}

struct Call<'a> {
    /// Its place among the reply's calls.
    index: usize,
    id: String,
    name: &'a str,
    input: &'a Value,
}

impl Call<'_> {
    /// Real providers split the input.
    fn pieces(&self) -> [String; 2] {
        let input = self.input.to_string();
        <[&str; 2]>::from(input.split_at(input.floor_char_boundary(input.len() / 2))).map(str::to_owned)
    }
}

/// Each method returns the frames to send.
trait Stream {
    fn begin(&mut self, usage: Option<Usage>) -> Vec<Value>;
    fn prose(&mut self, kind: Prose, text: &str) -> Vec<Value>;
    fn call(&mut self, call: &Call<'_>) -> Vec<Value>;
    fn end(&mut self, ending: Ending, has_calls: bool, usage: Option<Usage>) -> Vec<Value>;
}

pub fn send(request: &Request, reply: Reply, mut response: Response) -> Result<()> {
    let counted = request.server.window.map(|_| Usage { input: request.tokens(), ..Usage::USUAL });
    let usage = Some(reply.usage.or(counted).unwrap_or(Usage::USUAL)).filter(|_| !request.server.reports_no_usage);
    let mut stream: Box<dyn Stream> = match request.protocol {
        Protocol::Anthropic => Box::new(anthropic::Messages::new(request)),
        Protocol::OpenAi => Box::new(chat::Chat::new(request)),
        Protocol::Responses => Box::new(responses::Responses::new(request)),
        Protocol::Gemini => Box::new(gemini::Gemini),
        Protocol::Ollama => Box::new(ollama::Ollama),
    };
    let ends_raw = matches!(reply.parts.last(), Some(Part::Raw(_)));
    let (mut beginning, mut calls) = (stream.begin(usage), 0);
    for part in reply.parts {
        let mut call = |name: &str, input: &Value| {
            calls += 1;
            let offered = request.offered(name);
            stream.call(&Call {
                index: calls - 1,
                id: call_id(request),
                name: offered.as_deref().unwrap_or(name),
                input,
            })
        };
        let frames = match part {
            Part::Call { name, input } => call(&name, &input),
            Part::Bash(command) => call("bash", &json!({"command": command, "wait": 600})),
            Part::Text(text) => stream.prose(Prose::Text, &text),
            Part::Thinking(text) => stream.prose(Prose::Thinking, &text),
            Part::Wait(gate) => {
                gate.pass();
                continue;
            }
            Part::Raw(bytes) => {
                response.chunk(&bytes)?;
                continue;
            }
            Part::HangUp => return Ok(()),
            Part::HttpError { status, headers, body } => return response.whole(status, &headers, &body.to_string()),
        };
        write(request.protocol, &mut response, beginning.drain(..).chain(frames))?;
    }
    if !ends_raw {
        write(
            request.protocol,
            &mut response,
            beginning.into_iter().chain(stream.end(reply.ending, calls > 0, usage)),
        )?;
        if request.protocol == Protocol::OpenAi {
            response.chunk(b"data: [DONE]\n\n")?;
        }
    }
    response.end()
}

fn write(protocol: Protocol, response: &mut Response, mut frames: impl Iterator<Item = Value>) -> Result<()> {
    frames.try_for_each(|frame| {
        let text = match (protocol, frame["type"].as_str()) {
            (Protocol::Ollama, _) => format!("{frame}\n"),
            (Protocol::Gemini, _) => format!("data: {frame}\r\n\r\n"),
            (_, Some(kind)) => format!("event: {kind}\ndata: {frame}\n\n"),
            (_, None) => format!("data: {frame}\n\n"),
        };
        response.chunk(text.as_bytes())
    })
}

fn number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn call_id(request: &Request) -> String {
    if request.server.maker == Maker::Mistral { format!("c{:08}", number()) } else { format!("call_{}", number()) }
}
