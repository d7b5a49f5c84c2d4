//! What litany runs for each attempt at a model call: a request on standard input, events on standard output.

use std::collections::HashSet;
use std::io::{self, Write};

use brazen::{CanonicalError, ErrorKind, Event};
use serde_json::Value;

use super::spending;
use crate::config::Paths;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::Registration;
use crate::model::name::ProviderName;
use crate::store::ledger::{Account, Purpose};
use crate::store::{Db, runs};
use crate::substrate::brazen::Reorder;
use crate::substrate::litany::unescape_model;

/// Makes the call for `agent` on the provider that litany named. Whatever goes wrong is an event that litany records.
///
/// `park` is told of a spending limit that keeps the call from being made.
pub fn run(
    paths: &Paths,
    db: &Db,
    agent: Option<&Registration>,
    provider: &str,
    park: impl FnOnce(Account<'_>, &str) -> Result<()>,
) -> io::Result<u8> {
    call(paths, db, agent, provider, park).or_else(|cause| {
        // litany does not retry this kind.
        let error = CanonicalError {
            kind: ErrorKind::Config,
            message: cause.message,
            provider_detail: None,
            retry_after_seconds: None,
        };
        let status = error.exit_code();
        [Event::Error(error), Event::End].iter().try_for_each(print)?;
        Ok(status)
    })
}

fn call(
    paths: &Paths,
    db: &Db,
    agent: Option<&Registration>,
    provider: &str,
    park: impl FnOnce(Account<'_>, &str) -> Result<()>,
) -> Result<u8> {
    let mut request: Value = serde_json::from_reader(io::stdin().lock()).doing("read litany's request")?;
    // A stop is marked before its signal is sent, and that signal misses an adapter that starts just after it.
    if let Some(agent) = agent
        && db.read(|db| runs::is_being_ended(db, agent.handle))?
    {
        bail!(Refused, "the call was not made, because the operator stopped the agent");
    }
    let provider = &address(&mut request, agent).map_or_else(|| provider.parse(), Ok)?;
    let account =
        Account { purpose: Purpose::Agent, agent, provider, model: request["model"].as_str().unwrap_or_default() };
    if let Some(why) = db.read(|db| spending::obstacle(db, account))? {
        park(account, &why)?;
        bail!(LimitExceeded, "the call was not made: {why}");
    }
    let mut reorder = Reorder::new(call_ids(&request));
    super::call(paths, db, account, &request, &mut |event| reorder.push(event).iter().try_for_each(print))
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

fn print(event: &Event) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(event)?)
}
