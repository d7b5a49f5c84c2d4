//! Model calls: what a model is sent, how each server wants it, and what happens when a call fails.

mod attempt;
mod caller;
mod finish;
pub mod keys;
mod probe;
pub mod prompt;
pub mod relay;
pub mod spending;
mod target;
mod transport;
mod wire;

use std::io::{Read, Write};

pub use self::caller::{Caller, Progress, Unanswered};
pub use self::target::Target;
pub use self::transport::is_loopback;
pub use self::wire::USUAL_TOKENS_PER_BYTE;
use crate::config::{InForce, Paths};
use crate::model::error::Result;
use crate::model::provider::Provider;
use crate::substrate::brazen::{Client, Endpoint};

/// Runs one `bz` command line on these providers, and returns its exit status.
pub fn run_brazen(
    paths: &Paths,
    providers: Vec<Provider>,
    argv: Vec<String>,
    input: &mut dyn Read,
    output: &mut dyn Write,
) -> Result<u8> {
    let endpoints: Vec<Endpoint> = providers.into_iter().map(keys::endpoint).collect::<Result<_>>()?;
    let silence = InForce::now(paths).config().model_calls.silence.0;
    let client = Client { endpoints: &endpoints, transport: &transport::Http, silence, cache: &paths.cache() };
    client.run(argv, input, output, &mut std::io::stderr())
}
