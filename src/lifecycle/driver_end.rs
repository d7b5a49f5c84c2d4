//! The steps of a driver's end. [`super::drivers::driver_ended`] takes them in order.

use super::{cause, launch, timer};
use crate::config::process::boot_id;
use crate::context::Context;
use crate::conversation::{Conversation, mail};
use crate::job::mcp;
use crate::model::error::Result;
use crate::model::facts::{Ending, Facts, Registration, Run, Summary, Turn};
use crate::model::handle::Handle;
use crate::model::op::{Op, Verb};
use crate::model::status::{Park, Status};
use crate::model::time::Usec;
use crate::registry::{find, register, survey};
use crate::store::agents;
use crate::store::runs::{self, Begun, Notes, Report, Wake};
use crate::systemd::{Exit, names};
use crate::work::{checkpoints, gate, place};

pub struct DriverEnd<'a> {
    pub agent: Registration,
    pub summary: Summary,
    /// The status that the agent has once this run is closed.
    pub status: Status,
    run: Run,
    notes: Notes,
    exit: &'a Exit,
    ending: Option<Ending>,
    /// The operator ended this driver in order to start the next.
    was_interrupted: bool,
}

impl<'a> DriverEnd<'a> {
    /// Works out how the run ended. Returns `None` if its end is recorded already.
    pub fn read(cx: &Context, agent: Handle, unit: &str, exit: &'a Exit) -> Result<Option<Self>> {
        let agent = find::by_handle(cx, agent)?;
        let agent = register::with_id(cx, agent.clone()).unwrap_or(agent);
        let (Some(run), Some(notes)) = (agent.run.clone(), cx.db.read(|db| runs::notes(db, unit))?) else {
            return Ok(None);
        };
        let mut summary = survey::summary(cx, &agent);
        // The engine takes mail out of the inbox a moment before the conversation has it.
        if summary.turn == Turn::Finished
            && Conversation::of(&cx.paths, &agent).is_some_and(|conversation| conversation.has_more_than(&summary))
        {
            summary.turn = Turn::Unfinished;
        }
        let seen = cause::Driver { agent: &agent, run: &run, notes: &notes, summary: &summary, exit };
        let (was_interrupted, ending) = (seen.was_interrupted(), seen.ending(boot_id(), Usec::now()));
        let at_rest = Registration { run: None, ending: ending.clone(), ..agent.clone() };
        let status = Status::of(Facts { registration: &at_rest, summary: &summary, driven_by_hand: false });
        Ok(Some(Self { agent, summary, status, run, notes, exit, ending, was_interrupted }))
    }

    fn is_from_outside(&self) -> bool {
        self.ending.as_ref().is_some_and(Ending::is_from_outside)
    }

    /// Whether a parent is to hear of this end. It is not told of an interruption, and is not woken during a shutdown.
    pub fn concerns_parent(&self) -> bool {
        !self.was_interrupted && !self.is_from_outside()
    }

    /// Whether a turn has just finished, and its driver was cut short before or after committing the last reply. It
    /// may then not have sent that reply on.
    pub fn has_finished_abruptly(&self) -> bool {
        let is_cut_short = !matches!(self.exit, Exit::Code(0)) || self.notes.report.is_some();
        let has_replied = self.summary.updated >= self.run.started;
        // This driver then found the reply written, and only committed it.
        let earlier_had_replied =
            self.agent.ending.as_ref().is_some_and(|earlier| earlier.position.step == self.summary.position.step);
        self.status == Status::Finished && ((is_cut_short && has_replied) || earlier_had_replied)
    }

    /// Ends the driver's program and its MCP servers, which must write no file after the checkpoint.
    pub fn stop_helpers(&self, cx: &Context) -> Result<()> {
        if self.agent.program().is_some() {
            cx.systemd.stop(&[names::program(&self.run.unit)])?;
        }
        mcp::stop(cx, self.agent.handle)
    }

    pub fn write_row(&self, cx: &Context) -> Result<()> {
        // An exit hook that was killed may have got as far as the row.
        if matches!(self.exit, Exit::Unknown(_)) && cx.log.has(self.notes.op, self.run.started)? {
            return Ok(());
        }
        cx.record(self.row())
    }

    fn row(&self) -> Op {
        let mut op = Op::new(self.notes.op, Verb::AgentExit, "systemd");
        op.set_agent(&self.agent);
        op.unit = Some(self.run.unit.clone());
        op.duration_ms = Some(self.run.started.elapsed().as_millis() as u64);
        op.exit = if self.was_interrupted { 0 } else { self.exit.status() };
        let (reason, outcome) = match &self.status {
            _ if self.was_interrupted => ("interrupted", "was interrupted".into()),
            Status::Stopped { reason, failure: Some(failure) } => {
                op.stderr = Some(failure.clone());
                (reason.as_str(), format!("stopped: {failure}"))
            }
            Status::Stopped { reason, failure: None } => (reason.as_str(), "stopped, as the operator asked".into()),
            Status::Parked(Park::Held(held)) => ("held", format!("waits for an answer: {}", held.reason)),
            Status::Parked(Park::Question(held)) => ("question", format!("asks: {}", held.reason)),
            Status::Parked(Park::Budget(why)) => ("budget", format!("is parked: {why}")),
            Status::Parked(Park::Provider(retry)) => {
                ("retry", format!("is parked until {:.0}, because {}", retry.at_usec.timestamp(), retry.why))
            }
            Status::Finished | Status::Live | Status::InFlight | Status::Parked(Park::Slot) => {
                ("finished", "finished its turn".into())
            }
        };
        op.reason = Some(reason.into());
        op.summary = format!("Agent {} {outcome}", self.agent.handle);
        op
    }

    /// Moves posted letters in, and says whether there were any. To wake the agent now would end this very run again.
    pub fn deliver_mail(&self, cx: &Context) -> Result<bool> {
        if self.agent.id.is_none() {
            return Ok(false);
        }
        mail::deliver(&cx.paths, &cx.db, &self.agent)
    }

    /// Takes the worktree and the claim back from an agent whose first driver could not make its conversation.
    pub fn undo_failed_start(&self, cx: &Context) -> Result<()> {
        match &self.notes.report {
            Some(Report::Failed(why)) if self.agent.id.is_none() && !self.agent.halted => {
                place::abandon(cx, &self.agent, why)
            }
            _ => Ok(()),
        }
    }

    pub fn set_timer(&self, cx: &Context) -> Result<()> {
        match &self.status {
            Status::Parked(Park::Provider(retry)) => timer::set(cx, self.agent.handle, retry),
            _ => Ok(()),
        }
    }

    /// Ends the run. If another is due, it begins in the same transaction, so the agent is never seen at rest.
    pub fn close_run(&self, cx: &Context, had_mail: bool) -> Result<Option<Run>> {
        cx.db.write(|db| {
            let deferred = runs::end(db, self.agent.handle, &self.run.unit)?;
            agents::set_ending(db, self.agent.handle, self.ending.as_ref())?;
            let wake = match deferred {
                _ if self.was_interrupted => Wake::Anyway,
                _ if self.is_from_outside() => return Ok(None),
                Some(wake) => wake,
                None if had_mail => Wake::ForMail,
                None => return Ok(None),
            };
            match launch::begin(cx, db, &self.agent, wake)? {
                Some(Begun::New(run)) => Ok(Some(run)),
                _ => Ok(None),
            }
        })
    }
}

/// Takes the checkpoint that ends the tree's work, and notes what a finished root's work does to its own checks.
pub fn save_work(cx: &Context, agent: &Registration, status: &Status) {
    checkpoints::after_work(cx, agent, Some(agent.handle));
    if *status == Status::Finished && agent.parent.is_none() {
        // The gate looks again, and its verdict is what counts.
        gate::note_cautions(cx, agent).unwrap_or_else(|cause| log::warn!("{cause}"));
    }
}
