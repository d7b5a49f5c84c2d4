//! The benchmark. Each section compares yog with a baseline in the same run, so its ratios hold across machines.
//!
//! `tests/bench` runs every section, and `tests/bench NAME…` runs those named.

#[path = "../support/mod.rs"]
mod support;

mod checkpoints;
mod find;
mod history;
mod jobs;
mod long;
mod programs;
mod samples;
mod start;
mod steps;
mod storage;
mod tasks;
mod usage;
mod verdicts;
mod view;
mod wire;

use std::process::{Command, ExitCode};
use std::time::Duration;

struct Section {
    name: &'static str,
    about: &'static str,
    run: fn(),
}

const SECTIONS: &[Section] = &[
    Section { name: "start", about: "from asking for an agent to the provider receiving its request", run: start::run },
    Section { name: "jobs", about: "a trivial job, a gigabyte of output, and a hundred jobs at once", run: jobs::run },
    Section { name: "verdicts", about: "a step, with an empty and a long history", run: verdicts::run },
    Section { name: "tasks", about: "a large board, refilling a fleet's slot, and a whole backlog", run: tasks::run },
    Section { name: "checkpoints", about: "saving one changed file among 100,000", run: checkpoints::run },
    Section { name: "cost", about: "uncached input over 300 steps with a window of 100k", run: long::cost },
    Section { name: "step", about: "a step with one command, beside Claude Code and Codex", run: steps::beside_others },
    Section { name: "steps", about: "the time of a step, as a conversation grows to 1,000", run: steps::long },
    Section { name: "reads", about: "four calls in one step that only read", run: steps::side_by_side },
    Section { name: "rest", about: "the disk that a conversation takes at rest", run: storage::at_rest },
    Section { name: "crowd", about: "a start beside 10,000 finished conversations", run: storage::start_beside_many },
    Section { name: "programs", about: "Claude Code and Codex as agents, beside each run bare", run: programs::run },
    Section { name: "view-1000", about: "the live view of 1,000 conversations", run: || view::run(1000) },
    Section { name: "view-10000", about: "the live view of 10,000 conversations", run: || view::run(10_000) },
    Section { name: "find", about: "the web view's pages, and search by meaning, at 10,000", run: find::run },
];
const SECTION_TIMEOUT: Duration = Duration::from_secs(3600);

fn main() -> ExitCode {
    // cargo adds `--bench`.
    let mut names: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let find = |name: &str| SECTIONS.iter().find(|section| section.name == name);
    if let Some(unknown) = names.iter().find(|name| find(name).is_none()) {
        eprintln!("There is no section {unknown}. The sections are:");
        SECTIONS.iter().for_each(|section| eprintln!("  {:11} {}", section.name, section.about));
        return ExitCode::from(2);
    }
    if names.is_empty() {
        names.extend(SECTIONS.iter().map(|section| section.name.to_owned()));
    }
    match &names[..] {
        [name] => {
            let offline = ["programs", "step"].contains(&name.as_str()).then_some(support::ONLY_LOOPBACK);
            support::session_main_with(SECTION_TIMEOUT, offline.as_slice(), || measure(find(name).unwrap()))
        }
        // Each in a session of its own, so that none measures what another left behind.
        _ => {
            let passes =
                |name: &&String| Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success();
            if names.iter().filter(passes).count() == names.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
    }
}

fn measure(section: &Section) {
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    let cores = std::thread::available_parallelism().unwrap();
    let files = if std::env::var_os("YOG_TEST_DISK").is_some() { "on disk" } else { "in memory" };
    println!("\n{}: {} ({build} build, {cores} cores, files {files})", section.name, section.about);
    (section.run)();
}
