//! The records that litany keeps of an agent's model calls and tool calls.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::Layout;
use super::layout::{REQUEST, names_in};
use super::request::Request;
use super::response::{self, Outcome, Response};
use super::summary::modified;
use crate::config::Workspace;
use crate::model::error::{Doing, Result};
use crate::model::name::{AgentId, ProviderName};
use crate::model::step::{Step, StepState};
use crate::model::text::one_line;
use crate::model::time::Usec;

/// A step's `meta.json`, which litany writes once the call has succeeded.
#[derive(Deserialize)]
struct Meta {
    /// The commit of the conversation as the call saw it.
    commit: Option<String>,
    provider: Option<ProviderName>,
    started_at: String,
    ended_at: String,
}

/// One step's folder.
pub struct Record {
    number: u32,
    folder: PathBuf,
}

impl Record {
    pub fn new(workspace: &Workspace, agent: &AgentId, number: u32) -> Self {
        Self { number, folder: workspace.step(agent, number) }
    }

    pub fn request_file(&self) -> PathBuf {
        self.folder.join(REQUEST)
    }

    /// When the model last wrote in this step.
    pub fn answered(&self) -> Usec {
        modified(&self.folder.join(response::FILE))
    }

    pub fn commit(&self) -> Option<String> {
        self.meta()?.commit
    }

    pub fn request(&self) -> Result<Request> {
        Request::read(std::fs::File::open(self.request_file()).doing("read the step's request")?)
    }

    /// The provider that litany named for the call, if that succeeded.
    pub fn provider(&self) -> Option<ProviderName> {
        self.meta()?.provider
    }

    pub fn step(&self) -> Step {
        let Response { usage, outcome, errors, model } = Response::of_step(&self.folder);
        let by_files = (modified(&self.request_file()), self.answered());
        let time = |text: &str| Some(Usec(text.parse::<jiff::Timestamp>().ok()?.as_microsecond()));
        let recorded = self.meta().and_then(|meta| Some((time(&meta.started_at)?, time(&meta.ended_at)?)));
        // litany records whole seconds. The files' times are finer, unless the files were copied.
        let (started, ended) =
            recorded.filter(|(started, _)| started.0.abs_diff(by_files.0.0) > 2_000_000).unwrap_or(by_files);
        let state = match outcome {
            Outcome::Open => StepState::Open,
            Outcome::Complete => StepState::Complete,
            Outcome::Truncated => StepState::Truncated,
            Outcome::Failed(_) => StepState::Failed,
        };
        Step {
            step: self.number,
            state,
            model,
            started_usec: started,
            duration_ms: ended.since(started).as_millis() as u64,
            usage,
            errors,
        }
    }

    /// The tool call that has begun and has no result, and when it began.
    pub fn open_tool_call(&self) -> Option<(String, Usec)> {
        let tools = self.folder.join("tools");
        let input = names_in(&tools)
            .map(|call| tools.join(call))
            .find(|call| !call.join("output.json").exists())?
            .join("input.json");
        let call: Value = serde_json::from_slice(&std::fs::read(&input).ok()?).ok()?;
        let detail = call["input"]["command"].as_str().map_or_else(|| call["input"].to_string(), str::to_owned);
        Some((format!("{}: {}", call["name"].as_str()?, one_line(&detail, 200)), modified(&input)))
    }

    fn meta(&self) -> Option<Meta> {
        serde_json::from_slice(&std::fs::read(self.folder.join("meta.json")).ok()?).ok()
    }
}
