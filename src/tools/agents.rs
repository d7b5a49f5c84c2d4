//! The tools that move the agent, and that reach other agents and the operator.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Call, Input, files, subfolders};
use crate::model::block::Block;
use crate::model::error::{Doing, Result};
use crate::model::name::RoleName;
use crate::substrate::litany::Workspace;
use crate::verbs::{enrol, find};

/// Change the directory that your later calls start in. It does not change what you may write.
#[derive(Deserialize, JsonSchema)]
pub struct Cd {
    path: String,
}

impl Input for Cd {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let path = files::below_home(&self.path, || Some(call.cx.paths.home.clone()));
        let printed = call.run_litanys(&json!({ "path": path.to_string_lossy() }))?;
        let moved: Value = serde_json::from_str(&printed).doing("read litany's answer")?;
        let directory = moved["cwd"].as_str().unwrap_or_default();
        subfolders::with_instructions(call, &[directory], Block::Remark(format!("You are in {directory}.")).into())
    }
}

/// Start a child agent on a separate piece of work. It runs alongside you, and its report comes to you as a message.
#[derive(Deserialize, JsonSchema)]
pub struct Dispatch {
    /// All that it needs to know, and what to report.
    goal: String,
    /// Default worker. A planner only reads.
    role: Option<String>,
    /// One word to call it by.
    name: Option<String>,
}

impl Input for Dispatch {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let role = self.role.unwrap_or_else(|| RoleName::worker().to_string());
        let printed = call.run_litanys(&json!({ "role": role, "goal": self.goal, "name": self.name }))?;
        let started: Value = serde_json::from_str(&printed).doing("read litany's answer")?;
        let id = started["handle"].as_str().unwrap_or_default().parse()?;
        let child = enrol::agent(call.cx, &Workspace::named(&call.cx.paths, &call.agent.workspace), &id)?;
        let named =
            child.map_or(id.to_string(), |child| format!("{} ({})", child.name.unwrap_or_default(), child.handle));
        Ok(Block::Remark(format!("Started {named}. Its report will come to you as a message.")).into())
    }
}

/// Send another agent a message, which wakes it.
#[derive(Deserialize, JsonSchema)]
pub struct Message {
    /// Its name, handle or id.
    agent: String,
    content: String,
}

impl Input for Message {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        // litany knows names and ids, and no handles.
        let known = find::agent(call.cx, &self.agent).ok().filter(|agent| agent.workspace == call.agent.workspace);
        let agent = known.and_then(|agent| agent.id).map_or(self.agent, |id| id.to_string());
        call.run_litanys(&json!({ "agent": agent, "content": self.content }))?;
        Ok(Block::Remark("Sent.".into()).into())
    }
}

/// Put a question to the operator, and wait for the answer, which may take hours. Make it clear without your
/// conversation.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the verdict reads the question, and holds the call until it is answered")]
pub struct Ask {
    question: String,
    /// Up to four short answers to pick from.
    choices: Option<Vec<String>>,
}

impl Input for Ask {
    fn run(self, _: &Call<'_>) -> Result<Answer> {
        Ok(Block::Remark("The operator's message follows.".into()).into())
    }
}
