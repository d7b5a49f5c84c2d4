//! `yog export`, and the manual's queries on what it writes.

use crate::support::model::Entry;
use crate::support::*;

const FILES: [(&str, &str); 3] = [("parquet", "history.parquet"), ("jsonl", "history.jsonl"), ("nquads", "history.nq")];
/// The handle that stands for any agent's in the manual.
const EXAMPLE: &str = "K7M2QX";

/// The manual's blocks of code in this language.
fn examples<const N: usize>(language: &str) -> [String; N] {
    let page = read(format!("{}/docs/export.md", clients::CHECKOUT));
    let opening = format!("```{language}\n");
    let blocks = page.split(&opening).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned());
    Vec::from_iter(blocks).try_into().unwrap()
}

fn query<const N: usize>(queries: [(&str, &str); N]) -> [Value; N] {
    let answers = clients::script("query.py").stdin(json!(queries[..]).to_string()).exits(0).json();
    answers.items().to_vec().try_into().unwrap()
}

fn rows(file: &str) -> Vec<Value> {
    read(home().join(file)).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_manuals_queries_give_the_right_answers_in_every_format() {
    session(|| {
        let yog = Yog::scripted(|request| {
            let is_first = !request.entries.iter().any(|entry| matches!(entry, Entry::Assistant(..)));
            let delegates =
                is_first && !request.goal().starts_with("run:") && request.everything().contains("Delegate it");
            if delegates { dispatch("run: echo child") } else { obey(request) }
        });
        // A reply's usual 100 tokens in and 10 out then cost a dollar.
        cli(&["price", PROVIDER, MODEL, "5000", "50000"]).ok();
        let repo = Repo::new("project");
        let work_on = |title: &str| {
            let task = cli(&["task", "create", title]).dir(&repo).json().text("id").to_owned();
            let agent = yog.start_with("", json!({"directory": repo.dir(), "task": task}));
            yog.finish(&agent);
            (task, agent)
        };
        let ((dear, parent), (cheap, _)) = (work_on("Delegate it"), work_on("Do nothing"));
        let dear_calls = yog.model.requests().len() - 1;
        let child = yog.await_child(&parent);
        yog.finish(&yog.start("run: sleep 0.3"));
        let odd = "echo '\"quoted\" \\ <a> 🦀\u{1b}\u{2028}'\nprintf 'a\\0b\\377'";
        yog.run(odd);
        jobs::await_no_jobs();
        systemd::await_no_drivers();

        let jobs = yog.bus.call("Jobs.List", &[], json!({}));
        let counts = json!({"ops": ops::all().len(), "calls": yog.model.requests().len(), "jobs": 3});
        for (format, file) in FILES {
            assert_has(&cli(&["export", "--format", format, "--output", file]).json(), counts.clone());
        }

        let mut by_time = jobs.items().to_vec();
        by_time.sort_by_key(|job| -job.number("wall_usec"));
        let slowest = Value::from_iter(by_time.iter().map(|job| job.number("wall_usec") / 1000));
        let is_of_tree = |row: &&Value| row["agent"] == parent || row["agent"] == child;
        let mut caused = Vec::from_iter(ops::all().iter().filter(is_of_tree).map(|row| row.text("summary").to_owned()));
        caused.push("echo child".into());
        caused.extend(vec![MODEL.to_owned(); dear_calls]);
        caused.sort();
        let today = yog.bus.call("Policy.Spend", &[], json!({"by": "day"}))[0]["group"].clone();
        let costs = json!([
            {"day": today, "task": dear, "usd": dear_calls as f64},
            {"day": today, "task": cheap, "usd": 1.0},
        ]);

        let [parquet, jsonl, sql @ ..] = examples::<5>("sql").map(|text| text.replace(EXAMPLE, &parent));
        let sparql = examples::<3>("sparql").map(|text| text.replace(EXAMPLE, &parent));
        let [a, b, c] = sql.each_ref().map(|text| ("sql", text.as_str()));
        let [x, y, z] = sparql.each_ref().map(|text| ("sparql", text.as_str()));
        let (columns, forget) = (("sql", "DESCRIBE history"), ("sql", "DROP VIEW history"));
        let answers = query([("sql", &parquet), columns, a, b, c, forget, ("sql", &jsonl), a, b, c, x, y, z]);
        for answers in [&answers[2..5], &answers[7..10], &answers[10..]] {
            assert_eq!(answers[0], costs);
            assert_eq!(Value::from_iter(answers[1].items().iter().map(|job| job.number("duration_ms"))), slowest);
            assert!(answers[1].column("command").contains(&odd), "{:#}", answers[1]);
            assert!(answers[2].column("time").iter().map(|time| time.trim_end_matches('Z')).is_sorted());
            let mut what = answers[2].column("what");
            what.sort();
            assert_eq!(what, caused);
        }

        let (columns, manual) =
            (answers[1].column("column_name"), read(format!("{}/docs/export.md", clients::CHECKOUT)));
        for row in rows("history.jsonl") {
            for key in row.as_object().unwrap().keys().filter(|key| *key != "ts") {
                assert!(columns.contains(&key.as_str()), "Parquet has no column for {key}");
                assert!(row["kind"] != "call" || manual.contains(&format!("`{key}`")), "the manual lacks {key}");
            }
        }
    });
}

#[test]
fn a_long_history_streams_whole_and_a_failed_export_leaves_no_trace() {
    session(|| {
        const OPS: usize = 9000;
        const CALLS: usize = 2500;
        let yog = Yog::installed();
        yog.run("true");
        // Stand-ins for a long past: three rotated logs of more than a batch each, with a torn line, and a ledger.
        let line = |n| format!("{}\n", json!({"id": format!("old{n}"), "ts_usec": n, "stdout": "x".repeat(400)}));
        for file in 0..3 {
            let lines = String::from_iter((file * OPS / 3..(file + 1) * OPS / 3).map(line));
            write(state().join(format!("ops.{:06}.jsonl", file + 1)), lines + "{\"id\":\"to");
        }
        let ledger = format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {CALLS})
             INSERT INTO ledger (at, day, purpose, provider, model, cost) SELECT i, '1970-01-01', 'agent', 'p', 'm', 0.5 FROM n"
        );
        rusqlite::Connection::open(state().join("state.db")).unwrap().execute(&ledger, []).unwrap();
        jobs::await_no_jobs();

        let mut wanted = Vec::from_iter((0..OPS).map(|n| format!("old{n}")));
        wanted.extend(ops::all().iter().map(|row| row.text("id").to_owned()));
        sh("ln -s elsewhere.jsonl link && touch elsewhere.jsonl && yog export --only op --output link").ok();
        assert_eq!(Value::from(rows("elsewhere.jsonl")).column("id"), wanted);

        // `script` gives it a terminal, and `cat` a pipe in place of a file.
        let shown = Cmd::new("script", &["-qec", "yog export --only call --output calls", "/dev/null"]).ok();
        assert_contains(&shown, "\r1000 calls, 40 %");
        sh("yog export --format parquet --output - | cat >history.parquet").ok();
        let sums = "SELECT count(DISTINCT id) AS records, sum(cost_usd) AS usd FROM 'history.parquet'";
        assert_eq!(
            query([("sql", sums)])[0],
            json!([{"records": wanted.len() + CALLS + 1, "usd": CALLS as f64 / 2.0}])
        );
        let cut = Cmd::new("bash", &["-o", "pipefail", "-c", "yog export --output - | head -n 1"]).exits(0);
        assert_has(&cut.json(), json!({"id": "old0", "kind": "op", "time": "1970-01-01T00:00:00.000000Z"}));

        assert_contains(&cli(&["export", "--output", "no/such"]).exits(1).stderr, "No such file");
        assert_contains(&cli(&["export", "--output", "/dev/full"]).exits(1).stderr, "No space");
        yog.bus.refused("InvalidArgs", "Manager.History", &["op"], json!({"after": "x"}));
        yog.bus.refused("InvalidArgs", "Manager.History", &["agent"], json!({}));

        write(home().join("out/earlier"), "kept");
        systemd::systemctl(&["kill", "--signal=STOP", systemd::SERVER]).ok();
        let export = cli(&["export", "--output", "out/earlier"]).spawn();
        await_true("the export to begin", || sh("ls -A out").ok() != "earlier\n");
        export.signal(rustix::process::Signal::TERM);
        assert_eq!(export.finish().code, None);
        assert_eq!(sh("ls -A out; cat out/earlier").ok(), "earlier\nkept");
    });
}

#[test]
fn json_exports_and_markdown_keep_text_as_text() {
    session(|| {
        let text = "a\u{9b}2J b\u{202e}c <img src=x onerror=alert(1)>";
        let yog = Yog::scripted(move |_| say(text));
        let agent = yog.start(text);
        yog.finish(&agent);
        for command in [
            &["show", &agent, "--json"][..],
            &["follow", &agent, "--json"],
            &["export", "-o", "-"],
            &["export", "-o", "-", "--format", "nquads"],
        ] {
            let printed = cli(command).ok();
            assert!(printed.contains(r"a\u009b2J b\u202ec") && !printed.contains(['\u{9b}', '\u{202e}']), "{printed}");
        }
        assert_eq!(cli(&["show", &agent]).json()["title"], text);
        let page = cli(&["transcript", &agent, "--format", "markdown"]).ok();
        assert!(page.contains("&lt;img") && !page.contains(['<', '\u{9b}', '\u{202e}']), "{page}");
    });
}
