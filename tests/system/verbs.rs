//! Fork, Retarget, SetWorkflow and Delete.

use crate::support::view::workspace;
use crate::support::*;

#[test]
fn a_fork_goes_on_from_the_end_or_from_a_step_and_leaves_its_source_alone() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let source = yog.start_with("remember the walrus", json!({"directory": repo.dir(), "model": "chosen"}));
        yog.finish(&source);
        yog.message(&source, "and the pelican");
        let (record, transcript) = (yog.finish(&source), yog.transcript(&source));

        let fork = cli(&["fork", &source, "run: touch forked"]).json();
        let same = json!({"directory": repo.dir(), "model": "chosen", "parent": null, "title": "run: touch forked"});
        assert_has(&yog.finish(fork.text("handle")), same);
        assert!(repo.has("forked"));
        assert_contains(&yog.model.last().everything(), "and the pelican");

        let early = yog.bus.call("Agents.Fork", &[&source, "try otherwise"], json!({"step": 1, "name": "early"}));
        assert_has(&yog.finish("early"), json!({"handle": early["handle"], "attention": ["done"]}));
        assert_contains(&yog.model.last().everything(), "remember the walrus");
        assert_lacks(&yog.model.last().everything(), "pelican");

        assert_eq!((yog.get(&source), yog.transcript(&source)), (record, transcript));
        yog.bus.refused("NotFound", "Agents.Fork", &[&source, "go"], json!({"step": 9}));
        yog.ask("Agents.Delete", &[&source]);
        yog.message("early", "still there?");
        yog.finish("early");
    });
}

#[test]
fn a_fork_of_an_agent_in_a_tool_call_works_apart_and_does_not_run_that_call() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let source = yog.start_in(&repo, &format!("run: {PAUSE}"));
        repo.await_pause();
        let fork = yog.ask("Agents.Fork", &[&source, "say hello"]);
        assert_ne!(yog.finish(fork.text("handle"))["directory"], repo.dir());

        // A provider refuses a conversation in which a call has no result.
        let entries = &yog.model.await_prompt("say hello").entries;
        let calls =
            entries.iter().filter(|entry| matches!(entry, model::Entry::Assistant(_, calls) if !calls.is_empty()));
        let results = entries.iter().filter(|entry| matches!(entry, model::Entry::ToolResult(_)));
        assert_eq!(calls.count(), results.count(), "{entries:#?}");
        assert_has(&yog.get(&source), json!({"state": "live"}));
    });
}

#[test]
fn retarget_and_set_workflow_change_one_agent_from_its_next_step() {
    session(|| {
        let yog = Yog::ready();
        let [agent, other] = [(); 2].map(|()| yog.start("say hello"));
        let turn = |agent: &str| {
            yog.rest(agent);
            yog.message(agent, "again");
            yog.rest(agent)
        };
        yog.finish(&agent);
        yog.edit_config("terse", "souls/worker.md", |soul| format!("{soul}\nAnswer in one word.\n"));
        yog.edit_config("frugal", "workflow.yaml", |text| {
            text.replace("max_depth:", "max_total_tokens: 1\n  max_depth:")
        });

        cli(&["retarget", &agent, "--config", "terse"]).ok();
        turn(&other);
        assert_lacks(&yog.model.last().system, "Answer in one word.");
        assert_has(&turn(&agent), json!({"state": "quiescent", "attention": ["done"]}));
        assert_contains(&yog.model.last().system, "Answer in one word.");
        cli(&["retarget", &agent, "--role", "planner"]).ok();
        turn(&agent);
        assert_eq!(yog.model.last().role(), "planner");

        cli(&["workflow", &agent, "frugal"]).ok();
        assert_has(&turn(&agent), json!({"attention": ["budget"]}));
        assert_has(&turn(&other), json!({"attention": ["done"]}));
        cli(&["workflow", &agent, "--clear"]).ok();
        assert_has(&turn(&agent), json!({"attention": ["done"]}));

        yog.bus.refused("NotFound", "Agents.Retarget", &[&agent], json!({"config": "absent"}));
        yog.bus.refused("NotFound", "Agents.Retarget", &[&agent], json!({"role": "juggler"}));
        yog.bus.refused("NotFound", "Agents.SetWorkflow", &[&agent], json!({"config": "absent"}));
    });
}

#[test]
fn delete_is_refused_while_anything_runs_and_takes_descendants_only_on_request() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let kept = yog.finish(&yog.start("say hello"));
        let root = yog.start_with("delegate: hang", json!({"directory": repo.dir(), "worktree": true, "name": "lead"}));
        let child = yog.await_child(&root);
        yog.model.await_prompt("hang");
        let record = yog.await_agent(&root, json!({"state": "quiescent"}));
        let work = std::path::Path::new(record.text("directory")).join("work");
        write(&work, "unsaved");
        for agent in [&root, &child] {
            assert_contains(&yog.bus.refused("Refused", "Agents.Delete", &[agent], json!({"children": true})), &child);
        }
        yog.stop(&root);
        assert_contains(&cli(&["delete", &root]).exits(1).stderr, "--children");
        assert_eq!(yog.list().len(), 3);

        let changes = yog.bus.listen("Agents.Changed");
        cli(&["delete", &root, "--children"]).ok();
        for agent in [&root, &child] {
            yog.bus.refused("NotFound", "Agents.Get", &[agent], json!({}));
            changes.await_record(json!({"handle": agent, "deleted": true}));
        }
        assert_eq!(sh(&format!("find . -name '{}*'", record.text("id"))).dir(workspace("home")).ok(), "");
        assert_eq!(read(work), "unsaved");
        yog.stop_server();
        assert_eq!(yog.list(), [kept]);

        assert_ne!(yog.start_with("delegate: help", json!({"name": "lead"})), root);
        let root = yog.finish("lead");
        yog.ask("Agents.Delete", &[&yog.await_child(root.text("handle"))]);
        assert_has(&yog.get("lead"), json!({"stop_children": false, "state": "quiescent"}));
    });
}
