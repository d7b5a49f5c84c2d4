//! Running programs as a user at a shell would.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::check::{await_some, excerpt};
use super::home;

/// `yog ARGS…`
pub fn cli(args: &[&str]) -> Cmd {
    Cmd::new("yog", args)
}

pub fn sh(script: &str) -> Cmd {
    Cmd::new("sh", &["-c", script])
}

/// A command that runs in the home directory, with no input, unless told otherwise.
#[must_use]
pub struct Cmd(Command);

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>, args: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(args).current_dir(home()).stdin(Stdio::null());
        Self(command)
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.0.args(args);
        self
    }

    pub fn dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.0.current_dir(directory);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Puts a folder first on the command's PATH.
    pub fn path_first(self, folder: &Path) -> Self {
        self.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()))
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.0.stdin(file);
        self
    }

    /// Output goes to files: a pipe would stay open for as long as any detached descendant lives.
    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        let words = std::iter::once(self.0.get_program()).chain(self.0.get_args());
        let shown = excerpt(&words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")).to_owned();
        match self.0.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap()).spawn() {
            Ok(child) => Running { shown, child, stdout, stderr },
            Err(cause) => panic!("cannot run `{shown}`: {cause}"),
        }
    }

    #[track_caller]
    pub fn run(self) -> Ran {
        self.spawn().finish()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        self.run().expect_exit(code)
    }

    /// Adds `--json`, and returns what the command printed.
    #[track_caller]
    pub fn json(self) -> Value {
        self.args(&["--json"]).exits(0).json()
    }
}

pub struct Running {
    shown: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let status = await_some(&format!("`{}` to end", self.shown), || self.child.try_wait().unwrap());
        Ran { code: status.code(), stdout: contents(&self.stdout), stderr: contents(&self.stderr), shown: self.shown }
    }
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub struct Ran {
    shown: String,
    /// Absent when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect_exit(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "the exit status of `{}`, which said:\n{}",
            self.shown,
            excerpt(&self.said())
        );
        self
    }

    /// Both streams.
    pub fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(cause) => panic!("`{}` printed no JSON ({cause}):\n{}", self.shown, excerpt(&self.said())),
        }
    }
}
