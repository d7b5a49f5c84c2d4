//! The scripted model: an HTTP server on loopback that speaks the providers' real wire formats.
//!
//! A script is a function from a [`Request`] to a [`Reply`]. Each request has a thread of its own.

mod gate;
mod http;
mod reply;
mod request;
mod wire;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub use gate::Gate;
pub use reply::{Reply, after, bash, call, dispatch, hang, hang_up, http_error, raw, say, think};
pub use request::{Entry, Request};

use super::await_some;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Anthropic,
    OpenAi,
}

impl Protocol {
    /// As `yog provider add --protocol` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic_messages",
            Self::OpenAi => "openai_chat",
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
type Log = Mutex<Vec<Arc<Request>>>;

pub struct Model {
    address: SocketAddr,
    log: Arc<Log>,
}

impl Model {
    pub fn serve(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let (script, log) = (Arc::new(script), model.log.clone());
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let (script, log) = (script.clone(), log.clone());
                // A client that leaves halfway is an agent being stopped, and no fault.
                std::thread::spawn(move || answer(connection, &*script, &log).ok());
            }
        });
        model
    }

    /// The base URL, in the form that the protocol's own clients take.
    pub fn url(&self, protocol: Protocol) -> String {
        match protocol {
            Protocol::Anthropic => format!("http://{}", self.address),
            Protocol::OpenAi => format!("http://{}/v1", self.address),
        }
    }

    /// In the order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.log.lock().unwrap().clone()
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

fn answer(connection: TcpStream, script: &Script, log: &Log) -> std::io::Result<()> {
    let (received, response) = http::receive(connection)?;
    let protocol = match received.path.as_str() {
        "/v1/messages" => Protocol::Anthropic,
        "/v1/chat/completions" => Protocol::OpenAi,
        _ => return response.whole(404, r#"{"error":{"message":"the scripted model has no such path"}}"#),
    };
    let request = Arc::new(Request::parse(protocol, received));
    log.lock().unwrap().push(request.clone());
    wire::send(&request, script(&request), response)
}
