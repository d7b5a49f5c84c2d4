//! The work that a review shows, and that its buttons settle.

use super::stamp::Stamp;
use crate::bus::{Client, all_pages};
use crate::model::agent::Agent;
use crate::model::checkpoint::Checkpoint;
use crate::model::error::{Kind, Result, bail};
use crate::model::files::Change;
use crate::model::handle::Handle;
use crate::model::lookup::Thing;
use crate::model::options::{Diff, Paging, Plain, TaskDiff};
use crate::model::task::Task;

/// Whose work it is. A task is the owner only if no agent has it, as when it was worked on by hand.
pub enum Owner {
    Agent(Box<Agent>),
    Task(Box<Task>),
}

impl Owner {
    pub fn find(client: &Client, name: &str) -> Result<Self> {
        match client.manager().resolve(name, Plain {})?.thing {
            Thing::Agent(agent) => Ok(Self::Agent(agent)),
            Thing::Task(task) => {
                let Some(latest) = task.live_attempts().next_back().map(|attempt| attempt.agent) else {
                    return Ok(Self::Task(task));
                };
                Ok(Self::Agent(client.agents().get(latest.as_str(), Plain {})?.into()))
            }
            other => bail!(NotFound, "{} is no agent and no task, so it has no work to review", other.handle()),
        }
    }

    pub fn handle(&self) -> Handle {
        match self {
            Self::Agent(agent) => agent.handle,
            Self::Task(task) => task.handle,
        }
    }

    pub fn changes(&self, client: &Client, turn: Option<u32>, path: Option<&str>) -> Result<Vec<Change>> {
        let paths = || Vec::from_iter(path.map(String::from));
        let page = |after| match self {
            Self::Agent(agent) => {
                client.agents().diff(agent.handle.as_str(), Diff { turn, paths: paths(), after, ..Diff::default() })
            }
            Self::Task(task) => {
                client.tasks().diff(task.handle.as_str(), TaskDiff { paths: paths(), after, ..TaskDiff::default() })
            }
        };
        all_pages(None, page, |change| &change.path)
    }
}

pub struct Work {
    pub owner: Owner,
    pub checkpoints: Vec<Checkpoint>,
    /// The diff of all the work. It is an error if the worktree is gone, or yog never knew the files.
    pub whole: Result<Vec<Change>>,
}

impl Work {
    pub fn read(client: &Client, name: &str) -> Result<Self> {
        let owner = Owner::find(client, name)?;
        let checkpoints = match &owner {
            Owner::Agent(agent) => client.agents().checkpoints(agent.handle.as_str(), Paging::default())?,
            Owner::Task(_) => Vec::new(),
        };
        match owner.changes(client, None, None) {
            Err(cause) if cause.kind == Kind::Failed => Err(cause),
            whole => Ok(Self { owner, checkpoints, whole }),
        }
    }

    /// The stamp has the files too, since a job or a person can change them while their owner rests.
    pub fn stamp(&self) -> Stamp {
        let files = (self.checkpoints.last().map(|last| last.checkpoint), self.whole.as_ref().ok());
        match &self.owner {
            Owner::Agent(agent) => Stamp::of((files, agent.updated_usec, agent.busy, agent.merge, agent.merge_job)),
            Owner::Task(task) => Stamp::of((files, task.updated_usec)),
        }
    }
}
