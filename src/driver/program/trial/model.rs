//! The scripted model of a trial. It calls yog's `bash` once, and then ends its turn.

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::driver::program::http::{Head, Response};
use crate::model::provider::Protocol;
use crate::provider::relay::{Aim, ProgramCall, Recipient};
use crate::substrate::program::{Route, SERVER};

/// The command, and what only its output holds.
const COMMAND: &str = "echo trial-$((6 * 7))";
const OUTPUT: &str = "trial-42";
/// The reply that ends the turn.
const DONE: &str = "Done.";
/// What each reply says that it has used.
pub const INPUT_TOKENS: u64 = 100;

/// What the model has learnt from its calls.
#[derive(Clone, Default)]
pub struct Seen {
    pub calls: u64,
    /// The tools that it was offered beside yog's.
    pub own_tools: Vec<String>,
    pub has_called: bool,
    pub has_output: bool,
}

pub struct Model {
    pub url: String,
    seen: Arc<Mutex<Seen>>,
}

impl Model {
    /// Listens on loopback for as long as the process lasts.
    pub fn serve(protocol: Protocol) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = Route { port: listener.local_addr()?.port(), token: "", protocol }.url();
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // The trial then fails, with what the driver says of that call.
                let _ = answer(protocol, stream, &shared);
            }
        });
        Ok(Self { url, seen })
    }

    pub fn seen(&self) -> Seen {
        self.seen.lock().expect("nothing panics under it").clone()
    }
}

fn answer(protocol: Protocol, stream: TcpStream, seen: &Mutex<Seen>) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let head = Head::read(&mut reader)?;
    let call = head.read_body(reader)?.and_then(|body| ProgramCall::parse(protocol, &head.target, Vec::new(), body));
    let mut response = Response(stream);
    let Some(call) = call.filter(|call| call.aim == Aim::Reply) else {
        return response.refuse(404, "the scripted model only replies");
    };
    let (yogs, own): (Vec<_>, Vec<_>) = call.tools.into_iter().partition(|tool| tool.contains(SERVER));
    let bash = {
        let mut seen = seen.lock().expect("nothing panics under it");
        let bash = yogs.into_iter().find(|tool| tool.ends_with("bash") && !seen.has_called);
        seen.calls += 1;
        seen.has_called |= bash.is_some();
        seen.has_output |= String::from_utf8_lossy(&call.body).contains(OUTPUT);
        if !own.is_empty() {
            seen.own_tools = own;
        }
        bash
    };
    response.begin(200, &[("content-type".into(), "text/event-stream".into())])?;
    for frame in frames(protocol, &call.model, bash.as_deref()) {
        let event = frame["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default();
        response.send(format!("{event}data: {frame}\n\n").as_bytes())?;
    }
    response.end()
}

/// Returns a reply that calls the tool named `bash`, or else one that ends the turn.
fn frames(protocol: Protocol, model: &str, bash: Option<&str>) -> Vec<Value> {
    match protocol {
        Protocol::AnthropicMessages => anthropic_messages(model, bash),
        Protocol::OpenaiResponses => openai_responses(bash),
        Protocol::OpenaiChat | Protocol::OllamaChat => openai_chat(bash),
        Protocol::GoogleGenerativeAi => google_generative_ai(bash),
    }
}

fn input() -> Value {
    json!({ "command": COMMAND })
}

fn anthropic_messages(model: &str, bash: Option<&str>) -> Vec<Value> {
    let (block, delta, reason) = match bash {
        Some(name) => (
            json!({ "type": "tool_use", "id": "call_1", "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input().to_string() }),
            "tool_use",
        ),
        None => (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": DONE }), "end_turn"),
    };
    let usage = json!({ "input_tokens": INPUT_TOKENS, "output_tokens": 1 });
    let message = json!({ "id": reason, "role": "assistant", "model": model, "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn openai_responses(bash: Option<&str>) -> Vec<Value> {
    let item = match bash {
        Some(name) => {
            let (namespace, name) = name.split_once('.').map_or((None, name), |(space, own)| (Some(space), own));
            json!({
                "type": "function_call", "call_id": "call_1", "namespace": namespace, "name": name,
                "arguments": input().to_string(),
            })
        }
        None => json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": DONE }] }),
    };
    let usage = json!({ "input_tokens": INPUT_TOKENS, "output_tokens": 1, "total_tokens": INPUT_TOKENS + 1 });
    vec![
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": "reply", "usage": usage } }),
    ]
}

fn openai_chat(bash: Option<&str>) -> Vec<Value> {
    let (delta, reason) = match bash {
        Some(name) => {
            let function = json!({ "name": name, "arguments": input().to_string() });
            let call = json!({ "index": 0, "id": "call_1", "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
        None => (json!({ "role": "assistant", "content": DONE }), "stop"),
    };
    let usage = json!({ "prompt_tokens": INPUT_TOKENS, "completion_tokens": 1 });
    vec![json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }], "usage": usage })]
}

fn google_generative_ai(bash: Option<&str>) -> Vec<Value> {
    let part = match bash {
        Some(name) => json!({ "functionCall": { "name": name, "args": input() } }),
        None => json!({ "text": DONE }),
    };
    let candidate = json!({ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" });
    let usage = json!({ "promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": 1 });
    vec![json!({ "candidates": [candidate], "usageMetadata": usage })]
}
