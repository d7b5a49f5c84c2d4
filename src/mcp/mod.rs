//! `yog mcp`: the verbs as tools of the Model Context Protocol, on standard input and output.

mod tools;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use self::tools::{Effect, TOOLS, Tool};
use crate::bus::Client;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::lookup::Matches;
use crate::model::record::{self, Map};
use crate::model::text::quoted;
use crate::model::time::Seconds;

const INSTRUCTIONS: &str = "\
yog runs coding agents and commands on the user's machine, and they go on after you disconnect. Hand work over with \
start, or with create_task and start_fleet. Then wait, and read the result with transcript and diff. Everything has a \
six-character handle. Long output is folded; page reads the rest. An agent that shows `held` waits for the user.";
/// Clients give up on a call after about a minute, so a longer wait takes several.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
/// How many records a list has by default. It is low because a model's context is small.
const LISTED: u64 = 50;
const MOST_LISTED: u64 = 200;

struct Server {
    client: Client,
    allow_unsafe: bool,
    /// This channel is marked as changed whenever an agent may have changed.
    changes: watch::Receiver<()>,
}

pub fn serve(client: &Client, allow_unsafe: bool) -> Result<()> {
    // Ops rows name their client by its process name, and so tell the assistant's actions from the user's own.
    let _ = rustix::thread::set_name(c"yog-mcp");
    let (changed, changes) = watch::channel(());
    client.listen(&["Agents.Changed"], move |_| changed.send_replace(()))?;
    let server = Server { client: client.with_id(None), allow_unsafe, changes };
    zbus::block_on(async {
        let session = server.serve(rmcp::transport::stdio()).await.doing("begin the MCP session")?;
        session.waiting().await.map(drop).doing("serve MCP")
    })
}

impl Server {
    fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        TOOLS.iter().filter(|tool| self.allow_unsafe || tool.effect != Effect::Unsafe)
    }

    /// Runs a tool, and returns the texts of its result.
    async fn answer(&self, tool: &'static Tool, mut input: Map) -> Result<Vec<String>> {
        input.retain(|_, value| !value.is_null());
        // The bus takes more options than these, and some of those loosen policy.
        if let Some(unknown) = input.keys().find(|name| !tool.takes(name)) {
            bail!(InvalidArgs, "{} takes no argument {}", tool.name, quoted(unknown));
        }
        if tool.name == "wait" {
            return Ok(vec![self.wait(tool, input).await?.to_string()]);
        }
        if tool.takes("limit") {
            return self.list(tool, input).await;
        }
        let mut record = self.call(tool, input).await?;
        // A page's exact bytes, as an array of numbers, would be several times its text.
        if let Some(record) = record.as_object_mut() {
            record.remove("bytes");
        }
        Ok(vec![record.to_string()])
    }

    async fn list(&self, tool: &'static Tool, mut input: Map) -> Result<Vec<String>> {
        let limit =
            input.get("limit").map_or(Some(LISTED), Value::as_u64).filter(|limit| (1..=MOST_LISTED).contains(limit));
        let limit =
            limit.ok_or_else(|| error!(InvalidArgs, "option `limit`: give a number from 1 to {MOST_LISTED}"))?;
        // Asking for one record more than is wanted shows whether the list goes on.
        input.insert("limit".into(), (limit + 1).into());
        let mut records: Vec<Value> = serde_json::from_value(self.call(tool, input).await?).doing("read the list")?;
        let has_more = records.len() > limit as usize;
        records.truncate(limit as usize);
        let mut texts = vec![Value::from(records.as_slice()).to_string()];
        if has_more && let Some(last) = records.last() {
            texts.push(format!("More follow. Call again with `after`: {}", last[tool.paging_key()]));
        }
        Ok(texts)
    }

    async fn wait(&self, tool: &'static Tool, mut input: Map) -> Result<Value> {
        let seconds = input.remove("seconds").map(serde_json::from_value::<Seconds>).transpose();
        let seconds = seconds.map_err(|wrong| error!(InvalidArgs, "option `seconds`: {wrong}"))?;
        let deadline = Instant::now() + seconds.map_or(LONGEST_WAIT, |most| most.0.min(LONGEST_WAIT));
        let mut changes = self.changes.clone();
        loop {
            changes.mark_unchanged();
            let agent = self.call(tool, input.clone()).await?;
            if agent["busy"] != true || Instant::now() >= deadline {
                return Ok(agent);
            }
            timeout_at(deadline, changes.changed()).await.unwrap_or(Ok(())).doing("hear from yog's bus")?;
        }
    }

    async fn call(&self, tool: &'static Tool, input: Map) -> Result<Value> {
        let client = self.client.clone();
        tokio::task::spawn_blocking(move || call(&client, tool, input)).await.doing("finish the call")?
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut config =
            ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_instructions(INSTRUCTIONS);
        config.server_info = Implementation::new("yog", env!("CARGO_PKG_VERSION"));
        config
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools().map(Tool::declaration).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.tools().find(|tool| tool.name == request.name) else {
            let is_left_out = TOOLS.iter().any(|tool| tool.name == request.name);
            let remedy =
                if is_left_out { "the user can add it with `yog mcp --allow-unsafe`" } else { "list the tools" };
            return Err(ErrorData::invalid_params(
                format!("there is no tool {}; {remedy}", quoted(&request.name)),
                None,
            ));
        };
        let answer = context.ct.run_until_cancelled(self.answer(tool, request.arguments.unwrap_or_default())).await;
        Ok(CallToolResponse::Complete(match answer.unwrap_or_else(|| Err(error!(Failed, "the call was cancelled"))) {
            Ok(texts) => CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect()),
            Err(cause) => CallToolResult::error(vec![ContentBlock::text(format!("{}: {cause}", cause.kind))]),
        }))
    }
}

fn call(client: &Client, tool: &Tool, mut input: Map) -> Result<Value> {
    let text = |name: &str| match input.remove(name) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(error!(InvalidArgs, "{} needs the argument `{name}`, as a string", tool.name)),
    };
    let args = tool.arguments.split_whitespace().map(text).collect::<Result<Vec<_>>>()?;
    let directory = match input.remove("directory") {
        Some(Value::String(path)) => Some(path.into()),
        Some(_) => bail!(InvalidArgs, "option `directory`: give a path, as a string"),
        // For these the directory is a filter, so it has no default.
        None if ["list_agents", "search"].contains(&tool.name) => None,
        None => own_directory(client).filter(|_| tool.takes("directory")),
    };
    if let Some(directory) = directory {
        input.insert("directory".into(), client.path(&directory)?.to_string_lossy().into());
    }
    if tool.name == "search" {
        input.insert("matches".into(), Matches::Best.as_str().into());
    }
    if tool.effect == Effect::Runs {
        input.insert("environment".into(), record::to_value(&client.environment()?));
    }
    client.call_untyped(tool.method, &args, input, tool.effect != Effect::Reads)
}

/// The default directory of a call. There is none in `/`, where desktop assistants start their servers.
fn own_directory(client: &Client) -> Option<PathBuf> {
    std::env::current_dir().ok().filter(|directory| client.host().is_none() && directory != Path::new("/"))
}
