//! What a history costs: the disk that a conversation takes at rest, and the work of a start beside many.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::long::{await_end, use_window};
use crate::samples::{Samples, at_most, row};
use crate::support::clients::CHECKOUT;
use crate::support::world::World;
use crate::support::*;
use crate::usage;

/// A workspace has up to this many conversations at rest before they are packed.
const STARTS: usize = 16;

pub fn at_rest() {
    // Real code compresses far less than any text that a script makes up.
    let files = sh(&format!("find {CHECKOUT}/src -name '*.rs' -size -12k | sort")).ok();
    let files = Vec::from_iter(files.lines().map(str::to_owned));
    let step = AtomicUsize::new(0);
    let yog = Yog::scripted(move |request| {
        if request.wants_summary() {
            return say("Checklist:\n- [ ] go on");
        }
        let (steps, kind) = request.goal().split_once(' ').unwrap();
        let at = step.fetch_add(1, Ordering::SeqCst);
        match kind {
            _ if at == steps.parse::<usize>().unwrap() => {
                step.store(0, Ordering::SeqCst);
                say("Done.")
            }
            "files read" => say("I will read the next file.").then(bash(&format!("cat {}", files[at]))),
            _ => say("I will count on, and see what that prints.").then(bash(&format!("seq {at} {}", at + 40))),
        }
    });
    use_window(&yog);
    let repo = story::repository();
    for (goal, name) in [("5 files read", "five"), ("100 files read", "hundred"), ("300 short commands", "short")] {
        cli(&["workspace", "create", name]).ok();
        let space = || {
            let folder = data().join("workspaces").join(name);
            let printed = Cmd::new("du", &["--summarize", "--block-size=1", "."]).dir(folder).ok();
            printed.split_whitespace().next().unwrap().parse::<f64>().unwrap()
        };
        // The first conversation also makes the folders that all share.
        await_end(&yog.start_with("0 at all", json!({"workspace": name, "directory": repo.dir()})));
        pack();
        let before = space();
        let agent = yog.start_with(goal, json!({"workspace": name, "directory": repo.dir()}));
        await_end(&agent);
        let text = cli(&["transcript", &agent, "--full"]).json();
        let text = text.items().iter().map(|part| part.text("text").len()).sum::<usize>() as f64;
        let loose = space() - before;
        pack();
        println!("  {goal}: {:.0} KB of text", text / 1000.0);
        row("  as it ends", loose / text, "x", "");
        at_most("  packed", (space() - before) / text, "x", 5.0);
        let began = Instant::now();
        cli(&["steps", &agent]).ok();
        row("  bringing it back", began.elapsed().as_secs_f64() * 1000.0, "ms", "once");
    }
}

pub fn start_beside_many() {
    let (yog, repo) = (Yog::ready(), story::repository());
    let starts = |count: usize| {
        let start = |_| {
            let before = usage::cpu_of_units();
            yog.finish(&yog.start_in(&repo, "say hello"));
            systemd::await_no_drivers();
            std::thread::sleep(Duration::from_millis(200));
            usage::cpu_of_units() - before
        };
        Samples::of((0..count).map(start))
    };
    // The very first Start also makes the workspace.
    starts(1);
    let first = starts(5);
    first.print("CPU of the first starts");
    let mut laid = 0;
    for conversations in [3000, 10_000] {
        yog.stop_server();
        World::lay_beside("home", laid..conversations);
        laid = conversations;
        let began = Instant::now();
        pack();
        row("taking them in and packing", began.elapsed().as_secs_f64(), "s", "once");
        while yog.bus.call("Manager.Status", &[], json!({}))["indexing"] != 0 {
            std::thread::sleep(Duration::from_millis(200));
        }
        std::thread::sleep(Duration::from_secs(3));
        let beside = starts(STARTS);
        beside.print(&format!("beside {conversations}"));
        at_most("  against the first", beside.median() / first.median(), "x", 1.5);
    }
}

/// Packs every conversation, however long that takes.
pub fn pack() {
    let gc = std::process::Command::new("yog").args(["gc", "--remove", "--json"]).output().unwrap();
    let packed = &serde_json::from_slice::<Value>(&gc.stdout).unwrap_or_else(|_| panic!("{gc:?}"))["packed"];
    assert!(packed["failure"].is_null(), "{packed}");
}
