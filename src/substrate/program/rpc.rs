//! JSON-RPC with one message on each line, as both ACP and MCP use it.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::model::text::one_line;

/// The longest line that is read.
pub const LINE_BYTES: usize = 16 << 20;
const METHOD_NOT_FOUND: i64 = -32601;

#[derive(Debug, PartialEq)]
pub enum Message {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    Response {
        id: Value,
        result: Result<Value, RemoteError>,
    },
    /// The start of a line that is no message.
    Garbage(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct RemoteError {
    pub code: i64,
    pub message: String,
    pub data: Value,
}

impl std::fmt::Display for RemoteError {
    /// Some programs say only "Internal error", and put the cause beside that.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cause = [&self.data["details"], &self.data["message"], &self.data].into_iter().find_map(Value::as_str);
        let message = self.message.trim_start_matches("Internal error: ");
        f.write_str(&one_line(&cause.map_or(message.to_owned(), |cause| format!("{message}: {cause}")), 600))
    }
}

impl Message {
    pub fn parse(line: &[u8]) -> Self {
        let garbage = || Self::Garbage(one_line(&String::from_utf8_lossy(&line[..line.len().min(400)]), 200));
        let Ok(Value::Object(mut fields)) = serde_json::from_slice(line) else { return garbage() };
        let mut take = |key: &str| fields.remove(key).unwrap_or_default();
        match (take("id"), take("method"), take("error")) {
            (Value::Null, Value::String(method), _) => Self::Notification { method, params: take("params") },
            (id, Value::String(method), _) => Self::Request { id, method, params: take("params") },
            (Value::Null, ..) => garbage(),
            (id, _, Value::Null) => Self::Response { id, result: Ok(take("result")) },
            (id, _, error) => {
                let code = error["code"].as_i64().unwrap_or_default();
                let message = error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned);
                Self::Response { id, result: Err(RemoteError { code, message, data: error["data"].clone() }) }
            }
        }
    }
}

/// Reads the next message, and gives it with its length. Returns `None` at the end of the stream.
pub fn read(from: &mut impl BufRead) -> io::Result<Option<(Message, usize)>> {
    let mut line = Vec::new();
    match from.take(LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? {
        0 => Ok(None),
        length if length > LINE_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
        length => Ok(Some((Message::parse(&line), length))),
    }
}

/// Writes messages from a thread of its own, so that a peer that does not read holds nobody up.
#[derive(Clone)]
pub struct Writer(mpsc::Sender<Value>);

impl Writer {
    /// The stream is closed once every copy of the writer is gone.
    pub fn new(mut to: impl Write + Send + 'static) -> Self {
        let (sender, messages) = mpsc::channel::<Value>();
        std::thread::spawn(move || {
            for message in messages {
                // Whoever reads from the peer learns of its end.
                if to.write_all(format!("{message}\n").as_bytes()).is_err() {
                    break;
                }
            }
        });
        Self(sender)
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.0.send(message);
    }

    pub fn request(&self, id: u64, method: &str, params: Value) {
        self.send(json!({ "id": id, "method": method, "params": params }));
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub fn respond(&self, id: &Value, result: Value) {
        self.send(json!({ "id": id, "result": result }));
    }

    pub fn refuse_method(&self, id: &Value) {
        self.send(
            json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "yog does not offer this method" } }),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_told_by_its_id_and_its_method() {
        let parse = |line: &str| Message::parse(line.as_bytes());
        assert!(matches!(parse(r#"{"id":0,"method":"m"}"#), Message::Request { .. }));
        assert!(matches!(parse(r#"{"method":"m","params":{}}"#), Message::Notification { .. }));
        assert_eq!(parse(r#"{"id":1,"result":null}"#), Message::Response { id: 1.into(), result: Ok(Value::Null) });
        let Message::Response { result: Err(error), .. } =
            parse(r#"{"id":1,"error":{"code":-32603,"message":"Internal error","data":{"details":"no disk"}}}"#)
        else {
            panic!("it is an error")
        };
        assert_eq!(error.to_string(), "Internal error: no disk");
        for garbage in ["Welcome!", "[1]", "{}", "{\"id\":"] {
            assert_eq!(parse(garbage), Message::Garbage(garbage.into()));
        }
    }
}
