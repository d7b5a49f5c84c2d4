//! What litany runs for each attempt at a model call: a request on standard input, events on standard output.

use std::collections::HashSet;
use std::io::{self, Write};

use brazen::{CanonicalError, ErrorKind, Event};
use serde_json::Value;

use super::Endpoints;
use crate::config::Paths;
use crate::model::error::{Doing, Result, error};
use crate::model::facts::Registration;
use crate::model::name::ProviderName;
use crate::store::{Db, providers, runs};
use crate::substrate::brazen::Reorder;
use crate::substrate::litany::unescape_model;

/// Makes the call for `agent` on the provider that litany named. Whatever goes wrong is an event that litany records.
pub fn run(paths: &Paths, db: &Db, agent: Option<&Registration>, provider: &str) -> io::Result<u8> {
    call(paths, db, agent, provider).or_else(|cause| {
        let error = CanonicalError {
            kind: ErrorKind::Config,
            message: cause.message,
            provider_detail: None,
            retry_after_seconds: None,
        };
        let status = error.exit_code();
        [Event::Error(error), Event::End].iter().try_for_each(|event| writeln!(io::stdout(), "{}", line(event)))?;
        Ok(status)
    })
}

fn call(paths: &Paths, db: &Db, agent: Option<&Registration>, provider: &str) -> Result<u8> {
    let mut request: Value = serde_json::from_reader(io::stdin().lock()).doing("read litany's request")?;
    // A stop is marked before its signal is sent, and that signal misses an adapter that starts just after it.
    if let Some(agent) = agent
        && db.read(|db| runs::is_being_ended(db, agent.handle))?
    {
        return Err(error!(Refused, "the call was not made, because the operator stopped the agent"));
    }
    let name = &address(&mut request, agent).map_or_else(|| provider.parse(), Ok)?;

    let visible = db.read(|db| providers::visible(db, agent.map(|agent| &agent.workspace)))?;
    let provider = visible.into_iter().find(|provider| provider.name == *name).ok_or_else(|| {
        error!(
            NotEnabled,
            "there is no provider {name}; add it with `yog provider add {name}`, or choose another with `yog model`"
        )
    })?;
    let endpoints = Endpoints::with_keys(vec![provider])?;
    let mut relay = Relay { endpoints: &endpoints, reorder: Reorder::new(call_ids(&request)), partial: Vec::new() };
    let argv = ["--json", "--provider", name.as_str()].map(String::from).into();
    endpoints.run(paths, argv, &mut request.to_string().as_bytes(), &mut relay)
}

/// Turns litany's request into the one that is sent. Returns the provider if the agent has a model of its own.
pub fn address(request: &mut Value, agent: Option<&Registration>) -> Option<ProviderName> {
    let request = request.as_object_mut()?;
    let model = unescape_model(request.get("model")?.as_str()?);
    let own = agent.and_then(|agent| agent.setup.as_ref()).filter(|setup| setup.model_pinned).map(|setup| &setup.model);
    request.insert("model".into(), own.map_or(model, |own| own.model.clone()).into());
    request.extend(own?.max_output_tokens.map(|tokens| ("max_tokens".into(), tokens.into())));
    Some(own?.provider.clone())
}

fn call_ids(request: &Value) -> HashSet<String> {
    let messages = request["messages"].as_array().into_iter().flatten();
    let blocks = messages.filter_map(|message| message["content"].as_array()).flatten();
    blocks.filter_map(|block| Some(block["id"].as_str()?.to_owned())).collect()
}

fn line(event: &Event) -> String {
    serde_json::to_string(event).expect("brazen's events are JSON")
}

/// Stands between brazen's output and litany.
struct Relay<'a> {
    endpoints: &'a Endpoints,
    reorder: Reorder,
    partial: Vec<u8>,
}

impl Write for Relay<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            for event in self.reorder.push(serde_json::from_slice(&std::mem::take(&mut self.partial))?) {
                let text =
                    if let Event::Error(_) = event { self.endpoints.without_keys(&line(&event)) } else { line(&event) };
                writeln!(io::stdout(), "{text}")?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
