//! The conversation of an agent that a program conducts. yog keeps it, in a folder of the agent's workspace:
//!
//! | File | Holds |
//! |---|---|
//! | `events.jsonl` | One short line for each thing that has happened. It is only ever added to. |
//! | `texts` | The entries and held calls that those lines point to |
//! | `live.N` | The text so far of the reply that will be entry N |
//! | `instructions.md` | What stays in front of the model |
//! | `home/`, `settings/` | The program's own files, and those that it may only read |
//!
//! Its mail waits where that of litany's agents does. The bodies of its model calls lie with theirs too, and are packed
//! as those are.

mod log;
mod writer;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

pub use self::log::{Event, Extent, HeldMark, Log, Made};
pub use self::writer::{Notify, Writer};
use crate::config::Workspace;
use crate::model::error::{Doing, Result};
use crate::model::follow::Live;
use crate::model::name::AgentId;
use crate::substrate::git;
use crate::substrate::litany::Layout;

pub(super) const FOLDER: &str = "programs";
const EVENTS: &str = "events.jsonl";
const TEXTS: &str = "texts";
const INSTRUCTIONS: &str = "instructions.md";

/// The folder of one conversation.
#[derive(Debug, Clone)]
pub struct Folder(PathBuf);

impl Folder {
    fn at(workspace: &Workspace, id: &AgentId) -> Self {
        Self(workspace.path.join(FOLDER).join(id.as_str()))
    }

    /// Returns `None` unless the conversation exists, and is a program's.
    pub fn of(workspace: &Workspace, id: &AgentId) -> Option<Self> {
        Some(Self::at(workspace, id)).filter(|folder| folder.0.exists())
    }

    pub(super) fn ids(workspace: &Workspace) -> Vec<AgentId> {
        let entries = std::fs::read_dir(workspace.path.join(FOLDER)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("settings")
    }

    pub fn instructions(&self) -> Result<String> {
        std::fs::read_to_string(self.0.join(INSTRUCTIONS)).doing("read the agent's instructions")
    }

    fn live_file(&self, entry: u32) -> PathBuf {
        self.0.join(format!("live.{entry}"))
    }

    /// The length of the log, which grows with every change.
    pub(super) fn length(&self) -> u64 {
        self.0.join(EVENTS).metadata().map_or(0, |file| file.len())
    }

    pub fn log(&self) -> Result<Log> {
        let file = self.0.join(EVENTS);
        Log::parse(&std::fs::read(&file).doing(format_args!("read {}", file.display()))?)
    }

    /// Reads only the log's first line.
    pub(super) fn made(&self) -> Option<Made> {
        let mut line = Vec::new();
        BufReader::new(File::open(self.0.join(EVENTS)).ok()?).read_until(b'\n', &mut line).ok()?;
        Log::parse(&line).ok().map(|log| log.made)
    }

    pub fn read<T: DeserializeOwned>(&self, Extent { offset, bytes }: Extent) -> Result<T> {
        let what = "read an entry";
        let file = File::open(self.0.join(TEXTS)).doing(what)?;
        let mut json = vec![0; bytes.min(file.metadata().doing(what)?.len()) as usize];
        file.read_exact_at(&mut json, offset).doing(what)?;
        serde_json::from_slice(&json).doing(what)
    }

    /// Reads up to `most_bytes` of the reply that will be `entry`, from `offset` on, and says how many that was.
    pub(super) fn live(&self, entry: u32, offset: u64, most_bytes: usize) -> Option<(Live, u64)> {
        let mut bytes = Vec::new();
        let mut file = File::open(self.live_file(entry)).ok()?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        file.take(most_bytes as u64).read_to_end(&mut bytes).ok()?;
        bytes.truncate(crate::model::text::complete_utf8(&bytes));
        (!bytes.is_empty()).then(|| (Live::Text(String::from_utf8_lossy(&bytes).into_owned()), bytes.len() as u64))
    }

    /// Removes a program's conversation at once for all readers, and then its files.
    pub(super) fn delete(workspace: &Workspace, id: &AgentId) -> Result<()> {
        let removed = workspace.path.join(FOLDER).join(format!(".deleted-{id}"));
        if let Some(folder) = Self::of(workspace, id) {
            std::fs::rename(folder.0, &removed).doing("delete the agent")?;
        }
        git::remove_folder(&workspace.inbox(id));
        git::remove_folder(&removed);
        Ok(())
    }
}
