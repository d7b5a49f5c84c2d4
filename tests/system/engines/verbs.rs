//! The verbs, on an agent that a program conducts.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::with_program;
use crate::support::policy::verdicts;
use crate::support::programs::{SCRIPTED, await_no_agent_units, scripted_engine};
use crate::support::tasks::Backlog;
use crate::support::view::{cache, workspace};
use crate::support::*;

#[test]
fn it_can_be_followed_searched_reviewed_undone_merged_and_deleted() {
    session(|| {
        let (yog, repo) = (with_program(obey), Repo::new("project"));
        let agent =
            yog.start_with("run: echo zebra$((1 + 1)) | tee first", json!({"directory": repo.dir(), "worktree": true}));
        let followed = cli(&["follow", &agent]).ok();
        assert!(followed.contains("zebra2") && followed.contains("Done."), "{followed}");
        yog.finish(&agent);
        yog.await_index();
        assert_eq!(yog.ask("Manager.Search", &["zebra2"])[0]["agent"], agent);
        assert_eq!(yog.ask("Agents.Attention", &[]).column("handle"), [&agent]);
        await_no_agent_units();
        assert_eq!(cli(&["gc", "--remove"]).json()["packed"]["conversations"], 1);
        assert_contains(&cli(&["step", &agent]).ok(), "zebra2");
        assert_contains(&cli(&["export", "--output", "-"]).ok(), "zebra2");

        cli(&["gc", "--remove"]).ok();
        yog.message(&agent, "run: echo two > second");
        yog.finish(&agent);
        assert_contains(&cli(&["step", &agent, "2"]).ok(), "zebra2");
        assert_contains(&cli(&["diff", &agent]).ok(), "+two");
        cli(&["undo", &agent]).ok();
        cli(&["merge", &agent]).ok();
        assert!(repo.has("first") && !repo.has("second"));

        let record = yog.get(&agent);
        yog.stop_server();
        std::fs::remove_dir_all(cache()).unwrap();
        assert_eq!(yog.get(&agent), record);
        yog.ask("Agents.Delete", &[&agent]);
        assert_eq!(sh("find programs steps -mindepth 1").dir(workspace("home")).ok(), "");
        assert_eq!(yog.list().len(), 0);
    });
}

#[test]
fn a_verb_that_only_litany_has_is_refused_by_name() {
    session(|| {
        let yog = with_program(obey);
        let agent = yog.start("hello");
        yog.finish(&agent);
        for (verb, more) in
            [("fork", &["goal"][..]), ("compact", &[]), ("retarget", &[]), ("workflow", &["default"]), ("files", &[])]
        {
            let said = cli(&[verb, &agent]).args(more).run().stderr;
            assert_contains(&said, &format!("has the engine scripted, and `yog {verb}` works only with litany"));
        }
    });
}

#[test]
fn it_asks_the_operator_and_is_woken_by_its_job() {
    session(|| {
        let yog = with_program(|request| match (request.prompt(), request.round()) {
            ("ask", 0) => call("ask", json!({"question": "Tabs or spaces?"})),
            (answer, 0) if answer.contains("Tabs, please") => {
                call("bash", json!({"command": format!("{PAUSE}; echo zebra$((1 + 1))"), "wait": 0}))
            }
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        let agent = yog.start_in(&repo, "ask");
        assert_contains(yog.await_signal(&agent, "question").text("why"), "Tabs or spaces?");
        yog.message(&agent, "Tabs, please");
        repo.await_pause();
        await_no_agent_units();
        repo.resume();
        yog.model.await_request("the job's result", |request| request.prompt().contains("zebra2"));
        yog.finish(&agent);
    });
}

#[test]
fn a_programs_own_command_is_judged_where_it_asks_and_a_pass_holds_once() {
    session(|| {
        let has_failed = AtomicBool::new(false);
        let yog = with_program(move |request| match request.prompt() {
            _ if request.round() > 0 => say("Done."),
            prompt if prompt.contains("same call again") && !has_failed.swap(true, SeqCst) => http_error(401, "no key"),
            prompt if prompt == "push" || prompt.contains("same call again") => {
                call("own_shell", json!({"command": "echo once >> runs; git push nowhere"}))
            }
            "steal" => call("own_shell", json!({"command": "cat ~/.ssh/id_ed25519"})),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        let agent = yog.start_in(&repo, "push");
        assert_contains(&yog.await_held(&agent).to_string(), "git push nowhere");
        yog.answer(&agent, "pass", "call");
        yog.await_agent(&agent, json!({"state": "stopped"}));
        yog.ask("Agents.Nudge", &[&agent]);
        yog.finish(&agent);
        assert_eq!(repo.read("runs"), "once\n");
        yog.message(&agent, "push");
        yog.await_held(&agent);
        yog.answer(&agent, "refuse", "call");
        yog.finish(&agent);

        yog.message(&agent, "steal");
        yog.finish(&agent);
        assert_contains(yog.model.last().prompt(), "the call was refused");
        assert_eq!(verdicts(&agent, "tool").column("verdict"), ["hold", "hold", "refuse"]);
        assert_eq!(repo.read("runs"), "once\n");
    });
}

#[test]
fn the_monitor_reads_its_work() {
    session(|| {
        let yog = with_program(|request| if request.model == "watcher" { say("aligned") } else { obey(request) });
        yog.ask("Policy.Arm", &[PROVIDER, "watcher"]);
        yog.finish(&yog.start("run: echo zebra"));
        let is_check = |request: &Request| request.model == "watcher" && request.everything().contains("echo zebra");
        yog.model.await_request("the monitor's check", is_check);
    });
}

#[test]
fn a_fleet_delivers_its_work_and_a_fan_compares_it_with_litanys() {
    session(|| {
        let shop = Backlog::new();
        shop.yog.configure(&scripted_engine());
        let compared = shop.add("compared");
        let task = shop.cli(&["task", "fan", &compared, "--engine", "litany", "--engine", SCRIPTED]).json();
        let finish = |agent: &Value| shop.yog.finish(agent.as_str().unwrap())["engine"].clone();
        assert_eq!(Vec::from_iter(task["agents"].items().iter().map(finish)), [Value::Null, SCRIPTED.into()]);
        let table = shop.cli(&["task", "compare", &compared]).ok();
        assert!(table.contains(" litany ") && table.contains(" scripted "), "{table}");

        let id = shop.add("work");
        shop.cli(&["fleet", "start", "--cap", "3", "--auto-close", "--engine", SCRIPTED]).ok();
        shop.await_closed(&id);
        assert_eq!(shop.repo.read("work"), "work\n");
        assert!(shop.yog.model.requests_for("work")[0].tool_names().contains(&"yog_task".into()));
    });
}
