//! What a person reads in a day: edits, replies, what each agent is doing, help and errors.

use crate::support::tasks::Backlog;
use crate::support::tmux::Terminal;
use crate::support::*;

const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";

#[test]
fn an_edit_is_a_coloured_diff_markdown_is_rendered_and_a_result_shows_its_end_in_every_view() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => call(
                "edit",
                json!({"path": "README", "old_string": "A project.", "new_string": "A \"shop\".\n\x1b[2J"}),
            ),
            1 => bash("seq 60; echo 1 test failed | tr a-z A-Z"),
            _ => say("## Result\n- It is **done**."),
        });
        let agent = yog.start_in(Repo::new("shop"), "Edit it");
        yog.finish(&agent);
        let piped = cli(&["transcript", &agent]).ok();
        for part in ["→ edit README", "  -A project.\n  +A \"shop\".\n  +␛[2J\n", "1 TEST FAILED", "- It is **done**."]
        {
            assert_contains(&piped, part);
        }
        assert_contains(&cli(&["transcript", &agent, "--format", "markdown"]).ok(), "```diff\n=== README\n-A project.");
        for view in ["transcript", "follow", "chat", "top"] {
            let terminal = Terminal::open(view, 50, 100);
            terminal.enter(&format!("yog {view} {agent}"));
            let screen = terminal.await_screen(&["+A \"shop\".", "+␛[2J", "1 TEST FAILED", "• It is done."]);
            assert_lacks(&screen, "old_string");
            assert_lacks(&screen, "## Result");
            let coloured = terminal.coloured().replace("[38;5;1m", "[31m").replace("[38;5;2m", "[32m");
            assert_contains(&coloured, &format!("{RED}-A project."));
            assert_contains(&coloured, &format!("{GREEN}+A \"shop\"."));
        }
    });
}

#[test]
fn an_agent_says_what_it_is_doing_and_the_tables_show_that_with_its_name_and_cost() {
    session(|| {
        let dialogue = Dialogue::begin_with("shop", json!({"name": "mender"}));
        let (yog, agent) = (&dialogue.yog, &dialogue.agent);
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let await_doing = |words: &str| yog.await_agent(agent, json!({"doing": words}));
        await_doing("thinks");
        dialogue.reply(bash(PAUSE));
        await_doing(&format!("runs {PAUSE}"));
        dialogue.repo.resume();
        dialogue.hold("git push");
        assert_eq!(await_doing("waits for your approval: git push")["next"][0], format!("yog answer {agent} pass"));
        let row = cli(&["list"]).ok();
        for part in ["mender", "$0.22", "waits for your approval: git push"] {
            assert_contains(&row, part);
        }
        dialogue.answer(&["refuse"]);
        let job = dialogue.detach("sleep 600");
        dialogue.end_turn();
        await_doing(&format!("waits for job {job}: sleep 600"));
        yog.stop(agent);
    });
}

#[test]
fn a_reply_carries_the_name_of_the_model_that_wrote_it() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start_with("hello", json!({"model": "free"}));
        yog.finish(&agent);
        cli(&["switch", &agent, "dear"]).ok();
        yog.message(&agent, "again");
        assert_has(&yog.finish(&agent), json!({"model": "dear"}));
        assert_eq!(yog.transcript(&agent).column("from"), ["user", "free", "user", "dear"]);
        assert_eq!(Vec::from_iter(yog.model.requests().iter().map(|request| request.model.clone())), ["free", "dear"]);
    });
}

#[test]
fn seen_stop_wait_and_close_take_several_targets_and_one_still_gives_one_record() {
    session(|| {
        let shop = Backlog::scripted(obey);
        let yog = &shop.yog;
        let [done, one, other] = ["hello", "hang", "hang"].map(|goal| yog.start(goal));
        yog.finish(&done);
        cli(&["wait", &done, &one, "--timeout", "0.1"]).exits(124);
        let stopped = cli(&["stop", &one, "nobody", &other, "--request-id", "all", "--json"]).exits(1);
        assert_eq!(stopped.json().column("handle"), [&one, &other]);
        assert_contains(&stopped.stderr, "nobody");
        assert_eq!(cli(&["wait", &done, &one]).exits(1).stdout.lines().count(), 2);
        assert_eq!(cli(&["wait", &done]).json()["handle"], done);
        cli(&["flag", &one]).ok();
        assert_eq!(cli(&["seen", &done, &one]).json().column("handle"), [&done, &one]);
        assert_eq!(yog.ask("Agents.Attention", &[]), json!([]));

        let [a, b] = ["a", "b"].map(|name| {
            let id = shop.add(name);
            shop.claim(&id).write(name, name);
            id
        });
        assert_eq!(shop.cli(&["task", "close", &a, &b]).json().column("column"), ["closed", "closed"]);
        assert_eq!(shop.delivered().len(), 2);
    });
}

#[test]
fn status_counts_only_the_failures_that_nobody_has_seen() {
    session(|| {
        let yog = Yog::ready();
        let failed_ops = || yog.ask("Manager.Status", &[]).number("failed_ops");
        cli(&["stop", "nobody"]).exits(1);
        assert_eq!((failed_ops(), cli(&["ops", "--failed"]).json().items().len()), (0, 1));
        let agent = yog.start("fail");
        await_true("the failed driver to count", || failed_ops() == 1);
        yog.rest(&agent);
        cli(&["seen", &agent]).ok();
        assert_eq!(failed_ops(), 0);
    });
}

#[test]
fn help_has_every_command_once_with_the_daily_ones_first() {
    session(|| {
        let help = cli(&["--help"]).ok();
        assert!(help.contains("Every day:\n  chat "), "{help}");
        let groups = help.split("Options:").next().unwrap();
        let listed = groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let mut listed = Vec::from_iter(listed.filter(|name| !name.is_empty()));
        let offered = cli(&["--", "yog", ""]).env("YOG_COMPLETE", "fish").ok();
        let mut offered = Vec::from_iter(offered.lines().filter_map(|line| line.split('\t').next()));
        offered.retain(|name| !name.starts_with('-') && *name != "help");
        listed.sort();
        offered.sort();
        assert_eq!(listed, offered);
    });
}

#[test]
fn a_first_days_mistakes_work_or_name_their_cause() {
    session(|| {
        let shop = Backlog::new();
        assert_contains(&cli(&["roles"]).ok(), "worker");
        let flag = cli(&["start", "--image", "x.png", "the goal"]).exits(2).stderr;
        assert_contains(flag.lines().next().unwrap(), "'--image'");
        let tag = shop.cli(&["task", "create", "work", "--tag", "good first issue"]).exits(1).stderr;
        assert_contains(&tag, "write it as good-first-issue");
        assert_contains(&shop.cli(&["fleet", "start", "--cap", "257"]).exits(1).stderr, "from 1 to 256 agents");
    });
}
