//! Claude Code, through its ACP adapter.

use serde_json::json;

use super::{FileTools, Launch, Login, PauseBy, Profile, SERVER, Session, TOOL_TIME};
use crate::model::provider::Protocol;

const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
/// The tools that stay. A list of those that go would miss each new one.
const FILE_TOOLS: [&str; 5] = ["Read", "Edit", "Write", "Glob", "Grep"];

pub const PROFILE: Profile = Profile {
    name: "claude",
    title: "Claude Code",
    package: "@agentclientprotocol/claude-agent-acp@0.101.0",
    command: &["claude-agent-acp"],
    protocols: &[Protocol::AnthropicMessages],
    file_tools: FileTools::All,
    shells: &["Bash", "PowerShell", "Monitor", "REPL"],
    unjudged: None,
    login: Some(Login {
        variable: HOME_VARIABLE,
        sign_in: &["--cli", "auth", "login"],
        sign_out: &["--cli", "auth", "logout"],
        maker: "anthropic",
    }),
    takes_effort: true,
    longest_wait: None,
    pause_by: PauseBy::Cancel,
    launch,
};

fn launch(session: &Session<'_>) -> Launch {
    let mut launch = Launch::new(session);
    launch.set(HOME_VARIABLE, session.login.unwrap_or(session.home).display());
    launch.set("CLAUDE_CODE_TMPDIR", session.home.join("tmp").display());
    if let Some(route) = session.route {
        launch.set("ANTHROPIC_BASE_URL", route.url());
        launch.set("ANTHROPIC_API_KEY", route.token);
        // The driver makes a failed call again itself, and the program must wait for that.
        launch.set("API_TIMEOUT_MS", TOOL_TIME.as_millis());
    }
    if let Some(model) = session.model {
        launch.set("ANTHROPIC_MODEL", model);
    }
    // With attachments, an `@path` in any message would be read with no verdict. A job's output is such a message.
    for part in ["ATTACHMENTS", "AUTO_MEMORY", "BACKGROUND_TASKS", "MCP_TASK_BACKGROUND", "NONESSENTIAL_TRAFFIC"] {
        launch.set(&format!("CLAUDE_CODE_DISABLE_{part}"), 1);
    }
    launch.set("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", 1);
    launch.set("DISABLE_AUTOUPDATER", 1);
    launch.set("ENABLE_TOOL_SEARCH", false);
    launch.set("MCP_TOOL_TIMEOUT", TOOL_TIME.as_millis());
    launch.set("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", TOOL_TIME.as_millis());

    let (kept, denied) = match session.file_tools {
        FileTools::All => (&FILE_TOOLS[..], &[][..]),
        _ => (&[][..], &FILE_TOOLS[..]),
    };
    let permissions =
        json!({ "allow": [format!("mcp__{SERVER}")], "ask": kept, "deny": denied, "disableAutoMode": "disable" });
    let mut options = json!({
        "tools": kept,
        "settingSources": [],
        "settings": { "permissions": permissions, "disableAllHooks": true },
        "strictMcpConfig": true,
        "promptSuggestions": false,
        "allowDangerouslySkipPermissions": false,
    });
    if let Some(effort) = session.effort {
        options["effort"] = effort.as_str().into();
    }
    launch.session["_meta"] = json!({
        "systemPrompt": { "append": session.instructions },
        "claudeCode": { "options": options, "emitRawSDKMessages": [{ "type": "rate_limit_event" }] },
    });
    // The adapter takes the first mode from the repository's settings, whatever `settingSources` says.
    launch.mode = Some("default");
    launch
}
