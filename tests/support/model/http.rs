//! As much HTTP/1.1 as a model call needs: one request per connection, and a whole or a chunked response.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Result, Write};
use std::net::TcpStream;
use std::time::Instant;

pub struct Received {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub at: Instant,
}

pub fn receive(connection: TcpStream) -> Result<(Received, Response)> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(&connection);
    let lines = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<Result<Vec<String>>>()?;
    let target = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
    // A proxy is given the whole URL.
    let path = target.strip_prefix("http://").and_then(|rest| rest.find('/').map(|at| &rest[at..]));
    let path = path.unwrap_or(target).to_owned();
    let fields = head.iter().skip(1).filter_map(|line| line.split_once(':'));
    let headers: BTreeMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok((Received { path, headers, body, at: Instant::now() }, Response { connection, streaming: false }))
}

pub struct Response {
    connection: TcpStream,
    streaming: bool,
}

impl Response {
    /// Each of `headers` ends with CRLF.
    pub fn whole(mut self, status: u16, headers: &str, json: &str) -> Result<()> {
        self.head(status, &format!("{headers}content-type: application/json\r\ncontent-length: {}", json.len()))?;
        self.connection.write_all(json.as_bytes())
    }

    /// Sends the bytes at once. The first chunk begins the response.
    pub fn chunk(&mut self, bytes: &[u8]) -> Result<()> {
        if !std::mem::replace(&mut self.streaming, true) {
            self.head(200, "content-type: text/event-stream\r\ntransfer-encoding: chunked")?;
        }
        self.connection.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    pub fn end(mut self) -> Result<()> {
        self.chunk(b"")
    }

    fn head(&mut self, status: u16, fields: &str) -> Result<()> {
        self.connection
            .write_all(format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n{fields}\r\n\r\n").as_bytes())
    }
}
