//! `YOG_CONTEXT`, and `yog status --prompt`.

use rustix::process::Signal;

use crate::support::tasks::{Backlog, work};
use crate::support::view::signal_server;
use crate::support::*;

#[test]
fn all_that_is_started_in_a_context_and_all_that_it_causes_carries_its_name() {
    session(|| {
        let shop = Backlog::scripted(|request| if request.goal() == "work" { work(request) } else { obey(request) });
        let (yog, name) = (&shop.yog, "my shop=1");
        let within = |args: &[&str]| shop.cli(args).env("YOG_CONTEXT", name);
        yog.finish(&yog.start("run: true"));
        let id = shop.add("work");
        let before = ops::all().len();

        let agent = within(&["start", "delegate: run: true"]).json().text("handle").to_owned();
        yog.finish(&agent);
        yog.message(&agent, "run: git push");
        yog.await_held(&agent);
        yog.answer(&agent, "refuse", "call");
        yog.finish(&agent);
        within(&["run", "true"]).ok();
        within(&["fleet", "start", "--cap", "1", "--auto-close", "--until-empty"]).ok();
        shop.await_closed(&id);
        ops::await_row(json!({"verb": "fleet.stop"}));

        let rows = ops::all().split_off(before);
        let without = Vec::from_iter(rows.iter().filter(|row| row["context"] != name));
        assert!(without.is_empty(), "{without:#?}");
        await_true("the journal to have those rows", || {
            let entries = journal::entries(&[&format!("YOG_CONTEXT={name}")]);
            rows.iter().all(|row| entries.iter().any(|entry| entry["YOG_ID"] == row["id"]))
        });
        for list in [&["list"][..], &["attention"], &["job", "list"], &["ops", "-n", "500"], &["verdicts"]] {
            let (all, own) = (within(list).json(), cli(list).args(&["--context", name]).json());
            assert!(own.column("context").iter().all(|own| *own == name), "{own}");
            assert!((1..all.items().len()).contains(&own.items().len()), "{list:?} gave {own}");
        }
        let calls = yog.model.requests().len() - 2;
        assert_eq!(cli(&["spend", "--context", name]).json()[0]["calls"], calls);
        assert_has(&cli(&["report", "--context", name]).json(), json!({"calls": calls}));
        assert_contains(&cli(&["start", "hello"]).env("YOG_CONTEXT", "a\nb").exits(1).stderr, "not a valid context");
    });
}

#[test]
fn a_prompt_gets_its_counts_without_the_bus_even_from_a_server_that_hangs() {
    session(|| {
        let prompt = |context: &str| {
            cli(&["status", "--prompt"])
                .env("YOG_CONTEXT", context)
                .env("DBUS_SESSION_BUS_ADDRESS", "none:")
                .exits(0)
                .said()
        };
        assert_eq!(prompt(""), "");
        let yog = Yog::ready();
        yog.finish(&yog.start("hello"));
        cli(&["start", "hang"]).env("YOG_CONTEXT", "here").ok();
        await_true("the counts", || prompt("") == "yog 1▶ 1!\n");
        signal_server(Signal::STOP);
        assert_eq!([prompt("here"), prompt("elsewhere"), prompt("a\nb")], ["yog 1▶\n", "", ""]);
        signal_server(Signal::CONT);
        yog.stop_server();
        assert_eq!(prompt(""), "");
        assert_eq!(systemd::property(systemd::SERVER, "ActiveState"), "inactive");
    });
}
