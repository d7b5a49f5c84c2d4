//! Following an agent: every word once, from any point, whatever happens meanwhile.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const OVERLOADED: &str =
    "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\",\"message\":\"Overloaded\"}}\n\n";

/// A client that keeps nothing but its pieces, and asks for them one at a time.
#[derive(Clone)]
struct Reader<'a> {
    yog: &'a Yog,
    agent: &'a str,
    pieces: Vec<Value>,
}

impl<'a> Reader<'a> {
    fn new(yog: &'a Yog, agent: &'a str) -> Self {
        Self { yog, agent, pieces: Vec::new() }
    }

    fn catch_up(&mut self) -> Vec<String> {
        loop {
            let mut options = json!({"limit": 1});
            if let Some(last) = self.pieces.last() {
                options["after"] = last["cursor"].clone();
            }
            match self.yog.bus.call("Agents.Follow", &[self.agent], options).items() {
                [] => return shown(&self.pieces),
                pieces => self.pieces.extend_from_slice(pieces),
            }
            assert!(self.pieces.len() < 500, "the pieces never end: {:?}", &self.pieces[490..]);
        }
    }

    #[track_caller]
    fn await_text(&mut self, text: &str) {
        await_true(text, || self.catch_up().concat().contains(text));
    }

    /// A reader that stopped after any one of the pieces so far ends up with the same as this one.
    #[track_caller]
    fn assert_resumes_anywhere(&mut self) {
        let whole = self.catch_up();
        for kept in 0..self.pieces.len() {
            let mut late = Self { pieces: self.pieces[..kept].to_vec(), ..*self };
            assert_eq!(late.catch_up(), whole, "after {:?}", self.pieces[..kept].last());
        }
    }
}

/// What stays on a reader's screen: a line for each part, with pieces of text joined and discarded text gone.
fn shown(pieces: &[Value]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces {
        match (piece.text("kind"), lines.last_mut().filter(|line| line.starts_with("text: "))) {
            ("text", Some(line)) => *line += piece.text("text"),
            ("discarded", Some(_)) => drop(lines.pop()),
            (kind, _) => lines.push(format!("{kind}: {}", piece.text("text"))),
        }
    }
    lines
}

fn transcript(yog: &Yog, agent: &str) -> Vec<String> {
    shown(yog.ask("Agents.Transcript", &[agent]).items())
}

#[test]
fn text_and_tool_calls_arrive_as_they_happen_and_any_cursor_goes_on_without_gap_or_repeat() {
    session(|| {
        let gates: [Gate; 3] = Default::default();
        let held = gates.clone();
        let yog = Yog::scripted(move |request| match request.round() {
            0 => say("Один, ").then(after(&held[0])).then(say("二, 🦀")).then(after(&held[1])).then(bash(PAUSE)),
            _ => say("Almost").then(after(&held[2])).then(say(" done.")),
        });
        let (repo, output) = (Repo::new("project"), yog.bus.listen("Agents.Output"));
        let agent = yog.start_in(&repo, "count");
        let mut reader = Reader::new(&yog, &agent);
        for (gate, text) in gates.iter().zip(["Один, ", "二, 🦀"]) {
            reader.await_text(text);
            output.await_record(json!({"agent": agent, "kind": "text", "text": text}));
            gate.open();
        }
        reader.await_text("tool_call: touch paused");
        output.await_record(json!({"kind": "tool_call", "tool": "bash", "text": PAUSE}));
        repo.resume();
        reader.await_text("Almost");
        reader.assert_resumes_anywhere();
        gates[2].open();
        yog.finish(&agent);

        let whole = transcript(&yog, &agent);
        assert_eq!(reader.catch_up(), whole);
        reader.assert_resumes_anywhere();
        await_true("the last signal", || shown(&output.all().concat()).last() == whole.last());
        assert_eq!(shown(&output.all().concat()), whole);
        Reader { pieces: output.all().concat(), ..reader }.assert_resumes_anywhere();

        let rest = cli(&["follow", &agent, "--after", "2"]).ok();
        assert_contains(&rest, "Almost done.");
        assert_lacks(&rest, "Один");
        assert_lacks(&cli(&["follow", &agent, "--new"]).ok(), "Almost");
        yog.bus.refused("InvalidArgs", "Agents.Follow", &[&agent], json!({"after": "1.1:zz"}));
    });
}

#[test]
fn text_on_both_sides_of_a_tool_call_comes_once() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.round() {
            0 => say("Before.").then(bash("true")).then(say("After.")).then(after(&held)),
            _ => say("Done."),
        });
        let agent = yog.start("speak twice");
        let mut reader = Reader::new(&yog, &agent);
        reader.await_text("Before.");
        gate.await_arrivals(1);
        reader.await_text("After.");
        gate.open();
        yog.finish(&agent);
        let screen = reader.catch_up().join("\n");
        assert_eq!(["Before.", "After."].map(|text| screen.matches(text).count()), [1, 1], "{screen}");
    });
}

#[test]
fn yog_follow_loses_and_repeats_nothing_when_the_server_is_killed_in_mid_reply() {
    session(|| {
        let gates: [Gate; 2] = Default::default();
        let held = gates.clone();
        let yog = Yog::scripted(move |_| {
            say("alpha ").then(after(&held[0])).then(say("beta ")).then(after(&held[1])).then(say("gamma"))
        });
        let agent = yog.start("recite");
        let [text, json] = [&[][..], &["--json"]].map(|flags| cli(&["follow", &agent]).args(flags).spawn());
        let await_word = |word| await_true(word, || text.stdout().contains(word) && json.stdout().contains(word));
        await_word("alpha");

        // The server is frozen first, so that the next word is written while no server can announce it.
        view::signal_server(rustix::process::Signal::STOP);
        gates[0].open();
        gates[1].await_arrivals(1);
        yog.crash_server();
        await_word("beta");
        gates[1].open();

        let text = text.finish().expect_exit(0).stdout;
        assert_contains(&text, "\nalpha beta gamma\n");
        assert_eq!(text.matches("alpha").count(), 1, "{text}");
        let lines = json.finish().expect_exit(0).stdout;
        let pieces = Vec::from_iter(lines.lines().map(|line| serde_json::from_str(line).unwrap()));
        assert_eq!(shown(&pieces), ["message: recite", "text: alpha beta gamma"]);
    });
}

#[test]
fn what_a_retry_or_an_interrupt_gives_up_is_taken_back_and_stays_out_of_the_conversation() {
    session(|| {
        let (gates, attempts) = (<[Gate; 2]>::default(), AtomicUsize::new(0));
        let held = gates.clone();
        let yog = Yog::scripted(move |_| match attempts.fetch_add(1, Ordering::SeqCst) {
            0 => say("A false start").then(after(&held[0])).then(bash("touch never")).then(raw(OVERLOADED)),
            1 => say("A second").then(after(&held[1])).then(say(" try.")),
            2 => say("Never finished").then(model::hang()),
            _ => say("Stopped short."),
        });
        let agent = yog.start("try");
        let mut reader = Reader::new(&yog, &agent);
        for (gate, text) in gates.iter().zip(["A false start", "A second"]) {
            reader.await_text(text);
            gate.open();
        }
        yog.finish(&agent);
        assert_eq!(reader.catch_up(), ["message: try", "text: A second try."]);
        assert_eq!(yog.transcript(&agent).column("text"), ["try", "A second try."], "only the last attempt is kept");

        yog.message(&agent, "go on");
        reader.await_text("Never finished");
        yog.ask("Agents.Interrupt", &[&agent, "enough"]);
        yog.finish(&agent);
        assert_eq!(reader.catch_up(), transcript(&yog, &agent));
        reader.assert_resumes_anywhere();
    });
}

#[test]
fn a_summary_costs_a_follower_nothing_even_one_who_was_away() {
    session(|| {
        const ROUNDS: usize = 5;
        let (gates, calls) = (<[Gate; ROUNDS + 1]>::default(), AtomicUsize::new(0));
        let held = gates.clone();
        let yog = Yog::scripted(move |request| {
            if request.wants_summary() {
                return say("It has been counting.");
            }
            match calls.fetch_add(1, Ordering::SeqCst) {
                round @ ..ROUNDS => after(&held[round]).then(say(&format!("<{round}>"))).then(bash("true")),
                _ => after(&held[ROUNDS]).then(say("Done.")),
            }
        });
        let output = yog.bus.listen("Agents.Output");
        let agent = yog.start("count");
        let (mut present, mut away) = (Reader::new(&yog, &agent), Reader::new(&yog, &agent));
        for (round, gate) in gates.iter().enumerate() {
            gate.await_arrivals(1);
            present.catch_up();
            match round {
                1 => drop(away.catch_up()),
                3 => drop(yog.ask("Agents.Compact", &[&agent])),
                _ => {}
            }
            gate.open();
        }
        yog.finish(&agent);
        assert_lacks(&yog.model.last().everything(), "<1>");

        let signalled = || shown(&Vec::from_iter(output.all().concat().into_iter().filter(|p| p["agent"] == *agent)));
        await_true("the last signal", || signalled().concat().contains("Done."));
        for screen in [present.catch_up().concat(), away.catch_up().concat(), signalled().concat()] {
            let counts = Vec::from_iter((0..ROUNDS).map(|round| screen.matches(&format!("<{round}>")).count()));
            assert_eq!(counts, [1; ROUNDS], "{screen}");
            assert_lacks(&screen, "It has been counting.");
        }
    });
}

#[test]
fn on_a_terminal_start_follows_and_ctrl_c_only_detaches() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |_| say("Working on it").then(after(&held)).then(say(", done.")));
        let keys = r"until [ -e press ]; do sleep 0.05; done; printf '\003'";
        let terminal = sh(&format!("({keys}) | script --quiet --return --command 'exec yog start think' /dev/null"));
        let terminal = terminal.spawn();
        await_true("the text on the terminal", || terminal.stdout().contains("Working on it"));
        write(home().join("press"), "");

        let (screen, agent) = (terminal.finish().expect_exit(0).stdout, yog.list().remove(0));
        assert_contains(&screen, &format!("yog stop {}", agent.text("handle")));
        assert_has(&agent, json!({"state": "in-flight"}));
        gate.open();
        assert_has(&yog.finish(agent.text("handle")), json!({"last_said": "Working on it, done."}));
    });
}
