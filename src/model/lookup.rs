//! Notes, and what Resolve and Search find.

use std::collections::BTreeSet;
use std::path::PathBuf;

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

impl Thing {
    pub fn handle(&self) -> Handle {
        match self {
            Self::Agent(agent) => agent.handle,
            Self::Op { handle, .. } => *handle,
            Self::Note(note) => note.handle,
            Self::Job(job) => job.handle,
            Self::Blob(blob) => blob.handle,
            Self::Task(task) => task.handle,
        }
    }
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
    pub project: Option<PathBuf>,
    /// When the conversation, the task or the note last changed.
    #[serde(default)]
    pub updated_usec: Usec,
    /// This is set if the text lacks a word that was searched for.
    pub partial: Option<bool>,
    /// This is set while the index lacks some of the history.
    pub incomplete: Option<bool>,
}

/// Which matches a search gives. The whole ones always come first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Matches {
    /// Only those that have every word.
    #[default]
    Whole,
    /// Partial ones too, if there is no whole one or if search by meaning is on. Each of yog's own clients asks so.
    Best,
    All,
}
impl_word!(Matches);

/// The embedding model that search by meaning uses.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EmbeddingModel {
    /// Its name on the model hub, or the folder that it was copied from.
    pub model: String,
    /// The start of its files' SHA-256, which names yog's copy and its vectors.
    pub digest: String,
}

impl EmbeddingModel {
    /// The ONNX form of sentence-transformers/all-MiniLM-L6-v2.
    pub const USUAL: &str = "Xenova/all-MiniLM-L6-v2";
}

/// How search by meaning stands.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Meaning {
    /// It is absent while search by meaning is off.
    pub model: Option<String>,
    /// How many conversations, tasks and notes have text that is yet to be embedded.
    pub waiting: u32,
    /// Why the latest search had to go by words alone.
    pub failure: Option<String>,
}
