//! The promises. Each check returns its breaches.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::clients::Book;
use crate::support::model::Entry;
use crate::support::view::{cache, server_pid};
use crate::support::*;
use crate::{Stage, UNCOMMITTED, provider};

type Check = fn(&Stage, &Yog, &Book) -> Vec<String>;

pub const ALL: [(&str, Check); 8] = [
    ("every acknowledged message is in its transcript exactly once", messages),
    ("every answered request has one row, and nothing was done twice", requests),
    ("the log and the journal hold the same rows", rows),
    ("every task was delivered once", deliveries),
    ("no uncommitted work was discarded", work),
    ("the ledger agrees with what the provider reported", ledger),
    ("no unit or process is left", leftovers),
    ("the server has the view and the descriptors of one that starts from nothing", server),
];

fn counts<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn repeats<T: Ord + std::fmt::Debug>(what: &str, items: impl IntoIterator<Item = T>) -> Vec<String> {
    let repeated = counts(items).into_iter().filter(|(_, count)| *count > 1);
    repeated.map(|(item, count)| format!("{what} {item:?} is there {count} times")).collect()
}

/// For what is true only a moment after everything is at rest. Only a failing check waits this out.
fn soon(mut breaches: impl FnMut() -> Vec<String>) -> Vec<String> {
    let began = Instant::now();
    loop {
        match breaches() {
            found if found.is_empty() || began.elapsed() > Duration::from_secs(20) => return found,
            _ => std::thread::sleep(Duration::from_millis(200)),
        }
    }
}

fn texts(yog: &Yog, agent: &str, kind: &str) -> Vec<String> {
    let parts = yog.transcript(agent);
    parts.items().iter().filter(|part| part["kind"] == kind).map(|part| part.text("text").to_owned()).collect()
}

fn all_rows() -> Vec<Value> {
    let lines = sh("cat ops*.jsonl").dir(state()).ok();
    lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn history(kind: &str) -> Vec<Value> {
    cli(&["export", "--only", kind, "--output", "-"])
        .ok()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn messages(_: &Stage, yog: &Yog, book: &Book) -> Vec<String> {
    let mut breaches = Vec::new();
    for request in book.of("Agents.Start").chain(book.of("Agents.Message")).chain(book.of("Agents.Interrupt")) {
        let (agent, text) = match (&request.args[..], &request.answer) {
            ([agent, text], _) => (agent.as_str(), text),
            ([goal], Ok(started)) => (started.text("handle"), goal),
            _ => continue,
        };
        let times = texts(yog, agent, "message").iter().filter(|own| *own == text).count();
        if times > 1 || times == 0 && request.answer.is_ok() {
            breaches.push(format!("agent {agent} has {text:?} {times} times"));
        }
    }
    breaches
}

fn requests(_: &Stage, yog: &Yog, book: &Book) -> Vec<String> {
    let rows = counts(all_rows().iter().filter_map(|row| row["request_id"].as_str().map(str::to_owned)));
    let wrong = book
        .requests
        .iter()
        .map(|request| (&request.id, rows.get(&request.id).unwrap_or(&0)))
        .filter(|(_, rows)| **rows != 1);
    let mut breaches = Vec::from_iter(wrong.map(|(id, rows)| format!("request {id} has {rows} rows")));

    let agents = yog.list();
    let titles = agents.iter().map(|agent| agent.text("title")).filter(|title| title.starts_with("Agent "));
    breaches.extend(repeats("the goal", titles));
    breaches.extend(repeats("the task", yog.ask("Tasks.Board", &[]).column("title")));
    yog.await_index();
    breaches.extend(repeats(
        "the note",
        book.of("Manager.Note").flat_map(|note| {
            let hits = yog.ask("Manager.Search", &[&format!("\"{}\"", note.args[0])]);
            vec![&note.args[0]; hits.items().len()]
        }),
    ));
    let lines = sh("cat runs .local/share/yog/scratch/*/marks project/task-*").run().stdout;
    breaches.extend(repeats("the line", lines.lines()));
    let jobs = book.of("Jobs.Run").filter_map(|run| Some((run, yog.job(run.answer.as_ref().ok()?.text("handle")))));
    for (run, _) in jobs.filter(|(_, job)| job["exit"] == 0) {
        let line = run.args[0].split(' ').nth(1).unwrap();
        if lines.lines().all(|own| own != line) {
            breaches.push(format!("{line} is missing"));
        }
    }

    breaches
}

fn rows(_: &Stage, _: &Yog, _: &Book) -> Vec<String> {
    soon(|| {
        let logged = Vec::from_iter(all_rows().iter().map(|row| row.text("id").to_owned()));
        let entries = journal::entries(&["SYSLOG_IDENTIFIER=yog"]);
        let sent = BTreeSet::from_iter(entries.iter().filter_map(|entry| entry["YOG_ID"].as_str().map(str::to_owned)));
        let in_one = Vec::from_iter(
            BTreeSet::from_iter(logged.clone())
                .symmetric_difference(&sent)
                .map(|id| format!("row {id} is only in the {}", if sent.contains(id) { "journal" } else { "log" })),
        );
        [repeats("in the log, row", logged), in_one].concat()
    })
}

fn deliveries(stage: &Stage, _: &Yog, book: &Book) -> Vec<String> {
    let subjects = stage.project.git(&["log", "--format=%s", "main"]);
    let tasks = book
        .of("Tasks.Create")
        .filter(|task| task.args[0].starts_with("Task "))
        .filter_map(|task| task.answer.as_ref().ok());
    let times = tasks.map(|task| (task.text("id"), subjects.matches(&format!("[{}]", task.text("id"))).count()));
    let mut breaches = Vec::from_iter(
        times.filter(|(_, times)| *times != 1).map(|(id, times)| format!("task {id} has {times} commits")),
    );
    let (branches, worktrees) =
        (stage.project.git(&["branch", "--format=%(refname:short)"]), stage.project.git(&["worktree", "list"]));
    breaches.extend(
        branches
            .lines()
            .filter(|name| *name != "main")
            .chain(worktrees.lines().skip(1))
            .map(|stray| format!("{stray} is left")),
    );
    breaches
}

fn work(stage: &Stage, _: &Yog, book: &Book) -> Vec<String> {
    let changed =
        UNCOMMITTED.iter().filter(|(file, text)| !stage.project.has(file) || stage.project.read(file) != *text);
    let mut breaches = Vec::from_iter(changed.map(|(file, _)| format!("the operator's {file} was changed")));

    // A refused Unclaim leaves the worktree as it is.
    let in_worktrees = sh("find .local/state/balls/plugins -name draft -exec cat {} +").run().stdout;
    let kept = stage.by_hand.git(&["log", "--patch", "--diff-merges=first-parent", "--glob=refs/yog/saved", "main"])
        + &in_worktrees;
    breaches.extend(book.drafts.iter().filter(|draft| !kept.contains(*draft)).map(|draft| format!("{draft} is gone")));

    let delivered = stage.project.git(&["log", "--patch", "main"]) + "\n";
    let requests = stage.model.requests();
    let entries =
        requests.iter().filter(|request| request.goal().starts_with("Task ")).flat_map(|request| &request.entries);
    let written = entries.filter_map(|entry| match entry {
        Entry::ToolResult(text) => text.lines().find_map(|line| line.strip_prefix("wrote ")),
        _ => None,
    });
    let missing = BTreeSet::from_iter(written).into_iter().filter(|mark| !delivered.contains(&format!("+{mark}\n")));
    breaches.extend(missing.map(|mark| format!("an agent wrote {mark}, and it was not delivered")));
    breaches
}

/// A call is complete if its reply is in a transcript. One that was cut short may have reported only its input.
fn ledger(stage: &Stage, yog: &Yog, _: &Book) -> Vec<String> {
    let calls = history("call");
    let number = |row: &Value| provider::call_with_input(row.number("input_tokens") as u64);
    let mut breaches = repeats("in the ledger, call", calls.iter().map(number));
    let booked = BTreeMap::from_iter(calls.iter().map(|row| (number(row), row)));
    for (call, row) in &booked {
        if *call >= stage.provider.calls() || row.number("output_tokens") as u64 > provider::usage(*call).1 {
            breaches.push(format!("the provider never reported {row}"));
        }
    }
    for agent in yog.list() {
        for call in texts(yog, agent.text("handle"), "text").iter().filter_map(|text| provider::call_that_said(text)) {
            let row = booked.get(&call).filter(|row| row["agent"] == agent["handle"]);
            if row.is_none_or(|row| row["output_tokens"] != provider::usage(call).1) {
                breaches.push(format!("call {call} reported {:?}, and the ledger has {row:?}", provider::usage(call)));
            }
        }
    }
    let tokens: i64 = calls.iter().map(|row| row.number("input_tokens") + row.number("output_tokens")).sum();
    let spent: f64 = yog.list().iter().filter_map(|agent| agent["cost_usd"].as_f64()).sum();
    let due = tokens as f64 * provider::PRICE / 1e6;
    if (spent - due).abs() > 1e-6 {
        breaches.push(format!("the agents cost ${spent}, and their tokens ${due}"));
    }
    breaches
}

fn leftovers(_: &Stage, _: &Yog, _: &Book) -> Vec<String> {
    soon(|| {
        // A slice that is not transient is one that systemd has made up.
        let left =
            |unit: String| format!("the unit {unit} is left (transient: {})", systemd::property(&unit, "Transient"));
        let units = systemd::units("yog-*").into_iter().map(left);
        let in_yogs_units = |process: &std::fs::DirEntry| {
            let cgroup = std::fs::read_to_string(process.path().join("cgroup")).unwrap_or_default();
            let is_server = process.file_name() == *server_pid().to_string();
            (cgroup.contains("/yog.slice") || cgroup.contains("/yog.service")) && !is_server
        };
        let processes = std::fs::read_dir("/proc").unwrap().flatten().filter(in_yogs_units);
        let name =
            |process: std::fs::DirEntry| std::fs::read_to_string(process.path().join("comm")).unwrap_or_default();
        units.chain(processes.map(|process| format!("the process {} is left", name(process).trim()))).collect()
    })
}

/// By kind or file.
fn open_descriptors() -> BTreeMap<String, usize> {
    let links = std::fs::read_dir(format!("/proc/{}/fd", server_pid()))
        .unwrap()
        .flatten()
        .filter_map(|fd| fd.path().read_link().ok());
    let names = links.map(|link| link.to_string_lossy().split(":[").next().unwrap().to_owned());
    counts(names)
}

/// The server that is compared has seen the end of the storm, the settling, and every check before this one.
fn server(_: &Stage, yog: &Yog, _: &Book) -> Vec<String> {
    yog.await_index();
    let (live, used) = (view(yog), open_descriptors());
    yog.stop_server();
    std::fs::remove_dir_all(cache()).unwrap();
    yog.await_index();
    let rebuilt = view(yog);
    let differing = live.iter().zip(&rebuilt).filter(|(live, rebuilt)| live != rebuilt);
    let mut breaches = Vec::from_iter(differing.map(|(live, rebuilt)| format!("live {live}\n    anew {rebuilt}")));
    if live.len() != rebuilt.len() {
        breaches.push(format!("{} records, and anew {}", live.len(), rebuilt.len()));
    }

    // It connects to systemd for its first unit.
    yog.run("true");
    let fresh = open_descriptors();
    // A few idle connections to the database stay open on purpose.
    let most = |name: &String| if name.contains("state.db") { 16 } else { fresh.get(name).copied().unwrap_or(0) };
    let surplus = used.iter().filter(|(name, count)| **count > most(name));
    breaches.extend(surplus.map(|(name, count)| format!("{count} descriptors of {name}, and not {}", most(name))));
    breaches
}

fn view(yog: &Yog) -> Vec<Value> {
    ["Agents.List", "Agents.Attention", "Tasks.Board"]
        .iter()
        .flat_map(|list| yog.ask(list, &[]).items().to_vec())
        .collect()
}
