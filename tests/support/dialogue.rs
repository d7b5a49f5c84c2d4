//! An agent whose scripted model is the test itself, one reply at a time.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::jobs::handle_after;
use super::model::Entry;
use super::{Fields, Reply, Repo, Request, Yog, await_some, await_true, bash, call, obey, say};

const GOAL: &str = "do as the test says";

pub struct Dialogue {
    pub yog: Yog,
    pub repo: Repo,
    pub agent: String,
    /// The model call that waits for its reply.
    open: Arc<Mutex<Option<Sender<Reply>>>>,
}

impl Dialogue {
    pub fn begin() -> Self {
        Self::begin_with("project", json!({}))
    }

    /// In a new repository of this name, with these options of Start. Any other agent's model follows [`obey`].
    pub fn begin_with(project: &str, mut options: Value) -> Self {
        let open = Arc::new(Mutex::new(None));
        let shared = open.clone();
        let yog = Yog::scripted(move |request| {
            if request.goal() != GOAL {
                return obey(request);
            }
            let (sender, receiver) = channel();
            *shared.lock().unwrap() = Some(sender);
            receiver.recv().unwrap_or_else(|_| super::model::hang())
        });
        let repo = Repo::new(project);
        options["directory"] = repo.dir().into();
        Self { agent: yog.start_with(GOAL, options), yog, repo, open }
    }

    /// The directory that the agent works in, which may be a worktree of `repo`.
    pub fn place(&self) -> Repo {
        Repo { path: self.yog.get(&self.agent).text("directory").into() }
    }

    /// The model call that is open, once there is one.
    #[track_caller]
    pub fn request(&self) -> Arc<Request> {
        await_true("the agent to call the model", || self.is_called());
        self.yog.model.requests_for(GOAL).pop().unwrap()
    }

    pub fn is_called(&self) -> bool {
        self.open.lock().unwrap().is_some()
    }

    pub fn model_calls(&self) -> usize {
        self.yog.model.requests_for(GOAL).len()
    }

    #[track_caller]
    pub fn reply(&self, reply: Reply) {
        await_some("the agent to call the model", || self.open.lock().unwrap().take()).send(reply).unwrap();
    }

    /// The latest tool result, once the model is called again. Mail may have come in after it.
    #[track_caller]
    pub fn result(&self) -> String {
        let text = |entry: &Entry| if let Entry::ToolResult(text) = entry { Some(text.clone()) } else { None };
        self.request().entries.iter().rev().find_map(text).expect("the request has a tool result")
    }

    #[track_caller]
    pub fn call(&self, tool: &str, input: Value) -> String {
        self.reply(call(tool, input));
        self.result()
    }

    /// The result of a command, however long it takes.
    #[track_caller]
    pub fn bash(&self, command: &str) -> String {
        self.reply(bash(command));
        self.result()
    }

    /// Starts a command without waiting for it, and returns its job.
    #[track_caller]
    pub fn detach(&self, command: &str) -> String {
        handle_after(&self.call("bash", json!({"command": command, "wait": 0})), "still running as job ")
    }

    #[track_caller]
    pub fn end_turn(&self) {
        self.reply(say("Done."));
    }

    /// Ends the turn, and returns the agent's record once it and its jobs are at rest.
    #[track_caller]
    pub fn finish(&self) -> Value {
        self.end_turn();
        self.yog.finish(&self.agent)
    }
}
