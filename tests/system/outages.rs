//! Failures that pass, waits that a provider asks for, and failures that do not pass.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::model::{hang_up, http_answer};
use crate::support::*;

/// A model that gives these replies to the first calls, and then obeys.
fn at_first(replies: Vec<Reply>) -> Yog {
    let calls = AtomicUsize::new(0);
    Yog::scripted(move |request| {
        replies.get(calls.fetch_add(1, Ordering::SeqCst)).cloned().unwrap_or_else(|| obey(request))
    })
}

fn limited(header: &str) -> Reply {
    http_answer(429, &[header], json!({"error": {"type": "rate_limit_error", "message": "Slow down"}}))
}

#[track_caller]
fn await_parked(yog: &Yog, agent: &str) -> Value {
    let parked = yog.await_agent(agent, json!({"state": "quiescent", "busy": true}));
    assert_has(&parked["retry"], json!({"parked": true}));
    parked
}

fn timers() -> Vec<String> {
    systemd::units("yog-wake-*.timer")
}

#[test]
fn a_passing_failure_is_tried_again_and_the_record_says_so_meanwhile() {
    session(|| {
        let gate = Gate::default();
        let yog = at_first(vec![
            http_error(529, "Overloaded"),
            say("Half a").then(hang_up()),
            after(&gate).then(say("Done.")),
        ]);
        let agent = yog.start("say hello");
        gate.await_arrivals(1);
        let waiting = yog.get(&agent);
        assert_has(&waiting, json!({"state": "in-flight", "attention": []}));
        assert_has(&waiting["retry"], json!({"attempts": 2, "parked": false}));
        assert_contains(&cli(&["show", &agent]).ok(), "trying again after 2 failed attempts");
        assert_contains(ops::await_row(json!({"verb": "agent.retry"})).text("summary"), "for up to 30m00s");

        gate.open();
        assert_has(&yog.finish(&agent), json!({"retry": null, "last_said": "Done."}));
        assert_eq!(yog.transcript(&agent).column("text"), ["say hello", "Done."]);
        assert_eq!(yog.ask("Agents.Steps", &[&agent])[0]["errors"].items().len(), 2);
    });
}

#[test]
fn a_delay_is_kept_whether_it_comes_in_a_header_or_in_the_body() {
    session(|| {
        let details = json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3s"}]);
        let quota = json!({"error": {"code": 429, "message": "You exceeded your current quota", "details": details}});
        let yog = at_first(vec![limited("retry-after-ms: 1500"), http_answer(429, &[], quota)]);
        yog.use_protocol(Protocol::Gemini);
        yog.finish(&yog.start("say hello"));
        let times: Vec<_> = yog.model.requests().iter().map(|request| request.arrived).collect();
        assert!(times[1] - times[0] >= Duration::from_millis(1500) && times[2] - times[1] >= Duration::from_secs(3));
    });
}

#[test]
fn a_long_wait_parks_the_agent_and_a_timer_wakes_it_with_the_server_down() {
    session(|| {
        write_config("model_calls:\n  park_after: 1s\n");
        let yog = at_first(vec![limited("retry-after: 6")]);
        let agent = yog.start("run: echo on");
        assert_has(&await_parked(&yog, &agent), json!({"attention": [], "unit": null, "waits_for": null}));
        ops::await_row(json!({"verb": "agent.exit", "reason": "retry", "exit": 0}));
        yog.stop_server();

        yog.model.await_request("the agent to go on", |request| request.round() == 1);
        assert_eq!(systemd::property(systemd::SERVER, "ActiveState"), "inactive");
        let requests = yog.model.requests();
        assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(6));
        assert_has(&yog.finish(&agent), json!({"retry": null, "attention": ["done"]}));
        assert_eq!(ops::matching(json!({"verb": "agent.wake"})).len(), 1);
        await_true("the timer to go", || timers().is_empty());
    });
}

#[test]
fn a_timer_that_was_lost_as_at_a_reboot_is_set_again() {
    session(|| {
        write_config("model_calls:\n  park_after: 1s\n");
        let yog = at_first(vec![limited("retry-after: 5")]);
        let agent = yog.start("say hello");
        let due = await_parked(&yog, &agent)["retry"].number("at_usec");
        yog.stop_server();
        systemd::systemctl(&["stop", "yog-wake-*.timer"]).ok();
        await_true("the time to pass", || jiff::Timestamp::now().as_microsecond() > due + 1_500_000);
        assert_eq!(yog.model.requests().len(), 1);
        assert_has(&yog.finish(&agent), json!({"last_said": "Done."}));
    });
}

#[test]
fn a_usage_limit_parks_a_child_and_a_stop_keeps_it_from_waking() {
    session(|| {
        let limit = json!({"error": {"type": "usage_limit_reached", "message": "The usage limit has been reached", "resets_in_seconds": 9000}});
        let yog =
            Yog::scripted(
                move |request| {
                    if request.goal() == "help" { http_answer(429, &[], limit.clone()) } else { obey(request) }
                },
            );
        let parent = yog.start("delegate: help");
        let child = yog.await_child(&parent);
        let due = await_parked(&yog, &child)["retry"].number("at_usec");
        yog.await_agent(&parent, json!({"state": "quiescent", "busy": true, "attention": []}));
        assert_contains(&cli(&["wait", &child, "--timeout", "0"]).exits(124).stdout, "is parked until");
        assert_eq!(timers().len(), 1);

        assert_has(&yog.stop(&parent), json!({"busy": false}));
        await_true("the timer to go", || timers().is_empty());
        // This is what a timer that fired just then would run.
        Cmd::new(data().join("libexec/yog-unit"), &["wake", &child, &due.to_string()]).ok();
        yog.crash_server();
        assert_has(&yog.get(&child), json!({"stop_reason": "operator", "retry": null}));
        assert_eq!((yog.model.requests_for("help").len(), timers().len()), (1, 0));
    });
}

#[test]
fn a_bad_key_or_no_credit_stops_the_agent_at_once_and_a_rate_limit_after_the_retries() {
    session(|| {
        let yog = Yog::scripted(|request| match request.goal() {
            "key" => http_error(401, "invalid x-api-key"),
            "credit" => {
                let error = json!({"type": "insufficient_quota", "code": "insufficient_quota", "message": "You exceeded your current quota"});
                raw(format!("event: error\ndata: {}\n\n", json!({"type": "error", "error": error})))
            }
            _ => http_error(429, "Too many requests"),
        });
        yog.use_protocol(Protocol::Responses);
        for (cause, remedy) in [("key", "yog provider add scripted --key-stdin"), ("credit", "add credit")] {
            let agent = yog.rest(&yog.start(cause));
            assert_has(&agent, json!({"stop_reason": "provider", "failure_cause": cause, "attention": ["stopped"]}));
            assert_contains(agent.text("failure"), remedy);
            assert_lacks(agent.text("failure"), "bz");
            assert_eq!(yog.model.requests_for(cause).len(), 1);
        }

        yog.configure("model_calls: {retry_for: 1s}");
        let limited = yog.await_agent(&yog.start("rate limit"), json!({"stop_reason": "provider"}));
        assert_has(&limited, json!({"failure_cause": "rate_limit"}));
        assert_contains(limited.text("failure"), "rate limit or quota");
    });
}

#[test]
fn a_url_that_is_corrected_during_the_retries_is_taken_up() {
    session(|| {
        let (yog, down) = (Yog::ready(), Model::serve(|_| http_error(503, "Loading")));
        cli(&["provider", "add", PROVIDER, "--url", &down.url(Protocol::Anthropic)]).ok();
        let agent = yog.start("say hello");
        let following = cli(&["follow", &agent]).spawn();
        await_true("follow to tell of the retry", || following.stderr().contains("trying again"));
        yog.use_protocol(Protocol::Anthropic);
        assert_contains(&following.finish().expect_exit(0).stdout, "Done.");
    });
}
