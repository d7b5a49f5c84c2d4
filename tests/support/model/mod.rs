//! The scripted model: an HTTP server on loopback that speaks the providers' real wire formats, and refuses
//! what they refuse.
//!
//! A script is a function from a [`Request`] to a [`Reply`]. Each request has a thread of its own.

mod gate;
mod http;
mod reply;
mod request;
mod server;
mod streams;
mod strict;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub use gate::Gate;
pub use reply::{Ending, Reply, after, bash, call, dispatch, hang, hang_up, http_answer, http_error, raw, say, think};
pub use request::{Entry, Request};
pub use server::{Maker, Server};

use super::await_some;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Anthropic,
    /// Chat completions.
    OpenAi,
    Responses,
    Gemini,
    Ollama,
}

impl Protocol {
    pub const ALL: [Self; 5] = [Self::Anthropic, Self::OpenAi, Self::Responses, Self::Gemini, Self::Ollama];

    /// As `yog provider add --protocol` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic_messages",
            Self::OpenAi => "openai_chat",
            Self::Responses => "openai_responses",
            Self::Gemini => "google_generative_ai",
            Self::Ollama => "ollama_chat",
        }
    }
}

/// The usual script. It does what the last message says, and then ends the turn.
///
/// | Message | Reply |
/// |---|---|
/// | `run: COMMAND` | a `bash` call |
/// | `delegate: GOAL` | a `dispatch` call |
/// | `hang` | none, for ever |
/// | `fail` | HTTP 400 |
/// | anything else | `Done.` |
pub fn obey(request: &Request) -> Reply {
    let prompt = request.prompt();
    match prompt.split_once(": ") {
        _ if request.round() > 0 => say("Done."),
        Some(("run", command)) => bash(command),
        Some(("delegate", goal)) => dispatch(goal),
        _ if prompt == "hang" => hang(),
        _ if prompt == "fail" => http_error(400, "the scripted model refuses"),
        _ => say("Done."),
    }
}

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

#[derive(Default)]
struct State {
    server: Server,
    /// Those that reached the script.
    requests: Vec<Arc<Request>>,
    refusals: Vec<String>,
}

pub struct Model {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Model {
    pub fn serve(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (script, state) = (Arc::new(script), model.state.clone());
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let (script, state) = (script.clone(), state.clone());
                // A client that leaves halfway is an agent being stopped, and no fault.
                std::thread::spawn(move || answer(connection, &*script, &state).ok());
            }
        });
        model
    }

    /// The base URL, in the form that the protocol's own clients take.
    pub fn url(&self, protocol: Protocol) -> String {
        match protocol {
            Protocol::Anthropic | Protocol::Gemini | Protocol::Ollama => format!("http://{}", self.address),
            Protocol::OpenAi | Protocol::Responses => format!("http://{}/v1", self.address),
        }
    }

    /// From now on it behaves as this server does.
    pub fn stand_in_for(&self, server: Server) {
        self.state.lock().unwrap().server = server;
    }

    /// Why it refused each request that it did.
    pub fn refusals(&self) -> Vec<String> {
        self.state.lock().unwrap().refusals.clone()
    }

    /// Those that it did not refuse, in the order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The requests of the agents that have this goal.
    pub fn requests_for(&self, goal: &str) -> Vec<Arc<Request>> {
        self.requests().into_iter().filter(|request| request.goal() == goal).collect()
    }

    #[track_caller]
    pub fn last(&self) -> Arc<Request> {
        self.requests().pop().expect("the model has had a request")
    }

    /// The first request that passes the test, once there is one.
    #[track_caller]
    pub fn await_request(&self, what: &str, wanted: impl Fn(&Request) -> bool) -> Arc<Request> {
        await_some(what, || self.requests().into_iter().find(|request| wanted(request)))
    }

    /// The first request whose last message is this text, once there is one.
    #[track_caller]
    pub fn await_prompt(&self, prompt: &str) -> Arc<Request> {
        self.await_request(&format!("the model to be told {prompt:?}"), |request| request.prompt() == prompt)
    }
}

fn answer(connection: TcpStream, script: &Script, state: &Mutex<State>) -> std::io::Result<()> {
    let (received, response) = http::receive(connection)?;
    let server = state.lock().unwrap().server;
    let protocol = match received.path.as_str() {
        "/v1/messages" => Protocol::Anthropic,
        "/v1/chat/completions" => Protocol::OpenAi,
        "/v1/responses" => Protocol::Responses,
        "/api/chat" => Protocol::Ollama,
        path if path.starts_with("/v1beta/models/") && path.ends_with(":streamGenerateContent") => Protocol::Gemini,
        path => {
            return match server.describe(path) {
                Some(description) => response.whole(200, "", &description.to_string()),
                None => response.whole(404, "", r#"{"error":{"message":"the scripted model has no such path"}}"#),
            };
        }
    };
    let request = Arc::new(Request::parse(protocol, server, received));
    let reply = match strict::check(&request) {
        Ok(()) => {
            state.lock().unwrap().requests.push(request.clone());
            script(&request)
        }
        Err(strict::Refusal { status, message }) => {
            eprintln!("the scripted model refuses a request: {message}");
            state.lock().unwrap().refusals.push(message.clone());
            refusal(protocol, status, &message)
        }
    };
    streams::send(&request, reply, response)
}

/// OpenAI's Responses tells of a full window inside a stream that has begun.
fn refusal(protocol: Protocol, status: u16, message: &str) -> Reply {
    if protocol != Protocol::Responses || !message.contains("context window") {
        return http_error(status, message);
    }
    let error = serde_json::json!({"type": "error", "code": "context_length_exceeded", "message": message});
    raw(format!("event: error\ndata: {error}\n\n"))
}
