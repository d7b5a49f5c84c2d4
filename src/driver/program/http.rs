//! As much HTTP/1.1 as a program's calls need: one request on each connection, and a chunked response.

use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;

use crate::provider::relay::Recipient;

const HEAD_BYTES: u64 = 64 << 10;
/// No provider takes a larger request.
const BODY_BYTES: u64 = 64 << 20;

pub struct Head {
    pub target: String,
    pub is_post: bool,
    pub headers: Vec<(String, String)>,
}

impl Head {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let (mut bytes, mut from) = (Vec::new(), from.take(HEAD_BYTES));
        while !bytes.ends_with(b"\r\n\r\n") {
            if from.read_until(b'\n', &mut bytes)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes).map_err(io::Error::other)?;
        let header = |header: &httparse::Header<'_>| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        };
        Ok(Self {
            target: request.path.unwrap_or_default().to_owned(),
            is_post: request.method == Some("POST"),
            headers: request.headers.iter().map(header).collect(),
        })
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Reads the body. Returns `None` if it is too large.
    pub fn read_body(&self, from: impl Read) -> io::Result<Option<Vec<u8>>> {
        let length = self.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        if length > BODY_BYTES {
            return Ok(None);
        }
        let mut body = Vec::with_capacity(length as usize);
        from.take(length).read_to_end(&mut body)?;
        Ok(Some(body))
    }

    pub fn has_token(&self, token: &str) -> bool {
        let given = ["authorization", "x-api-key", "x-goog-api-key"].into_iter().filter_map(|name| self.header(name));
        given.map(|value| value.trim_start_matches("Bearer ")).any(|value| value == token)
    }
}

/// The answer to one request, after which the connection is closed.
pub struct Response(pub TcpStream);

impl Response {
    /// Answers with an error in the form that all providers share.
    pub fn refuse(mut self, status: u16, message: &str) -> io::Result<()> {
        let body = json!({ "type": "error", "error": { "type": "invalid_request_error", "message": message } });
        self.begin(status, &[("content-type".into(), "application/json".into())])?;
        self.send(body.to_string().as_bytes())?;
        self.end()
    }

    /// Gives no answer, until the program gives the request up.
    pub fn withhold(mut self) -> io::Result<()> {
        self.0.set_read_timeout(None)?;
        io::copy(&mut self.0, &mut io::sink()).map(drop)
    }
}

impl Recipient for Response {
    fn begin(&mut self, status: u16, headers: &[(String, String)]) -> io::Result<()> {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} -\r\n{headers}connection: close\r\ntransfer-encoding: chunked\r\n\r\n");
        self.0.write_all(head.as_bytes())
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        // An empty chunk would end the body.
        if bytes.is_empty() {
            return Ok(());
        }
        self.0.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    fn end(&mut self) -> io::Result<()> {
        self.0.write_all(b"0\r\n\r\n")
    }

    fn has_left(&self) -> bool {
        matches!(poll(&mut [PollFd::new(&self.0, PollFlags::RDHUP)], Some(&Timespec::default())), Ok(1..))
    }
}
