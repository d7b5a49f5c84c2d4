//! Search by meaning, with the real model.

use crate::support::embedding::{self, Hub};
use crate::support::systemd::{property, units};
use crate::support::view::cache;
use crate::support::web::Web;
use crate::support::world::World;
use crate::support::*;

const HISTORY: [[&str; 2]; 3] = [
    ["Add a dark theme", "Colours are variables now."],
    ["Fix the exporter", "Customers were charged twice for one order."],
    ["Tidy the build", "It is three files now."],
];

fn best(text: &str) -> Value {
    cli(&["search", text]).json()[0].clone()
}

fn vector_files() -> Vec<std::path::PathBuf> {
    let files = std::fs::read_dir(cache()).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.to_str().unwrap().contains("/vectors-")).collect()
}

#[test]
fn one_command_fetches_the_model_and_every_face_then_finds_the_same() {
    session(|| {
        World::lay_exchanges("old", &HISTORY);
        let searches = |request: &Request| match request.round() {
            0 => call("search", json!({"text": "double billing"})),
            _ => say("Done."),
        };
        let (yog, hub) = (Yog::scripted(searches), Hub::serve());
        yog.await_index();
        assert_eq!(cli(&["search", "double billing"]).json(), json!([]));
        assert_contains(&cli(&["meaning"]).ok(), "is off");

        assert_contains(&cli(&["meaning", "on"]).env("HF_ENDPOINT", &hub.url).ok(), embedding::NAME);
        await_true("the unit to give way to others", || property("yog-embed.service", "Nice") == "10");
        yog.ask("Manager.Note", &["Never bill a card without a receipt."]);
        yog.await_vectors();
        assert_contains(&cli(&["meaning"]).ok(), "all is embedded");

        let hits = cli(&["search", "double billing"]).json();
        let reply = hits.items().iter().find(|hit| hit["handle"] == yog.handle("agent1")).expect("the reply is found");
        assert_has(reply, json!({"kind": "transcript", "part": "2.1", "excerpt": HISTORY[1][1], "partial": true}));
        let handles = hits.column("handle");
        assert_eq!(handles.len(), 2, "{hits:#}");
        assert_eq!(yog.ask("Manager.Search", &["double billing"]), json!([]), "the bus gives them only on request");

        let in_order = |text: &str| {
            let places = Vec::from_iter(handles.iter().map(|handle| text.find(handle).expect(text)));
            assert!(places.is_sorted(), "{text}");
        };
        in_order(&Web::open().page("/search?q=double+billing"));
        let start = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let requests = [
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": start}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "search", "arguments": {"text": "double billing"}}}),
        ];
        write(home().join("requests"), String::from_iter(requests.map(|request| format!("{request}\n"))));
        in_order(&sh(r#"{ cat requests; until grep -qs '"id":2' answers; do sleep 0.1; done; } | yog mcp >answers; cat answers"#).ok());
        yog.finish(&yog.start("look back"));
        in_order(yog.model.last().last_result());

        // Whatever the text, the tokenizer and the model take it.
        for odd in [
            "\u{feff}é\u{301}İß\u{202e}語🦀\u{10ffff}\x1b[2J a",
            "ǅ ﬃ ẞ ㍿ a",
            &"x".repeat(1000),
            &"a,".repeat(500),
            "!?",
            "xqzjkvw",
        ] {
            cli(&["search", odd]).ok();
        }

        cli(&["meaning", "off"]).ok();
        assert_eq!(cli(&["search", "nocturnal palette"]).json(), json!([]));
        assert!(vector_files().is_empty() && data().join("embedding").read_dir().unwrap().next().is_none());
    });
}

#[test]
fn the_vectors_follow_the_history_and_are_made_again_if_damaged() {
    session(|| {
        let world = World::lay_exchanges("old", &HISTORY);
        let shop = tasks::Backlog::scripted(obey);
        let yog = &shop.yog;
        cli(&["meaning", "on", &embedding::folder()]).ok();
        let task = shop.add("Water the plants");
        let finds = |text: &str, wanted: Value| {
            await_true(text, || wanted.as_object().unwrap().iter().all(|(key, value)| best(text)[key] == *value))
        };
        finds("gardening", json!({"task": task}));

        shop.call("Tasks.Update", &[&task], json!({"title": "Repair the bicycle"}));
        world.reply(2, "The cat has had kittens.");
        finds("bike maintenance", json!({"task": task}));
        finds("feline offspring", json!({"handle": yog.handle("agent2"), "part": "3.1"}));
        assert_eq!(best("gardening"), Value::Null);

        let theme = yog.handle("agent0");
        world.git(&["update-ref", "-d", &world.branch(0)]);
        let rows = || {
            let file = vector_files().into_iter().find(|file| file.extension().unwrap() == "db").unwrap();
            let sql = "SELECT count(*) FROM vectors WHERE handle = ?";
            rusqlite::Connection::open(file).unwrap().query_row(sql, [&theme], |row| row.get::<_, u32>(0)).unwrap()
        };
        await_true("a deleted conversation's vectors to go", || rows() == 0);

        yog.await_vectors();
        await_true("the unit to end", || units("yog-embed.*").is_empty());
        vector_files().iter().for_each(|file| write(file, "damaged ".repeat(1000)));
        let damaged = cli(&["search", "bicycle"]).exits(0);
        assert_contains(&damaged.stdout, "Repair");
        assert_contains(&damaged.stderr, "by words alone");
        assert_lacks(&damaged.stderr, "state.db");
        finds("bike maintenance", json!({"task": task}));

        await_true("the unit to end", || units("yog-embed.*").is_empty());
        vector_files().iter().for_each(|file| std::fs::remove_file(file).unwrap());
        await_true("new vectors", || {
            yog.bus.call("Manager.Search", &["bike maintenance"], json!({"matches": "best"}))[0]["task"] == task
        });
    });
}

#[test]
fn without_its_model_every_face_still_finds_by_words_and_says_so() {
    session(|| {
        World::lay_exchanges("old", &HISTORY);
        let yog = Yog::scripted(|request| match request.round() {
            0 => call("search", json!({"text": "exporter"})),
            _ => say("Done."),
        });
        cli(&["meaning", "on", &embedding::folder()]).ok();
        yog.await_index();
        yog.await_vectors();
        std::fs::remove_dir_all(data().join("embedding")).unwrap();

        let printed = cli(&["search", "exporter"]).exits(0);
        yog.finish(&yog.start("look back"));
        let (page, request) = (Web::open().page("/search?q=exporter"), yog.model.last());
        for answer in [&(printed.stdout + &printed.stderr), &page, request.last_result()] {
            assert!(answer.contains("Fix the exporter") && answer.contains("by words alone"), "{answer}");
        }
        assert_contains(&cli(&["meaning"]).ok(), "run `yog meaning on ");
        cli(&["meaning", "on", &embedding::folder()]).ok();
        assert_has(&yog.ask("Manager.Meaning", &[]), json!({"failure": null}));
    });
}

#[test]
fn what_is_no_model_is_refused_with_the_cause_and_changes_nothing() {
    session(|| {
        let (yog, hub) = (Yog::without_provider(obey), Hub::serve());
        let tokenizer = read(format!("{}/tokenizer.json", embedding::folder()));
        write(home().join("no-weights/tokenizer.json"), &tokenizer);
        write(home().join("cut/tokenizer.json"), &tokenizer);
        write(home().join("cut/model.onnx"), "version https://git-lfs.github.com/spec/v1\n");
        write(home().join("odd/tokenizer.json"), "{}");
        write(home().join("odd/model.onnx"), "");
        let server = view::server_pid();
        for (model, cause) in [
            ("MiniLM", "neither a folder nor a model's name"),
            ("./missing", "there is no folder"),
            ("nobody/nothing", "found no tokenizer.json in nobody/nothing"),
            ("no-weights", "onnx/model.onnx"),
            ("cut", "cannot load the ONNX model"),
            ("odd", "cannot use tokenizer.json"),
        ] {
            assert_contains(&cli(&["meaning", "on", model]).env("HF_ENDPOINT", &hub.url).exits(1).stderr, cause);
        }
        assert_eq!((yog.ask("Manager.Meaning", &[]), view::server_pid()), (json!({"waiting": 0}), server));
        assert!(data().join("embedding").read_dir().unwrap().next().is_none());
    });
}
