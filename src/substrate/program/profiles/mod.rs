//! The particulars of each program. A profile switches the program's shell off, points its model calls at the driver,
//! and keeps it from reading any setting in the repository.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod other;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

pub use self::other::PROFILE as OTHER;
use crate::model::provider::{Effort, Protocol};

pub const KNOWN: [&Profile; 4] = [&claude::PROFILE, &codex::PROFILE, &gemini::PROFILE, &opencode::PROFILE];

/// The name of the MCP server that has yog's tools.
pub const SERVER: &str = "yog";
/// The variable that tells that server's relay how to reach the driver.
pub const DRIVER_VARIABLE: &str = "YOG_DRIVER";
/// How long a program is told to wait for a tool. One call takes ten minutes at most, but several wait for each other.
const TOOL_TIME: Duration = Duration::from_secs(86400);

pub struct Profile {
    pub name: &'static str,
    pub title: &'static str,
    /// The npm package, in the version that yog is tested with.
    pub package: &'static str,
    pub command: &'static [&'static str],
    pub protocols: &'static [Protocol],
    pub file_tools: FileTools,
    /// The program's own tools that run commands. A model call that offers one is not made.
    pub shells: &'static [&'static str],
    /// What it can do without a verdict.
    pub unjudged: Option<&'static str>,
    pub login: Option<Login>,
    pub takes_effort: bool,
    /// The longest that one of yog's tools may wait for a job, if the program gives a call up after some time.
    pub longest_wait: Option<Duration>,
    pub pause_by: PauseBy,
    pub launch: fn(&Session<'_>) -> Launch,
}

/// How a prompt is ended early, so that the program keeps all that it has done.
#[derive(Clone, Copy, PartialEq)]
pub enum PauseBy {
    /// ACP's cancel. Its next model call gets no answer, since an error would stay in its conversation.
    Cancel,
    /// An error in answer to its next model call.
    Refusal,
}

/// Which file tools of its own a program has. It gets yog's for the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileTools {
    All,
    Writing,
    /// It has none, and so needs no sight of the agent's directory. It is started in an empty one.
    None,
    Unknown,
}

/// The program's own commands for its user's subscription.
pub struct Login {
    /// The variable that names the folder in which it keeps the login.
    pub variable: &'static str,
    pub sign_in: &'static [&'static str],
    pub sign_out: &'static [&'static str],
    /// The provider whose prices the estimate of its cost goes by.
    pub maker: &'static str,
}

/// All that a program is started for.
pub struct Session<'a> {
    /// The program's own folder, which lasts as long as the conversation.
    pub home: &'a Path,
    /// A folder beside that, which it can read and not write.
    pub settings: &'a Path,
    /// The directory that the program takes for its project.
    pub directory: &'a Path,
    pub file_tools: FileTools,
    /// The way to the model, if the calls pass through the driver.
    pub route: Option<Route<'a>>,
    /// The folder with the user's login, if a subscription pays.
    pub login: Option<&'a Path>,
    pub model: Option<&'a str>,
    pub effort: Option<Effort>,
    pub instructions: &'a str,
    /// The command of yog's MCP server.
    pub relay: &'a [String],
    /// The value of [`DRIVER_VARIABLE`], which the program has in its environment.
    pub driver: &'a str,
    /// A free port on loopback, for a program that is a client of a server in itself.
    pub spare_port: u16,
}

impl Session<'_> {
    /// Fills in the words that `config.yaml` may have in a program's arguments and variables.
    pub fn fill_in(&self, text: &str) -> String {
        let text =
            text.replace("{home}", &self.home.to_string_lossy()).replace("{model}", self.model.unwrap_or_default());
        let Some(route) = self.route else { return text };
        text.replace("{url}", &route.url()).replace("{key}", route.token)
    }
}

#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub port: u16,
    /// What the program gets in place of the key.
    pub token: &'a str,
    pub protocol: Protocol,
}

impl Route<'_> {
    /// The base URL, in the form that the protocol's own clients take.
    pub fn url(self) -> String {
        let is_openais = matches!(self.protocol, Protocol::OpenaiChat | Protocol::OpenaiResponses);
        format!("http://127.0.0.1:{}{}", self.port, if is_openais { "/v1" } else { "" })
    }
}

/// How a program is started, and its session opened.
pub struct Launch {
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// The files that it must find. They are written anew at each start, since it could have changed them.
    pub files: Vec<(PathBuf, String)>,
    /// The names in the folder of settings that are links to the same names in the program's own.
    pub linked: &'static [Linked],
    /// The port on which it must be able to reach itself.
    pub own_port: Option<u16>,
    /// The parameters of `session/new`.
    pub session: Value,
    /// The mode that the session is put into.
    pub mode: Option<&'static str>,
    /// What goes before the first prompt of a session, for a program that can take its instructions in no other way.
    pub preamble: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Linked {
    File(&'static str),
    Folder(&'static str),
}

impl Launch {
    /// The token stays out of the server's declaration, which a program may put on a command line for all to see.
    fn new(session: &Session<'_>) -> Self {
        let server = json!({ "name": SERVER, "command": session.relay[0], "args": session.relay[1..], "env": [] });
        Self {
            arguments: Vec::new(),
            environment: Vec::new(),
            files: Vec::new(),
            linked: &[],
            own_port: None,
            session: json!({ "cwd": session.directory.to_string_lossy(), "mcpServers": [server] }),
            mode: None,
            preamble: None,
        }
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.environment.push((name.to_owned(), value.to_string()));
    }
}
