//! Codex, through its ACP adapter. It has no switch for its patch tool, so it cannot be trusted with a login.

use serde_json::{Map, json};

use super::{DRIVER_VARIABLE, FileTools, Launch, Linked, PauseBy, Profile, SERVER, Session, TOOL_TIME};
use crate::model::provider::Protocol;

const TOKEN_VARIABLE: &str = "YOG_MODEL_TOKEN";
/// All that it must write in `CODEX_HOME`. Its patch tool could put a command into any of several other files there.
const STATE: [Linked; 4] = [
    Linked::File("installation_id"),
    Linked::Folder("sessions"),
    Linked::Folder("thread-writer-locks"),
    Linked::Folder("tmp"),
];
const FEATURES_OFF: [&str; 17] = [
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "hooks",
    "image_generation",
    // With this, a request lists only the tools that have changed, and the driver could not check them.
    "incremental_tools",
    "mcp_lazy_stdio_startup",
    "memories",
    "plugins",
    "shell_snapshot",
    "shell_tool",
    "skill_mcp_dependency_install",
    "tool_suggest",
    "unbounded_connection_retries",
    "unified_exec",
    "view_image",
];

pub const PROFILE: Profile = Profile {
    name: "codex",
    title: "Codex",
    package: "@agentclientprotocol/codex-acp@2.13.0",
    command: &["codex-acp"],
    protocols: &[Protocol::OpenaiResponses],
    file_tools: FileTools::Writing,
    shells: &["exec_command", "write_stdin", "shell", "shell_command", "local_shell"],
    unjudged: Some("it patches files without asking"),
    login: None,
    takes_effort: true,
    longest_wait: None,
    pause_by: PauseBy::Cancel,
    launch,
};

fn launch(session: &Session<'_>) -> Launch {
    let mut launch = Launch::new(session);
    let directory = session.directory.to_string_lossy();
    let mut features = Map::from_iter(FEATURES_OFF.map(|name| (name.to_owned(), false.into())));
    // Otherwise the model is not shown yog's tools until it searches for them.
    features.insert("code_mode".into(), json!({ "direct_only_tool_namespaces": [format!("mcp__{SERVER}")] }));
    let mut config = json!({
        "developer_instructions": session.instructions,
        "project_doc_max_bytes": 0,
        "sqlite_home": session.home.to_string_lossy(),
        "web_search": "disabled",
        "check_for_update_on_startup": false,
        "analytics": { "enabled": false },
        "feedback": { "enabled": false },
        "agents": { "enabled": false },
        "skills": { "include_instructions": false },
        "tools": { "experimental_request_user_input": { "enabled": false } },
        "features": features,
        "projects": { &*directory: { "trust_level": "untrusted" } },
        "mcp_servers": { SERVER: {
            "command": session.relay[0],
            "args": session.relay[1..],
            "env_vars": [DRIVER_VARIABLE],
            "required": true,
            "tool_timeout_sec": TOOL_TIME.as_secs(),
            "default_tools_approval_mode": "approve",
        } },
    });
    if let Some(route) = session.route {
        launch.set(TOKEN_VARIABLE, route.token);
        config["model_provider"] = SERVER.into();
        config["model_providers"][SERVER] = json!({
            "name": SERVER,
            "base_url": route.url(),
            "env_key": TOKEN_VARIABLE,
            "wire_api": "responses",
            "stream_idle_timeout_ms": TOOL_TIME.as_millis() as u64,
        });
    }
    if let Some(model) = session.model {
        config["model"] = model.into();
    }
    if let Some(effort) = session.effort {
        config["model_reasoning_effort"] = effort.as_str().into();
    }
    launch.files.push((session.settings.join("config.toml"), toml::to_string(&config).expect("it has no nulls")));
    launch.linked = &STATE;
    launch.set("CODEX_HOME", session.settings.display());
    // Its own sandbox would make `.git` read-only. The unit confines it.
    launch.set("INITIAL_AGENT_MODE", "agent-full-access");
    launch.set("NO_BROWSER", 1);
    // The adapter marks the directory as trusted, and Codex would then obey the repository's `.codex/config.toml`. It
    // marks the path as it is spelt here, while Codex looks for the plain path first, and finds the distrust above.
    launch.session = json!({ "cwd": format!("{directory}/."), "mcpServers": [] });
    launch
}
