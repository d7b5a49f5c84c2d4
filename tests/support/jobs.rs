//! Running the operator's jobs, and reading what yog says of any job.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::{Fields, Request, Yog, await_some, await_true, obey, systemd, write_config};

/// A shell command that ends once the file is there.
pub fn until(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.05; done")
}

/// A shell command that serves its directory on the first port of its worktree, for ever.
pub const SERVE: &str = "python3 -m http.server --bind 127.0.0.1 $YOG_PORT";

/// What `seq` prints.
pub fn seq(numbers: RangeInclusive<u32>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

#[track_caller]
pub fn handle_after(text: &str, label: &str) -> String {
    let Some((_, rest)) = text.split_once(label) else { panic!("wanted a handle after {label:?} in:\n{text}") };
    rest.chars().take(6).collect()
}

/// The messages in a conversation that tell of this job's end.
pub fn results_of<'a>(request: &'a Request, job: &str) -> Vec<&'a str> {
    request.messages().into_iter().filter(|message| message.contains(&format!("Job {job} has ended"))).collect()
}

/// A job's unit goes only after its exit hook, so by then every result has been delivered.
#[track_caller]
pub fn await_no_jobs() {
    await_true("every job's unit to go", || systemd::units("yog-job-*").is_empty());
}

impl Yog {
    /// Enough for the operator's jobs.
    pub fn installed() -> Self {
        Self::without_provider(obey)
    }

    #[track_caller]
    pub fn configure(&self, yaml: &str) {
        write_config(yaml);
        self.bus.call("Manager.Reload", &[], json!({}));
    }

    /// Starts a job in the home directory, and returns its handle at once.
    #[track_caller]
    pub fn launch(&self, command: &str, mut options: Value) -> String {
        options["wait"] = 0.into();
        self.bus.call("Jobs.Run", &[command], options).text("handle").to_owned()
    }

    /// The record of a job that has run to its end.
    #[track_caller]
    pub fn run(&self, command: &str) -> Value {
        self.await_exit(&self.launch(command, json!({})))
    }

    #[track_caller]
    pub fn job(&self, job: &str) -> Value {
        self.bus.call("Jobs.Get", &[job], json!({}))
    }

    #[track_caller]
    pub fn await_exit(&self, job: &str) -> Value {
        await_some(&format!("job {job} to end"), || {
            Some(self.bus.call("Jobs.Poll", &[job], json!({"wait": 1}))).filter(|job| job["state"] == "exited")
        })
    }

    #[track_caller]
    pub fn await_output(&self, job: &str, part: &str) -> Value {
        await_some(&format!("job {job} to print {part:?}"), || {
            Some(self.job(job)).filter(|job| job.text("output").contains(part))
        })
    }

    #[track_caller]
    pub fn await_screen(&self, job: &str, part: &str) -> Value {
        await_some(&format!("the screen of job {job} to show {part:?}"), || {
            Some(self.bus.call("Jobs.Screen", &[job], json!({}))).filter(|screen| screen.text("text").contains(part))
        })
    }

    #[track_caller]
    pub fn page(&self, handle: &str, operation: &str, options: Value) -> Value {
        self.bus.call("Jobs.Page", &[handle, operation], options)
    }
}
