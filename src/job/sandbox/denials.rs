//! Knows from a job's output what the sandbox denied it, and says how to get just that.
//!
//! The kernel tells nobody of a denial but the program that met it, so these are the words in which programs say so.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Form;
use crate::model::facts::Confines;
use crate::model::text::shell_word;

/// Lists of signs, in lower case and separated by `|`.
const WRITE: &str = "read-only file system";
const GIT_CONFIG: &str = "could not write config file|could not lock config file";
/// Node says this for a folder that it could not make, whatever the cause.
const FAILED_MKDIR: &str = "no such file or directory, mkdir";
/// This is the error of a hidden path and of all that Landlock denies, but also that of a file's own mode.
const NO_PERMISSION: &str = "permission denied|eacces";
const REF: &str = "cannot lock ref";
const CONTAINER_SOCKET: &str = "docker.sock|podman.sock|connect to the docker daemon|connect to the docker api";
const SOCKET: &str = "failed to connect to bus|scope bus via local transport|cannot open display|can't open display|\
    libvirt-sock|failed to connect to the bus";
const SOCKET_WITH_LANDLOCK: &str = "address family not supported|eafnosupport";
const KEY: &str = "permission denied (publickey|host key verification failed|connection to your authentication agent|\
    could not read username|gh auth login|eneedauth|unable to locate credentials|gpg failed to sign";
/// The status with which a shell says that a file cannot be run. Its words for that are those for a denied write.
const NOT_EXECUTABLE: i32 = 126;
const NETWORK: &str = "network is unreachable|could not resolve host|temporary failure in name resolution|enetunreach|\
    eai_again|connection refused|econnrefused|couldn't connect to server|failed to connect to|could not connect to server";
const PRIVILEGE: &str =
    "\"no new privileges\" flag|must be owned by uid 0|effective uid is not 0|sudo.conf is owned by";

/// An absolute path as programs print one.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:^|[\s'"`‘“(=<>])(/[^\s'"`’”:;,()<>|&]+)"#).expect("the pattern is valid"));

const APPROVAL: &str = "call bash again with `unconfined: true` and a `reason`, and the operator can pass that one command \
    with `yog answer AGENT pass --unconfined`";

/// A sandbox as one job had it.
pub struct Met<'a> {
    pub form: Form,
    pub confines: &'a Confines,
    pub network: bool,
    pub secrets: Vec<PathBuf>,
    /// What the job could write, without the caches.
    pub writable: Vec<PathBuf>,
    /// The same as a part of a sentence.
    pub writable_in_words: String,
    /// The folder that the job had in place of `/tmp`.
    pub tmp: PathBuf,
    pub home: &'a Path,
    /// Whether the command was a model's, which can ask to leave the sandbox.
    pub can_ask: bool,
}

impl Met<'_> {
    /// Returns a notice for each kind of denial that the job's command and output show.
    ///
    /// Long output of a command that did not fail may only quote such words, as a search or a log does.
    pub fn notices(&self, command: &str, output: &str, exit: Option<i32>) -> Vec<String> {
        let has_failed = exit != Some(0);
        let mut notices = Vec::from_iter(
            denied_config(output).or_else(|| self.denied_ref(output)).or_else(|| self.denied_write(output, exit)),
        );
        if !has_failed && output.len() > 2048 {
            return notices;
        }
        let has = |signs| lines_with(output, signs).next().is_some();
        let is_landlock = self.form == Form::Landlock;
        let project = self.confines.project.display();
        let one_command =
            if self.can_ask { format!("If that is needed, {APPROVAL}") } else { "Run it yourself".into() };
        if has(CONTAINER_SOCKET) {
            notices.push(format!(
                "the sandbox hides the container engine's socket, since whoever has that can do anything. {one_command}. \
                 For a daily command, the operator can add a rule with `unconfined: true` under projects.{project}.policy"
            ));
        } else if has(SOCKET) || (is_landlock && has(SOCKET_WITH_LANDLOCK)) {
            let which = if is_landlock {
                "every Unix socket; use TCP on localhost"
            } else {
                "the sockets of the desktop and the system"
            };
            notices.push(format!("the sandbox denies {which}. {one_command}"));
        }
        if let Some(secret) = self.denied_secret(output) {
            notices.push(format!("the sandbox hides {}, which may hold keys. {one_command}", secret.display()));
        } else if has(KEY) && self.network {
            notices.push(format!("the sandbox hides the operator's keys, logins and ssh agent. {one_command}"));
        }
        if !self.network && has(NETWORK) {
            notices.push(format!(
                "the sandbox has no network, by `sandbox.network` in config.yaml. {one_command}. To turn it on for this \
                 project alone, the operator can set projects.{project}.sandbox.network"
            ));
        }
        if has(PRIVILEGE) {
            notices.push(format!("no command in the sandbox can gain privileges, so sudo fails. {one_command}"));
        }
        if has_failed || has("no such file|not found|not exist") {
            notices.extend(self.missing_in_tmp(command, output));
        }
        notices
    }

    fn denied_ref(&self, output: &str) -> Option<String> {
        let branch = self.confines.git.as_ref().filter(|git| git.own != git.common)?.branch.as_ref()?;
        lines_with(output, REF).next()?;
        Some(format!(
            "in this worktree, git can make or move no branch or tag but {branch}. Stay on that branch and commit \
             there, since the work is delivered from it. To try something apart, use `git stash`"
        ))
    }

    fn denied_write(&self, output: &str, exit: Option<i32>) -> Option<String> {
        let is_closed = |path: &PathBuf| !self.writable.iter().any(|open| path.starts_with(open)) || self.is_gits(path);
        let sure = Vec::from_iter(lines_with(output, WRITE));
        let mut unsure = Vec::from_iter(lines_with(output, FAILED_MKDIR));
        if self.form == Form::Landlock && exit != Some(NOT_EXECUTABLE) {
            unsure.extend(lines_with(output, NO_PERMISSION).filter(|line| lines_with(line, KEY).next().is_none()));
        }
        let named = sure.iter().flat_map(|line| paths_in(line));
        let mut named =
            named.chain(unsure.iter().flat_map(|line| paths_in(line)).filter(|path| operator_can_write(path)));
        let closed = named.find(|path| is_closed(path) && !self.is_secret(path) && !is_program(path));
        // Landlock opens a folder that holds something hidden only in part.
        let holds_secret = self.secrets.iter().any(|secret| secret.starts_with(&self.confines.directory));
        let is_about_closed = |line: &&str| paths_in(line).next().is_none() && (line.contains("../") || holds_secret);
        if sure.is_empty() && closed.is_none() && !unsure.iter().any(is_about_closed) {
            return None;
        }
        let project = shell_word(&self.confines.project.to_string_lossy());
        let remedy = match &closed {
            Some(path) if self.is_gits(path) => "That part of the repository stays closed".into(),
            Some(path) if path.starts_with("/tmp") && self.form == Form::Landlock => {
                "Use $TMPDIR in place of /tmp".into()
            }
            Some(path) if let Some(folder) = self.narrowest_folder(path) => {
                let make = if folder.exists() {
                    String::new()
                } else {
                    format!("mkdir -p {} && ", shell_word(&folder.to_string_lossy()))
                };
                let folder = shell_word(&folder.to_string_lossy());
                format!("The operator can open that path for this project with `{make}yog allow {folder} -C {project}`")
            }
            _ => format!("The operator can open another path for this project with `yog allow PATH -C {project}`"),
        };
        Some(format!("the sandbox denied a write. Writable: {}. {remedy}", self.writable_in_words))
    }

    /// Returns the least that has to be opened for a write to `path`, unless that is all of a folder as wide as home.
    fn narrowest_folder(&self, path: &Path) -> Option<PathBuf> {
        let cache = self.home.join(".cache");
        // A tool that is given one folder of its cache asks for the next one.
        if let Some(tool) = path.strip_prefix(&cache).ok().and_then(|below| below.iter().next()) {
            return Some(cache.join(tool));
        }
        let outermost_missing = path.ancestors().take_while(|own| !own.exists()).last().unwrap_or(path);
        let is_new_file = outermost_missing == path && !path.exists();
        let folder = if is_new_file { path.parent()? } else { outermost_missing };
        let is_wide = self.home.starts_with(folder)
            || [".config", ".local", ".local/share"].iter().any(|own| self.home.join(own) == folder);
        (!is_wide).then(|| folder.to_owned())
    }

    fn denied_secret(&self, output: &str) -> Option<PathBuf> {
        let mut paths = lines_with(output, NO_PERMISSION).flat_map(paths_in);
        paths.find(|path| self.is_secret(path))
    }

    /// Finds a file that the job looked for in its own `/tmp`, and that is in the operator's.
    fn missing_in_tmp(&self, command: &str, output: &str) -> Option<String> {
        let is_only_outside = |path: &PathBuf| {
            let below = path.strip_prefix("/tmp").ok().filter(|below| *below != Path::new(""));
            below.is_some_and(|below| path.exists() && !self.tmp.join(below).exists())
        };
        let named = Vec::from_iter(paths_in(command).chain(paths_in(output)).take(200));
        let path = named.into_iter().find(is_only_outside).filter(|_| self.form == Form::Namespaces)?;
        let below = path.strip_prefix("/tmp").ok()?.to_string_lossy();
        let [below, tmp] = [below, self.tmp.to_string_lossy()].map(|path| shell_word(&path));
        Some(format!(
            "{} is in the operator's /tmp, and the sandbox has a /tmp of its own. The operator can hand over a copy with \
             `cd /tmp && cp -r --parents -- {below} {tmp}`",
            path.display()
        ))
    }

    fn is_secret(&self, path: &Path) -> bool {
        self.secrets.iter().any(|secret| path.starts_with(secret))
    }

    fn is_gits(&self, path: &Path) -> bool {
        self.confines.git.as_ref().is_some_and(|git| path.starts_with(&git.common))
    }
}

fn denied_config(output: &str) -> Option<String> {
    lines_with(output, GIT_CONFIG).next()?;
    Some("the sandbox denied a write to git's config, which can name programs to run. Use `git -c KEY=VALUE`".into())
}

fn paths_in(text: &str) -> impl Iterator<Item = PathBuf> {
    PATH.captures_iter(text).map(|found| PathBuf::from(found[1].trim_end_matches('.')))
}

/// Whether the modes of the files let the path be written or made. If not, no sandbox was needed to deny it.
fn operator_can_write(path: &Path) -> bool {
    let existing = path.ancestors().find(|own| own.exists());
    existing.is_some_and(|own| rustix::fs::access(own, rustix::fs::Access::WRITE_OK).is_ok())
}

/// Whether the path is that of the program which complains, as in `/usr/bin/touch: cannot touch`.
fn is_program(path: &Path) -> bool {
    path.is_file() && path.parent().is_some_and(|folder| folder.ends_with("bin"))
}

fn lines_with<'t>(text: &'t str, signs: &'static str) -> impl Iterator<Item = &'t str> {
    text.lines().filter(move |line| {
        let line = line.to_lowercase();
        signs.split('|').any(|sign| line.contains(sign))
    })
}
