//! A D-Bus client that knows only the public contract. Options go in as JSON, and records come out as JSON.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use serde_json::{Value, json};
use zbus::{Connection, Message, MessageStream, Structure, Variant};

use super::check::{PATIENCE, excerpt, has};
use super::{Cmd, await_some, home};

pub const NAME: &str = "org.yog.Yog1";
pub const PATH: &str = "/org/yog/Yog1";

/// `busctl --user ARGS…`
pub fn busctl(args: &[&str]) -> Cmd {
    Cmd::new("busctl", &["--user"]).args(args)
}

/// Calls a method such as `Agents.Get` through `busctl`, for arguments of an exact type. The signature comes first.
pub fn busctl_call(method: &str, args: &[&str]) -> Cmd {
    let (interface, member) = split(method);
    busctl(&["--json=short", "call", "--", NAME, PATH, &interface, member]).args(args)
}

fn split(method: &str) -> (String, &str) {
    let (interface, member) = method.split_once('.').expect("a name such as Agents.Get");
    (format!("{NAME}.{interface}"), member)
}

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    /// Without `org.yog.Yog1.Error.`, if it began with that.
    pub name: String,
    pub message: String,
}

#[derive(Clone)]
pub struct Bus(Connection);

impl Bus {
    pub fn connect() -> Self {
        Self::try_connect().unwrap()
    }

    pub fn try_connect() -> zbus::Result<Self> {
        // Outside a session this would be a real user's bus.
        home();
        let address = std::env::var("DBUS_SESSION_BUS_ADDRESS").unwrap();
        let connect =
            async { zbus::connection::Builder::address(address.as_str()).method_timeout(PATIENCE).build().await };
        zbus::block_on(connect).map(Self)
    }

    /// Calls a method such as `Agents.Get`, which must succeed.
    #[track_caller]
    pub fn call(&self, method: &str, args: &[&str], options: Value) -> Value {
        match self.try_call(method, args, options) {
            Ok(result) => result,
            Err(refusal) => panic!("{method} failed: {refusal:?}"),
        }
    }

    /// The message of a call that must fail with the error `name`.
    #[track_caller]
    pub fn refused(&self, name: &str, method: &str, args: &[&str], options: Value) -> String {
        let call = format!("{method}({}, {})", excerpt(&format!("{args:?}")), excerpt(&options.to_string()));
        match self.try_call(method, args, options) {
            Err(refusal) if refusal.name == name => refusal.message,
            other => panic!("wanted {name} from {call}, and got {other:?}"),
        }
    }

    pub fn try_call(&self, method: &str, args: &[&str], options: Value) -> Result<Value, Refusal> {
        let options = options.as_object().expect("options are an object").iter();
        let options: HashMap<&str, Variant> = options.map(|(name, value)| (name.as_str(), to_variant(value))).collect();
        let (interface, member) = split(method);
        match *args {
            [] => self.send(&interface, member, &(options,)),
            [a] => self.send(&interface, member, &(a, options)),
            [a, b] => self.send(&interface, member, &(a, b, options)),
            [a, b, c] => self.send(&interface, member, &(a, b, c, options)),
            _ => panic!("no method takes {} strings", args.len()),
        }
    }

    /// `Jobs.Attach`, the one method that returns a descriptor beside its record.
    #[track_caller]
    pub fn attach(&self, job: &str) -> (UnixStream, Value) {
        let (interface, member) = split("Jobs.Attach");
        let body = (job, HashMap::<&str, Variant>::new());
        let reply = zbus::block_on(self.0.call_method(Some(NAME), PATH, Some(&*interface), member, &body)).unwrap();
        let body = reply.body();
        let (fd, record): (zbus::OwnedFd, HashMap<String, Variant>) = body.deserialize().unwrap();
        let stream = UnixStream::from(std::os::fd::OwnedFd::from(fd));
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        (stream, record.iter().map(|(key, value)| (key.clone(), to_json(value))).collect())
    }

    /// A property such as `Manager.Running`.
    pub fn property(&self, name: &str) -> Value {
        self.send("org.freedesktop.DBus.Properties", "Get", &split(name)).unwrap()
    }

    fn send(
        &self,
        interface: &str,
        member: &str,
        body: &(impl serde::Serialize + zbus::DynamicType),
    ) -> Result<Value, Refusal> {
        self.exchange(interface, member, body).map(|reply| first_argument(&reply))
    }

    /// Any call at all, and its reply as it came.
    pub fn exchange(
        &self,
        interface: &str,
        member: &str,
        body: &(impl serde::Serialize + zbus::DynamicType),
    ) -> Result<Message, Refusal> {
        match zbus::block_on(self.0.call_method(Some(NAME), PATH, Some(interface), member, body)) {
            Ok(reply) => Ok(reply),
            Err(zbus::Error::MethodError(name, message, _)) => Err(Refusal {
                name: name.as_str().trim_start_matches("org.yog.Yog1.Error.").to_owned(),
                message: message.unwrap_or_default(),
            }),
            Err(zbus::Error::FDO(cause)) => {
                Err(Refusal { name: zbus::DBusError::name(&*cause).to_string(), message: cause.to_string() })
            }
            Err(zbus::Error::InputOutput(cause)) => {
                Err(Refusal { name: "org.freedesktop.DBus.Error.Disconnected".into(), message: cause.to_string() })
            }
            Err(cause) => panic!("cannot call {interface}.{member}: {cause}"),
        }
    }

    /// Collects a signal such as `Agents.Changed` from now on, across restarts of the server.
    pub fn listen(&self, signal: &str) -> Signals {
        let (interface, member) = split(signal);
        let rule = format!("type='signal',interface='{interface}',member='{member}'");
        let mut stream = zbus::block_on(MessageStream::for_match_rule(rule.as_str(), &self.0, None)).unwrap();
        let signals = Signals::default();
        let heard = signals.0.clone();
        std::thread::spawn(move || {
            while let Some(Ok(message)) = zbus::block_on(stream.next()) {
                heard.lock().unwrap().push(arguments(&message));
            }
        });
        signals
    }
}

#[derive(Default)]
pub struct Signals(Arc<Mutex<Vec<Vec<Value>>>>);

impl Signals {
    /// The arguments of each signal so far.
    pub fn all(&self) -> Vec<Vec<Value>> {
        self.0.lock().unwrap().clone()
    }

    /// The first signalled record that has these keys with these values.
    #[track_caller]
    pub fn await_record(&self, wanted: Value) -> Value {
        await_some(&format!("a signal with {wanted}"), || {
            self.all().into_iter().flatten().find(|record| has(record, &wanted))
        })
    }
}

fn first_argument(message: &Message) -> Value {
    arguments(message).into_iter().next().unwrap_or_default()
}

fn arguments(message: &Message) -> Vec<Value> {
    let body = message.body();
    if body.is_empty() {
        return Vec::new();
    }
    let arguments = body.deserialize::<Structure>().unwrap();
    // Only `Bus::attach` has a use for a descriptor.
    arguments.fields().iter().filter(|argument| !matches!(argument, Variant::Fd(_))).map(to_json).collect()
}

/// Lists are `as` and maps are `a{ss}`, which is all that any option takes.
fn to_variant(value: &Value) -> Variant<'_> {
    fn text(value: &Value) -> &str {
        value.as_str().expect("an option's members are strings")
    }
    match value {
        Value::Null => panic!("D-Bus has no null; leave the option out"),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap().into(), Variant::from),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| (key.as_str(), text(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn to_json(variant: &Variant<'_>) -> Value {
    match variant {
        Variant::Bool(flag) => json!(flag),
        Variant::U8(number) => json!(number),
        Variant::I16(number) => json!(number),
        Variant::U16(number) => json!(number),
        Variant::I32(number) => json!(number),
        Variant::U32(number) => json!(number),
        Variant::I64(number) => json!(number),
        Variant::U64(number) => json!(number),
        Variant::F64(number) => json!(number),
        Variant::Str(text) => json!(text.as_str()),
        Variant::ObjectPath(path) => json!(path.as_str()),
        Variant::Variant(inner) => to_json(inner),
        Variant::Array(items) => items.inner().iter().map(to_json).collect(),
        Variant::Structure(fields) => fields.fields().iter().map(to_json).collect(),
        Variant::Dict(map) => {
            let member = |(key, value)| (to_json(key).as_str().expect("keys are strings").to_owned(), to_json(value));
            Value::Object(map.iter().map(member).collect())
        }
        other => panic!("no record holds {other:?}"),
    }
}
