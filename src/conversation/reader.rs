//! Reads many conversations in one pass, and opens each workspace only once.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::rc::Rc;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::Transcript;
use crate::config::{Paths, Workspace};
use crate::model::error::Result;
use crate::model::facts::Summary;
use crate::model::name::{AgentId, WorkspaceName};
use crate::substrate::litany::locks::Locks;
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::summary;

/// A conversation's summary, with what it takes to tell cheaply whether that is still true.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reading(summary::Reading);

impl Reading {
    pub fn summary(&self) -> &Summary {
        &self.0.summary
    }

    pub fn into_summary(self) -> Summary {
        self.0.summary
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
        let open = || summary::Reader::new(Workspace::named(self.paths, workspace));
        let reader = self.summaries.entry(workspace.clone()).or_insert_with(open);
        reader.read(id, previous.map(|reading| &reading.0)).map(Reading)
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
        let open = || Repo::open(&Workspace::named(self.paths, workspace)).map(Rc::new);
        let repo = self.repos.entry(workspace.clone()).or_insert_with(open).clone()?;
        match repo.tip(id)? {
            Some(tip) if known != Some(&tip.to_string()) => Transcript::at(repo, id, Some(tip)).map(Some),
            _ => Ok(None),
        }
    }
}
