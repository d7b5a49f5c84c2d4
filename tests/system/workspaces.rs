//! The Workspaces interface.

use crate::support::view::workspace;
use crate::support::*;

#[test]
fn a_workspace_is_created_counted_and_deleted_with_its_agents_only_on_request() {
    session(|| {
        let yog = Yog::ready();
        let created = cli(&["workspace", "create", "client"]).json();
        assert_has(&created, json!({"name": "client", "agents": 0, "configs": ["default"]}));
        yog.bus.refused("Refused", "Workspaces.Create", &["client"], json!({}));
        for name in ["", "../up", "a/b", ".hidden", "two words"] {
            yog.bus.refused("InvalidArgs", "Workspaces.Create", &[name], json!({}));
        }
        yog.bus.refused("NotFound", "Agents.Start", &["say hello"], json!({"workspace": "absent"}));

        let at_home = yog.finish(&yog.start("say hello"));
        let [done, running] = ["say hello", "hang"].map(|goal| yog.start_with(goal, json!({"workspace": "client"})));
        yog.finish(&done);
        let listed = yog.ask("Workspaces.List", &[]);
        assert_eq!(listed.column("name"), ["client", "home"]);
        assert_has(&listed[0], json!({"agents": 2, "running": 1, "attention": 1}));
        assert_eq!(cli(&["list", "-w", "client"]).json().column("handle"), [&running, &done]);

        let refusal = yog.bus.refused("Refused", "Workspaces.Delete", &["client"], json!({"agents": true}));
        assert_contains(&refusal, &running);
        yog.stop(&running);
        assert_contains(&cli(&["workspace", "delete", "client"]).exits(1).stderr, "--agents");
        cli(&["workspace", "delete", "client", "--agents"]).ok();
        assert_eq!(yog.list(), [at_home]);
        assert_eq!(sh("ls -A").dir(workspace("")).ok(), "home\n");
        yog.bus.refused("NotFound", "Workspaces.Delete", &["client"], json!({}));

        yog.ask("Workspaces.Create", &["client"]);
        yog.finish(&yog.start_with("say hello", json!({"workspace": "client"})));
    });
}

#[test]
fn a_workspaces_own_provider_and_key_serve_only_it_and_go_with_it() {
    session(|| {
        const OWN_KEY: &str = "sk-client-91b3e07a55";
        let (yog, own) = (Yog::ready(), Model::serve(obey));
        let client = || json!({"workspace": "client"});
        let add = || {
            let (url, protocol) = (own.url(Protocol::Anthropic), Protocol::Anthropic.name());
            let options = json!({"workspace": "client", "url": url, "protocol": protocol, "key": OWN_KEY});
            yog.bus.call("Workspaces.AddProvider", &[PROVIDER], options);
        };
        let stored = || sh(&format!("grep -rl {OWN_KEY} .")).run().stdout;
        yog.ask("Workspaces.Create", &["client"]);
        add();
        yog.bus.call("Workspaces.SetModel", &[PROVIDER, "private"], client());

        yog.finish(&yog.start_with("delegate: help", client()));
        assert!(yog.model.requests().is_empty());
        assert!(
            own.requests().iter().all(|sent| sent.headers["x-api-key"] == OWN_KEY && sent.body["model"] == "private")
        );
        yog.finish(&yog.start("say hello"));
        assert_eq!(
            (yog.model.last().headers["x-api-key"].as_str(), &yog.model.last().body["model"]),
            (KEY, &json!(MODEL))
        );

        let list = |method, workspace| yog.bus.call(method, &[], json!({"workspace": workspace}));
        assert_eq!(list("Workspaces.Providers", "client").column("url"), [own.url(Protocol::Anthropic)]);
        assert_eq!(list("Workspaces.Providers", "home").column("url"), [yog.model.url(Protocol::Anthropic)]);
        assert!(list("Workspaces.Models", "client").column("model").contains(&"private"));
        assert!(list("Workspaces.Roles", "client").column("model").iter().all(|model| *model == "private"));
        assert!(list("Workspaces.Roles", "home").column("model").iter().all(|model| *model == MODEL));
        assert_eq!(stored().lines().count(), 1, "{}", stored());

        yog.bus.call("Workspaces.RemoveProvider", &[PROVIDER], client());
        assert_eq!(stored(), "");
        yog.finish(&yog.start_with("back to the shared one", client()));
        assert_eq!(yog.model.last().prompt(), "back to the shared one");

        add();
        yog.bus.call("Workspaces.Delete", &["client"], json!({"agents": true}));
        assert_eq!(stored(), "");
        yog.ask("Workspaces.Create", &["client"]);
        assert_eq!(list("Workspaces.Providers", "client"), list("Workspaces.Providers", "home"));
        assert_eq!(list("Workspaces.Roles", "client"), list("Workspaces.Roles", "home"));
    });
}

#[test]
fn a_written_config_reaches_existing_agents_and_a_bad_one_changes_nothing() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        yog.finish(&agent);
        cli(&["config", "write", "facts.md"]).stdin("The build needs make.\n").ok();
        assert_eq!(cli(&["config", "read", "facts.md"]).ok(), "The build needs make.\n");
        yog.edit_config("default", "providers.yaml", |roles| roles.replace(MODEL, "edited"));

        let before = yog.ask("Workspaces.ReadConfig", &[]);
        assert!(before.column("path").contains(&"souls/worker.md"));
        for path in ["../outside", "/tmp/outside", ".git/config", "souls/../../outside", ""] {
            yog.bus.refused("InvalidArgs", "Workspaces.WriteConfig", &[path, "text"], json!({}));
        }
        yog.bus.refused("InvalidArgs", "Workspaces.WriteConfig", &["workflow.yaml", "events: ["], json!({}));
        for (path, text) in
            [("workflow.yaml", "events:\n  user_message: [explode]\n"), ("providers.yaml", "roles: 3\n")]
        {
            let written = yog.bus.try_call("Workspaces.WriteConfig", &[path, text], json!({}));
            assert!(written.is_err(), "litany cannot load this {path}, and it was written: {text}");
        }
        assert_eq!(yog.ask("Workspaces.ReadConfig", &[]), before);

        yog.message(&agent, "again");
        yog.finish(&agent);
        assert_eq!(yog.model.last().body["model"], "edited");
    });
}

/// Stages a change to `facts.md` as litany does for a reviewer, and returns the proposal's id.
pub fn propose(number: u32, fact: &str) -> String {
    let (id, subject) = (format!("20260101T000000Z-0000000{number}"), format!("facts: {fact}"));
    let commit = format!(
        "commit refs/heads/proposal/{id}\ncommitter reviewer <reviewer@example.org> 1 +0000\ndata <<END\n{subject}\nEND\n\
         from refs/heads/config/default\nM 644 inline facts.md\ndata <<END\n{fact}\nEND\n"
    );
    Cmd::new("git", &["fast-import", "--quiet"]).dir(workspace("home").join("repo.git")).stdin(commit).ok();
    id
}

#[test]
fn a_proposal_is_accepted_or_rejected_and_a_stale_one_only_rejected() {
    session(|| {
        let yog = Yog::ready();
        yog.ask("Workspaces.Create", &["home"]);
        let [good, rival] = [propose(1, "use make"), propose(2, "use ninja")];
        let proposals = yog.ask("Workspaces.Proposals", &[]);
        assert_has(&proposals[0], json!({"id": good, "title": "facts: use make", "config": "default"}));
        assert_contains(proposals[1].text("patch"), "+use ninja\n");
        assert_contains(&cli(&["proposal", "list"]).ok(), "+use make");

        yog.bus.refused("InvalidArgs", "Workspaces.SettleProposal", &[&good, "maybe"], json!({}));
        cli(&["proposal", "settle", &good, "accept"]).ok();
        assert_has(&yog.ask("Workspaces.Proposals", &[])[0], json!({"id": rival, "config": null}));
        yog.bus.refused("Refused", "Workspaces.SettleProposal", &[&rival, "accept"], json!({}));
        yog.ask("Workspaces.SettleProposal", &[&rival, "reject"]);
        yog.bus.refused("NotFound", "Workspaces.SettleProposal", &[&rival, "reject"], json!({}));

        assert_eq!(yog.ask("Workspaces.Proposals", &[]), json!([]));
        assert_eq!(cli(&["config", "read", "facts.md"]).ok(), "use make\n");
    });
}
