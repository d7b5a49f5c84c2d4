//! Model calls: the keys, the transport, and the adapter that litany runs for each call.

pub mod adapter;
pub mod keys;
pub mod spending;
mod transport;

use std::io::{self, Read, Write};

use brazen::{Delta, Event};
use serde_json::json;

use crate::config::{Config, Paths};
use crate::model::error::{Result, error};
use crate::model::provider::Provider;
use crate::store::ledger::Account;
use crate::store::{Db, providers};
use crate::substrate::brazen::{Client, Endpoint};

/// The providers that one call may use, with their keys.
pub struct Endpoints(Vec<Endpoint>);

impl Endpoints {
    pub fn with_keys(providers: Vec<Provider>) -> Result<Self> {
        let endpoint = |provider: Provider| {
            Ok(Endpoint { key: provider.key_file.as_deref().map(keys::read).transpose()?, provider })
        };
        providers.into_iter().map(endpoint).collect::<Result<_>>().map(Self)
    }

    /// Runs one `bz` command line, and returns its exit status.
    pub fn run(&self, paths: &Paths, argv: Vec<String>, input: &mut dyn Read, output: &mut dyn Write) -> Result<u8> {
        let silence = Config::in_force(paths).model_calls.silence.0;
        let client = Client { endpoints: &self.0, transport: &transport::Http, silence, cache: &paths.cache() };
        client.run(argv, input, output, &mut std::io::stderr())
    }

    /// Providers quote a key that they refuse, and what they say ends up in rows.
    fn without_keys(&self, text: &str) -> String {
        let keys = self.0.iter().filter_map(|endpoint| endpoint.key.as_ref()).filter(|key| key.0.len() >= 4);
        keys.fold(text.to_owned(), |text, key| text.replace(&key.0, "[key]"))
    }
}

/// Makes one model call, counts it in the ledger, and hands each event to `receive`. Returns brazen's exit status.
fn call(
    paths: &Paths,
    db: &Db,
    account: Account<'_>,
    request: &serde_json::Value,
    receive: &mut dyn FnMut(Event) -> io::Result<()>,
) -> Result<u8> {
    let (name, visible) =
        (account.provider, db.read(|db| providers::visible(db, account.agent.map(|agent| &agent.workspace)))?);
    let provider = visible.into_iter().find(|provider| provider.name == *name).ok_or_else(|| {
        error!(
            NotEnabled,
            "there is no provider {name}; add it with `yog provider add {name}`, or choose another with `yog model`"
        )
    })?;
    let endpoints = Endpoints::with_keys(vec![provider])?;
    let mut count = spending::Count::new(db, account);
    let each_line = |line: &[u8]| {
        let mut event = serde_json::from_slice(line)?;
        if let Event::Error(_) = event {
            event = serde_json::from_str(&endpoints.without_keys(&String::from_utf8_lossy(line)))?;
        }
        // A call that cannot be counted ends here, or limits would not hold.
        count.take(&event).map_err(io::Error::other)?;
        receive(event)
    };
    let argv = ["--json", "--provider", name.as_str()].map(String::from).into();
    endpoints.run(paths, argv, &mut request.to_string().as_bytes(), &mut Lines(Vec::new(), each_line))
}

/// Makes a model call of yog's own, with no tools, and returns the text of the reply.
pub fn ask(paths: &Paths, db: &Db, account: Account<'_>, instructions: &str, question: &str) -> Result<String> {
    let block = |text: &str| json!([{ "type": "text", "text": text }]);
    let messages = json!([{ "role": "user", "content": block(question) }]);
    let request =
        json!({ "model": account.model, "max_tokens": 2000, "system": block(instructions), "messages": messages });
    let (mut reply, mut failure) = (String::new(), None);
    call(paths, db, account, &request, &mut |event| {
        match event {
            Event::ContentDelta { delta: Delta::TextDelta(text), .. } => reply += &text,
            Event::Error(error) => failure = Some(error!(Failed, "{}", crate::substrate::brazen::describe(&error))),
            _ => {}
        }
        Ok(())
    })?;
    failure.map_or(Ok(reply), Err)
}

/// Hands whatever is written to it to a function, a line at a time.
struct Lines<F>(Vec<u8>, F);

impl<F: FnMut(&[u8]) -> io::Result<()>> Write for Lines<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.0.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.1(&std::mem::take(&mut self.0))?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
