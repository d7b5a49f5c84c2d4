//! A checkpoint after a one-file change in a large repository, beside `git status`.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use crate::samples::{Samples, at_most, interleaved, row};
use crate::support::*;

const ROUNDS: usize = 21;
/// So many folders, each with so many folders, each with so many files.
const LAYOUT: [usize; 3] = [50, 100, 20];
const TARGET_RATIO: f64 = 2.0;
/// The changed file, the three folders above it, and a page of the database to spare.
const TARGET_KIB: f64 = 16.0;

fn stored_bytes() -> u64 {
    let vaults = std::fs::read_dir(state().join("checkpoints")).unwrap();
    vaults.map(|vault| vault.unwrap().metadata().unwrap().len()).sum()
}

fn large_repository() -> Repo {
    let ignored = ["*.o", "*.log", "*.tmp", "/build/", "node_modules/", "__pycache__/", ".env"];
    let (repo, mut random) = (Repo::with("large", &[(".gitignore", &ignored.join("\n"))]), fastrand::Rng::with_seed(7));
    for number in 0..LAYOUT.iter().product() {
        let (outer, inner) = (number / (LAYOUT[1] * LAYOUT[2]), number / LAYOUT[2] % LAYOUT[1]);
        let text: String = (0..32).map(|line| format!("let value_{line} = {:#x};\n", random.u64(..))).collect();
        repo.write(&format!("package-{outer}/module-{inner}/source-{}.rs", number % LAYOUT[2]), text);
    }
    repo.git(&["config", "gc.auto", "0"]);
    repo.commit("Add the sources");
    repo
}

pub fn run() {
    let (yog, repo) = (Yog::ready(), large_repository());
    // Both git and yog read a file again for as long as it is newer than their last look at it.
    std::thread::sleep(Duration::from_secs(3));
    repo.git(&["status"]);
    let agent = yog.start_in(&repo, "say hello");
    yog.finish(&agent);
    let listed = || yog.ask("Agents.Checkpoints", &[&agent]).items().to_vec();
    let duration = |checkpoint: &Value| Duration::from_micros(checkpoint.number("duration_usec") as u64);
    let (first, at_first) = (listed().remove(0), stored_bytes());
    row("files", first.number("files") as f64, "", &format!("{} MiB", first.number("bytes") >> 20));
    row("the first checkpoint", duration(&first).as_secs_f64(), "s", &format!("stores {} MiB", at_first >> 20));

    let (changes, waits) = (Cell::new(0), RefCell::new(Vec::new()));
    let status = || {
        let began = Instant::now();
        repo.git(&["status"]);
        began.elapsed()
    };
    let checkpoint = || {
        let file = format!("package-{0}/module-{0}/source-0.rs", changes.replace(changes.get() + 1));
        repo.write(&file, repo.read(&file) + "// One more line.\n");
        let (earlier, began) = (yog.model.requests().len(), Instant::now());
        yog.message(&agent, "say hello");
        await_true("the request", || yog.model.requests().len() > earlier);
        waits.borrow_mut().push(yog.model.requests()[earlier].arrived - began);
        yog.finish(&agent);
        let before_turn = listed().into_iter().rfind(|own| own["occasion"] == "before_turn").unwrap();
        assert_has(&before_turn, json!({"changed_files": 1}));
        duration(&before_turn)
    };
    let [status, checkpoint] = interleaved(ROUNDS, [&status, &checkpoint]);
    status.print("git status");
    checkpoint.print("a checkpoint");
    at_most("ratio", checkpoint.median() / status.median(), "x", TARGET_RATIO);
    Samples::of(waits.into_inner().into_iter()).print("Message to the model's call");
    let stored = (stored_bytes() - at_first) as f64 / f64::from(changes.get()) / 1024.0;
    at_most("stored for a change of 1 KiB", stored, "KiB", TARGET_KIB);
}
