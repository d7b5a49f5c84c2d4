//! litany's tool control: a call on standard input, and its verdict on standard output.
//!
//! yog takes the control out of every config, but an agent may be fixed to a workflow of format 1, which names it.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Workspace;
use crate::context::Context;
use crate::model::error::{Doing, Result, error};
use crate::model::name::AgentId;
use crate::model::policy::ToolVerdict;
use crate::registry::register;
use crate::tools;
use crate::verbs::policy::calls::ToolCall;

#[derive(Deserialize)]
struct Request {
    id: String,
    name: String,
    input: Value,
    agent_id: AgentId,
}

/// Judges one tool call. If this fails, litany ends the drive without running the tool.
pub fn run(cx: &Context) -> Result<()> {
    let Request { id, name, input, agent_id } =
        serde_json::from_reader(std::io::stdin().lock()).doing("read litany's request")?;
    let workspace = Workspace::at(&cx.paths, std::path::Path::new("."))
        .ok_or_else(|| error!(NotFound, "this workspace is not one of yog's"))?;
    let agent =
        register::agent(cx, &workspace, &agent_id)?.ok_or_else(|| error!(NotFound, "there is no agent {agent_id}"))?;
    agent.require_sound()?;
    let judged = tools::judge(cx, &agent, &ToolCall { id: &id, name: &name, input: &input })?;
    let answer = match judged.verdict {
        // litany treats a pass that has a reason as an error.
        ToolVerdict::Pass => json!({ "verdict": ToolVerdict::Pass }),
        ToolVerdict::Hold => json!({ "verdict": ToolVerdict::Hold, "reason": judged.reason }),
        ToolVerdict::Refuse => json!({ "verdict": ToolVerdict::Refuse, "reason": judged.refusal() }),
    };
    println!("{answer}");
    Ok(())
}
