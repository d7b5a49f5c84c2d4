//! What a job costs: starting one, passing its output on, and running a hundred.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::samples::{at_most, interleaved, row};
use crate::support::jobs::{await_no_jobs, handle_after};
use crate::support::*;
use crate::usage::{self, field};

const ROUNDS: usize = 41;
const OUTPUT_ROUNDS: usize = 5;
const TARGET_RATIO: f64 = 2.0;
const TARGET_MB: f64 = 30.0;
const AT_ONCE: usize = 100;
const GIB: i64 = 1 << 30;

pub fn run() {
    let yog = Yog::ready();
    trivial(&yog);
    output(&yog, "many lines", "yes 'a line as long as most are, in the log of a build or of a test run' | head -c 1G");
    output(&yog, "one line", r"head -c 1G /dev/zero | tr '\0' x");
    many(&yog);
}

/// The harness polls for a command's end, which is too coarse here.
fn time_process(program: &str, args: &[&str]) -> Duration {
    let began = Instant::now();
    assert!(Command::new(program).args(args).current_dir(home()).stdin(Stdio::null()).status().unwrap().success());
    began.elapsed()
}

fn time_job(yog: &Yog, command: &str) -> (Duration, Value) {
    let began = Instant::now();
    let mut job = yog.bus.call("Jobs.Run", &[command], json!({}));
    if job["state"] != "exited" {
        job = yog.await_exit(job.text("handle"));
    }
    assert_has(&job, json!({"exit": 0}));
    (began.elapsed(), job)
}

fn trivial(yog: &Yog) {
    // A result comes before its unit is gone, and the rest of that work must not fall on the next contender.
    let at_rest = |time| {
        await_no_jobs();
        time
    };
    let bare = || at_rest(time_process("systemd-run", &["--user", "--quiet", "--wait", "true"]));
    let over_the_bus = || at_rest(time_job(yog, "true").0);
    let whole_process = || at_rest(time_process("yog", &["run", "true"]));
    let agent = yog.start("say hello");
    yog.finish(&agent);
    let agents = || {
        yog.message(&agent, "run: true");
        yog.finish(&agent);
        let job = yog.job(&handle_after(yog.model.requests_for("say hello").pop().unwrap().last_result(), "[job "));
        let row = ops::await_row(json!({"verb": "job.exit", "job": job["handle"]}));
        at_rest(Duration::from_micros((row.number("ts_usec") - job.number("started_usec")) as u64))
    };

    let [bare, over_the_bus, whole_process, agents] =
        interleaved(ROUNDS, [&bare, &over_the_bus, &whole_process, &agents]);
    bare.print("systemd-run --wait true");
    for (label, samples) in
        [("Jobs.Run true", over_the_bus), ("yog run true", whole_process), ("an agent's true, to its row", agents)]
    {
        samples.print(label);
        at_most("  ratio", samples.median() / bare.median(), "x", TARGET_RATIO);
    }
}

fn output(yog: &Yog, shape: &str, command: &str) {
    let into_a_file = || {
        let time = time_process("bash", &["-c", &format!("{command} > output")]);
        std::fs::remove_file(home().join("output")).unwrap();
        time
    };
    let as_a_job = || {
        let (time, job) = time_job(yog, command);
        assert_has(&job, json!({"output_bytes": GIB}));
        await_no_jobs();
        time
    };
    let [file, job] = interleaved(OUTPUT_ROUNDS, [&into_a_file, &as_a_job]);
    println!("  1 GiB, {shape}");
    file.print("  into a file (in memory)");
    job.print("  as a job");
    at_most("  ratio", job.median() / file.median(), "x", TARGET_RATIO);

    // In a run of its own, because watching takes a core.
    let peaks = peaks_during(|| drop(cli(&["run", "--wait", "600", command]).ok()));
    for (process, megabytes) in peaks {
        at_most(&format!("  peak of {process}"), megabytes, "MB", TARGET_MB);
    }
}

/// The highest resident size of each kind of yog's processes, as last seen before it ended.
fn peaks_during(work: impl FnOnce() + Send) -> BTreeMap<&'static str, f64> {
    let kinds = [
        ("\0serve\0", "the server"),
        ("\0host\0", "the host"),
        ("\0job-ended\0", "the exit hook"),
        ("yog\0run\0", "yog run"),
    ];
    let mut peaks = BTreeMap::new();
    std::thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            for process in std::fs::read_dir("/proc").unwrap().flatten() {
                let [line, status] = ["cmdline", "status"]
                    .map(|file| std::fs::read_to_string(process.path().join(file)).unwrap_or_default());
                if let Some((_, kind)) =
                    kinds.iter().find(|(words, _)| line.contains(words) && status.contains("VmHWM:"))
                {
                    let peak = peaks.entry(*kind).or_insert(0.0);
                    *peak = (field(&status, "VmHWM:") / 1024.0).max(*peak);
                }
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    assert_eq!(peaks.len(), kinds.len(), "not every process was seen: {peaks:?}");
    peaks
}

fn many(yog: &Yog) {
    let lock = std::fs::File::create(home().join("lock")).unwrap();
    lock.lock().unwrap();
    let began = Instant::now();
    let jobs = std::thread::scope(|scope| {
        let start = |n| scope.spawn(move || yog.launch(&format!("flock --shared lock echo {n}"), json!({})));
        Vec::from_iter(Vec::from_iter((0..AT_ONCE).map(start)).into_iter().map(|call| call.join().unwrap()))
    });
    await_true("every job to run", || {
        systemd::command_lines().iter().filter(|line| line.starts_with("flock ")).count() == AT_ONCE
    });
    row("100 jobs, until all run", began.elapsed().as_secs_f64(), "s", "");
    row("  the server", usage::memory().resident_mb, "MB", "resident");

    let began = Instant::now();
    drop(lock);
    for (n, job) in jobs.iter().enumerate() {
        assert_has(&yog.await_exit(job), json!({"exit": 0, "output": format!("{n}\n")}));
    }
    row("  until all have a result", began.elapsed().as_secs_f64(), "s", "ending at the same moment");
}
