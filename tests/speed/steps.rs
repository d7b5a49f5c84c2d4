//! The time from a model's reply to its next request: beside other harnesses, and as a conversation grows.

use std::cell::{OnceCell, RefCell};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::long::{await_end, converse, use_window};
use crate::samples::{Samples, at_most, interleaved, row};
use crate::support::clients::CHECKOUT;
use crate::support::programs::{CLAUDE, CODEX, path};
use crate::support::*;
use crate::usage;

const ROUNDS: usize = 7;
const COMMANDS: usize = 20;
const GOAL: &str = "run the commands";
const LONG_STEPS: usize = 1000;
/// The time of a step is the median of so many, from that one on.
const TIMED_STEPS: usize = 21;

/// What the scripted model has seen of one call.
#[derive(Clone, Copy)]
struct Seen {
    asked: Instant,
    answered: Instant,
    last_pid: f64,
}

/// The calls of the turn that is under way.
#[derive(Clone, Default)]
pub struct Turn(Arc<Mutex<Vec<Seen>>>);

/// The steps of all the turns of one harness.
#[derive(Default)]
pub struct Steps {
    times: Vec<Duration>,
    started: Vec<f64>,
}

impl Turn {
    /// Notes a call, and returns its number in the turn.
    pub fn note(&self, request: &Request) -> usize {
        let mut calls = self.0.lock().unwrap();
        calls.push(Seen { asked: request.arrived, answered: Instant::now(), last_pid: usage::last_pid() });
        calls.len()
    }

    /// Ends the turn, and adds its steps to others.
    pub fn end(&self, steps: &mut Steps) {
        for pair in std::mem::take(&mut *self.0.lock().unwrap()).windows(2) {
            steps.times.push(pair[1].asked - pair[0].answered);
            // The scripted model starts one thread for each call.
            steps.started.push(pair[1].last_pid - pair[0].last_pid - 1.0);
        }
    }
}

impl Steps {
    pub fn print(mut self, label: &str) -> (f64, f64) {
        self.started.sort_by(f64::total_cmp);
        let (times, started) = (Samples::of(self.times.into_iter()), self.started[self.started.len() / 2]);
        times.print(label);
        row("  processes and threads", started, "", "");
        (times.median(), started)
    }
}

pub fn beside_others() {
    let (turn, repo) = (Turn::default(), story::repository());
    let seen = turn.clone();
    let yog = Yog::scripted(move |request| {
        let tools = request.tool_names();
        if tools.is_empty() {
            return say("A title");
        }
        let step = seen.note(request);
        let command = format!("true {step}");
        match tools {
            _ if step > COMMANDS => say("Done."),
            tools if tools.contains(&"Bash".into()) => call("Bash", json!({"command": command})),
            tools if tools.contains(&"exec_command".into()) => call("exec_command", json!({"cmd": command})),
            _ => bash(&command),
        }
    });
    let all = [(); 5].map(|()| RefCell::new(Steps::default()));
    let timed = |at: usize, converse: &dyn Fn()| {
        converse();
        assert_eq!(turn.0.lock().unwrap().len(), COMMANDS + 1, "{:?}", yog.model.refusals());
        turn.end(&mut all[at].borrow_mut());
        Duration::ZERO
    };
    let through_yog = || {
        let agent = OnceCell::new();
        timed(0, &|| await_end(agent.get_or_init(|| yog.start_in(&repo, GOAL)).as_str()));
        timed(1, &|| {
            cli(&["message", agent.get().unwrap(), "and again"]).ok();
            await_end(agent.get().unwrap());
        })
    };
    interleaved(
        ROUNDS,
        [
            &through_yog,
            &|| timed(2, &|| claude(&yog.model, &repo)),
            &|| timed(3, &|| codex(&yog.model, &repo, "workspace-write")),
            &|| timed(4, &|| codex(&yog.model, &repo, "danger-full-access")),
        ],
    );

    let [first, later, claude, codex, unconfined] = all.map(RefCell::into_inner);
    let (claude, _) = claude.print("Claude Code");
    let (codex, _) = codex.print("Codex");
    unconfined.print("Codex, with no sandbox");
    for (steps, label) in [(first, "yog, in a first turn"), (later, "yog, in a later turn")] {
        let (time, started) = steps.print(label);
        at_most("  against the target", started, "", 35.0);
        at_most("  against Codex", time / codex, "x", 1.0);
        row("  against Claude Code", time / claude, "x", "");
    }
}

fn claude(model: &Model, repo: &Repo) {
    let state = tempfile::tempdir_in(home()).unwrap();
    let packages = format!("{CHECKOUT}/target/tools/programs/node_modules/@anthropic-ai");
    let binary = sh(&format!("ls {packages}/claude-agent-sdk-linux-*/claude | head -n 1")).ok();
    Cmd::new(binary.trim(), &["--print", GOAL, "--model", CLAUDE.model, "--permission-mode", "default"])
        .args(&["--allowedTools", "Bash"])
        .dir(repo)
        .env("PATH", path())
        .env("CLAUDE_CONFIG_DIR", state.path())
        .env("ANTHROPIC_BASE_URL", model.url(CLAUDE.protocol))
        .env("ANTHROPIC_API_KEY", KEY)
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .ok();
}

fn codex(model: &Model, repo: &Repo, sandbox: &str) {
    let (state, url) = (tempfile::tempdir_in(home()).unwrap(), model.url(CODEX.protocol));
    // Codex has its shell as a plain tool only with an older model.
    let settings = format!(
        "model = 'gpt-5.5'\nmodel_provider = 'own'\n[features]\nplugins = false\napps = false\n\
         [model_providers.own]\nname = 'own'\nbase_url = '{url}'\nenv_key = 'KEY'\n"
    );
    write(state.path().join("config.toml"), settings);
    let codex = Cmd::new("codex", &["exec", "--sandbox", sandbox, GOAL]).dir(repo).env("PATH", path());
    codex.env("CODEX_HOME", state.path()).env("KEY", KEY).ok();
    let last = model.requests().pop().unwrap().everything();
    assert_eq!(last.matches("exited with code 0").count(), COMMANDS, "its commands must have run: {last}");
}

pub fn long() {
    let turn = Turn::default();
    let seen = turn.clone();
    let yog = Yog::scripted(move |request| {
        if request.wants_summary() {
            return say("Checklist:\n- [ ] go on");
        }
        let step = seen.note(request);
        if step > LONG_STEPS + TIMED_STEPS { say("Done.") } else { bash(&format!("true {step}")) }
    });
    use_window(&yog);
    converse(&Repo::new("project"), "count");

    let mut steps = Steps::default();
    turn.end(&mut steps);
    let from = |step: usize| Samples::of(steps.times[step - 1..].iter().copied().take(TIMED_STEPS));
    for step in [10, 100, 500, LONG_STEPS] {
        from(step).print(&format!("step {step}"));
    }
    at_most("the last against the first", from(LONG_STEPS).median() / from(10).median(), "x", 1.5);
    Samples::of(steps.times.into_iter()).print("all steps");
}

/// One step with four calls that each read for a second, and one with a single such call.
pub fn side_by_side() {
    let turn = Turn::default();
    let seen = turn.clone();
    let yog = Yog::scripted(move |request| {
        let slow = |number: usize| bash(&format!("sleep 1; ls . # {number}"));
        match seen.note(request) {
            1 => (1..request.goal().parse().unwrap()).map(slow).fold(slow(0), Reply::then),
            _ => say("Done."),
        }
    });
    let repo = story::repository();
    let step = |calls: &str| {
        let mut steps = Steps::default();
        await_end(&yog.start_in(&repo, calls));
        turn.end(&mut steps);
        steps.times[0]
    };
    let [one, four] = interleaved(5, [&|| step("1"), &|| step("4")]);
    one.print("one call of a second");
    four.print("four such calls");
}
