//! The part of a model's tools that only the engine can do, because it changes or reads the engine's own files.

use std::path::Path;

use serde_json::{Value, json};

use super::Conversation;
use crate::model::error::{Doing, Result, bail};
use crate::model::name::AgentId;
use crate::substrate::litany::{host, packing};

/// One tool call of an agent's.
pub struct EngineTools<'a> {
    pub conversation: Conversation<'a>,
    pub call: &'a str,
    /// Where the agent is, if it has a directory.
    pub directory: Option<&'a Path>,
}

impl EngineTools<'_> {
    fn run(&self, tool: &str, input: Value) -> Result<String> {
        if self.conversation.of_program().is_some() {
            bail!(Refused, "not run: only litany's agents can do that");
        }
        let Conversation { paths, workspace, id } = &self.conversation;
        host::tool(paths, workspace, (id, self.call), self.directory.unwrap_or(&workspace.path), tool, &input)
    }

    fn run_for_field(&self, tool: &str, input: Value, field: &str) -> Result<String> {
        let answer: Value = serde_json::from_str(&self.run(tool, input)?).doing("read litany's answer")?;
        Ok(answer[field].as_str().unwrap_or_default().to_owned())
    }

    /// Moves the agent, and returns the whole path of its new directory.
    pub fn change_directory(&self, path: &Path) -> Result<String> {
        self.run_for_field("cd", json!({ "path": path.to_string_lossy() }), "cwd")
    }

    pub fn start_child(&self, role: &str, goal: &str, name: Option<&str>) -> Result<AgentId> {
        self.run_for_field("dispatch", json!({ "role": role, "goal": goal, "name": name }), "handle")?.parse()
    }

    /// `agent` is the name or the id of another agent in the workspace.
    pub fn message(&self, agent: &str, text: &str) -> Result<()> {
        self.run("message", json!({ "agent": agent, "content": text })).map(drop)
    }

    /// Pins one of the workspace's skills in front of the conversation.
    pub fn pin_skill(&self, name: &str) -> Result<()> {
        self.run("load_skill", json!({ "name": name })).map(drop)
    }

    /// Reads output that the engine folded itself, as litany does when it runs without yog.
    ///
    /// Returns `None` if the address is not one of the engine's.
    pub fn read_output(&self, address: &str) -> Option<Result<String>> {
        address.starts_with("steps/").then(|| self.run("read_tool_output", json!({ "address": address })))
    }

    /// Searches the workspace's conversations for `pattern`, or reads the hit `entry`.
    pub fn search_history(&self, pattern: Option<&str>, entry: Option<&str>) -> Result<String> {
        let given = [("pattern", pattern), ("entry", entry)].into_iter();
        let mut found = self.run("search_history", given.filter_map(|(key, value)| Some((key, value?))).collect())?;
        if pattern.is_some() && packing::count(&self.conversation.workspace) > 0 {
            found += "\n[Conversations that have been at rest for a while are left out. The search tool has them.]";
        }
        Ok(found)
    }

    /// Proposes a fact for the workspace's config.
    pub fn propose_fact(&self, fact: &str) -> Result<()> {
        self.run("remember", json!({ "fact": fact })).map(drop)
    }
}
