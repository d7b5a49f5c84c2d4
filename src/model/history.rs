//! All that has happened, as Export reads it.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Op,
    Call,
    Job,
}
impl_word!(Kind);

/// The next records of one kind, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Batch {
    /// The records, with one JSON object on each line.
    pub lines: String,
    /// Given as `after`, this cursor continues after the batch. It is absent at the end.
    pub cursor: Option<String>,
    /// How much of this kind has been read, from 0 to 1.
    pub share: f64,
}
