//! The settings for jobs and for resource limits.

use std::time::Duration;

use serde::Deserialize;

use super::section;
use super::values::{Cores, Count, Limit, Size, Span};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobsConfig {
    /// How much of a job's output is kept. Of a longer output, the start and the end are kept.
    pub capture: Size,
    /// How long finished jobs and blobs are kept.
    pub keep: Span,
    /// How much all blobs may take. Past this size, the oldest are removed early.
    pub keep_size: Size,
    /// An agent that has ended its turn stops waiting for a job that listens on a port, and has been idle this long.
    pub server_after: Span,
    /// It stops waiting for any job that has been idle this long.
    pub idle_after: Span,
}

impl Default for JobsConfig {
    fn default() -> Self {
        let seconds = |seconds| Span(Duration::from_secs(seconds));
        Self {
            capture: Size(64 << 20),
            keep: seconds(14 * 86400),
            keep_size: Size(2 << 30),
            server_after: seconds(15),
            idle_after: seconds(600),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsConfig {
    #[serde(deserialize_with = "section")]
    job: Written,
    #[serde(deserialize_with = "section")]
    agent: Written,
    #[serde(deserialize_with = "section")]
    children: Children,
    #[serde(deserialize_with = "section")]
    turn: Turn,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Children {
    at_once: Option<Count>,
    per_turn: Option<Count>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Turn {
    model_calls: Option<Count>,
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

    /// How many descendants of a root may be at work at one time.
    pub fn children_at_once(&self) -> u32 {
        self.children.at_once.map_or(8, |count| count.0)
    }

    /// How many descendants a root's tree may start in one turn.
    pub fn children_per_turn(&self) -> u32 {
        self.children.per_turn.map_or(32, |count| count.0)
    }

    /// After how many model calls in one turn a tree with no spending limit raises attention. Zero means never.
    pub fn model_calls(&self) -> u32 {
        self.turn.model_calls.map_or(200, |count| count.0)
    }

    /// Returns these limits, with those of `outer` wherever they say nothing.
    pub(super) fn over(&self, outer: &Self) -> Self {
        Self {
            job: self.job.over(&outer.job),
            agent: self.agent.over(&outer.agent),
            children: Children {
                at_once: self.children.at_once.or(outer.children.at_once),
                per_turn: self.children.per_turn.or(outer.children.per_turn),
            },
            turn: Turn { model_calls: self.turn.model_calls.or(outer.turn.model_calls) },
        }
    }
}

impl Written {
    fn over(&self, outer: &Self) -> Self {
        Self {
            memory: self.memory.or(outer.memory),
            processes: self.processes.or(outer.processes),
            cpu: self.cpu.or(outer.cpu),
        }
    }

    fn or(&self, memory: Limit, processes: u64) -> Limits {
        Limits {
            memory: self.memory.unwrap_or(memory),
            processes: self.processes.unwrap_or(Limit::Amount(processes)),
            cores: self.cpu.and_then(|cores| cores.0),
        }
    }
}
