//! The settings for single projects, for fleets, and for checkpoints.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::engines::{ServerConfig, engine_name};
use super::jobs::LimitsConfig;
use super::policy::{ProjectPolicy, SandboxConfig};
use super::section;
use super::values::{Count, Size, Span};
use crate::model::checkpoint::Cap;
use crate::model::name::{EngineName, ServerName};
use crate::model::progress::RetryPolicy;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectConfig {
    #[serde(deserialize_with = "engine_name")]
    pub(super) engine: Option<EngineName>,
    #[serde(deserialize_with = "section")]
    pub(super) mcp_servers: BTreeMap<ServerName, ServerConfig>,
    /// Files and folders that a new worktree gets from the project's checkout.
    #[serde(deserialize_with = "inside_paths")]
    pub copy: Vec<PathBuf>,
    /// Commands that make a new worktree ready to build.
    #[serde(deserialize_with = "one_or_more")]
    pub setup: Vec<String>,
    /// Commands that work must pass before it is delivered.
    #[serde(deserialize_with = "commands")]
    pub gate: Vec<String>,
    /// What Close runs in place of delivering.
    pub pull_request: Option<String>,
    /// The remote that each delivery is pushed to, and that is fetched before each claim.
    pub code_remote: Option<String>,
    #[serde(deserialize_with = "section")]
    pub(super) sandbox: SandboxConfig,
    #[serde(deserialize_with = "section")]
    pub policy: ProjectPolicy,
    #[serde(deserialize_with = "section")]
    pub(super) limits: LimitsConfig,
}

impl ProjectConfig {
    /// Returns only the settings that hold an agent back, if there are any.
    pub(super) fn protections(&self) -> Option<Self> {
        let policy = ProjectPolicy { confined: self.policy.confined.protections(), unconfined: Vec::new() };
        let own = Self {
            gate: self.gate.clone(),
            pull_request: self.pull_request.clone(),
            sandbox: self.sandbox.protections(),
            policy,
            limits: self.limits.clone(),
            ..Self::default()
        };
        (own != Self::default()).then_some(own)
    }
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

/// Reads a gate's commands. A blank one is refused, because it would pass everything and count as a check.
fn commands<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let commands = one_or_more(deserializer)?;
    if commands.iter().any(|command| command.trim().is_empty()) {
        return Err(serde::de::Error::custom("a command is blank; write one, such as npm test"));
    }
    Ok(commands)
}

/// Reads paths that must stay inside the project and out of `.git`.
pub(super) fn inside_paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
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
    /// How long the fleet waits before its first retry.
    retry_after: Span,
    /// How often a conflict or a failed gate goes back to the agent.
    pub returns: Count,
    /// How often a shared backlog is fetched.
    pub sync_every: Span,
    /// How long an agent that has ended its turn may wait for a job, whatever that does.
    pub job_wait: Span,
}

impl Default for FleetConfig {
    fn default() -> Self {
        let seconds = |seconds| Span(Duration::from_secs(seconds));
        Self {
            tries: Count(3),
            retry_after: seconds(5),
            returns: Count(3),
            sync_every: seconds(30),
            job_wait: seconds(3600),
        }
    }
}

impl FleetConfig {
    pub fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy { tries: self.tries.0, first_wait: self.retry_after.0 }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckpointsConfig {
    /// The size of the largest file that a checkpoint holds.
    file_size: Size,
    /// How much one checkpoint holds of the files that git does not track.
    size: Size,
    pub keep: Span,
}

impl Default for CheckpointsConfig {
    fn default() -> Self {
        Self { file_size: Size(32 << 20), size: Size(128 << 20), keep: Span(Duration::from_secs(14 * 86400)) }
    }
}

impl CheckpointsConfig {
    pub fn cap(&self) -> Cap {
        Cap { file_bytes: self.file_size.0, total_bytes: self.size.0 }
    }
}
