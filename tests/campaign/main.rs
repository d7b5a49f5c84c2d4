//! The fault campaign: agents, a fleet and clients work while the provider misbehaves and processes are killed.
//! Afterwards nothing that was acknowledged may be lost, nothing done twice, and nothing left behind.
//!
//! The seed fixes what the clients ask for, which faults come in which order, and which model calls fail. The
//! scheduler decides what each fault hits, so two runs with one seed still differ.

#[path = "../support/mod.rs"]
mod support;

mod checks;
mod clients;
mod faults;
mod provider;
mod settle;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use support::*;

pub struct Plan {
    seed: u64,
    agents: usize,
    tasks: usize,
    /// Beside the starts.
    actions: usize,
    server_kills: usize,
}

/// The operator's own uncommitted work, in the project that the fleet delivers to.
const UNCOMMITTED: [(&str, &str); 2] = [("README", "A project, half edited.\n"), ("draft", "Not yet added.\n")];

const CONFIG: &str = "\
model_calls: {silence: 2s}
ops: {rotate_at: 64K}
fleet: {tries: 1000, retry_after: 5ms}
desktop: {notifications: off}
storage: {pack_after: 100ms}
";

pub struct Stage {
    plan: Plan,
    provider: Arc<provider::Provider>,
    /// The fleet's project, and the one in which clients claim tasks by hand.
    project: Repo,
    by_hand: Repo,
    model: Model,
}

fn main() -> ExitCode {
    if is_run_for_other_tests("campaign") {
        return ExitCode::SUCCESS;
    }
    let seed = std::env::var("YOG_TEST_SEED").map_or(1, |seed| seed.parse().expect("the seed is a number"));
    let (plan, minutes) = match std::env::var("YOG_TEST_CAMPAIGN").as_deref() {
        Ok("long") => (Plan { seed, agents: 50, tasks: 24, actions: 500, server_kills: 200 }, 40),
        _ => (Plan { seed, agents: 8, tasks: 4, actions: 40, server_kills: 12 }, 8),
    };
    session_main(Duration::from_secs(minutes * 60), || run(plan))
}

fn run(plan: Plan) {
    let (began, Plan { seed, agents, tasks, .. }) = (Instant::now(), &plan);
    println!("The campaign, with seed {seed}: {agents} agents and a fleet on {tasks} tasks. The model is scripted.");
    println!("About half of all agents are litany's. The scripted program conducts the others.");
    let stage = set(plan);
    let storm = faults::Storm::default();
    let book = std::thread::scope(|threads| {
        threads.spawn(|| storm.rage(&stage.plan));
        let book = clients::work(&stage, &storm);
        storm.end();
        book
    });
    println!("Faults: {}", storm.tally());
    stage.provider.calm();
    println!("Model calls: {}", stage.provider.tally());
    println!("Requests: {}", book.tally());

    let yog = Yog { bus: Bus::connect(), model: Model::serve(obey) };
    settle::settle(&stage, &yog);
    let (programs, litanys): (Vec<_>, Vec<_>) = yog.list().into_iter().partition(|agent| agent["engine"].is_string());
    println!("Agents: {} of litany's, and {} of the program's", litanys.len(), programs.len());
    assert!(!litanys.is_empty() && !programs.is_empty());
    let failed = checks::ALL.iter().filter(|(promise, check)| {
        let breaches = check(&stage, &yog, &book);
        println!("{}: {promise}", if breaches.is_empty() { "ok" } else { "FAILED" });
        breaches.iter().take(10).for_each(|breach| println!("    {breach}"));
        !breaches.is_empty()
    });
    let failed = failed.count();
    println!("It took {:.0?}.", began.elapsed());
    assert_eq!(failed, 0, "checks failed, with seed {}", stage.plan.seed);
}

fn set(plan: Plan) -> Stage {
    write_config(&(CONFIG.to_owned() + &programs::scripted_engine()));
    faults::replace_binary();
    Cmd::new(faults::binary(), &["install"]).ok();
    let provider = Arc::new(provider::Provider::new(plan.seed));
    let script = provider.clone();
    let yog = Yog { bus: Bus::connect(), model: Model::serve(move |request| script.reply(request)) };
    yog.use_protocol(Protocol::Anthropic);
    yog.bus.call("Policy.SetPrice", &[PROVIDER, MODEL], json!({"input": provider::PRICE, "output": provider::PRICE}));

    let (project, by_hand) = (Repo::new("project"), Repo::new("by-hand"));
    UNCOMMITTED.iter().for_each(|(file, text)| project.write(file, text));
    yog.bus.call("Tasks.StartFleet", &[], json!({"directory": project.dir(), "cap": 3, "auto_close": true}));
    Stage { plan, provider, project, by_hand, model: yog.model }
}
