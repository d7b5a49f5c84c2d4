//! One row of the record: who did what, and how it ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::agent::StopReason;
use super::error::{Error, Kind};
use super::facts::Registration;
use super::handle::Handle;
use super::health::Done;
use super::job::{self, EndReason, Readings};
use super::name::{ContextName, TaskId, WorkspaceName};
use super::policy::{Class, Judge, Verdict};
use super::record;
use super::text::{clip, one_line};
use super::time::Usec;
use super::word::impl_word;

/// The greatest length of a row's line, with its newline.
pub const ROW_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
pub enum Verb {
    #[strum(serialize = "agent.start")]
    AgentStart,
    #[strum(serialize = "agent.message")]
    AgentMessage,
    #[strum(serialize = "agent.interrupt")]
    AgentInterrupt,
    #[strum(serialize = "agent.stop")]
    AgentStop,
    #[strum(serialize = "agent.nudge")]
    AgentNudge,
    #[strum(serialize = "agent.resume")]
    AgentResume,
    #[strum(serialize = "agent.scan")]
    AgentScan,
    #[strum(serialize = "agent.exit")]
    AgentExit,
    #[strum(serialize = "agent.retry")]
    AgentRetry,
    #[strum(serialize = "agent.wake")]
    AgentWake,
    #[strum(serialize = "agent.compact")]
    AgentCompact,
    #[strum(serialize = "agent.window")]
    AgentWindow,
    #[strum(serialize = "agent.runaway")]
    AgentRunaway,
    #[strum(serialize = "agent.checkpoint")]
    AgentCheckpoint,
    #[strum(serialize = "agent.undo")]
    AgentUndo,
    #[strum(serialize = "agent.merge")]
    AgentMerge,
    #[strum(serialize = "agent.discard")]
    AgentDiscard,
    #[strum(serialize = "agent.fork")]
    AgentFork,
    #[strum(serialize = "agent.retarget")]
    AgentRetarget,
    #[strum(serialize = "agent.set_workflow")]
    AgentSetWorkflow,
    #[strum(serialize = "agent.switch_model")]
    AgentSwitchModel,
    #[strum(serialize = "agent.delete")]
    AgentDelete,
    #[strum(serialize = "agent.flag")]
    AgentFlag,
    #[strum(serialize = "agent.seen")]
    AgentSeen,
    #[strum(serialize = "job.run")]
    JobRun,
    #[strum(serialize = "job.send")]
    JobSend,
    #[strum(serialize = "job.resize")]
    JobResize,
    #[strum(serialize = "job.attach")]
    JobAttach,
    #[strum(serialize = "job.kill")]
    JobKill,
    #[strum(serialize = "job.restart")]
    JobRestart,
    #[strum(serialize = "job.leave")]
    JobLeave,
    #[strum(serialize = "job.exit")]
    JobExit,
    #[strum(serialize = "task.create")]
    TaskCreate,
    #[strum(serialize = "task.update")]
    TaskUpdate,
    #[strum(serialize = "task.import")]
    TaskImport,
    #[strum(serialize = "task.claim")]
    TaskClaim,
    #[strum(serialize = "task.unclaim")]
    TaskUnclaim,
    #[strum(serialize = "task.close")]
    TaskClose,
    #[strum(serialize = "task.seal")]
    TaskSeal,
    #[strum(serialize = "task.reopen")]
    TaskReopen,
    #[strum(serialize = "task.fan")]
    TaskFan,
    #[strum(serialize = "task.deliver")]
    TaskDeliver,
    #[strum(serialize = "task.retire")]
    TaskRetire,
    #[strum(serialize = "task.share")]
    TaskShare,
    #[strum(serialize = "fleet.start")]
    FleetStart,
    #[strum(serialize = "fleet.stop")]
    FleetStop,
    #[strum(serialize = "fleet.pause")]
    FleetPause,
    #[strum(serialize = "verdict")]
    Verdict,
    #[strum(serialize = "policy.answer")]
    Answer,
    #[strum(serialize = "policy.forget")]
    Forget,
    #[strum(serialize = "policy.allow")]
    Allow,
    #[strum(serialize = "policy.revoke")]
    Revoke,
    #[strum(serialize = "policy.restore")]
    Restore,
    #[strum(serialize = "engine.login")]
    EngineLogin,
    #[strum(serialize = "engine.logout")]
    EngineLogout,
    #[strum(serialize = "mcp.allow")]
    McpAllow,
    #[strum(serialize = "mcp.key")]
    McpKey,
    #[strum(serialize = "mcp.start")]
    McpStart,
    #[strum(serialize = "monitor.arm")]
    Arm,
    #[strum(serialize = "monitor.disarm")]
    Disarm,
    #[strum(serialize = "monitor.check")]
    MonitorCheck,
    #[strum(serialize = "price.set")]
    PriceSet,
    #[strum(serialize = "ceiling.set")]
    CeilingSet,
    #[strum(serialize = "budget.set")]
    BudgetSet,
    #[strum(serialize = "workspace.create")]
    WorkspaceCreate,
    #[strum(serialize = "workspace.delete")]
    WorkspaceDelete,
    #[strum(serialize = "config.write")]
    ConfigWrite,
    #[strum(serialize = "proposal.settle")]
    ProposalSettle,
    #[strum(serialize = "manager.ack")]
    Ack,
    #[strum(serialize = "manager.note")]
    Note,
    #[strum(serialize = "manager.gc")]
    Gc,
    #[strum(serialize = "manager.notify")]
    Notify,
    #[strum(serialize = "meaning.enable")]
    MeaningEnable,
    #[strum(serialize = "meaning.disable")]
    MeaningDisable,
    #[strum(serialize = "web.open")]
    WebOpen,
    #[strum(serialize = "web.close")]
    WebClose,
    #[strum(serialize = "web.sign_in")]
    WebSignIn,
    #[strum(serialize = "web.sign_out")]
    WebSignOut,
    #[strum(serialize = "provider.add")]
    ProviderAdd,
    #[strum(serialize = "provider.remove")]
    ProviderRemove,
    #[strum(serialize = "model.set")]
    ModelSet,
    #[strum(serialize = "manager.settings")]
    Settings,
    #[strum(serialize = "manager.reload")]
    Reload,
}
impl_word!(Verb);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Conversation,
    Balls,
    World,
}
impl_word!(Origin);

impl Verb {
    fn origin(self) -> Origin {
        match self.as_str().split('.').next() {
            Some("agent" | "verdict") => Origin::Conversation,
            Some("task" | "fleet") => Origin::Balls,
            _ => Origin::World,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub id: Handle,
    pub ts: String,
    pub ts_usec: Usec,
    pub verb: Verb,
    pub exit: i32,
    /// The row as a sentence, which is also the journal's `MESSAGE`.
    pub summary: String,
    pub argv: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub truncated: bool,
    /// The name of the error that the caller got.
    pub error: Option<Kind>,
    pub origin: Origin,
    pub client: String,
    pub context: Option<ContextName>,
    pub workspace: Option<WorkspaceName>,
    pub agent: Option<Handle>,
    pub job: Option<Handle>,
    pub task: Option<TaskId>,
    pub blob: Option<Handle>,
    #[serde(flatten)]
    pub readings: Readings,
    pub unit: Option<String>,
    pub judge: Option<Judge>,
    pub verdict: Option<Verdict>,
    pub class: Option<Class>,
    /// The id of the tool call that was judged.
    pub call: Option<String>,
    /// Whether that call, or the job, runs with the operator's own rights.
    pub unconfined: Option<bool>,
    pub reason: Option<String>,
    pub duration_ms: Option<u64>,
    pub request_id: Option<String>,
}

impl Op {
    pub fn new(id: Handle, verb: Verb, client: impl Into<String>) -> Self {
        Self {
            id,
            ts: String::new(),
            ts_usec: Usec::default(),
            verb,
            exit: 0,
            summary: String::new(),
            argv: Vec::new(),
            cwd: None,
            stdout: None,
            stderr: None,
            truncated: false,
            error: None,
            origin: verb.origin(),
            client: client.into(),
            context: None,
            workspace: None,
            agent: None,
            job: None,
            task: None,
            blob: None,
            readings: Readings::default(),
            unit: None,
            judge: None,
            verdict: None,
            class: None,
            call: None,
            unconfined: None,
            reason: None,
            duration_ms: None,
            request_id: None,
        }
    }

    /// Names the agent that the row is about, with its task and its directory.
    pub fn set_agent(&mut self, agent: &Registration) {
        self.agent = Some(agent.handle);
        self.context = agent.context().cloned().or(self.context.take());
        self.workspace = Some(agent.workspace.clone());
        self.task = agent.assignment.as_ref().map(|assignment| assignment.id.clone());
        self.cwd = agent.place().map(|place| place.directory.clone());
    }

    /// Names the job that the row is about, with its agent, its task and its unit.
    pub fn set_job(&mut self, job: &job::Entry) {
        self.job = Some(job.handle);
        self.agent = job.agent;
        self.context = job.order.context.clone().or(self.context.take());
        self.task = job.order.delivery().and_then(|delivery| delivery.task.clone());
        self.unit = Some(job.run.unit.clone());
        self.unconfined = job.order.confinement.flag();
        self.cwd = Some(job.order.directory.clone());
    }

    /// Puts what the caller is told beside the result into the row too.
    pub fn set_notices(&mut self, notices: &[String]) {
        self.stdout = (!notices.is_empty()).then(|| notices.join("\n"));
    }

    pub fn fail(&mut self, error: &Error) {
        self.summary = format!("Could not do {}: {error}", self.verb);
        self.exit = 1;
        self.error = Some(error.kind);
        self.stderr = Some(error.message.clone());
    }

    /// The result of an action that returns only what its row says.
    pub fn done(&self) -> Done {
        Done { summary: self.summary.clone() }
    }

    /// Whether it went wrong. What was ended on request did not, and a command's own status is its caller's affair.
    pub fn failed(&self) -> bool {
        let expected = [StopReason::Operator.as_str(), EndReason::Exited.as_str(), EndReason::Killed.as_str()];
        self.exit != 0 && self.reason.as_deref().is_none_or(|reason| !expected.contains(&reason))
    }

    /// Stamps the row, cuts its free text until it fits [`ROW_BYTES`], and returns its line.
    pub fn seal(&mut self, now: Usec) -> String {
        self.ts = now.seconds().to_string();
        self.ts_usec = now;
        self.summary = one_line(&self.summary, 500);
        let mut allowance = ROW_BYTES;
        loop {
            self.cut_texts_to(allowance);
            let line = format!("{}\n", record::to_value(self));
            if line.len() <= ROW_BYTES || allowance == 0 {
                return line;
            }
            allowance = allowance * 3 / 4;
        }
    }

    fn cut_texts_to(&mut self, bytes: usize) {
        if self.argv.len() > 32 {
            self.argv.truncate(32);
            self.truncated = true;
        }
        if let Some(cwd) = self.cwd.as_mut().filter(|cwd| cwd.as_os_str().len() > bytes) {
            *cwd = clip(&cwd.to_string_lossy(), bytes).into_owned().into();
            self.truncated = true;
        }
        let optional = [&mut self.stdout, &mut self.stderr, &mut self.reason, &mut self.call].into_iter().flatten();
        for text in optional.chain(&mut self.argv).chain([&mut self.summary]).filter(|text| text.len() > bytes) {
            *text = clip(text, bytes).into_owned();
            self.truncated = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_fits_its_limit_and_says_when_it_was_cut() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut text = |most: usize| -> String {
                (0..random.usize(..most)).map(|_| random.choice(['a', '\0', '"', '🦀', '\n']).unwrap()).collect()
            };
            let mut op = Op::new("K7M2QX".parse().unwrap(), Verb::AgentStart, "test");
            (op.argv, op.stdout, op.summary) = (vec![text(3000), text(40)], Some(text(3000)), text(3000));
            op.cwd = Some(text(1000).into());
            let whole = op.clone();
            let line = op.seal(Usec(1));
            assert!(line.len() <= ROW_BYTES && line.lines().count() == 1);
            assert_eq!(serde_json::from_str::<Op>(&line).unwrap(), op);
            assert!(op.truncated || (op.argv, op.stdout, op.cwd) == (whole.argv, whole.stdout, whole.cwd));
        }
    }
}
