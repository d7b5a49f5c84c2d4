//! The ledger, prices, and the limits that are checked before each model call.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::policy::verdicts;
use crate::support::*;

/// At this price a reply's usual 100 tokens in and 10 out cost a dollar.
fn price_a_call_at_a_dollar() {
    cli(&["price", PROVIDER, MODEL, "5000", "50000"]).ok();
}

#[track_caller]
fn assert_cost(record: &Value, dollars: f64) {
    assert!(
        record["cost_usd"].as_f64().is_some_and(|cost| (cost - dollars).abs() < 1e-6),
        "wanted ${dollars}: {record}"
    );
}

fn spend(by: &str) -> Value {
    cli(&["spend", "--by", by]).json()
}

/// Never ends its turn.
fn tireless(request: &Request) -> Reply {
    call("search", json!({"text": format!("round {}", request.round())}))
}

fn events(events: &[Value]) -> Reply {
    raw(events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event.text("type"))).collect::<String>())
}

fn message_start(usage: Value) -> Value {
    json!({"type": "message_start", "message": {
        "id": "msg_scripted", "type": "message", "role": "assistant", "model": MODEL, "content": [], "usage": usage,
    }})
}

#[test]
fn the_ledger_counts_retries_and_cache_use_and_outlasts_the_agent() {
    session(|| {
        let attempts = AtomicUsize::new(0);
        let yog = Yog::scripted(move |_| match attempts.fetch_add(1, Ordering::Relaxed) {
            0 => events(&[
                message_start(json!({"input_tokens": 1_000_000, "output_tokens": 0})),
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
            ]),
            _ => events(&[
                message_start(json!({
                    "input_tokens": 1_000_000, "output_tokens": 1,
                    "cache_read_input_tokens": 2_000_000, "cache_creation_input_tokens": 4_000_000,
                })),
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
                json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Done."}}),
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 500_000}}),
                json!({"type": "message_stop"}),
            ]),
        });
        cli(&["price", PROVIDER, MODEL, "2", "10", "--cache-read", "0.1", "--cache-write", "3"]).ok();
        let agent = yog.start("hello");
        let dollars = 2.0 + (2.0 + 0.2 + 12.0 + 5.0);
        assert_cost(&yog.finish(&agent), dollars);
        let before = spend("agent");
        let tokens = json!({"output_tokens": 500_000, "cache_read_tokens": 2_000_000, "cache_write_tokens": 4_000_000});
        assert_has(&before[0], tokens);
        assert_has(&before[0], json!({"group": agent, "calls": 2, "input_tokens": 8_000_000}));
        assert_cost(&before[0], dollars);

        yog.bus.call("Agents.Delete", &[&agent], json!({}));
        yog.crash_server();
        assert_eq!(spend("agent"), before);
        assert_cost(&cli(&["spend", "--agent", &agent]).json()[0], dollars);
        assert_contains(&cli(&["ceiling", "100"]).ok(), "$21.20");
    });
}

#[test]
fn spend_groups_by_day_workspace_tree_and_model_and_shows_unpriced_use_as_such() {
    session(|| {
        let yog = Yog::ready();
        price_a_call_at_a_dollar();
        cli(&["workspace", "create", "away"]).ok();
        let lead = yog.start("delegate: help");
        yog.await_child(&lead);
        yog.finish(&lead);
        let calls = yog.model.requests().len();
        let other = yog.start_with("hello", json!({"workspace": "away", "model": "scripted-2"}));
        assert_has(&yog.finish(&other), json!({"cost_usd": null}));

        let models = [MODEL, "scripted-2"].map(|model| format!("{PROVIDER}/{model}"));
        for (by, groups) in
            [("agent", [&*lead, &other]), ("workspace", ["home", "away"]), ("model", [&models[0], &models[1]])]
        {
            let rows = spend(by);
            assert_eq!(rows.column("group"), groups);
            assert_cost(&rows[0], calls as f64);
            assert_has(&rows[1], json!({"calls": 1, "unpriced_calls": 1, "cost_usd": null, "input_tokens": 100}));
        }
        assert_has(&spend("task")[0], json!({"group": "", "calls": calls + 1}));
        assert!(spend("day")[0].text("group").parse::<jiff::civil::Date>().is_ok());
        assert_contains(&cli(&["spend"]).ok(), "1 unpriced");
        assert_contains(&cli(&["show", &other]).ok(), "unpriced");

        // A new price reaches the calls that had none, and no others.
        cli(&["price", PROVIDER, "scripted-2", "10000", "100000"]).ok();
        cli(&["price", PROVIDER, MODEL, "0", "0"]).ok();
        assert_cost(&yog.get(&other), 2.0);
        assert_cost(&cli(&["spend", "--workspace", "home"]).json()[0], calls as f64);
        let prices = cli(&["price"]).json();
        let shipped = prices.items().iter().find(|price| price["provider"] == "anthropic").unwrap();
        assert!(shipped.text("source").split(' ').any(|word| word.parse::<jiff::civil::Date>().is_ok()), "{shipped}");
    });
}

#[test]
fn the_ceiling_parks_before_a_call_with_the_server_down_and_raising_it_resumes() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| after(&held).then(tireless(request)));
        price_a_call_at_a_dollar();
        cli(&["ceiling", "3"]).ok();
        let agent = yog.start("work");
        gate.await_arrivals(1);
        yog.stop_server();
        gate.open();
        ops::await_row(json!({"judge": "budget", "verdict": "hold", "agent": agent}));
        systemd::await_no_drivers();
        assert_eq!(systemd::property(systemd::SERVER, "ActiveState"), "inactive");
        assert_eq!(yog.model.requests().len(), 3);
        assert_has(&yog.await_signal(&agent, "budget"), json!({"attention": ["budget"], "failure": null}));
        assert_contains(&cli(&["wait", &agent]).exits(3).said(), "yog ceiling");

        let late = yog.start("late");
        yog.await_signal(&late, "budget");
        yog.stop(&late);
        cli(&["ceiling", "2"]).ok();
        cli(&["nudge", &agent]).run();
        systemd::await_no_drivers();
        assert_eq!(yog.model.requests().len(), 3);

        cli(&["ceiling", "5"]).ok();
        await_true("the new ceiling to be reached", || yog.get(&agent)["why"].to_string().contains("$5.00 is spent"));
        assert_eq!((yog.model.requests_for("work").len(), yog.model.requests().len()), (5, 5));
        assert!(verdicts(&agent, "budget").column("verdict").ends_with(&["hold", "pass", "hold"]));
        assert_has(&yog.get(&late), json!({"state": "stopped"}));
    });
}

#[test]
fn a_budget_in_dollars_or_tokens_holds_for_the_whole_tree_and_for_no_other() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.goal() {
            "helper" => after(&held).then(tireless(request)),
            "count" => tireless(request),
            _ => obey(request),
        });
        price_a_call_at_a_dollar();
        let lead = cli(&["start", "delegate: helper", "--budget", "4"]).json().text("handle").to_owned();
        let child = yog.await_child(&lead);
        await_true("the lead's two calls", || yog.get(&lead)["cost_usd"].as_f64() > Some(1.99));
        gate.open();
        assert_contains(yog.await_signal(&child, "budget").text("why"), &format!("yog budget {lead}"));
        cli(&["wait", &lead]).exits(3);
        assert_eq!(yog.model.requests().len(), 4);
        yog.finish(&yog.start("hello"));
        cli(&["budget", &lead, "5"]).ok();
        await_true("the new budget to be reached", || yog.get(&child)["why"].to_string().contains("$5.00 of"));
        assert_eq!(yog.model.requests_for("helper").len(), 3);

        // Tokens need no price.
        let counted = yog.start_with("count", json!({"budget_tokens": 200, "model": "scripted-2"}));
        assert_contains(yog.await_signal(&counted, "budget").text("why"), "220 of");
        cli(&["budget", &counted, "--tokens", "330"]).ok();
        await_true("the new budget to be reached", || yog.get(&counted)["why"].to_string().contains("330 of"));
        assert_eq!(yog.model.requests_for("count").len(), 3);
    });
}

#[test]
fn start_prints_the_limits_and_under_one_an_unpriced_model_parks_until_it_is_priced() {
    session(|| {
        let yog = Yog::ready();
        let free = cli(&["start", "hello"]).ok();
        for part in [MODEL, "no spending limit", "sandbox on"] {
            assert_contains(&free, part);
        }
        yog.finish(yog.list()[0].text("handle"));

        cli(&["ceiling", "20"]).ok();
        let limited = cli(&["start", "limited", "--budget", "2.5"]).ok();
        for part in ["a budget of $2.50", "a daily ceiling of $20.00"] {
            assert_contains(&limited, part);
        }
        let agent = jobs::handle_after(&limited, "Started ");
        assert_contains(yog.await_signal(&agent, "budget").text("why"), &format!("yog price {PROVIDER} {MODEL}"));
        cli(&["ceiling", "off"]).ok();
        yog.await_signal(&agent, "budget");
        assert!(yog.model.requests_for("limited").is_empty());

        price_a_call_at_a_dollar();
        assert_cost(&yog.await_signal(&agent, "done"), 1.0);
        cli(&["wait", &agent]).ok();
    });
}
