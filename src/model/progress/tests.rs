use super::*;

const POLICY: RetryPolicy = RetryPolicy { tries: 3, first_wait: Duration::from_secs(5) };
const NOW: Usec = Usec(1_000_000);

fn job() -> Handle {
    "K7M2QX".parse().unwrap()
}

/// A task that a closing fleet has claimed.
fn in_fleet(stage: Stage) -> Progress {
    Progress { claimed_as: Some("yog-1".into()), supervisor: Supervisor::ClosingFleet, stage, ..Progress::default() }
}

fn after(mut progress: Progress, event: Event) -> Progress {
    progress.apply(event, NOW);
    progress
}

fn retry(seconds: u64, why: &str) -> Stage {
    Stage::Retry { due: NOW.after(Duration::from_secs(seconds)), why: why.into() }
}

fn stuck(why: &str) -> Stage {
    Stage::Stuck { at: NOW, why: why.into() }
}

fn returned(why: &str) -> Stage {
    Stage::Returned { at: NOW, why: why.into() }
}

fn failed(failures: u32) -> Event {
    Event::Failed { why: "no luck".into(), failures, policy: POLICY }
}

#[test]
fn failures_are_spaced_further_each_time_and_then_capped() {
    let mut progress = Progress::default();
    let stages = [0, 1, 2].map(|failures| {
        progress.apply(failed(failures), NOW);
        progress.stage.clone()
    });
    assert_eq!(
        stages,
        [retry(5, "no luck"), retry(20, "no luck"), stuck("the fleet gave up after 3 failures: no luck")]
    );
}

#[test]
fn a_gates_end_decides_the_next_stage() {
    let refused = |kind, may_pass| Ended::Failed { why: "no".into(), kind, lines: vec!["line".into()], may_pass };
    let branch = || "work/a".to_owned();
    let cases = [
        ("a check failed", refused(Some(RefusalKind::Gate), false), true, returned("no")),
        ("a conflict", refused(Some(RefusalKind::Conflict), false), false, returned("no")),
        ("no work", refused(Some(RefusalKind::Empty), false), true, stuck("no")),
        ("a bad set-up", refused(Some(RefusalKind::Setup), false), true, stuck("no")),
        ("a fleet's gate crashed", refused(None, true), true, retry(5, "no")),
        ("the operator's gate crashed", refused(None, true), false, stuck("no")),
        ("the gate was killed", refused(None, false), true, stuck("no")),
        ("the pull request command runs", Ended::Continued(job()), true, Stage::Closing),
        ("the pull request is made", Ended::Proposed, true, Stage::Proposed { at: NOW, branch: branch() }),
        ("the work is on its target", Ended::Landed, true, Stage::Landed { branch: branch() }),
    ];
    for (name, ended, is_automatic, stage) in cases {
        let has_failed = matches!(ended, Ended::Failed { .. });
        let now =
            after(in_fleet(Stage::Closing), Event::GateEnded { ended, branch: branch(), is_automatic, policy: POLICY });
        assert_eq!((now.stage, !now.failing_lines.is_empty()), (stage, has_failed), "{name}");
    }
}

#[test]
fn each_event_leads_to_its_stage() {
    let started = |gets_new_tries| Event::FleetStarted { supervisor: Supervisor::Fleet, gets_new_tries };
    let stopped = |paused_fleet| Event::FleetStopped { paused_fleet };
    let cases = [
        (stuck("x"), Event::Taken { claimant: "yog-2".into(), supervisor: Supervisor::Operator }, Stage::Working),
        (Stage::Working, Event::StartFailed { why: "x".into(), policy: POLICY }, retry(5, "x")),
        (Stage::Working, Event::AwaitsAccount { failure: "x".into() }, retry(0, "x")),
        (retry(5, "x"), Event::AgentWentOn, Stage::Working),
        (returned("x"), Event::HandedBack, Stage::Working),
        (returned("x"), Event::ReturnsUsedUp, stuck("the fleet gave up after sending it back 0 times: x")),
        (returned("x"), Event::GateStarted(job()), Stage::Closing),
        (Stage::Closing, Event::GateVanished(None), stuck("its gate ended without a verdict; close it again")),
        (stuck("x"), started(true), retry(0, "the fleet was started again")),
        (stuck("x"), started(false), stuck("x")),
        (retry(5, "x"), stopped(false), Stage::Working),
        (stuck("x"), stopped(true), Stage::Working),
        (stuck("x"), stopped(false), stuck("x")),
    ];
    for (before, event, stage) in cases {
        assert_eq!(after(in_fleet(before.clone()), event.clone()).stage, stage, "{event:?} at {before:?}");
    }
    assert_eq!(after(in_fleet(returned("x")), Event::HandedBack).returns, 1);
    assert_eq!(after(in_fleet(stuck("x")), Event::Settled), Progress::default());
    assert_eq!(after(Progress { claimed_as: None, ..in_fleet(stuck("x")) }, Event::LostRace), Progress::default());
}

#[test]
fn an_event_that_is_out_of_date_changes_nothing() {
    let by_operator = Progress { supervisor: Supervisor::Operator, ..in_fleet(Stage::Working) };
    let cases = [
        ("a failure that is counted already", Progress { failures: 1, ..in_fleet(retry(5, "x")) }, failed(0)),
        ("a failure while a gate runs", in_fleet(Stage::Closing), failed(0)),
        ("more work while a gate runs", in_fleet(Stage::Closing), Event::AgentWentOn),
        (
            "an earlier gate's loss",
            Progress { job: Some(job()), ..in_fleet(Stage::Closing) },
            Event::GateVanished(None),
        ),
        ("a gate's loss after its verdict", in_fleet(returned("x")), Event::GateVanished(None)),
        ("a lost race for a task that yog has", in_fleet(Stage::Working), Event::LostRace),
        ("a failed start outside a fleet", by_operator, Event::StartFailed { why: "x".into(), policy: POLICY }),
    ];
    for (name, before, event) in cases {
        assert_eq!(after(before.clone(), event), before, "{name}");
    }
}
