//! Conversations that are packed while they rest, and what is left of one that is deleted.

use std::path::Path;

use crate::support::view::workspace;
use crate::support::world::World;
use crate::support::*;

fn git(args: &[&str]) -> String {
    Cmd::new("git", args).dir(workspace("home").join("repo.git")).ok()
}

/// The agents that litany would run git for at a start.
fn branches() -> usize {
    git(&["for-each-ref", "refs/heads/agents/"]).lines().count()
}

#[track_caller]
fn pack() -> Value {
    systemd::await_no_drivers();
    let packed = cli(&["gc", "--remove"]).json()["packed"].clone();
    assert_eq!(packed["failure"], Value::Null);
    packed
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Lists the files of yog's and the git objects that have this text. The record keeps its rows, and is left out.
fn places_with(text: &str) -> Vec<String> {
    let folders = ".local/share/yog .local/state/yog .cache/yog";
    let files = sh(&format!("grep -rlaF --exclude='ops.jsonl*' {text} {folders}")).dir(home()).run().stdout;
    let objects = sh(&format!("git cat-file --batch-all-objects --batch | grep -aF {text}"));
    let objects = objects.dir(workspace("home").join("repo.git")).run().stdout;
    files.lines().chain(objects.lines()).map(str::to_owned).collect()
}

/// Counts to the number in the latest message, with a command for each step.
fn counting(request: &Request) -> Reply {
    match request.prompt().parse::<usize>() {
        Ok(steps) if request.round() < steps => bash(&format!("echo step{}", request.round())),
        Ok(_) => say("Counted."),
        Err(_) => obey(request),
    }
}

#[test]
fn a_packed_conversation_reads_as_before_and_every_prompt_comes_back() {
    session(|| {
        let yog = Yog::scripted(counting);
        let agent = yog.start("34");
        yog.finish(&agent);
        systemd::await_no_drivers();
        let without_steps = || [yog.get(&agent), yog.transcript(&agent), yog.ask("Manager.Search", &["step7"])];
        let prompts =
            || Vec::from_iter((1..=35).map(|step| yog.bus.call("Agents.Step", &[&agent], json!({"step": step}))));
        yog.await_index();
        let (read, steps, shown) = (without_steps(), yog.ask("Agents.Steps", &[&agent]), prompts());
        let changes = yog.bus.listen("Agents.Changed");

        assert_eq!(pack()["conversations"], 1);
        assert_eq!(without_steps(), read);
        assert_eq!(changes.all().len(), 0);
        yog.stop_server();
        std::fs::remove_dir_all(view::cache()).unwrap();
        yog.await_index();
        assert_eq!(without_steps(), read);
        for folder in ["agents", "steps", "repo.git/worktrees"] {
            assert_eq!(names_in(workspace("home").join(folder)), [""; 0], "{folder}");
        }
        assert_eq!(branches(), 0);

        assert_eq!((prompts(), yog.ask("Agents.Steps", &[&agent])), (shown, steps));
        assert_eq!((without_steps(), branches()), (read, 1));
        pack();
        yog.message(&agent, "2");
        yog.finish(&agent);
        assert_eq!(yog.ask("Agents.Steps", &[&agent]).items().len(), 38);
        assert_contains(&yog.model.last().everything(), "step33");
        git(&["fsck", "--strict"]);
    });
}

#[test]
fn each_verb_works_on_a_packed_conversation() {
    session(|| {
        let yog = Yog::scripted(|request| match request.prompt() {
            "tell first" if request.round() == 0 => {
                call("message", json!({"agent": "first", "content": "run: echo told"}))
            }
            "look back" if request.round() == 0 => call("search_history", json!({"pattern": "needle"})),
            _ => obey(request),
        });
        yog.start_with("run: echo needle", json!({"name": "first", "directory": Repo::new("project").dir()}));
        let id = yog.finish("first").text("id").to_owned();
        let held = yog.start("run: git push");
        yog.await_held(&held);
        let failed = yog.start("fail");
        yog.rest(&failed);
        let all = yog.list();
        assert_eq!((&pack()["conversations"], yog.list()), (&json!(3), all));

        yog.answer(&held, "refuse", "call");
        yog.finish(&held);
        let calls = yog.model.requests().len();
        cli(&["nudge", &failed]).ok();
        await_true("the call to be made again", || yog.model.requests().len() > calls);

        pack();
        let fork = cli(&["fork", "first", "again", "--step", "2"]).json();
        yog.finish(fork.text("handle"));
        assert_contains(&yog.model.last().everything(), "needle");

        pack();
        yog.finish(&yog.start("look back"));
        assert_contains(yog.model.last().last_result(), "The search tool has them");
        yog.finish(&yog.start("tell first"));
        await_true("the message", || yog.transcript("first").to_string().contains("echo told"));

        pack();
        cli(&["retarget", "first", "--role", "planner"]).ok();
        pack();
        yog.message("first", "plan");
        yog.finish("first");
        assert!(!yog.model.last().tool_names().contains(&"bash".into()));
        // The retarget has replaced the commit that this step saw.
        pack();
        yog.finish(cli(&["fork", "first", "again", "--step", "1"]).json().text("handle"));

        pack();
        cli(&["litany", "message", workspace("home").to_str().unwrap(), &id, "by hand"]).ok();
        await_true("the message", || yog.transcript("first").to_string().contains("by hand"));
    });
}

#[test]
fn a_tree_comes_back_whole_so_that_a_child_reaches_its_parent() {
    session(|| {
        let yog = Yog::ready();
        let parent = yog.start("delegate: run: echo first");
        let child = yog.await_child(&parent);
        yog.finish(&child);
        yog.finish(&parent);
        assert_eq!(pack()["conversations"], 2);

        yog.message(&child, "run: echo second");
        yog.finish(&child);
        assert_eq!(branches(), 2);
        pack();
        cli(&["delete", &child]).ok();
        assert_eq!((yog.await_count(1).len(), &pack()["conversations"]), (1, &json!(1)));
        yog.message(&parent, "run: echo third");
        yog.finish(&parent);
    });
}

#[test]
fn a_report_that_waits_can_still_be_read_after_its_child_is_deleted_and_collected() {
    session(|| {
        let (gate, childs) = Gate::pair();
        let yog = Yog::scripted(move |request| match (request.goal(), request.round()) {
            ("help", _) => after(&childs).then(say("The child's report.")),
            (_, 0) if request.replies() == 0 => dispatch("help").then(bash("git push")),
            _ => say("Done."),
        });
        let parent = yog.start("lead");
        let child = yog.await_child(&parent);
        yog.await_held(&parent);
        gate.open();
        yog.finish(&child);
        systemd::await_no_drivers();
        cli(&["delete", &child]).ok();
        pack();

        yog.answer(&parent, "refuse", "call");
        yog.finish(&parent);
        assert_contains(&yog.model.last().everything(), "The child's report.");
    });
}

#[test]
fn conversations_are_packed_unasked_at_a_low_priority_and_the_users_files_stay_as_they_are() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let at_work = yog.start("hang");
        let agent = yog.start_with("run: echo work > file", json!({"directory": repo.dir(), "worktree": true}));
        let directory = yog.finish(&agent).text("directory").to_owned();
        await_true("its driver to go", || systemd::units("yog-agent-*").len() == 1);
        let users = || Cmd::new("find", &[repo.dir(), &directory, "-printf", "%p %s %T@\n"]).ok();
        let before = users();

        // The unit waits for this lock, and so can be looked at.
        let objects = std::fs::File::open(workspace("home").join("repo.git/objects")).unwrap();
        objects.lock().unwrap();
        yog.configure("storage:\n  pack_after: 1s\n");
        await_true("the unit", || systemd::units("yog-pack.service").len() == 1);
        let priority = ["Nice", "IOSchedulingClass"].map(|name| systemd::property("yog-pack.service", name));
        assert_eq!(priority, ["10", "3"]);
        drop(objects);

        await_true("the packing", || branches() == 1 && systemd::units("yog-pack.service").is_empty());
        assert_eq!(users(), before);
        assert_contains(&git(&["for-each-ref", "refs/heads/agents/"]), yog.get(&at_work).text("id"));
        assert_contains(&git(&["count-objects"]), "0 objects");
        cli(&["merge", &agent]).ok();
        assert_eq!(repo.read("file"), "work\n");
    });
}

#[test]
fn a_crowd_that_is_copied_in_rests_first_and_then_leaves_litanys_sight() {
    session(|| {
        let yog = Yog::ready();
        yog.finish(&yog.start("hello"));
        yog.stop_server();
        World::lay_beside("home", 0..70);
        sh("touch --date '-5 days' *").dir(workspace("home").join("steps")).ok();
        yog.await_count(71);
        yog.await_index();
        assert_eq!((branches(), systemd::units("yog-pack.service").len()), (71, 0));

        yog.configure("storage:\n  pack_after: 1s\n");
        await_true("the packing", || branches() == 0);
        yog.finish(&yog.start("hello again"));
        yog.await_index();
        assert_eq!((yog.list().len(), yog.ask("Manager.Search", &["needle12x"]).items().len()), (72, 1));
    });
}

#[test]
fn a_deleted_conversations_text_leaves_the_disk_and_the_index_unasked() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => say("I shall zqsaid it").then(bash("seq -f zqprinted%g 2000")),
            _ => say("That is zqlast"),
        });
        let goal = format!("{}and then zqgoal", "a goal that is longer than any title, ".repeat(8));
        let packed = yog.finish(&yog.start(&goal)).text("handle").to_owned();
        pack();
        let loose = yog.finish(&yog.start(&goal)).text("handle").to_owned();
        // The result of a request is kept for its repeats.
        let flag = || cli(&["flag", &loose, "--request-id", "once"]).json();
        assert_eq!(flag()["last_said"], "That is zqlast");
        systemd::await_no_drivers();
        yog.await_index();
        yog.stop_server();
        let words = ["zqgoal", "zqsaid", "zqprinted", "zqlast"];
        assert!(words.iter().all(|word| places_with(word).len() > 2));

        for agent in [&packed, &loose] {
            cli(&["delete", agent]).ok();
        }
        await_true("the text to go", || {
            let left = Vec::from_iter(words.iter().flat_map(|word| places_with(word)));
            eprintln!("left in: {left:.100?}");
            left.is_empty()
        });
        assert_eq!(yog.ask("Manager.Search", &["zqsaid"]), json!([]));
        assert_has(&flag(), json!({"handle": loose, "title": "", "last_said": null}));
        await_true("the packed files to go", || names_in(workspace("home").join("packed")).is_empty());
        git(&["fsck", "--strict"]);
    });
}

#[test]
fn a_fork_keeps_what_it_shares_with_a_deleted_conversation() {
    session(|| {
        let yog = Yog::ready();
        let source = yog.start("run: echo shared");
        yog.finish(&source);
        let fork = cli(&["fork", &source, "go on"]).json().text("handle").to_owned();
        yog.finish(&fork);
        cli(&["delete", &source]).ok();
        pack();
        yog.message(&fork, "and on");
        yog.finish(&fork);
        assert_contains(&yog.model.last().everything(), "echo shared");
    });
}

#[test]
fn a_damaged_file_of_steps_is_named_and_costs_only_those_steps() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("run: echo hello");
        let file = workspace("home").join("packed").join(yog.finish(&agent).text("id"));
        pack();
        let whole = std::fs::read(&file).unwrap();
        write(&file, &whole[..whole.len() - 20]);

        let refusal = yog.bus.refused("Failed", "Agents.Steps", &[&agent], json!({}));
        assert_contains(&refusal, &format!("cannot unpack {}", file.display()));
        assert_contains(&yog.transcript(&agent).to_string(), "echo hello");
        std::fs::remove_file(&file).unwrap();
        yog.message(&agent, "run: echo again");
        yog.finish(&agent);
        assert_contains(&yog.model.last().everything(), "echo hello");
    });
}

#[test]
fn a_packing_or_a_checkout_that_was_cut_short_loses_nothing() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("run: echo hello");
        let id = yog.finish(&agent).text("id").to_owned();
        let both_refs = format!("git -C repo.git update-ref refs/heads/agents/{id} refs/yog/packed/{id}");
        let ref_lock = format!("mkdir -p repo.git/refs/heads/agents; touch repo.git/refs/heads/agents/{id}.lock");
        let cut_short = [
            format!("{both_refs}; git -C repo.git update-ref -d refs/yog/packed/{id}"),
            both_refs,
            format!("touch --date '-1 min' repo.git/packed-refs.lock repo.git/packed-refs.new; {ref_lock}"),
            format!("mkdir -p packed/.batch/{id}.steps packed/.unpacking/001"),
            format!("mkdir -p agents/{id}/messages repo.git/worktrees/{id}; touch packed/.checkout-{id}"),
            format!("yog steps {agent}; {ref_lock}; touch packed/.checkout-{id}"),
        ];
        for (round, script) in cut_short.iter().enumerate() {
            systemd::await_no_drivers();
            sh(&ref_lock).dir(workspace("home")).ok();
            pack();
            sh(script).dir(workspace("home")).ok();
            yog.message(&agent, "go on");
            yog.finish(&agent);
            assert_eq!(yog.ask("Agents.Steps", &[&agent]).items().len(), 3 + round, "{script}");
            assert_contains(&yog.model.last().everything(), "echo hello");
        }
    });
}

#[test]
fn doctor_says_what_takes_the_space() {
    session(|| {
        let yog = Yog::ready();
        yog.finish(&yog.start("run: head -c 9M /dev/urandom > noise; head -c 3M /dev/urandom"));
        let checks = yog.ask("Manager.Doctor", &[]);
        let space = checks.items().iter().find(|check| check["check"] == "space").unwrap().text("detail");
        for part in ["worktrees and scratch directories 9.", "job output 3.0 MiB", "conversations ", "the record "] {
            assert_contains(space, part);
        }
    });
}
