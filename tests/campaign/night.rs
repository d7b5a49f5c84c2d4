//! The campaign's night: a fleet works through 30 imported tasks with nobody there, and the report accounts for each.

#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use support::jobs::SERVE;
use support::tasks::{Backlog, title};
use support::*;

const TASKS: usize = 30;
const CAP: usize = 4;
/// The provider goes down at this model call.
const OUTAGE_AT: usize = 30;
const OUTAGE: Duration = Duration::from_secs(5);
const SECTIONS: [&str; 6] = ["delivered", "waiting", "failed", "finished", "at_work", "not_started"];

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    Works,
    Asks,
    IsHeld,
    Overspends,
    LeavesServer,
}

impl Habit {
    /// Every third task has trouble, beginning with the first.
    fn of(task: usize) -> Self {
        let troubles = [Self::Asks, Self::IsHeld, Self::Overspends, Self::LeavesServer];
        if task.is_multiple_of(3) { troubles[task / 3 % troubles.len()] } else { Self::Works }
    }

    fn needs_operator(self) -> bool {
        !matches!(self, Self::Works | Self::LeavesServer)
    }
}

fn work(request: &Request) -> Reply {
    let name = title(request);
    match (request.replies(), Habit::of(name["task-".len()..].parse().unwrap())) {
        (0, Habit::Works) => bash("ls"),
        (0, Habit::Asks) => call("ask", json!({"question": "Which database?"})),
        (0, Habit::IsHeld) => bash("git push"),
        (0, Habit::Overspends) => bash("ls").usage(2_000_000, 0),
        (0, Habit::LeavesServer) => call("bash", json!({"command": SERVE, "wait": 0})),
        (1, _) => bash(&format!("echo done > {name}")),
        _ => say(&format!("Wrote {name}.")),
    }
}

#[derive(Default)]
struct Provider {
    calls: AtomicUsize,
    refusals: AtomicUsize,
    went_down: OnceLock<Instant>,
}

impl Provider {
    fn reply(&self, request: &Request) -> Reply {
        if self.calls.fetch_add(1, SeqCst) >= OUTAGE_AT && self.went_down.get_or_init(Instant::now).elapsed() < OUTAGE {
            self.refusals.fetch_add(1, SeqCst);
            return http_error(503, "the scripted model is down");
        }
        work(request)
    }
}

fn main() -> ExitCode {
    if is_run_for_other_tests("night") {
        return ExitCode::SUCCESS;
    }
    session_main(Duration::from_secs(10 * 60), run)
}

fn run() {
    println!("A night: {TASKS} imported tasks at a cap of {CAP}. The model is scripted.");
    let (began, provider) = (Instant::now(), Arc::new(Provider::default()));
    let script = provider.clone();
    let shop = Backlog::scripted(move |request| script.reply(request));
    shop.yog.configure("jobs: {server_after: 2s}\nprojects: {~/shop: {gate: test -e README}}\n");
    cli(&["price", PROVIDER, MODEL, "1", "1"]).ok();
    shop.cli(&["task", "import"]).stdin(String::from_iter((0..TASKS).map(|task| format!("- [ ] task-{task}\n")))).ok();
    shop.cli(&["fleet", "start", "--auto-close", "--until-empty", "--budget", "1", "--cap", &CAP.to_string()]).ok();

    let parked = names(Habit::needs_operator);
    watch_until(&shop, "the outage", || provider.refusals.load(SeqCst) > 0);
    shop.yog.crash_server();
    let wanted = format!("no task can start: {} waiting for your answer", parked.len());
    watch_until(&shop, "the morning", || shop.yog.ask("Tasks.Fleets", &[])[0]["idle"] == wanted.as_str());
    println!(
        "The provider refused {} calls. It was morning after {:.0?}.",
        provider.refusals.load(SeqCst),
        began.elapsed()
    );
    let report = check_report(&shop, &names(|habit| !habit.needs_operator()), &parked);
    println!("ok: {} tasks are delivered, {} wait, and the report has each once", TASKS - parked.len(), parked.len());

    for matter in report["waiting"].items() {
        let command = matter["next"][0].as_str().unwrap();
        sh(&command.replace("ANSWER", "SQLite").replace("USD", "5")).ok();
    }
    watch_until(&shop, "the fleet to end", || shop.yog.ask("Tasks.Fleets", &[]) == json!([]));
    check_report(&shop, &names(|_| true), &[]);
    shop.assert_tidy();
    println!("ok: the report's commands got the others delivered, and never more than {CAP} agents ran");
    println!("It took {:.0?}.", began.elapsed());
}

/// The titles of the tasks with some habits, sorted.
fn names(is_wanted: impl Fn(Habit) -> bool) -> Vec<String> {
    let mut names =
        Vec::from_iter((0..TASKS).filter(|task| is_wanted(Habit::of(*task))).map(|task| format!("task-{task}")));
    names.sort();
    names
}

/// Waits for something that takes minutes, and checks meanwhile that the cap holds.
fn watch_until(shop: &Backlog, what: &str, has_happened: impl Fn() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        let running = shop.yog.ask("Manager.Status", &[]).number("running");
        assert!(running <= CAP as i64, "{running} agents run:\n{}", cli(&["list"]).ok());
        assert!(began.elapsed() < Duration::from_secs(240), "gave up waiting for {what}:\n{}", cli(&["report"]).ok());
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Checks that the report has just these tasks, and that it agrees with the repository and the ledger.
fn check_report(shop: &Backlog, delivered: &[String], waiting: &[String]) -> Value {
    // A task is closed a moment before its gate ends, and is under way until then.
    await_true("the last gate to end", || cli(&["report"]).json()["at_work"].items().is_empty());
    let report = cli(&["report"]).json();
    let titles = SECTIONS.map(|section| {
        let mut titles = report[section].column("title");
        titles.sort();
        titles
    });
    assert_eq!(titles, [delivered, waiting, &[], &[], &[], &[]], "{}", cli(&["report"]).ok());
    assert_eq!(shop.delivered().len(), delivered.len());
    for delivery in report["delivered"].items() {
        let name = delivery.text("title");
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only", delivery.text("commit")]), name);
        assert_has(delivery, json!({"summary": format!("Wrote {name}."), "added_lines": 1}));
    }
    let spent: f64 = cli(&["spend"]).json().items().iter().map(|day| day["cost_usd"].as_f64().unwrap()).sum();
    assert!((report["cost_usd"].as_f64().unwrap() - spent).abs() < 1e-9, "{spent} is spent");
    report
}
