//! Gives yog's tools to litany, and judges and runs the calls that litany routes to them.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use litany::cmd::{InjectedTool, RoutedCall, RoutedCapture, ToolInjection, prelude};

use crate::config::Workspace;
use crate::config::process::{self, AGENT_VARIABLE};
use crate::context::Context;
use crate::conversation::FirstPrompt;
use crate::lifecycle::drivers;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::mcp::Declaration;
use crate::model::name::AgentId;
use crate::model::policy::{Confinement, ToolVerdict};
use crate::registry::{find, register, survey};
use crate::store::agents;
use crate::substrate::litany::calls::{self, Asked, HeldMark};
use crate::substrate::litany::host;
use crate::tools::{self, Answer, Call, together};
use crate::verbs::policy::calls::ToolCall;

pub struct Tools<'a> {
    cx: &'a Context,
    agent: OnceCell<Option<Registration>>,
    /// The shell's variables, if the driver was started by hand. They become the agent's, unless it has some already.
    caller_environment: Option<Environment>,
    /// The answers to later calls of the reply, by their ids. They ran beside an earlier one.
    ready: RefCell<HashMap<String, Result<Answer>>>,
}

impl<'a> Tools<'a> {
    pub fn new(cx: &'a Context, caller_environment: Option<Environment>) -> Self {
        Self { cx, agent: OnceCell::new(), caller_environment, ready: RefCell::default() }
    }

    /// The agent that is being driven. The first call registers it, because litany first names it here, just before its
    /// first model call.
    fn agent(&self, workspace: &Path, id: &str) -> Option<&Registration> {
        let register = || -> Result<Option<Registration>> {
            let Some(workspace) = Workspace::at(&self.cx.paths, workspace) else { return Ok(None) };
            let Some(agent) = register::agent(self.cx, &workspace, &id.parse()?)? else { return Ok(None) };
            if process::agent() != Some(agent.handle) {
                // SAFETY: a driver started by hand has no other thread yet.
                unsafe { std::env::set_var(AGENT_VARIABLE, agent.handle.as_str()) };
            }
            if let Some(mut environment) = self.caller_environment.clone() {
                self.cx.withhold_secrets(&mut environment, Vec::new());
                self.cx.db.write(|db| agents::keep_environment(db, agent.root, &environment))?;
            }
            FirstPrompt::remove(&self.cx.paths, agent.handle);
            drivers::wake_with_mail(self.cx, agent.handle)?;
            Ok(Some(agent))
        };
        self.agent.get_or_init(|| register().inspect_err(|cause| eprintln!("yog: {cause}")).ok().flatten()).as_ref()
    }

    fn declarations(&self, agent: &Registration) -> Result<Vec<InjectedTool>> {
        let inject = |Declaration { name, description, schema }| InjectedTool {
            name,
            input_schema: schema,
            description: Some(description),
        };
        Ok(tools::declarations(self.cx, agent, prelude::stop_flag())?.into_iter().map(inject).collect())
    }

    /// Answers a call. If it is held, or no verdict can be had, the drive ends here and the call gets no result.
    fn answer(&self, routed: &RoutedCall<'_>) -> Result<Answer> {
        let Some(known) = self.agent(routed.workspace, routed.agent) else {
            bail!(Refused, "not run: tools work only in the workspaces in {}", self.cx.paths.workspaces().display());
        };
        let agent = &or_leave(as_it_is_now(self.cx, known));
        // When a directory is gone, litany falls back to the conversation's own worktree, where no command should run.
        let directory = Some(routed.cwd).filter(|cwd| !cwd.starts_with(routed.workspace));
        let RoutedCall { id, name, input, stop, .. } = *routed;
        let (longest_wait, confinement) = (tools::LONGEST_WAIT, Confinement::AsConfigured);
        let call = Call { cx: self.cx, agent, id, name, input, directory, stop, longest_wait, confinement };
        call.require_not_stopped()?;

        let (workspace, conversation) = (Workspace::named(&self.cx.paths, &agent.workspace), routed.agent.parse()?);
        let judged = or_leave(tools::judge(self.cx, agent, &call.asked()));
        if judged.verdict == ToolVerdict::Hold {
            let mark = HeldMark { tool_use_id: judged.call, tool: judged.tool, reason: judged.reason };
            host::leave(calls::hold(&self.cx.paths, &workspace, &conversation, &mark));
        }
        if !together::can_lead(&call, &judged) {
            return call.answer(&judged);
        }
        let unanswered = or_leave(calls::unanswered(&workspace, &conversation));
        let later = unanswered.iter().skip(1).map(|Asked { id, name, input }| Call { id, name, input, ..call });
        let mut answers = or_leave(together::answer(call, judged, later.clone()));
        self.ready.replace(later.map(|call| call.id.to_owned()).zip(answers.split_off(1)).collect());
        answers.remove(0)
    }
}

fn or_leave<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|cause| host::leave(Err(cause)))
}

/// Reads an agent again, since the operator may have changed its rights.
fn as_it_is_now(cx: &Context, agent: &Registration) -> Result<Registration> {
    let agent = find::by_handle(cx, agent.handle)?;
    agent.require_sound()?;
    Ok(agent)
}

/// Whether the agent has a held call that is to stay held. litany would lift its mark before it routed the call again,
/// and for that moment the agent would not seem to wait.
pub fn is_still_held(cx: &Context, agent: &Registration, workspace: &Workspace, id: &AgentId) -> Result<bool> {
    let Some(Asked { id, name, input }) = &calls::held(workspace, id)? else { return Ok(false) };
    Ok(tools::judge(cx, &as_it_is_now(cx, agent)?, &ToolCall { id, name, input })?.verdict == ToolVerdict::Hold)
}

impl ToolInjection for Tools<'_> {
    /// litany lets the model call whatever is declared here, so this declares only the tools that the agent's role is
    /// granted.
    fn tools(&self, workspace: &Path, agent: &str) -> Vec<InjectedTool> {
        let Some(agent) = self.agent(workspace, agent) else { return Vec::new() };
        self.declarations(agent).inspect_err(|cause| eprintln!("yog: {cause}")).unwrap_or_default()
    }

    fn route(&self, call: RoutedCall<'_>) -> RoutedCapture {
        let ready = self.ready.borrow_mut().remove(call.id);
        let (text, exit_code) = match ready.unwrap_or_else(|| self.answer(&call)) {
            Ok(answer) => (answer.blocks.for_model(), answer.status),
            Err(cause) => (cause.message, 1),
        };
        RoutedCapture { stdout: text.into(), stderr: Vec::new(), exit_code }
    }
}

/// The directory that an agent works in, which its children inherit. litany would put them in their own worktrees of
/// the workspace instead.
pub fn directory_of(cx: &Context, workspace: &Path, id: &str) -> Option<PathBuf> {
    let agent = register::agent(cx, &Workspace::at(&cx.paths, workspace)?, &id.parse().ok()?).ok()??;
    agent.setup.as_ref().map(|setup| setup.place.directory.clone()).or_else(|| survey::summary(cx, &agent).marks.cwd)
}
