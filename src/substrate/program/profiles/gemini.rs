//! Gemini CLI. It takes an MCP server only in a trusted directory, and there it obeys the repository's settings. So it
//! is started in an empty directory, and uses yog's file tools.

use serde_json::json;

use super::{FileTools, Launch, PauseBy, Profile, SERVER, Session};
use crate::model::provider::Protocol;

pub const PROFILE: Profile = Profile {
    name: "gemini",
    title: "Gemini CLI",
    package: "@google/gemini-cli@0.72.0",
    command: &["gemini"],
    protocols: &[Protocol::GoogleGenerativeAi],
    file_tools: FileTools::None,
    shells: &["run_shell_command"],
    unjudged: None,
    login: None,
    takes_effort: false,
    // It gives a call up after ten minutes.
    longest_wait: Some(std::time::Duration::from_secs(500)),
    // A cancel during a model call takes the whole prompt out of its history, with every step.
    pause_by: PauseBy::Refusal,
    launch,
};

fn launch(session: &Session<'_>) -> Launch {
    let mut launch = Launch::new(session);
    let settings = json!({
        "security": { "auth": { "selectedType": "gemini-api-key" } },
        "privacy": { "usageStatisticsEnabled": false },
        "telemetry": { "enabled": false },
        "general": { "enableAutoUpdate": false },
        "hooksConfig": { "enabled": false },
        "skills": { "enabled": false },
        "advanced": { "ignoreLocalEnv": true },
        "experimental": { "enableAgents": false },
        "model": { "skipNextSpeakerCheck": true },
    });
    let policy = json!({ "rule": [
        { "toolName": "*", "decision": "deny", "priority": 100 },
        // It spells a server's name in two ways when it checks a call. Its arguments let it start no other server.
        { "toolName": "*", "mcpName": "*", "decision": "allow", "priority": 200 },
    ] });
    let own = session.home.join(".gemini");
    launch.files.extend([
        (own.join("settings.json"), settings.to_string()),
        (own.join("policies/yog.toml"), toml::to_string(&policy).expect("it has no nulls")),
        (session.directory.join("GEMINI.md"), session.instructions.to_owned()),
    ]);
    launch.arguments.extend(["--acp", "--allowed-mcp-server-names", SERVER].map(str::to_owned));
    if let Some(model) = session.model {
        launch.arguments.push(format!("--model={model}"));
    }
    if let Some(route) = session.route {
        launch.set("GOOGLE_GEMINI_BASE_URL", route.url());
        launch.set("GEMINI_API_KEY", route.token);
    }
    launch.set("GEMINI_CLI_HOME", session.home.display());
    launch.set("GEMINI_CLI_TRUST_WORKSPACE", true);
    launch.set("GEMINI_CLI_NO_RELAUNCH", true);
    launch
}
