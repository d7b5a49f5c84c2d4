//! Running `bl` in a child, and naming its refusals.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::Project;
use crate::config::{Paths, Shim, process, waits};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Error, Kind, Result, error};
use crate::model::record::Map;
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::substrate::file_in_memory;
use crate::substrate::git::{self, Checkout};

/// Every refusal of `bl` has the status 1, so only its words tell them apart.
const REFUSALS: &[(&str, Kind, &str)] = &[
    ("no balls checkout here", Kind::NotEnabled, "`yog task create TITLE` sets the project up"),
    ("no such open ball", Kind::NotFound, "`yog board` shows the tasks"),
    ("not a known", Kind::NotFound, "`yog board` shows the tasks"),
    ("already closed", Kind::NotFound, "`yog board` shows the tasks"),
    ("blocked by unresolved", Kind::Refused, "close those first"),
    ("already claimed by", Kind::Refused, "`yog task unclaim` frees it"),
    ("changed on both sides", Kind::Refused, "another machine was first; `yog bl sync` fetches its change"),
    ("deadlock", Kind::Refused, "tasks cannot wait for each other"),
    ("is not a tag", Kind::InvalidArgs, "a tag has no white space and no comma"),
    ("usage: bl", Kind::InvalidArgs, "`yog task --help` shows what can be given"),
];
/// The words of refusals that a second try may not get.
const TRANSIENT: [&str; 3] = ["changed since your last touch", "the store moved under this op", "remote moved again"];
const MOST_TRIES: u32 = 4;
/// A lock in the store that is this old was left by a git that died, since git holds one for a second or less.
const STALE: Duration = Duration::from_secs(60);

/// balls runs git in its own store with the user's config, whose line endings and hooks are for their code.
const GIT_SETTINGS: [(&str, &str); 5] = [
    ("core.autocrlf", "false"),
    ("core.eol", "lf"),
    ("core.attributesFile", "/dev/null"),
    ("core.excludesFile", "/dev/null"),
    ("core.hooksPath", "/dev/null"),
];

/// Returns the operator's variables as `bl` is to get them.
pub fn for_balls(operators: Environment) -> Environment {
    let mut environment = operators.with_git_settings(&GIT_SETTINGS);
    environment.0.extend(git::OWN_FORMATS.map(|(name, value)| (name.to_owned(), value.to_owned())));
    environment
}

/// One command line.
#[derive(Clone)]
pub struct Line {
    pub words: Vec<String>,
    /// What `bl import` reads.
    records: Vec<Value>,
}

impl Line {
    pub fn new(words: &[&str]) -> Self {
        Self { words: words.iter().map(|word| (*word).to_owned()).collect(), records: Vec::new() }
    }

    pub fn import(actor: &str, records: Vec<Value>) -> Self {
        Self { records, ..Self::new(&["import", "--as", actor]) }
    }

    /// Begins the line of a verb that changes a task.
    ///
    /// `bl` splits any word before the first `--` that starts with `-m`, `-p` or `-t`, even a flag's value. So that
    /// `--` comes at once, as an actor that the next flag replaces.
    pub fn by(verb: &str, actor: &str) -> Self {
        Self::new(&[verb, "--as", "--", "--as", actor])
    }

    pub fn with(mut self, flag: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.words.extend(values.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]));
        self
    }

    pub fn switch(mut self, flag: &str, on: bool) -> Self {
        if on {
            self.words.push(flag.to_owned());
        }
        self
    }

    pub fn on(mut self, operands: &[&str]) -> Self {
        self.words.extend(["--"].iter().chain(operands).map(|word| (*word).to_owned()));
        self
    }
}

/// What a `bl` that succeeded printed.
#[derive(Default)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    /// Whether the remote could not be reached. `bl` then goes on without it, and only says so.
    pub fn missed_remote(&self) -> bool {
        self.stderr.contains("unreachable")
    }
}

/// The right to change a project's tasks and worktrees, which one of yog's threads has at a time.
pub struct BacklogLock {
    paths: Paths,
    pub project: Project,
    _lock: File,
}

impl Project {
    pub fn lock_backlog(&self, paths: &Paths) -> Result<BacklogLock> {
        let _lock = lock(paths, &self.top, ProjectLock::Backlog)?;
        // A `bl` outlives a server that is killed, and has to finish first.
        lock(paths, &self.top, ProjectLock::Bl)?;
        Ok(BacklogLock { paths: paths.clone(), project: self.clone(), _lock })
    }
}

/// A lock on one project, which all of yog's processes share.
pub enum ProjectLock {
    /// A [`BacklogLock`] holds this one.
    Backlog,
    /// A `bl` holds this one while it runs.
    Bl,
    /// Whoever fetches or pushes the project's code holds this one.
    Code,
}

/// Waits for one of a project's locks.
pub fn lock(paths: &Paths, project: &Path, which: ProjectLock) -> Result<File> {
    let name = match which {
        ProjectLock::Backlog => "turn",
        ProjectLock::Bl => "bl",
        ProjectLock::Code => "code",
    };
    let path = paths.project_file(project, name);
    let take = || {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        File::options().create(true).append(true).open(&path).and_then(|file| file.lock().map(|()| file))
    };
    waits::on(format_args!("another change to the tasks of {}", project.display()), take)
        .doing(format_args!("lock {}", path.display()))
}

impl BacklogLock {
    /// Runs `bl`, and again after a transient refusal. `adopt` gets the child's process id before the child has done
    /// anything.
    pub fn run(&self, line: &Line, environment: &Environment, adopt: &dyn Fn(u32)) -> Result<Printed> {
        let mut tries = 0;
        loop {
            let (succeeded, printed) = self.run_once(line, environment, adopt).doing("run bl")?;
            tries += 1;
            if succeeded {
                return Ok(printed);
            }
            // `bl` refuses an update that leaves the task as it was, but the task is then as it was asked to be.
            if line.words[0] == "update" && printed.stderr.contains("nothing changed") {
                return Ok(Printed::default());
            }
            let may_pass = || TRANSIENT.iter().any(|words| printed.stderr.contains(words)) || self.remove_stale_lock();
            if tries == MOST_TRIES || !may_pass() {
                return Err(refusal(&printed.stderr));
            }
        }
    }

    fn run_once(
        &self,
        line: &Line,
        environment: &Environment,
        adopt: &dyn Fn(u32),
    ) -> std::io::Result<(bool, Printed)> {
        // The output goes to files, since the reader of a pipe may be killed.
        let (stdout, stderr) = (file_in_memory(b"")?, file_in_memory(b"")?);
        let mut command = Command::new(self.paths.shim(Shim::Balls));
        command
            .arg("call")
            .current_dir(&self.project.top)
            .env_clear()
            .envs(for_balls(environment.clone()).0)
            .envs(self.paths.variables());
        command.env("PATH", process::search_path()).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        let mut child =
            command.stdin(Stdio::piped()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
        adopt(child.id());
        let input = format!("{}\n{}", Value::from(line.words.clone()), Value::from(line.records.clone()));
        let _ = child.stdin.take().expect("it was piped").write_all(input.as_bytes());
        let status = waits::on(format_args!("bl {}, as process {}", line.words[0], child.id()), || child.wait())?;
        let text = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .map(|_| readable(&String::from_utf8_lossy(&bytes)))
        };
        let mut printed = Printed { stdout: text(stdout)?, stderr: text(stderr)? };
        if status.code().is_none() {
            printed.stderr += &format!("\nit was ended ({status}), as it is when its remote does not answer");
        }
        Ok((status.success(), printed))
    }

    /// Removes the lock that a git which died has left in the store, and says whether there was one.
    fn remove_stale_lock(&self) -> bool {
        let Some(git) = Checkout::at(&self.project.folders().store()).ok().and_then(|store| store.folders()) else {
            return false;
        };
        let lock = git.own.join("index.lock");
        lock.metadata().and_then(|file| file.modified()).is_ok_and(|at| Usec::from(at).elapsed() > STALE)
            && std::fs::remove_file(lock).is_ok()
    }
}

/// Reduces `bl`'s log, which is lines of JSON, to its messages.
fn readable(output: &str) -> String {
    let line = |line: &str| match serde_json::from_str::<Map>(line) {
        Ok(entry) => entry.get("msg").and_then(Value::as_str).map(str::to_owned),
        Err(_) => Some(line.to_owned()),
    };
    let mut lines: Vec<String> = output.lines().filter_map(line).collect();
    lines.dedup();
    lines.join("\n")
}

fn refusal(printed: &str) -> Error {
    // `bl` says the cause twice, first in its log. A plugin's own words are only there.
    let own = printed.lines().find_map(|line| line.strip_prefix("bl: ")).filter(|line| !line.contains("plugin"));
    let cause =
        own.or(printed.lines().next()).unwrap_or(printed).trim_start_matches("authoring the base change failed: ");
    let cause = ["claim: ", "create: ", "update: "].iter().fold(cause, |cause, verb| cause.trim_start_matches(verb));
    let cause = one_line(cause.split(" — ").next().unwrap_or(cause), 600);
    match REFUSALS.iter().find(|(words, ..)| printed.contains(words)) {
        Some((_, kind, remedy)) => Error::new(*kind, format!("{cause}; {remedy}")),
        None => error!(Failed, "bl failed: {}", one_line(printed, 1200)),
    }
}
