//! The work that a fixture is made of, and the interface as that work meets it. Both may only grow.

use std::collections::BTreeSet;

use crate::support::interface::{methods, served};
use crate::support::*;

/// Keys that depend on the moment or on the kernel.
pub const PASSING: [&str; 12] = [
    "today_usd",
    "version",
    "cpu_usec",
    "memory_peak",
    "pids_peak",
    "cpu_pressure_usec",
    "memory_pressure_usec",
    "io_pressure_usec",
    "indexing",
    "incomplete",
    "unit",
    "source",
];

/// A method with its arguments and options, and what it returned.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Exchange {
    pub method: String,
    pub args: Vec<String>,
    pub options: Value,
    pub result: Value,
}

#[derive(Default)]
pub struct Sample {
    actions: Vec<Exchange>,
    pub queries: Vec<Exchange>,
}

fn exchange(yog: &Yog, method: &str, args: &[&str], options: Value) -> Exchange {
    let result = yog.bus.call(method, args, options.clone());
    Exchange { method: method.into(), args: args.iter().map(ToString::to_string).collect(), options, result }
}

impl Sample {
    /// It leaves the agents `finished` and `held` in `~/shop`, and nothing running.
    pub fn make(yog: &Yog) -> Self {
        // Or a later yog would rightly remove the job and its blob.
        yog.configure("jobs:\n  keep: 36500d\n");
        let (mut sample, repo) = (Self::default(), Repo::new("shop"));
        let mut act = |method: &str, args: &[&str], options: Value| {
            sample.actions.push(exchange(yog, method, args, options));
            sample.actions.last().unwrap().result.clone()
        };
        // Without one, the session's own would be stored, with the paths of this machine.
        let (environment, directory) = (json!({"PATH": "/usr/bin:/bin"}), repo.dir());
        let start =
            |name: &str| json!({"name": name, "directory": directory, "environment": environment, "budget_usd": 5});

        act("Policy.SetPrice", &[PROVIDER, MODEL], json!({"input": 3, "output": 15}));
        act("Policy.SetCeiling", &[], json!({"usd": 20}));
        act("Policy.Allow", &["/var/tmp"], json!({"directory": directory}));
        yog.start_with("run: echo hello > greeting", start("finished"));
        let agent = yog.finish("finished").text("handle").to_owned();
        act("Agents.Flag", &["finished"], json!({"reason": "check the wording"}));
        yog.start_with("run: git reset --hard", start("held"));
        yog.await_held("held");
        yog.answer("held", "refuse", "project");
        yog.finish("held");
        yog.message("held", "run: git push");
        yog.await_held("held");
        let job = act("Jobs.Run", &["seq 1000"], json!({"wait": 18}));
        let note = act("Manager.Note", &[&format!("{agent} left a greeting")], json!({"request_id": "first note"}));
        let options =
            json!({"directory": directory, "environment": environment, "body": "In German.", "tags": ["text"]});
        let task = act("Tasks.Create", &["Translate the greeting"], options);
        act("Tasks.Claim", &[task.text("id")], json!({"environment": environment}));
        act("Tasks.StartFleet", &[], json!({"directory": directory, "environment": environment, "cap": 2}));
        act("Agents.Scan", &["home"], json!({}));
        yog.bus.refused("NotFound", "Agents.Stop", &["nobody"], json!({}));
        jobs::await_no_jobs();
        systemd::await_no_drivers();
        yog.await_index();

        let none = || json!({});
        let queries: &[(&str, &[&str], Value)] = &[
            ("Agents.List", &[], none()),
            ("Agents.Attention", &[], none()),
            ("Agents.Transcript", &["finished"], none()),
            ("Agents.Follow", &["finished"], none()),
            ("Agents.Steps", &["finished"], none()),
            ("Agents.Files", &["finished"], json!({"path": "goal.md"})),
            ("Agents.Diff", &["finished"], none()),
            ("Jobs.List", &[], none()),
            ("Jobs.Get", &[job.text("handle")], none()),
            ("Jobs.Page", &[job.text("blob"), "head"], json!({"lines": 2})),
            ("Policy.Rules", &[], json!({"agent": "held", "command": "git reset --hard"})),
            ("Policy.Rules", &[], none()),
            ("Policy.Verdicts", &[], none()),
            ("Policy.Spend", &[], json!({"by": "agent"})),
            ("Policy.Prices", &[], json!({"limit": 1})),
            ("Workspaces.List", &[], none()),
            ("Workspaces.Providers", &[], none()),
            ("Workspaces.Models", &[], none()),
            ("Workspaces.Roles", &[], none()),
            ("Tasks.Get", &[task.text("id")], none()),
            ("Tasks.Board", &[], none()),
            ("Tasks.Fleets", &[], none()),
            ("Manager.Status", &[], none()),
            ("Manager.Ops", &[], none()),
            ("Manager.Search", &["greeting"], json!({"agent": "finished"})),
            ("Manager.Resolve", &[&agent], none()),
            ("Manager.Resolve", &[job.text("blob")], none()),
            ("Manager.Resolve", &[note.text("handle")], none()),
        ];
        sample
            .queries
            .extend(queries.iter().map(|(method, args, options)| exchange(yog, method, args, options.clone())));
        sample
    }

    /// A line for each member, each option, and each key of a result with its type.
    pub fn interface(&self, yog: &Yog) -> BTreeSet<String> {
        let mut lines = BTreeSet::from_iter(served());
        let object = format!("{}/agent/{}", bus::PATH, yog.handle("held"));
        lines.extend(interface::members(&bus::busctl(&["introspect", "--xml-interface", bus::NAME, &object]).ok()));
        for method in methods(&yog.bus) {
            let options = method.options.iter().map(String::as_str).chain(method.is_action.then_some("request_id"));
            lines.extend(options.map(|option| format!("{} takes {option}", method.name)));
        }
        for Exchange { method, result, .. } in self.actions.iter().chain(&self.queries) {
            describe(&mut lines, &format!("{method} gives "), result);
        }
        lines
    }
}

fn describe(lines: &mut BTreeSet<String>, prefix: &str, value: &Value) {
    value.as_array().into_iter().flatten().for_each(|item| describe(lines, prefix, item));
    for (key, member) in value.as_object().into_iter().flatten().filter(|(key, _)| !PASSING.contains(&key.as_str())) {
        let kind = match member {
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "double",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "list",
            Value::Object(_) | Value::Null => "record",
        };
        lines.insert(format!("{prefix}{key}: {kind}"));
        describe(lines, &format!("{prefix}{key}."), member);
    }
}
