//! One model call of an agent.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::handle::Handle;
use super::text::size;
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
    /// The conversation's last entry at the time.
    pub last_entry: Option<u32>,
    /// What yog left out so that the rest fitted the model's window.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trimmed: Vec<Trim>,
}

/// Something of the conversation that a model was not sent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Trim {
    /// A summary stood for the entries before this one.
    Summarised { entry: u32 },
    /// The entries before this one were sent without their reasoning and their older images.
    Lean { entry: u32 },
    /// The entries before this one were sent without any image.
    NoImages { entry: u32 },
    /// This entry was sent in short. `blob` has the whole of it.
    Shrunk { entry: u32, blob: Handle, bytes: u64, sent_bytes: u64 },
}

impl std::fmt::Display for Trim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Summarised { entry } => {
                write!(f, "Before entry {entry}, a summary stood for all but your own messages")
            }
            Self::Lean { entry } => write!(f, "Before entry {entry}, reasoning and old images were left out"),
            Self::NoImages { entry } => {
                write!(f, "Before entry {entry}, images were left out, since the provider had refused them")
            }
            Self::Shrunk { entry, blob, bytes, sent_bytes } => {
                write!(f, "Entry {entry} was cut from {} to {}; {blob} has all of it", size(*bytes), size(*sent_bytes))
            }
        }
    }
}
