//! The live view sees what other programs do to a workspace.

use crate::support::view::workspace;
use crate::support::world::World;
use crate::support::*;

#[test]
fn a_driver_started_by_hand_is_followed_from_its_birth_to_its_deletion() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.prompt() {
            "by hand" => say("Thinking aloud").then(after(&held)).then(say(", done.")),
            _ => obey(request),
        });
        yog.finish(&yog.start("say hello"));
        let (changes, output) = (yog.bus.listen("Agents.Changed"), yog.bus.listen("Agents.Output"));
        let home = workspace("home");
        let driver = cli(&["litany", "prompt", home.to_str().unwrap(), "by hand", "--name", "manual"]).spawn();

        let agent = changes.await_record(json!({"name": "manual", "state": "in-flight", "unit": null}));
        output.await_record(json!({"agent": agent["handle"], "text": "Thinking aloud"}));
        assert_has(&agent, json!({"title": "by hand", "stoppable": true, "attention": []}));
        assert_eq!(yog.bus.property("Manager.Running"), 1);
        yog.bus.refused("Refused", "Agents.Delete", &["manual"], json!({}));

        gate.open();
        driver.finish().expect_exit(0);
        changes.await_record(json!({"name": "manual", "attention": ["done"], "last_said": "Thinking aloud, done."}));
        systemd::await_no_drivers();
        cli(&["litany", "delete", home.to_str().unwrap(), agent.text("id")]).ok();
        changes.await_record(json!({"handle": agent["handle"], "deleted": true}));
        assert_eq!(yog.list().len(), 1);
    });
}

#[test]
fn a_workspace_that_is_copied_in_moved_away_and_moved_back_keeps_its_handles() {
    session(|| {
        let (yog, world) = (Yog::without_provider(obey), World::lay_at(&home().join("backup"), 20));
        let (changes, place) = (yog.bus.listen("Agents.Changed"), workspace("restored"));
        Cmd::new("cp", &["-a", world.path.to_str().unwrap(), place.to_str().unwrap()]).ok();
        await_true("every conversation to be read", || {
            yog.list().iter().filter(|agent| agent["last_said"].is_string()).count() == 20
        });
        changes.await_record(json!({"id": world.ids[19], "workspace": "restored", "stop_reason": "provider"}));
        let handles = || Value::from(yog.list()).column("handle").join(" ");
        let before = handles();

        std::fs::rename(&place, home().join("away")).unwrap();
        yog.await_count(0);
        assert_eq!(yog.bus.property("Manager.Attention"), 0);
        std::fs::rename(home().join("away"), &place).unwrap();
        yog.await_count(20);
        assert_eq!(handles(), before);

        World { path: place, ids: world.ids.clone() }.reply(3, "Back again.");
        changes.await_record(json!({"id": world.ids[3], "last_said": "Back again."}));
    });
}

/// A copy takes the files in any order. This one is caught with `late` still missing.
fn copy_with_late(yog: &Yog, late: impl Fn(&World) -> String) -> Value {
    let world = World::lay_at(&home().join("backup"), 1);
    let (late, place) = (late(&world), workspace("restored"));
    std::fs::rename(world.path.join(&late), home().join("late")).unwrap();
    std::fs::rename(&world.path, &place).unwrap();
    yog.await_count(1);
    std::fs::rename(home().join("late"), place.join(late)).unwrap();
    yog.await_agent(&world.ids[0], json!({"state": "quiescent"}));
    // Whatever the running server missed, the next one must not take from the cache.
    yog.stop_server();
    yog.get(&world.ids[0])
}

#[test]
fn an_agent_whose_commits_are_copied_in_after_its_branch_gets_its_name() {
    session(|| {
        let agent = copy_with_late(&Yog::without_provider(obey), |world| {
            world.git(&["repack", "-adq"]);
            "repo.git/objects/pack".into()
        });
        assert_has(&agent, json!({"name": "agent0", "damaged": null}));
    });
}

#[test]
fn an_early_step_that_is_copied_in_last_is_counted() {
    session(|| {
        let agent = copy_with_late(&Yog::without_provider(obey), |world| format!("steps/{}/003", world.ids[0]));
        assert_has(&agent, json!({"input_tokens": 10_000, "output_tokens": 1000}));
    });
}

#[test]
fn packing_the_refs_changes_nothing_and_hides_no_later_change() {
    session(|| {
        let (yog, world) = (Yog::without_provider(obey), World::lay("old", 5));
        world.mark("notify", 0);
        yog.await_count(5);
        yog.await_agent("agent0", json!({"attention": ["notify", "done"]}));
        let (before, changes) = (yog.list(), yog.bus.listen("Agents.Changed"));

        world.git(&["gc", "--quiet", "--prune=now"]);
        assert!(!world.git_dir().join(world.branch(1)).exists(), "git has packed the branch");
        world.reply(1, "After packing.");
        changes.await_record(json!({"name": "agent1", "last_said": "After packing."}));
        assert_eq!(changes.all().len(), 1, "{:?}", changes.all());

        world.git(&["update-ref", "-d", &format!("refs/litany/notify/{}", world.ids[0])]);
        changes.await_record(json!({"name": "agent0", "attention": ["done"]}));
        world.mark("notify", 3);
        changes.await_record(json!({"name": "agent3", "attention": ["notify", "done"]}));
        world.git(&["update-ref", "-d", &world.branch(2)]);
        changes.await_record(json!({"name": "agent2", "deleted": true}));

        yog.stop_server();
        world.reply(0, "While the server was down.");
        world.git(&["pack-refs", "--all"]);
        assert_has(&yog.get("agent0"), json!({"last_said": "While the server was down."}));
        assert_eq!((yog.list().len(), &yog.list()[0]), (4, &before[0]));
    });
}

#[test]
fn a_workspace_may_be_a_link_or_be_replaced_by_its_backup() {
    session(|| {
        let (yog, world) = (Yog::without_provider(obey), World::lay_at(&home().join("elsewhere"), 2));
        std::os::unix::fs::symlink(&world.path, workspace("linked")).unwrap();
        yog.await_count(2);
        sh("cp -a elsewhere backup").ok();
        world.reply(0, "Since the backup.");
        let agent = yog.await_agent("agent0", json!({"last_said": "Since the backup."}));

        sh("mv elsewhere/repo.git discarded && mv backup/repo.git elsewhere/").ok();
        await_true("the backup's state", || {
            yog.list().iter().any(|now| now["handle"] == agent["handle"] && now["last_said"] != agent["last_said"])
        });
        world.reply(1, "Since the restore.");
        yog.await_agent("agent1", json!({"last_said": "Since the restore."}));
    });
}
