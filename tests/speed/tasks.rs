//! Reading a large board, refilling a fleet's slot, and working through a whole backlog.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::history::{id, import};
use crate::samples::{at_most, interleaved, row};
use crate::support::tasks::{Backlog, title, work};
use crate::support::*;
use crate::wire::Wire;

const BOARD_TASKS: usize = 5000;
const BOARD_ROUNDS: usize = 41;
const BOARD_TARGET_MS: f64 = 50.0;
const SLOT_ROUNDS: usize = 21;
const SLOT_TARGET: f64 = 1.5;
const BACKLOG_TASKS: usize = 100;
const CAP: u32 = 16;

/// The title of the tasks whose agent keeps its slot until [`REPLY`] is sent.
const HOLDS: &str = "holds";
static REPLY: Mutex<Option<Sender<()>>> = Mutex::new(None);

pub fn run() {
    let mut shop = Backlog::scripted(|request| match title(request) {
        HOLDS => {
            let (reply, released) = channel();
            *REPLY.lock().unwrap() = Some(reply);
            released.recv().map_or_else(|_| model::hang(), |()| say("Done."))
        }
        "bare" => say("Done."),
        _ => work(request),
    });
    board(&shop);
    shop.repo = Repo::new("backlog");
    backlog(&shop);
    shop.repo = Repo::new("slots");
    slot(&shop);
}

fn board(shop: &Backlog) {
    println!("  A board of {BOARD_TASKS} open tasks, of which every third is blocked");
    let body = world::WORDS.join(" ").repeat(6);
    import(&shop.repo, BOARD_TASKS, |number| {
        (format!("Mend part needle{number}x"), body.clone(), Vec::from_iter((number % 3 == 2).then(|| number - 1)))
    });
    let (wire, changes) = (Wire::connect(), Cell::new(0));
    let board = || wire.list("Tasks.Board", None, BOARD_TASKS);
    board();
    // The indexer would take a core from what is being timed.
    await_true("the tasks to be indexed", || {
        let hits = shop.yog.ask("Manager.Search", &[&format!("needle{}x", BOARD_TASKS - 1)]);
        hits.items().first().is_some_and(|hit| hit["kind"] == "task" && hit["incomplete"] != true)
    });
    let [unchanged] = interleaved(BOARD_ROUNDS, [&board]);
    let list = || {
        let (began, mut list) = (Instant::now(), std::process::Command::new("yog"));
        assert!(list.args(["bl", "list", "--json"]).current_dir(&shop.repo).output().unwrap().status.success());
        began.elapsed()
    };
    let after_a_change = || {
        let title = format!("Changed {}", changes.replace(changes.get() + 1));
        shop.cli(&["bl", "update", &id(0), "--title", &title]).ok();
        board()
    };
    let [list, changed] = interleaved(5, [&list, &after_a_change]);
    list.print("  yog bl list --json");
    unchanged.print("  Tasks.Board");
    changed.print("  just after a bl update");
    at_most("  Tasks.Board", unchanged.median(), "ms", BOARD_TARGET_MS);
}

fn backlog(shop: &Backlog) {
    println!(
        "  A backlog of {BACKLOG_TASKS} tasks at a cap of {CAP}, with --auto-close; all but the first {CAP} need two"
    );
    // Each task reads the files of those that it needs, so it changes nothing unless they were delivered before it.
    import(&shop.repo, BACKLOG_TASKS, |number| {
        let needs = number.checked_sub(CAP as usize).map_or(Vec::new(), |earlier| vec![earlier, earlier + 1]);
        let reads: String = needs.iter().map(|other| format!("cat part{other} && ")).collect();
        (format!("part{number}"), format!("{reads}echo {number} > part{number}"), needs)
    });
    let closed = || shop.call("Tasks.Board", &[], json!({"column": "closed"})).items().len();
    let (began, mut done) = (Instant::now(), 0);
    shop.fleet(CAP, true);
    while done < BACKLOG_TASKS {
        done = await_some("another task to close", || {
            std::thread::sleep(Duration::from_millis(250));
            Some(closed()).filter(|now| *now > done)
        });
    }
    let seconds = began.elapsed().as_secs_f64();
    shop.call("Tasks.StopFleet", &[], json!({}));

    let mut delivered = shop.delivered();
    delivered.sort_by_key(|subject| subject.split_once(' ').map(|(_, id)| id.to_owned()));
    assert_eq!(delivered, Vec::from_iter((0..BACKLOG_TASKS).map(|number| format!("part{number} [{}]", id(number)))));
    assert_eq!(shop.repo.git(&["rev-list", "--count", "main"]), (BACKLOG_TASKS + 1).to_string());
    assert_eq!(shop.begun().len(), BACKLOG_TASKS);
    shop.assert_tidy();
    await_true("every scope to go", || systemd::units("yog-*.scope").is_empty());
    row("  in all", seconds, "s", &format!("once; {} commits, and no branch, worktree or unit left", delivered.len()));
    row("  for each task", seconds * 1000.0 / BACKLOG_TASKS as f64, "ms", "");
}

/// The slot is free from the moment that the process of its agent's driver ends.
fn slot(shop: &Backlog) {
    println!("  From a freed slot to the next agent's first request");
    let (other, workspace, claims) = (Repo::new("bare"), data().join("workspaces/home"), Cell::new(0));
    for repo in [&shop.repo, &other] {
        import(repo, SLOT_ROUNDS + 2, |_| (HOLDS.into(), String::new(), Vec::new()));
    }
    // Each run ends with only the fleet's one agent running, and that waits for its model.
    let await_calm = || {
        await_true("the fleet's agent to call its model", || REPLY.lock().unwrap().is_some());
        await_some("all else to be at rest", || {
            let units = systemd::units("yog-agent-*");
            (units.len() == 1 && shop.yog.bus.property("Manager.Running") == 1).then(|| units[0].clone())
        })
    };
    shop.fleet(1, false);
    await_calm();

    let bare = || {
        let (earlier, began) = (shop.yog.model.requests().len(), Instant::now());
        let mut claim = std::process::Command::new("yog");
        claim.args(["bl", "claim", &id(claims.replace(claims.get() + 1))]).current_dir(&other);
        assert!(claim.output().unwrap().status.success());
        cli(&["litany", "prompt", workspace.to_str().unwrap(), "bare"]).ok();
        await_calm();
        shop.yog.model.requests()[earlier].arrived - began
    };
    let refill = || {
        let pid = systemd::property(&await_calm(), "MainPID").parse().ok().and_then(Pid::from_raw);
        let driver = pidfd_open(pid.unwrap(), PidfdFlags::empty()).unwrap();
        let earlier = shop.yog.model.requests().len();
        REPLY.lock().unwrap().take().unwrap().send(()).unwrap();
        poll(&mut [PollFd::new(&driver, PollFlags::IN)], None).unwrap();
        let freed = Instant::now();
        await_calm();
        shop.yog.model.requests()[earlier].arrived - freed
    };
    let [bare, refill] = interleaved(SLOT_ROUNDS, [&bare, &refill]);
    bare.print("  bl claim + litany prompt");
    refill.print("  the fleet");
    at_most("  ratio", refill.median() / bare.median(), "x", SLOT_TARGET);
}
