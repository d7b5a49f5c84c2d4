//! Running litany's commands: in this process where it is a driver, in a child everywhere else.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::process::Command;

use litany::cmd::seam::{ENV_CONV_BRANCH, ENV_TOOL_ID};
use litany::cmd::{self, Fx, Outcome, ToolInjection};

use super::Layout;
use crate::config::{Paths, Shim, Workspace, process};
use crate::model::error::{Doing, Result, error};
use crate::model::name::AgentId;
use crate::substrate::{capture, git};

/// The variable that is set when a driver hands its lock to its own successor across `exec`.
pub const LOCK_VARIABLE: &str = "LITANY_LOCK_FD";

/// Files of a config, by path.
pub type ConfigFiles = BTreeMap<String, String>;

/// Settings for the git that litany runs in a workspace.
const GIT_SETTINGS: [(&str, &str); 7] = [
    // yog packs the repository itself. git would start a process after each commit, to see whether it is time.
    ("maintenance.auto", "false"),
    // These start threads for a long index, although nearly all of its files are shelved.
    ("core.preloadIndex", "false"),
    ("index.threads", "1"),
    // Many drivers share one repository, and git gives up on a lock after a tenth of a second.
    ("core.filesRefLockTimeout", "10000"),
    ("core.packedRefsTimeout", "10000"),
    // git reads these two of the user's even without their config, and they could hide or rewrite a transcript.
    ("core.excludesFile", "/dev/null"),
    ("core.attributesFile", "/dev/null"),
];

/// The variables that litany needs. The user's own git config, with its signing and hooks, is for their commits.
pub fn environment(paths: &Paths) -> Vec<(String, OsString)> {
    let mut variables: Vec<(String, OsString)> = Vec::new();
    let mut set = |name: &str, value: OsString| variables.push((name.to_owned(), value));
    for (name, path) in paths.variables() {
        set(name, path.into());
    }
    for (name, value) in git::IDENTITY.into_iter().chain(git::OWN_FORMATS) {
        set(name, value.into());
    }
    set("PATH", process::search_path().into());
    set("LITANY_HOME", paths.litany_home().into());
    set("GIT_CONFIG_GLOBAL", "/dev/null".into());
    set("GIT_CONFIG_NOSYSTEM", "1".into());
    set("GIT_CONFIG_COUNT", GIT_SETTINGS.len().to_string().into());
    for (at, (key, value)) in GIT_SETTINGS.into_iter().enumerate() {
        set(&format!("GIT_CONFIG_KEY_{at}"), key.into());
        set(&format!("GIT_CONFIG_VALUE_{at}"), value.into());
    }
    variables
}

/// Runs a command in this process, whose environment must be [`environment`].
pub fn run(
    paths: &Paths,
    command: cmd::Command,
    tools: Option<&dyn ToolInjection>,
    editor: &dyn Fn(&Path) -> io::Result<()>,
) -> Result<Outcome> {
    let mut effects = Fx {
        driver_target: paths.shim(Shim::Litany),
        adapter_target: Some(paths.shim(Shim::Adapter)),
        conv_branch: process::variable(ENV_CONV_BRANCH).map(Into::into),
        tool_id: process::variable(ENV_TOOL_ID).map(Into::into),
        editor,
        tool_stdin: &mut io::stdin(),
        tool_stdout: &mut io::stdout(),
        tool_stderr: &mut io::stderr(),
        stop: cmd::prelude::stop_flag(),
        tool_injection: tools,
    };
    match panic::catch_unwind(AssertUnwindSafe(|| command.run(&mut effects))) {
        Ok(outcome) => outcome.map_err(|cause| error!(Failed, "{cause}")),
        Err(payload) => match payload.downcast::<Left>() {
            Ok(left) => left.0.map(|()| Outcome::Quiet),
            Err(panic) => panic::resume_unwind(panic),
        },
    }
}

/// How a drive ended that was [left](leave).
struct Left(Result<()>);

/// Ends the drive from inside a tool call, and gives that call no result. litany has no way for a tool to ask for this,
/// so its loop is unwound up to [`run`].
pub fn leave(outcome: Result<()>) -> ! {
    panic::resume_unwind(Box::new(Left(outcome)))
}

/// A child that runs one of litany's commands. litany's process-wide effects and zombies stay out of the caller.
pub fn child(paths: &Paths) -> Command {
    let mut command = Command::new(paths.shim(Shim::Litany));
    command.envs(environment(paths)).env_remove(LOCK_VARIABLE);
    command
}

/// Runs `litany <verb> <workspace> <args>` and returns what it printed.
pub fn call(paths: &Paths, verb: &str, workspace: &Path, args: &[&str], what: &str) -> Result<String> {
    capture(child(paths).arg(verb).arg(workspace).args(args), what, b"")
}

/// Runs one of litany's own tools for an agent's call, and returns what it printed.
pub fn tool(
    paths: &Paths,
    workspace: &Workspace,
    (agent, call): (&AgentId, &str),
    directory: &Path,
    name: &str,
    input: &serde_json::Value,
) -> Result<String> {
    let mut child = child(paths);
    child.args(["tool", name]).current_dir(directory);
    child.env("LITANY_CONV_REPO", &workspace.path).env(ENV_CONV_BRANCH, agent.as_str()).env(ENV_TOOL_ID, call);
    capture(&mut child, &format!("run {name}"), input.to_string().as_bytes()).map_err(|cause| {
        // litany cites its own design documents, which a model does not have.
        let citation = regex::Regex::new(r" ?\((?:ARCH|docs/)[^)]*\)").expect("the pattern is fixed");
        error!(Failed, "{}", citation.replace_all(&cause.message, ""))
    })
}

/// Commits `files` to a config. The child's editor takes them from its standard input.
pub fn write_config(paths: &Paths, workspace: &Path, args: &[&str], files: &ConfigFiles) -> Result<()> {
    let input = serde_json::to_vec(files).expect("paths are strings");
    capture(child(paths).arg("config").arg(workspace).args(args), "change the workspace's config", &input).map(drop)
}

/// The editor of the child that [`write_config`] starts. It writes the files that come on standard input.
pub fn edit_from_stdin(checkout: &Path) -> io::Result<()> {
    for (path, text) in serde_json::from_reader::<_, ConfigFiles>(io::stdin().lock())? {
        let path = checkout.join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(checkout))?;
        std::fs::write(path, text)?;
    }
    Ok(())
}

/// A git command for a workspace's repository.
pub(super) fn git(paths: &Paths) -> Command {
    let mut git = Command::new("git");
    git.envs(environment(paths));
    git
}

/// Runs git on a workspace's repository, and returns what it printed.
pub(super) fn git_in(paths: &Paths, workspace: &Workspace, args: &[&str], what: &str, input: &[u8]) -> Result<String> {
    capture(git(paths).arg("--git-dir").arg(workspace.git_dir()).args(args), what, input)
}

/// Notes that a child's parent has been told of its end, so that litany's own scan does not tell it again.
pub fn mark_returned(paths: &Paths, workspace: &Workspace, child: &AgentId, tip: &str) -> Result<()> {
    let mark = format!("refs/litany/returned/{child}");
    git_in(paths, workspace, &["update-ref", &mark, tip], "mark the child", b"").map(drop)
}

pub fn copy_branch(paths: &Paths, workspace: &Path, from: &str, to: &str) -> Result<()> {
    let mut git = git(paths);
    git.arg("--git-dir").arg(workspace.join("repo.git"));
    capture(git.args(["branch", to, from]), "make a branch in the workspace", b"").map(drop)
}

/// Has litany check a workflow. It reads one only for an agent, so this gives it one, in a workspace that is then
/// thrown away.
pub fn check_workflow(paths: &Paths, text: &str) -> Result<()> {
    const AGENT: &str = "20000101T000000Z-00000000";
    let what = "use this workflow";
    let folder = tempfile::tempdir().doing(what)?;
    let workspace = folder.path().join("workspace");
    call(paths, "new", &workspace, &[], what)?;
    write_config(paths, &workspace, &[], &[("workflow.yaml".into(), text.into())].into())?;
    copy_branch(paths, &workspace, "config/default", &format!("agents/{AGENT}"))?;
    call(paths, "workflow", &workspace, &[AGENT, "--config", "default"], what).map(drop)
}
