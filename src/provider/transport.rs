//! reqwest as brazen's transport.

use std::io::Read;
use std::time::Duration;

use brazen::{CanonicalError, ErrorKind, Method, Transport, TransportResponse, WireRequest};

use crate::model::error::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Http;

impl Transport for Http {
    fn send(&self, wire: WireRequest) -> Result<TransportResponse, CanonicalError> {
        let failure =
            |kind, message| CanonicalError { kind, message, provider_detail: None, retry_after_seconds: None };
        if wire.exec.is_some() {
            return Err(failure(ErrorKind::Config, "yog reaches providers over HTTP only".into()));
        }
        let mut response = request(wire).map_err(|cause| failure(ErrorKind::Transport, with_causes(&cause)))?;
        let status = response.status().as_u16();
        let retry_after = response.headers().get("retry-after").and_then(|value| Some(value.to_str().ok()?.to_owned()));
        let mut buffer = [0; 16 << 10];
        let chunks = std::iter::from_fn(move || match response.read(&mut buffer) {
            Ok(0) => None,
            read => Some(read.map(|length| buffer[..length].to_vec())),
        });
        Ok(TransportResponse { status, retry_after, body: Box::new(chunks) })
    }
}

fn request(wire: WireRequest) -> reqwest::Result<reqwest::blocking::Response> {
    let mut client = reqwest::blocking::Client::builder()
        .user_agent(concat!("yog/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // In the blocking client this bounds the wait for the headers and for each read, not the whole call.
        .timeout(wire.timeouts.idle.or(wire.timeouts.response).map(Duration::from_secs))
        // A redirect would carry the key's header to another host.
        .redirect(reqwest::redirect::Policy::none());
    if wire.url.starts_with("http://") {
        // Loading the system's certificates takes longer than a call to a local model needs to begin.
        client = client.tls_certs_only([]);
    }
    let client = client.build()?;
    let request = match wire.method {
        Method::Get => client.get(&wire.url),
        Method::Post => client.post(&wire.url).body(wire.body),
    };
    wire.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send()
}
