//! Handles, and the notes that mention them.

use std::collections::BTreeSet;

use crate::support::view::cache;
use crate::support::world::World;
use crate::support::*;

#[test]
fn handles_are_unique_free_of_look_alikes_and_outlast_the_server_and_its_cache() {
    session(|| {
        let _world = World::lay("old", 60);
        let yog = Yog::without_provider(obey);
        let agents = Value::from(yog.list());
        let notes = Value::from_iter((0..10).map(|number| yog.ask("Manager.Note", &[&format!("note {number}")])));
        let rows = Value::from(ops::all());
        let all = [agents.column("handle"), notes.column("handle"), rows.column("id")].concat();
        assert_eq!(BTreeSet::from_iter(&all).len(), 70 + rows.items().len());
        for handle in all {
            let plain = |c: char| (c.is_ascii_uppercase() || c.is_ascii_digit()) && !"0O1IL".contains(c);
            assert!(handle.len() == 6 && handle.chars().all(plain), "{handle}");
        }

        yog.crash_server();
        assert_eq!(yog.list(), agents.items());
        yog.stop_server();
        std::fs::remove_dir_all(cache()).unwrap();
        assert_eq!(yog.list(), agents.items());
        yog.stop_server();
        for file in std::fs::read_dir(cache()).unwrap().flatten() {
            let bytes = std::fs::read(file.path()).unwrap();
            write(file.path(), &bytes[..bytes.len() / 2]);
        }
        assert_eq!(yog.list(), agents.items());
    });
}

#[test]
fn any_handle_resolves_in_either_case_bare_or_decorated() {
    session(|| {
        let _world = World::lay("old", 1);
        let yog = Yog::without_provider(obey);
        let (agent, note) = (yog.handle("agent0"), yog.ask("Manager.Note", &["remember this"]));
        let op = ops::all().pop().unwrap();
        for (handle, kind) in [(agent.as_str(), "agent"), (note.text("handle"), "note"), (op.text("id"), "op")] {
            for bare in [handle.to_owned(), handle.to_lowercase()] {
                for spelling in [format!("#{bare}"), format!("[{bare}]"), format!("`{bare}`"), bare] {
                    assert_has(&yog.ask("Manager.Resolve", &[&spelling]), json!({"handle": handle, "kind": kind}));
                    assert!(cli(&["show", &spelling]).ok().starts_with(handle));
                }
            }
        }
        assert_eq!(yog.transcript(&format!("[{}]", agent.to_lowercase())), yog.transcript(&agent));
        for unknown in ["K7M2QX", "K7M2Q", "#", "", "K7M2Qé"] {
            yog.bus.refused("NotFound", "Manager.Resolve", &[unknown], json!({}));
        }
        yog.bus.refused("NotFound", "Agents.Get", &[note.text("handle")], json!({}));
    });
}

#[test]
fn a_note_is_found_from_every_handle_that_it_mentions() {
    session(|| {
        let _world = World::lay("old", 3);
        let yog = Yog::without_provider(obey);
        let [one, two, other] = ["agent0", "agent1", "agent2"].map(|name| yog.handle(name));
        let text = format!("#{one} broke what `{}` made, twice ({one}).\nNot K7M2QX or x{other}.", two.to_lowercase());
        let first = cli(&["note", "-"]).stdin(&text).json();
        assert_eq!(first["mentions"].items().len(), 2, "{first}");
        let op = ops::all().pop().unwrap();
        let second =
            yog.ask("Manager.Note", &[&format!("[{}] about {one}: see {}", first.text("handle"), op.text("id"))]);

        yog.stop_server();
        std::fs::remove_dir_all(cache()).unwrap();
        let notes = |handle: &str| yog.ask("Manager.Resolve", &[handle])["notes"].clone();
        assert_eq!(notes(&one), json!([first, second]));
        assert_eq!(notes(&two), json!([first]));
        assert_eq!(notes(first.text("handle")), json!([second]));
        assert_eq!(notes(op.text("id")), json!([second]));
        assert_eq!(notes(&other), Value::Null);
        assert_contains(&cli(&["show", &two]).ok(), &text);
        yog.bus.refused("InvalidArgs", "Manager.Note", &[" \n"], json!({}));
        yog.bus.refused("LimitExceeded", "Manager.Note", &[&"x".repeat(1 << 20)], json!({}));

        yog.bus.call("Workspaces.Delete", &["old"], json!({"agents": true}));
        assert_contains(&yog.bus.refused("NotFound", "Manager.Resolve", &[&two], json!({})), "yog search");
        yog.await_index();
        assert_eq!(yog.ask("Manager.Search", &[&two]).column("handle"), [first.text("handle")]);
    });
}
