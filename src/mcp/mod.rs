//! `yog mcp`: the verbs as tools of the Model Context Protocol, on standard input and output.

mod tools;

use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use self::tools::{Effect, TOOLS, Tool};
use crate::bus::Client;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::options::Plain;
use crate::model::record::{self, Map};
use crate::model::text::quoted;

const INSTRUCTIONS: &str = "\
yog runs coding agents and commands on the user's machine, and they go on after you disconnect. Hand work over with \
start, or with create_task and start_fleet. Then wait, and read the result with transcript and diff. Everything has a \
six-character handle. Long output is folded; page reads the rest. An agent that shows `held` waits for the user.";
const LONGEST_WAIT: Duration = Duration::from_secs(50);

struct Server {
    client: Client,
    allow_unsafe: bool,
}

pub fn serve(client: &Client, allow_unsafe: bool) -> Result<()> {
    let server = Server { client: client.with_id(None), allow_unsafe };
    zbus::block_on(async {
        server
            .serve(rmcp::transport::stdio())
            .await
            .doing("begin the MCP session")?
            .waiting()
            .await
            .map(drop)
            .doing("serve MCP")
    })
}

impl Server {
    fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        TOOLS.iter().filter(|tool| self.allow_unsafe || tool.effect != Effect::Unsafe)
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
        _: RequestContext<RoleServer>,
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
        let client = self.client.clone();
        let result =
            tokio::task::spawn_blocking(move || call(&client, tool, request.arguments.unwrap_or_default())).await;
        Ok(CallToolResponse::Complete(match result.doing("finish the call").flatten() {
            Ok(value) => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
            Err(cause) => CallToolResult::error(vec![ContentBlock::text(format!("{}: {cause}", cause.kind))]),
        }))
    }
}

fn call(client: &Client, tool: &Tool, mut input: Map) -> Result<Value> {
    input.retain(|_, value| !value.is_null());
    // The bus takes more options than these, and some of those loosen policy.
    if let Some(unknown) = input.keys().find(|name| !tool.takes(name)) {
        bail!(InvalidArgs, "{} takes no argument {}", tool.name, quoted(unknown));
    }
    let text = |name: &str| match input.remove(name) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(error!(InvalidArgs, "{} needs the argument `{name}`, as a string", tool.name)),
    };
    let args = tool.arguments.split_whitespace().map(text).collect::<Result<Vec<_>>>()?;
    if tool.name == "wait" {
        return wait(client, &args[0], input.remove("seconds").and_then(|seconds| seconds.as_f64()));
    }
    if tool.takes("directory") {
        let is_filter = tool.name == "list_agents";
        let given = input
            .get("directory")
            .map(|path| path.as_str().ok_or_else(|| error!(InvalidArgs, "`directory` is a string")))
            .transpose()?;
        let path = given.or((!is_filter).then_some(".")).map(|path| client.path(path.as_ref())).transpose()?;
        input.extend(path.map(|path| ("directory".into(), path.to_string_lossy().into())));
    }
    if tool.effect == Effect::Runs {
        input.insert("environment".into(), record::to_value(&client.environment()?));
    }
    // A model's context is small.
    if tool.takes("limit") {
        input.entry("limit").or_insert(50.into());
    }
    client.call_untyped(tool.method, &args, input, tool.effect != Effect::Reads)
}

/// Clients give up on a call after about a minute, so a longer wait takes several.
fn wait(client: &Client, agent: &str, seconds: Option<f64>) -> Result<Value> {
    let most = seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .map_or(LONGEST_WAIT, |most| most.min(LONGEST_WAIT));
    let began = Instant::now();
    loop {
        let record = client.agents().get(agent, Plain {})?;
        if !record.busy || began.elapsed() >= most {
            return Ok(record::to_value(&record));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
