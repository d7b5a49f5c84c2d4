//! Agents that go round in circles, spread without end, or spend with no limit.

use crate::support::*;

#[test]
fn the_same_failing_call_five_times_in_a_row_parks_the_agent() {
    session(|| {
        let dialogue = Dialogue::begin();
        // Any other call breaks the streak.
        for _ in 0..4 {
            dialogue.fail("false");
        }
        dialogue.succeed("true");
        for _ in 0..5 {
            dialogue.fail("false");
        }
        assert_contains(dialogue.hold("false").text("reason"), "5 times");
        assert_contains(&dialogue.answer(&["pass"]), "Exit code: 1");
        dialogue.fail("false");
    });
}

#[test]
fn repeating_a_refused_call_parks_the_agent_and_does_not_get_the_call_run() {
    session(|| {
        write_config("policy: {rules: [{command: touch forbidden, verdict: refuse}]}");
        let dialogue = Dialogue::begin();
        for _ in 0..5 {
            assert_contains(&dialogue.bash("touch forbidden"), "config.yaml");
        }
        dialogue.hold("touch forbidden");
        assert_lacks(&cli(&["wait", &dialogue.agent]).exits(3).stdout, "pass");
        cli(&["answer", &dialogue.agent, "pass"]).exits(1);
        cli(&["answer", &dialogue.agent, "refuse"]).ok();
        dialogue.request();
        assert!(!dialogue.repo.has("forbidden"), "a call ran that a rule refuses");
    });
}

#[test]
fn a_circle_is_held_whether_its_calls_succeed_fail_in_turn_or_name_no_tool() {
    session(|| {
        let yog = Yog::scripted(|request| match (request.prompt(), request.round()) {
            ("succeed", _) => bash("echo hello"),
            ("alternate", round) => bash(["false", "exit 2"][round % 2]),
            ("invent", round) if !request.results().iter().any(|result| result.contains("use bash")) => {
                call("teleport", json!({"to": round}))
            }
            _ => obey(request),
        });
        for (goal, calls, why) in [
            ("succeed", 6, "the same call has had the same result 5 times"),
            ("alternate", 11, "the same 2 calls have failed 5 times"),
            ("invent", 6, "a tool that it does not have"),
        ] {
            let agent = yog.start_with(goal, json!({"name": goal}));
            assert_contains(yog.await_held(&agent).text("reason"), why);
            assert_eq!(yog.model.requests_for(goal).len(), calls);
        }
        assert_contains(&cli(&["attention"]).ok(), "tool: teleport");
        cli(&["answer", "invent", "refuse", "use bash"]).ok();
        yog.await_signal("invent", "done");
        assert!(yog.model.last().tool("missing_tool").is_none());

        // The same call in turn after turn is the operator's doing.
        let agent = yog.start("run: true");
        for _ in 0..6 {
            yog.await_signal(&agent, "done");
            yog.message(&agent, "run: true");
        }
        yog.await_signal(&agent, "done");
    });
}

#[test]
fn a_tree_has_only_so_many_children_at_once_and_in_one_turn() {
    session(|| {
        write_config("limits: {children: {at_once: 2, per_turn: 3}}");
        let dialogue = Dialogue::begin();
        let yog = &dialogue.yog;
        let start = |name: &str| dialogue.call("dispatch", json!({"goal": "hang", "name": name}));
        for name in ["one", "two"] {
            assert_contains(&start(name), "Started");
        }
        assert_contains(&start("three"), "limits.children.at_once");
        yog.stop("one");
        assert_contains(&start("three"), "Started");
        yog.stop("two");
        assert_contains(&start("four"), "limits.children.per_turn");
        yog.message(&dialogue.agent, "go on");
        assert_contains(&start("four"), "Started");
        assert_eq!(yog.list().len(), 5);
    });
}

#[test]
fn a_long_turn_with_no_spending_limit_raises_attention_and_goes_on() {
    session(|| {
        write_config("limits: {turn: {model_calls: 3}}");
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        let step = || dialogue.call("glob", json!({"pattern": format!("{}", fastrand::u32(..))}));
        let raised = |signals: Value| yog.await_agent(agent, json!({"attention": signals}));
        step();
        step();
        raised(json!([]));
        step();
        assert_contains(raised(json!(["runaway"])).text("why"), "3 model calls in this turn");
        assert_contains(&cli(&["attention"]).ok(), &format!("yog budget {agent} USD"));
        journal::await_entries(&["YOG_VERB=agent.runaway"], 1);

        cli(&["seen", agent]).ok();
        raised(json!([]));
        for _ in 0..3 {
            step();
        }
        assert_contains(raised(json!(["runaway"])).text("why"), "6 model calls");
        cli(&["budget", agent, "--tokens", "1000000"]).ok();
        for _ in 0..3 {
            step();
        }
        raised(json!([]));
        assert_eq!(ops::matching(json!({"verb": "agent.runaway"})).len(), 2);
    });
}
