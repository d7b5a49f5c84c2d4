//! `config.yaml`: its keys, and the errors for a file that is wrong.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use values::{Location, Size, Span};

use super::Paths;
use crate::model::error::{Result, error};
use crate::model::mcp::Server;
use crate::model::name::{EngineName, ServerName};
use crate::model::spend::CacheLife;

mod engines;
mod guards;
mod in_force;
mod jobs;
mod policy;
mod projects;
mod values;
pub use engines::{EngineConfig, servers_in_json};
pub use guards::{Guards, SandboxSettings};
pub use in_force::InForce;
pub use jobs::Limits;
pub use policy::OnDiverged;
pub use projects::ProjectConfig;
pub use values::Limit;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "engines::engine_name")]
    engine: Option<EngineName>,
    #[serde(deserialize_with = "section")]
    pub engines: BTreeMap<EngineName, Option<EngineConfig>>,
    #[serde(deserialize_with = "section")]
    mcp_servers: BTreeMap<ServerName, engines::ServerConfig>,
    #[serde(deserialize_with = "section")]
    pub environment: EnvironmentConfig,
    #[serde(deserialize_with = "section")]
    pub ops: OpsConfig,
    #[serde(deserialize_with = "section")]
    pub model_calls: ModelCallConfig,
    #[serde(deserialize_with = "section")]
    pub jobs: jobs::JobsConfig,
    #[serde(deserialize_with = "section")]
    limits: jobs::LimitsConfig,
    #[serde(deserialize_with = "section")]
    pub checkpoints: projects::CheckpointsConfig,
    #[serde(deserialize_with = "section")]
    pub storage: StorageConfig,
    #[serde(deserialize_with = "section")]
    sandbox: policy::SandboxConfig,
    #[serde(deserialize_with = "section")]
    policy: policy::PolicyConfig,
    #[serde(deserialize_with = "section")]
    pub monitor: policy::MonitorConfig,
    #[serde(deserialize_with = "section")]
    pub fleet: projects::FleetConfig,
    #[serde(deserialize_with = "section")]
    pub desktop: DesktopConfig,
    #[serde(deserialize_with = "section")]
    pub notify: NotifyConfig,
    #[serde(deserialize_with = "section")]
    pub web: WebConfig,
    #[serde(deserialize_with = "section")]
    projects: BTreeMap<Location, Option<projects::ProjectConfig>>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelCallConfig {
    /// How long a provider may stay silent before the call counts as failed.
    pub silence: Span,
    /// How long a call is tried again after a transient failure.
    pub retry_for: Span,
    /// When a provider asks for a longer wait than this, the agent waits with no process.
    pub park_after: Span,
    pub cache: values::Word<CacheLife>,
}

impl Default for ModelCallConfig {
    fn default() -> Self {
        Self {
            silence: Span(Duration::from_secs(300)),
            retry_for: Span(Duration::from_secs(1800)),
            park_after: Span(Duration::from_secs(60)),
            cache: values::Word(CacheLife::Minutes),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnvironmentConfig {
    /// Variables that always reach agents, although they look secret.
    #[serde(deserialize_with = "section")]
    pub allow: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OpsConfig {
    pub rotate_at: Size,
}

impl Default for OpsConfig {
    fn default() -> Self {
        Self { rotate_at: Size(64 << 20) }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StorageConfig {
    /// How long a conversation is at rest before it is packed.
    pub pack_after: Span,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self { pack_after: Span(Duration::from_secs(3600)) }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DesktopConfig {
    pub notifications: values::Switch,
    /// Whether the machine is kept from sleeping while agents work.
    pub keep_awake: values::Switch,
}

impl Default for DesktopConfig {
    fn default() -> Self {
        Self { notifications: values::Switch(true), keep_awake: values::Switch(true) }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyConfig {
    /// What runs for each matter that needs the operator.
    command: Option<String>,
    /// After this long, the command is ended.
    pub timeout: Span,
}

impl Default for NotifyConfig {
    fn default() -> Self {
        Self { command: None, timeout: Span(Duration::from_secs(60)) }
    }
}

impl NotifyConfig {
    pub fn command(&self) -> Option<&str> {
        self.command.as_deref().filter(|command| !command.trim().is_empty())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    /// Without it, the web view takes a free port each time that it is turned on.
    pub port: Option<values::Port>,
    /// The names under which a proxy offers the web view.
    #[serde(deserialize_with = "section")]
    pub hosts: Vec<values::HostName>,
}

/// Reads a section. A heading whose lines are all commented out is null to YAML, and means the defaults.
fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Config {
    /// Returns the settings of the project at `top`.
    pub fn project(&self, paths: &Paths, top: &Path) -> ProjectConfig {
        self.real_projects(paths).find(|(real, _)| real == top).map(|(_, own)| own.clone()).unwrap_or_default()
    }

    /// Returns the engine of the agents that are started without one, in the project at `top` or outside any.
    pub fn default_engine(&self, paths: &Paths, top: Option<&Path>) -> EngineName {
        let own = top.and_then(|top| self.project(paths, top).engine);
        own.or_else(|| self.engine.clone()).unwrap_or_else(EngineName::built_in)
    }

    /// Returns the MCP servers of all projects, and those of the one at `top`.
    pub fn mcp_servers(&self, paths: &Paths, top: Option<&Path>) -> BTreeMap<ServerName, Server> {
        let own = top.map(|top| self.project(paths, top).mcp_servers).unwrap_or_default();
        self.mcp_servers.clone().into_iter().chain(own).map(|(name, server)| (name, server.0)).collect()
    }

    /// Whether the file names an MCP server for any project.
    pub fn has_mcp_servers(&self) -> bool {
        !self.mcp_servers.is_empty() || self.projects.values().flatten().any(|own| !own.mcp_servers.is_empty())
    }

    /// Lists the projects that have settings, each under its real path, even if the file names it through a link.
    pub fn real_projects(&self, paths: &Paths) -> impl Iterator<Item = (PathBuf, &ProjectConfig)> {
        self.projects.iter().filter_map(|(top, own)| Some((paths.expand(&top.0).canonicalize().ok()?, own.as_ref()?)))
    }

    pub fn parse(text: &str, paths: &Paths) -> Result<Self> {
        match serde_yaml::from_str::<Option<Self>>(text.trim_start_matches('\u{feff}')) {
            Ok(config) => Ok(config.unwrap_or_default()),
            Err(wrong) => {
                let line = wrong.location().map_or(1, |at| at.line());
                Err(error!(InvalidArgs, "{}:{line}: {}", paths.config_file().display(), explain(&wrong, text, line)))
            }
        }
    }
}

/// Rewords the parser's error about a line of `text` for the person who wrote the file.
fn explain(wrong: &serde_yaml::Error, text: &str, line: usize) -> String {
    let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    if written.trim_start_matches(' ').starts_with('\t') {
        return "the line is indented with a tab; use spaces".into();
    }
    // The parser's message ends with the position, which yog's own begins with.
    let message = wrong.to_string();
    let cause = match message.rsplit_once(&format!(" at line {line} column ")) {
        Some((cause, column)) if column.parse::<u32>().is_ok() => cause,
        _ => &message,
    };
    match cause.split_once(", expected struct") {
        Some((found, _)) => format!("{found}, expected `key: value`, with a plain space after the colon"),
        None => cause.to_owned(),
    }
}

#[cfg(test)]
mod tests;
