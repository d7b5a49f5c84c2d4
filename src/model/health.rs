//! What `doctor` reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::handle::Handle;
use super::name::ContextName;
use super::spend::Usd;
use super::task::Fleet;
use super::text::count;
use super::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Grade {
    Ok,
    Warning,
    Failed,
}
impl_word!(Grade);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub check: String,
    pub status: Grade,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    pub fn ok(check: &str, detail: impl Into<String>) -> Self {
        Self { check: check.into(), status: Grade::Ok, detail: detail.into(), remedy: None }
    }

    pub fn warning(check: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Grade::Warning, remedy: Some(remedy.into()), ..Self::ok(check, detail) }
    }

    pub fn failed(check: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Grade::Failed, ..Self::warning(check, detail, remedy) }
    }
}

/// The result of an action that has nothing to return but what it did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Done {
    pub summary: String,
}

/// How many agents there are, as the status line and the Manager's properties say it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub running: u32,
    pub attention: u32,
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let need = if self.attention == 1 { "needs" } else { "need" };
        write!(f, "{} running, {} {need} attention", count(self.running, "agent"), self.attention)
    }
}

/// What Status returns.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Overview {
    pub version: String,
    #[serde(flatten)]
    pub counts: Counts,
    pub agents: u32,
    /// What is wrong with `config.yaml`, while that is not in force.
    pub config_error: Option<String>,
    /// How many failed ops have not been acknowledged with Ack.
    pub failed_ops: u32,
    /// How many conversations and notes the search index has yet to read.
    pub indexing: u32,
    pub today_usd: Usd,
    pub ceiling_usd: Option<Usd>,
    /// The monitor's model as `provider/model`, while the monitor is armed.
    pub monitor: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fleets: Vec<Fleet>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Waiter {
    Call,
    Agent,
}
impl_word!(Waiter);

/// One line of Dump.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wait {
    pub kind: Waiter,
    /// A call's method, or an agent's handle.
    pub name: String,
    pub client: Option<String>,
    pub unit: Option<String>,
    /// The time since the call or the driver began.
    pub duration_ms: u64,
    pub waits_on: String,
    pub waited_ms: u64,
}

/// What a busy root agent uses, with its descendants and all their jobs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Load {
    pub agent: Handle,
    /// The processor time used since the tree last had no process.
    pub cpu_usec: Option<u64>,
    pub memory: Option<u64>,
}

/// What the server keeps in a file for shell prompts, which must not wait for the bus.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptCounts {
    /// The server's process. The counts hold only while that runs.
    pub process: u32,
    pub all: Counts,
    pub contexts: BTreeMap<ContextName, Counts>,
}
