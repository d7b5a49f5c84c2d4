//! The D-Bus interface: what `dbus/` promises, and the conventions that every method keeps.

use regex::Regex;

use crate::support::interface::{members, served};
use crate::support::*;

#[test]
fn the_xml_in_the_repository_matches_the_running_service() {
    session(|| {
        cli(&["install"]).ok();
        let (written, served) =
            (members(&read(concat!(env!("CARGO_MANIFEST_DIR"), "/dbus/org.yog.Yog1.xml"))), served());
        let only_in = |these: &[String], those: &[String]| {
            Vec::from_iter(these.iter().filter(|line| !those.contains(line)).cloned())
        };
        let (stale, missing) = (only_in(&written, &served), only_in(&served, &written));
        assert!(
            stale.is_empty() && missing.is_empty(),
            "only in the file: {stale:#?}\nonly in the service: {missing:#?}"
        );
    });
}

#[test]
fn the_published_signatures_hold_and_every_method_ends_with_options() {
    session(|| {
        let (yog, served) = (Yog::without_provider(obey), served());
        for published in [
            "Agents method Start(in s goal, in a{sv} options, out a{sv} ",
            "Agents method Message(in s agent, in s text, in a{sv} options, out a{sv} ",
            "Agents method Stop(in s agent, in a{sv} options, out a{sv} ",
            "Agents method Nudge(in s agent, in a{sv} options, out a{sv} ",
            "Agents method Get(in s agent, in a{sv} options, out a{sv} ",
            "Agents method Scan(in s workspace, in a{sv} options, out a{sv} ",
            "Agents method List(in a{sv} options, out aa{sv} ",
            "Agents signal Changed( a{sv} agent)",
        ] {
            assert_contains(&served.join("\n"), &format!("{}.{published}", bus::NAME));
        }

        let shape =
            Regex::new(r"^org\.yog\.Yog1\.(\w+) method (\w+)\(((?:in \S+ \w+, )*)in a\{sv\} options(, out [^,]*)*\)$")
                .unwrap();
        for method in served.iter().filter(|member| member.contains(" method ")) {
            let parts = shape.captures(method).unwrap_or_else(|| panic!("{method} breaks the convention"));
            let inputs: Vec<&str> = parts[3].split_terminator(", ").collect();
            if inputs.iter().all(|input| input.starts_with("in s ")) {
                let (name, args) = (format!("{}.{}", &parts[1], &parts[2]), vec!["x"; inputs.len()]);
                assert_contains(&yog.bus.refused("InvalidArgs", &name, &args, json!({"unheard_of": 1})), "unheard_of");
            }
        }
    });
}

#[test]
fn records_have_native_types_and_an_integer_option_takes_any_integer_type() {
    session(|| {
        let yog = Yog::ready();
        for _ in 0..2 {
            yog.finish(&yog.start("say hello"));
        }
        for integer in ["y", "n", "q", "i", "u", "x", "t"] {
            let reply = bus::busctl_call("Agents.List", &["a{sv}", "1", "limit", integer, "1"]).exits(0).json();
            let [agent] = reply["data"][0].items() else { panic!("a limit of type {integer} gave {reply}") };
            let types = ["handle", "stoppable", "attention", "updated_usec"].map(|key| agent[key].text("type"));
            assert_eq!(types, ["s", "b", "as", "x"]);
            assert_has(agent, json!({"parent": null, "failure": null, "held": null}));
        }
    });
}

#[test]
fn a_slow_call_delays_no_other() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let other = yog.start("hang");
        // git runs the hook as it makes the worktree, which holds Start for as long as the test likes.
        let hook = repo.pause_in_hook("post-checkout");
        let mut slow = cli(&["start", "--worktree", "say hello"]).dir(&repo).spawn();
        hook.await_pause();

        yog.stop(&other);
        yog.finish(&yog.start("say hello"));
        assert!(slow.is_running());
        hook.resume();
        slow.finish().expect_exit(0);
    });
}
