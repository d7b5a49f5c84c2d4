//! A program's tool call, from its verdict to its answer.

use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Driver;
use crate::model::error::Result;
use crate::model::policy::{Confinement, JudgedCall, ToolVerdict};
use crate::substrate::program::acp;
use crate::tools;
use crate::verbs::policy::calls::ToolCall;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// A call of one of yog's tools, or of one of the user's MCP servers.
    Yogs { id: String, name: String, input: Value },
    /// A call of one of the program's own tools, for which it asks leave.
    Own(acp::ToolCall),
}

pub struct Answer {
    pub text: String,
    pub is_error: bool,
}

impl Answer {
    pub fn of(text: &str) -> Self {
        Self { text: text.to_owned(), is_error: false }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true }
    }
}

impl From<tools::Answer> for Answer {
    fn from(tools::Answer { blocks, status }: tools::Answer) -> Self {
        let text = blocks.for_model();
        Self { text: if text.trim().is_empty() { "[no output]".into() } else { text }, is_error: status != 0 }
    }
}

pub enum Ran {
    Held(Box<JudgedCall>),
    /// The program may run the call itself.
    Allowed,
    /// The call has run, or is refused.
    Answered(Answer),
}

impl Call {
    pub fn id(&self) -> &str {
        match self {
            Self::Yogs { id, .. } | Self::Own(acp::ToolCall { id, .. }) => id,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Yogs { name, .. } => name.clone(),
            Self::Own(call) => tools::own::name(call),
        }
    }

    /// Judges the call, and runs it if it is yog's and has passed. `before_running` is called just before that.
    pub fn run(&self, driver: &Driver, stop: &AtomicBool, before_running: impl FnOnce() -> Result<()>) -> Result<Ran> {
        let (cx, agent) = (&driver.cx, &driver.agent_now()?);
        agent.require_sound()?;
        let judged = match self {
            Self::Yogs { id, name, input } => tools::judge(cx, agent, &ToolCall { id, name, input })?,
            Self::Own(call) => tools::own::judge(cx, agent, call)?,
        };
        let (id, name, input) = match (judged.verdict, self) {
            (ToolVerdict::Hold, _) => return Ok(Ran::Held(Box::new(judged))),
            (ToolVerdict::Refuse, _) => {
                return Ok(Ran::Answered(Answer::error(judged.not_run())));
            }
            (ToolVerdict::Pass, Self::Own(_)) => return Ok(Ran::Allowed),
            (ToolVerdict::Pass, Self::Yogs { id, name, input }) => (id, name, input),
        };
        before_running()?;
        let directory = agent.place().map(|place| place.directory.as_path()).filter(|directory| directory.is_dir());
        let longest_wait = driver.engine.profile.longest_wait.unwrap_or(tools::LONGEST_WAIT);
        let confinement = Confinement::AsConfigured;
        let call = tools::Call { cx, agent, id, name, input, directory, stop, longest_wait, confinement };
        Ok(Ran::Answered(call.answer(&judged).map_or_else(|cause| Answer::error(cause.message), Answer::from)))
    }
}
