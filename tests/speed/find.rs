//! Finding and seeing things among 10,000 conversations: each page of the web view, and search.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::samples::{Samples, at_most, interleaved, row};
use crate::support::browser::Browser;
use crate::support::web::Web;
use crate::support::world::{WORDS, World};
use crate::support::*;
use crate::{history, storage, usage};

const CONVERSATIONS: usize = 10_000;
const CALLS: usize = 100_000;
const TASKS: usize = 5000;
/// The agent whose pages are timed takes this many steps, and adds a file of this many lines in each.
const STEPS: usize = 40;
const LINES: usize = 100;
const TARGET_MS: f64 = 100.0;
const ROUNDS: usize = 11;

pub fn run() {
    let yog = Yog::scripted(|request| match request.replies() {
        step @ 0..STEPS => {
            bash(&format!(r#"seq -f '    total += weigh("part {step}", %g)  # in grams' {LINES} | tee part{step}.py"#))
        }
        _ => say("Done."),
    });
    let repo = Repo::new("project");
    let agent = yog.start_with("Weigh the parts", json!({"directory": repo.dir(), "worktree": true}));
    cli(&["wait", &agent]).ok();
    history::import(&repo, TASKS, |number| (format!("Mend part {number}"), WORDS.join(" "), Vec::new()));
    yog.stop_server();
    history::lengthen_ops(CALLS);
    history::lengthen_ledger(CALLS);
    World::lay("bench", CONVERSATIONS);
    println!("  {CONVERSATIONS} conversations, {TASKS} tasks, and {CALLS} each of model calls and verdicts");
    storage::pack();
    yog.ask("Tasks.Board", &[]);
    while yog.ask("Manager.Status", &[])["indexing"] != 0 {
        std::thread::sleep(Duration::from_millis(200));
    }
    pages(&yog, &agent);
    searches(&yog);
}

fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn pages(yog: &Yog, agent: &str) {
    let (web, old) = (Web::open(), yog.handle("agent0"));
    let job = yog.bus.call("Jobs.List", &[], json!({"agent": agent}))[0].text("handle").to_owned();
    let pages = [
        ("Attention", "/".into()),
        ("Agents", "/agents".into()),
        ("Agents, the last page", format!("/agents?after={}", yog.handle("agent50"))),
        ("Board", "/board".into()),
        ("Jobs", "/jobs".into()),
        ("Verdicts", "/verdicts".into()),
        ("Verdicts of an old agent", format!("/verdicts?agent={old}")),
        ("Spending", "/spending".into()),
        ("Spending by agent", "/spending?by=agent".into()),
        ("Report", "/report".into()),
        ("Search", "/search?q=lexer".into()),
        ("An agent", format!("/{agent}")),
        ("An old agent", format!("/{old}")),
        ("Review", format!("/{agent}/review")),
        ("Steps", format!("/{agent}/steps")),
        ("A step", format!("/{agent}/steps/{STEPS}")),
        ("A job", format!("/{job}")),
        ("A task", format!("/{}", history::id(7))),
    ];
    println!("\n  From the request to the page's last byte");
    for (name, path) in &pages {
        let [times] = interleaved(ROUNDS, [&|| timed(|| drop(web.page(path)))]);
        at_most(name, times.median(), "ms", TARGET_MS);
    }

    println!("\n  From following a link until Chromium, with no GPU, has laid the page out");
    let browser = Browser::launch();
    let tab = browser.signed_in();
    for (name, path) in &pages {
        let follow = format!(
            "import('/assets/page.js').then(async ({{ go }}) => {{
                const began = performance.now();
                await go('{path}');
                document.body.getBoundingClientRect();
                return performance.now() - began;
            }})"
        );
        let follow = || {
            // The page before is painted meanwhile.
            std::thread::sleep(Duration::from_millis(300));
            Duration::from_secs_f64(tab.eval(&follow).as_f64().unwrap() / 1000.0)
        };
        let [times] = interleaved(5, [&follow]);
        row(name, times.median(), "ms", "");
    }
    browser.close();
}

fn searches(yog: &Yog) {
    let turn = Cell::new(0);
    let search = |words: &str| {
        turn.set(turn.get() + 7919);
        let text = words.replace('#', &format!("needle{}x", turn.get() % CONVERSATIONS));
        timed(|| assert_ne!(yog.bus.call("Manager.Search", &[&text], json!({"matches": "best"})), json!([])))
    };
    let kinds = [
        ("An identifier", "#"),
        ("Common words", "lexer queue"),
        ("A typo", "lexre"),
        ("A sentence", "why did the worker hold the mutex while the stream was blocked"),
    ];
    let measure = || {
        for (name, words) in kinds {
            at_most(name, Samples::of((0..ROUNDS).map(|_| search(words))).median(), "ms", TARGET_MS);
        }
    };
    println!("\n  Search by words");
    measure();

    println!("\n  The fused search");
    let embedding = timed(|| {
        cli(&["meaning", "on", &embedding::folder()]).ok();
        yog.await_vectors();
    });
    let cache = std::fs::read_dir(home().join(".cache/yog")).unwrap().flatten();
    let vectors = cache.filter(|file| file.file_name().to_string_lossy().starts_with("vectors-"));
    let megabytes = vectors.map(|file| file.metadata().unwrap().len()).sum::<u64>() >> 20;
    row("Embedding, from nothing", embedding.as_secs_f64(), "s", &format!("once; the vectors take {megabytes} MB"));
    let before = usage::memory().anonymous_mb;
    row("The first, with the model's load", search("#").as_secs_f64() * 1000.0, "ms", "once");
    measure();
    row("The server's further memory", usage::memory().anonymous_mb - before, "MB", "anonymous");
}
