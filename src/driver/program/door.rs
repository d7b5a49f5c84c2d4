//! The one socket that a program can reach. Its model calls come in there, and so does the relay of yog's tools.
//!
//! Without a network of the program's own, any process of the machine can connect. Only one with the token is served.

use std::io::{self, BufReader};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use super::http::{Head, Response};
use super::turn::Event;
use super::{Driver, model, tool_server};
use crate::model::mcp::Declaration;
use crate::model::provider::Protocol;
use crate::provider::relay::ProgramCall;

pub const TOOLS_PATH: &str = "/yog-tools";
const MOST_CONNECTIONS: usize = 64;
/// How long a client has for each part of its request.
const REQUEST_TIME: Duration = Duration::from_secs(30);

pub struct Door {
    pub driver: Arc<Driver>,
    pub events: SyncSender<Event>,
    pub token: String,
    pub protocol: Option<Protocol>,
    pub tools: Vec<Declaration>,
}

impl Door {
    /// Serves each connection on a thread of its own, for as long as the process lasts.
    pub fn open(self, listener: TcpListener) {
        let (door, connections) = (Arc::new(self), Arc::new(AtomicUsize::new(0)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if connections.load(Ordering::SeqCst) >= MOST_CONNECTIONS {
                    continue;
                }
                let (door, connections) = (door.clone(), connections.clone());
                connections.fetch_add(1, Ordering::SeqCst);
                std::thread::spawn(move || {
                    // A program that has given a request up needs no answer.
                    let _ = door.serve(stream);
                    connections.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
    }

    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(REQUEST_TIME))?;
        let mut reader = BufReader::new(stream.try_clone()?);
        let head = Head::read(&mut reader)?;
        let response = Response(stream);
        if !head.has_token(&self.token) {
            return response
                .refuse(401, "this port is for one agent's program, and takes only the token that it was given");
        }
        if head.target == TOOLS_PATH {
            response.0.set_read_timeout(None)?;
            return tool_server::serve(self, reader, response.0);
        }
        let Some(body) = head.read_body(reader)? else { return response.refuse(413, "the request is too large") };
        let protocol = self.protocol.filter(|_| head.is_post);
        match protocol.and_then(|protocol| ProgramCall::parse(protocol, &head.target, head.headers, body)) {
            Some(call) => model::serve(self, &call, response),
            None => response.refuse(404, "yog passes on only model calls, each with a length and a body of plain JSON"),
        }
    }
}
