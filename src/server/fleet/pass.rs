//! One pass of a fleet: it gathers its situation, plans, and carries the plan out.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::ProjectThread;
use crate::context::Lock;
use crate::model::error::Result;
use crate::model::fleet::{Activity, KeptTask, Move, Plan, Situation, Update, Worker};
use crate::model::time::Usec;
use crate::store::tasks;
use crate::substrate::balls::Board;
use crate::verbs::tasks::moves::{self, Mover};
use crate::work::code_remote::CodeRemote;
use crate::work::tasks::arrivals::Arrivals;

/// The shortest time between two fetches of a backlog.
const SYNC_GAP: Duration = Duration::from_millis(200);
/// A fleet says that it waits for its remote once that has taken this long.
const SLOW_REMOTE: Duration = Duration::from_secs(3);

impl ProjectThread<'_> {
    pub(super) fn pass(&mut self) -> Result<()> {
        let (server, top) = (self.server, self.project.top.clone());
        let cx = &server.cx;
        let Some((fleet, _)) = cx.db.read(|db| tasks::fleet(db, &top))? else { return Ok(()) };
        let (began, pushes) = (Instant::now(), CodeRemote::of(cx, &top).is_some());
        self.has_remote = pushes || self.project.is_shared();
        // The fetch is outside the fleet's lock, so that a remote that hangs does not keep the fleet from being
        // stopped.
        let sync_failure = if fleet.paused_by.is_none() || pushes { self.sync() } else { None };

        let _fleet = cx.lock(Lock::Fleet(top.clone()));
        Mover::finish_pending(cx, &top)?;
        let Some(mover) = Mover::of(cx, &top)? else { return Ok(()) };
        let (kept, board, config) = (self.kept_tasks()?, server.board(&self.project)?, cx.config().fleet);
        let arrivals = Arrivals::in_project(&self.project, &board);
        let situation = Situation {
            fleet: &mover.fleet,
            backlog: board.specs().into_iter().map(AsRef::as_ref).collect(),
            is_open: &|id| board.is_open(id),
            lacks_code_of: &|spec| arrivals.as_ref()?.missing_for(spec),
            kept: &kept,
            is_backlog_current: sync_failure.is_none(),
            can_deliver: !pushes || sync_failure.is_none(),
            paused_by: mover.fleet.paused_by.and_then(|agent| server.view().get(agent)).map(|agent| agent.state),
            obstacle: if sync_failure.is_some() { sync_failure } else { mover.obstacle()? },
            retry_policy: config.retry_policy(),
            most_returns: config.returns.0,
            now: Usec::now(),
        };
        let plan = situation.plan();
        // An older fetch does not show that the remote would take a delivery now.
        let closes = plan.moves.iter().any(|(_, action)| *action == Move::Close);
        if closes && pushes && self.synced.take_if(|(at, _)| *at < began).is_some() {
            self.come_back_in(Duration::ZERO);
            return Ok(());
        }
        self.carry_out(plan, &mover, &board)
    }

    /// Stores the plan's updates, makes its moves, and sets the time of the next pass.
    fn carry_out(&mut self, plan: Plan, mover: &Mover<'_>, board: &Board) -> Result<()> {
        let (server, top) = (self.server, &self.project.top);
        let is_idle = plan.updates.is_empty() && plan.moves.is_empty();
        if plan.updates.is_empty() && plan.idle != mover.fleet.idle {
            server.cx.db.write(|db| tasks::change_fleet(db, top, |fleet| fleet.idle = plan.idle))?;
        }
        for update in plan.updates {
            let is_hold = matches!(update, Update::Hold(_));
            mover.update(update)?;
            if is_hold {
                server.matters.wake();
            }
        }
        for (id, action) in plan.moves {
            let claimant = board.open_spec(&id).and_then(|spec| spec.claimant.clone());
            if !self.saying_if_remote_is_slow(|| mover.make(&id, claimant, action))? {
                // The remote may have gone since the last fetch. The fleet must then hold, and not use up tries.
                self.synced = None;
            }
        }
        let wait = if is_idle { plan.wait } else { Some(Duration::ZERO) };
        if let Some(wait) = wait {
            self.come_back_in(wait);
        }
        Ok(())
    }

    fn kept_tasks(&self) -> Result<Vec<KeptTask>> {
        let mut assigned = Vec::new();
        self.server.cx.db.read(|db| {
            for entry in tasks::kept_by_fleet(db, &self.project.top)? {
                assigned.push((tasks::at_work(db, entry.handle)?.pop(), entry));
            }
            Ok(())
        })?;
        // The view must be no older than the entries.
        self.server.catch_up();
        let view = self.server.view();
        let worker = |agent| match view.get(agent) {
            Some(record) => {
                let is_queued = view.tree(agent).is_some_and(|tree| tree.iter().any(|own| own.record.queued.is_some()));
                Worker { agent, updated: record.updated_usec, activity: Activity::of(&record, is_queued) }
            }
            None => Worker { agent, updated: Usec::default(), activity: Activity::Stopped },
        };
        let kept = assigned.into_iter();
        Ok(kept
            .map(|(agent, entry)| KeptTask { id: entry.id, progress: entry.progress, worker: agent.map(worker) })
            .collect())
    }

    /// Fetches a shared backlog and its code when that is due, and says why they could not be fetched.
    fn sync(&mut self) -> Option<String> {
        if !self.has_remote {
            return None;
        }
        let every = self.server.cx.config().fleet.sync_every.0.max(SYNC_GAP);
        let (at, failure) = self.synced.take().filter(|(at, _)| at.elapsed() < every).unwrap_or_else(|| {
            let synced = self.saying_if_remote_is_slow(|| moves::sync(&self.server.cx, &self.project));
            (Instant::now(), synced.err().map(|cause| cause.message))
        });
        self.come_back_in(every.saturating_sub(at.elapsed()));
        self.synced = Some((at, failure.clone()));
        failure
    }

    /// Runs `work`. If that waits long for a shared backlog, the fleet's record says so until the next plan.
    fn saying_if_remote_is_slow<T>(&self, work: impl FnOnce() -> T) -> T {
        if !self.has_remote {
            return work();
        }
        let (cx, top) = (&self.server.cx, &self.project.top);
        let (running, has_ended) = mpsc::channel::<()>();
        let say_so = move || {
            if has_ended.recv_timeout(SLOW_REMOTE) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            let why = "it waits for the backlog's remote, which is slow to answer";
            let noted = cx.db.write(|db| {
                tasks::change_fleet(db, top, |fleet| {
                    fleet.idle = Some(fleet.why.get_or_insert_with(|| why.into()).clone());
                })
            });
            noted.unwrap_or_else(|cause| log::warn!("{cause}"));
        };
        std::thread::scope(|scope| {
            scope.spawn(say_so);
            let result = work();
            drop(running);
            result
        })
    }
}
