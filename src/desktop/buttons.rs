//! What a notification's buttons do.

use std::process::{Command, Stdio};

use super::Desktop;
use crate::bus::Client;
use crate::model::error::{Doing, Result, bail};
use crate::model::handle::Handle;
use crate::model::options::{Answer, Message};
use crate::model::policy::ToolVerdict;
use crate::model::text::one_line;

/// The terminals to try after `$TERMINAL`, each with the argument that comes before the command.
const TERMINALS: [(&str, &str); 10] = [
    ("xdg-terminal-exec", "--"),
    ("x-terminal-emulator", "-e"),
    ("ptyxis", "--"),
    ("kgx", "--"),
    ("gnome-terminal", "--"),
    ("konsole", "-e"),
    ("foot", "--"),
    ("alacritty", "-e"),
    ("kitty", "--"),
    ("xterm", "-e"),
];

/// A notification's button. One that answers names its call, so the server refuses it once another call is held.
#[derive(Debug, Clone, PartialEq)]
pub enum Button {
    Answer { agent: Handle, call: String, verdict: ToolVerdict },
    PassUnconfined { agent: Handle, call: String },
    Choice { agent: Handle, call: String, text: String },
    Stop(Handle),
    Open(Option<Handle>),
}

impl Button {
    /// The key of the button's action. It differs for the buttons of different calls.
    pub fn key(&self, at: usize) -> String {
        match self {
            Self::Answer { call, verdict, .. } => format!("{verdict}:{call}"),
            Self::PassUnconfined { call, .. } => format!("unconfined:{call}"),
            Self::Choice { call, .. } => format!("choice{at}:{call}"),
            Self::Stop(_) => "stop".into(),
            // A click on the notification itself sends this one.
            Self::Open(_) => "default".into(),
        }
    }

    pub fn press(self, client: &Client, desktop: &Desktop<'_>) -> Result<()> {
        match self {
            Self::Answer { agent, call, verdict } => client
                .policy()
                .answer(agent.as_str(), verdict.as_str(), Answer { call: Some(call), ..Answer::default() })
                .map(drop),
            // A button has no shell, so the command gets the user manager's variables.
            Self::PassUnconfined { agent, call } => {
                let options = Answer { call: Some(call), unconfined: true, ..Answer::default() };
                client.policy().answer(agent.as_str(), ToolVerdict::Pass.as_str(), options).map(drop)
            }
            Self::Choice { agent, call, text } => client
                .agents()
                .message(agent.as_str(), &text, Message { call: Some(call), ..Message::default() })
                .map(drop),
            Self::Stop(agent) => client.agents().stop(agent.as_str(), Default::default()).map(drop),
            Self::Open(agent) => open(client, desktop, agent),
        }
    }
}

/// Opens `yog top` in a terminal. The terminal runs as a unit, so that it outlives this process.
fn open(client: &Client, desktop: &Desktop<'_>, agent: Option<Handle>) -> Result<()> {
    let own = (desktop.variable)("TERMINAL");
    let search_path = &desktop.search_path;
    let is_installed = |program: &str| std::env::split_paths(search_path).any(|folder| folder.join(program).is_file());
    let mut known = own.as_deref().map(|own| (own, "-e")).into_iter().chain(TERMINALS);
    let Some((terminal, before)) = known.find(|(program, _)| is_installed(program)) else {
        bail!(NotFound, "no terminal is known here; set TERMINAL for your session, or run `yog top` yourself");
    };
    let mut run = Command::new("systemd-run");
    run.args(["--user", "--quiet", "--collect", "--property=ExitType=cgroup", "--description=yog top"]);
    let passed = ["DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "SSH_AUTH_SOCK"];
    run.args(passed.into_iter().filter_map(|name| Some(format!("--setenv={name}={}", (desktop.variable)(name)?))));
    // systemd expands a `$` in an argument.
    run.args(["--", terminal, before, &desktop.binary.to_string_lossy().replace('$', "$$")]);
    run.args(client.host().map(|host| format!("--host={host}"))).arg("top").args(agent.map(|agent| agent.to_string()));
    let output = run.stdin(Stdio::null()).output().doing("run systemd-run")?;
    if !output.status.success() {
        bail!(Failed, "cannot open {terminal}: {}", one_line(&String::from_utf8_lossy(&output.stderr), 400));
    }
    Ok(())
}
