//! What Gc lists and removes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::handle::Handle;
use super::storage::Packed;
use super::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum LeftoverKind {
    Worktree,
    Snapshot,
    Saved,
    Scratch,
    Tmp,
    Checkpoints,
}
impl_word!(LeftoverKind);

/// Something that a finished agent left behind.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Leftover {
    pub kind: LeftoverKind,
    pub agent: Option<Handle>,
    /// The folder, or the project that has the ref or the checkpoints.
    pub path: PathBuf,
    /// A worktree's branch, or the ref.
    pub reference: Option<String>,
    pub bytes: Option<u64>,
    /// Why Gc does not remove the leftover, and which command does.
    pub kept: Option<String>,
    pub removed: bool,
}

/// What Gc found, and did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Collected {
    pub summary: String,
    pub leftovers: Vec<Leftover>,
    /// It is absent unless Gc was to remove things, in all projects.
    pub packed: Option<Packed>,
}
