//! Model calls: the keys, the transport, and the adapter that litany runs for each call.

pub mod adapter;
pub mod keys;
mod transport;

use std::io::{Read, Write};

use crate::config::{Config, Paths};
use crate::model::error::Result;
use crate::model::provider::Provider;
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
