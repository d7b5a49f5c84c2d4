//! The main job, from end to end.

use crate::support::*;

#[test]
fn an_agent_started_by_busctl_fixes_a_failing_test_while_yog_is_killed_and_restarted() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.round() {
            2 => after(&held).then(story::script(request)),
            _ => story::script(request),
        });
        let repo = story::repository();
        sh(story::RUN_TESTS).dir(&repo).exits(1);

        let reply = bus::busctl_call("Agents.Start", &["sa{sv}", story::GOAL, "1", "directory", "s", repo.dir()]);
        let reply = reply.exits(0).json();
        assert_eq!(reply["type"], "a{sv}");
        let agent = reply["data"][0]["handle"].text("data");

        gate.await_arrivals(1);
        let unit = yog.await_agent(agent, json!({"state": "in-flight"}))["unit"].clone();
        yog.crash_server();
        assert_has(&yog.get(agent), json!({"state": "in-flight", "unit": unit}));
        gate.open();
        systemd::kill(systemd::SERVER);

        cli(&["wait", agent]).ok();
        assert_contains(&sh(story::RUN_TESTS).dir(&repo).ok(), "ok: 4 years");
        assert_eq!(repo.git(&["status", "--short"]), " M leap.sh");
        assert_contains(yog.get(agent).text("last_said"), "Fixed");
        assert_eq!(yog.model.requests().len(), 5, "no model call was repeated");

        let entries = Value::from(journal::await_entries(&[&format!("YOG_AGENT={agent}")], 8));
        let verbs = ["agent.start", "verdict", "job.exit", "verdict", "verdict", "verdict", "job.exit", "agent.exit"];
        assert_eq!(entries.column("YOG_VERB"), verbs);
        assert_eq!(entries.column("YOG_EXIT"), ["0", "0", "1", "0", "0", "0", "0", "0"]);
        assert_contains(entries[0].text("MESSAGE"), story::GOAL);
        assert_contains(entries[0].text("YOG_CLIENT"), "busctl");
        assert_contains(entries[7].text("MESSAGE"), "finished");
    });
}
