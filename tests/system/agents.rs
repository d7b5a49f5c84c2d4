//! The verbs on agents, their states and their predicates.

use crate::support::model::hang;
use crate::support::*;

#[test]
fn an_agent_goes_from_in_flight_through_live_to_quiescent_and_each_change_is_signalled() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| after(&held).then(obey(request)).usage(120, 7));
        let (repo, changes) = (Repo::new("project"), yog.bus.listen("Agents.Changed"));
        let goal = format!("run: {PAUSE}");

        let started = yog.bus.call("Agents.Start", &[&goal], json!({"directory": repo.dir(), "name": "builder"}));
        let agent = started.text("handle");
        assert_eq!(agent.len(), 6);
        assert_has(&started, json!({"name": "builder", "title": goal, "workspace": "home", "parent": null}));
        assert_has(&started, json!({"directory": repo.dir(), "branch": "main", "model": MODEL, "stoppable": true}));
        assert_has(&yog.get(agent), json!({"handle": agent, "stoppable": true}));
        assert!(data().join("workspaces/home/repo.git").is_dir());

        let running = json!({"stoppable": true, "nudgeable": false, "stop_children": false, "truncated": false});
        gate.await_arrivals(1);
        assert_has(&changes.await_record(json!({"handle": agent, "state": "in-flight"})), running.clone());
        assert_has(&yog.get(agent), json!({"state": "in-flight"}));
        assert_contains(&yog.bus.refused("Refused", "Agents.Nudge", &[agent], json!({})), "running");

        gate.open();
        repo.await_pause();
        assert_has(&yog.await_agent(agent, json!({"state": "live"})), running);
        changes.await_record(json!({"handle": agent, "state": "live", "output_tokens": 7}));

        repo.resume();
        let done = yog.finish(agent);
        assert_has(&done, json!({"stoppable": false, "nudgeable": true, "attention": ["done"], "unit": null}));
        assert_has(&done, json!({"input_tokens": 240, "output_tokens": 14, "stop_reason": null, "failure": null}));
        assert!(done.number("updated_usec") > started.number("updated_usec"));
        changes.await_record(json!({"handle": agent, "state": "quiescent", "attention": ["done"]}));
        assert_contains(&yog.bus.refused("Refused", "Agents.Stop", &[agent], json!({})), "nothing to stop");

        for spelling in [&agent.to_lowercase(), done.text("id"), "builder"] {
            assert_eq!(yog.get(spelling), done, "{spelling}");
        }
        yog.bus.refused("Refused", "Agents.Start", &["again"], json!({"name": "builder"}));
    });
}

#[test]
fn a_message_wakes_an_agent_at_rest_and_waits_for_one_at_work() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "say hello");
        yog.finish(&agent);

        let pause = format!("run: {PAUSE}; echo resumed");
        assert_has(&yog.message(&agent, &pause), json!({"handle": agent, "busy": true}));
        repo.await_pause();
        let notes = ["first note", "second note", "third note"];
        for note in &notes {
            yog.message(&agent, note);
        }
        repo.resume();
        yog.finish(&agent);

        let transcript = yog.transcript(&agent);
        let of_kind =
            |kind: &str| Value::from_iter(transcript.items().iter().filter(|part| part["kind"] == kind).cloned());
        assert_eq!(of_kind("message").column("text"), [&["say hello", &pause][..], &notes].concat());
        assert_contains(of_kind("tool_result")[0].text("text"), "resumed");
        assert_eq!(yog.model.last().prompt(), "third note");
    });
}

#[test]
fn an_interrupt_ends_a_model_call_or_a_tool_call_and_delivers_its_text() {
    session(|| {
        let yog = Yog::ready();
        let changes = yog.bus.listen("Agents.Changed");
        let agent = yog.start("hang");
        yog.model.await_prompt("hang");

        yog.bus.call("Agents.Interrupt", &[&agent, "run: sleep 901"], json!({}));
        await_true("the command to run", || systemd::count_processes("sleep 901") == 1);
        yog.bus.call("Agents.Interrupt", &[&agent, "never mind"], json!({}));
        yog.finish(&agent);
        assert_eq!(yog.model.last().prompt(), "never mind");
        assert_eq!(yog.model.requests().len(), 3);

        yog.bus.call("Agents.Interrupt", &[&agent, "one more thing"], json!({}));
        yog.finish(&agent);
        assert_eq!(yog.model.last().prompt(), "one more thing");
        assert_eq!(ops::matching(json!({"verb": "agent.exit", "reason": "interrupted", "exit": 0})).len(), 2);
        assert!(changes.all().iter().all(|change| change[0]["state"] != "stopped"), "it never looked stopped");
    });
}

#[test]
fn a_failed_model_call_stops_the_agent_with_the_cause_and_a_nudge_tries_again() {
    session(|| {
        let first_call = std::sync::Once::new();
        let yog = Yog::scripted(move |_| {
            let mut reply = say("Done.");
            first_call.call_once(|| reply = http_error(400, "Your credit balance is too low"));
            reply
        });
        let agent = yog.start("say hello");
        let stopped = yog.rest(&agent);
        assert_has(&stopped, json!({"state": "stopped", "stop_reason": "provider", "attention": ["stopped"]}));
        assert_has(&stopped, json!({"stoppable": false, "nudgeable": true, "truncated": false}));
        assert_contains(stopped.text("failure"), "credit balance is too low");
        let row = ops::await_row(json!({"verb": "agent.exit", "agent": agent, "reason": "provider"}));
        assert_ne!(row["exit"], 0);
        assert_contains(row.text("stderr"), "credit balance is too low");

        yog.bus.call("Agents.Scan", &["home"], json!({}));
        assert_eq!(yog.get(&agent), stopped, "only the operator repeats a paid call");
        yog.bus.call("Agents.Nudge", &[&agent], json!({}));
        assert_has(&yog.finish(&agent), json!({"failure": null, "stop_reason": null}));
        assert_eq!(yog.model.requests().len(), 2);

        yog.bus.call("Agents.Nudge", &[&agent], json!({}));
        yog.finish(&agent);
        assert_eq!(yog.model.requests().len(), 2, "a finished turn has nothing to go on with");
    });
}

#[test]
fn a_truncated_agent_refuses_a_nudge_and_recovers_by_message() {
    session(|| {
        let yog = Yog::scripted(|request| match request.prompt() {
            "write a novel" => say("Chapter one").then(bash("touch half-made")).cut_off(),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        for protocol in [Protocol::Anthropic, Protocol::OpenAi] {
            yog.use_protocol(protocol);
            let agent = yog.start_in(&repo, "write a novel");
            let cut = yog.rest(&agent);
            assert_has(&cut, json!({"state": "stopped", "truncated": true, "stop_reason": "output_limit"}));
            assert_has(&cut, json!({"nudgeable": false, "stoppable": false, "attention": ["truncated"]}));
            assert!(!repo.has("half-made"));
            assert_contains(&yog.bus.refused("Refused", "Agents.Nudge", &[&agent], json!({})), "yog message");

            yog.message(&agent, "make it short");
            assert_has(&yog.finish(&agent), json!({"truncated": false, "nudgeable": true}));
        }
    });
}

#[test]
fn scan_delivers_mail_that_another_program_left() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        let inbox = data().join("workspaces/home/inbox").join(yog.finish(&agent).text("id"));
        assert_has(&yog.bus.call("Agents.Scan", &["home"], json!({})), json!({"woken": [], "reported": []}));

        write(inbox.join("user-001.md"), "---\nfrom: user\ndeposited_at: 2026-01-01T00:00:00Z\n---\nleft by hand");
        assert_has(&yog.bus.call("Agents.Scan", &["home"], json!({})), json!({"woken": [agent]}));
        yog.finish(&agent);
        assert_eq!(yog.model.last().prompt(), "left by hand");
    });
}

#[test]
fn list_pages_and_filters() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let (done, failed, running) = (yog.start_in(&repo, "say hello"), yog.start("fail"), yog.start("hang"));
        yog.finish(&done);
        yog.rest(&failed);
        let list = |options: Value| yog.bus.call("Agents.List", &[], options);

        assert_eq!(list(json!({})).column("handle"), [&running, &failed, &done]);
        assert_eq!(list(json!({"limit": 2})).column("handle"), [&running, &failed]);
        assert_eq!(list(json!({"limit": 2, "after": failed})).column("handle"), [&done]);
        assert_eq!(list(json!({"after": done})), json!([]));
        assert_eq!(list(json!({"state": "stopped"})).column("handle"), [&failed]);
        assert_eq!(list(json!({"directory": repo.dir()})), json!([yog.get(&done)]));
        assert_eq!(cli(&["list", "-C", "."]).dir(&repo).json().column("handle"), [&done]);
    });
}

#[test]
fn a_transcript_says_what_it_left_out_and_how_to_get_it() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => say("Counting.").then(bash("seq 200")),
            _ => say("Done."),
        });
        let agent = yog.start("count");
        yog.finish(&agent);
        let transcript = |options: Value| yog.bus.call("Agents.Transcript", &[&agent], options);

        let parts = transcript(json!({}));
        assert_eq!(parts.column("kind"), ["message", "text", "tool_call", "tool_result", "text"]);
        assert_has(&parts[0], json!({"from": "user", "text": "count"}));
        assert_has(&parts[2], json!({"tool": "bash", "text": "seq 200"}));
        assert!(parts[3].number("omitted_bytes") > 0);

        let expanded = &transcript(json!({"expand": [parts[3]["part"]]}))[3];
        assert_has(expanded, json!({"omitted_bytes": null}));
        assert_contains(expanded.text("text"), "199\n200");
        assert_eq!(transcript(json!({"after": parts[1]["part"], "limit": 2})).items(), &parts.items()[2..4]);
        assert_contains(&cli(&["transcript", &agent]).ok(), parts[3].text("part"));
    });
}

#[test]
fn a_workspace_that_litany_made_is_picked_up_and_a_shared_name_is_ambiguous() {
    session(|| {
        let yog = Yog::scripted(|request| if request.role() == "worker" { obey(request) } else { hang() });
        let other = data().join("workspaces/side-project");
        let other = other.to_str().unwrap();
        cli(&["litany", "new", other]).ok();
        let id = cli(&["litany", "prompt", other, "say hello", "--name", "twin"]).ok();

        let found = await_some("the agent to be listed", || yog.list().pop());
        assert_has(&found, json!({"id": id.trim(), "name": "twin", "workspace": "side-project"}));
        yog.message("twin", "run: echo from a unit");
        yog.finish("twin");
        assert_contains(yog.model.last().last_result(), "from a unit");

        let second = yog.start_with("say hello", json!({"name": "twin"}));
        let refusal = yog.bus.refused("Ambiguous", "Agents.Get", &["twin"], json!({}));
        assert_contains(&refusal, &second);
        assert_contains(&refusal, found.text("handle"));
    });
}

#[test]
fn thinking_is_kept_apart_from_what_the_model_says() {
    session(|| {
        let yog = Yog::scripted(|_| model::think("Let me see.").then(say("Hello.")));
        for protocol in [Protocol::Anthropic, Protocol::OpenAi] {
            yog.use_protocol(protocol);
            let agent = yog.start("say hello");
            assert_has(&yog.finish(&agent), json!({"last_said": "Hello."}));
            assert_eq!(yog.transcript(&agent).column("kind"), ["message", "thinking", "text"], "{protocol:?}");
        }
    });
}

#[test]
fn an_agent_with_damaged_files_is_listed_as_such_and_harms_no_other() {
    session(|| {
        let yog = Yog::ready();
        let [damaged, sound] = [(); 2].map(|()| yog.finish(&yog.start("say hello")));
        yog.stop_server();
        write(data().join("workspaces/home/repo.git/refs/heads/agents").join(damaged.text("id")), "\0\0\0\0");

        assert_has(&yog.get(damaged.text("handle")), json!({"state": "stopped", "damaged": true}));
        assert_eq!(yog.get(sound.text("handle")), sound);
        assert_contains(&cli(&["list"]).ok(), "damaged");
        yog.finish(&yog.start("say hello"));
    });
}
