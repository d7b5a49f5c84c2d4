//! The user's MCP servers. For each one, an agent has a unit whose host holds the connection to the server, and answers
//! the driver on a socket. So a server keeps its state from one step to the next, and ends with the driver.

pub mod host;
pub mod named;
mod place;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::host::{Brief, Output, Request};
use self::place::Place;
use super::sandbox::Walls;
use super::{confines, protocol};
use crate::context::{Context, units};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Confines, Registration};
use crate::model::handle::Handle;
use crate::model::mcp::{Declaration, Server, Transport};
use crate::model::name::ServerName;
use crate::model::op::Verb;
use crate::model::text::count;
use crate::provider::keys;
use crate::substrate::file_in_memory;
use crate::systemd::{Service, names};

/// The most tools that an agent gets from its servers. OpenAI takes 128 in one request, and yog has tools too.
const MOST_TOOLS: usize = 100;
/// A shorter value is no secret, and might be found in any text.
const LEAST_KEY_BYTES: usize = 8;
/// A host answers within its server's own time. This much later, it must be stuck itself.
const HOST_GRACE: Duration = Duration::from_secs(5);

/// One of an agent's servers.
struct Hosted<'a> {
    cx: &'a Context,
    agent: &'a Registration,
    confines: &'a Confines,
    name: ServerName,
    server: Server,
}

/// Starts the agent's servers, unless they run, and lists their tools.
///
/// A server that fails gets one row that says why, and is left out until the agent's next driver.
pub fn tools(cx: &Context, agent: &Registration, is_stopped: &dyn Fn() -> bool) -> Result<Vec<Declaration>> {
    // A driver that was started by hand has no exit hook, which is what ends the servers.
    if agent.run.is_none() {
        return Ok(Vec::new());
    }
    let confines = &confines::of_agent(cx, agent)?;
    let servers = named::for_agents(cx, confines)?;
    let servers = servers.into_iter().map(|(name, server)| Hosted { cx, agent, confines, name, server });
    // All are started before any is asked, so that they start side by side.
    let started = Vec::from_iter(servers.filter(|own| !own.failure_mark().exists()).map(|own| (own.start(), own)));
    let mut tools = Vec::new();
    for (started, hosted) in started {
        let listed = started.and_then(|is_new| {
            let own: Vec<Declaration> = hosted.ask(&Request::List, is_stopped)?;
            if tools.len() + own.len() > MOST_TOOLS {
                bail!(
                    LimitExceeded,
                    "with its {} tools, the agent's servers would have more than {MOST_TOOLS}",
                    own.len()
                );
            }
            Ok((is_new, own))
        });
        match listed {
            Ok((is_new, own)) => {
                if is_new {
                    hosted.record(Ok(own.len()))?;
                }
                tools.extend(own);
            }
            Err(_) if is_stopped() => {}
            Err(cause) => {
                File::create(hosted.failure_mark()).doing("note that an MCP server has failed")?;
                cx.systemd.begin_stop(&hosted.unit())?;
                hosted.record(Err(cause))?;
            }
        }
    }
    Ok(tools)
}

/// Calls a server's tool, by the name under which it was offered.
pub fn call(
    cx: &Context,
    agent: &Registration,
    name: ServerName,
    (tool, arguments): (&str, &Value),
    is_stopped: &dyn Fn() -> bool,
) -> Result<Output> {
    let confines = &confines::of_agent(cx, agent)?;
    let Some(server) = named::for_agents(cx, confines)?.remove(&name) else {
        bail!(Refused, "not run: you have no tool named {tool}");
    };
    let hosted = Hosted { cx, agent, confines, name, server };
    if hosted.start()? {
        let tools = hosted.ask::<Vec<Declaration>>(&Request::List, is_stopped).map(|tools| tools.len());
        hosted.record(tools.clone())?;
        tools?;
    }
    hosted.ask(&Request::Call { tool: tool.to_owned(), arguments: arguments.clone() }, is_stopped)
}

/// Ends the servers of an agent whose driver has ended.
pub fn stop(cx: &Context, agent: Handle) -> Result<()> {
    let folder = cx.paths.mcp_sockets(agent);
    let Ok(entries) = std::fs::read_dir(&folder) else { return Ok(()) };
    let servers = entries.flatten().filter_map(|entry| entry.path().file_stem()?.to_str()?.parse().ok());
    cx.systemd.stop(&Vec::from_iter(servers.map(|server| names::mcp_server(agent, &server))))?;
    std::fs::remove_dir_all(&folder).doing("remove the sockets of MCP servers")
}

impl Hosted<'_> {
    fn unit(&self) -> String {
        names::mcp_server(self.agent.handle, &self.name)
    }

    fn socket(&self) -> PathBuf {
        self.cx.paths.mcp_sockets(self.agent.handle).join(self.name.as_str())
    }

    fn failure_mark(&self) -> PathBuf {
        self.socket().with_extension("failed")
    }

    /// Starts the unit unless it runs, and says whether it had to.
    fn start(&self) -> Result<bool> {
        let Self { cx, agent, confines, name, server } = self;
        let what = format!("start the MCP server {name}");
        if UnixStream::connect(self.socket()).is_ok() {
            return Ok(false);
        }
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(cx.paths.mcp_sockets(agent.handle))
            .doing(&what)?;
        let environment = cx.environment_of(agent)?;
        let transport = named::with_keys(cx, &server.transport, &environment)?;
        let Place { directory, environment, walls } = self.place(&transport, environment)?;
        let limits = confines::guards(cx, confines).limits;
        let server = Server { transport, timeout: server.timeout };
        let brief = Brief { name: name.clone(), server, directory, environment, enclosure: walls.host };
        let stdio = || -> io::Result<_> {
            let briefing = file_in_memory(&serde_json::to_vec(&brief)?)?;
            let _ = std::fs::remove_file(self.socket());
            let nowhere = File::options().write(true).open("/dev/null")?;
            Ok([briefing.into(), UnixListener::bind(self.socket())?.into(), nowhere.into()])
        };
        cx.systemd.start(&Service {
            slices: names::slices(&agent.workspace, agent.root),
            limits: Some(limits.job()),
            slice_limits: Some(limits.tree()),
            stdio: Some(stdio().doing(&what)?),
            sandbox: walls.unit,
            ..units::service(cx, self.unit(), format!("yog MCP server {name} of agent {}", agent.handle), &["mcp"])
        })?;
        Ok(true)
    }

    /// Says where the host runs. `transport` is the server's, with its keys filled in.
    fn place(&self, transport: &Transport, environment: Environment) -> Result<Place> {
        let Self { cx, agent, confines, server, .. } = self;
        let Transport::Stdio { command, .. } = transport else {
            // The host of a remote server runs no code but yog's.
            return Ok(Place { directory: "/".into(), environment, walls: Walls::default() });
        };
        let environment = environment.for_commands().unattended();
        if named::has_key(cx, &server.transport) {
            Place::apart(cx, confines, &server.transport, command, environment)
        } else {
            Place::with_agent(cx, agent, confines, environment)
        }
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request, is_stopped: &dyn Fn() -> bool) -> Result<T> {
        let what = format!("reach the MCP server {}, which may have run out of memory", self.name);
        let mut host = UnixStream::connect(self.socket()).doing(&what)?;
        host.set_write_timeout(Some(HOST_GRACE)).and_then(|()| host.set_read_timeout(Some(HOST_GRACE))).doing(&what)?;
        host.write_all(&protocol::frame(request)).doing(&what)?;
        let deadline = Instant::now() + request.time_limit(&self.server) + HOST_GRACE;
        let pause = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        while !matches!(poll(&mut [PollFd::new(&host, PollFlags::IN)], Some(&pause)), Ok(1..)) {
            if is_stopped() {
                bail!(Failed, "the call was given up, because you were stopped; the server may have acted on it");
            }
            if Instant::now() > deadline {
                self.cx.systemd.stop(&[self.unit()])?;
                bail!(Failed, "the MCP server {} did not answer, and was ended", self.name);
            }
        }
        // An answer goes to the model or into a row, and may quote the URL, a header or a variable.
        let answer = without_keys(protocol::read_frame(&host).doing(&what)?, &keys::all(&self.cx.paths));
        serde_json::from_value(answer).doing("read the server's answer")?
    }

    /// Writes the row of a server's start, with the number of its tools.
    fn record(&self, outcome: Result<usize>) -> Result<()> {
        let Self { cx, agent, name, .. } = self;
        let mut op = cx.new_op(Verb::McpStart, format!("agent {}", agent.handle))?;
        op.set_agent(agent);
        op.unit = Some(self.unit());
        op.argv = vec![name.to_string()];
        match outcome {
            Ok(tools) => {
                let tools = count(tools, "tool");
                op.summary = format!("Agent {} has {tools} from the MCP server {name}", agent.handle);
            }
            Err(cause) => {
                op.fail(&cause);
                op.summary = format!("Agent {} goes on without the MCP server {name}: {cause}", agent.handle);
            }
        }
        cx.record(op)
    }
}

/// Puts a marker in place of each key, in every text of an answer.
fn without_keys(answer: Value, keys: &[String]) -> Value {
    let clean = |text: String| {
        keys.iter().filter(|key| key.len() >= LEAST_KEY_BYTES).fold(text, |text, key| text.replace(key, "[key]"))
    };
    match answer {
        Value::String(text) => clean(text).into(),
        Value::Array(items) => items.into_iter().map(|item| without_keys(item, keys)).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, member)| (clean(name), without_keys(member, keys))).collect()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_leaves_every_text_of_an_answer_whatever_its_characters() {
        for key in ["plain-secret", r"back\slash", r#""in quotes""#, "12345678"] {
            let answer = serde_json::json!({"content": [format!("sent {key} today")], "count": 12345678, key: 1});
            let clean = serde_json::json!({"content": ["sent [key] today"], "count": 12345678, "[key]": 1});
            assert_eq!(without_keys(answer, &[key.to_owned()]), clean);
        }
    }
}
