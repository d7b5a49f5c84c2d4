//! What every action shares: its options are checked, it happens once per request id, and it leaves one row.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::process::random;
use crate::context::{Context, Lock};
use crate::model::error::{Doing, Result, bail};
use crate::model::handle::{Handle, Kind};
use crate::model::limits::{WORD_BYTES, require_text};
use crate::model::op::{Op, ROW_BYTES, Verb};
use crate::model::record::{self, Map};
use crate::model::text::{head, quoted};
use crate::store::{clock, handles, mail, requests};

/// How long a request id is remembered.
const MEMORY: Duration = Duration::from_secs(30 * 86400);
/// Options that may hold a secret, and so are in no row.
const UNRECORDED: [&str; 2] = ["key", "environment"];

/// The form of every action in `verbs`.
pub type Action<const N: usize, O, T> = fn(&Context, &mut Op, [&str; N], O) -> Result<T>;

pub struct Call<const N: usize> {
    pub verb: Verb,
    pub client: String,
    pub args: [String; N],
    pub options: Map,
}

pub fn perform<const N: usize, O: DeserializeOwned, T: Serialize>(
    cx: &Context,
    call: Call<N>,
    action: Action<N, O, T>,
) -> Result<Value> {
    let Call { verb, client, args, options } = call;
    let args = args.each_ref().map(String::as_str);
    once(cx, verb, &client, &args, options, &|op, options| {
        let shown = shown_options(&options);
        let options = record::options(options)?;
        // Only now: an unknown option could be a misspelt `key`.
        op.argv.extend(shown);
        action(cx, op, args, options).map(|result| record::to_value(&result))
    })
}

/// Does an action for a part of yog, such as a fleet or an agent's tool, with a row of its own.
pub fn call<const N: usize, O: DeserializeOwned, T: Serialize + DeserializeOwned>(
    cx: &Context,
    verb: Verb,
    client: &str,
    args: [&str; N],
    options: &impl Serialize,
    action: Action<N, O, T>,
) -> Result<T> {
    let call = Call { verb, client: client.into(), args: args.map(String::from), options: record::to_map(options) };
    serde_json::from_value(perform(cx, call, action)?).doing("read the result")
}

/// Options with a request id.
pub struct Once<O>(pub String, pub O);

impl<O: Serialize> Serialize for Once<O> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut options = record::to_map(&self.1);
        options.insert("request_id".into(), self.0.as_str().into());
        options.serialize(serializer)
    }
}

type Body<'a> = &'a dyn Fn(&mut Op, Map) -> Result<Value>;

fn once(cx: &Context, verb: Verb, client: &str, args: &[&str], mut options: Map, body: Body<'_>) -> Result<Value> {
    let attempt = |id: Handle, work: &dyn Fn(&mut Op) -> Result<Value>| {
        let began = Instant::now();
        let mut op = Op::new(id, verb, client);
        op.argv = args.iter().map(|arg| head(arg, ROW_BYTES).to_owned()).collect();
        let result = work(&mut op);
        op.duration_ms = Some(began.elapsed().as_millis() as u64);
        if let Err(error) = &result {
            op.fail(error);
        }
        (op, result)
    };
    let untracked = |work: &dyn Fn(&mut Op) -> Result<Value>| {
        // A broken database must not also cost the row that says so.
        let id = cx.db.write(|db| handles::mint(db, Kind::Op)).unwrap_or_else(|_| Handle::draw(random));
        let (op, result) = attempt(id, work);
        write_row(cx, op);
        result
    };

    let id = match options.remove("request_id").map(request_id).transpose() {
        Ok(Some(id)) => id,
        Ok(None) => return untracked(&|op| body(op, options.clone())),
        Err(wrong) => return untracked(&|_| Err(wrong.clone())),
    };
    let _one_try_at_a_time = cx.lock(Lock::Request(id.clone()));
    let digest = digest(verb, args, &options);
    let request = match cx.db.write(|db| requests::begin(db, &id, &digest)) {
        Ok(request) if request.digest == digest => request,
        Ok(_) => {
            return untracked(&|_| {
                bail!(InvalidArgs, "the request id {} was used for another request; use a new one", quoted(&id))
            });
        }
        Err(cause) => return untracked(&|_| Err(cause.clone())),
    };
    if let Some(first_result) = request.result {
        return first_result;
    }
    // After a crash this runs again, with the same row id. Actions key their effects on that id.
    let (mut op, result) = attempt(request.op, &|op| body(op, options.clone()));
    op.request_id = Some(id.clone());
    let remembered = cx.db.write(|db| requests::finish(db, &id, &result, &op));
    if let Err(cause) =
        remembered.and(if write_row(cx, op) { cx.db.write(|db| requests::logged(db, &id)) } else { Ok(()) })
    {
        log::error!("The result of request {id:?} is not stored: {cause}");
    }
    result
}

/// The action has happened, so a row that cannot be written is reported and does not fail it.
fn write_row(cx: &Context, op: Op) -> bool {
    cx.record(op).and_then(|()| cx.log.sync()).inspect_err(|cause| log::error!("{cause}")).is_ok()
}

fn request_id(value: Value) -> Result<String> {
    let Value::String(id) = value else { bail!(InvalidArgs, "option `request_id`: expected a string") };
    require_text("request id", &id, WORD_BYTES).map(|()| id)
}

/// A repeat from another shell has another environment, and is still the same request.
fn digest(verb: Verb, args: &[&str], options: &Map) -> String {
    let options: Vec<_> = options.iter().filter(|(name, _)| !UNRECORDED.contains(&name.as_str())).collect();
    let mut hash = Sha256::new();
    serde_json::to_writer(&mut hash, &(verb, args, options)).expect("hashing cannot fail");
    format!("{:x}", hash.finalize())
}

fn shown_options(options: &Map) -> Vec<String> {
    let is_default = |value: &Value| *value == false || value.as_array().is_some_and(Vec::is_empty);
    let shown = options.iter().filter(|(name, value)| !UNRECORDED.contains(&name.as_str()) && !is_default(value));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    // A URL that is refused may be refused for the password in it.
    let safe = |(name, value): &(&String, &Value)| *name != "url" || !text(value).contains(['@', '?']);
    shown.filter(safe).map(|(name, value)| format!("{name}={}", head(&text(value), ROW_BYTES))).collect()
}

/// Writes the rows that a crash kept out of the log or the journal, and forgets old request ids.
pub fn recover(cx: &Context) -> Result<()> {
    cx.log.catch_up()?;
    for (id, op, began) in cx.db.read(requests::unlogged)? {
        if !cx.log.has(op.id, began)? {
            cx.record(op)?;
        }
        cx.db.write(|db| requests::logged(db, &id))?;
    }
    cx.db.write(|db| {
        let old = clock::trusted_now(db)?.before(MEMORY);
        requests::forget_before(db, old).and(mail::forget_before(db, old))
    })
}
