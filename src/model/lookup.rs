//! Notes, and what Resolve and Search find.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::agent::Agent;
use super::handle::Handle;
use super::job::Job;
use super::name::TaskId;
use super::page::Blob;
use super::record::Map;
use super::task::Task;
use super::time::Usec;
use super::word::impl_word;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Note {
    pub handle: Handle,
    pub text: String,
    pub client: String,
    pub created_usec: Usec,
    pub mentions: Vec<Handle>,
}

/// Returns the words of a text that have the form of a handle.
pub fn possible_handles(text: &str) -> BTreeSet<Handle> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.len() == 6)
        .filter_map(|word| word.parse().ok())
        .collect()
}

/// Whatever a handle names.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Thing {
    Agent(Box<Agent>),
    Op {
        handle: Handle,
        #[serde(flatten)]
        row: Map,
    },
    Note(Note),
    Job(Box<Job>),
    Blob(Blob),
    Task(Box<Task>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resolved {
    /// The notes that mention the thing, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    #[serde(flatten)]
    pub thing: Thing,
}

/// Where a text was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum HitKind {
    Goal,
    Transcript,
    Note,
    Task,
}
impl_word!(HitKind);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hit {
    pub handle: Handle,
    pub kind: HitKind,
    pub agent: Option<Handle>,
    pub task: Option<TaskId>,
    pub title: Option<String>,
    /// The number of the part, for a hit in a transcript.
    pub part: Option<String>,
    pub excerpt: String,
    /// This is set while the index lacks some of the history.
    pub incomplete: Option<bool>,
}
