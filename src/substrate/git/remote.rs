//! Fetching and pushing one branch, with the operator's keys.
//!
//! It runs outside the sandbox, so it has a git folder of yog's own. The user's global config applies. Of the
//! repository's, only the file itself is read, since an agent may have written one that it includes.

use std::os::unix::fs::symlink;
use std::process::{Command, Output};

use gix::ObjectId;

use super::isolated::Isolated;
use super::{Checkout, branch_ref};
use crate::config::process;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::text::{one_line, quoted};
use crate::substrate::{capture, run};

/// How long one exchange may take.
const SECONDS: &str = "120";
/// The status of `timeout` when it has ended its command.
const TIMED_OUT: i32 = 124;
/// The repository's settings that say how to reach a remote.
const SETTINGS: &str = r"^(core\.sshcommand$|(credential|http|lfs|ssh|url)\.)";
/// The only ref of the folder. It tells a fetch which commits are here already.
const KNOWN: &str = "refs/heads/known";

pub struct Remote<'a> {
    checkout: &'a Checkout,
    folder: Isolated<'a>,
    /// The remote's name in the repository, unless it was given by its URL.
    name: Option<String>,
    environment: Environment,
}

impl Checkout {
    /// Finds a remote by its name or its URL. `environment` is the operator's.
    pub fn remote(&self, remote: &str, environment: Environment) -> Result<Remote<'_>> {
        let read = |args: &[&str]| {
            let mut git = self.git();
            git.args(["config", "--no-includes", "--null", "--file"]).arg(self.common_folder().join("config"));
            capture(git.args(args), "read the config", b"").unwrap_or_default()
        };
        let url_of = |key: &str| read(&["--get", &format!("remote.{remote}.{key}")]).trim_end_matches('\0').to_owned();
        let (named, push_url) = (url_of("url"), url_of("pushurl"));
        if named.is_empty() && !remote.contains(['/', ':']) {
            bail!(
                InvalidArgs,
                "{} is neither a remote of {} nor a URL; `git remote` lists them",
                quoted(remote),
                self.top.display()
            );
        }
        let listed = read(&["--get-regexp", SETTINGS]);
        let mut settings = Vec::from_iter(listed.split('\0').filter_map(|setting| setting.split_once('\n')));
        settings.push(("remote.code.url", if named.is_empty() { remote } else { &named }));
        if !push_url.is_empty() {
            settings.push(("remote.code.pushurl", &push_url));
        }
        settings.extend([("core.hooksPath", "/dev/null"), ("gc.auto", "0"), ("maintenance.auto", "false")]);
        let name = (!named.is_empty()).then(|| remote.to_owned());
        let folder = self.isolated()?;
        // As the setting `lfs.storage`, this would also hold for a remote on this machine.
        symlink(self.common_folder().join("lfs"), folder.path().join("lfs")).doing("make a temporary git folder")?;
        Ok(Remote { checkout: self, folder, name, environment: environment.with_git_settings(&settings) })
    }
}

impl Remote<'_> {
    fn git(&self, args: &[&str], what: &str) -> Result<Output> {
        let mut git = Command::new("timeout");
        git.args([SECONDS, "git"]).args(args).current_dir(&self.checkout.top).env_clear().envs(&self.environment.0);
        // The operator's PATH may lead into the project.
        git.env("PATH", process::search_path()).env("GIT_DIR", self.folder.path());
        git.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        run(&mut git, what, b"")
    }

    fn require(&self, args: &[&str], what: &str) -> Result<String> {
        let output = self.git(args, what)?;
        if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            fail(&output, what)
        }
    }

    fn uses_lfs(&self) -> bool {
        self.checkout.common_folder().join("lfs/objects").is_dir()
    }

    /// Fetches the commits of a branch and returns its tip, if the remote has the branch. No branch here moves.
    pub fn fetch(&self, branch: &str) -> Result<Option<ObjectId>> {
        let (reference, what) = (branch_ref(branch), &format!("fetch {branch}"));
        let listed = self.require(&["ls-remote", "code", &reference], what)?;
        let tip = listed.lines().find_map(|line| line.strip_suffix(&reference)?.strip_suffix('\t'));
        let Some(tip) = tip else { return Ok(None) };
        let id: ObjectId = tip.parse().doing(what)?;
        if self.checkout.tip(branch) != Some(id) {
            if let Some(known) = self.checkout.tip(branch).map(|id| id.to_string()).or_else(|| self.checkout.head()) {
                self.require(&["update-ref", KNOWN, &known], what)?;
            }
            self.require(&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "code", &reference], what)?;
            if self.uses_lfs() {
                self.require(&["lfs", "fetch", "code", tip], what)?;
            }
            self.note(branch, tip)?;
        }
        Ok(Some(id))
    }

    /// Moves the remote's branch on to `commit`. Returns false, and moves nothing, if that has commits of its own.
    pub fn push(&self, branch: &str, commit: &str) -> Result<bool> {
        let what = &format!("push {branch}");
        if self.uses_lfs() {
            self.require(&["update-ref", KNOWN, commit], what)?;
            self.require(&["lfs", "push", "code", KNOWN], what)?;
        }
        let moved = format!("{commit}:refs/heads/{branch}");
        let output = self.git(&["push", "--porcelain", "--no-follow-tags", "--no-signed", "code", &moved], what)?;
        if output.status.success() {
            return self.note(branch, commit).map(|()| true);
        }
        // A push that the remote itself refused, as for a protected branch, is `[remote rejected]`.
        let has_moved = String::from_utf8_lossy(&output.stdout).contains("\t[rejected]");
        if has_moved { Ok(false) } else { fail(&output, what) }
    }

    /// Moves the remote-tracking branch, as git itself would.
    fn note(&self, branch: &str, commit: &str) -> Result<()> {
        let Some(name) = &self.name else { return Ok(()) };
        self.checkout.set_reference(&format!("refs/remotes/{name}/{branch}"), commit)
    }
}

fn fail<T>(output: &Output, what: &str) -> Result<T> {
    if output.status.code() == Some(TIMED_OUT) {
        bail!(Failed, "cannot {what}: the code's remote did not answer within {SECONDS} s");
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    let refusal = printed.lines().filter_map(|line| line.strip_prefix("!\t")?.split('\t').nth(1));
    let said = format!("{} {}", String::from_iter(refusal), String::from_utf8_lossy(&output.stderr));
    bail!(Failed, "cannot {what} with the code's remote: {}", one_line(&said, 600))
}
