//! Follows each running agent on behalf of the Output signal.

use std::collections::{HashMap, HashSet};
use std::sync::MutexGuard;

use super::{Event, Server};
use crate::conversation::Conversation;
use crate::model::follow::Cursor;
use crate::model::handle::Handle;
use crate::model::transcript::Place;

#[derive(Default)]
pub struct Streams {
    cursors: HashMap<Handle, Cursor>,
    /// The agents that may have said more.
    due: HashSet<Handle>,
}

impl Streams {
    /// Notes that an agent may have said more. If it is not being followed yet, its stream begins after the entry
    /// `known`.
    pub fn note(&mut self, agent: Handle, known: u32) {
        self.cursors.entry(agent).or_insert(Place::end_of(known).into());
        self.due.insert(agent);
    }

    /// Notes that more text has come from an agent, if it is being followed.
    pub fn note_more(&mut self, agent: Handle) {
        if self.cursors.contains_key(&agent) {
            self.due.insert(agent);
        }
    }

    pub fn any_due(&self) -> bool {
        !self.due.is_empty()
    }
}

impl Server {
    pub(super) fn streams(&self) -> MutexGuard<'_, Streams> {
        self.streams.lock().expect("a panic ends the server")
    }

    pub(super) fn send_output(&self) {
        let due = std::mem::take(&mut self.streams().due);
        for handle in due {
            let agent = self.view().get(handle);
            let mut cursor = self.streams().cursors.get(&handle).copied().unwrap_or_default();
            if let Some(agent) = &agent
                && let Some(id) = &agent.id
            {
                let conversation = Conversation::new(&self.cx.paths, &agent.workspace, id);
                // A conversation that cannot be read shows as damaged in its record.
                for (piece, next) in conversation.follow(handle, cursor).unwrap_or_default() {
                    self.emit(Event::Output(Box::new(piece)));
                    cursor = next;
                }
            }
            let mut streams = self.streams();
            if agent.is_some_and(|agent| agent.stoppable) || streams.due.contains(&handle) {
                streams.cursors.insert(handle, cursor);
            } else {
                streams.cursors.remove(&handle);
            }
        }
    }
}
