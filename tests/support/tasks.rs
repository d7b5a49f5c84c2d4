//! A project with a backlog, and a model that works on tasks.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::check::has;
use super::{Cmd, Fields, Reply, Repo, Request, Yog, await_some, await_true, bash, cli, obey, systemd, write_program};

/// The first line of the goal.
pub fn title(request: &Request) -> &str {
    request.goal().lines().next().unwrap_or_default()
}

/// Runs a task's body as a command. Without a body, it writes a file named after the title. Messages go to [`obey`].
pub fn work(request: &Request) -> Reply {
    match request.goal().split_once("\n\n") {
        _ if request.round() > 0 || request.prompt().trim() != request.goal().trim() => obey(request),
        Some((_, body)) => bash(body),
        None => bash(&format!("echo {0} > {0}", title(request))),
    }
}

pub struct Backlog {
    pub yog: Yog,
    pub repo: Repo,
}

impl Backlog {
    /// `~/shop`, whose agents follow [`work`].
    pub fn new() -> Self {
        Self::scripted(work)
    }

    pub fn scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { yog: Yog::scripted(script), repo: Repo::new("shop") }
    }

    /// `yog ARGS…` in the project.
    pub fn cli(&self, args: &[&str]) -> Cmd {
        cli(args).dir(&self.repo)
    }

    #[track_caller]
    pub fn call(&self, method: &str, args: &[&str], mut options: Value) -> Value {
        options["directory"] = self.repo.dir().into();
        self.yog.bus.call(method, args, options)
    }

    #[track_caller]
    pub fn refused(&self, name: &str, method: &str, args: &[&str], mut options: Value) -> String {
        options["directory"] = self.repo.dir().into();
        self.yog.bus.refused(name, method, args, options)
    }

    /// Returns the new task's id.
    #[track_caller]
    pub fn add(&self, title: &str) -> String {
        self.add_with(title, json!({}))
    }

    #[track_caller]
    pub fn add_with(&self, title: &str, options: Value) -> String {
        self.call("Tasks.Create", &[title], options).text("id").to_owned()
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> Value {
        self.call("Tasks.Get", &[id], json!({}))
    }

    #[track_caller]
    pub fn board(&self) -> Value {
        self.call("Tasks.Board", &[], json!({}))
    }

    /// Claims a task as the operator, and returns its worktree.
    #[track_caller]
    pub fn claim(&self, id: &str) -> Repo {
        Repo { path: PathBuf::from(self.call("Tasks.Claim", &[id], json!({})).text("worktree")) }
    }

    #[track_caller]
    pub fn worktree(&self, id: &str) -> Repo {
        Repo { path: PathBuf::from(self.task(id).text("worktree")) }
    }

    /// Returns the agent's handle.
    #[track_caller]
    pub fn start(&self, id: &str) -> String {
        self.call("Agents.Start", &[""], json!({"task": id})).text("handle").to_owned()
    }

    #[track_caller]
    pub fn fleet(&self, cap: u32, auto_close: bool) {
        self.call("Tasks.StartFleet", &[], json!({"cap": cap, "auto_close": auto_close}));
    }

    /// The fleet's record, once its reason for starting nothing has these words.
    #[track_caller]
    pub fn await_idle(&self, words: &str) -> Value {
        let says = |fleet: &Value| fleet["idle"].as_str().is_some_and(|why| why.contains(words));
        await_some(&format!("the fleet to say {words:?}"), || {
            Some(self.yog.ask("Tasks.Fleets", &[])[0].clone()).filter(says)
        })
    }

    /// The handle of the task's first agent, once it has one.
    #[track_caller]
    pub fn await_agent(&self, id: &str) -> String {
        await_some(&format!("an agent on task {id}"), || Some(self.task(id)["agents"][0].as_str()?.to_owned()))
    }

    /// The fleet's record, once something holds it up.
    #[track_caller]
    pub fn await_hold(&self) -> Value {
        let fleet = || self.yog.ask("Tasks.Fleets", &[])[0].clone();
        await_some("the fleet to hold back", || Some(fleet()).filter(|fleet| fleet["why"].is_string()))
    }

    #[track_caller]
    pub fn await_task(&self, id: &str, wanted: Value) -> Value {
        await_some(&format!("task {id} to have {wanted}"), || Some(self.task(id)).filter(|task| has(task, &wanted)))
    }

    #[track_caller]
    pub fn await_closed(&self, id: &str) -> Value {
        self.await_task(id, json!({"column": "closed"}))
    }

    #[track_caller]
    pub fn await_review(&self, id: &str) -> Value {
        self.await_task(id, json!({"attention": ["review"]}))
    }

    /// The task's record, once its `why` has these words.
    #[track_caller]
    pub fn await_why(&self, id: &str, words: &str) -> Value {
        await_some(&format!("task {id} to say {words:?}"), || {
            Some(self.task(id)).filter(|task| task["why"].as_str().is_some_and(|why| why.contains(words)))
        })
    }

    /// The titles of the tasks, each time that an agent began one.
    pub fn begun(&self) -> Vec<String> {
        let is_first =
            |request: &Request| request.entries.iter().all(|entry| matches!(entry, super::model::Entry::User(_)));
        let requests = self.yog.model.requests();
        requests.iter().filter(|request| is_first(request)).map(|request| title(request).to_owned()).collect()
    }

    /// The subjects of the commits on `main` that delivered a task, oldest first.
    pub fn delivered(&self) -> Vec<String> {
        let log = self.repo.git(&["log", "--reverse", "--format=%s", "main"]);
        log.lines().filter(|subject| subject.contains(" [bl-")).map(str::to_owned).collect()
    }

    /// Makes this script the repository's pre-commit hook.
    pub fn gate(&self, script: &str) {
        write_program(self.repo.path.join(".git/hooks/pre-commit"), script);
    }

    /// Puts these lines under the project's key in `config.yaml`.
    #[track_caller]
    pub fn settings(&self, lines: &[&str]) {
        self.yog.configure(&format!("projects:\n  {}:\n    {}\n", self.repo.dir(), lines.join("\n    ")));
    }

    /// No branch, worktree, unit or uncommitted change is left of any task.
    #[track_caller]
    pub fn assert_tidy(&self) {
        await_true("every unit to go", || systemd::units("yog-*.service").is_empty());
        assert_eq!(self.repo.git(&["branch", "--format=%(refname:short)"]), "main");
        let worktrees = self.repo.git(&["worktree", "list"]);
        assert_eq!(worktrees.lines().count(), 1, "{worktrees}");
        assert_eq!(self.repo.git(&["status", "--porcelain"]), "");
    }
}

/// Runs the command that a notice gives as the way back to saved work.
#[track_caller]
pub fn restore(notice: &str, into: &Repo) {
    let command = notice.split('`').find(|part| part.starts_with("git merge"));
    let command = command.unwrap_or_else(|| panic!("no way back in: {notice}"));
    into.git(&Vec::from_iter(command.split(' ').skip(1)));
}

/// The folder that a notice names as holding what git could not.
#[track_caller]
pub fn kept_folder(notice: &str) -> PathBuf {
    let rest = notice.split("is now in ").nth(1).unwrap_or_else(|| panic!("no folder in: {notice}"));
    rest.split(": ").next().unwrap().into()
}
