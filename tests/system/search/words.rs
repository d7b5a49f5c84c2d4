//! Whole matches, and the index that they come from.

use std::collections::BTreeSet;

use crate::support::view::cache;
use crate::support::world::{WORDS, World};
use crate::support::*;

/// The handles of the hits, best first.
#[track_caller]
fn found(yog: &Yog, text: &str) -> Vec<String> {
    yog.await_index();
    yog.ask("Manager.Search", &[text]).column("handle").into_iter().map(str::to_owned).collect()
}

fn say_in(yog: &Yog, world: &World, number: usize, text: &str) -> String {
    let before = yog.get(&world.ids[number]);
    world.reply(number, text);
    await_true("the reply to be read", || yog.get(&world.ids[number])["last_said"] != before["last_said"]);
    before.text("handle").to_owned()
}

#[test]
fn what_is_said_becomes_searchable_and_goes_with_its_agent() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("Tame the walrus");
        yog.finish(&agent);
        let note = yog.ask("Manager.Note", &["The pelican knows."]);
        yog.await_index();
        let hits = |text| yog.ask("Manager.Search", &[text]);
        let goal = json!({"handle": agent, "agent": agent, "kind": "goal", "excerpt": "Tame the walrus"});
        assert_has(&hits("WALRUS")[0], goal);
        assert_eq!(hits("walrus").items().len(), 1, "a conversation is one hit");
        assert_has(&hits("pelican")[0], json!({"handle": note["handle"], "kind": "note", "incomplete": null}));
        assert_eq!(hits("narwhal"), json!([]));

        yog.message(&agent, "run: printf 'nar%s\\n' whal");
        yog.finish(&agent);
        assert_eq!(found(&yog, "narwhal"), [agent.as_str()]);
        let (hit, parts) = (hits("narwhal")[0].clone(), yog.transcript(&agent));
        assert_has(&hit, json!({"kind": "transcript"}));
        assert_contains(parts.items().iter().find(|part| part["part"] == hit["part"]).unwrap().text("text"), "narwhal");
        assert_contains(&cli(&["search", "narwhal"]).ok(), "Tame the walrus");

        yog.ask("Agents.Delete", &[&agent]);
        assert_eq!([hits("walrus"), hits("narwhal")], [json!([]), json!([])]);
    });
}

#[test]
fn a_hit_has_the_time_of_a_change_that_added_no_text() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |_| after(&held).then(say("Done.")));
        let agent = yog.start("Tame the walrus");
        gate.await_arrivals(1);
        await_true("the goal to be indexed", || found(&yog, "walrus") == [agent.as_str()]);
        yog.stop(&agent);
        let stopped = yog.rest(&agent)["updated_usec"].clone();
        yog.await_index();
        assert_eq!(yog.ask("Manager.Search", &["walrus"])[0]["updated_usec"], stopped);
    });
}

#[test]
fn hits_are_ranked_paged_and_narrowed_to_one_agent() {
    session(|| {
        let world = World::lay("old", 30);
        let yog = Yog::without_provider(obey);
        let about = say_in(&yog, &world, 0, "The deadlock is a deadlock of two locks.");
        let aside = say_in(&yog, &world, 1, &format!("{} perhaps a deadlock", "and so on ".repeat(100)));
        assert_eq!(found(&yog, "deadlock"), [about.as_str(), &aside]);
        assert_eq!(found(&yog, "deadlocks locks"), [about.as_str()]);
        assert_eq!(found(&yog, "\"perhaps a deadlock\""), [aside.as_str()]);
        assert_eq!(found(&yog, "deadl*").len(), 2);
        say_in(&yog, &world, 2, &format!("{} like needle7x", "and so on ".repeat(10)));
        assert_eq!(found(&yog, "needle7x"), ["agent7", "agent2"].map(|name| yog.handle(name)));

        let search = |options| yog.bus.call("Manager.Search", &[WORDS[0]], options);
        let (all, first) = (search(json!({"limit": 100})), search(json!({})));
        assert_eq!(BTreeSet::from_iter(all.column("handle")).len(), 30);
        let rest = search(json!({"after": first.column("handle").pop()}));
        assert_eq!([first.items(), rest.items()].concat(), all.items());
        assert_eq!(search(json!({"agent": "agent1"})).column("handle"), [&aside]);
    });
}

#[test]
fn identifiers_and_other_scripts_are_found_and_no_query_is_an_error() {
    session(|| {
        let world = World::lay("old", 2);
        let yog = Yog::without_provider(obey);
        let text = "See Config::load_all() in src/net/http2.rs, parseHeader, --dry-run, E0308 and v1.2.3. \
            数据库连接失败。データベースが壊れた 연결이 끊어졌습니다 Ошибка Σφάλμα خطأ त्रुटि ฐานข้อมูล café";
        let agent = say_in(&yog, &world, 0, text);
        say_in(&yog, &world, 1, "all load, run dry, 库据数, तारा टोपी");
        let identifiers = ["load_all", "Config::load_all()", "src/net/http2.rs", "parseheader", "--dry-run", "v1.2.3"];
        let scripts = ["数据库", "连接", "データベース", "연결", "ошибка", "ΣΦΆΛΜΑ", "خطأ", "त्रुटि", "ข้อมูล", "cafe"];
        for query in identifiers.into_iter().chain(scripts) {
            assert_eq!(found(&yog, query), [agent.as_str()], "{query}");
        }
        assert_contains(yog.ask("Manager.Search", &["连接"])[0].text("excerpt"), "数据库连接失败");
        assert_eq!(found(&yog, "त्रुटि तारा"), [""; 0]);

        let syntax =
            ["\"", "\"open", "a\"b", "*", "a**", "AND", "a OR", "NOT a", "NEAR(a b, 2)", "text:a", "^a", "(", "-"];
        let others = ["'; DROP TABLE texts; --", "%", "\\", "{a b}: c", "🦀", "\u{200b}", "\u{301}", "a\nb", "\x1b[2J"];
        for query in syntax.into_iter().chain(others).chain(["a* ".repeat(300).as_str()]) {
            yog.ask("Manager.Search", &[query]);
        }
        yog.bus.refused("InvalidArgs", "Manager.Search", &[" "], json!({}));
        yog.bus.refused("LimitExceeded", "Manager.Search", &[&"a ".repeat(100_000)], json!({}));
        assert_eq!(found(&yog, "E0308"), [agent]);
    });
}

#[test]
fn an_index_that_is_stale_deleted_or_corrupt_is_made_whole() {
    session(|| {
        let world = World::lay("old", 12);
        let yog = Yog::without_provider(obey);
        let (agent, note) = (yog.handle("agent4"), yog.ask("Manager.Note", &["pelican"]));
        let assert_whole = || {
            // The search that meets the damage may fail, and says to try again.
            await_true("a whole index", || {
                let hits = yog.bus.try_call("Manager.Search", &[WORDS[0]], json!({}));
                hits.is_ok_and(|hits| hits.items().len() == 11 && hits[0]["incomplete"].is_null())
            });
            assert_eq!([found(&yog, "needle4x"), found(&yog, "walrus")], [[agent.as_str()]; 2]);
            assert_eq!(found(&yog, "pelican"), [note.text("handle")]);
        };
        yog.await_index();
        yog.stop_server();
        world.reply(4, "A walrus.");
        world.git(&["update-ref", "-d", &world.branch(5)]);
        assert_whole();

        std::fs::remove_dir_all(cache()).unwrap();
        assert_whole();
        yog.stop_server();
        assert_whole();

        // First all but the start of each file, so that it still opens, and then all of it.
        for spared in [16 << 10, 0] {
            yog.stop_server();
            for file in std::fs::read_dir(cache()).unwrap().flatten() {
                let mut bytes = std::fs::read(file.path()).unwrap();
                for byte in bytes.iter_mut().skip(spared) {
                    *byte = 0xa5;
                }
                write(file.path(), bytes);
            }
            assert_whole();
        }
    });
}

#[test]
fn search_says_so_while_the_index_is_incomplete() {
    session(|| {
        let world = World::lay("old", 3);
        let yog = Yog::without_provider(obey);
        yog.await_index();
        assert_eq!(cli(&["search", "needle1x"]).exits(0).stderr, "");

        // While this holds the index's write lock, the indexer can only wait.
        let is_index = |path: &std::path::PathBuf| path.extension().is_some_and(|extension| extension == "db");
        let file = std::fs::read_dir(cache()).unwrap().flatten().map(|file| file.path()).find(is_index).unwrap();
        let index = rusqlite::Connection::open(file).unwrap();
        index.execute_batch("BEGIN IMMEDIATE").unwrap();
        let agent = say_in(&yog, &world, 0, "A walrus.");
        assert_has(&yog.ask("Manager.Search", &["needle1x"])[0], json!({"incomplete": true}));
        assert_contains(&cli(&["search", "walrus"]).exits(0).stderr, "incomplete");

        drop(index);
        assert_eq!(found(&yog, "walrus"), [agent]);
    });
}
