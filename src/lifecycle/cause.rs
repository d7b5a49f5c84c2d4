//! Why a driver or a job ended, as a pure function of what systemd and the process itself reported.

use crate::job::protocol;
use crate::model::agent::StopReason;
use crate::model::facts::{Ending, Registration, Run, Summary, Turn};
use crate::model::job::{EndReason, JobFailure};
use crate::model::text::size;
use crate::model::time::Usec;
use crate::store::runs::{Notes, Report};
use crate::systemd::Exit;
use crate::systemd::sandbox::{SETUP_FAILED, TURN_OFF};

const WENT_DOWN: &str = "the machine went down while it ran";

/// What is known of a driver that has ended.
pub struct Driver<'a> {
    pub agent: &'a Registration,
    pub run: &'a Run,
    pub notes: &'a Notes,
    pub summary: &'a Summary,
    pub exit: &'a Exit,
}

impl Driver<'_> {
    /// Whether the driver was asked to end, by yog or by anyone else.
    fn was_terminated(&self) -> bool {
        matches!(self.exit, Exit::Stopped { .. }) || self.notes.report == Some(Report::Terminated)
    }

    /// Whether the operator's Interrupt ended the driver, which may instead have ended by itself first.
    pub fn was_interrupted(&self) -> bool {
        let was_signalled = self.was_terminated() || matches!(self.exit, Exit::Signal(_));
        self.notes.interrupted && was_signalled && !self.agent.halted
    }

    /// Returns the cause of an early end, where the conversation itself would give a wrong one or none.
    pub fn ending(&self, boot: &str, now: Usec) -> Option<Ending> {
        let (reason, failure) = self.reason(boot)?;
        let is_from_outside = reason == StopReason::Crash && self.was_terminated();
        // The signal may have been a shutdown's, which only a later boot can tell.
        let boot = is_from_outside.then(|| self.run.boot.clone());
        Some(Ending { reason, failure, position: self.summary.position, at: now, boot })
    }

    /// Returns the reason of an early end with its sentence. `boot` is the id of the present boot.
    fn reason(&self, boot: &str) -> Option<(StopReason, Option<String>)> {
        let Self { agent, run, notes, summary, exit } = *self;
        let has_finished = summary.turn == Turn::Finished && summary.mail.is_none() && !agent.mail_in_transit;
        if has_finished || self.was_interrupted() {
            return None;
        }
        if agent.halted {
            return Some((StopReason::Operator, None));
        }
        if run.boot != boot {
            return Some((StopReason::Reboot, Some(WENT_DOWN.into())));
        }
        // A failure from before this driver started is an earlier driver's.
        let conversation_says_why =
            matches!(summary.turn, Turn::Failed(_) | Turn::Truncated) && summary.updated >= run.started;
        let crash = match (exit, &notes.report) {
            (Exit::OutOfMemory, _) => {
                return Some((StopReason::Oom, Some("its driver ran out of memory and was killed".into())));
            }
            (Exit::Signal(signal), _) => format!("its driver was killed by SIG{signal}"),
            (Exit::Unknown(cause), _) => cause.clone(),
            (Exit::Stopped { .. }, _) | (_, Some(Report::Terminated)) => {
                "its driver was ended by SIGTERM from outside yog, as at a logout".into()
            }
            (Exit::Code(0), _) => return None,
            _ if conversation_says_why => return None,
            (_, Some(Report::Failed(cause))) => cause.clone(),
            (Exit::Code(code), None) => {
                format!("its driver exited with status {code}; see `journalctl --user -u {}`", run.unit)
            }
        };
        Some((StopReason::Crash, Some(crash)))
    }
}

/// The memory limit that a job ran into, in bytes.
#[derive(Debug, Clone, Copy)]
pub enum MemoryLimit {
    OfJob(u64),
    OfTree(u64),
}

/// What is known of a job that has ended.
pub struct Job<'a> {
    pub run: &'a Run,
    /// Who asked for the job to end.
    pub killed_by: Option<&'a str>,
    pub report: &'a protocol::Report,
    pub exit: &'a Exit,
    pub limit_reached: Option<MemoryLimit>,
}

impl Job<'_> {
    /// Returns why the job ended, and its failure if it has one. `boot` is the id of the present boot.
    pub fn reason(&self, boot: &str) -> (EndReason, Option<JobFailure>) {
        let Self { run, killed_by, report, exit, .. } = *self;
        let because = |reason, sentence| (reason, Some(JobFailure::Other(sentence)));
        if run.boot != boot {
            return because(EndReason::Reboot, WENT_DOWN.into());
        }
        // A kill that comes after the command's own exit changes nothing.
        let exited_by_itself = report.exit.is_some() && !report.terminated;
        match (exit, killed_by) {
            (Exit::OutOfMemory, _) => because(EndReason::Oom, self.out_of_memory()),
            _ if exited_by_itself => (EndReason::Exited, report.failure.clone().map(JobFailure::Other)),
            (_, Some(by)) => because(EndReason::Killed, format!("it was ended by {by}")),
            _ if report.terminated => (EndReason::Crash, Some(JobFailure::StoppedFromOutside)),
            (Exit::Stopped { .. }, _) => (EndReason::Crash, Some(JobFailure::StoppedFromOutside)),
            (Exit::Signal(signal), _) => because(EndReason::Crash, format!("its host was killed by SIG{signal}")),
            (Exit::Unknown(cause), _) => because(EndReason::Crash, cause.clone()),
            (Exit::Code(code), _) if SETUP_FAILED.contains(code) => because(
                EndReason::Crash,
                format!("it was not run, because systemd could not set up the sandbox (status {code}); {TURN_OFF}"),
            ),
            (Exit::Code(code), _) => {
                let unreported =
                    || format!("its host exited with status {code}; see `journalctl --user -u {}`", run.unit);
                because(EndReason::Crash, report.failure.clone().unwrap_or_else(unreported))
            }
        }
    }

    fn out_of_memory(&self) -> String {
        let limit = match self.limit_reached {
            Some(MemoryLimit::OfJob(bytes)) => {
                format!("a job's limit is {}, which is limits.job.memory in config.yaml", size(bytes))
            }
            Some(MemoryLimit::OfTree(bytes)) => {
                format!("its agent's tree has a limit of {}, which is limits.agent.memory in config.yaml", size(bytes))
            }
            None => "the whole machine was short of it".into(),
        };
        format!("it ran out of memory and was killed; {limit}")
    }
}

#[cfg(test)]
mod tests;
