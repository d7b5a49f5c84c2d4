//! Short forms for the tests of the live view.

use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::systemd::{SERVER, property};
use super::{Fields, Yog, await_some, await_true, data, home};

impl Yog {
    /// Calls a method with no options.
    #[track_caller]
    pub fn ask(&self, method: &str, args: &[&str]) -> Value {
        self.bus.call(method, args, json!({}))
    }

    #[track_caller]
    pub fn handle(&self, agent: &str) -> String {
        self.get(agent).text("handle").to_owned()
    }

    /// The list, once it has this many agents.
    #[track_caller]
    pub fn await_count(&self, agents: usize) -> Vec<Value> {
        await_some(&format!("{agents} agents"), || Some(self.list()).filter(|listed| listed.len() == agents))
    }

    #[track_caller]
    pub fn await_index(&self) {
        await_true("the search index to be complete", || self.ask("Manager.Status", &[])["indexing"] == 0);
    }

    /// Reads a file of `home`'s default config, and writes it, edited, to the config `name`.
    #[track_caller]
    pub fn edit_config(&self, name: &str, path: &str, edit: impl FnOnce(&str) -> String) {
        let file = self.bus.call("Workspaces.ReadConfig", &[], json!({"path": path}));
        let edited = edit(file[0].text("text"));
        assert_ne!(edited, file[0].text("text"), "the edit of {path} changes nothing");
        self.bus.call("Workspaces.WriteConfig", &[path, &edited], json!({"config": name}));
    }
}

pub fn cache() -> PathBuf {
    home().join(".cache/yog")
}

pub fn workspace(name: &str) -> PathBuf {
    data().join("workspaces").join(name)
}

pub fn server_pid() -> i32 {
    property(SERVER, "MainPID").parse().unwrap()
}

pub fn signal_server(signal: Signal) {
    kill_process(Pid::from_raw(server_pid()).expect("the server runs"), signal).unwrap();
}

/// Leaves mail as `litany message` does, up to the point where that would launch a driver.
pub fn leave_mail(inbox: PathBuf, text: &str) {
    let number = std::fs::read_dir(&inbox).unwrap().count() + 1;
    let letter = format!("---\nfrom: user\ndeposited_at: 2026-01-01T00:00:00Z\n---\n{text}");
    super::write(inbox.join(format!("user-{number:03}.md")), letter);
    // It opens the folder to try the lock.
    std::fs::File::open(inbox).unwrap();
}
