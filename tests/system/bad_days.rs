//! Trouble around yog. Each gets a clear message, costs nothing that was stored, and passes with its cause.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::systemd::{self, SERVER, property, systemctl};
use crate::support::view::{cache, workspace};
use crate::support::*;

fn doctor(name: &str) -> Value {
    cli(&["doctor"]).json().items().iter().find(|check| check["check"] == name).unwrap().clone()
}

fn restart_server_with(settings: &str) {
    systemd::override_server(settings);
    systemctl(&["restart", SERVER]).ok();
}

fn sql(statement: &str) {
    let run = "import sqlite3, sys; db = sqlite3.connect('state.db'); db.executescript(sys.argv[1]); db.close()";
    Cmd::new("python3", &["-c", run, statement]).dir(state()).ok();
}

#[track_caller]
fn await_same_rows_in_log_and_journal() {
    let ids =
        |rows: Vec<Value>, key| BTreeSet::from_iter(rows.iter().filter_map(|row| row[key].as_str().map(str::to_owned)));
    await_true("the same rows in both", || {
        ids(ops::all(), "id") == ids(journal::entries(&["SYSLOG_IDENTIFIER=yog"]), "YOG_ID")
    });
    assert_eq!(ids(ops::all(), "id").len(), ops::all().len(), "no row is in the log twice");
}

/// An agent with one finished turn, and its record.
fn with_history(yog: &Yog) -> (String, Value) {
    let agent = yog.start("run: echo remembered");
    let record = yog.finish(&agent);
    systemd::await_no_drivers();
    (agent, record)
}

#[track_caller]
fn assert_goes_on(yog: &Yog, agent: &str) {
    yog.message(agent, "run: echo later");
    yog.finish(agent);
    assert_contains(yog.model.last().last_result(), "later");
    assert_contains(&yog.model.last().everything(), "remembered");
}

#[test]
fn a_full_disk_refuses_new_work_and_the_agents_go_on_once_there_is_room() {
    session(|| {
        for (name, folder) in [("data", data()), ("state", state())] {
            let target = Path::new("/mnt/small").join(name);
            std::fs::create_dir_all(&target).and(std::fs::create_dir_all(folder.parent().unwrap())).unwrap();
            std::os::unix::fs::symlink(target, folder).unwrap();
        }
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.prompt() {
            "remembered" => after(&held).then(say("Done.")),
            _ => obey(request),
        });
        // One agent is in a command when the disk fills, and the other in a model call.
        let (repo, goal) = (Repo::new("project"), format!("run: echo kept; {PAUSE}"));
        let (patient, agent) = (yog.start_in(&repo, &goal), yog.start("remembered"));
        repo.await_pause();
        gate.await_arrivals(1);
        yog.message(&patient, "sent in time");
        sh("cat /dev/zero > /mnt/small/filler").exits(1);

        // The database and the log have some room left in their last pages.
        let mut written = Vec::new();
        let refusal = await_some("a note to be refused", || {
            let text = format!("{} {}", written.len(), "word ".repeat(1000));
            yog.bus.try_call("Manager.Note", &[&text], json!({})).map(|note| written.push(note)).err()
        });
        assert_contains(&refusal.message, "disk");
        assert_contains(doctor("data").text("detail"), "No space left");
        repo.resume();
        gate.open();
        jobs::await_no_jobs();
        await_true("the driver to fail", || systemd::units(&format!("yog-agent-{agent}-*")).is_empty());
        assert_eq!(yog.list().len(), 2, "queries still work");

        std::fs::remove_file("/mnt/small/filler").unwrap();
        yog.finish(&patient);
        let parts = yog.transcript(&patient);
        assert!(parts.column("text").iter().any(|text| text.starts_with("Exit code: 0\nkept\n")), "{parts:#}");
        assert_eq!(parts.column("text").iter().filter(|text| **text == "sent in time").count(), 1);
        assert_has(&yog.rest(&agent), json!({"state": "stopped", "stop_reason": "crash"}));
        assert_contains(&cli(&["resume", "--reason", "crash"]).ok(), &agent);
        yog.finish(&agent);
        assert_goes_on(&yog, &agent);

        for note in &written {
            assert_eq!(yog.ask("Manager.Resolve", &[note.text("handle")])["text"], note["text"]);
        }
        ops::await_row(json!({"verb": "manager.note", "exit": 1}));
        await_same_rows_in_log_and_journal();
    });
}

#[test]
fn a_read_only_state_folder_is_named_and_the_rows_of_that_time_are_kept() {
    session(|| {
        let yog = Yog::ready();
        let (agent, record) = with_history(&yog);
        sh("chmod -R a-w .").dir(state()).ok();
        // The server has the database open already, and opens the log for each row.
        let note = cli(&["note", "while it is read-only"]).json();
        assert_contains(doctor("data").text("detail"), "Permission denied");
        yog.stop_server();
        assert_contains(&cli(&["list"]).exits(1).stderr, "state.db is read-only");

        sh("chmod -R u+w .").dir(state()).ok();
        await_true("the failed start to end", || property(SERVER, "ActiveState") == "failed");
        assert_eq!(yog.get(&agent), record);
        assert_contains(ops::await_row(json!({"verb": "manager.note"})).text("summary"), note.text("handle"));
        assert_goes_on(&yog, &agent);
        await_same_rows_in_log_and_journal();
    });
}

#[test]
fn a_corrupt_cache_is_made_again() {
    session(|| {
        let yog = Yog::ready();
        let (agent, record) = with_history(&yog);
        yog.await_index();
        yog.stop_server();
        let spoiled =
            sh(r#"for file in *; do [ ! -f "$file" ] || { yes junk | head -c 20000 > "$file"; echo "$file"; }; done"#);
        let spoiled = spoiled.dir(cache()).ok();
        assert!(spoiled.contains("summaries") && spoiled.contains("search"), "{spoiled}");

        assert_eq!(yog.get(&agent), record);
        yog.await_index();
        assert_eq!(yog.ask("Manager.Search", &["remembered"]).column("agent"), [&agent]);
        await_true("the cause in the journal", || {
            journal::everything().contains("The search index is damaged, and is made again: ")
        });
    });
}

#[test]
fn a_damaged_or_newer_database_is_named_and_left_as_it_is() {
    session(|| {
        let yog = Yog::ready();
        let (agent, record) = with_history(&yog);
        yog.stop_server();
        sql("PRAGMA wal_checkpoint(TRUNCATE)");
        let file = state().join("state.db");
        let good = std::fs::read(&file).unwrap();
        let with = |range: std::ops::Range<usize>, byte: u8| {
            let mut bytes = good.clone();
            bytes[range].fill(byte);
            bytes
        };
        // Byte 63 ends the format's number.
        let cases = [
            (with(0..100, b'x'), "never replaces it"),
            (with(8192..good.len(), b'x'), "never replaces it"),
            (Vec::new(), "it is empty"),
            (with(63..64, 99), "format 99, from a newer yog"),
        ];
        for (bytes, words) in cases {
            write(&file, &bytes);
            let said = cli(&["list"]).exits(1).stderr;
            for part in ["the service cannot start", "state.db", words] {
                assert_contains(&said, part);
            }
            await_true("the failed start to end", || property(SERVER, "ActiveState") == "failed");
            assert_has(&doctor("database"), json!({"status": "failed"}));
            assert!(std::fs::read(&file).unwrap() == bytes, "the file was changed ({words})");
        }
        write(&file, good);
        assert_eq!(yog.get(&agent), record);
        assert_goes_on(&yog, &agent);
    });
}

#[test]
fn a_torn_step_a_torn_result_and_stale_git_locks_pass_with_the_next_message() {
    session(|| {
        let yog = Yog::ready();
        let (agent, record) = with_history(&yog);
        let (id, top) = (record.text("id"), workspace("home"));
        sh("truncate --size=-9 request.json response.json meta.json").dir(top.join(format!("steps/{id}/002"))).ok();
        write(top.join(format!("agents/{id}/messages/005-tool.json")), r#"[{"type":"tool_res"#);
        write(top.join(format!("repo.git/worktrees/{id}/index.lock")), "");
        write(top.join(format!("repo.git/refs/heads/agents/{id}.lock")), "");
        yog.crash_server();

        assert_contains(yog.await_agent(&agent, json!({"state": "stopped"})).text("failure"), "before the turn did");
        assert_eq!(yog.ask("Agents.Steps", &[&agent]).column("state"), ["complete", "open"]);
        assert_goes_on(&yog, &agent);
    });
}

#[test]
fn a_stale_lock_in_a_tasks_worktree_is_named_and_the_work_is_delivered_once_it_is_gone() {
    session(|| {
        let (_yog, repo) = (Yog::installed(), Repo::new("project"));
        let task = cli(&["task", "create", "Add a file"]).dir(&repo).json();
        let claimed = cli(&["task", "claim", task.text("id")]).dir(&repo).json();
        let work = Repo { path: claimed.text("worktree").into() };
        work.write("new", "work\n");
        let lock = PathBuf::from(work.git(&["rev-parse", "--absolute-git-dir"])).join("index.lock");
        write(&lock, "");

        let close = || cli(&["task", "close", task.text("id")]).dir(&repo);
        assert_contains(&close().exits(1).said(), lock.to_str().unwrap());
        std::fs::remove_file(lock).unwrap();
        close().ok();
        assert_eq!(repo.read("new"), "work\n");
    });
}

#[test]
fn mail_that_a_killed_driver_had_taken_and_not_committed_is_not_passed_over() {
    session(|| {
        let yog = Yog::ready();
        let (agent, record) = with_history(&yog);
        // The hook holds the driver in the commit of the message.
        let hook = workspace("home").join("repo.git/hooks/pre-commit");
        write_program(&hook, &format!("touch {}/committing; exec sleep 900", home().display()));
        yog.message(&agent, "taken");
        await_true("the commit to begin", || home().join("committing").exists());
        std::fs::remove_file(hook).unwrap();
        systemd::kill(yog.get(&agent).text("unit"));

        assert_has(&yog.rest(&agent), json!({"state": "stopped", "stop_reason": "crash", "id": record["id"]}));
        yog.ask("Agents.Nudge", &[&agent]);
        yog.finish(&agent);
        assert_eq!(yog.model.last().prompt(), "taken");
    });
}

#[test]
fn an_agent_works_in_its_directory_again_once_that_is_back() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "run: echo remembered");
        yog.finish(&agent);
        std::fs::rename(&repo, home().join("away")).unwrap();
        yog.message(&agent, "run: touch lost");
        yog.finish(&agent);
        assert_contains(yog.model.last().last_result(), "working directory is gone");

        std::fs::rename(home().join("away"), &repo).unwrap();
        yog.message(&agent, "run: touch found");
        yog.finish(&agent);
        assert!(repo.has("found") && !repo.has("lost"));
    });
}

#[test]
fn rows_that_journald_missed_are_sent_once_it_is_back() {
    session(|| {
        let yog = Yog::installed();
        yog.configure("ops:\n  rotate_at: 1K\n");
        restart_server_with("PrivateUsers=yes\nInaccessiblePaths=/run/systemd/journal");
        let notes = Vec::from_iter((0..16).map(|number| yog.ask("Manager.Note", &[&format!("unheard {number}")])));
        assert_contains(doctor("journal").text("remedy"), "rows that it missed");
        assert!(journal::entries(&["YOG_VERB=manager.note"]).is_empty() && state().join("ops.000002.jsonl").exists());

        restart_server_with("");
        let entries = journal::await_entries(&["YOG_VERB=manager.note"], notes.len());
        assert_eq!(entries.len(), notes.len());
        for (entry, note) in entries.iter().zip(&notes) {
            assert_contains(entry.text("MESSAGE"), note.text("handle"));
        }
    });
}

#[test]
fn a_clock_that_jumps_removes_nothing_and_stops_no_agent() {
    session(|| {
        let yog = Yog::ready();
        let (agent, _) = with_history(&yog);
        let job = yog.run("seq 1000");
        let note = || yog.bus.call("Manager.Note", &["once"], json!({"request_id": "note"}));
        let first = note();

        let library = Cmd::new("faketime", &["-m", "now", "printenv", "LD_PRELOAD"]).ok();
        for jump in ["+400d", "-400d", "+0"] {
            restart_server_with(&format!(
                "Environment=LD_PRELOAD={} FAKETIME={jump} FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1",
                library.trim()
            ));
            yog.ask("Manager.Reload", &[]);
            assert_eq!(note(), first, "{jump}");
            assert_eq!(yog.page(job.text("blob"), "stat", json!({}))["lines"], 1000, "{jump}");
            assert_goes_on(&yog, &agent);
        }
        assert_contains(doctor("clock").text("detail"), "in the future");
    });
}

#[test]
fn after_a_reboot_the_agents_that_ran_read_stopped_and_one_command_resumes_them() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match (request.prompt(), request.round()) {
            ("parent", 0) => dispatch("child"),
            ("parent" | "child", _) => after(&held).then(say("Done.")),
            ("waiter", 0) => call("bash", json!({"command": "sleep 900", "wait": 0})),
            _ => obey(request),
        });
        let [parent, waiter, stopped, done] = ["parent", "waiter", "hang", "say hello"].map(|goal| yog.start(goal));
        let child = yog.await_child(&parent);
        gate.await_arrivals(2);
        yog.await_agent(&waiter, json!({"state": "quiescent", "jobs_due": 1}));
        yog.stop(&stopped);
        yog.finish(&done);

        // A shutdown stops the units. The next boot has another id, which here is made so in what was stored.
        systemctl(&["stop", SERVER, "yog.slice"]).ok();
        assert!(systemd::units("yog-*.service").is_empty(), "no agent woke another on the way down");
        sql("UPDATE agents SET ending = json_set(ending, '$.boot', 'earlier') WHERE ending ->> 'boot' IS NOT NULL");
        for agent in [&parent, &child, &waiter] {
            assert_has(&yog.get(agent), json!({"state": "stopped", "stop_reason": "reboot"}));
        }
        assert_contains(&cli(&["attention"]).ok(), "yog resume");

        gate.open();
        let resumed = cli(&["resume"]).json();
        let names = BTreeSet::from_iter(resumed["resumed"].items().iter().map(|agent| agent.as_str().unwrap()));
        assert_eq!(names, [&*parent, &child, &waiter].into());
        for agent in [&parent, &child, &waiter] {
            yog.finish(agent);
        }
        assert_has(&yog.get(&stopped), json!({"stop_reason": "operator"}));
        assert_contains(&cli(&["resume"]).ok(), "No agent");
    });
}

#[test]
fn a_message_that_was_on_its_way_at_a_power_cut_arrives_with_the_resume() {
    session(|| {
        let yog = Yog::ready();
        let (agent, _) = with_history(&yog);
        yog.stop_server();
        // A power cut leaves a driver's run of an earlier boot, and a message that is staged and not delivered.
        write(
            workspace("home").join("outbox/cut"),
            "---\nfrom: user\ndeposited_at: 2026-01-01T00:00:00Z\n---\nin transit",
        );
        sql(&format!(
            "INSERT INTO runs (agent, unit, started, boot, op) VALUES ('{agent}', 'yog-agent-{agent}-9.service', 1, 'earlier', 'K7M2QX');
             INSERT INTO mail (key, agent, sender, at) VALUES ('cut', '{agent}', 'user', 1);"
        ));

        assert_has(&yog.rest(&agent), json!({"state": "stopped", "stop_reason": "reboot"}));
        cli(&["resume"]).ok();
        yog.finish(&agent);
        assert_eq!(yog.model.last().prompt(), "in transit");
    });
}
