//! Partial matches, dates and projects, none of which needs any set-up.

use crate::support::tasks::Backlog;
use crate::support::world::World;
use crate::support::*;

#[test]
fn a_missing_word_or_a_typo_is_forgiven_only_where_that_is_asked_for() {
    session(|| {
        World::lay_exchanges("old", &[["Stop accepting expired tokens", "Done."], ["Tune the token bucket", "Done."]]);
        let yog = Yog::without_provider(obey);
        yog.await_index();
        let [expired, bucket] = ["agent0", "agent1"].map(|name| yog.handle(name));
        let search = |text, matches: &str| yog.bus.call("Manager.Search", &[text], json!({"matches": matches}));

        assert_eq!(yog.ask("Manager.Search", &["token expiry bug"]), json!([]));
        assert_has(&search("token expiry bug", "best")[0], json!({"handle": expired, "partial": true}));
        assert_eq!(search("token bucket", "best").column("handle"), [&bucket]);
        let all = search("token bucket", "all");
        assert_has(&all[0], json!({"handle": bucket, "partial": null}));
        assert_has(&all[1], json!({"handle": expired, "partial": true}));

        let printed = cli(&["search", "bukcet"]).ok();
        assert!(
            ["goal, partial", "Tune the token bucket", "2025-06-1"].iter().all(|part| printed.contains(part)),
            "{printed}"
        );
        assert_eq!(cli(&["search", "--whole", "bukcet"]).ok(), "Nothing found.\n");
        assert_eq!(cli(&["search", "--partial", "token bucket"]).json(), all);
    });
}

#[test]
fn hits_have_a_date_and_a_project_and_are_narrowed_by_both() {
    session(|| {
        World::lay_exchanges("old", &[["An old walrus", "Done."]]);
        let (shop, other) = (Backlog::scripted(obey), Repo::new("shopping"));
        let yog = &shop.yog;
        let in_worktree =
            yog.start_with("A walrus in a worktree", json!({"directory": shop.repo.dir(), "worktree": true}));
        let elsewhere = yog.start_in(&other, "A walrus elsewhere");
        let task = shop.task(&shop.add("Feed the walrus")).text("handle").to_owned();
        for agent in [&in_worktree, &elsewhere] {
            yog.finish(agent);
        }
        let note = yog.ask("Manager.Note", &[&format!("{elsewhere} met a walrus")]).text("handle").to_owned();
        let old = yog.handle("agent0");
        await_true("all to be indexed", || yog.ask("Manager.Search", &["walrus"]).items().len() == 5);
        shop.repo.write("src/file", "");

        let found = |args: &[&str]| {
            let mut handles = Vec::from_iter(
                cli(&["search", "walrus"]).args(args).json().column("handle").into_iter().map(String::from),
            );
            handles.sort();
            handles
        };
        let below = format!("{}/src", shop.repo.dir());
        for (args, mut wanted) in [
            (&["-C", &below][..], vec![&in_worktree, &task]),
            (&["-C", other.dir()], vec![&elsewhere, &note]),
            (&["-C", "~/nowhere"], vec![]),
            (&["--since", "1h"], vec![&in_worktree, &task, &elsewhere, &note]),
            (&["--until", "2025-06-15"], vec![&old]),
            (&["--until", "2025-06-13"], vec![]),
        ] {
            wanted.sort();
            assert_eq!(Vec::from_iter(&found(args)), wanted, "{args:?}");
        }
        let hit = &yog.ask("Manager.Search", &["worktree walrus"])[0];
        assert_has(hit, json!({"project": shop.repo.dir()}));
        let [created, updated] = ["created_usec", "updated_usec"].map(|key| yog.get(&in_worktree).number(key));
        assert!((created..=updated).contains(&hit.number("updated_usec")), "{hit}");
        assert_contains(&cli(&["search", "elsewhere"]).ok(), "shopping");
        assert_contains(&cli(&["search", "walrus", "-C", "/nowhere"]).exits(0).stderr, "there is no folder /nowhere");
        assert_contains(&web::Web::open().page("/search?q=walrus&project=~"), "A walrus elsewhere");
        assert_contains(&cli(&["search", "walrus", "--since", "soon"]).exits(2).stderr, "such as 12h");
    });
}
