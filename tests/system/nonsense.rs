//! Every method that the service describes, called with what no careful client would send.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use zbus::{ObjectPath, Variant};

use crate::support::bus::{NAME, Refusal};
use crate::support::interface::{Method, methods};
use crate::support::view::server_pid;
use crate::support::*;

type Options<'a> = HashMap<&'a str, Variant<'a>>;

const ODD: &str = "\u{feff}é\u{301}İß\u{202e}語🦀\u{10ffff}\u{fffc}\x1b[2J%s$$";
/// These undo what the others need, so they come last, in this order.
const LAST: [&str; 7] = ["Unclaim", "Retire", "Deliver", "Close", "Kill", "Delete", "RemoveProvider"];
const REFUSALS: [&str; 7] =
    ["NotFound", "Ambiguous", "InvalidArgs", "NotEnabled", "Refused", "LimitExceeded", "Failed"];

/// None has a colon, so none is a URL or a remote. The long one is more than an argument of a process may be.
fn texts() -> Vec<String> {
    let short = [ODD, "", " \r\n\t", "--help", "../..", "/dev/null", "18446744073709551615", "4294967295.4294967295"];
    ["é".repeat(70_000)].into_iter().chain(short.map(String::from)).collect()
}

/// The most extreme of each type comes first.
fn values(texts: &[String]) -> Vec<Variant<'_>> {
    let numbers = [u64::MAX.into(), i64::MIN.into(), u32::MAX.into(), 0u8.into(), 1e-320.into(), f64::MAX.into()];
    let strings = texts.iter().map(|text| text.as_str().into());
    let collections = [
        vec![ODD, "", "-"].into(),
        vec![texts[0].as_str()].into(),
        HashMap::from([(ODD, ODD), ("PATH", "")]).into(),
        HashMap::from([(7, Variant::from(true))]).into(),
    ];
    let misfits = [f64::NAN.into(), ObjectPath::try_from("/").unwrap().into(), (1, "x").into(), vec![0xffu8].into()];
    numbers.into_iter().chain(strings).chain(collections).chain(misfits).chain([true.into()]).collect()
}

/// Real things for the methods to work on.
struct Scene {
    yog: Yog,
    repo: Repo,
    agent: String,
    ended: String,
    terminal: String,
    task: String,
    server: i32,
}

impl Scene {
    fn set() -> Self {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "say hello");
        let terminal = yog.launch("while echo tick; do sleep 0.3; done", json!({"tty": true}));
        let ended = yog.run("seq 1000").text("handle").to_owned();
        let task = yog.bus.call("Tasks.Create", &["A task"], json!({"directory": repo.dir()})).text("id").to_owned();
        yog.finish(&agent);
        Self { yog, repo, agent, ended, terminal, task, server: server_pid() }
    }

    fn argument(&self, method: &Method, name: &str) -> &str {
        match (method.name.as_str(), name) {
            (_, "agent" | "proposal") => &self.agent,
            ("Jobs.Poll", _) | (_, "handle") => &self.ended,
            (_, "job") => &self.terminal,
            (_, "task") => &self.task,
            (_, "workspace") => "home",
            (_, "provider") => PROVIDER,
            (_, "model") => MODEL,
            (_, "verdict") => "pass",
            (_, "decision") => "reject",
            (_, "operation") => "read",
            (_, "kind") => "op",
            (_, "remote") => "off",
            (_, "path") => "README",
            (_, "name") => "spare",
            _ => "true",
        }
    }

    /// Those without which a method looks no further.
    fn needed_options<'a>(&'a self, method: &Method, url: &'a str) -> Options<'a> {
        let all = [("directory", self.repo.dir().into()), ("url", url.into())];
        let ones = ["cap", "count", "input", "output"].map(|name| (name, 1.into()));
        all.into_iter().chain(ones).filter(|(name, _)| method.options.iter().any(|own| own == name)).collect()
    }

    /// The size of the result. A refusal must be short, and one of yog's own.
    fn call(&self, method: &str, args: &[&str], options: &Options<'_>) -> Result<usize, Refusal> {
        let (interface, member) = method.split_once('.').unwrap();
        let (bus, interface) = (&self.yog.bus, format!("{NAME}.{interface}"));
        let reply = match *args {
            [] => bus.exchange(&interface, member, &(options,)),
            [a] => bus.exchange(&interface, member, &(a, options)),
            [a, b] => bus.exchange(&interface, member, &(a, b, options)),
            _ => panic!("{method} takes {} strings", args.len()),
        };
        let reply = reply.map(|reply| reply.body().len());
        let is_fit = match &reply {
            Ok(bytes) => *bytes < 17 << 20,
            Err(Refusal { name, message }) => {
                REFUSALS.contains(&name.as_str())
                    && (1..=4096).contains(&message.len())
                    && !message.contains("taking over")
            }
        };
        let brief = |text: String| format!("{text:.300}");
        assert!(
            is_fit,
            "{method}({}, {}) gave {}",
            brief(format!("{args:?}")),
            brief(format!("{options:?}")),
            brief(format!("{reply:?}"))
        );
        reply
    }

    /// The server is the same and small, and its own clients can still read all that it holds.
    fn assert_unharmed(&self) {
        assert_eq!(server_pid(), self.server);
        let status = read(format!("/proc/{}/status", self.server));
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
        assert!(peak.trim().parse::<u32>().unwrap() < 200 << 10, "the server's memory peaked at {peak} KiB");
        for command in ["list", "attention", "board", "job list", "fleet list", "status", "spend", "price", "rules"] {
            cli(&Vec::from_iter(command.split(' '))).dir(&self.repo).ok();
        }
        assert!(read(ops::file()).lines().all(|row| row.len() < 4096));
    }
}

/// An action that goes ahead takes far longer than a refusal. So each argument and option is tried only until an action
/// accepts it, and a type that an option has refused is not tried on it again. `YOG_TEST_ROUNDS` has everything tried.
fn try_every_method(wanted: impl Fn(&str) -> bool) {
    let (scene, texts) = (Scene::set(), texts());
    let (values, huge, url) = (values(&texts), "x".repeat(5 << 20), scene.yog.model.url(Protocol::OpenAi));
    let mut methods = methods(&scene.yog.bus);
    methods.retain(|method| wanted(method.name.split('.').next().unwrap()));
    methods.sort_by_key(|method| LAST.iter().position(|last| method.name.ends_with(&format!(".{last}"))));
    let (is_short, mut accepted) = (std::env::var_os("YOG_TEST_ROUNDS").is_none(), 0);
    let mut refused_types = HashSet::new();
    for method in &methods {
        let began = Instant::now();
        let real = Vec::from_iter(method.arguments.iter().map(|name| scene.argument(method, name)));
        let needed = || scene.needed_options(method, &url);
        let mut call = |args: &[&str], options| scene.call(&method.name, args, &options).inspect(|_| accepted += 1);
        for at in 0..real.len() {
            for text in [&huge].into_iter().chain(&texts) {
                let args = [&real[..at], &[text.as_str()], &real[at + 1..]].concat();
                if call(&args, needed()).is_ok() && method.is_action && is_short {
                    break;
                }
            }
        }
        for (name, value) in method.options.iter().zip(values.iter().cycle()) {
            let with = |value: &Variant<'_>| (name.as_str(), value.try_to_owned().unwrap().into());
            let _ = call(&vec![ODD; real.len()], [with(value)].into());
            for value in &values {
                let kind = (name, value.value_signature().to_string());
                if is_short && refused_types.contains(&kind) {
                    continue;
                }
                match call(&real, needed().into_iter().chain([with(value)]).collect()) {
                    Ok(_) if method.is_action && is_short => break,
                    Err(refusal) if refusal.message.contains("invalid type") => drop(refused_types.insert(kind)),
                    _ => {}
                }
            }
        }
        assert!(call(&real, [(texts[0].as_str(), true.into())].into()).is_err());
        let _ = call(&real, [("request_id", ODD.into())].into());
        eprintln!("{} took {:.1?}", method.name, began.elapsed());
    }
    assert!(accepted > methods.len(), "only {accepted} calls got past the checks of {} methods", methods.len());
    scene.assert_unharmed();
}

#[test]
fn no_arguments_to_a_method_on_agents_harm_the_server() {
    session(|| try_every_method(|interface| interface == "Agents"));
}

#[test]
fn no_arguments_to_a_method_on_tasks_harm_the_server() {
    session(|| try_every_method(|interface| interface == "Tasks"));
}

#[test]
fn no_arguments_to_any_other_method_harm_the_server() {
    session(|| try_every_method(|interface| !["Agents", "Tasks"].contains(&interface)));
}

#[test]
fn wrong_signatures_floods_and_endless_parses_cost_the_server_nothing() {
    session(|| {
        let scene = Scene::set();
        let bus = &scene.yog.bus;
        for method in methods(bus) {
            let (interface, member) = method.name.split_once('.').unwrap();
            let interface = format!("{NAME}.{interface}");
            let replies = [
                bus.exchange(&interface, member, &()),
                bus.exchange(&interface, member, &(7u8, vec![ODD])),
                bus.exchange(&interface, member, &("x", HashMap::from([("limit", "1")]))),
            ];
            for refusal in replies.map(|reply| reply.map(drop).expect_err(&method.name)) {
                assert!(refusal.name.starts_with("org.freedesktop.") && refusal.message.len() < 4096, "{refusal:?}");
            }
        }

        let floods = [Variant::from(vec![0u8; 8 << 20]), vec![""; 20_000].into(), "x".repeat(9 << 20).into()];
        for (flood, method) in floods.into_iter().zip(["Agents.Get", "Agents.Start", "Jobs.Run"]) {
            let refusal = scene.call(method, &["true"], &[("environment", flood)].into()).unwrap_err();
            assert_eq!(refusal.name, "LimitExceeded", "{refusal:?}");
        }
        assert_eq!(ops::matching(json!({"error": "LimitExceeded"})).len(), 2, "a row for each action");

        // The first overflows the parser's stack, and the second has it backtrack until its time is up.
        std::thread::scope(|threads| {
            for line in ["if ".repeat(340_000), "( ".repeat(40)] {
                threads.spawn(move || {
                    assert_has(
                        &bus.call("Policy.Rules", &[], json!({"command": line}))[0],
                        json!({"class": "unknown"}),
                    );
                });
            }
        });
        assert_lacks(&sh("cat /proc/[0-9]*/task/*/comm").run().stdout, "parser");

        let budget = bus::busctl_call("Policy.SetBudget", &["sa{sv}", &scene.agent, "1", "tokens", "t"]);
        budget.args(&[&u64::MAX.to_string()]).ok();
        assert_eq!(scene.yog.get(&scene.agent).number("budget_tokens"), i64::MAX);
        scene.assert_unharmed();
    });
}
