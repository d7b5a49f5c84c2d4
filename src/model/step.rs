//! One model call of an agent.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::time::Usec;
use super::usage::Usage;
use super::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum StepState {
    /// The reply is still streaming, or its driver ended first.
    Open,
    Complete,
    Truncated,
    Failed,
}
impl_word!(StepState);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub step: u32,
    pub state: StepState,
    /// The model, as the provider named it in its reply.
    pub model: Option<String>,
    pub started_usec: Usec,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub usage: Usage,
    /// The error of each attempt that failed.
    pub errors: Vec<String>,
}

/// A step with what was sent in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    #[serde(flatten)]
    pub step: Step,
    /// The whole conversation up to this call, as JSON in brazen's provider-neutral form.
    pub request: String,
    pub omitted_bytes: Option<u64>,
    pub file: PathBuf,
    /// The body that the provider was sent, in its own protocol. It is absent if the call was never made.
    pub sent: Option<String>,
    pub sent_omitted_bytes: Option<u64>,
}
