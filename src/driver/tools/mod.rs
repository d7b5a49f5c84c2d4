//! yog's side of litany's tool calls: which tools an agent has, and where each call goes.

mod built_in;
mod catalog;
mod lookup;
mod shell;
mod task;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use litany::cmd::{InjectedTool, RoutedCall, RoutedCapture, ToolInjection};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::catalog::Tool;
use crate::config::process::{self, AGENT_VARIABLE};
use crate::job::fold;
use crate::model::block::Block;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::op::Verb;
use crate::model::policy::Ruling;
use crate::store::{self, agents};
use crate::substrate::litany::Workspace;
use crate::verbs::action::{self, Action};
use crate::verbs::policy::calls::{self, ToolCall};
use crate::verbs::policy::sandbox;
use crate::verbs::{Context, enrol, mail, survey};

pub struct Tools<'a> {
    cx: &'a Context,
    agent: OnceCell<Option<Registration>>,
    /// The shell's variables, for a driver started by hand. An agent that has none yet keeps them.
    callers: Option<Environment>,
}

/// One tool call, with the agent that makes it.
struct Call<'a> {
    cx: &'a Context,
    agent: &'a Registration,
    routed: &'a RoutedCall<'a>,
}

/// A tool's result. A status other than zero tells the model that the call failed.
struct Answer {
    blocks: Block,
    status: i32,
}

impl From<Block> for Answer {
    fn from(blocks: Block) -> Self {
        Self { blocks, status: 0 }
    }
}

impl<'a> Tools<'a> {
    pub fn new(cx: &'a Context, callers: Option<Environment>) -> Self {
        Self { cx, agent: OnceCell::new(), callers }
    }

    /// litany first names the agent here, just before its first model call.
    fn agent(&self, workspace: &Path, id: &str) -> Option<&Registration> {
        let meet = || -> Result<Option<Registration>> {
            let Some(workspace) = Workspace::at(&self.cx.paths, workspace) else { return Ok(None) };
            let Some(agent) = enrol::agent(self.cx, &workspace, &id.parse()?)? else { return Ok(None) };
            if process::agent() != Some(agent.handle) {
                // SAFETY: a driver started by hand has no other thread yet.
                unsafe { std::env::set_var(AGENT_VARIABLE, agent.handle.as_str()) };
            }
            if let Some(mut callers) = self.callers.clone() {
                self.cx.withhold_secrets(&mut callers, Vec::new());
                self.cx.db.write(|db| agents::keep_environment(db, agent.root, &callers))?;
            }
            let _ = std::fs::remove_dir_all(self.cx.paths.birth(agent.handle));
            mail::flush(self.cx, agent.handle)?;
            Ok(Some(agent))
        };
        self.agent.get_or_init(|| meet().inspect_err(|cause| eprintln!("yog: {cause}")).ok().flatten()).as_ref()
    }

    fn answer(&self, routed: &RoutedCall<'_>) -> Result<Answer> {
        let Some(agent) = self.agent(routed.workspace, routed.agent) else {
            bail!(Refused, "not run: tools work only in the workspaces in {}", self.cx.paths.workspaces().display());
        };
        let call = Call { cx: self.cx, agent, routed };
        if call.is_stopped() {
            bail!(Refused, "not run: the agent was stopped");
        }
        // litany has asked already, unless the agent follows a workflow that yog has never seen.
        let asked = ToolCall { id: routed.id, name: routed.name, input: routed.input };
        let judged = calls::judge(self.cx, agent, &asked)?;
        if judged.verdict != Ruling::Pass {
            bail!(Refused, "not run: {}", judged.reason);
        }
        let answer = call.run();
        let failed = (!answer.as_ref().is_ok_and(|answer| answer.status == 0)).then(|| asked.digest());
        self.cx.db.write(|db| store::policy::call_ran(db, agent.handle, failed.as_deref()))?;
        answer
    }
}

impl Call<'_> {
    fn run(&self) -> Result<Answer> {
        let (call, routed) = (self, self.routed);
        let Answer { blocks, status } = match Tool::ALL.into_iter().find(|tool| tool.name() == routed.name) {
            Some(Tool::Bash) => shell::bash(call, call.input()?),
            Some(Tool::Job) => shell::job(call, call.input()?),
            Some(Tool::Pager) => lookup::page(call, call.input()?),
            Some(Tool::Search) => lookup::search(call, call.input()?),
            Some(Tool::Resolve) => lookup::resolve(call, call.input()?),
            Some(Tool::Note) => lookup::note(call, call.input()?),
            Some(Tool::Task) => task::run(call, call.input()?),
            Some(Tool::Ask) => Ok(Block::Remark("The operator's message follows.".into()).into()),
            None => built_in::run(call),
        }?;
        Ok(Answer { blocks: fold::block(&self.cx.paths, &self.cx.db, blocks)?, status })
    }
}

impl ToolInjection for Tools<'_> {
    /// Whatever is declared here needs no grant, so only what the agent's role is granted may be.
    fn tools(&self, workspace: &Path, agent: &str) -> Vec<InjectedTool> {
        let Some((agent, id)) = self.agent(workspace, agent).and_then(|agent| Some((agent, agent.id.as_ref()?))) else {
            return Vec::new();
        };
        let workspace = Workspace::named(&self.cx.paths, &agent.workspace);
        Tool::ALL
            .into_iter()
            .filter(|tool| tool.grants().iter().any(|grant| workspace.grants(id, grant)))
            .filter(|tool| *tool != Tool::Task || agent.assignment.is_some())
            .map(Tool::declaration)
            .collect()
    }

    fn route(&self, call: RoutedCall<'_>) -> RoutedCapture {
        let (text, exit_code) = self
            .answer(&call)
            .map_or_else(|cause| (cause.message, 1), |answer| (answer.blocks.for_model(), answer.status));
        RoutedCapture { stdout: text.into(), stderr: Vec::new(), exit_code }
    }
}

impl Call<'_> {
    fn is_stopped(&self) -> bool {
        self.routed.stop.load(Ordering::SeqCst)
    }

    fn input<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(self.routed.input)
            .map_err(|wrong| error!(InvalidArgs, "not run: the arguments are wrong: {wrong}"))
    }

    /// When a directory is gone, litany falls back to the conversation's own worktree, which is no place for commands.
    fn directory(&self) -> Result<PathBuf> {
        match self.agent.setup.as_ref().filter(|_| self.routed.cwd.starts_with(self.routed.workspace)) {
            Some(setup) => bail!(
                Failed,
                "not run: your working directory is gone; you started in {}",
                setup.place.directory.display()
            ),
            None if self.routed.cwd.starts_with(self.routed.workspace) => {
                Ok(sandbox::confines(self.cx, self.agent)?.directory)
            }
            None => Ok(self.routed.cwd.to_owned()),
        }
    }

    /// Does one of the operator's actions in the agent's name, with its row.
    fn perform<const N: usize, O: Serialize + DeserializeOwned, T: Serialize + DeserializeOwned>(
        &self,
        verb: Verb,
        args: [&str; N],
        options: O,
        action: Action<N, O, T>,
    ) -> Result<T> {
        action::call(self.cx, verb, &format!("agent {}", self.agent.handle), args, &options, action)
    }
}

/// Where an agent works. litany would put its children in their own worktrees of the workspace instead.
pub fn directory_of(cx: &Context, workspace: &Path, id: &str) -> Option<PathBuf> {
    let agent = enrol::agent(cx, &Workspace::at(&cx.paths, workspace)?, &id.parse().ok()?).ok()??;
    agent.setup.as_ref().map(|setup| setup.place.directory.clone()).or_else(|| survey::summary(cx, &agent).marks.cwd)
}
