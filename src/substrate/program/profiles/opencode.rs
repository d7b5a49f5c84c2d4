//! opencode. It runs a repository's plugins whatever its switches say. So it is started in an empty directory, and uses
//! yog's file tools.

use serde_json::json;

use super::{FileTools, Launch, PauseBy, Profile, SERVER, Session, TOOL_TIME};
use crate::model::catalog::Family;
use crate::model::provider::Protocol;
use crate::model::window::ASSUMED;

pub const PROFILE: Profile = Profile {
    name: "opencode",
    title: "opencode",
    package: "opencode-ai@1.19.5",
    command: &["opencode"],
    protocols: &[
        Protocol::AnthropicMessages,
        Protocol::OpenaiResponses,
        Protocol::OpenaiChat,
        Protocol::GoogleGenerativeAi,
    ],
    file_tools: FileTools::None,
    shells: &["bash"],
    unjudged: None,
    login: None,
    takes_effort: false,
    longest_wait: None,
    pause_by: PauseBy::Cancel,
    launch,
};

fn launch(session: &Session<'_>) -> Launch {
    let mut launch = Launch::new(session);
    let instructions = session.home.join("instructions.md");
    let mut config = json!({
        "instructions": [instructions.to_string_lossy()],
        // The last rule that matches counts, and the keys are written in this order.
        "permission": { "*": "deny", format!("{SERVER}_*"): "allow" },
        "experimental": { "continue_loop_on_deny": true, "mcp_timeout": TOOL_TIME.as_millis() as u64 },
        "agent": { "title": { "disable": true } },
        "lsp": false,
        "formatter": false,
        "snapshot": false,
        "share": "disabled",
        "autoupdate": false,
    });
    if let (Some(route), Some(model)) = (session.route, session.model) {
        let (package, version) = match route.protocol {
            Protocol::AnthropicMessages => ("@ai-sdk/anthropic", "/v1"),
            Protocol::GoogleGenerativeAi => ("@ai-sdk/google", "/v1beta"),
            Protocol::OpenaiResponses => ("@ai-sdk/openai", ""),
            Protocol::OpenaiChat | Protocol::OllamaChat => ("@ai-sdk/openai-compatible", ""),
        };
        let window = Family::of(model).map_or(ASSUMED.tokens, |family| family.window);
        config["provider"][SERVER] = json!({
            "npm": package,
            "options": { "baseURL": route.url() + version, "apiKey": route.token, "timeout": false },
            "models": { model: { "limit": { "context": window, "output": route.protocol.default_output_tokens() } } },
        });
        config["enabled_providers"] = json!([SERVER]);
        config["model"] = format!("{SERVER}/{model}").into();
        config["small_model"] = config["model"].clone();
    }
    launch.files.push((instructions, session.instructions.to_owned()));
    launch.arguments.extend(["acp".into(), format!("--port={}", session.spare_port)]);
    launch.own_port = Some(session.spare_port);
    // Its server runs commands for any client, and may be on the machine's own loopback.
    launch.set("OPENCODE_SERVER_PASSWORD", session.driver);
    launch.set("OPENCODE_CONFIG_CONTENT", config);
    launch.set("OPENCODE_PURE", 1);
    for part in ["AUTOUPDATE", "CLAUDE_CODE", "DEFAULT_PLUGINS", "EXTERNAL_SKILLS", "MODELS_FETCH", "PROJECT_CONFIG"] {
        launch.set(&format!("OPENCODE_DISABLE_{part}"), 1);
    }
    for folder in ["CACHE", "CONFIG", "DATA", "STATE"] {
        launch.set(&format!("XDG_{folder}_HOME"), session.home.join(folder.to_lowercase()).display());
    }
    launch
}
