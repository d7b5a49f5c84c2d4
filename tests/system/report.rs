//! `yog report`.

use crate::manual::{examples, is_printed};
use crate::support::tasks::{Backlog, title};
use crate::support::*;

fn script(request: &Request) -> Reply {
    match (title(request), request.round()) {
        ("Add a greeting", 0) => bash("echo hello > greeting.txt"),
        ("Add a greeting", _) => say("greeting.txt now says hello."),
        ("Pick a database", _) => {
            call("ask", json!({"question": "Which database?", "choices": ["SQLite", "Postgres"]}))
        }
        ("Break it", 0) => bash("touch broken"),
        _ => obey(request),
    }
}

#[test]
fn the_report_has_what_was_delivered_what_failed_what_waits_what_was_refused_and_the_cost() {
    session(|| {
        let shop = Backlog::scripted(script);
        let yog = &shop.yog;
        assert_contains(&cli(&["report"]).ok(), "Nothing has happened");
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let gate = "test ! -e broken || { echo error: it is broken; exit 1; }";
        yog.configure(&format!("fleet: {{returns: 0}}\nprojects:\n  ~/shop:\n    gate: '{gate}'\n"));
        let [greeting, database] = ["Add a greeting", "Pick a database"].map(|title| shop.add(title));
        shop.fleet(2, true);
        shop.await_closed(&greeting);
        shop.await_idle("no task can start: 1 waiting for your answer");
        let (command, shown) = examples("docs/report.md").remove(0);
        let printed = sh(&command).ok();
        assert!(is_printed(&shown, &printed), "it printed:\n{printed}");

        let broken = shop.add("Break it");
        let blocked = shop.add_with("Later", json!({"needs": [database]}));
        shop.await_why(&broken, "gave up");
        let unattended = yog.start_with("run: git push # <img src=x> \x1b[2J", json!({"unattended": true}));
        yog.finish(&unattended);
        let failed = yog.start("fail");
        yog.rest(&failed);

        let report = cli(&["report"]).json();
        let commit = shop.repo.git(&["rev-parse", "main"]);
        let wanted =
            json!({"task": greeting, "commit": commit, "added_lines": 1, "summary": "greeting.txt now says hello."});
        assert_has(&report["delivered"][0], wanted);
        assert_contains(&report["delivered"][0]["checks"].to_string(), "test ! -e broken");
        assert_has(&report["failed"][0], json!({"task": broken, "lines": ["error: it is broken"]}));
        assert_has(&report["failed"][1], json!({"agent": failed, "next": [format!("yog nudge {failed}")]}));
        assert_contains(report["failed"][1].text("why"), "the scripted model refuses");
        assert_eq!(report["refused"].column("agent"), [&unattended]);
        assert_eq!(report["finished"].column("agent"), [&unattended]);
        assert_has(&report["not_started"][0], json!({"task": blocked, "why": format!("is blocked by {database}")}));
        assert_eq!(format!("{:.2}", report["cost_usd"].as_f64().unwrap()), "0.77");

        let page = cli(&["report", "--format", "markdown"]).ok();
        assert_contains(&page, "## Refused");
        assert!(!page.contains(" <img") && !page.contains('\x1b') && !cli(&["report"]).ok().contains('\x1b'), "{page}");
        let of_shop = shop.cli(&["report", "-C", "."]).json();
        assert_has(&of_shop, json!({"refused": [], "finished": []}));
        assert_eq!(format!("{:.2}", of_shop["cost_usd"].as_f64().unwrap()), "0.55");
        // What waits is there however long ago that began.
        let later = cli(&["report", "--since", "0s"]).json();
        assert_has(&later, json!({"delivered": [], "refused": [], "finished": [], "calls": 0}));
        assert_eq!(later["waiting"].column("task"), [&database]);
        assert_contains(&cli(&["report", "--since", "soon"]).exits(2).stderr, "such as 12h");
    });
}
