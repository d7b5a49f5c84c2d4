//! The prompt as a rendering of a conversation that outgrows the model's window.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::jobs::handle_after;
use crate::support::model::Ending;
use crate::support::pictures::png;
use crate::support::*;

const SUMMARY: &str = "Checklist:\n- [x] the first parts";

/// A project with files `part0` and so on, each of about `bytes`.
fn parts(count: usize, bytes: usize) -> Repo {
    let repo = Repo::new("project");
    for part in 0..count {
        repo.write(
            &format!("part{part}"),
            (0..bytes / 40)
                .map(|line| format!("value_{part}_{line} = compute('some more text')\n"))
                .collect::<String>(),
        );
    }
    repo
}

/// Reads `count` parts, one in each step, and says `remark` each time.
fn reader(count: usize, remark: String) -> impl Fn(&Request) -> Reply + Send + Sync {
    let read = AtomicUsize::new(0);
    move |request| {
        if request.wants_summary() {
            return say(SUMMARY);
        }
        match read.fetch_add(1, Ordering::SeqCst) {
            part if part < count => {
                think("On.").then(say(&remark)).then(call("read_file", json!({"path": format!("part{part}")})))
            }
            _ => obey(request),
        }
    }
}

fn summaries(yog: &Yog) -> usize {
    yog.model.requests().iter().filter(|request| request.wants_summary()).count()
}

#[test]
fn old_results_shrink_to_a_handle_that_lasts_and_the_operator_keeps_everything() {
    session(|| {
        let (yog, repo) = (Yog::scripted(reader(30, "Reading.".into())), parts(30, 6000));
        yog.model.stand_in_for(Server::default().with_window(40_000));
        cli(&["model", PROVIDER, "claude-sonnet-5", "--window", "40k"]).ok();
        let agent = yog.start_in(&repo, "read the parts");
        let record = yog.finish(&agent);
        let last = yog.model.last();
        assert_has(
            &record,
            json!({"window_tokens": 40_000, "window_source": "operator", "window_used_tokens": last.tokens() + 10}),
        );
        assert_contains(&cli(&["show", &agent]).ok(), "% full");
        assert_eq!((yog.model.refusals().len(), summaries(&yog), yog.list().len()), (0, 0, 1));
        assert_contains(last.last_result(), "value_29_149");

        // The prompt changed in few steps. In every other, it only grew.
        let requests = yog.model.requests();
        let changes = requests.windows(2).filter(|pair| !pair[1].entries.starts_with(&pair[0].entries)).count();
        assert!((1..=2).contains(&changes), "{changes} changes");
        assert_eq!(ops::matching(json!({"verb": "agent.window"})).len(), changes);

        let blob = handle_after(last.results()[0], "with address ");
        yog.configure("jobs:\n  keep: 1ms\n  keep_size: 1\n");
        yog.stop_server();
        std::fs::remove_dir_all(view::cache()).unwrap();
        assert_contains(yog.page(&blob, "read", json!({})).text("text"), "value_0_149");
        let transcript = yog.transcript(&agent).to_string();
        for part in 0..30 {
            assert_contains(&transcript, &format!("value_{part}_149"));
        }
        yog.await_index();
        assert_eq!(yog.ask("Manager.Search", &["value_0_149"]).column("handle"), [&agent]);

        for number in [1, 17, 31] {
            let step = yog.bus.call("Agents.Step", &[&agent], json!({"step": number}));
            assert_eq!(serde_json::from_str::<Value>(step.text("sent")).unwrap(), requests[number - 1].body);
        }
        assert_contains(yog.ask("Agents.Step", &[&agent]).text("request"), "value_0_149");
        assert_contains(&cli(&["step", &agent]).ok(), "put away to make room");
        // What litany itself reads and writes at each step stays small.
        let folder = view::workspace("home").join("agents").join(record.text("id")).join("messages");
        assert!(std::fs::read_dir(folder).unwrap().count() < 50);

        cli(&["retarget", &agent, "--role", "planner"]).ok();
        yog.message(&agent, "now plan");
        yog.finish(&agent);
        assert_eq!(yog.model.last().role(), "planner");
        assert_contains(&yog.transcript(&agent).to_string(), "value_0_149");

        yog.bus.call("Agents.Delete", &[&agent], json!({}));
        yog.bus.call("Manager.Reload", &[], json!({}));
        yog.bus.refused("NotFound", "Jobs.Page", &[&blob, "read"], json!({}));
    });
}

#[test]
fn a_commands_shrunk_result_keeps_its_last_line() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            round @ ..8 => bash(&format!("seq 1500; echo {round} tests passed")),
            _ => say("Done."),
        });
        yog.model.stand_in_for(Server::default().with_window(16_000));
        cli(&["model", PROVIDER, MODEL, "--window", "16000"]).ok();
        yog.finish(&yog.start("test"));
        assert_contains(yog.model.last().results()[0], "reads it]\n0 tests passed\n[job ");
    });
}

#[test]
fn older_steps_are_summarised_and_the_goal_the_users_messages_and_running_jobs_stay() {
    session(|| {
        let read = reader(16, "I think aloud. ".repeat(300));
        let yog = Yog::scripted(move |request| match request.prompt() {
            "count the parts" if request.round() == 0 => {
                call("bash", json!({"command": "sleep 600", "tty": true, "wait": 0}))
            }
            "count the parts" => say("Waiting."),
            _ => read(request),
        });
        let repo = parts(16, 800);
        repo.write("mock.png", png(8, 8, 200));
        yog.model.stand_in_for(Server::default().with_window(16_000));
        cli(&["model", PROVIDER, "claude-sonnet-5", "--window", "16000"]).ok();
        let agent = yog.start_in(&repo, "count the parts");
        yog.finish(&agent);
        cli(&["message", &agent, "keep to tabs", "--attach", "mock.png"]).dir(&repo).ok();
        yog.finish(&agent);

        let (last, job) = (yog.model.last(), yog.ask("Jobs.List", &[]));
        let messages = last.messages();
        let at = |text: &str| {
            messages
                .iter()
                .position(|message| message.contains(text))
                .unwrap_or_else(|| panic!("no {text:?} in {messages:?}"))
        };
        assert!(at("count the parts") < at("keep to tabs") && at("keep to tabs") < at(SUMMARY));
        assert_contains(messages[at(SUMMARY)], &format!("job {}: sleep 600", job[0].text("handle")));
        assert_contains(last.last_result(), "value_15_0");
        assert_contains(&last.system, "includes your own changes");
        assert_lacks(&last.everything(), "value_0_0");
        assert_eq!((last.images.len(), yog.model.refusals().len(), yog.list().len()), (1, 0, 1));

        // A summary is asked for at the end of the request before it, which the provider has cached.
        let requests = yog.model.requests();
        let first = requests.iter().position(|request| request.wants_summary()).unwrap();
        assert!(requests[first].entries.starts_with(&requests[first - 1].entries));
        assert_eq!(
            (&requests[first].system, requests[first].tools()),
            (&requests[first - 1].system, requests[first - 1].tools())
        );
        assert_contains(requests[first].prompt(), "Checklist");
        assert_eq!(yog.ask("Policy.Spend", &[])[0].number("calls") as usize, requests.len());

        // A fork has the summary and the image too, also once its source is gone.
        let fork = yog.bus.call("Agents.Fork", &[&agent, "go on"], json!({})).text("handle").to_owned();
        yog.finish(&fork);
        yog.stop(&agent);
        yog.bus.call("Agents.Delete", &[&agent], json!({}));
        yog.configure("jobs:\n  keep: 1ms\n");
        yog.message(&fork, "once more");
        yog.finish(&fork);
        assert_contains(&yog.model.last().messages().concat(), SUMMARY);
        assert_eq!(yog.model.last().images.len(), 1);
    });
}

#[test]
fn an_overflow_is_never_final_on_any_protocol() {
    session(|| {
        let read = AtomicUsize::new(0);
        let yog = Yog::scripted(move |request| {
            match read.fetch_add(usize::from(!request.wants_summary()), Ordering::SeqCst) % 5 {
                _ if request.wants_summary() => say(SUMMARY),
                4 => say("Done."),
                part => call("read_file", json!({"path": format!("part{part}")})),
            }
        });
        let repo = parts(4, 24_000);
        yog.model.stand_in_for(Server::default().with_window(16_000));
        for protocol in [Protocol::Anthropic, Protocol::OpenAi, Protocol::Responses, Protocol::Gemini] {
            yog.use_protocol(protocol);
            let refused = yog.model.refusals().len();
            let agent = yog.finish(&yog.start_in(&repo, "read the parts"));
            assert_has(&agent, json!({"window_source": "refusal", "last_said": "Done."}));
            assert!((12_000..=16_000).contains(&agent.number("window_tokens")), "{agent}");
            assert!((1..=2).contains(&(yog.model.refusals().len() - refused)), "{:?}", yog.model.refusals());
        }
    });
}

#[test]
fn a_refusal_that_names_no_size_binds_only_its_own_agent_until_the_operator_sets_a_window() {
    session(|| {
        let read = reader(2, "Reading.".into());
        let yog = Yog::scripted(move |request| match request.tokens() {
            10_000.. => http_error(400, "Your input exceeds the context window of this model"),
            _ => read(request),
        });
        yog.model.stand_in_for(Server::default().with_window(100_000));
        let agent = yog.start_in(parts(2, 16_000), "read the parts");
        assert_has(&yog.finish(&agent), json!({"window_source": "refusal"}));
        assert_has(&yog.finish(&yog.start("say hello")), json!({"window_source": "assumed"}));

        cli(&["model", PROVIDER, MODEL, "--effort", "low"]).ok();
        assert_has(&cli(&["model", PROVIDER, MODEL, "--window", "50k"]).json(), json!({"effort": "low"}));
        yog.message(&agent, "go on");
        assert_has(&yog.finish(&agent), json!({"window_tokens": 50_000}));
    });
}

#[test]
fn long_reasoning_goes_before_the_result_that_it_asked_for() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => think(&"Let me see. ".repeat(4000)).then(call("read_file", json!({"path": "part0"}))),
            _ => say("Done."),
        });
        yog.model.stand_in_for(Server::default().with_window(16_000));
        cli(&["model", PROVIDER, MODEL, "--window", "16000"]).ok();
        yog.finish(&yog.start_in(parts(1, 6000), "read it"));
        let last = yog.model.last();
        assert_contains(last.last_result(), "value_0_75");
        assert_lacks(&last.everything(), "Let me see.");
        assert_contains(&last.system, "only 16000 tokens. You see 7.8 KiB of a command's output");
    });
}

#[test]
fn a_reply_that_fills_the_window_is_asked_for_again_with_less() {
    session(|| {
        let read = reader(3, "Reading.".into());
        let yog = Yog::scripted(move |request| {
            if request.tokens() > 20_000 { say("Half").ending(Ending::FullWindow) } else { read(request) }
        });
        let agent = yog.start_in(parts(3, 24_000), "read the parts");
        assert_has(&yog.finish(&agent), json!({"last_said": "Done."}));
        assert_lacks(&yog.transcript(&agent).to_string(), "Half");
    });
}

#[test]
fn a_reply_that_a_dense_prompt_crowds_out_is_asked_for_again_with_less() {
    session(|| {
        // A table of numbers has far more tokens than its length suggests, and llama.cpp ends the reply at the window.
        let yog = Yog::scripted(|request| match request.results().first() {
            None => call("read_file", json!({"path": "part0"})),
            Some(table) if table.len() > 7000 => say("Half").cut_off().usage(15_990, 10),
            Some(_) => say("Done."),
        });
        cli(&["model", PROVIDER, MODEL, "--window", "16000"]).ok();
        let agent = yog.start_in(parts(1, 7000), "read it");
        assert_has(&yog.finish(&agent), json!({"last_said": "Done."}));
        assert_eq!(summaries(&yog), 0);
    });
}

#[test]
fn a_local_server_is_asked_for_its_window_and_a_small_one_gets_less_at_once() {
    session(|| {
        let yog = Yog::ready();
        for (maker, protocol, window) in [
            (Maker::Vllm, Protocol::OpenAi, 12_000),
            (Maker::LlamaCpp, Protocol::OpenAi, 8192),
            (Maker::Plain, Protocol::Ollama, 9000),
        ] {
            yog.model.stand_in_for(Server::of(maker).with_window(window));
            yog.use_protocol(protocol);
            let agent = yog.finish(&yog.start("run: seq 2000"));
            assert_has(&agent, json!({"window_tokens": window, "window_source": "server"}));
            assert_contains(yog.model.last().last_result(), "omitted");
        }
        assert_eq!(yog.model.refusals(), [""; 0]);

        yog.model.stand_in_for(Server::of(Maker::LlamaCpp).with_window(2048));
        yog.use_protocol(Protocol::OpenAi);
        let agent = yog.start("say hello");
        assert_has(&yog.rest(&agent), json!({"failure_cause": "window"}));
        yog.model.stand_in_for(Server::of(Maker::LlamaCpp).with_window(8192));
        cli(&["nudge", &agent]).ok();
        assert_has(&yog.finish(&agent), json!({"window_tokens": 8192}));
    });
}

#[test]
fn one_message_or_one_step_that_is_larger_than_the_window_is_clipped_around_a_handle() {
    session(|| {
        let yog = Yog::scripted(|request| match request.prompt() {
            _ if request.wants_summary() => say(SUMMARY),
            "read all" if request.round() == 0 => (0..8)
                .map(|part| call("read_file", json!({"path": format!("part{part}")})))
                .reduce(Reply::then)
                .unwrap(),
            _ => say("Done."),
        });
        yog.model.stand_in_for(Server::default().with_window(16_000));
        cli(&["model", PROVIDER, MODEL, "--window", "16000"]).ok();
        let agent =
            yog.start_in(parts(8, 7000), &format!("Fix this log:\n{}the end", "an error line\n".repeat(20_000)));
        yog.finish(&agent);
        let first = yog.model.last();
        assert!(first.prompt().starts_with("Fix this log:") && first.prompt().ends_with("the end"));
        let whole = yog.page(&handle_after(first.prompt(), "with address "), "stat", json!({}));
        assert!(whole.number("lines") > 20_000);

        yog.message(&agent, "read all");
        yog.finish(&agent);
        let last = yog.model.last();
        assert_eq!(last.results().iter().filter(|result| result.contains("has it all")).count(), 8);
        assert_eq!(yog.model.refusals(), [""; 0]);
    });
}

#[test]
fn a_conversation_far_past_a_new_models_window_is_summarised_in_pieces_even_if_the_model_will_not() {
    session(|| {
        let read = reader(12, "I think aloud. ".repeat(600));
        let yog = Yog::scripted(move |request| {
            if request.wants_summary() && request.model == "stubborn" { bash("touch never") } else { read(request) }
        });
        let repo = parts(12, 400);
        let agent = yog.start_in(&repo, "read the parts");
        yog.finish(&agent);
        yog.model.stand_in_for(Server::default().with_window(12_000));
        for (model, summary) in [("small", SUMMARY), ("stubborn", "- read_file")] {
            yog.finish(yog.bus.call("Agents.Fork", &[&agent, "go on"], json!({"model": model})).text("handle"));
            assert_contains(&yog.model.last().messages().concat(), summary);
        }
        assert!(summaries(&yog) > 3 && !repo.has("never"));
    });
}

#[test]
fn no_summary_is_asked_for_when_only_the_users_messages_would_go() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => think("On.").then(call("read_file", json!({"path": "part0"}))),
            _ => say("Done."),
        });
        yog.model.stand_in_for(Server::default().with_window(16_000));
        cli(&["model", PROVIDER, MODEL, "--window", "16000"]).ok();
        let agent = yog.start_in(parts(1, 7000), &format!("Fix this log:\n{}", "an error line\n".repeat(1800)));
        assert_has(&yog.finish(&agent), json!({"last_said": "Done."}));
        assert_contains(ops::matching(json!({"verb": "agent.window"})).last().unwrap().text("summary"), "clipped");
        assert_contains(yog.model.last().last_result(), "value_0_100");
        assert_eq!((summaries(&yog), yog.model.refusals().len()), (0, 0));
    });
}

#[test]
fn compact_summarises_a_resting_agent_now_and_a_working_one_before_its_next_call() {
    session(|| {
        let (read, (gate, held)) = (reader(6, "Reading.".into()), Gate::pair());
        let yog = Yog::scripted(move |request| match request.prompt() {
            prompt if prompt.contains("bad luck") => http_error(401, "no such key"),
            "work" if request.round() == 0 => after(&held).then(bash("true")),
            _ => read(request),
        });
        yog.model.stand_in_for(Server::default().with_window(100_000));
        let agent = yog.start_in(parts(6, 6000), "read the parts");
        let (before, transcript) = (yog.finish(&agent), yog.transcript(&agent));
        assert_contains(&cli(&["compact", &agent, "bad luck"]).exits(1).stderr, "refused the key");

        assert_contains(&cli(&["compact", &agent, "the names of the values"]).ok(), "steps summarised");
        assert_contains(yog.model.last().prompt(), "the names of the values");
        let after = yog.finish(&agent);
        assert_has(&after, json!({"compacting": null, "attention": ["done"]}));
        assert!(after.number("window_used_tokens") < before.number("window_used_tokens") / 2);
        assert_eq!(yog.transcript(&agent), transcript);

        // The role `compactor` names the model for summaries.
        cli(&["model", PROVIDER, "cheap", "--role", "compactor"]).ok();
        yog.message(&agent, "work");
        gate.await_arrivals(1);
        assert_contains(&yog.model.last().messages().concat(), SUMMARY);
        assert_contains(&cli(&["compact", &agent]).ok(), "before its next model call");
        gate.open();
        yog.finish(&agent);
        let models = Vec::from_iter(yog.model.requests().iter().rev().take(2).map(|request| request.model.clone()));
        assert_eq!(models, [MODEL, "cheap"]);
    });
}

#[test]
fn a_long_child_still_reports_to_its_parent_once() {
    session(|| {
        let yog = Yog::scripted(|request| match request.goal() {
            "look" if request.round() < 26 => call("resolve", json!({"handle": format!("ZZZZ{:02}", request.round())})),
            "look" => say("All looked at."),
            _ => obey(request),
        });
        let parent = yog.start("delegate: look");
        yog.finish(&parent);
        assert_eq!(yog.transcript(&parent).to_string().matches("All looked at.").count(), 1);
        assert_eq!(yog.transcript(&yog.await_child(&parent)).items().len(), 2 + 2 * 26);
    });
}
