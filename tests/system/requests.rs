//! `request_id`: a repeat returns the first result and does nothing twice.

use crate::support::*;

#[test]
fn a_repeat_of_any_action_returns_its_first_result_across_a_restart() {
    session(|| {
        let yog = Yog::ready();
        let url = yog.model.url(Protocol::OpenAi);
        let actions: [(&str, &[&str], Value); 10] = [
            ("Workspaces.AddProvider", &["spare"], json!({"url": url})),
            ("Workspaces.RemoveProvider", &["spare"], json!({})),
            ("Workspaces.SetModel", &[PROVIDER, "scripted-2"], json!({})),
            ("Manager.Reload", &[], json!({})),
            ("Agents.Start", &["hang"], json!({"name": "subject"})),
            ("Agents.Stop", &["subject"], json!({})),
            ("Agents.Nudge", &["subject"], json!({})),
            ("Agents.Message", &["subject", "a note"], json!({})),
            ("Agents.Interrupt", &["subject", "wrap up"], json!({})),
            ("Agents.Scan", &["home"], json!({})),
        ];
        let perform = |(method, args, options): &(&str, &[&str], Value)| {
            let mut options = options.clone();
            options["request_id"] = (*method).into();
            yog.bus.call(method, args, options)
        };
        let firsts = actions.each_ref().map(|action| {
            let first = perform(action);
            assert_eq!(perform(action), first, "{}", action.0);
            first
        });
        let (agent, rows, calls) = (yog.finish("subject"), ops::all(), yog.model.requests().len());

        yog.crash_server();
        assert_eq!(actions.each_ref().map(perform), firsts);
        assert_eq!((yog.list(), ops::all(), yog.model.requests().len()), (vec![agent], rows, calls));
        for (method, ..) in actions {
            assert_eq!(ops::matching(json!({"request_id": method})).len(), 1, "{method}");
        }
        assert_eq!(yog.transcript("subject").column("text").iter().filter(|text| **text == "a note").count(), 1);
    });
}

#[test]
fn a_refusal_is_repeated_too_and_an_id_cannot_name_two_requests() {
    session(|| {
        let yog = Yog::without_provider(obey);
        let id = json!({"request_id": "too-early"});
        let first = yog.bus.refused("NotEnabled", "Agents.Start", &["say hello"], id.clone());
        yog.use_protocol(Protocol::Anthropic);
        assert_eq!(yog.bus.refused("NotEnabled", "Agents.Start", &["say hello"], id.clone()), first);
        assert_contains(&yog.bus.refused("InvalidArgs", "Agents.Start", &["another goal"], id), "too-early");
        assert!(yog.list().is_empty());
    });
}

#[test]
fn the_same_request_sent_at_once_by_several_clients_starts_one_agent() {
    session(|| {
        let yog = Yog::ready();
        let starts = [(); 4].map(|()| cli(&["start", "say hello", "--request-id", "shared", "--json"]).spawn());
        let records = starts.map(|start| start.finish().expect_exit(0).json());
        assert!(records.iter().all(|record| *record == records[0]));
        yog.finish(records[0].text("handle"));
        assert_eq!((yog.list().len(), yog.model.requests().len()), (1, 1));
    });
}

#[test]
fn actions_happen_once_whenever_the_server_is_killed_during_them() {
    session(|| {
        let yog = Yog::ready();
        // The delays only spread the kills over an action's steps. Any timing must give the same result.
        let despite_a_kill = |delay_ms: u64, args: &[&str]| {
            yog.list();
            let command = cli(args).args(&["--json"]).spawn();
            std::thread::sleep(std::time::Duration::from_millis(delay_ms));
            yog.crash_server();
            command.finish().expect_exit(0).json()
        };
        for delay_ms in [10, 30, 60, 150] {
            let (goal, note) = (format!("goal {delay_ms}"), format!("note {delay_ms}"));
            let started = despite_a_kill(delay_ms, &["start", &goal]);
            let agent = started.text("handle");
            despite_a_kill(delay_ms / 5, &["message", agent, &note]);
            yog.finish(agent);

            let mut said = yog.transcript(agent).items().to_vec();
            said.retain(|part| part["kind"] == "message");
            assert_eq!(Value::from(said).column("text"), [goal, note]);
            for verb in ["agent.start", "agent.message"] {
                assert_eq!(ops::matching(json!({"verb": verb, "agent": agent})).len(), 1, "{verb}");
            }
        }
        assert_eq!(yog.list().len(), 4);
    });
}
