//! What the addresses give a program.

use crate::support::clients::CHECKOUT;
use crate::support::tasks::Backlog;
use crate::support::web::{Web, send};
use crate::support::world::World;
use crate::support::*;

#[test]
fn every_kind_of_handle_has_one_address_in_four_forms() {
    session(|| {
        let shop = Backlog::scripted(obey);
        let (yog, web) = (&shop.yog, Web::open());
        let agent = yog.start("Tame the <walrus>");
        yog.finish(&agent);
        let (job, id) = (yog.run("seq 1000"), shop.add_with("Feed it", json!({"body": "With *fish*"})));
        let note = yog.ask("Manager.Note", &[&format!("{agent} is about {id}")]);
        let (task, op) = (shop.task(&id), ops::await_row(json!({"verb": "manager.note"})));
        let things = [
            (agent.as_str(), "agent", "Done."),
            (job.text("handle"), "job", "seq 1000"),
            (job.text("blob"), "blob", "SHA-256"),
            (task.text("handle"), "task", "fish"),
            (note.text("handle"), "note", "is about"),
            (op.text("id"), "op", "manager.note"),
        ];
        let mut quads = String::new();
        for (handle, kind, part) in things {
            let form = |media_type: &str| {
                let answer = send(web.get(&format!("/{}", handle.to_lowercase())).header("accept", media_type));
                assert_eq!(
                    (answer.status, answer.headers["content-type"].to_str().unwrap()),
                    (200, &*format!("{media_type}; charset=utf-8"))
                );
                answer.text
            };
            assert_contains(&form("text/html"), part);
            let markdown = form("text/markdown");
            assert!(markdown.starts_with(&format!("# {handle} ")) && markdown.contains(part), "{markdown}");
            assert_lacks(&markdown, " <walrus>");
            assert_eq!(
                serde_json::from_str::<Value>(&form("application/json")).unwrap(),
                cli(&["show", handle]).json()
            );
            quads += &form("application/n-quads");
            assert_contains(
                &quads,
                &format!("<urn:yog:{handle}> <urn:yog:key:kind> \"{kind}\" <urn:yog:graph:{kind}> ."),
            );
        }
        let parse = "import sys, pyoxigraph as ox; print(len(list(ox.parse(sys.stdin.buffer, ox.RdfFormat.N_QUADS))))";
        let parsed = Cmd::new("python3", &["-c", parse])
            .env("PYTHONPATH", format!("{CHECKOUT}/target/tools/clients"))
            .stdin(&quads)
            .ok();
        assert_eq!(parsed.trim(), quads.lines().count().to_string());

        let page = web.page(&format!("/{}", note.text("handle")));
        for named in [&agent, &id] {
            assert_contains(&page, &format!(r#"href="/{named}">{named}</a>"#));
        }
        assert_contains(&web.page(&format!("/{id}")), "Feed it");
        assert_eq!(send(web.get(&format!("/{agent}")).header("accept", "image/png")).status, 406);
        for (path, status) in
            [("/2A2A2A", 404), ("/a/b/c", 404), ("/agents?state=asleep", 400), ("/report?since=soon", 400)]
        {
            assert_eq!(send(web.get(path)).status, status, "{path}");
        }
        assert_eq!(
            send(web.get(&format!("/{}/image", job.text("blob")))).status,
            409,
            "text is never served as a file"
        );
    });
}

#[test]
fn long_lists_conversations_and_outputs_come_a_page_at_a_time() {
    session(|| {
        World::lay("old", 60);
        let yog = Yog::installed();
        let web = Web::open();
        let next = regex::Regex::new(r#"href="([^"]*)" rel="next""#).unwrap();
        let pages = |path: &str| {
            let following = |page: &String| Some(web.page(&next.captures(page)?[1].replace("&amp;", "&")));
            Vec::from_iter(std::iter::successors(Some(web.page(path)), following))
        };
        yog.await_index();
        for (path, mark, length) in [("/agents", "id=\"agent-", 2), ("/search?q=lexer", "<li ", 3)] {
            let pages = pages(path);
            assert_eq!((pages.len(), pages.concat().matches(mark).count()), (length, 60), "{path}");
        }

        let report = web.page("/report");
        assert!(report.contains("6 failed, 54 finished") && report.contains("and 34 more"), "{report}");
        let report = yog.bus.call("Manager.Report", &[], json!({"per_list": 5}));
        assert_eq!(report["failed"].items().len(), 5);
        assert_has(&report["omitted"], json!({"failed": 1, "finished": 49, "waiting": 0}));

        let job = yog.run("seq 30000").text("handle").to_owned();
        let last = web.page(&format!("/{job}"));
        assert!(last.contains("\n30000<") && last.contains("before this") && !last.contains("\n5000\n"));
        assert_eq!(pages(&format!("/{job}?offset=0")).len(), 3);

        let last_two = yog.bus.call("Agents.Transcript", &["agent0"], json!({"last": 2}));
        assert_eq!(last_two.column("part"), ["19.1", "20.1"]);
        let later = web.page(&format!("/{}?from=19", yog.handle("agent0")));
        assert!(later.contains("Earlier") && later.contains("id=\"p19.1\"") && !later.contains("id=\"p18.1\""));
    });
}

#[test]
fn a_board_has_the_first_tasks_of_each_column_and_a_link_to_all() {
    session(|| {
        let (shop, web) = (Backlog::scripted(obey), Web::open());
        let first = shop.add("Lay the floor");
        for wall in 0..14 {
            shop.add_with(&format!("Build wall {wall}"), json!({"needs": [first]}));
        }
        let page = web.page("/board");
        assert_eq!((page.matches("Lay the floor").count(), page.matches("Build wall").count()), (1, 12));
        let all = regex::Regex::new(r#"href="([^"]*)">All 14<"#).unwrap().captures(&page).expect(&page);
        assert_eq!(web.page(&all[1].replace("&amp;", "&")).matches("Build wall").count(), 14);
    });
}

#[test]
fn a_steps_page_says_what_was_trimmed_and_has_the_exact_body() {
    session(|| {
        let yog = Yog::scripted(|request| match request.replies() {
            step @ 0..8 => call("read_file", json!({"path": format!("numbers{step}")})),
            _ => say("Done."),
        });
        cli(&["model", PROVIDER, MODEL, "--window", "24000"]).ok();
        let repo = Repo::new("project");
        (0..8).for_each(|step| repo.write(&format!("numbers{step}"), jobs::seq(10_000..=11_300)));
        let agent = yog.start_in(&repo, "Count");
        yog.finish(&agent);
        let web = Web::open();
        let first = web.page(&format!("/{agent}/steps/1"));
        for part in ["No entry of the conversation was left out", ">tools<", ">system<", " KiB<"] {
            assert_contains(&first, part);
        }

        let prompt = cli(&["step", &agent]).json();
        let shrunk =
            prompt["trimmed"].items().iter().find(|trim| trim["kind"] == "shrunk").expect("a result was shrunk");
        assert!(shrunk.number("bytes") > 5000 && shrunk.number("sent_bytes") < 500, "{shrunk}");
        assert_contains(&cli(&["step", &agent]).ok(), "was cut from");
        let address = format!("/{agent}/steps/{}", prompt["step"]);
        assert_contains(&web.page(&address), &format!(r#"href="/{0}">{0}</a> has all of it"#, shrunk.text("blob")));
        assert_contains(&web.page(&format!("/{}", shrunk.text("blob"))), "10300\n");
        assert_eq!(cli(&["step", &agent, "3"]).json()["trimmed"], Value::Null, "that entry was shrunk only later");

        let body = web.page(&format!("{address}/body"));
        let body = body.trim_start_matches("<pre>").trim_end_matches("</pre>");
        let body = body.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
        assert_eq!(body, prompt.text("sent"));
    });
}

#[test]
fn an_agents_page_lists_its_children_and_no_other_agent() {
    session(|| {
        let (yog, web) = (Yog::ready(), Web::open());
        let stranger = yog.start("hello");
        let root = yog.start("delegate: delegate: hello");
        let child = yog.await_child(&root);
        yog.await_child(&child);
        yog.start("hello again");
        for agent in [&root, &child] {
            assert_contains(&web.page(&format!("/{agent}")), "Children (1)");
        }
        assert_lacks(&web.page(&format!("/{stranger}")), "Children (");
    });
}
