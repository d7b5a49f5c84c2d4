//! Follows what happens to a project's tasks outside yog, with or without a fleet.

use std::sync::Arc;
use std::time::Instant;

use super::{ProjectThread, SECOND_TRY};
use crate::model::error::{Result, for_each};
use crate::model::progress::{Event, Stage};
use crate::registry::find;
use crate::store::tasks::{self, Entry};
use crate::substrate::balls::Board;
use crate::verbs::tasks::moves;
use crate::work::tasks::delivered;

impl ProjectThread<'_> {
    pub(super) fn keep_up_with_tasks(&mut self) -> Result<()> {
        if !self.project.is_set_up() || !self.project.top.is_dir() {
            return Ok(());
        }
        let mut entries = self.server.cx.db.read(tasks::in_progress)?;
        entries.retain(|entry| entry.project == self.project.top);
        if entries.is_empty() {
            return Ok(());
        }
        // The board must be no older than the entries. If it cannot be read, only the tasks that need it fail.
        let board = self.server.board(&self.project);
        for_each(&entries, |entry| self.keep_up(entry, board.clone()))
    }

    fn keep_up(&mut self, entry: &Entry, board: Result<Arc<Board>>) -> Result<()> {
        let (cx, progress) = (&self.server.cx, &entry.progress);
        if find::running_job(cx, progress.job)?.is_some() {
            return Ok(());
        }
        if let Stage::Landed { .. } = progress.stage {
            return self.close(entry);
        }
        if is_lost(entry, board?.as_ref()) {
            return moves::let_go_if_lost(cx, entry);
        }
        match &progress.stage {
            Stage::Proposed { branch, .. } if self.is_merged(entry, branch)? => self.close(entry),
            Stage::Closing => {
                cx.db.write(|db| tasks::apply(db, entry.handle, Event::GateVanished(progress.job))).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Whether a pull request has been merged. That is slow to find out, so it is done only when a branch has moved.
    fn is_merged(&mut self, entry: &Entry, branch: &str) -> Result<bool> {
        let main = self.project.checkout()?;
        let tips = [main.branch().and_then(|own| main.tip(&own)), main.tip(branch)];
        let has_moved = self.unmerged.insert(entry.handle, tips) != Some(tips);
        Ok(has_moved && delivered::is_merged(&self.server.cx, entry, branch)?)
    }

    /// Closes a task whose work is delivered. Each failure leaves a row, so the tries are spaced.
    fn close(&mut self, entry: &Entry) -> Result<()> {
        self.unmerged.remove(&entry.handle);
        let failed = self.failed_closes.get(&entry.handle);
        if let Some(wait) = failed.and_then(|failed| SECOND_TRY.checked_sub(failed.elapsed())) {
            self.come_back_in(wait);
            return Ok(());
        }
        let closed = delivered::close_in_backlog(&self.server.cx, entry, "yog");
        if closed.is_err() {
            self.failed_closes.insert(entry.handle, Instant::now());
        }
        closed.map(drop)
    }
}

/// Whether the backlog has the task closed, or has taken yog's claim away.
fn is_lost(entry: &Entry, board: &Board) -> bool {
    let claimed_as = &entry.progress.claimed_as;
    board.open_spec(&entry.id).is_none_or(|spec| claimed_as.is_some() && spec.claimant != *claimed_as)
}
