//! The work that a fixture is made of, and the interface as that work meets it. Both may only grow.

use std::collections::BTreeSet;

use crate::support::clients::CHECKOUT;
use crate::support::interface::{methods, served};
use crate::support::programs::{SCRIPTED, scripted_engine};
use crate::support::*;

/// Keys that depend on the moment or on the kernel.
pub const PASSING: [&str; 13] = [
    "today_usd",
    "until_usec",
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

/// A method with its arguments and options, which is called once all the work is done.
type Query = (&'static str, Vec<String>, Value);

fn query(method: &'static str, args: &[&str], options: Value) -> Query {
    (method, args.iter().map(ToString::to_string).collect(), options)
}

fn exchange(yog: &Yog, method: &str, args: &[&str], options: Value) -> Exchange {
    let result = yog.bus.call(method, args, options.clone());
    Exchange { method: method.into(), args: args.iter().map(ToString::to_string).collect(), options, result }
}

/// The jobs, the blob and the checkpoints are kept, or a later yog would rightly remove them.
const CONFIG: &str = "jobs:\n  keep: 36500d\ncheckpoints:\n  keep: 36500d\nnotify:\n  command: 'true'\n";

/// Puts the scripted program where the sample's config names it, and returns those lines of the config.
pub fn install_program() -> String {
    let (original, copy) = (format!("{CHECKOUT}/tests/clients/agent.py"), home().join("agent.py"));
    write(&copy, read(&original));
    scripted_engine().replace(&original, copy.to_str().unwrap())
}

/// Without one, the session's own would be stored, with the paths of this machine.
fn environment() -> Value {
    json!({"PATH": "/usr/bin:/bin"})
}

impl Sample {
    /// Does the work, and leaves nothing running.
    pub fn make(yog: &Yog) -> Self {
        yog.configure(&format!("{CONFIG}{}", install_program()));
        let mut sample = Self::default();
        sample.act(yog, "Policy.SetPrice", &[PROVIDER, MODEL], json!({"input": 3, "output": 15}));
        let of_kiosk = sample.work_in_kiosk(yog);
        let of_shop = sample.work_in_shop(yog);
        await_true("every unit but the server to end", || {
            systemd::units("yog-*.service").iter().all(|unit| unit == "yog-web.service")
        });
        yog.await_index();
        for (method, args, options) in of_shop.into_iter().chain(of_kiosk) {
            sample.queries.push(exchange(yog, method, &Vec::from_iter(args.iter().map(String::as_str)), options));
        }
        sample
    }

    fn act(&mut self, yog: &Yog, method: &str, args: &[&str], options: Value) -> Value {
        let exchange = exchange(yog, method, args, options);
        let result = exchange.result.clone();
        self.actions.push(exchange);
        result
    }

    /// Makes what format 2 added, in `~/kiosk`. It leaves the agents `packed`, `program`, `merged`, `undone` and `long`.
    fn work_in_kiosk(&mut self, yog: &Yog) -> Vec<Query> {
        let repo = Repo::new("kiosk");
        let mut act = |method: &str, args: &[&str], options: Value| self.act(yog, method, args, options);
        let run = |name: &str, goal: &str, mut options: Value| {
            options["name"] = name.into();
            options["directory"] = repo.dir().into();
            options["environment"] = environment();
            yog.finish(&yog.start_with(goal, options));
        };
        let say = |name: &str, text: &str| {
            yog.message(name, text);
            yog.finish(name);
        };

        act("Workspaces.SetModel", &[PROVIDER, MODEL], json!({"window": 100_000}));
        run("packed", "run: echo long ago", json!({}));
        run("program", "run: echo by a program", json!({"engine": SCRIPTED}));
        programs::await_no_agent_units();
        act("Manager.Gc", &[], json!({"remove": true}));

        run("merged", "run: echo tea > menu", json!({"worktree": true}));
        let gate = act("Agents.Merge", &["merged"], json!({"environment": environment()}));
        yog.await_exit(gate.text("handle"));

        write(home().join("sign.png"), pictures::png(8, 8, 200));
        run("undone", "run: echo 2 > price", json!({"worktree": true, "attach": [home().join("sign.png")]}));
        say("undone", "run: echo 3 > price");
        act("Agents.Undo", &["undone"], json!({}));

        run("long", "run: seq 1000 5000", json!({}));
        say("long", "run: seq 2000 6000");
        say("long", "run: seq 3000 7000");
        act("Agents.Compact", &["long"], json!({"focus": "the numbers"}));
        yog.await_agent("long", json!({"state": "quiescent", "compacting": null}));
        say("long", "go on");

        repo.write(".mcp.json", r#"{"mcpServers": {"till": {"command": "true"}}}"#);
        act("Policy.AllowMcp", &[], json!({"directory": repo.dir()}));
        act("Policy.SetMcpKey", &["TILL_TOKEN"], json!({"key": "a-token"}));
        act("Manager.OpenWeb", &[], json!({}));
        // Their results depend on the machine, so only their keys are kept.
        act("Workspaces.Engines", &[], json!({}));
        act("Manager.Meaning", &[], json!({}));

        vec![
            query("Agents.Transcript", &["packed"], json!({})),
            query("Agents.Transcript", &["program"], json!({})),
            query("Agents.Steps", &["program"], json!({})),
            query("Agents.Checkpoints", &["undone"], json!({})),
            query("Agents.Diff", &["undone"], json!({"turn": 1})),
            query("Agents.Inbox", &["undone"], json!({})),
            query("Agents.Step", &["undone"], json!({"step": 1})),
            query("Policy.McpServers", &[], json!({"directory": repo.dir()})),
            query("Policy.Spend", &[], json!({"by": "model"})),
            query("Manager.Report", &[], json!({"since_usec": 0})),
        ]
    }

    /// Makes what format 1 had, in `~/shop`. It leaves the agents `finished` and `held`, a claimed task and a fleet.
    fn work_in_shop(&mut self, yog: &Yog) -> Vec<Query> {
        let repo = Repo::new("shop");
        let mut act = |method: &str, args: &[&str], options: Value| self.act(yog, method, args, options);
        let (environment, directory) = (environment(), repo.dir());
        let start =
            |name: &str| json!({"name": name, "directory": directory, "environment": environment, "budget_usd": 5});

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

        let none = || json!({});
        let queries: &[(&'static str, &[&str], Value)] = &[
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
        queries.iter().map(|(method, args, options)| query(method, args, options.clone())).collect()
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
