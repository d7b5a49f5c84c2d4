//! How often a search in other words has its answer among the first five hits. `recall.yaml` is model-labelled.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;

use crate::support::tasks::Backlog;
use crate::support::world::World;
use crate::support::*;

#[derive(Deserialize)]
struct Labelled {
    conversations: Vec<[String; 2]>,
    notes: Vec<String>,
    tasks: Vec<[String; 2]>,
    paraphrases: Vec<[String; 2]>,
    identifiers: Vec<String>,
}

#[test]
fn the_fused_ranking_beats_words_alone_and_loses_no_identifier() {
    session_within(Duration::from_secs(600), || {
        let Labelled { conversations, notes, tasks, paraphrases, identifiers } =
            serde_yaml::from_str(include_str!("recall.yaml")).unwrap();
        World::lay_exchanges("old", &conversations);
        let shop = Backlog::scripted(obey);
        let yog = &shop.yog;
        let mut texts = HashMap::new();
        for (number, exchange) in conversations.iter().enumerate() {
            texts.insert(yog.handle(&format!("agent{number}")), exchange.join("\n"));
        }
        for note in notes {
            texts.insert(yog.ask("Manager.Note", &[&note]).text("handle").to_owned(), note);
        }
        for [title, body] in tasks {
            let task = shop.call("Tasks.Create", &[&title], json!({"body": body}));
            texts.insert(task.text("handle").to_owned(), format!("{title}\n{body}"));
        }
        for fragment in paraphrases.iter().map(|[_, fragment]| fragment).chain(&identifiers) {
            assert_eq!(texts.values().filter(|text| text.contains(fragment)).count(), 1, "{fragment} names one text");
        }
        await_true("the last task to be indexed", || yog.ask("Manager.Search", &["MAINTENANCE_MODE"]) != json!([]));
        yog.await_index();

        let finds = |text: &str, fragment: &str, matches: &str, limit: u32| {
            let hits = yog.bus.call("Manager.Search", &[text], json!({"matches": matches, "limit": limit}));
            hits.column("handle").into_iter().any(|handle| texts[handle].contains(fragment))
        };
        let recall = |name: &str, matches: &str| {
            let found = paraphrases.iter().filter(|[text, fragment]| finds(text, fragment, matches, 5)).count();
            let exact = identifiers.iter().filter(|name| finds(name, name, matches, 1)).count();
            println!(
                "{name}: {found} of {} paraphrases in the first 5; {exact} of {} identifiers first",
                paraphrases.len(),
                identifiers.len()
            );
            assert_eq!(exact, identifiers.len());
            found
        };
        println!("{} texts", texts.len());
        let (whole, words) = (recall("Whole matches", "whole"), recall("Words alone", "all"));
        cli(&["meaning", "on", &embedding::folder()]).ok();
        yog.await_vectors();
        let fused = recall("Fused", "best");
        assert!(paraphrases.len() >= 50 && whole < words && words < fused && fused * 4 >= paraphrases.len() * 3);
    });
}
