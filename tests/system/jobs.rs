//! The operator's jobs: a result or a handle, their units, their rows, and how they end.

use crate::support::jobs::{await_no_jobs, handle_after, seq, until};
use crate::support::systemd::{count_processes, property, systemctl};
use crate::support::tmux::Terminal;
use crate::support::*;

#[test]
fn run_gives_a_quick_commands_result_and_a_slow_ones_handle() {
    session(|| {
        let (yog, repo) = (Yog::installed(), Repo::new("project"));
        let quick = cli(&["run", "--wait", "40", "--", "sh", "-c", "pwd; echo $GREETING >&2; cat; exit 7"]);
        assert_eq!(quick.dir(&repo).env("GREETING", "hello").exits(7).stdout, format!("{}\nhello\n", repo.dir()));
        assert_has(&cli(&["run", "--json", "--wait", "40", "exit 7"]).exits(0).json(), json!({"exit": 7}));
        assert_contains(&cli(&["run", "--wait", "40", "no-such-program"]).exits(127).stdout, "not found");
        cli(&["run", "--wait", "40", "kill -SEGV $$"]).exits(139);

        let slow = format!("echo begun; {}; echo ended; exit 3", until("go"));
        let (patient, detached) = (cli(&["run", "--wait", "40", &slow]).spawn(), cli(&["run", &slow]).spawn());
        let record = yog.bus.call("Jobs.Run", &[&slow], json!({}));
        let follow = format!("yog job attach {}", record.text("handle"));
        assert_has(&record, json!({"state": "running", "exit": null, "output": "begun\n", "follow": follow}));
        assert!(record.number("wall_usec") >= 3_000_000, "{record:#}");
        let detached = detached.finish().expect_exit(124);
        assert_eq!(detached.stdout, "begun\n");

        let job = handle_after(&detached.stderr, "yog job attach ");
        assert_eq!(cli(&["job", "poll", &job]).exits(124).stdout, "begun\n");
        cli(&["wait", &job, "--timeout", "0.1"]).exits(124);
        let follower = cli(&["job", "attach", &job]).spawn();
        await_true("the follower to catch up", || follower.stdout() == "begun\n");
        write(home().join("go"), "");
        for waiting in [patient, follower] {
            assert_eq!(waiting.finish().expect_exit(3).stdout, "begun\nended\n");
        }
        cli(&["wait", &job]).exits(1);
        assert_eq!(cli(&["job", "attach", &job]).exits(3).stdout, "begun\nended\n");
        assert_has(
            &yog.bus.call("Jobs.Poll", &[&job], json!({"since": 6})),
            json!({"output": "ended\n", "follow": null}),
        );
    });
}

#[test]
fn on_a_terminal_run_detaches_after_a_screenful_or_at_ctrl_c() {
    session(|| {
        let (yog, terminal) = (Yog::installed(), Terminal::open("shell", 50, 200));
        terminal
            .enter(&format!(r"yog run --wait 99 'echo one; {}; printf tw\\157; exit 5'; echo first=$?", until("go")));
        terminal.await_text("\none");
        write(home().join("go"), "");
        assert_contains(&terminal.await_text("first=5"), "\none\ntwo\nfirst=5");

        // Exactly a screenful, then one line more.
        let command = format!("printf '%01919d\\n' 0; {}; echo more; sleep 911", until("more"));
        write(home().join("command"), command);
        terminal.enter("clear; yog run --wait 99 - <command; echo second=$?");
        assert_lacks(&terminal.await_text(&"0".repeat(1919)), "still running");
        write(home().join("more"), "");
        let flooding = handle_after(&terminal.await_text("second=124"), "yog job attach ");

        terminal.enter("clear; yog run --wait 99 'echo $((6 * 7))x; sleep 912'; echo third=$?");
        terminal.await_text("42x");
        terminal.press("C-c");
        let shown = terminal.await_text("third=124");
        let left = handle_after(&shown[shown.find("42x").unwrap()..], "yog job kill ");
        for job in [flooding, left] {
            assert_has(&yog.job(&job), json!({"state": "running"}));
        }
    });
}

#[test]
fn a_job_is_a_unit_that_outlives_the_server_and_leaves_a_row_with_its_readings() {
    session(|| {
        let yog = Yog::installed();
        let changes = yog.bus.listen("Jobs.Changed");
        let job = yog.launch(&format!("seq 1000 | sed s/^/line-/; {}; exit 4", until("the-private-word")), json!({}));
        let running = yog.await_output(&job, "line-1000");
        let unit = running.text("unit");
        assert_eq!((unit, &*property(unit, "Transient")), (&*format!("yog-job-{job}-1.service"), "yes"));
        assert_lacks(&systemctl(&["show", unit]).ok(), "the-private-word");
        assert!(running.number("cpu_usec") > 0);
        changes.await_record(json!({"handle": job, "state": "running"}));

        yog.crash_server();
        assert_has(&yog.job(&job), json!({"state": "running", "unit": unit}));
        yog.stop_server();
        write(home().join("the-private-word"), "");
        let row = ops::await_row(json!({"verb": "job.exit", "job": job}));
        await_no_jobs();
        assert_eq!(property(systemd::SERVER, "ActiveState"), "inactive");

        let ended = yog.job(&job);
        assert_has(&row, json!({"exit": 4, "unit": unit, "truncated": true, "stdout": ended["output"]}));
        assert!(ended.number("cpu_usec") >= running.number("cpu_usec") && ended.number("wall_usec") > 0);
        let manager = format!("/sys/fs/cgroup{}", property("yog.service", "ControlGroup"));
        for (key, file) in
            [("memory_peak", "memory.peak"), ("pids_peak", "pids.peak"), ("cpu_pressure_usec", "cpu.pressure")]
        {
            let is_offered = std::fs::read(format!("{manager}/{file}")).is_ok();
            assert_eq!((ended[key].is_u64(), &row[key]), (is_offered, &ended[key]), "{key}");
        }
        let entries = Value::from(journal::await_entries(&[&format!("YOG_JOB={job}")], 2));
        assert_eq!(entries.column("YOG_VERB"), ["job.run", "job.exit"]);
        assert_has(&entries[1], json!({"YOG_STDOUT": ended["output"], "YOG_CPU_USEC": ended["cpu_usec"].to_string()}));
        assert_contains(entries[1].text("MESSAGE"), "exited with 4");
        assert_lacks(&journal::everything(), "line-500");

        let second = yog.run("true");
        changes.await_record(json!({"handle": second["handle"], "state": "exited", "exit": 0}));
        let list = |options| yog.bus.call("Jobs.List", &[], options);
        assert_eq!(list(json!({})).column("handle"), [second.text("handle"), &job]);
        assert_eq!(list(json!({"after": second["handle"], "limit": 1})).column("handle"), [&job]);
        assert_eq!(list(json!({"state": "running"})), json!([]));
        assert_has(&yog.ask("Manager.Resolve", &[&job.to_lowercase()]), json!({"kind": "job", "exit": 4}));
        assert_contains(&cli(&["show", &job]).ok(), "line-1000");
    });
}

#[test]
fn a_command_its_arguments_and_its_directory_arrive_byte_for_byte() {
    session(|| {
        const AWKWARD: &str = "-$$ ${HOME} %h 100% ; 'a' \"b\" \\\n`c` *";
        let yog = Yog::installed();
        let directory = home().join(AWKWARD);
        write_program(directory.join("-dash"), "echo dash ran");
        let run = |words: &[&str]| cli(&["run", "--wait", "40", "--"]).args(words).dir(&directory).env("ODD", AWKWARD);

        assert_eq!(run(&["printf", "[%s]", AWKWARD, "", "a=b"]).ok(), format!("[{AWKWARD}][][a=b]"));
        assert_eq!(run(&[r#"printf %s "$PWD$ODD""#]).ok(), format!("{}{AWKWARD}", directory.display()));
        let long = format!("wc -c <<'END'\n{}\nEND\n", "x".repeat(999_999));
        assert_eq!(yog.run(&long)["output"], "1000000\n");
        assert_eq!(run(&["-dash"]).path_first(&directory).ok(), "dash ran\n");
    });
}

#[test]
fn no_process_outlives_its_job() {
    session(|| {
        let yog = Yog::installed();
        let left = yog.run("setsid sleep 921 & echo started");
        assert_has(&left, json!({"exit": 0, "output": "started\n"}));
        assert_contains(&left["notices"].to_string(), "background");
        assert_eq!(count_processes("sleep 921"), 0);

        let job = yog.launch("trap '' TERM HUP; echo stubborn; setsid sleep 922 & sleep 922", json!({}));
        await_true("both commands to run", || count_processes("sleep 922") == 2);
        let killed = cli(&["job", "kill", &job]).json();
        assert_has(&killed, json!({"state": "exited", "exit": 137, "reason": "killed", "output": "stubborn\n"}));
        assert_eq!(count_processes("sleep 922"), 0);
        assert_eq!(yog.ask("Jobs.Kill", &[&job]), killed);
        assert_eq!(ops::matching(json!({"verb": "job.exit", "job": job})).len(), 1);
    });
}

#[test]
fn a_job_whose_host_is_killed_keeps_its_output_and_says_why_it_ended() {
    session(|| {
        let yog = Yog::installed();
        let [killed, stopped] = [(); 2].map(|()| yog.launch("seq 50; sleep 923", json!({})));
        let [killed_unit, stopped_unit] = [&killed, &stopped].map(|job| yog.await_output(job, "50")["unit"].clone());
        systemd::kill(killed_unit.as_str().unwrap());
        systemctl(&["stop", stopped_unit.as_str().unwrap()]).ok();

        for (job, cause) in [(killed, "SIGKILL"), (stopped, "outside yog")] {
            let ended = yog.await_exit(&job);
            assert_has(&ended, json!({"reason": "crash", "output": seq(1..=50)}));
            assert_contains(ended.text("failure"), cause);
            assert!(ended.number("exit") > 128, "{ended:#}");
        }
        assert_eq!(count_processes("sleep 923"), 0);
    });
}

#[test]
fn a_repeated_request_runs_types_and_restarts_once() {
    session(|| {
        let yog = Yog::installed();
        let command = "echo run >> runs; while read -r line; do echo $line >> lines; echo got $line; done";
        let mut job = String::new();
        for _ in 0..2 {
            let again = yog.launch(command, json!({"tty": true, "request_id": "run"}));
            assert!(job.is_empty() || job == again);
            job = again;
            yog.bus.call("Jobs.Send", &[&job, "one\n"], json!({"request_id": "send"}));
            await_true("the line to be read", || home().join("lines").exists());
            let restarted = yog.bus.call("Jobs.Restart", &[&job], json!({"request_id": "restart"}));
            assert_has(&restarted, json!({"handle": job, "unit": format!("yog-job-{job}-2.service")}));
            yog.crash_server();
        }
        yog.ask("Jobs.Send", &[&job, "two\n"]);
        yog.await_screen(&job, "got two");
        assert_eq!([read(home().join("runs")), read(home().join("lines"))], ["run\nrun\n", "one\ntwo\n"]);
        assert_eq!(yog.ask("Jobs.List", &[]).items().len(), 1);
    });
}

#[test]
fn a_wrong_request_about_a_job_is_refused_with_its_cause() {
    session(|| {
        let yog = Yog::installed();
        let (plain, tty) = (yog.launch("sleep 924", json!({})), yog.launch("cat", json!({"tty": true})));
        let refusals: [(&str, &str, &[&str], Value, &str); 12] = [
            ("InvalidArgs", "Jobs.Run", &[" "], json!({}), "blank"),
            ("InvalidArgs", "Jobs.Run", &["true"], json!({"timeout": 1}), "timeout"),
            ("InvalidArgs", "Jobs.Run", &["true"], json!({"wait": -1}), "wait"),
            ("InvalidArgs", "Jobs.Run", &["true"], json!({"tty": true, "rows": 0}), "rows"),
            ("InvalidArgs", "Jobs.Run", &["true"], json!({"directory": "/no/such"}), "/no/such"),
            ("NotFound", "Jobs.Poll", &["ZZZZZZ"], json!({}), "yog job list"),
            ("Refused", "Jobs.Screen", &[&plain], json!({}), "no terminal"),
            ("Refused", "Jobs.Send", &[&plain, "x"], json!({}), "no terminal"),
            ("InvalidArgs", "Jobs.Send", &[&tty, "x"], json!({"keys": ["Entr"]}), "Entr"),
            ("LimitExceeded", "Jobs.Send", &[&tty, &"x".repeat(70_000)], json!({}), "in pieces"),
            ("InvalidArgs", "Jobs.Page", &[&plain, "skim"], json!({}), "skim"),
            ("InvalidArgs", "Jobs.Page", &[&plain, "grep"], json!({"pattern": "("}), "regular expression"),
        ];
        for (error, method, args, options, cause) in refusals {
            assert_contains(&yog.bus.refused(error, method, args, options), cause);
        }
        assert_eq!(yog.ask("Jobs.List", &[]).column("handle"), [&tty, &plain]);
        assert_eq!(yog.ask("Jobs.Screen", &[&tty])["text"], "", "a refused Send types nothing");
    });
}
