//! The signals of `docs/attention.md`, and "When something fails" in `docs/fleet.md`.

use super::*;
use crate::model::examples::*;
use crate::model::facts::{Flag, Mail, Turn};
use crate::model::progress::Progress;

fn raised_alone(example: &Example) -> Vec<Raised> {
    let status = Status::of(example.facts());
    let tree = TreeActivity { any_running: status.is_running(), work_below: false };
    raised(example.facts(), &status, tree)
}

/// Returns the signals of an agent that is alone in its tree, as `yog attention` lists them.
fn signals(example: Example) -> String {
    Vec::from_iter(raised_alone(&example).iter().map(|raised| raised.signal.as_str())).join(",")
}

fn flag(at: Usec) -> Option<Flag> {
    Some(Flag { reason: "check the wording".into(), at })
}

/// The builders that only these tables need.
impl Example {
    /// Does what `yog seen` does.
    fn seen(mut self) -> Self {
        let raised = raised_alone(&self);
        assert!(!raised.is_empty(), "there is nothing to see");
        self.registration.seen.extend(raised.into_iter().map(|raised| (raised.signal, raised.evidence)));
        self
    }

    fn flagged(self, at: Usec) -> Self {
        self.with(|it| it.registration.flag = flag(at))
    }

    fn diverged(self, at: Usec) -> Self {
        self.with(|it| it.registration.diverged = flag(at))
    }

    fn notifying(self, mark: &str) -> Self {
        self.with(|it| it.summary.marks.notify = Some(mark.into()))
    }

    fn conflicted(self, mark: &str) -> Self {
        self.with(|it| it.summary.marks.conflicted = Some(mark.into()))
    }

    fn on_task(mut self, supervisor: Supervisor, stage: Stage) -> Self {
        let failing_lines = vec!["FAILED test_add".into()];
        self.registration.assignment = Some(Assignment {
            task: handle("T22222"),
            id: "bl-3f9a".parse().unwrap(),
            project: "/shop".into(),
            progress: Progress { supervisor, stage, failing_lines, ..Progress::default() },
            release: None,
        });
        self
    }

    fn released(self, release: Release) -> Self {
        self.on_task(Supervisor::Operator, Stage::Working)
            .with(|it| it.registration.assignment.as_mut().unwrap().release = Some(release))
    }

    fn merging(mut self, state: MergeState, at: Usec) -> Self {
        let why = (state == MergeState::Failed).then(|| "a check failed".into());
        self.registration.merge = Some(Merge { job: None, at, state, why, failing_lines: vec!["not ok 1".into()] });
        self
    }
}

fn returned(at: Usec) -> Stage {
    Stage::Returned { at, why: "a check failed".into() }
}

fn stuck(at: Usec) -> Stage {
    Stage::Stuck { at, why: "the fleet gave up".into() }
}

#[test]
fn each_signal_is_raised_by_its_cause_and_the_most_urgent_comes_first() {
    let everything =
        |example: Example| example.with_mail().notifying("a").flagged(LATER).conflicted("a").diverged(LATER);
    let rows = [
        ("a held call", held(), "held"),
        ("a question", asking(&[]), "question"),
        ("a spending limit", over_limit(), "budget"),
        ("the monitor's verdict", running().diverged(LATER), "diverged"),
        ("a conflict in the conversation", running().conflicted("a"), "conflicted"),
        ("a failed model call", failed(), "stopped"),
        ("a crash", crashed(), "stopped"),
        ("a kill for memory", unfinished().ended(StopReason::Oom, None), "stopped"),
        ("a reboot", unfinished().ended(StopReason::Reboot, None), "stopped"),
        ("damaged files", damaged(), "stopped"),
        ("a child's crash", crashed().below(ROOT, "C22222"), "stopped"),
        ("a reply that was cut off", truncated(), "truncated"),
        ("yog flag", running().flagged(LATER), "flagged"),
        ("its workflow", running().notifying("a"), "notify"),
        ("mail with no driver", finished().with_mail(), "mail,done"),
        ("a finished turn", finished(), "done"),
        ("everything, when held", everything(held()), "held,diverged,conflicted,flagged,notify"),
        ("everything, when crashed", everything(crashed()), "diverged,conflicted,stopped,flagged,notify,mail"),
        ("everything, when cut off", everything(truncated()), "diverged,conflicted,truncated,flagged,notify,mail"),
        ("everything, when finished", everything(finished()), "diverged,conflicted,flagged,notify,mail,done"),
    ];
    assert_rows(signals, rows);
}

#[test]
fn what_needs_nobody_raises_nothing() {
    let in_transit = finished().seen().with_mail().with(|it| it.registration.mail_in_transit = true);
    let rows = [
        ("a running agent", running(), ""),
        ("mail that its driver will read", running().with_mail(), ""),
        ("mail whose sender is about to launch a driver", in_transit, ""),
        ("a wait for the provider", parked_on_provider(), ""),
        ("mail during a wait for the provider", parked_on_provider().with_mail(), ""),
        ("a finished child", finished().below(ROOT, "C22222"), ""),
        ("yog stop", stopped_by_operator(), ""),
        ("yog stop, with mail waiting", stopped_by_operator().with_mail(), ""),
        ("yog stop, which its workflow reports", stopped_by_operator().notifying("a"), ""),
        ("yog stop of a finished root whose child ran", finished().halted(), ""),
        ("yog stop of a task's agent", stopped_by_operator().on_task(Supervisor::Fleet, Stage::Working), ""),
    ];
    assert_rows(signals, rows);
}

#[test]
fn a_signal_that_was_seen_is_quiet_until_there_is_new_evidence() {
    let turn = |example: Example, turn| example.seen().one_step_on().with(|it| it.summary.turn = turn);
    let crash_again = |it: &mut Example| it.registration.ending.as_mut().unwrap().at.0 += 1;
    let next_call = |it: &mut Example| it.summary.marks.held.as_mut().unwrap().call = "call-2".into();
    let more_mail = |it: &mut Example| it.summary.mail = Some(Mail { count: 2, newest: LATER });
    let in_review = |stage| finished().on_task(Supervisor::Operator, stage);
    let rows = [
        ("the same finished turn", finished().seen(), ""),
        ("the same turn, renumbered by compaction", finished().seen().with(|it| it.summary.position.entry = 1), ""),
        ("the next finished turn", finished().seen().one_step_on(), "done"),
        ("the same cut reply", truncated().seen(), ""),
        ("a cut reply after a finished turn", turn(finished(), Turn::Truncated), "truncated"),
        ("the next cut reply", truncated().seen().one_step_on(), "truncated"),
        ("a failure after a cut reply", turn(truncated(), failed().summary.turn), "stopped"),
        ("the same failure", failed().seen(), ""),
        ("the next failure", failed().seen().one_step_on(), "stopped"),
        ("the same crash", crashed().seen(), ""),
        ("a second crash at the same place", crashed().seen().with(crash_again), "stopped"),
        ("the same held call", held().seen(), ""),
        ("the next held call of one reply", held().seen().with(next_call), "held"),
        ("the same question", asking(&[]).seen(), ""),
        ("the next question", asking(&[]).seen().one_step_on(), "question"),
        ("the same limit", over_limit().seen(), ""),
        ("a limit that is reached again", over_limit().seen().one_step_on(), "budget"),
        ("the same mail", finished().with_mail().seen(), ""),
        ("more mail", finished().with_mail().seen().with(more_mail), "mail"),
        (
            "the same marks and flags",
            running().notifying("a").conflicted("a").flagged(LATER).diverged(LATER).seen(),
            "",
        ),
        ("a new request of its workflow", running().notifying("a").seen().notifying("b"), "notify"),
        ("a new conflict", running().conflicted("a").seen().conflicted("b"), "conflicted"),
        ("a new flag", running().flagged(UPDATED).seen().flagged(LATER), "flagged"),
        ("a new verdict", running().diverged(UPDATED).seen().diverged(LATER), "diverged"),
        ("the same work in review", in_review(Stage::Working).seen(), ""),
        ("a new refusal", in_review(returned(UPDATED)).seen().on_task(Supervisor::Operator, returned(LATER)), "review"),
    ];
    assert_rows(signals, rows);
}

/// The database keeps the evidence that was seen. Another spelling would raise every such signal again at an upgrade.
#[test]
fn evidence_keeps_its_stored_spelling() {
    let task = |stage| finished().on_task(Supervisor::Operator, stage);
    let rows = [
        ("held", held(), "2.4 call-1"),
        ("question", asking(&[]), "2.4 call-1"),
        ("budget", over_limit(), "2.4"),
        ("diverged", running().diverged(LATER), "400"),
        ("conflicted", running().conflicted("a"), "a"),
        ("stopped, with an ending", crashed(), "2.4 400"),
        ("truncated", truncated(), "2.4 0"),
        ("flagged", running().flagged(LATER), "400"),
        ("notify", running().notifying("a"), "a"),
        ("mail", finished().with_mail(), "300"),
        ("review of finished work", task(Stage::Working), "2"),
        ("review of refused work", task(returned(LATER)), "2 400"),
        ("done", finished(), "2"),
    ];
    assert_rows(|example: Example| raised_alone(&example).remove(0).evidence, rows);
}

#[test]
fn the_agent_of_a_task_raises_only_what_its_fleet_does_not_deal_with() {
    use Supervisor::{ClosingFleet, Fleet, Operator};
    let retry = || Stage::Retry { due: LATER, why: "it crashed".into() };
    let proposed = |at| Stage::Proposed { at, branch: "work".into() };
    let rows = [
        ("finished, with no fleet", finished().on_task(Operator, Stage::Working), "review"),
        ("finished, in a fleet", finished().on_task(Fleet, Stage::Working), "review"),
        ("finished, with --auto-close", finished().on_task(ClosingFleet, Stage::Working), ""),
        ("crashed, with no fleet", crashed().on_task(Operator, Stage::Working), "stopped"),
        ("crashed, in a fleet", crashed().on_task(Fleet, Stage::Working), ""),
        ("crashed, with --auto-close", crashed().on_task(ClosingFleet, Stage::Working), ""),
        ("waiting for its next try", failed().on_task(Fleet, retry()), ""),
        ("out of tries", failed().on_task(ClosingFleet, stuck(LATER)), "stopped"),
        ("held, with --auto-close", held().on_task(ClosingFleet, Stage::Working), "held"),
        ("a crashed child, in a fleet", crashed().on_task(Fleet, Stage::Working).below(ROOT, "C22222"), "stopped"),
        ("its gate runs", finished().on_task(Operator, Stage::Closing), ""),
        ("refused, with no fleet", finished().on_task(Operator, returned(LATER)), "review"),
        ("refused, in a fleet", finished().on_task(Fleet, returned(LATER)), "review"),
        ("refused, and sent back by --auto-close", finished().on_task(ClosingFleet, returned(LATER)), ""),
        ("refused too often", finished().on_task(ClosingFleet, stuck(LATER)), "review"),
        ("back in the fleet's hands after a message", finished().on_task(ClosingFleet, stuck(CREATED)), ""),
        ("its pull request waits", finished().on_task(Operator, proposed(LATER)), ""),
        ("more work after its pull request", finished().on_task(ClosingFleet, proposed(CREATED)), "review"),
        ("delivered", finished().on_task(Operator, Stage::Landed { branch: "work".into() }), ""),
        ("closed", finished().released(Release::Settled(LATER)), ""),
        ("a turn after its task was closed", finished().released(Release::Settled(CREATED)), "done"),
        ("a start that failed", crashed().released(Release::FailedStart), "stopped"),
        ("a start that the fleet makes again", crashed().released(Release::Retried), ""),
    ];
    assert_rows(signals, rows);
}

#[test]
fn a_merge_raises_review_only_if_the_gate_refused_the_latest_work() {
    let rows = [
        ("its gate runs", finished().merging(MergeState::Running, LATER), ""),
        ("refused", finished().merging(MergeState::Failed, LATER), "review"),
        ("proposed", finished().merging(MergeState::Proposed, LATER), ""),
        ("merged", finished().merging(MergeState::Merged, LATER), ""),
        ("discarded after a crash", crashed().merging(MergeState::Discarded, LATER), ""),
        ("a turn after a refusal", finished().merging(MergeState::Failed, CREATED), "done"),
    ];
    assert_rows(signals, rows);
}

#[test]
fn the_failing_lines_are_shown_for_as_long_as_their_refusal_is_raised() {
    let refused_at = |at| finished().on_task(Supervisor::Operator, returned(at));
    let rows = [
        ("a refused task", refused_at(LATER), vec!["FAILED test_add"]),
        ("a refused merge", finished().merging(MergeState::Failed, LATER), vec!["not ok 1"]),
        ("a refusal that was seen", refused_at(LATER).seen(), vec![]),
        ("a turn after the refusal", refused_at(CREATED), vec![]),
    ];
    assert_rows(|example: Example| failing_lines(example.facts(), &raised_alone(&example)), rows);
}

/// The manual does not give these sentences. It says what each must tell, and the rows pin the released words.
#[test]
fn each_signal_says_why() {
    let task = |example: Example, stage| example.on_task(Supervisor::Operator, stage);
    let cautioned = |example: Example| example.with(|it| it.registration.cautions = vec!["deletes tests".into()]);
    let rows = [
        ("a held call", held(), "a call is held: it would push"),
        ("a question with choices", asking(&["red", "blue"]), "it asks: Which colour? [red | blue]"),
        ("a limit", over_limit(), "its budget is spent"),
        ("a failure", failed(), "the provider refused the key"),
        ("a flag", running().flagged(LATER), "flagged: check the wording"),
        ("mail", finished().with_mail(), "1 message waiting with no driver; `yog scan` delivers mail"),
        ("a fleet's last try", task(crashed(), stuck(LATER)), "task bl-3f9a: the fleet gave up"),
        ("a refused merge", finished().merging(MergeState::Failed, LATER), "it is not merged: a check failed"),
        ("a turn that weakens its checks", cautioned(finished()), "it finished its turn; its work deletes tests"),
        (
            "a task that weakens its checks",
            cautioned(task(finished(), Stage::Working)),
            "task bl-3f9a is ready for review; its work deletes tests",
        ),
    ];
    assert_rows(|example: Example| raised_alone(&example).remove(0).why, rows);
}
