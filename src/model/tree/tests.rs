//! The agent record of `docs/dbus.md`. Each row lists the keys that it is about, and `null` is an absent one.

use serde_json::{Value, json};

use super::*;
use crate::model::examples::*;
use crate::model::facts::{Place, Position, Setup};
use crate::model::failure::{Complaint, Diagnosis};
use crate::model::provider::ModelChoice;

const CHILD: &str = "C22222";
const SECOND_CHILD: &str = "C33333";
const GRANDCHILD: &str = "G22222";

fn records(tree: &[Example]) -> Vec<Agent> {
    let facts = Vec::from_iter(tree.iter().map(Example::facts));
    members(&facts).into_iter().map(|member| member.record).collect()
}

/// A record that equals any JSON object whose keys it has with the same values.
#[derive(Debug)]
struct Keys(Value);

impl PartialEq<Value> for Keys {
    fn eq(&self, expected: &Value) -> bool {
        expected.as_object().unwrap().iter().all(|(key, value)| self.0.get(key) == Some(value))
    }
}

fn keys_of(index: usize, tree: &[Example]) -> Keys {
    Keys(json!(records(tree)[index]))
}

#[test]
fn the_record_says_how_an_agent_stands_and_what_can_be_done_to_it() {
    let retrying = running().with(|it| it.registration.retry = Some(retry(false)));
    let rows = [
        ("running", running(), json!({"state": "live", "stoppable": true, "nudgeable": false, "busy": true})),
        ("its unit", running(), json!({"unit": "example.service", "stop_children": false, "waits_for": null})),
        ("finished", finished(), json!({"state": "quiescent", "stoppable": false, "nudgeable": true, "busy": false})),
        ("no fault", finished(), json!({"stop_reason": null, "failure": null, "truncated": false, "damaged": null})),
        ("a job is due", finished().with_job_due(), json!({"busy": true, "jobs_due": 1, "attention": []})),
        ("held", held(), json!({"state": "quiescent", "busy": false, "waits_for": ROOT, "unit": null})),
        ("held, while a job of its own runs", held().with_job_due(), json!({"busy": false, "waits_for": ROOT})),
        ("asking", asking(&[]), json!({"waits_for": ROOT, "why": "it asks: Which colour?"})),
        ("over a limit", over_limit(), json!({"busy": false, "waits_for": ROOT, "held": null})),
        ("between retries", retrying, json!({"retry": retry(false), "attention": []})),
        (
            "parked on its provider",
            parked_on_provider(),
            json!({"busy": true, "waits_for": null, "retry": retry(true)}),
        ),
        (
            "stopped while parked on its provider",
            parked_on_provider().halted().ended(StopReason::Operator, None),
            json!({"stop_reason": "operator", "busy": false, "retry": null}),
        ),
        ("cut off", truncated(), json!({"truncated": true, "nudgeable": false, "stoppable": false})),
        ("running after it was cut off", truncated().with_driver(), json!({"truncated": false})),
        ("failed", failed(), json!({"failure_cause": "key", "nudgeable": true, "truncated": false})),
        ("running after a failure", failed().with_driver(), json!({"failure_cause": null, "failure": null})),
        ("killed after a failure", failed().ended(StopReason::Crash, None), json!({"failure_cause": null})),
        ("crashed", crashed(), json!({"failure": "its driver was killed", "nudgeable": true, "updated_usec": LATER})),
        ("damaged", damaged(), json!({"state": "stopped", "damaged": true, "failure": "damaged: a bad ref"})),
    ];
    assert_rows(|agent| keys_of(0, &[agent]), rows);
}

#[test]
fn a_finished_root_answers_for_its_descendants() {
    let child = |example: Example| example.below(ROOT, CHILD);
    let grandchild = |example: Example| vec![child(finished()), example.below(CHILD, GRANDCHILD)];
    let done = || json!({"busy": false, "waits_for": null, "attention": ["done"], "stop_children": true});
    let busy = || json!({"busy": true, "waits_for": null, "attention": [], "stoppable": false});
    let waits_for = |agent| json!({"busy": false, "waits_for": agent, "attention": []});
    let rows = [
        ("a finished child", vec![child(finished())], done()),
        ("a stopped child", vec![child(crashed())], done()),
        ("a running child", vec![child(running())], busy()),
        ("a child whose job is due", vec![child(finished().with_job_due())], busy()),
        ("a child that is parked on its provider", vec![child(parked_on_provider())], busy()),
        ("a held child", vec![child(held())], waits_for(CHILD)),
        ("a child over a limit", vec![child(over_limit())], waits_for(CHILD)),
        ("a running grandchild", grandchild(running()), busy()),
        ("a grandchild that asks", grandchild(asking(&[])), waits_for(GRANDCHILD)),
        (
            "a running child beside a held one",
            vec![child(running()), held().below(ROOT, SECOND_CHILD)],
            json!({"busy": true, "waits_for": SECOND_CHILD}),
        ),
        ("a finished child beside a running one", vec![child(finished()), running().below(ROOT, SECOND_CHILD)], busy()),
    ];
    assert_rows(|descendants| keys_of(0, &[vec![finished()], descendants].concat()), rows);
}

#[test]
fn a_child_is_read_with_the_rest_of_its_tree() {
    let new = || unfinished().with(|it| it.summary.position = Position::default());
    let rows = [
        ("just made by a running parent", (running(), new()), json!({"state": "live", "attention": []})),
        ("made by a parent that then died", (crashed(), new()), json!({"stop_reason": "crash"})),
        ("stopped before its first call", (running(), new().halted()), json!({"stop_reason": "operator"})),
        (
            "killed before its first call",
            (running(), new().ended(StopReason::Oom, None)),
            json!({"stop_reason": "oom"}),
        ),
        ("without a driver after its first call", (running(), unfinished()), json!({"stop_reason": "crash"})),
        ("finished", (running(), finished()), json!({"busy": false, "stop_children": false, "attention": []})),
        ("with mail, while its parent runs", (running(), finished().with_mail()), json!({"attention": []})),
        ("with mail, while nothing runs", (finished(), finished().with_mail()), json!({"attention": ["mail"]})),
    ];
    assert_rows(|(parent, child): (Example, Example)| keys_of(1, &[parent, child.below(ROOT, CHILD)]), rows);
}

#[test]
fn a_model_that_was_asked_for_by_name_outranks_that_of_the_latest_call() {
    let started = |model_pinned| {
        let provider = "local".parse().unwrap();
        let model = ModelChoice { provider, model: "coder".into(), max_output_tokens: None, effort: None };
        let setup = Setup {
            title: "Greet".into(),
            place: Place::at("/shop".into()),
            model,
            model_pinned,
            effort: None,
            program: None,
            context: None,
            unattended: false,
        };
        finished().with(|it| it.registration.setup = Some(setup))
    };
    let called = |example: Example| example.with(|it| it.summary.model = Some("other".into()));
    let rows = [
        ("before its first call", started(false), json!({"model": "coder", "provider": "local"})),
        ("its role has another model now", called(started(false)), json!({"model": "other", "provider": null})),
        ("--model", called(started(true)), json!({"model": "coder", "provider": "local"})),
        ("another program made it", called(finished()), json!({"model": "other", "provider": null})),
    ];
    assert_rows(|agent| keys_of(0, &[agent]), rows);
}

/// The table under "Stops" in `docs/outages.md`.
#[test]
fn a_model_call_that_failed_for_good_gives_its_cause_the_servers_words_and_the_remedy() {
    let key = ["refused the key", "yog provider add local --key-stdin"];
    let credit = ["out of credit", "add credit"];
    let rows = [
        ("a bad key", 401, "invalid x-api-key", "key", key),
        ("an empty balance", 400, "Your credit balance is too low", "credit", credit),
        ("a spent quota", 429, "insufficient_quota: You exceeded your current quota", "credit", credit),
        ("a rate limit", 429, "Too many requests", "rate_limit", ["rate limit or quota", "yog nudge"]),
        ("an overload", 529, "Overloaded", "outage", ["529", "yog nudge"]),
        ("a filter", 400, "Blocked by the content filter", "refusal", ["yog message", "yog fork --step"]),
        ("an unknown model", 404, "The model does not exist", "request", ["404", "does not exist"]),
    ];
    for (name, status, said, expected_cause, phrases) in rows {
        let complaint = Complaint { status: Some(status), ..Complaint::passing(said) };
        let (Diagnosis::Final(cause) | Diagnosis::Passing(cause, _)) = complaint.diagnose(LATER) else {
            panic!("{name} is taken for a request that yog can correct");
        };
        let record = keys_of(0, &[at_rest(Turn::Failed(complaint.into_failure(cause, "local")))]);
        let expected = json!({"stop_reason": "provider", "failure_cause": expected_cause, "attention": ["stopped"]});
        assert_eq!(record, expected, "{name}");
        let failure = record.0["failure"].as_str().unwrap();
        for phrase in phrases.into_iter().chain([said]) {
            assert!(failure.contains(phrase), "{name}: {failure:?} lacks {phrase:?}");
        }
        assert!(!failure.contains("bz"), "{name}: the remedy is a command of yog's, not of brazen's");
    }
}
