//! Limits on memory, processes and CPU, per job and per agent tree, and the readings.

use crate::Check;
use crate::support::jobs::{handle_after, until};
use crate::support::systemd::{SERVER, property};
use crate::support::*;

pub const CHECKS: &[Check] = &[
    ("readings", "a result has every reading", readings),
    ("oom", "a job that runs out of memory dies alone, and the model and the operator are told why", one_oom),
    ("job-processes", "a job cannot pass its limit on processes", job_processes),
    ("job-cpu", "a job gets no more CPU than its limit", job_cpu),
    ("tree-memory", "the jobs of an agent tree share its limit on memory", tree_memory),
    ("tree-processes", "an agent tree cannot pass its limit on processes", tree_processes),
    ("tree-cpu", "the jobs of an agent tree share its limit on CPU", tree_cpu),
];

const MIB: i64 = 1 << 20;
/// Unlike bash, sh gives up at the first fork that fails.
const HUNDRED_PROCESSES: &str = "sh -c 'for n in $(seq 100); do sleep 60 & done'";
const BUSY: &str = "while ((SECONDS < 8)); do :; done";

/// `tail` holds a whole line in memory, here until `then` has ended.
fn allocate(mebibytes: i64, then: &str) -> String {
    format!("(head -c {mebibytes}M /dev/zero; {then}) | tail -n 1 | wc -c")
}

fn configured(yaml: &str) -> Yog {
    let yog = Yog::installed();
    yog.configure(yaml);
    yog
}

fn agent_under(project: &str, yaml: &str) -> Dialogue {
    configured(yaml);
    Dialogue::begin_with(project, json!({}))
}

fn readings() {
    let yog = configured("");
    let doctor = cli(&["doctor"]).run().said();
    assert_contains(&doctor, "the kernel enforces them");

    let job = yog.run(&format!("for n in $(seq 20); do sleep 3 & done; {}; wait", allocate(48, "true")));
    let row = ops::await_row(json!({"verb": "job.exit", "job": job["handle"]}));
    let stalls = ["cpu_pressure_usec", "memory_pressure_usec", "io_pressure_usec"];
    for key in ["wall_usec", "cpu_usec", "memory_peak", "pids_peak"].into_iter().chain(stalls) {
        println!("  {key}: {}", job.number(key));
        assert_eq!(row[key], job[key], "{key}");
    }
    assert!((48 * MIB..128 * MIB).contains(&job.number("memory_peak")));
    assert!((21..32).contains(&job.number("pids_peak")));
    assert!(job.number("wall_usec") >= 3_000_000 && job.number("cpu_usec") > 0);
}

fn one_oom() {
    let dialogue = agent_under("oom", "limits:\n  job:\n    memory: 64M\n");
    let (yog, server) = (&dialogue.yog, property(SERVER, "InvocationID"));
    let bystanders = [dialogue.detach(&until("go")), yog.launch(&until("oom/go"), json!({}))];
    let driver = yog.get(&dialogue.agent)["unit"].clone();

    let result = dialogue.bash(&format!("echo before the end; {}", allocate(256, "true")));
    println!("  the model is told: {result:?}");
    for part in ["Exit code: 137", "before the end", "ran out of memory", "64.0 MiB", "limits.job.memory"] {
        assert_contains(&result, part);
    }
    let job = yog.job(&handle_after(&result, "[job "));
    assert_has(&job, json!({"exit": 137, "reason": "oom"}));
    assert!((56 * MIB..=65 * MIB).contains(&job.number("memory_peak")), "{job:#}");
    let entry = &journal::await_entries(&[&format!("YOG_JOB={}", job.text("handle")), "YOG_VERB=job.exit"], 1)[0];
    assert_contains(entry.text("MESSAGE"), "ran out of memory");
    assert_contains(&cli(&["run", "--wait", "40", &allocate(256, "true")]).exits(137).stderr, "ran out of memory");

    assert_eq!((&yog.get(&dialogue.agent)["unit"], property(SERVER, "InvocationID")), (&driver, server));
    dialogue.repo.write("go", "");
    for job in bystanders {
        assert_has(&yog.await_exit(&job), json!({"exit": 0, "reason": "exited"}));
    }
    assert_contains(&dialogue.bash("echo still here"), "still here");
    dialogue.finish();
}

fn job_processes() {
    let job = configured("limits:\n  job:\n    processes: 20\n").run(HUNDRED_PROCESSES);
    println!("  at most {} of 20; {}", job["pids_peak"], job["notices"]);
    assert_eq!(job["pids_peak"], 20);
    assert_ne!(job["exit"], 0);
    assert_contains(&job["notices"].to_string(), "limits.job.processes");
}

/// The CPU time of these jobs over the time from the first start to the last end.
fn cores(jobs: &[Value]) -> f64 {
    let all = |key| jobs.iter().map(move |job| job.number(key));
    all("cpu_usec").sum::<i64>() as f64 / (all("ended_usec").max().unwrap() - all("started_usec").min().unwrap()) as f64
}

fn job_cpu() {
    let used = cores(&[configured("limits:\n  job:\n    cpu: 0.25\n").run(BUSY)]);
    println!("  {used:.2} cores of 0.25");
    assert!((0.1..0.28).contains(&used));
}

fn tree_memory() {
    let dialogue = agent_under("memory", "limits:\n  job:\n    memory: 300M\n  agent:\n    memory: 320M\n");
    let first = dialogue.detach(&allocate(220, &format!("touch full; {}", until("go"))));
    await_true("the first job to have its memory", || dialogue.repo.has("full"));
    let second = handle_after(&dialogue.bash(&allocate(160, "true")), "[job ");
    dialogue.repo.write("go", "");
    let jobs = [first, second].map(|job| dialogue.yog.await_exit(&job));
    assert_contains(&dialogue.bash("echo still here"), "still here");
    dialogue.finish();

    let killed = Vec::from_iter(jobs.iter().filter(|job| job["reason"] == "oom"));
    let [killed] = killed[..] else { panic!("wanted one job to be killed: {jobs:#?}") };
    println!("  killed at {} MiB: {}", killed.number("memory_peak") / MIB, killed["failure"]);
    assert_contains(killed.text("failure"), "limits.agent.memory");
}

fn tree_processes() {
    let dialogue = agent_under("processes", "limits:\n  agent:\n    processes: 50\n");
    let result = dialogue.bash(HUNDRED_PROCESSES);
    println!("  the model is told: {result:?}");
    assert!((25..=50).contains(&dialogue.yog.job(&handle_after(&result, "[job ")).number("pids_peak")));
    dialogue.finish();
    assert_contains(&result, "limits.agent.processes");
}

fn tree_cpu() {
    let dialogue = agent_under("cpu", "limits:\n  agent:\n    cpu: 0.5\n");
    let start = call("bash", json!({"command": BUSY, "wait": 0}));
    // The driver shares the limit, and on an emulated processor one wait is too short for several of its steps.
    await_true("the conversation to be made", || dialogue.yog.get(&dialogue.agent)["id"].is_string());
    dialogue.reply(start.clone().then(start));
    let list = || dialogue.yog.bus.call("Jobs.List", &[], json!({"agent": dialogue.agent}));
    (1..=2).for_each(|count| await_true("a job to start", || list().items().len() >= count));
    let jobs = list();
    let used = cores(&Vec::from_iter(jobs.column("handle").iter().map(|job| dialogue.yog.await_exit(job))));
    println!("  {used:.2} cores of 0.5, by two jobs");
    assert!((0.15..0.55).contains(&used));
    dialogue.yog.stop(&dialogue.agent);
}
