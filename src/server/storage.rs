//! The server's part in storage: it starts the unit that packs, when something is due.

use std::time::{Duration, Instant};

use super::Server;
use super::pending::Pending;
use crate::conversation::storage::Due;
use crate::lifecycle::storage;
use crate::model::error::Result;
use crate::model::time::Usec;
use crate::systemd::names::PACKER;

/// The least time between two looks at what is due.
const PACE: Duration = Duration::from_secs(2);
/// Work that is still the same after a run has failed, and is tried again after this time.
const SECOND_TRY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Packer {
    /// This is noted when something may have become due. It says whether an agent has been deleted.
    pub stale: Pending<bool>,
    pub unit_removed: Pending<()>,
}

impl Server {
    /// The thread that starts the unit.
    pub(super) fn keep_storage(&self) {
        let mut tried = None;
        loop {
            let next = self.pack_if_due(&mut tried).unwrap_or_else(|cause| {
                log::warn!("Conversations are not packed: {cause}");
                None
            });
            std::thread::sleep(PACE);
            let has_deletion = self.packer.stale.wait(next.map(|time| time.since(Usec::now())));
            if has_deletion {
                // The readings have each agent's title and last words.
                self.save_readings();
            }
        }
    }

    /// Returns when to look again, unless only a change can make anything due.
    fn pack_if_due(&self, tried: &mut Option<(Vec<Due>, Instant)>) -> Result<Option<Usec>> {
        let plan = storage::plan(&self.cx)?;
        if plan.due.is_empty() {
            *tried = None;
            return Ok(plan.next);
        }
        if tried.as_ref().is_some_and(|(due, at)| *due == plan.due && at.elapsed() < SECOND_TRY) {
            return Ok(plan.next);
        }
        // A unit that an earlier server started may still run.
        self.await_removal(PACKER, &self.packer.unit_removed)?;
        storage::start(&self.cx)?;
        self.await_removal(PACKER, &self.packer.unit_removed)?;
        let has_failed = storage::plan(&self.cx)?.due == plan.due;
        *tried = has_failed.then(|| (plan.due, Instant::now()));
        Ok(Some(Usec::now()))
    }
}
