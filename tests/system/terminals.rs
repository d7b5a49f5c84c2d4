//! Jobs with a terminal, and attaching to any job.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::jobs::{handle_after, seq, until};
use crate::support::tmux::Terminal;
use crate::support::*;

const SHELL: &str = "PS1='job> ' exec bash --norc --noprofile";

fn read_until(stream: &mut UnixStream, part: &str) {
    let (mut seen, mut byte) = (Vec::new(), [0]);
    while !seen.ends_with(part.as_bytes()) {
        stream.read_exact(&mut byte).unwrap_or_else(|cause| panic!("{cause}: {}", String::from_utf8_lossy(&seen)));
        seen.extend(byte);
    }
}

#[test]
fn a_terminal_job_takes_text_keys_and_a_new_size_and_keeps_its_last_screen() {
    session(|| {
        let yog = Yog::installed();
        let job = cli(&["run", "--json", "--tty", "--wait", "0", SHELL]).exits(0).json().text("handle").to_owned();
        let blank = json!({"text": "job>", "rows": 24, "columns": 80, "cursor_row": 0, "cursor_column": 5});
        assert_has(&yog.await_screen(&job, "job>"), blank);

        yog.bus.call(
            "Jobs.Send",
            &[&job, "echo $((6 * 8))x"],
            json!({"keys": ["Left", "Left", "Left", "Backspace", "7", "Enter"]}),
        );
        yog.await_screen(&job, "\n42x");
        cli(&["job", "send", &job, "sleep 941", "--enter"]).ok();
        await_true("the command to run", || systemd::count_processes("sleep 941") == 1);
        cli(&["job", "send", &job, "--key", "C-c"]).ok();
        await_true("the command to end", || systemd::count_processes("sleep 941") == 0);

        assert_has(&yog.bus.call("Jobs.Resize", &[&job], json!({"rows": 30, "columns": 100})), json!({"rows": 30}));
        yog.stop_server();
        yog.ask("Jobs.Send", &[&job, "stty size; printf 'wrong\\r\\033[K\\033[1mright\\033[m\\n'; read -s word\n"]);
        yog.await_screen(&job, "\n30 100\nright");
        yog.ask("Jobs.Send", &[&job, "swordfish\n"]);
        yog.ask("Jobs.Send", &[&job, "exit ${#word}\n"]);
        assert_has(&yog.await_exit(&job), json!({"exit": 9, "tty": true}));
        assert_lacks(&(journal::everything() + &read(ops::file())), "swordfish");

        assert_has(&yog.await_screen(&job, "\n30 100\nright"), json!({"state": "exited", "exit": 9}));
        assert_contains(&cli(&["job", "screen", &job]).ok(), "\n42x\n");
        assert_contains(&yog.bus.refused("Refused", "Jobs.Send", &[&job, "x"], json!({})), "has ended");
    });
}

#[test]
fn the_history_has_what_scrolled_away_and_no_redraw() {
    session(|| {
        let yog = Yog::installed();
        let redraws = r"for n in $(seq 50); do printf '\033[H\033[2J'; seq -f frame-$n-%g 30; done";
        let command =
            format!(r"seq 100; printf '\033[?1049h'; {redraws}; {}; printf '\033[?1049l'; seq 101 110", until("go"));
        let job = yog.launch(&command, json!({"tty": true}));
        let screen = yog.await_screen(&job, "frame-50-30");
        assert!(screen["alternate"] == true && screen.text("text").starts_with("frame-50-8\n"), "{screen:#}");
        write(home().join("go"), "");
        yog.await_exit(&job);
        assert_eq!(yog.page(&job, "read", json!({}))["text"], seq(1..=110));
        assert_eq!(yog.ask("Jobs.Screen", &[&job])["text"], seq(88..=110).trim_end());

        let wrapped =
            yog.launch(r"printf '%0200d\n' 0; printf '%s%%\r' 10 50; echo 100%; seq 30", json!({"tty": true}));
        assert_eq!(yog.await_exit(&wrapped)["output"], format!("{}\n100%\n{}", "0".repeat(200), seq(1..=30)));

        let asks = yog.launch(r"stty -echo; printf 'ab\033[6n'; read -rd R at; echo ${at#*[}", json!({"tty": true}));
        assert_eq!(yog.await_exit(&asks)["output"], "ab1;3\n");
    });
}

#[test]
fn the_last_output_is_kept_although_the_host_is_held_up_as_the_command_ends() {
    session(|| {
        let yog = Yog::installed();
        let job =
            yog.launch(&format!("echo $$ > shell; echo waiting; {}; seq 2000", until("go")), json!({"tty": true}));
        yog.await_screen(&job, "waiting");
        let host = systemd::property(yog.job(&job).text("unit"), "MainPID");
        let signal = |signal| kill_process(Pid::from_raw(host.parse().unwrap()).unwrap(), signal).unwrap();
        signal(Signal::STOP);
        write(home().join("go"), "");
        let shell = format!("/proc/{}/stat", read(home().join("shell")).trim());
        await_true("the command to end", || read(&shell).contains(") Z "));
        // A client that says nothing keeps the host waiting, as a busy machine or a CPU limit would.
        let socket = sh(&format!("find $XDG_RUNTIME_DIR/yog -type s -path '*{job}*'")).ok();
        let _silent = UnixStream::connect(socket.trim()).unwrap();
        signal(Signal::CONT);
        yog.await_exit(&job);
        assert_eq!(yog.page(&job, "tail", json!({"lines": 2}))["text"], seq(1999..=2000));
    });
}

#[test]
fn clients_that_attach_while_a_job_writes_each_get_every_byte_once() {
    session(|| {
        let yog = Yog::installed();
        let counter = "until [ -e go ]; do echo $((++n))é; ((n % 20)) || sleep 0.01; done; echo $n > last";
        for tty in [false, true] {
            let job = yog.launch(counter, json!({"tty": tty}));
            yog.await_output(&job, "é");
            let readers = [(); 4].map(|()| {
                let (mut stream, attachment) = yog.bus.attach(&job);
                let mut bytes = attachment.text("snapshot").as_bytes().to_vec();
                std::thread::spawn(move || stream.read_to_end(&mut bytes).map(|_| bytes).unwrap())
            });
            // A client that leaves, one that never reads, and the server's end disturb nobody.
            drop(yog.bus.attach(&job));
            let _idle = yog.bus.attach(&job);
            yog.crash_server();
            write(home().join("go"), "");
            yog.await_exit(&job);
            std::fs::remove_file(home().join("go")).unwrap();

            let last: u16 = read(home().join("last")).trim().parse().unwrap();
            for reader in readers {
                let mut text = String::from_utf8(reader.join().unwrap()).unwrap();
                if tty {
                    let size = |cells: u16| cells.try_into().unwrap();
                    let mut terminal = vt100::Parser::new(size(last + 24), size(80), 0);
                    terminal.process(text.as_bytes());
                    text = terminal.screen().contents();
                }
                let numbers =
                    Vec::from_iter(text.lines().map(|line| line.trim_end_matches('é').parse::<u16>().unwrap()));
                assert_eq!(numbers, Vec::from_iter(if tty { numbers[0] } else { 1 }..=last), "tty: {tty}");
            }
        }
    });
}

#[test]
fn attached_terminals_share_a_job_and_detach_without_ending_it() {
    session(|| {
        let (yog, terminal) = (Yog::installed(), Terminal::open("shell", 30, 90));
        terminal.enter(&format!("yog run --tty --wait 0 \"{SHELL}\""));
        let job = handle_after(&terminal.await_text("To end it"), "yog job attach ");
        yog.ask("Jobs.Send", &[&job, "echo before-$((1 + 1))\n"]);
        yog.await_screen(&job, "before-2");
        let (mut other, _) = yog.bus.attach(&job);

        terminal.enter(&format!("yog job attach {job}; echo first=$?"));
        terminal.await_text("before-2");
        terminal.enter("stty size");
        terminal.await_text("30 90");
        read_until(&mut other, "30 90");
        other.write_all(b"echo other-$((1 + 2))\r").unwrap();
        terminal.await_text("other-3");
        terminal.resize(20, 70);
        await_true("the job to follow the terminal's size", || yog.ask("Jobs.Screen", &[&job])["columns"] == 70);

        terminal.press("C-]");
        assert_contains(&terminal.await_text("first=0"), &format!("yog job kill {job}"));
        terminal.enter(&format!("yog job attach {job}; echo second=$?"));
        await_true("the terminal to attach again", || !terminal.text().trim_end().ends_with("second=$?"));
        other.write_all(b"echo again-$((2 + 2))\r").unwrap();
        terminal.await_text("again-4");
        terminal.enter("exit 6");
        terminal.await_text("second=6");
    });
}

#[test]
fn a_restart_keeps_the_handle_the_directory_and_the_environment() {
    session(|| {
        let (yog, repo) = (Yog::installed(), Repo::new("project"));
        let command = "echo >> runs; echo $WORD $(wc -l < runs); read -r status; exit $status";
        let job = yog.launch(command, json!({"tty": true, "directory": repo.dir(), "environment": {"WORD": "run"}}));
        yog.await_screen(&job, "run 1");
        for run in [2, 3] {
            let fresh = json!({"handle": job, "state": "running", "exit": null, "unit": format!("yog-job-{job}-{run}.service")});
            assert_has(&cli(&["job", "restart", &job]).json(), fresh);
            assert_eq!(yog.await_screen(&job, "run")["text"], format!("run {run}"));
            yog.ask("Jobs.Send", &[&job, &format!("{run}\n")]);
            assert_has(&yog.await_exit(&job), json!({"exit": run}));
        }
        let rows = Value::from(ops::matching(json!({"verb": "job.exit", "job": job})));
        assert_eq!(rows.column("reason"), ["killed", "exited", "exited"]);
    });
}

#[test]
fn attach_gives_a_slow_reader_all_of_the_output() {
    session(|| {
        let yog = Yog::installed();
        let job = yog.launch(&format!("echo first; {}; seq 300000", jobs::until("go")), json!({}));
        let slow =
            sh(&format!("yog job attach {job} | {{ read line; touch $line; {}; cat > copy; }}", jobs::until("read")))
                .spawn();
        await_true("the client to have the first line", || home().join("first").exists());
        write(home().join("go"), "");
        yog.await_exit(&job);
        write(home().join("read"), "");
        slow.finish().expect_exit(0);
        assert_eq!(read(home().join("copy")), jobs::seq(1..=300000));
    });
}
