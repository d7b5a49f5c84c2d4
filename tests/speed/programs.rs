//! What yog adds to a real agent program: to its start, to each command, and to its memory.
//!
//! Bare, the program has the same model, and its own shell with no question asked.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::samples::{Samples, at_most, interleaved, row};
use crate::support::programs::{CLAUDE, CODEX, Program, await_no_agent_units, path};
use crate::support::*;
use crate::usage::field;

const ROUNDS: usize = 9;
const COMMANDS: usize = 12;
const GOAL: &str = "run the commands";

/// What one turn has shown.
#[derive(Default)]
struct Turns {
    commands: Vec<Duration>,
    /// The memory of all its processes, and of those that are yog's, in MB.
    memory: Vec<(f64, f64)>,
}

pub fn run() {
    let repo = story::repository();
    // Codex has its shell as a plain tool only with an older model.
    for program in [CLAUDE, Program { model: "gpt-5.5", ..CODEX }] {
        println!("{}", program.engine);
        measure(program, &repo);
    }
}

fn measure(program: Program, repo: &Repo) {
    let memory = std::sync::Arc::new(std::sync::Mutex::new((0.0, 0.0)));
    let latest = memory.clone();
    let yog = program.install(move |request| {
        let command = format!("true {}", request.round());
        match request.tool_names() {
            tools if tools.is_empty() => say("A title"),
            _ if request.round() == COMMANDS => {
                *latest.lock().unwrap() = agents_memory();
                say("Done.")
            }
            tools if tools.contains(&"Bash".into()) => call("Bash", json!({"command": command})),
            tools if tools.contains(&"exec_command".into()) => call("exec_command", json!({"cmd": command})),
            _ => bash(&command),
        }
    });
    let until_request = |turns: &RefCell<Turns>, converse: &dyn Fn()| {
        let (earlier, began) = (yog.model.requests().len(), Instant::now());
        converse();
        let requests = yog.model.requests().split_off(earlier);
        let times = Vec::from_iter(
            requests
                .iter()
                .filter(|own| own.everything().contains(GOAL) && !own.tools().is_empty())
                .map(|own| own.arrived),
        );
        assert_eq!(times.len(), COMMANDS + 1, "{:?}", yog.model.refusals());
        turns.borrow_mut().commands.extend(times.windows(2).map(|pair| pair[1] - pair[0]));
        turns.borrow_mut().memory.push(*memory.lock().unwrap());
        times[0] - began
    };
    let (bare_turns, yogs_turns) = (RefCell::default(), RefCell::default());
    let bare = || until_request(&bare_turns, &|| converse_bare(program, &yog.model, repo));
    let through_yog = || {
        until_request(&yogs_turns, &|| {
            let options = json!({"engine": program.engine, "directory": repo.dir(), "environment": {"PATH": path()}});
            let agent = yog.start_with(GOAL, options);
            // Asking yog meanwhile would take a core from what is being timed.
            std::thread::sleep(Duration::from_secs(6));
            yog.finish(&agent);
            await_no_agent_units();
        })
    };

    let [bare, through_yog] = interleaved(ROUNDS, [&bare, &through_yog]);
    bare.print("start, bare");
    through_yog.print("start, as an agent");
    at_most("yog adds", through_yog.median() - bare.median(), "ms", 500.0);
    let turns = [bare_turns.into_inner(), yogs_turns.into_inner()];
    let [bare, through_yog] = turns.each_ref().map(|own: &Turns| Samples::of(own.commands.iter().copied()));
    bare.print("a command, bare");
    through_yog.print("a command, as an agent");
    at_most("yog adds", through_yog.median() - bare.median(), "ms", 100.0);
    let [bare, through_yog] = turns.map(|mut own| {
        own.memory.sort_by(|one, other| one.0.total_cmp(&other.0));
        own.memory[own.memory.len() / 2]
    });
    row("memory, bare", bare.0, "MB", "proportional set size of all its processes; median");
    row("memory, as an agent", through_yog.0, "MB", "");
    at_most("of which yog's processes", through_yog.1, "MB", 30.0);
}

/// Returns the proportional set size of the program's and the driver's processes, and that of yog's among them.
fn agents_memory() -> (f64, f64) {
    let (mut all, mut yogs) = (0.0, 0.0);
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let read = |file: &str| std::fs::read_to_string(process.path().join(file)).unwrap_or_default();
        let (cgroup, memory) = (read("cgroup"), read("smaps_rollup"));
        if ["/yog-agent-", "/yog-program-", "/bare-"].iter().any(|unit| cgroup.contains(unit)) && !memory.is_empty() {
            let size = field(&memory, "Pss:") / 1024.0;
            all += size;
            yogs += if read("comm").starts_with("yog") { size } else { 0.0 };
        }
    }
    (all, yogs)
}

/// Runs the program for one prompt, in a scope so that its processes can be told from the others.
fn converse_bare(program: Program, model: &Model, repo: &Repo) {
    let (state, url) = (tempfile::tempdir_in(home()).unwrap(), model.url(program.protocol));
    let unit = format!("--unit=bare-{}", fastrand::u32(..));
    let mut command = Command::new("systemd-run");
    command.args(["--user", "--quiet", "--scope", &unit]).env("PATH", path()).env("KEY", KEY);
    if program == CLAUDE {
        write(state.path().join("settings.json"), r#"{"permissions": {"allow": ["Bash"], "defaultMode": "default"}}"#);
        command.arg("claude-agent-acp").env("CLAUDE_CONFIG_DIR", state.path()).env("ANTHROPIC_MODEL", program.model);
        command
            .env("ANTHROPIC_BASE_URL", url)
            .env("ANTHROPIC_API_KEY", KEY)
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    } else {
        let provider = format!("[model_providers.own]\nname = 'own'\nbase_url = '{url}'\nenv_key = 'KEY'\n");
        write(
            state.path().join("config.toml"),
            format!("model = '{}'\nmodel_provider = 'own'\n{provider}", program.model),
        );
        command.arg("codex-acp").env("CODEX_HOME", state.path()).env("INITIAL_AGENT_MODE", "agent-full-access");
    }
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    prompt(&mut child, repo);
    child.wait().unwrap();
}

fn prompt(program: &mut Child, repo: &Repo) {
    let mut input = program.stdin.take().unwrap();
    let lines = BufReader::new(program.stdout.as_mut().unwrap()).lines();
    let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut ask = |method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).unwrap();
        let answer = messages.find(|message| message["id"] == method).unwrap();
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].clone()
    };
    ask("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
    // Claude Code would make one more call, to suggest the next prompt.
    let options = json!({"claudeCode": {"options": {"promptSuggestions": false}}});
    let session = ask("session/new", json!({"cwd": repo.dir(), "mcpServers": [], "_meta": options}));
    ask("session/prompt", json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": GOAL}]}));
}
