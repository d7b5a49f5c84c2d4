//! Tells the files that agents have changed from the operator's own, for a command that may leave the sandbox.
//!
//! Agents commit under the operator's name, so it goes by when: whatever changed or was committed in a work tree while
//! an agent was at work there is that agent's.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use crate::context::Context;
use crate::model::error::{Result, bail};
use crate::model::facts::Confines;
use crate::model::policy::{Act, Class, obeyed_by};
use crate::model::time::Usec;
use crate::store::authorship::{self, OpenShift};
use crate::substrate::git::Checkout;

/// The most files that are looked at for one command. Each may take a run of git.
const MOST_FILES: usize = 200;
/// A larger file is not searched for the files that it runs in turn.
const MOST_SCRIPT_BYTES: u64 = 256 << 10;

pub struct Authorship<'a> {
    cx: &'a Context,
    top: &'a Path,
    checkout: Option<Checkout>,
    /// Since when agents have been at work here, if any still are.
    at_work_since: Option<Usec>,
    /// The commits of agents that are still at work, which no checkpoint has recorded yet.
    latest_commits: HashSet<String>,
}

impl<'a> Authorship<'a> {
    pub fn of(cx: &'a Context, confines: &'a Confines) -> Result<Self> {
        let top = confines.git.as_ref().map_or(&confines.directory, |git| &git.top);
        let open = cx.db.read(|db| authorship::open_shifts(db, &confines.project))?;
        let mut latest_commits = HashSet::new();
        for OpenShift { checkout, git, .. } in &open {
            if let Ok(checkout) = Checkout::at(checkout) {
                latest_commits.extend(checkout.commits_made_since(git)?);
            }
        }
        let at_work_since = open.iter().filter(|shift| shift.checkout == *top).map(|shift| shift.began).min();
        let checkout = confines.git.as_ref().map(|_| Checkout::at(top)).transpose()?;
        Ok(Self { cx, top, checkout, at_work_since, latest_commits })
    }

    /// Says how a file or a folder of the project differs from what the operator committed, if it does.
    pub fn doubt_about(&self, path: &Path) -> Result<Option<&'static str>> {
        let Some(checkout) = &self.checkout else { return Ok(Some("is not in a git repository")) };
        let Some(files) = checkout.as_committed(path) else { return Ok(Some("is not as it was committed")) };
        if files.len() > MOST_FILES {
            return Ok(Some("has too many files to check"));
        }
        for file in files {
            if self.is_from_agents_commit(checkout, &file)? {
                return Ok(Some("was last committed by an agent"));
            }
        }
        Ok(None)
    }

    /// Lists the files that these commands may run, and that an agent has changed. Programs are found on `search_path`.
    pub fn changed_among(&self, acts: &[Act], search_path: &str) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        let files = self.files_run_by(acts, search_path);
        for file in &files {
            if self.is_changed(file)? {
                changed.push(file.strip_prefix(self.top).unwrap_or(file).display().to_string());
            }
        }
        if changed.is_empty() && files.len() > MOST_FILES {
            bail!(LimitExceeded, "the command may run more than {MOST_FILES} files");
        }
        Ok(changed)
    }

    fn is_changed(&self, file: &Path) -> Result<bool> {
        if let (Some(checkout), Ok(path)) = (&self.checkout, file.strip_prefix(self.top))
            && checkout.as_committed(path).is_some()
        {
            return self.is_from_agents_commit(checkout, path);
        }
        let changed = file.metadata().map_or(Usec(0), |own| Usec::of_last_change(&own));
        Ok(self.at_work_since.is_some_and(|since| since <= changed)
            || self.cx.db.read(|db| authorship::was_in_shift(db, self.top, changed))?)
    }

    fn is_from_agents_commit(&self, checkout: &Checkout, path: &Path) -> Result<bool> {
        let Some(commit) = checkout.last_commit_of(path)? else { return Ok(false) };
        Ok(self.latest_commits.contains(&commit) || self.cx.db.read(|db| authorship::is_agents_commit(db, &commit))?)
    }

    /// Returns the real paths of the files that the commands run, and of those that these name in turn. It stops
    /// at one more than [`MOST_FILES`].
    fn files_run_by(&self, acts: &[Act], search_path: &str) -> BTreeSet<PathBuf> {
        // A virtual environment or `node_modules/.bin` on PATH lets an agent stand in for any program.
        let mut own_folders = Vec::from_iter(std::env::split_paths(search_path).map(|folder| self.top.join(folder)));
        own_folders.retain(|folder| folder.starts_with(self.top));
        let mut waiting = VecDeque::new();
        for act in acts {
            if let Some(name) = act.program() {
                waiting.extend(own_folders.iter().map(|folder| folder.join(name)));
            }
            if act.class == Class::Read {
                continue;
            }
            for file in &act.runs {
                match file.parent() {
                    Some(directory) if file.ends_with(".git") => waiting.extend(self.run_by_git(directory, act)),
                    _ => waiting.push_back(file.clone()),
                }
            }
        }
        let mut files = BTreeSet::new();
        while files.len() <= MOST_FILES
            && let Some(file) = waiting.pop_front()
        {
            if let Some(real) = file.canonicalize().ok().filter(|real| real.is_file())
                && files.insert(real.clone())
            {
                waiting.extend(self.named_in(&real));
            }
        }
        files
    }

    /// Lists the hooks and the config that a git command in `directory` obeys, and that an agent can write.
    fn run_by_git(&self, directory: &Path, act: &Act) -> Vec<PathBuf> {
        let Ok(Some(checkout)) = Checkout::around(directory) else { return Vec::new() };
        let mut files = checkout.hook_files();
        if act.is_push() {
            let is_for_others = |name: &str| {
                ["commit", "post-", "pre-rebase", "applypatch", "lint"].iter().any(|part| name.contains(part))
            };
            let is_hook_setting = |name: &str| name.starts_with(".pre-commit-config");
            files.retain(|file| {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                !is_for_others(&name) || is_hook_setting(&name)
            });
        }
        // The sandbox guards the config of the agent's own repository, and not that of one which it has cloned.
        let guarded = self.checkout.as_ref().and_then(|own| own.common_folder().join("config").canonicalize().ok());
        files.extend(checkout.config_files().into_iter().filter(|file| file.canonicalize().ok() != guarded));
        files
    }

    /// Lists the paths that a script or a Makefile mentions, and the files that the programs in it obey.
    fn named_in(&self, file: &Path) -> Vec<PathBuf> {
        let is_data = file.extension().is_some_and(|end| ["json", "toml", "lock", "md"].iter().any(|own| end == *own));
        let is_small = file.metadata().is_ok_and(|own| own.len() <= MOST_SCRIPT_BYTES);
        let text = if is_small && !is_data { std::fs::read_to_string(file).unwrap_or_default() } else { String::new() };
        let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = BTreeSet::from_iter(
            code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c))),
        );
        let names = words
            .into_iter()
            .flat_map(|word| obeyed_by(word).map(|name| name as &str).chain([word.trim_start_matches('/')]));
        let paths =
            names.filter(|name| !name.is_empty()).flat_map(|name| [self.top.join(name), file.with_file_name(name)]);
        paths.filter(|path| path.is_file()).collect()
    }
}
