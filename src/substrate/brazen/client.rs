//! Runs brazen on yog's providers and keys, and on nothing of the user's own brazen set-up.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use brazen::{AmbientSpec, CachedModels, Cred, CredStore, ModelCache, Route, Secret, Transport};
use serde_json::json;

use crate::model::error::{Doing, Result, bail};
use crate::model::provider::{Key, Protocol, Provider};
use crate::substrate::file_in_memory;

/// The header that Anthropic's protocol requires of every request.
pub const ANTHROPIC_VERSION: (&str, &str) = ("anthropic-version", "2023-06-01");

pub struct Endpoint {
    pub provider: Provider,
    pub key: Option<Key>,
}

impl Endpoint {
    /// The header that takes the key as it is. Without one, the key is a bearer token.
    fn own_header(&self) -> Option<&'static str> {
        match (self.provider.auth, self.provider.protocol) {
            (None, Protocol::AnthropicMessages) => Some("x-api-key"),
            (None, Protocol::GoogleGenerativeAi) => Some("x-goog-api-key"),
            _ => None,
        }
    }

    /// The header with the key, for a request that brazen does not make.
    pub fn key_header(&self) -> Option<(String, String)> {
        let key = self.key.as_ref()?.0.clone();
        Some(match self.own_header() {
            Some(header) => (header.into(), key),
            None => ("Authorization".into(), format!("Bearer {key}")),
        })
    }
}

pub struct Client<'a> {
    pub endpoints: &'a [Endpoint],
    pub transport: &'a dyn Transport,
    pub silence: Duration,
    pub cache: &'a Path,
}

impl Client<'_> {
    /// Runs one `bz` command line, and returns its exit status.
    pub fn run(
        &self,
        argv: Vec<String>,
        input: &mut dyn Read,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<u8> {
        // brazen takes its config only as a path.
        let config = file_in_memory(self.config().as_bytes()).doing("configure brazen")?;
        let env = [("BRAZEN_CONFIG".to_owned(), format!("/proc/self/fd/{}", config.as_raw_fd()))];
        let args = brazen::Args { argv, env: brazen::EnvSnapshot(env.into()), tty: false, stdout_tty: false };

        let transport = self.transport;
        let store = self;
        let cache = self;
        let clock = &brazen::native::SystemClock;
        Ok(match brazen::route(&args.argv) {
            Route::Run => {
                let stash = &brazen::ReplayStash::new(self.cache);
                brazen::run(args, input, stdout, stderr, &brazen::Host { transport, store, cache, clock, stash })
            }
            Route::ListModels => {
                brazen::list_models(&args, &mut brazen::ListIo { stdout, stderr, transport, store, cache, clock })
            }
            Route::ListProviders => brazen::list_providers(&args, &mut brazen::ProvidersIo { stdout, stderr, store }),
            Route::CountTokens => brazen::count_tokens(
                &args,
                input,
                &mut brazen::CountIo { stdout, stderr, transport, store, cache, clock },
            ),
            Route::Login | Route::Serve => {
                bail!(
                    Refused,
                    "yog neither logs in nor opens a port; store a key with `yog provider add NAME --key-stdin`"
                )
            }
        })
    }

    fn config(&self) -> String {
        let row = |endpoint @ Endpoint { provider, key }: &Endpoint| {
            let (auth, header, scheme) = match endpoint.own_header() {
                Some(header) => ("api_key", header, "raw"),
                None => ("bearer", "Authorization", "bearer"),
            };
            let mut row = json!({
                "name": provider.name,
                "base_url": provider.url,
                "protocol": provider.protocol,
                "auth": if key.is_some() { auth } else { "none" },
                "api_header": { "name": header, "scheme": scheme },
            });
            if provider.protocol == Protocol::AnthropicMessages {
                row["beta_headers"] = json!([ANTHROPIC_VERSION]);
                row["body_defaults"] = json!({ "max_tokens": 4096 });
            }
            row
        };
        let rows: Vec<_> = self.endpoints.iter().map(row).collect();
        toml::to_string(&json!({ "timeout": self.silence.as_secs().max(1), "provider": rows }))
            .expect("it has no nulls")
    }
}

impl CredStore for Client<'_> {
    fn get(&self, provider: &str) -> Option<Cred> {
        let endpoint = self.endpoints.iter().find(|endpoint| endpoint.provider.name.as_str() == provider)?;
        Some(Cred::ApiKey { key: Secret::new(&endpoint.key.as_ref()?.0) })
    }

    fn put(&self, _: &str, _: &Cred) -> io::Result<()> {
        Err(io::Error::other("keys are stored with `yog provider add`"))
    }

    fn discover(&self, _: &AmbientSpec) -> Option<Cred> {
        None
    }
}

/// This cache keeps nothing. With a real one brazen would complete a model id from those it has seen, and yog sends
/// exactly the one that was set.
impl ModelCache for Client<'_> {
    fn get(&self, _: &str) -> Option<CachedModels> {
        None
    }

    fn put(&self, _: &str, _: &CachedModels) {}
}
