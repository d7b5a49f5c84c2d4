//! Programs that misbehave, and processes that are killed.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::{configure, with_program};
use crate::support::model::{Ending, hang_up};
use crate::support::programs::await_no_agent_units;
use crate::support::view::workspace;
use crate::support::*;

#[test]
fn a_program_that_misbehaves_is_ended_with_the_cause_and_its_agent_can_go_on() {
    session(|| {
        let yog = with_program(obey);
        for (fault, cause) in [
            ("crash", "ended before its turn did: out of cheese (exit status: 3)"),
            ("garbage", "does not speak ACP"),
            ("flood", "wrote more than 32"),
            ("endless line", "wrote a line of more than 16"),
            ("no call", "no model call that yog could count"),
            ("silence", "has shown no sign of work for 5.0s"),
        ] {
            if fault == "silence" {
                configure(&yog, "model_calls: {silence: 5s}\n");
            }
            let agent = yog.start(&format!("fault: {fault}"));
            let record = yog.rest(&agent);
            assert_has(&record, json!({"state": "stopped"}));
            assert_contains(record.text("failure"), cause);
            assert_lacks(&cli(&["show", &agent]).ok(), "\x1b[2J");
            assert!(!record["attention"].items().is_empty(), "{record}");
            await_no_agent_units();
            if fault == "crash" {
                assert_has(&yog.transcript(&agent)[1], json!({"text": "Half a rep"}));
            }
            yog.message(&agent, "try again");
            yog.finish(&agent);
        }
    });
}

#[test]
fn a_model_call_is_tried_again_and_one_that_ends_badly_ends_no_turn() {
    session(|| {
        let calls = AtomicUsize::new(0);
        let yog = with_program(move |request| match request.prompt() {
            "busy" if calls.fetch_add(1, SeqCst) == 0 => http_error(529, "overloaded"),
            "key" => http_error(401, &format!("{KEY} is not a key")),
            "dropped" => say("Half").then(hang_up()),
            "refusal" => say("No.").ending(Ending::Refusal),
            "long" => say("Half").cut_off(),
            _ => say("Done."),
        });
        assert_has(&yog.finish(&yog.start("busy")), json!({"input_tokens": 100}));
        for goal in ["key", "dropped", "refusal", "long"] {
            let agent = yog.start(goal);
            assert_has(&yog.rest(&agent), json!({"state": "stopped"}));
            assert_lacks(&format!("{} {}", yog.get(&agent), yog.transcript(&agent)), KEY);
        }
    });
}

#[test]
fn a_long_reply_in_small_pieces_is_no_flood() {
    session(|| {
        let yog = with_program(obey);
        let agent = yog.start("fault: stutter");
        yog.rest(&agent);
        assert_eq!(yog.transcript(&agent)[1].text("text").len(), 100_000);
    });
}

#[test]
fn a_message_that_the_program_may_have_kept_is_sent_again_as_a_repeat() {
    session(|| {
        let yog = with_program(
            |request| if request.everything().contains("may repeat") { say("Done.") } else { obey(request) },
        );
        let agent = yog.start("hello");
        yog.finish(&agent);
        yog.message(&agent, "hang");
        yog.model.await_prompt("hang");
        yog.stop(&agent);
        yog.ask("Agents.Nudge", &[&agent]);
        yog.finish(&agent);
        assert_eq!(yog.model.last().prompt(), "hang");
    });
}

#[test]
fn a_killed_driver_takes_its_program_along_and_its_command_does_not_run_twice() {
    session(|| {
        let (yog, repo) = (with_program(obey), Repo::new("project"));
        let agent = yog.start_in(&repo, &format!("run: echo once >> runs; {PAUSE}"));
        repo.await_pause();
        systemd::kill(yog.get(&agent).text("unit"));
        yog.await_agent(&agent, json!({"state": "stopped", "stop_reason": "crash"}));
        await_no_agent_units();
        repo.resume();
        jobs::await_no_jobs();
        let _ = yog.bus.try_call("Agents.Nudge", &[&agent], json!({}));
        yog.finish(&agent);
        assert_eq!(repo.read("runs"), "once\n");
        assert_contains(&yog.model.last().everything(), "yog was cut off while it ran");
    });
}

#[test]
fn a_program_that_has_lost_its_session_is_told_the_conversation_so_far() {
    session(|| {
        let yog = with_program(obey);
        let agent = yog.start("run: echo zebra-$((1 + 1))");
        yog.finish(&agent);
        sh("rm programs/*/home/*.session").dir(workspace("home")).ok();
        yog.message(&agent, "and now?");
        yog.finish(&agent);
        let request = yog.model.await_prompt("and now?").everything();
        assert!(request.contains("goes on from an earlier one") && request.contains("zebra-2"), "{request}");
    });
}

/// Posts nothing to a URL, and prints the status or the error's name.
const REACH: &str = r#"
import errno, socket, sys, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])
try:
    with socket.create_connection((url.hostname, url.port)) as peer:
        peer.sendall(f"POST {url.path or '/'} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: 0\r\n\r\n".encode())
        print("HTTP", peer.makefile().readline().split()[1])
except OSError as error:
    print(errno.errorcode[error.errno])
"#;

#[test]
fn a_program_reaches_only_its_driver_and_the_driver_serves_only_its_program() {
    in_both_forms(|form| {
        let yog = with_program(|request| match request.round() {
            0 => call("own_shell", json!({"command": "sh look"})),
            _ => say("Done."),
        });
        let (repo, provider) = (Repo::new("project"), yog.model.url(Protocol::Anthropic));
        repo.write("reach.py", REACH);
        let look = [
            format!("echo provider: $(/usr/bin/python3 reach.py {provider} 2>&1)"),
            "echo driver: $(/usr/bin/python3 reach.py $MODEL_URL/v1/messages 2>&1)".to_owned(),
            format!("cat {}/keys/*; touch ~/outside", data().display()),
        ];
        repo.write("look", look.join("\n"));
        repo.commit("Add a script");
        yog.finish(&yog.start_in(&repo, "look"));
        let last = yog.model.last();
        let denial = if form == Form::Landlock { "EACCES" } else { "ECONNREFUSED" };
        assert_contains(last.last_result(), &format!("provider: {denial}"));
        assert_contains(last.last_result(), "driver: HTTP 401");
        assert_lacks(last.last_result(), KEY);
        assert!(!home().join("outside").exists());
    });
}
