//! Bad input gets a named error that says what was wrong, and changes nothing.

use crate::support::*;

#[test]
fn bad_calls_get_a_named_error_and_change_nothing() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "say hello");
        yog.finish(&agent);
        repo.write("README", "uncommitted");
        let everything = || {
            let lists = ["Agents.List", "Workspaces.Providers", "Workspaces.Models"]
                .map(|list| yog.bus.call(list, &[], json!({})));
            (lists, sh("find . | sort").dir(data()).ok(), repo.git(&["for-each-ref"]), yog.model.requests().len())
        };
        let before = everything();

        let (here, file, url) = (repo.dir(), repo.path.join("README"), yog.model.url(Protocol::OpenAi));
        let none = || json!({});
        let actions: &[(&str, &str, &[&str], Value, &str)] = &[
            ("InvalidArgs", "Agents.Start", &[" \n\t"], json!({"directory": here}), "blank"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directory": home().join("missing")}), "missing"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directory": file}), "not a directory"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directory": "project"}), "relative"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directory": 7}), "directory"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directory": here, "worktree": "yes"}), "worktree"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"worktree": true}), "worktree"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directroy": here}), "directroy"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directory": here, "name": "two words"}), "two words"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"directory": here, "model": ""}), "model"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"environment": ["NO_VALUE"]}), "environment"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"workspace": "../outside"}), "../outside"),
            ("InvalidArgs", "Agents.Start", &["go"], json!({"request_id": 7}), "request_id"),
            ("NotFound", "Agents.Start", &["go"], json!({"directory": here, "workspace": "nowhere"}), "nowhere"),
            ("NotFound", "Agents.Start", &["go"], json!({"directory": here, "role": "jester"}), "jester"),
            ("InvalidArgs", "Agents.Message", &[&agent, ""], none(), "blank"),
            ("InvalidArgs", "Agents.Message", &[&agent, "hi"], json!({"urgent": true}), "urgent"),
            ("InvalidArgs", "Agents.Interrupt", &[&agent, " "], none(), "blank"),
            ("NotFound", "Agents.Message", &["nobody", "hi"], none(), "nobody"),
            ("NotFound", "Agents.Interrupt", &["nobody", "hi"], none(), "nobody"),
            ("NotFound", "Agents.Stop", &["K7M2QX"], none(), "K7M2QX"),
            ("NotFound", "Agents.Nudge", &[""], none(), "yog list"),
            ("NotFound", "Agents.Scan", &["nowhere"], none(), "nowhere"),
            ("InvalidArgs", "Workspaces.AddProvider", &["local"], none(), "--url"),
            ("InvalidArgs", "Workspaces.AddProvider", &["local"], json!({"url": "not a url"}), "http://"),
            (
                "InvalidArgs",
                "Workspaces.AddProvider",
                &["local"],
                json!({"url": url, "protocol": "morse"}),
                "openai_chat",
            ),
            ("InvalidArgs", "Workspaces.AddProvider", &["../keys"], json!({"url": url, "key": "k"}), "../keys"),
            ("InvalidArgs", "Workspaces.AddProvider", &[PROVIDER], json!({"url": url, "key": " "}), "key"),
            ("NotFound", "Workspaces.RemoveProvider", &["unheard-of"], none(), "unheard-of"),
            ("NotFound", "Workspaces.SetModel", &["unheard-of", MODEL], none(), "yog provider add"),
            ("NotFound", "Workspaces.SetModel", &[PROVIDER, MODEL], json!({"role": "jester"}), "worker"),
            ("InvalidArgs", "Workspaces.SetModel", &[PROVIDER, "two words"], none(), "two words"),
        ];
        let queries: &[(&str, &str, &[&str], Value, &str)] = &[
            ("NotFound", "Agents.Get", &["nobody"], none(), "nobody"),
            ("NotFound", "Agents.Transcript", &["nobody"], none(), "nobody"),
            ("InvalidArgs", "Agents.Transcript", &[&agent], json!({"after": "soon"}), "soon"),
            ("InvalidArgs", "Agents.List", &[], json!({"limit": -1}), "limit"),
            ("InvalidArgs", "Agents.List", &[], json!({"limit": "ten"}), "limit"),
            ("InvalidArgs", "Agents.List", &[], json!({"state": "asleep"}), "quiescent"),
            ("NotFound", "Agents.List", &[], json!({"after": "K7M2QX"}), "K7M2QX"),
            ("NotFound", "Manager.Ops", &[], json!({"after": "K7M2QX"}), "K7M2QX"),
        ];
        for (name, method, args, options, cause) in actions.iter().chain(queries) {
            assert_contains(&yog.bus.refused(name, method, args, options.clone()), cause);
        }
        assert_eq!(everything(), before);
        assert_eq!(ops::matching(json!({"exit": 1})).len(), actions.len(), "a row for each action, and for no query");
    });
}

#[test]
fn a_bad_first_start_stores_no_key_and_makes_no_workspace() {
    session(|| {
        let yog = Yog::without_provider(obey);
        let url = yog.model.url(Protocol::Anthropic);
        for args in [&["start", " "][..], &["start", "go", "-C", "missing"], &["start", "go", "--env", "NOT_SET"]] {
            let refusal = cli(args).env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &url).exits(1);
            assert_contains(&refusal.stderr, "InvalidArgs");
            assert_eq!(refusal.stdout, "");
        }
        assert_eq!(sh("find keys workspaces -mindepth 1").dir(data()).ok(), "");
    });
}
