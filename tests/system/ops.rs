//! The record: `ops.jsonl`, the journal, and Manager.Ops.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::FileExt;

use crate::support::*;

fn page(yog: &Yog, options: Value) -> Value {
    yog.bus.call("Manager.Ops", &[], options)
}

/// A cheap action that leaves a row with `mark` in it.
fn leave_row(yog: &Yog, mark: &str) {
    yog.bus.refused("NotFound", "Agents.Stop", &[mark], json!({}));
}

fn marks(rows: &Value) -> Vec<&str> {
    rows.items().iter().filter_map(|row| row["argv"][0].as_str()).collect()
}

#[test]
fn each_action_is_one_row_one_journal_entry_and_one_signal() {
    session(|| {
        let (yog, repo) = (Yog::without_provider(obey), Repo::new("project"));
        let signals = yog.bus.listen("Manager.Op");
        yog.use_protocol(Protocol::Anthropic);
        let agent = yog.start_with("hang", json!({"directory": repo.dir(), "request_id": "first"}));
        yog.model.await_prompt("hang");
        yog.bus.refused("Refused", "Agents.Nudge", &[&agent], json!({}));
        yog.stop(&agent);
        for query in ["Agents.List", "Manager.Ops", "Manager.Doctor", "Workspaces.Providers"] {
            yog.bus.call(query, &[], json!({}));
        }
        yog.transcript(&agent);

        let rows = Value::from(ops::all());
        assert_eq!(
            rows.column("verb"),
            ["provider.add", "model.set", "agent.start", "agent.nudge", "agent.exit", "agent.stop"]
        );
        assert_eq!(HashSet::<&str>::from_iter(rows.column("id")).len(), 6);
        assert_has(&rows[0], json!({"origin": "world", "exit": 0}));
        assert_has(&rows[2], json!({"origin": "conversation", "exit": 0, "agent": agent, "workspace": "home"}));
        assert_has(&rows[2], json!({"cwd": repo.dir(), "request_id": "first", "truncated": false}));
        assert_has(&rows[3], json!({"exit": 1, "error": "Refused", "agent": agent}));
        assert_contains(rows[3].text("stderr"), "running");
        assert!(rows[4].number("duration_ms") >= 0);

        let entries = journal::await_entries(&["YOG_ORIGIN=world", "YOG_ORIGIN=conversation"], 6);
        assert_eq!(entries.len(), 6);
        let catalog = read(concat!(env!("CARGO_MANIFEST_DIR"), "/units/yog.catalog"));
        for (row, entry) in rows.items().iter().zip(&entries) {
            assert_eq!(row.text("ts"), (row.number("ts_usec") / 1_000_000).to_string());
            assert_ne!(row.text("client"), "");
            for (key, value) in row.as_object().unwrap() {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                assert_eq!(entry.text(&format!("YOG_{}", key.to_uppercase())), text, "{key}");
            }
            assert_has(entry, json!({"SYSLOG_IDENTIFIER": "yog", "MESSAGE": row["summary"]}));
            assert_eq!(entry["PRIORITY"], if row["exit"] == 0 { "6" } else { "4" });
            assert_contains(&catalog, &format!("-- {}\n", entry.text("MESSAGE_ID")));
            assert_eq!(&signals.await_record(json!({"id": row["id"]})), row);
        }
        assert_eq!(signals.all().len(), 6);

        assert_eq!(page(&yog, json!({})), Value::from_iter(ops::all().into_iter().rev()));
        assert_eq!(page(&yog, json!({"failed": true})).column("verb"), ["agent.nudge"]);
        assert_eq!(page(&yog, json!({"agent": agent})).items().len(), 4);
        assert_eq!(cli(&["ops", "--verb", "agent.start"]).json(), json!([rows[2]]));
    });
}

#[test]
fn a_torn_last_line_costs_no_other_row() {
    session(|| {
        let yog = Yog::without_provider(obey);
        let tear = || {
            let mut file = std::fs::File::options().append(true).open(ops::file()).unwrap();
            file.write_all(b"{\"id\":\"TORN99\",\"summary\":\"half a crab \xf0\x9f").unwrap();
        };
        leave_row(&yog, "before");
        tear();
        assert_eq!(marks(&page(&yog, json!({}))), ["before"]);
        leave_row(&yog, "after");
        tear();
        yog.crash_server();
        let signals = yog.bus.listen("Manager.Op");
        leave_row(&yog, "restarted");

        assert_eq!(marks(&page(&yog, json!({}))), ["restarted", "after", "before"]);
        assert_eq!(marks(&ops::all().into()), ["before", "after", "restarted"]);
        signals.await_record(json!({"argv": ["restarted"]}));
    });
}

#[test]
fn many_processes_append_at_once_through_rotations_and_no_row_is_lost() {
    session(|| {
        const AGENTS: usize = 6;
        write_config("ops:\n  rotate_at: 4K\n");
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |_| after(&held).then(say("Done.")));
        let signals = yog.bus.listen("Manager.Op");
        let agents: Vec<String> = (0..AGENTS).map(|_| yog.start("say hello")).collect();
        gate.await_arrivals(AGENTS);

        // Each driver's row is written by a process of its own, while the server writes from several threads.
        gate.open();
        let write_until_drivers_end = |writer: usize| {
            let busy = |n: &usize| *n < 10 || (*n < 100 && yog.bus.property("Manager.Running") != 0);
            (0..).take_while(busy).map(|n| leave_row(&yog, &format!("writer-{writer}-{n}"))).count()
        };
        let refusals: usize = std::thread::scope(|scope| {
            let writers = [0, 1, 2].map(|writer| scope.spawn(move || write_until_drivers_end(writer)));
            writers.map(|writer| writer.join().unwrap()).iter().sum()
        });
        for agent in &agents {
            yog.finish(agent);
        }

        assert!(sh("ls ops*.jsonl").dir(state()).ok().lines().count() > 2, "the file was rotated");
        let lines = sh("cat ops.*.jsonl ops.jsonl").dir(state()).ok();
        let rows: Value = lines.lines().map(|line| serde_json::from_str::<Value>(line).expect(line)).collect();
        assert_eq!(rows.items().len(), 2 + 2 * AGENTS + refusals);

        let mut paged = page(&yog, json!({"limit": 7})).items().to_vec();
        while let older @ [_, ..] = page(&yog, json!({"limit": 7, "after": paged[paged.len() - 1]["id"]})).items() {
            paged.extend_from_slice(older);
        }
        paged.reverse();
        assert_eq!(Value::from(paged).column("id"), rows.column("id"));
        for id in &rows.column("id")[2..] {
            signals.await_record(json!({"id": id}));
        }
    });
}

#[test]
fn the_latest_rows_come_without_reading_the_whole_file() {
    session(|| {
        const HISTORY_BYTES: u64 = 48 << 20;
        let yog = Yog::without_provider(obey);
        leave_row(&yog, "old");
        yog.stop_server();
        let line = read(ops::file());
        let file = std::fs::File::options().write(true).open(ops::file()).unwrap();
        file.write_all_at(line.repeat(HISTORY_BYTES as usize / line.len()).as_bytes(), 0).unwrap();
        ops::skip_journal();

        leave_row(&yog, "new");
        assert_eq!(marks(&page(&yog, json!({"limit": 3}))), ["new", "old", "old"]);
        let counters = read(format!("/proc/{}/io", systemd::property(systemd::SERVER, "MainPID")));
        let bytes_read: u64 = counters.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap();
        assert!(bytes_read < HISTORY_BYTES / 10, "the server has read {bytes_read} bytes since it started");
    });
}

#[test]
fn no_state_depends_on_the_record() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start_with("hang", json!({"request_id": "kept"}));
        let stopped = yog.stop(&agent);
        std::fs::remove_file(ops::file()).unwrap();
        yog.crash_server();
        assert_eq!(yog.get(&agent), stopped);
        assert_eq!(yog.start_with("hang", json!({"request_id": "kept"})), agent);
        assert_eq!(page(&yog, json!({})), json!([]));
    });
}
