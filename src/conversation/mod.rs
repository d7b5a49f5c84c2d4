//! The one way to read, follow, mail, watch and delete a conversation.
//!
//! The layers above name no type of any engine. Whatever they need of one, they get here in the types of `model`.

pub mod configs;
mod first_prompt;
pub mod mail;
pub mod program;
mod reader;
mod steps;
pub mod storage;
mod tools;
mod transcript;
pub mod watch;
pub mod workspace;

use std::path::PathBuf;

pub use self::first_prompt::FirstPrompt;
use self::program::Folder;
pub use self::reader::{Reader, Reading};
pub use self::tools::EngineTools;
pub use self::transcript::Transcript;
use crate::config::{Paths, Workspace};
use crate::model::environment::Environment;
use crate::model::error::{Error, Result, error};
use crate::model::facts::{Registration, Summary};
use crate::model::files::File;
use crate::model::name::{AgentId, WorkspaceName};
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::{debris, host, objects, packing};

/// One agent's conversation, which is litany's or else a program's. Making this value opens nothing.
pub struct Conversation<'a> {
    paths: &'a Paths,
    workspace: Workspace,
    id: &'a AgentId,
}

impl<'a> Conversation<'a> {
    pub fn new(paths: &'a Paths, workspace: &WorkspaceName, id: &'a AgentId) -> Self {
        Self { paths, workspace: Workspace::named(paths, workspace), id }
    }

    /// Returns `None` until the agent's first driver has made its conversation.
    pub fn of(paths: &'a Paths, agent: &'a Registration) -> Option<Self> {
        Some(Self::new(paths, &agent.workspace, agent.id.as_ref()?))
    }

    /// Refuses an agent that has no conversation yet.
    pub fn required(paths: &'a Paths, agent: &'a Registration) -> Result<Self> {
        Self::of(paths, agent)
            .ok_or_else(|| error!(Refused, "agent {0} has no conversation yet; `yog show {0}` says why", agent.handle))
    }

    fn repo(&self) -> Result<Repo> {
        Repo::open(&self.workspace)
    }

    /// Returns the conversation's folder, if a program conducts it.
    fn of_program(&self) -> Option<Folder> {
        Folder::of(&self.workspace, self.id)
    }

    /// Names the conversation as it is now, so that a fork can go on from here. Returns `None` if it is gone.
    pub fn version(&self) -> Result<Option<String>> {
        if let Some(folder) = self.of_program() {
            return Ok(Some(folder.length().to_string()));
        }
        Ok(self.repo()?.tip(self.id)?.map(|tip| tip.to_string()))
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.workspace.exists() && self.version()?.is_some())
    }

    /// Reads how the conversation stands. To read many, use a [`Reader`].
    pub fn summary(&self) -> Summary {
        let reading = Reader::new(self.paths).read(&self.workspace.name, self.id, None);
        reading.unwrap_or_default().into_summary()
    }

    /// Whether the engine has taken in something that `summary` does not show yet, such as mail.
    pub fn has_more_than(&self, summary: &Summary) -> bool {
        debris::has_uncommitted_entry(&self.workspace, self.id, summary.position.entry)
    }

    /// The directory that the agent's tools run in now, if the engine has been given one.
    pub fn directory(&self) -> Option<PathBuf> {
        match self.of_program() {
            Some(folder) => Some(folder.made()?.directory),
            None => self.repo().ok()?.cwd(self.id),
        }
    }

    /// Lists the conversation's own files, or reads the one at `path`. Returns `None` if the conversation is gone.
    pub fn files(&self, path: Option<&str>) -> Result<Option<Vec<File>>> {
        let repo = self.repo()?;
        repo.tip(self.id)?.map(|tip| repo.files(tip, path)).transpose()
    }

    /// Deletes the conversation and those of its descendants, unless it is gone already.
    pub fn delete(&self) -> Result<()> {
        // A conversation that cannot be read may still be there.
        if self.exists() != Ok(false) {
            packing::delete(self.paths, &self.workspace, self.id)?;
        }
        Folder::delete(&self.workspace, self.id)?;
        if self.workspace.exists() { objects::note_garbage(&self.workspace) } else { Ok(()) }
    }

    /// Brings the conversation back, with its whole tree, if it is packed. Its transcript can be read without that.
    pub fn unpack(&self) -> Result<()> {
        packing::unpack(self.paths, &self.workspace, self.id)
    }
}

/// The error for an agent whose conversation has been removed by another program.
pub fn gone(agent: &Registration) -> Error {
    error!(
        NotFound,
        "the agent {} is no longer in the workspace {}; `yog list` shows those that are", agent.handle, agent.workspace
    )
}

/// The variables that a process needs in order to work on conversations.
pub fn environment(paths: &Paths) -> Environment {
    let variables = host::environment(paths).into_iter();
    Environment(variables.map(|(name, value)| (name, value.display().to_string())).collect())
}
