//! reqwest as brazen's transport.

use std::io::Read;
use std::net::IpAddr;
use std::time::Duration;

use brazen::{CanonicalError, ErrorKind, Method, Transport, TransportResponse, WireRequest};
use reqwest::blocking::{Client, Response};

use crate::model::error::with_causes;

const CONNECT_SECONDS: u64 = 30;

pub struct Http;

impl Transport for Http {
    fn send(&self, wire: WireRequest) -> Result<TransportResponse, CanonicalError> {
        if wire.exec.is_some() {
            return Err(failure(ErrorKind::Config, "yog reaches providers over HTTP only".into()));
        }
        let mut response = request(wire).map_err(unanswered)?;
        let status = response.status().as_u16();
        let retry_after = header(&response, "retry-after");
        let mut buffer = [0; 16 << 10];
        let chunks = std::iter::from_fn(move || match response.read(&mut buffer) {
            Ok(0) => None,
            read => Some(read.map(|length| buffer[..length].to_vec())),
        });
        Ok(TransportResponse { status, retry_after, body: Box::new(chunks) })
    }
}

pub fn failure(kind: ErrorKind, message: String) -> CanonicalError {
    CanonicalError { kind, message, provider_detail: None, retry_after_seconds: None }
}

pub fn unanswered(cause: reqwest::Error) -> CanonicalError {
    failure(ErrorKind::Transport, with_causes(&cause))
}

pub fn header(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

pub fn request(wire: WireRequest) -> reqwest::Result<Response> {
    let mut client = Client::builder()
        .user_agent(concat!("yog/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(wire.timeouts.connect.unwrap_or(u64::MAX).min(CONNECT_SECONDS)))
        // In the blocking client this bounds the wait for the headers and for each read, not the whole call.
        .timeout(wire.timeouts.idle.or(wire.timeouts.response).map(Duration::from_secs))
        // A redirect would carry the key's header to another host.
        .redirect(reqwest::redirect::Policy::none());
    if wire.url.starts_with("http://") {
        // Loading the system's certificates takes longer than a call to a local model needs to begin.
        client = client.tls_certs_only([]);
    }
    if is_loopback(&wire.url) {
        // A proxy would look for the server on its own machine, and would be given the key.
        client = client.no_proxy();
    }
    let client = client.build()?;
    let request = match wire.method {
        Method::Get => client.get(&wire.url),
        Method::Post => client.post(&wire.url).body(wire.body),
    };
    wire.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send()
}

pub fn is_loopback(url: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(url) else { return false };
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
