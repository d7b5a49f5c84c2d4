//! The tables under "States" in `docs/agents.md`.

use super::*;
use crate::model::examples::*;
use crate::model::policy::Class;

/// Returns the state, followed by why the agent stopped or what it is parked on.
fn described(example: Example) -> String {
    let status = Status::of(example.facts());
    let detail = match &status {
        Status::InFlight | Status::Live | Status::Finished => return status.state().to_string(),
        Status::Parked(Park::Held(_)) => "held",
        Status::Parked(Park::Question(_)) => "question",
        Status::Parked(Park::Budget(_)) => "budget",
        Status::Parked(Park::Provider(_)) => "provider",
        Status::Parked(Park::Slot) => "slot",
        Status::Stopped { reason, .. } => reason.as_str(),
    };
    format!("{}: {detail}", status.state())
}

#[test]
fn an_agent_with_a_driver_is_in_flight_while_a_model_call_is_open_and_otherwise_live() {
    let open_at = |example: Example, at| example.with(|it| it.summary.open_call = Some(at));
    let by_hand = || unfinished().with(|it| it.driven_by_hand = true);
    let rows = [
        ("between model calls", running(), "live"),
        ("in a model call", open_at(running(), UPDATED), "in-flight"),
        ("in a call that opened as the driver started", open_at(running(), DRIVER_STARTED), "in-flight"),
        ("starting, after a driver that left a call open", open_at(running(), CREATED), "live"),
        ("starting, after a finished turn", finished().with_driver(), "live"),
        ("starting, after a crash", crashed().with_driver(), "live"),
        ("starting, after a held call", held().with_driver(), "live"),
        ("told to stop, and not yet ended", running().halted(), "live"),
        ("driven by hand, between calls", by_hand(), "live"),
        ("driven by hand, in a call", open_at(by_hand(), UPDATED), "in-flight"),
    ];
    assert_rows(described, rows);
}

#[test]
fn an_agent_with_no_driver_is_quiescent_if_its_turn_ended_cleanly_or_it_is_parked() {
    let workflow_budget = unfinished().with(|it| it.summary.marks.out_of_budget = true);
    let rows = [
        ("finished", finished(), "quiescent"),
        ("finished, and stopped with its tree", finished().halted(), "quiescent"),
        ("finished after a crash", crashed().one_step_on().with(|it| it.summary.turn = Turn::Finished), "quiescent"),
        ("a held call", held(), "quiescent: held"),
        ("a call that another program holds", held().with(|it| it.registration.held = None), "quiescent: held"),
        ("a question", asking(&[]), "quiescent: question"),
        ("a spending limit", over_limit(), "quiescent: budget"),
        ("its workflow's budget", workflow_budget, "quiescent: budget"),
        ("a long wait for the provider", parked_on_provider(), "quiescent: provider"),
    ];
    assert_rows(described, rows);
}

#[test]
fn an_agent_with_no_driver_is_stopped_with_a_reason_if_its_turn_did_not_end_cleanly() {
    let rows = [
        ("yog stop", stopped_by_operator(), "stopped: operator"),
        ("yog stop, with no ending on record", unfinished().halted(), "stopped: operator"),
        ("yog stop of a held call", held().halted().ended(StopReason::Operator, None), "stopped: operator"),
        ("a model call failed for good", failed(), "stopped: provider"),
        ("the reply was cut off", truncated(), "stopped: output_limit"),
        ("out of memory", unfinished().ended(StopReason::Oom, None), "stopped: oom"),
        ("a reboot", unfinished().ended(StopReason::Reboot, None), "stopped: reboot"),
        ("a killed driver", crashed(), "stopped: crash"),
        ("a driver that died before it read its mail", finished().ended(StopReason::Crash, None), "stopped: crash"),
        ("a driver that left no word", unfinished(), "stopped: crash"),
        ("a call that was left open", unfinished().with(|it| it.summary.open_call = Some(UPDATED)), "stopped: crash"),
        (
            "a death between retries",
            unfinished().with(|it| it.registration.retry = Some(retry(false))),
            "stopped: crash",
        ),
        ("damaged files", damaged(), "stopped: crash"),
    ];
    assert_rows(described, rows);
}

#[test]
fn a_held_call_shows_what_yog_judged_of_that_very_call() {
    let judged = Held { command: Some("git push".into()), class: Some(Class::Publish), ..held_mark() };
    let choices = vec!["red".into(), "blue".into()];
    let question = Held { reason: "Which colour?".into(), choices, ..held_mark() };
    let of_another_call = asking(&[]).with(|it| it.registration.held.as_mut().unwrap().call = "call-0".into());
    let rows = [
        ("a command", held(), Status::Parked(Park::Held(judged))),
        ("a question", asking(&["red", "blue"]), Status::Parked(Park::Question(question))),
        ("a verdict on an earlier call", of_another_call, Status::Parked(Park::Held(held_mark()))),
    ];
    assert_rows(|example: Example| Status::of(example.facts()), rows);
}
