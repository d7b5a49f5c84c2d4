//! yog's tools as an MCP server, for one of a program's connections. The turn judges and runs each call.

use std::io::{self, BufRead};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::calls::Answer;
use super::door::Door;
use super::turn::Event;
use super::{Driver, texts};
use crate::model::error::Result;
use crate::model::mcp::Declaration;
use crate::substrate::program::SERVER;
use crate::substrate::program::rpc::{self, Message};

/// The versions that begin with `initialize`. Listing and calling tools is the same in all of them.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// Where the answer to one call goes.
pub struct Caller {
    writer: rpc::Writer,
    pub request: Value,
}

impl Caller {
    pub fn answer(&self, driver: &Driver, Answer { text, is_error }: &Answer) -> Result<()> {
        self.writer
            .respond(&self.request, json!({ "content": texts::with_images(driver, text)?, "isError": is_error }));
        Ok(())
    }
}

pub fn serve(door: &Door, mut from: impl BufRead, to: TcpStream) -> io::Result<()> {
    let writer = rpc::Writer::new(to);
    while let Some((message, _)) = rpc::read(&mut from)? {
        let event = match message {
            Message::Request { id, method, params } => match answer(door, &writer, id, &method, params) {
                Some(call) => call,
                None => continue,
            },
            Message::Notification { method, mut params }
                if method == "notifications/cancelled" && params.is_object() =>
            {
                Event::Withdrawn(params["requestId"].take())
            }
            _ => continue,
        };
        door.events.send(event).map_err(|_| io::ErrorKind::BrokenPipe)?;
    }
    Ok(())
}

/// Answers a request, unless it is a call. That is returned for the turn to answer.
fn answer(door: &Door, writer: &rpc::Writer, id: Value, method: &str, params: Value) -> Option<Event> {
    match method {
        "initialize" => {
            let version =
                VERSIONS.into_iter().find(|version| params["protocolVersion"] == *version).unwrap_or(VERSIONS[0]);
            let about = json!({ "name": SERVER, "version": env!("CARGO_PKG_VERSION") });
            writer.respond(
                &id,
                json!({ "protocolVersion": version, "capabilities": { "tools": {} }, "serverInfo": about }),
            );
        }
        "ping" => writer.respond(&id, json!({})),
        "tools/list" => {
            writer.respond(&id, json!({ "tools": Vec::from_iter(door.tools.iter().map(declared)) }));
        }
        "tools/call" => match door.tools.iter().find(|tool| params["name"] == *tool.name) {
            Some(tool) => {
                let input = params["arguments"].as_object().cloned().unwrap_or_default().into();
                return Some(Event::Called(Caller { writer: writer.clone(), request: id }, tool.name.clone(), input));
            }
            None => {
                let text = format!("not run: you have no tool named {}", params["name"]);
                writer.respond(&id, json!({ "content": [texts::text_block(&text)], "isError": true }));
            }
        },
        _ => writer.refuse_method(&id),
    }
    None
}

fn declared(Declaration { name, description, schema }: &Declaration) -> Value {
    json!({ "name": name, "description": description, "inputSchema": schema })
}
