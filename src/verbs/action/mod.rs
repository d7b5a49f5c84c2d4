//! What every action shares: its options are checked, it happens once per request id, and it leaves one row.

pub mod crash;
pub mod rows;

use std::borrow::Cow;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::process::{self, random};
use crate::context::{Context, Lock};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Error, Result, bail, error};
use crate::model::handle::{Handle, Kind};
use crate::model::limits::{WORD_BYTES, require_text};
use crate::model::name::ContextName;
use crate::model::op::{Op, ROW_BYTES, Verb};
use crate::model::record::{self, Map};
use crate::model::text::{head, quoted};
use crate::store::{handles, requests};

/// These options may hold a secret, so they are in no row.
const UNRECORDED: [&str; 2] = ["key", "environment"];

pub const REQUEST_ID: &str = "request_id";
/// How long a caller is kept waiting for one reply. Most clients give up after 25 s, and yog promises 20.
pub const REPLY_TIME: Duration = Duration::from_secs(19);

/// The form of every action in `verbs`.
pub type Action<const N: usize, O, T> = fn(&Context, &mut Op, [&str; N], O) -> Result<T>;

pub struct Call<const N: usize> {
    pub verb: Verb,
    pub client: String,
    /// The context of a call from inside yog. Any other has that of its option `environment`.
    pub context: Option<ContextName>,
    /// The operator's process that waits for the result, and so will show them an error.
    pub reader: Option<u32>,
    pub args: [String; N],
    pub options: Map,
}

/// Runs an action and writes its row. A repeat of a request id returns the first result.
pub fn perform<const N: usize, O: DeserializeOwned, T: Serialize>(
    cx: &Context,
    call: Call<N>,
    action: Action<N, O, T>,
) -> Result<Value> {
    let Call { verb, client, context, reader, args, mut options } = call;
    let args = args.each_ref().map(String::as_str);
    let id = options.remove(REQUEST_ID);
    let body = |op: &mut Op| {
        let parsed = record::options(options.clone())?;
        // The options go into the row only once they are known, since an unknown one could be a misspelt `key`.
        op.argv.extend(shown_options(&options));
        action(cx, op, args, parsed).map(|result| record::to_value(&result))
    };
    let context = context.or_else(|| Environment::deserialize(options.get("environment")?).ok()?.context().ok()?);
    let asked = Asked { cx, verb, client: &client, context, reader, args: &args };
    match id.map(request_id) {
        None => asked.without_id(&body),
        Some(Ok(id)) => asked.with_id(&id, &digest(verb, &args, &options), &body),
        Some(Err(wrong)) => asked.refuse(wrong),
    }
}

/// Who asks for an action from inside yog, such as a fleet or an agent's tool. The action gets a row of its own.
pub struct Caller<'a> {
    pub client: &'a str,
    pub context: Option<&'a ContextName>,
    pub request_id: Option<String>,
}

impl<'a> Caller<'a> {
    /// Makes a caller that never repeats its call.
    pub fn named(client: &'a str, context: Option<&'a ContextName>) -> Self {
        Self { client, context, request_id: None }
    }

    /// Makes the caller for one part of the action of `op`. A repeat of that action repeats the same request.
    pub fn within(op: &'a Op, action: &str, part: impl std::fmt::Display) -> Self {
        Self {
            client: &op.client,
            context: op.context.as_ref(),
            request_id: Some(format!("{action} {} {part}", op.id)),
        }
    }

    /// Whether a crash has cut this caller's request short.
    pub fn is_unfinished(&self, cx: &Context) -> Result<bool> {
        let Some(id) = &self.request_id else { return Ok(false) };
        Ok(cx.db.read(|db| requests::find(db, id))?.is_some_and(|request| request.result.is_none()))
    }

    pub fn call<const N: usize, O: Serialize + DeserializeOwned, T: Serialize + DeserializeOwned>(
        &self,
        cx: &Context,
        verb: Verb,
        action: Action<N, O, T>,
        args: [&str; N],
        options: O,
    ) -> Result<T> {
        let mut options = record::to_map(&options);
        if let Some(id) = &self.request_id {
            options.insert(REQUEST_ID.into(), id.as_str().into());
        }
        let (client, context) = (self.client.into(), self.context.cloned());
        let call = Call { verb, client, context, reader: None, args: args.map(String::from), options };
        serde_json::from_value(perform(cx, call, action)?).doing("read the result")
    }
}

/// An action with its arguments and its options, which only lacks its row.
type Body<'a> = &'a dyn Fn(&mut Op) -> Result<Value>;

struct Asked<'a> {
    cx: &'a Context,
    verb: Verb,
    client: &'a str,
    context: Option<ContextName>,
    reader: Option<u32>,
    args: &'a [&'a str],
}

impl Asked<'_> {
    fn with_id(&self, id: &str, digest: &str, body: Body<'_>) -> Result<Value> {
        let cx = self.cx;
        let _request = cx.lock(Lock::Request(id.to_owned()));
        let request = match cx.db.write(|db| requests::begin(db, id, digest)) {
            Ok(request) if request.digest == digest => request,
            Ok(_) => {
                let id = quoted(id);
                return self
                    .refuse(error!(InvalidArgs, "the request id {id} was used for another request; use a new one"));
            }
            Err(cause) => return self.refuse(cause),
        };
        if let Some(first_result) = request.result {
            return first_result;
        }
        // After a crash this runs again with the same row id, by which the action finds the steps that it has done.
        let (mut op, result) = self.attempt(request.op, body);
        crash::before_result(&op, &result);
        op.request_id = Some(id.to_owned());
        let mut stored = cx.db.write(|db| requests::finish(db, id, &without_secret(self.verb, &result), &op));
        crash::point(&op, "result stored");
        if self.write_row(op) && stored.is_ok() {
            stored = cx.db.write(|db| requests::logged(db, id));
        }
        if let Err(cause) = stored {
            log::error!("The result of request {id:?} is not stored: {cause}");
        }
        result
    }

    fn without_id(&self, body: Body<'_>) -> Result<Value> {
        let cx = self.cx;
        // A broken database must not also cost the row that says so.
        let id = cx.db.write(|db| handles::mint(db, Kind::Op)).unwrap_or_else(|_| Handle::draw(random));
        let (op, result) = self.attempt(id, body);
        self.write_row(op);
        // Steps that stay are pruned with the old requests.
        let _ = cx.db.write(|db| requests::forget_steps(db, id));
        result
    }

    fn refuse(&self, cause: Error) -> Result<Value> {
        self.without_id(&|_| Err(cause.clone()))
    }

    fn attempt(&self, id: Handle, body: Body<'_>) -> (Op, Result<Value>) {
        let began = Instant::now();
        let mut op = Op::new(id, self.verb, self.client);
        op.context = self.context.clone();
        op.argv = self.args.iter().map(|arg| head(arg, ROW_BYTES).to_owned()).collect();
        let result = body(&mut op);
        op.duration_ms = Some(began.elapsed().as_millis() as u64);
        if let Err(error) = &result {
            op.fail(error);
        }
        (op, result)
    }

    /// Writes the row, and says whether it could. The action has happened, so a row that cannot be written does not
    /// fail it.
    fn write_row(&self, op: Op) -> bool {
        let cx = self.cx;
        // A call without a request id has been answered without its result once it has taken too long.
        let gets_result = op.request_id.is_some() || op.duration_ms < Some(REPLY_TIME.as_millis() as u64);
        let is_seen = gets_result && self.reader.is_some_and(process::is_running);
        let recorded = if is_seen { cx.record_as_seen(op) } else { cx.record(op) };
        recorded.and_then(|()| cx.log.sync()).inspect_err(|cause| log::error!("{cause}")).is_ok()
    }
}

/// Returns a result as it is stored for a repeat. The only secret in any result is the web view's sign-in code. That is
/// left out, because each row shows its request id, so anybody could make the repeat.
fn without_secret(verb: Verb, result: &Result<Value>) -> Cow<'_, Result<Value>> {
    let (Verb::WebOpen, Ok(Value::Object(invitation))) = (verb, result) else { return Cow::Borrowed(result) };
    let mut invitation = invitation.clone();
    invitation.remove("code");
    Cow::Owned(Ok(invitation.into()))
}

fn request_id(value: Value) -> Result<String> {
    let Value::String(id) = value else { bail!(InvalidArgs, "option `request_id`: expected a string") };
    require_text("request id", &id, WORD_BYTES)?;
    Ok(id)
}

/// Hashes a request without its secrets. A repeat from another shell has another environment, and is still the same
/// request.
fn digest(verb: Verb, args: &[&str], options: &Map) -> String {
    let options: Vec<_> = options.iter().filter(|(name, _)| !UNRECORDED.contains(&name.as_str())).collect();
    let mut hash = Sha256::new();
    serde_json::to_writer(&mut hash, &(verb, args, options)).expect("hashing cannot fail");
    format!("{:x}", hash.finalize())
}

/// Returns the options as a row shows them, without defaults and secrets.
fn shown_options(options: &Map) -> Vec<String> {
    let is_default = |value: &Value| *value == false || value.as_array().is_some_and(Vec::is_empty);
    let shown = options.iter().filter(|(name, value)| !UNRECORDED.contains(&name.as_str()) && !is_default(value));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    // A URL that is refused may be refused for the password in it.
    let safe = |(name, value): &(&String, &Value)| *name != "url" || !text(value).contains(['@', '?']);
    shown.filter(safe).map(|(name, value)| format!("{name}={}", head(&text(value), ROW_BYTES))).collect()
}
