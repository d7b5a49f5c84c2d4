//! What a long conversation costs in input that a provider's cache cannot serve.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;

use crate::samples::{at_most, row};
use crate::support::world::WORDS;
use crate::support::*;

const WINDOW: u64 = 100_000;
const COST_STEPS: usize = 300;
const COST_TARGET: f64 = 2.0;

pub fn cost() {
    let repo = Repo::new("project");
    let mut rng = Rng::with_seed(1);
    for step in 0..COST_STEPS {
        let bytes = rng.usize(200..12_000);
        repo.write(&format!("file{step}"), prose(&mut rng, bytes));
    }
    let step = AtomicUsize::new(0);
    let yog = Yog::scripted(move |request| {
        if request.wants_summary() {
            return say(&prose(&mut Rng::with_seed(request.tokens()), 8000));
        }
        let step = step.fetch_add(1, Ordering::SeqCst) % (COST_STEPS + 1);
        let mut rng = Rng::with_seed(step as u64);
        let remarks = think(&prose(&mut rng, 400)).then(say(&prose(&mut rng, 150)));
        let path = format!("file{step}");
        match (request.goal(), step % 4) {
            _ if step == COST_STEPS => say("Done."),
            ("mostly reading", 0) | ("mostly writing", 1..) => {
                let bytes = rng.usize(200..6000);
                remarks.then(call("write", json!({"path": format!("new/{path}"), "content": prose(&mut rng, bytes)})))
            }
            _ => remarks.then(call("read_file", json!({"path": path}))),
        }
    });
    use_window(&yog);

    for goal in ["mostly reading", "mostly writing"] {
        let earlier = yog.model.requests().len();
        converse(&repo, goal);
        let requests = &yog.model.requests()[earlier..];
        let summaries = requests.iter().filter(|request| request.wants_summary()).count();
        assert_eq!(requests.len() - summaries, COST_STEPS + 1);
        let (whole, uncached) = (conversation_bytes(requests) as f64, uncached_bytes(requests) as f64);
        let cuts = requests.windows(2).filter(|pair| !pair[1].entries.starts_with(&pair[0].entries)).count();
        row(goal, whole / 1e6, "MB", &format!("of conversation, with {cuts} cuts, of which {summaries} are summaries"));
        at_most("  input with no cached prefix", uncached / whole, "x", COST_TARGET);
    }
}

pub fn use_window(yog: &Yog) {
    yog.model.stand_in_for(Server::default().with_window(WINDOW));
    cli(&["model", PROVIDER, "claude-sonnet-5", "--window", &WINDOW.to_string()]).ok();
}

/// Runs a conversation to its end, however long that takes.
pub fn converse(repo: &Repo, goal: &str) {
    await_end(cli(&["start", goal]).dir(repo).json().text("handle"));
}

pub fn await_end(agent: &str) {
    while cli(&["wait", agent, "--timeout", "30"]).run().code == Some(124) {}
    cli(&["wait", agent]).ok();
}

fn prose(rng: &mut Rng, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        text += WORDS[rng.usize(..WORDS.len())];
        text.push(if rng.u8(..8) == 0 { '\n' } else { ' ' });
    }
    text
}

/// The JSON of each block, without the mark that asks for caching, which is no part of the prompt.
fn blocks<'a>(lists: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let unmarked = |block: &Value| {
        let mut block = block.clone();
        block.as_object_mut().unwrap().remove("cache_control");
        block.to_string()
    };
    lists.into_iter().flat_map(|list| list.items()).map(unmarked).collect()
}

/// A request in the order in which Anthropic caches it.
fn prompt(request: &Request) -> Vec<String> {
    let messages = request.body["messages"].items().iter().map(|message| &message["content"]);
    blocks([&request.body["tools"], &request.body["system"]].into_iter().chain(messages))
}

/// The first request, and then each reply and its result as they were first sent.
fn conversation_bytes(requests: &[Arc<Request>]) -> usize {
    let newest_step = |request: &Arc<Request>| {
        blocks(request.body["messages"].items().iter().rev().take(2).map(|message| &message["content"]))
    };
    let steps = requests[1..].iter().filter(|request| !request.wants_summary()).flat_map(newest_step);
    prompt(&requests[0]).into_iter().chain(steps).map(|block| block.len()).sum()
}

/// Of each request, what follows the longest run of whole blocks with which an earlier request began.
fn uncached_bytes(requests: &[Arc<Request>]) -> usize {
    let (mut prefixes, mut bytes) = (HashSet::new(), 0);
    for request in requests {
        let mut prefix = DefaultHasher::new();
        for block in prompt(request) {
            block.hash(&mut prefix);
            if prefixes.insert(prefix.finish()) {
                bytes += block.len();
            }
        }
    }
    bytes
}
