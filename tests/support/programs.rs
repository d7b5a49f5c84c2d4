//! The real agent programs that `tests/rig/prepare` installs, and the scripted one in `tests/clients`.

use std::path::Path;

use serde_json::{Value, json};

use super::clients::CHECKOUT;
use super::{Cmd, Fields, KEY, PROVIDER, Protocol, Reply, Request, Yog, await_true, cli, read, systemd};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Program {
    pub engine: &'static str,
    pub protocol: Protocol,
    /// A program shapes its requests after the model's name, so the scripted model goes by a real one.
    pub model: &'static str,
}

pub const CLAUDE: Program = Program { engine: "claude", protocol: Protocol::Anthropic, model: "claude-sonnet-5" };
pub const CODEX: Program = Program { engine: "codex", protocol: Protocol::Responses, model: "gpt-6.2-sol" };
pub const GEMINI: Program = Program { engine: "gemini", protocol: Protocol::Gemini, model: "gemini-3.8-flash" };
pub const OPENCODE: Program = Program { engine: "opencode", protocol: Protocol::OpenAi, model: super::MODEL };

/// The name of the scripted program in [`scripted_engine`].
pub const SCRIPTED: &str = "scripted";

/// The lines of `config.yaml` that name the scripted program, with its model calls passing through yog.
pub fn scripted_engine() -> String {
    format!(
        "engines:
  {SCRIPTED}:
    command: [/usr/bin/python3, -B, {CHECKOUT}/tests/clients/agent.py]
    protocol: anthropic_messages
    env: {{MODEL_URL: '{{url}}', MODEL_KEY: '{{key}}', MODEL: '{{model}}', SESSIONS: '{{home}}'}}
"
    )
}

/// A PATH with the real programs on it. Only a session that has no way out gets it.
pub fn path() -> String {
    let devices = read("/proc/net/dev");
    let routes = read("/proc/net/route");
    assert!(routes.lines().count() <= 1, "real programs run only in `offline`, and this has:\n{devices}");
    let tools = format!("{CHECKOUT}/target/tools");
    let mut folders = vec![format!("{tools}/node-runtime/bin"), format!("{tools}/programs/node_modules/.bin")];
    if std::env::var_os("YOG_TEST_ALL_PROGRAMS").is_some() {
        folders.push(format!("{tools}/more-programs/node_modules/.bin"));
    }
    format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap())
}

/// `yog ARGS…` in a shell that has the real programs.
pub fn cli_with_programs(args: &[&str]) -> Cmd {
    cli(args).env("PATH", path())
}

impl Program {
    /// Installs yog, with a key for the scripted model in this program's protocol.
    pub fn install(self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Yog {
        let yog = Yog::without_provider(script);
        let options = json!({"url": yog.model.url(self.protocol), "protocol": self.protocol.name(), "key": KEY});
        yog.bus.call("Workspaces.AddProvider", &[PROVIDER], options);
        yog.bus.call("Workspaces.SetModel", &[PROVIDER, self.model], json!({}));
        yog.bus.call("Policy.SetPrice", &[PROVIDER, self.model], json!({"input": 1000, "output": 1000}));
        yog
    }

    /// Starts an agent with further arguments of `yog start`, and returns what that prints.
    #[track_caller]
    pub fn start_with(self, directory: impl AsRef<Path>, goal: &str, arguments: &[&str]) -> Value {
        cli_with_programs(&["start", goal, "--engine", self.engine]).args(arguments).dir(directory).json()
    }

    #[track_caller]
    pub fn start(self, directory: impl AsRef<Path>, goal: &str) -> String {
        self.start_with(directory, goal, &[]).text("handle").to_owned()
    }
}

#[track_caller]
pub fn await_no_agent_units() {
    let is_gone = |pattern: &&str| systemd::units(pattern).is_empty();
    await_true("the units of drivers, programs and MCP servers to go", || {
        ["yog-agent-*", "yog-program-*", "yog-mcp-*"].iter().all(is_gone)
    });
}
