//! yog's side of litany's tool calls.

use std::cell::OnceCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::Ordering;

use litany::cmd::{InjectedTool, RoutedCall, RoutedCapture, ToolInjection};

use crate::config::process::{self, AGENT_VARIABLE};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::Registration;
use crate::provider::keys;
use crate::store::agents;
use crate::substrate::litany::{Workspace, host};
use crate::verbs::{Context, enrol, mail, survey};

/// The built-ins that act in the user's directory, and so get the user's environment and not litany's.
const IN_THE_PROJECT: [&str; 3] = ["bash", "read_file", "apply_patch"];

pub struct Tools<'a> {
    cx: &'a Context,
    agent: OnceCell<Option<Registration>>,
    /// The shell's variables, for a driver started by hand. An agent that has none yet keeps them.
    callers: Option<Environment>,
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
                callers.withhold_secrets(&self.cx.config().environment.allow, &keys::all(&self.cx.paths));
                self.cx.db.write(|db| agents::keep_environment(db, agent.root, &callers))?;
            }
            let _ = std::fs::remove_dir_all(self.cx.paths.birth(agent.handle));
            mail::flush(self.cx, agent.handle)?;
            Ok(Some(agent))
        };
        self.agent.get_or_init(|| meet().inspect_err(|cause| eprintln!("yog: {cause}")).ok().flatten()).as_ref()
    }

    /// Once there is an injection, litany's built-ins run only if it runs them.
    fn built_in(&self, call: &RoutedCall<'_>) -> Result<RoutedCapture> {
        if call.stop.load(Ordering::SeqCst) {
            bail!(Refused, "not run: the agent was stopped");
        }
        let mut child = host::child(&self.cx.paths);
        if IN_THE_PROJECT.contains(&call.name) {
            let agent = self.agent(call.workspace, call.agent);
            // When a directory is gone, litany falls back to the conversation's own worktree.
            if let Some(setup) =
                agent.and_then(|agent| agent.setup.as_ref()).filter(|_| call.cwd.starts_with(call.workspace))
            {
                bail!(
                    Failed,
                    "not run: your working directory is gone; you started in {}",
                    setup.place.directory.display()
                );
            }
            let root = agent.map(|agent| agent.root);
            let stored = root.map(|root| self.cx.db.read(|db| agents::environment(db, root))).transpose()?.flatten();
            let environment = stored.unwrap_or_else(|| {
                let mut own = process::environment();
                own.withhold_secrets(&[], &[]);
                // litany's git settings and identity are not for the user's repositories.
                own.0.retain(|name, _| !name.starts_with("GIT_"));
                own
            });
            child.env_clear().envs(environment.0);
        }
        child.args(["tool", call.name]).current_dir(call.cwd);
        child
            .env("LITANY_CONV_REPO", call.workspace)
            .env("LITANY_CONV_BRANCH", call.agent)
            .env("LITANY_TOOL_ID", call.id);
        let mut child =
            child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().doing("run the tool")?;
        // A tool that ends without reading says why on its standard error.
        let _ = child.stdin.take().expect("it was piped").write_all(call.input.to_string().as_bytes());
        let output = child.wait_with_output().doing("run the tool")?;
        Ok(RoutedCapture { exit_code: output.status.code().unwrap_or(1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl ToolInjection for Tools<'_> {
    fn tools(&self, workspace: &Path, agent: &str) -> Vec<InjectedTool> {
        self.agent(workspace, agent);
        Vec::new()
    }

    fn route(&self, call: RoutedCall<'_>) -> RoutedCapture {
        self.built_in(&call).unwrap_or_else(|cause| RoutedCapture {
            stdout: Vec::new(),
            stderr: cause.message.into(),
            exit_code: 1,
        })
    }
}

/// Where an agent works. litany would put its children in their own worktrees of the workspace instead.
pub fn directory_of(cx: &Context, workspace: &Path, id: &str) -> Option<PathBuf> {
    let agent = enrol::agent(cx, &Workspace::at(&cx.paths, workspace)?, &id.parse().ok()?).ok()??;
    agent.setup.as_ref().map(|setup| setup.place.directory.clone()).or_else(|| survey::summary(cx, &agent).marks.cwd)
}
