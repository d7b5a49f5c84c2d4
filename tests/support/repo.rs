//! A user's git repository.

use std::path::{Path, PathBuf};

use super::{Cmd, await_true, home, read, write, write_program};

/// A shell command that holds an agent in a tool call, from [`Repo::await_pause`] until [`Repo::resume`].
pub const PAUSE: &str = "touch paused; until [ -e resume ]; do sleep 0.05; done";

pub struct Repo {
    pub path: PathBuf,
}

impl Repo {
    /// `~/<name>`, with one commit on `main`.
    pub fn new(name: &str) -> Self {
        Self::with(name, &[("README", "A project.\n")])
    }

    pub fn with(name: &str, files: &[(&str, &str)]) -> Self {
        let repo = Self { path: home().join(name) };
        files.iter().for_each(|(file, text)| repo.write(file, text));
        repo.git(&["init", "--quiet", "--initial-branch", "main"]);
        repo.commit("Begin");
        repo
    }

    pub fn dir(&self) -> &str {
        self.path.to_str().unwrap()
    }

    /// The identity is given per command, so that the session stays a machine without one.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let git = Cmd::new("git", &["-c", "user.name=Operator", "-c", "user.email=operator@example.org"]);
        git.args(args).dir(self).ok().trim_end().to_owned()
    }

    pub fn commit(&self, subject: &str) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", subject]);
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        write(self.path.join(file), contents);
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        read(self.path.join(file))
    }

    pub fn has(&self, file: &str) -> bool {
        self.path.join(file).exists()
    }

    /// Has a hook run [`PAUSE`] in the folder that this returns, which the sandbox of a worktree can write.
    pub fn pause_in_hook(&self, hook: &str) -> Self {
        let folder = Self { path: self.path.join(".git/objects/info") };
        write_program(self.path.join(".git/hooks").join(hook), &format!("cd {}; {PAUSE}", folder.dir()));
        folder
    }

    #[track_caller]
    pub fn await_pause(&self) {
        await_true("a tool call to pause", || self.has("paused"));
    }

    pub fn resume(&self) {
        self.write("resume", "");
    }
}

impl AsRef<Path> for Repo {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
