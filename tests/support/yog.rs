//! The fixture: an installed yog, a connection to it, and the scripted model behind it.

use std::path::Path;

use serde_json::{Value, json};

use super::check::has;
use super::systemd::{self, SERVER, systemctl};
use super::{Bus, Fields, Model, Protocol, Reply, Request, await_some, await_true, cli, obey};

pub const PROVIDER: &str = "scripted";
pub const MODEL: &str = "scripted-1";
pub const KEY: &str = "sk-scripted-4f9c1d7e2b";

pub struct Yog {
    pub bus: Bus,
    pub model: Model,
}

impl Yog {
    /// Ready to start agents, whose model follows [`obey`].
    pub fn ready() -> Self {
        Self::scripted(obey)
    }

    /// Ready to start agents, whose model follows `script`.
    pub fn scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let yog = Self::without_provider(script);
        yog.use_protocol(Protocol::Anthropic);
        yog
    }

    /// Just after `yog install`. The model listens, but yog has not been told of it.
    pub fn without_provider(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        cli(&["install"]).ok();
        Self { bus: Bus::connect(), model: Model::serve(script) }
    }

    /// Points every role at the scripted model, in this wire format.
    pub fn use_protocol(&self, protocol: Protocol) {
        let options = json!({"url": self.model.url(protocol), "protocol": protocol.name(), "key": KEY});
        self.bus.call("Workspaces.AddProvider", &[PROVIDER], options);
        self.bus.call("Workspaces.SetModel", &[PROVIDER, MODEL], json!({}));
    }

    /// Starts an agent in a scratch directory, and returns its handle.
    #[track_caller]
    pub fn start(&self, goal: &str) -> String {
        self.start_with(goal, json!({}))
    }

    #[track_caller]
    pub fn start_in(&self, directory: impl AsRef<Path>, goal: &str) -> String {
        self.start_with(goal, json!({"directory": directory.as_ref()}))
    }

    #[track_caller]
    pub fn start_with(&self, goal: &str, options: Value) -> String {
        self.bus.call("Agents.Start", &[goal], options).text("handle").to_owned()
    }

    #[track_caller]
    pub fn message(&self, agent: &str, text: &str) -> Value {
        self.bus.call("Agents.Message", &[agent, text], json!({}))
    }

    #[track_caller]
    pub fn stop(&self, agent: &str) -> Value {
        self.bus.call("Agents.Stop", &[agent], json!({}))
    }

    #[track_caller]
    pub fn get(&self, agent: &str) -> Value {
        self.bus.call("Agents.Get", &[agent], json!({}))
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        self.bus.call("Agents.List", &[], json!({})).items().to_vec()
    }

    /// Every part of the conversation, uncut.
    #[track_caller]
    pub fn transcript(&self, agent: &str) -> Value {
        self.bus.call("Agents.Transcript", &[agent], json!({"full": true}))
    }

    /// The agent's record, once it has these keys with these values.
    #[track_caller]
    pub fn await_agent(&self, agent: &str, wanted: Value) -> Value {
        let mut shown = Value::Null;
        await_some(&format!("agent {agent} to have {wanted}"), || {
            let record = self.get(agent);
            // A failing test shows what the agent went through instead.
            let brief = json!([record["state"], record["stop_reason"], record["failure"]]);
            if std::mem::replace(&mut shown, brief) != shown && record["state"] == "stopped" {
                eprintln!("agent {agent} is {shown}");
            }
            has(&record, &wanted).then_some(record)
        })
    }

    /// The agent's record, once it and all that it started are at rest, for whatever reason.
    #[track_caller]
    pub fn rest(&self, agent: &str) -> Value {
        self.await_agent(agent, json!({"busy": false}))
    }

    /// As [`Self::rest`], for a turn that must end cleanly.
    #[track_caller]
    pub fn finish(&self, agent: &str) -> Value {
        let record = self.rest(agent);
        super::assert_has(&record, json!({"state": "quiescent"}));
        record
    }

    /// The handle of the agent's first child, once it has one.
    #[track_caller]
    pub fn await_child(&self, parent: &str) -> String {
        let find = || self.list().into_iter().find(|agent| agent["parent"] == parent);
        await_some(&format!("a child of {parent}"), find).text("handle").to_owned()
    }

    /// The next call on the bus starts it again.
    pub fn stop_server(&self) {
        systemctl(&["stop", SERVER]).ok();
    }

    /// Sends the server SIGKILL, and returns once systemd has another one running.
    #[track_caller]
    pub fn crash_server(&self) {
        let killed = systemd::property(SERVER, "InvocationID");
        systemd::kill(SERVER);
        await_true("systemd to restart the server", || {
            systemd::property(SERVER, "InvocationID") != killed && systemd::property(SERVER, "SubState") == "running"
        });
    }
}
