//! Runs `notify.command` once for each matter that needs the operator.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;

use super::Server;
use crate::lifecycle::notify;
use crate::model::agent::Agent;
use crate::model::attention::{Raised, Signal};
use crate::model::error::{Result, for_each};
use crate::model::handle::Handle;
use crate::model::op::{Op, Verb};
use crate::model::options::OfTask;
use crate::model::progress::Stage;
use crate::model::record;
use crate::model::task::Fleet;
use crate::model::time::Usec;
use crate::store::settings::NOTIFYING;
use crate::store::{notified, tasks};
use crate::verbs::tasks::read;

/// A signal counts once it has lasted this long. One may be raised for an instant, between two steps of yog's own.
const SETTLE: Duration = Duration::from_millis(500);
const SECOND_TRY: Duration = Duration::from_secs(30);

struct Matter {
    /// The agent or the task.
    handle: Handle,
    /// It is absent for a task that a fleet has given up before any agent worked on it.
    agent: Option<Arc<Agent>>,
    raised: Raised,
    since: Usec,
}

/// When each thing was first found that has not yet lasted long enough to be announced.
#[derive(Default)]
struct Found {
    signals: HashMap<(Handle, Signal), Instant>,
    /// The fleets that are held up, by their projects.
    halts: HashMap<PathBuf, Instant>,
}

impl Server {
    /// The thread that announces matters. While there are none, it sleeps with no timer.
    pub(super) fn announce_matters(&self) {
        let mut found = Found::default();
        loop {
            let before = std::mem::take(&mut found);
            match self.announce_due(&before, &mut found) {
                Ok(()) if !found.signals.is_empty() => std::thread::sleep(SETTLE),
                Ok(()) if !found.halts.is_empty() => {
                    self.matters.wait(Some(self.cx.config().fleet.sync_every.0.max(SETTLE)));
                }
                Ok(()) => self.matters.wait(None),
                Err(cause) => {
                    log::warn!("notify.command waits: {cause}");
                    self.matters.wait(Some(SECOND_TRY));
                }
            }
        }
    }

    /// Announces what has lasted long enough, and puts the rest into `found`. `before` is what the last look found.
    fn announce_due(&self, before: &Found, found: &mut Found) -> Result<()> {
        let cx = &self.cx;
        let was_wanted = cx.db.read(|db| NOTIFYING.get(db))?.is_some();
        let config = cx.config();
        if config.notify.command().is_none() {
            return if was_wanted { cx.db.write(|db| NOTIFYING.set(db, None)) } else { Ok(()) };
        }
        if !was_wanted {
            self.pass_over_old_matters()?;
        }
        for fleet in self.new_halts()? {
            let since = before.halts.get(&fleet.project).copied().unwrap_or_else(Instant::now);
            // A halt counts once it has outlasted two fetches.
            if since.elapsed() / 2 < config.fleet.sync_every.0 {
                found.halts.insert(fleet.project, since);
            } else {
                self.announce_halt(fleet)?;
            }
        }
        for_each(self.new_matters()?, |matter| {
            let key = (matter.handle, matter.raised.signal);
            let since = before.signals.get(&key).copied().unwrap_or_else(Instant::now);
            if since.elapsed() < SETTLE {
                found.signals.insert(key, since);
                return Ok(());
            }
            self.announce(matter)
        })
    }

    /// Returns the fleets that are held up and not yet announced, and forgets the halts that are over.
    fn new_halts(&self) -> Result<Vec<Fleet>> {
        let cx = &self.cx;
        let (mut fleets, announced) = cx.db.read(|db| Ok((tasks::fleets(db)?, notified::held_fleets(db)?)))?;
        // The agent that has paused a fleet raises a signal of its own.
        fleets.retain(|fleet| fleet.why.is_some() && fleet.paused_by.is_none());
        for project in announced.iter().filter(|project| fleets.iter().all(|fleet| fleet.project != **project)) {
            cx.db.write(|db| notified::remove_fleet(db, project))?;
        }
        fleets.retain(|fleet| !announced.contains(&fleet.project));
        Ok(fleets)
    }

    fn announce_halt(&self, fleet: Fleet) -> Result<()> {
        let cx = &self.cx;
        let mut row = cx.new_op(Verb::Notify, "yog")?;
        let mut record = for_command(&fleet, "fleet", "halted");
        record["title"] = format!("The fleet of {}", fleet.project.display()).into();
        row.summary = format!("the halt of the fleet of {}", fleet.project.display());
        cx.db.write(|db| notified::add_fleet(db, &fleet.project))?;
        (row.cwd, row.context) = (Some(fleet.project), fleet.context);
        self.run_command(row, record)
    }

    /// Keeps a new command from running for all that was waiting before it was set.
    fn pass_over_old_matters(&self) -> Result<()> {
        let saved = self.cx.paths.config_file().metadata().and_then(|file| file.modified());
        let saved = saved.map_or_else(|_| Usec::now(), Usec::from);
        let matters = self.new_matters()?;
        self.cx.db.write(|db| {
            for old in matters.iter().filter(|matter| matter.since < saved) {
                notified::add(db, old.handle, &old.raised)?;
            }
            NOTIFYING.set(db, Some(&true))
        })
    }

    fn new_matters(&self) -> Result<Vec<Matter>> {
        let mut all = Vec::new();
        for entry in self.view().needing_attention() {
            let (handle, since) = (entry.record.handle, entry.record.updated_usec);
            all.extend(entry.raised.iter().map(|raised| Matter {
                handle,
                agent: Some(entry.record.clone()),
                raised: raised.clone(),
                since,
            }));
        }
        self.cx.db.read(|db| {
            for task in tasks::in_progress(db)? {
                if let Stage::Stuck { at, why } = task.progress.stage
                    && tasks::at_work(db, task.handle)?.is_empty()
                {
                    let raised = Raised { signal: Signal::Review, evidence: at.0.to_string(), why };
                    all.push(Matter { handle: task.handle, agent: None, raised, since: at });
                }
            }
            let mut new = Vec::new();
            for matter in all {
                if !notified::has(db, matter.handle, &matter.raised)? {
                    new.push(matter);
                }
            }
            new.sort_by_key(|matter| matter.since);
            Ok(new)
        })
    }

    fn announce(&self, Matter { handle, agent, raised, .. }: Matter) -> Result<()> {
        let cx = &self.cx;
        let mut row = cx.new_op(Verb::Notify, "yog")?;
        let kind = if agent.is_some() { "agent" } else { "task" };
        let mut record = match &agent {
            Some(agent) => {
                (row.agent, row.task) = (Some(handle), agent.task.clone());
                for_command(agent, kind, raised.signal.as_str())
            }
            None => {
                let task = read::get(cx, [handle.as_str()], OfTask::default())?;
                (row.task, row.cwd) = (Some(task.id.clone()), Some(task.project.clone()));
                for_command(&task, kind, raised.signal.as_str())
            }
        };
        record["why"] = raised.why.as_str().into();
        row.summary = format!("the signal {} of {kind} {handle}", raised.signal);
        // It is noted first, so that no crash makes the command run twice.
        cx.db.write(|db| notified::add(db, handle, &raised))?;
        self.run_command(row, record)
    }

    fn run_command(&self, mut row: Op, record: Value) -> Result<()> {
        let cx = &self.cx;
        let Err(cause) = notify::start(cx, row.clone(), record) else { return Ok(()) };
        row.fail(&cause);
        cx.record(row)
    }
}

/// Returns the record of an agent, a task or a fleet, with the keys that tell the command what it is run for.
fn for_command(subject: &impl Serialize, kind: &str, signal: &str) -> Value {
    let mut record = record::to_value(subject);
    record["kind"] = kind.into();
    record["signal"] = signal.into();
    record
}
