//! The settings for single projects, and for fleets.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::values::{Count, Span};
use crate::model::task::Patience;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectConfig {
    /// Files and folders that a new worktree gets from the project's checkout.
    #[serde(deserialize_with = "inside_paths")]
    pub copy: Vec<PathBuf>,
    /// Commands that make a new worktree ready to build.
    #[serde(deserialize_with = "one_or_more")]
    pub setup: Vec<String>,
    /// What Close runs in place of delivering.
    pub pull_request: Option<String>,
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    use serde_yaml::Value;
    let text = |value| match value {
        Value::String(text) => Ok(text),
        Value::Bool(word) => Ok(word.to_string()),
        _ => Err(serde::de::Error::custom("expected text or a list of texts; put a line that has `: ` in quotes")),
    };
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(Vec::new()),
        Value::Sequence(items) => items.into_iter().map(text).collect(),
        one => text(one).map(|one| vec![one]),
    }
}

fn inside_paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let inside = |text: String| {
        let path: PathBuf = Path::new(&text).components().filter(|part| *part != Component::CurDir).collect();
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(name) if name != ".git"));
        if !is_plain || path.as_os_str().is_empty() || text.contains(['*', '\n']) || text.starts_with('~') {
            return Err(serde::de::Error::custom(format!("{text:?} is not a path inside the project, such as .env")));
        }
        Ok(path)
    };
    one_or_more(deserializer)?.into_iter().map(inside).collect()
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FleetConfig {
    /// How often a task's start or turn may fail before the fleet gives up on it.
    tries: Count,
    retry_after: Span,
    /// How often a conflict or a failed gate goes back to the agent.
    pub returns: Count,
    /// How often a shared backlog is fetched.
    pub sync_every: Span,
}

impl Default for FleetConfig {
    fn default() -> Self {
        let seconds = |seconds| Span(Duration::from_secs(seconds));
        Self { tries: Count(3), retry_after: seconds(5), returns: Count(3), sync_every: seconds(30) }
    }
}

impl FleetConfig {
    pub fn patience(&self) -> Patience {
        Patience { tries: self.tries.0, first_wait: self.retry_after.0 }
    }
}
