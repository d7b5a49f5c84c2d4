//! Any other command that speaks ACP. yog can switch nothing off in it.

use std::time::Duration;

use serde_json::json;

use super::{DRIVER_VARIABLE, FileTools, Launch, PauseBy, Profile, Session};

pub const PROFILE: Profile = Profile {
    name: "",
    title: "",
    package: "",
    command: &[],
    protocols: &[],
    file_tools: FileTools::Unknown,
    shells: &[],
    unjudged: Some("it may run commands and change files without asking"),
    login: None,
    takes_effort: false,
    // Most MCP clients give a call up after a minute.
    longest_wait: Some(Duration::from_secs(50)),
    pause_by: PauseBy::Cancel,
    launch,
};

fn launch(session: &Session<'_>) -> Launch {
    let mut launch = Launch::new(session);
    // It may not pass its own environment on to an MCP server.
    launch.session["mcpServers"][0]["env"] = json!([{ "name": DRIVER_VARIABLE, "value": session.driver }]);
    launch.preamble = Some(session.instructions.to_owned());
    launch
}
