//! The settings for jobs and for resource limits.

use std::time::Duration;

use serde::Deserialize;

use super::section;
use super::values::{Cores, Limit, Size, Span};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobsConfig {
    /// How much of a job's output is kept. Of a longer output, the start and the end are kept.
    pub capture: Size,
    /// How long finished jobs and blobs are kept.
    pub keep: Span,
    /// How much all blobs may take. Past this size, the oldest are removed early.
    pub keep_size: Size,
}

impl Default for JobsConfig {
    fn default() -> Self {
        Self { capture: Size(64 << 20), keep: Span(Duration::from_secs(14 * 86400)), keep_size: Size(2 << 30) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsConfig {
    #[serde(deserialize_with = "section")]
    job: Written,
    #[serde(deserialize_with = "section")]
    agent: Written,
}

/// Limits as the file has them, in which any may be missing.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    memory: Option<Limit>,
    processes: Option<Limit>,
    cpu: Option<Cores>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    pub memory: Limit,
    /// The limit on processes, in which threads count too.
    pub processes: Limit,
    pub cores: Option<f64>,
}

impl LimitsConfig {
    pub fn job(&self) -> Limits {
        self.job.or(Limit::Share(0.6), 4096)
    }

    /// Returns the limits of a root agent with its descendants and all their jobs.
    pub fn tree(&self) -> Limits {
        self.agent.or(Limit::Share(0.75), 8192)
    }
}

impl Written {
    fn or(&self, memory: Limit, processes: u64) -> Limits {
        Limits {
            memory: self.memory.unwrap_or(memory),
            processes: self.processes.unwrap_or(Limit::Amount(processes)),
            cores: self.cpu.and_then(|cores| cores.0),
        }
    }
}
