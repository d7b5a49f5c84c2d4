//! The main process of an MCP server's unit. Its standard input holds its brief, and its standard output is the socket
//! on which the driver asks.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::CallToolRequestParams;
use rmcp::service::{RoleClient, RunningService, ServiceError, ServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::job::host::confine;
use crate::job::protocol::{self, Enclosure};
use crate::job::tail::Tail;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Error, Result, bail, error, with_causes};
use crate::model::mcp::{Declaration, Server, Transport};
use crate::model::name::ServerName;
use crate::model::text::size;
use crate::model::time::span;
use crate::provider::is_loopback;

const START_TIME: Duration = Duration::from_secs(30);
const CALL_TIME: Duration = Duration::from_secs(300);
const MOST_RESULT_BYTES: usize = 15 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub name: ServerName,
    /// Its keys are filled in.
    pub server: Server,
    pub directory: PathBuf,
    pub environment: Environment,
    pub enclosure: Option<Enclosure>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    List,
    Call { tool: String, arguments: Value },
}

impl Request {
    /// The longest that a host takes to answer. It may have to start the server first.
    pub(super) fn time_limit(&self, server: &Server) -> Duration {
        let start = server.timeout.unwrap_or(START_TIME);
        match self {
            Self::List => start,
            Self::Call { .. } => start + server.timeout.unwrap_or(CALL_TIME),
        }
    }
}

/// The result of a call, with its content as MCP has it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    #[serde(default)]
    pub content: Vec<Value>,
    pub structured_content: Option<Value>,
    pub is_error: Option<bool>,
}

struct Connection {
    client: RunningService<RoleClient, ()>,
    /// Each tool with the server's own name for it.
    tools: Vec<(Declaration, String)>,
}

/// A local server, which is killed when this is dropped.
struct Process {
    server: tokio::process::Child,
    errors: Tail,
}

struct Host<'a> {
    brief: &'a Brief,
    process: Option<Process>,
    connection: Option<Connection>,
}

pub fn run() -> Result<ExitCode> {
    let what = "take the server's brief";
    let brief: Brief = serde_json::from_reader(io::stdin().lock()).doing(what)?;
    let listener = std::os::unix::net::UnixListener::from(io::stdout().as_fd().try_clone_to_owned().doing(what)?);
    if let Transport::Http { .. } = brief.server.transport {
        for (name, value) in brief.environment.for_model_calls() {
            // SAFETY: there is no other thread yet.
            unsafe { std::env::set_var(name, value) };
        }
    }
    confine::run(brief.enclosure.as_ref(), || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing(what)?;
        runtime
            .block_on(Host { brief: &brief, process: None, connection: None }.serve(listener))
            .doing("answer the driver")
    })
}

impl Host<'_> {
    async fn serve(mut self, listener: std::os::unix::net::UnixListener) -> io::Result<ExitCode> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(listener)?;
        let mut at_start = Some(self.connect().await);
        loop {
            let mut driver = listener.accept().await?.0.into_std()?;
            driver.set_nonblocking(false)?;
            // The driver also connects only to see that the host is there.
            let Ok(request) = protocol::read_frame(&driver) else { continue };
            let answer = match at_start.take() {
                Some(Err(cause)) => Err(cause),
                _ => self.answer(request).await,
            };
            let _ = driver.write_all(&protocol::frame(&answer));
        }
    }

    async fn answer(&mut self, request: Request) -> Result<Value> {
        let Brief { name, server, .. } = self.brief;
        // The list stays as it was after the server has ended, so that the model's tools do not change in a turn.
        let has_ended = |connection: &Connection| connection.client.is_transport_closed();
        if self.connection.as_ref().is_none_or(|own| matches!(request, Request::Call { .. }) && has_ended(own)) {
            self.connect().await?;
        }
        let Connection { client, tools } = self.connection.as_ref().expect("it has just connected");
        let Request::Call { tool, arguments } = request else {
            return Ok(serde_json::json!(Vec::from_iter(tools.iter().map(|(declared, _)| declared))));
        };
        let Some((_, own_name)) = tools.iter().find(|(declared, _)| declared.name == tool) else {
            bail!(Refused, "not run: you have no tool named {tool}");
        };
        let mut call = CallToolRequestParams::new(own_name.clone());
        call.arguments = arguments.as_object().cloned();
        let limit = server.timeout.unwrap_or(CALL_TIME);
        match tokio::time::timeout(limit, client.call_tool(call)).await {
            Ok(Ok(result)) => {
                let result = serde_json::to_value(result).doing("read the result")?;
                if result.to_string().len() > MOST_RESULT_BYTES {
                    bail!(
                        LimitExceeded,
                        "the result is over the limit of {}; ask for less",
                        size(MOST_RESULT_BYTES as u64)
                    );
                }
                Ok(result)
            }
            Ok(Err(ServiceError::McpError(refusal))) => {
                bail!(Failed, "the MCP server {name} answered: {}", refusal.message)
            }
            Ok(Err(cause)) => Err(self.give_up(&format!("the MCP server {name} failed in the call ({cause})"))),
            Err(_) => Err(self.give_up(&format!("the MCP server {name} did not answer within {}", span(limit)))),
        }
    }

    /// Ends the server, so that the next call starts it afresh, and makes the error with its last words.
    fn give_up(&mut self, sentence: &str) -> Error {
        if let Some(connection) = &self.connection {
            connection.client.cancellation_token().cancel();
        }
        let Some(Process { server, errors }) = self.process.take() else { return error!(Failed, "{sentence}") };
        drop(server);
        error!(Failed, "{}", errors.after(sentence))
    }

    async fn connect(&mut self) -> Result<()> {
        let limit = Request::List.time_limit(&self.brief.server);
        let connecting = async {
            let client = match &self.brief.server.transport {
                Transport::Stdio { command, environment } => {
                    let pipes = self.spawn(command, environment).doing(format_args!("run {}", command[0]))?;
                    ().serve(pipes).await
                }
                Transport::Http { url, headers } => ().serve(http(url, headers)?).await,
            };
            let client = client.map_err(|cause| error!(Failed, "it did not start ({})", with_causes(&cause)))?;
            let mut tools: Vec<(Declaration, String)> = Vec::new();
            for tool in client.list_all_tools().await.doing("list its tools")? {
                let description = tool.description.as_deref().unwrap_or_default();
                let declared =
                    Declaration::of_server(&self.brief.name, &tool.name, description, tool.schema_as_json_value());
                // Providers refuse a request that has a name twice.
                if tools.iter().all(|(known, _)| known.name != declared.name) {
                    tools.push((declared, tool.name.into_owned()));
                }
            }
            Ok(Connection { client, tools })
        };
        let late = |_| Err(error!(Failed, "it did not start within {}", span(limit)));
        match tokio::time::timeout(limit, connecting).await.unwrap_or_else(late) {
            Ok(connection) => self.connection = Some(connection),
            Err(cause) => return Err(self.give_up(&cause.message)),
        }
        Ok(())
    }

    fn spawn(
        &mut self,
        command: &[String],
        variables: &BTreeMap<String, String>,
    ) -> io::Result<(tokio::process::ChildStdout, tokio::process::ChildStdin)> {
        let (errors, servers_errors) = io::pipe()?;
        let mut server = tokio::process::Command::new(&command[0]);
        server.args(&command[1..]).current_dir(&self.brief.directory).kill_on_drop(true);
        server.env_clear().envs(&self.brief.environment.0).envs(variables);
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(servers_errors).spawn()?;
        let pipes = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        self.process = Some(Process { server: child, errors: Tail::of(errors) });
        Ok(pipes)
    }
}

fn http(url: &str, headers: &BTreeMap<String, String>) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
    let header = |(name, value): (&String, &String)| {
        let what = format!("send the header {name}");
        Ok((HeaderName::try_from(name).doing(&what)?, HeaderValue::try_from(value).doing(&what)?))
    };
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    config.custom_headers = headers.iter().map(header).collect::<Result<HashMap<_, _>>>()?;
    // A redirect would carry the key's header to another host.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if is_loopback(url) {
        client = client.no_proxy();
    }
    Ok(StreamableHttpClientTransport::with_client(client.build().doing("make an HTTP client")?, config))
}
