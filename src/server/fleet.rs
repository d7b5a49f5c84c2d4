//! The thread that works through backlogs. Each pass decides from what is stored, so a restart changes nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Server;
use crate::context::Lock;
use crate::model::agent::{Agent, State};
use crate::model::error::Result;
use crate::model::failure::Cause;
use crate::model::handle::Handle;
use crate::model::task::{Column, Progress, Stage, Supervisor, TaskSpec};
use crate::model::text::count;
use crate::model::time::Usec;
use crate::store::jobs;
use crate::store::tasks::{self, Entry};
use crate::substrate::balls::Project;
use crate::verbs::tasks::claims;
use crate::verbs::tasks::fleet::{self, Steps};
use crate::work::tasks::delivered;

/// How long after an error that is no task's own the next try comes.
const SECOND_TRY: Duration = Duration::from_secs(30);

/// What the thread keeps between passes, only to save work.
#[derive(Default)]
struct Memory {
    next_pass: Option<Duration>,
    synced: HashMap<PathBuf, (Instant, Option<String>)>,
    failed_seals: HashMap<Handle, Instant>,
    /// The tips of the checked-out branch and the work branch at which a pull request was not merged.
    unmerged: HashMap<Handle, [Option<crate::substrate::git::CommitId>; 2]>,
}

impl Memory {
    fn come_back_in(&mut self, wait: Duration) {
        self.next_pass = Some(self.next_pass.map_or(wait, |known| known.min(wait)));
    }

    fn note(&mut self, outcome: Result<()>) {
        if let Err(cause) = outcome {
            log::warn!("A step on the tasks failed, and is tried again: {cause}");
            self.come_back_in(SECOND_TRY);
        }
    }
}

/// What one of a fleet's tasks needs next.
enum Need {
    Nothing,
    /// Its agent runs, is parked, or is about to be tried again.
    Slot,
    Start,
    Retry(Arc<Agent>),
    HandBack(Handle, String),
    Close,
}

impl Server {
    pub(super) fn run_fleets(&self) {
        let mut memory = Memory::default();
        loop {
            let listed = self.cx.db.read(|db| Ok((tasks::in_progress(db)?, tasks::fleets(db)?)));
            let outcome = listed.map(|(entries, fleets)| {
                for entry in &entries {
                    let outcome = self.keep_up(entry, &mut memory);
                    memory.note(outcome);
                }
                for fleet in fleets {
                    let outcome = self.pass(&fleet.project, &mut memory);
                    memory.note(outcome);
                }
            });
            memory.note(outcome);
            self.fleets.wait(memory.next_pass.take());
        }
    }

    /// Follows what happens to a task outside yog, with or without a fleet.
    fn keep_up(&self, entry: &Entry, memory: &mut Memory) -> Result<()> {
        let (cx, project) = (&self.cx, Project::at(&self.cx.paths, &entry.project));
        let job = entry.progress.job.map(|job| cx.db.read(|db| jobs::find(db, job))).transpose()?.flatten();
        if !project.is_set_up() || !project.top.is_dir() || job.is_some_and(|job| job.end.is_none()) {
            return Ok(());
        }
        let is_lost =
            |spec: &TaskSpec| entry.progress.claimed_as.is_some() && spec.claimant != entry.progress.claimed_as;
        let is_delivered = match &entry.progress.stage {
            Stage::Landed { .. } => true,
            _ if self.board(&project)?.open_spec(&entry.id).is_none_or(is_lost) => {
                return claims::notice_loss(cx, entry);
            }
            Stage::Proposed { branch, .. } => {
                let main = project.checkout()?;
                let tips = [main.branch().and_then(|own| main.tip(&own)), main.tip(branch)];
                memory.unmerged.insert(entry.handle, tips) != Some(tips) && delivered::is_merged(cx, entry, branch)?
            }
            // Its job's exit hook was cut short.
            Stage::Closing => {
                let stuck =
                    Stage::Stuck { at: Usec::now(), why: "its gate ended without a verdict; close it again".into() };
                return self.advance(entry, |progress| {
                    if *progress == entry.progress {
                        progress.stage = stuck;
                    }
                });
            }
            _ => false,
        };
        if !is_delivered {
            return Ok(());
        }
        memory.unmerged.remove(&entry.handle);
        if let Some(wait) =
            memory.failed_seals.get(&entry.handle).and_then(|failed| SECOND_TRY.checked_sub(failed.elapsed()))
        {
            memory.come_back_in(wait);
            return Ok(());
        }
        delivered::close_in_backlog(cx, entry, "yog")
            .map(drop)
            .inspect_err(|_| memory.failed_seals.extend([(entry.handle, Instant::now())]))
    }

    fn pass(&self, top: &Path, memory: &mut Memory) -> Result<()> {
        let _pass = self.cx.lock(Lock::Fleet(top.to_owned()));
        let Some(mut steps) = Steps::of(&self.cx, top)? else { return Ok(()) };
        let project = Project::at(&self.cx.paths, top);
        let mut needs = Vec::new();
        for entry in self.cx.db.read(|db| fleet::kept_by_fleet(db, top))? {
            needs.push((self.need(&mut steps, &entry, memory)?, entry));
        }
        let is_paused = steps.fleet.paused_by.is_some_and(|agent| self.is_still_cause(agent));
        if !is_paused {
            let why = self.sync(&steps, &project, memory).map_or_else(|| steps.obstacle(), |why| Ok(Some(why)))?;
            steps.set_hold(None, why)?;
        }
        if steps.fleet.why.is_none() {
            self.fill_slots(&steps, &project, &needs, memory)?;
        }
        // After the starts, which a gate would slow down.
        let is_delivering = needs.iter().any(|(_, entry)| entry.progress.stage == Stage::Closing);
        let board = self.board(&project)?;
        let finished = needs.iter().filter(|(need, _)| matches!(need, Need::Close) && !is_delivering);
        let closeable = finished
            .filter_map(|(_, entry)| Some((board.open_spec(&entry.id)?, entry)))
            .filter(|(spec, _)| !spec.subtasks.iter().any(|id| board.is_open(id)));
        match closeable.min_by(|(a, _), (b, _)| a.rank().cmp(&b.rank())) {
            Some((_, entry)) => self.count_failure(entry, steps.close(entry)),
            None => Ok(()),
        }
    }

    /// Work that is begun comes before new work.
    fn fill_slots(
        &self,
        steps: &Steps<'_>,
        project: &Project,
        needs: &[(Need, Entry)],
        memory: &mut Memory,
    ) -> Result<()> {
        let taken = needs.iter().filter(|(need, _)| matches!(need, Need::Slot)).count();
        let mut free = (steps.fleet.cap as usize).saturating_sub(taken);
        for (need, entry) in needs {
            let outcome = match need {
                _ if free == 0 => break,
                Need::Retry(agent) => steps.retry(agent),
                Need::HandBack(agent, why) => steps.hand_back(entry, *agent, why),
                _ => continue,
            };
            free -= 1;
            if outcome.is_ok() {
                let returned = u32::from(matches!(need, Need::HandBack(..)));
                self.advance(entry, |progress| {
                    (progress.stage, progress.returns) = (Stage::Working, progress.returns + returned)
                })?;
            }
            self.count_failure(entry, outcome)?;
        }
        let board = self.board(project)?;
        let is_due = |spec: &&Arc<TaskSpec>| {
            let need = needs.iter().find(|(_, entry)| entry.id == spec.id);
            let is_left_claimed = need.is_some_and(|(_, entry)| {
                entry.progress.claimed_as.is_some() && entry.progress.claimed_as == spec.claimant
            });
            let is_ready = is_left_claimed || spec.column(&|id| board.is_open(id)) == Column::Ready;
            // A parent's turn comes when its subtasks have delivered to its branch.
            is_ready
                && need.is_none_or(|(need, _)| matches!(need, Need::Start))
                && !spec.subtasks.iter().any(|id| board.is_open(id))
        };
        // One at a time, so that each start sees the board, the ceiling and the failures as they are then.
        let Some(spec) = (free > 0).then(|| board.specs().into_iter().find(is_due)).flatten() else { return Ok(()) };
        memory.come_back_in(Duration::ZERO);
        let entry = self.cx.db.write(|db| tasks::register(db, &project.top, &spec.id))?;
        let Err(cause) = steps.start(&spec.id) else { return Ok(()) };
        if project.is_shared() {
            memory.synced.remove(&project.top);
            self.sync(steps, project, memory);
        }
        // Losing a race for the claim is no failure of the task.
        let now = self.board(project)?;
        if now.open_spec(&spec.id).is_none_or(|now| now.claimant.is_some() && now.claimant != spec.claimant) {
            return self.advance(&entry, |progress| {
                if progress.claimed_as.is_none() {
                    *progress = Progress::default();
                }
            });
        }
        self.advance(&entry, |progress| progress.supervisor = steps.fleet.supervisor())?;
        self.count_failure(&entry, Err(cause))
    }

    fn need(&self, steps: &mut Steps<'_>, entry: &Entry, memory: &mut Memory) -> Result<Need> {
        let agent = self.cx.db.read(|db| tasks::at_work(db, entry.handle))?.pop();
        // The view must be no older than the entry.
        self.catch_up();
        let shown = agent.and_then(|agent| self.view().get(agent));
        let mut stage = &entry.progress.stage;
        let is_active = shown.as_ref().is_some_and(|agent| agent.busy || agent.waits_for.is_some());
        if shown.as_ref().is_some_and(|agent| stage.is_outdated(agent.updated_usec))
            || is_active && matches!(stage, Stage::Retry { .. })
        {
            self.advance(entry, |progress| progress.stage = Stage::Working)?;
            stage = &Stage::Working;
        }
        let config = self.cx.config().fleet;
        let failed = shown.as_ref().and_then(|agent| Some((agent, agent.failure.as_ref()?)));
        Ok(match (stage, &shown) {
            _ if is_active => Need::Slot,
            (Stage::Closing | Stage::Stuck { .. } | Stage::Proposed { .. } | Stage::Landed { .. }, _) => Need::Nothing,
            // A clock that was set back must not make the wait longer than any that the fleet sets.
            (Stage::Retry { due, .. }, _)
                if (1..config.retry_policy().longest_wait().as_micros() as i64).contains(&(due.0 - Usec::now().0)) =>
            {
                memory.come_back_in(due.since(Usec::now()));
                if shown.is_some_and(|agent| agent.state == State::Quiescent) { Need::Nothing } else { Need::Slot }
            }
            (_, None) if agent.is_none() => Need::Start,
            (_, None) => Need::Nothing,
            (Stage::Retry { .. }, _) if let Some((agent, _)) = failed => Need::Retry(agent.clone()),
            _ if let Some((agent, failure)) = failed => {
                memory.come_back_in(Duration::ZERO);
                match (
                    agent.failure_cause.is_some_and(Cause::is_about_account),
                    steps.fleet.paused_by.is_none_or(|cause| cause == agent.handle),
                ) {
                    (true, true) => steps.pause(entry, agent.handle, failure)?,
                    (true, false) => self.advance(entry, |progress| {
                        progress.stage = Stage::Retry { due: Usec::now(), why: failure.clone() }
                    })?,
                    (false, _) => {
                        self.advance(entry, |progress| progress.fail(failure, config.retry_policy(), Usec::now()))?
                    }
                }
                Need::Slot
            }
            (_, Some(agent))
                if agent.state == State::Stopped || entry.progress.supervisor != Supervisor::ClosingFleet =>
            {
                Need::Nothing
            }
            (Stage::Returned { why, .. }, Some(agent)) if entry.progress.returns < config.returns.0 => {
                Need::HandBack(agent.handle, why.clone())
            }
            (Stage::Returned { why, .. }, _) => {
                let why =
                    format!("the fleet gave up after sending it back {}: {why}", count(entry.progress.returns, "time"));
                self.advance(entry, |progress| progress.stage = Stage::Stuck { at: Usec::now(), why })?;
                Need::Nothing
            }
            (Stage::Working | Stage::Retry { .. }, _) => Need::Close,
        })
    }

    /// A pause ends when the agent that caused it has got through to its provider, or is gone.
    fn is_still_cause(&self, agent: Handle) -> bool {
        self.view().get(agent).is_some_and(|agent| agent.stoppable || agent.state == State::Stopped)
    }

    /// Fetches a shared backlog when that is due, and says why it could not be.
    fn sync(&self, steps: &Steps<'_>, project: &Project, memory: &mut Memory) -> Option<String> {
        if !project.is_shared() {
            return None;
        }
        let every = self.cx.config().fleet.sync_every.0.max(Duration::from_millis(200));
        memory.synced.retain(|_, (at, _)| at.elapsed() < every);
        let sync = || {
            let failure = steps.sync().err().map(|cause| cause.message);
            (Instant::now(), failure)
        };
        let (at, failure) = memory.synced.entry(project.top.clone()).or_insert_with(sync).clone();
        memory.come_back_in(every.saturating_sub(at.elapsed()));
        failure
    }

    /// Unless the step has counted it already.
    fn count_failure(&self, entry: &Entry, outcome: Result<()>) -> Result<()> {
        let Err(cause) = outcome else { return Ok(()) };
        let retry_policy = self.cx.config().fleet.retry_policy();
        self.advance(entry, |progress| {
            if progress.failures == entry.progress.failures && progress.stage != Stage::Closing {
                progress.fail(&cause.message, retry_policy, Usec::now());
            }
        })
    }

    fn advance(&self, entry: &Entry, change: impl FnOnce(&mut Progress)) -> Result<()> {
        self.cx.db.write(|db| tasks::advance(db, entry.handle, change)).map(drop)
    }
}
