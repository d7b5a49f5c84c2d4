//! The tools that move the agent, and that reach other agents and the operator.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Call, Input, subfolders};
use crate::config::Workspace;
use crate::conversation::Conversation;
use crate::model::block::Block;
use crate::model::error::{Result, bail};
use crate::model::files::expand_home;
use crate::model::name::RoleName;
use crate::registry::{find, register};
use crate::verbs::policy::runaways;

/// Change the directory that your later calls start in. It does not change what you may write.
#[derive(Deserialize, JsonSchema)]
pub struct Cd {
    path: String,
}

impl Input for Cd {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        let path = expand_home(Path::new(&self.path), &call.cx.paths.home);
        let directory = call.engine()?.change_directory(&path)?;
        subfolders::with_instructions(call, &[&directory], Block::Remark(format!("You are in {directory}.")).into())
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
        let (id, child) = runaways::start_child(call.cx, call.agent, || {
            let id = call.engine()?.start_child(&role, &self.goal, self.name.as_deref())?;
            let child = register::agent(call.cx, &Workspace::named(&call.cx.paths, &call.agent.workspace), &id)?;
            Ok((id, child))
        })?;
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
        // The engine knows names and ids, and no handles.
        let known = find::agent(call.cx, &self.agent).ok().filter(|agent| agent.workspace == call.agent.workspace);
        if let Some(program) = known.as_ref().and_then(|agent| agent.program()) {
            bail!(
                Refused,
                "not sent: that agent has the engine {}, and only the operator can write to it",
                program.engine
            );
        }
        if let Some(conversation) = known.as_ref().and_then(|agent| Conversation::of(&call.cx.paths, agent)) {
            conversation.unpack()?;
        }
        let agent = known.and_then(|agent| agent.id).map_or(self.agent, |id| id.to_string());
        call.engine()?.message(&agent, &self.content)?;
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

/// Stands for a tool that the agent does not have. It has no properties, so no model is offered it.
#[derive(Deserialize, JsonSchema)]
pub struct Missing {}

impl Input for Missing {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        bail!(Refused, "not run: you have no tool named {}", call.input["tool"])
    }
}
