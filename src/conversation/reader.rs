//! Reads many conversations in one pass, and opens each workspace only once.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::rc::Rc;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::Transcript;
use super::program::Folder;
use crate::config::{Paths, Workspace};
use crate::model::error::Result;
use crate::model::facts::{Summary, Turn};
use crate::model::name::{AgentId, WorkspaceName};
use crate::model::time::Usec;
use crate::substrate::litany::locks::Locks;
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::{Layout, inbox, summary};

/// A conversation's summary, with what it takes to tell cheaply whether that is still true.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    Litany(summary::Reading),
    /// The stamp is the length of the log and the time of the inbox, unless that time is too recent to be trusted.
    Program {
        summary: Summary,
        stamp: Option<(u64, Usec)>,
    },
}

impl Default for Reading {
    fn default() -> Self {
        Self::Litany(summary::Reading::default())
    }
}

impl Reading {
    pub fn summary(&self) -> &Summary {
        match self {
            Self::Litany(summary::Reading { summary, .. }) | Self::Program { summary, .. } => summary,
        }
    }

    pub fn into_summary(self) -> Summary {
        match self {
            Self::Litany(summary::Reading { summary, .. }) | Self::Program { summary, .. } => summary,
        }
    }

    fn of_program(workspace: &Workspace, id: &AgentId, folder: &Folder, previous: Option<&Self>) -> Self {
        let now = Usec::now();
        let stamp = (folder.length(), summary::modified(&workspace.inbox(id)));
        // Opening the inbox raises an event, which must not lead to opening it again.
        if let Some(same @ Self::Program { stamp: known, .. }) = previous
            && *known == Some(stamp)
        {
            return same.clone();
        }
        let mut summary = match folder.log() {
            Ok(log) => log.summary(),
            Err(cause) => Summary { turn: Turn::Damaged(cause.message), ..Summary::default() },
        };
        summary.mail = inbox::waiting(workspace, id);
        Self::Program { summary, stamp: summary::is_settled(stamp.1, now).then_some(stamp) }
    }
}

/// Reads the conversations of one pass. It keeps what it has listed, so a later pass needs a new reader.
pub struct Reader<'a> {
    paths: &'a Paths,
    summaries: HashMap<WorkspaceName, summary::Reader>,
    repos: HashMap<WorkspaceName, Result<Rc<Repo>>>,
    locks: LazyCell<Locks>,
}

impl<'a> Reader<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self { paths, summaries: HashMap::new(), repos: HashMap::new(), locks: LazyCell::new(Locks::now) }
    }

    /// Reads only what has changed since `previous`. Returns `None` if the conversation is gone.
    ///
    /// A conversation that cannot be read is no error. Its summary says that it is damaged.
    pub fn read(&mut self, workspace: &WorkspaceName, id: &AgentId, previous: Option<&Reading>) -> Option<Reading> {
        let own = Workspace::named(self.paths, workspace);
        if let Some(folder) = Folder::of(&own, id) {
            return Some(Reading::of_program(&own, id, &folder, previous));
        }
        let reader = self.summaries.entry(workspace.clone()).or_insert_with(|| summary::Reader::new(own));
        let previous = if let Some(Reading::Litany(previous)) = previous { Some(previous) } else { None };
        reader.read(id, previous).map(Reading::Litany)
    }

    /// Finds the process that drives a conversation now. The first call takes the kernel about ten milliseconds.
    pub fn driver(&self, workspace: &WorkspaceName, id: &AgentId) -> Option<Pid> {
        self.locks.holder(&Workspace::named(self.paths, workspace), id)
    }

    /// Lists a conversation's entries, unless it is gone or still has the [version](Transcript::version) `known`.
    pub fn transcript_if_changed(
        &mut self,
        workspace: &WorkspaceName,
        id: &AgentId,
        known: Option<&str>,
    ) -> Result<Option<Transcript>> {
        let own = Workspace::named(self.paths, workspace);
        if let Some(folder) = Folder::of(&own, id) {
            return Ok(Some(Transcript::of_program(folder)?).filter(|read| read.version().as_deref() != known));
        }
        let open = || Repo::open(&own).map(Rc::new);
        let repo = self.repos.entry(workspace.clone()).or_insert_with(open).clone()?;
        match repo.tip(id)? {
            Some(tip) if known != Some(&tip.to_string()) => Transcript::at(repo, id, Some(tip)).map(Some),
            _ => Ok(None),
        }
    }
}
