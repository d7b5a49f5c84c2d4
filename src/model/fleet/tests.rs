use super::*;
use crate::model::examples;

const POLICY: RetryPolicy = RetryPolicy { tries: 3, first_wait: Duration::from_secs(5) };
const NOW: Usec = Usec(1_000_000_000);

fn id(name: &str) -> TaskId {
    format!("bl-{name}").parse().unwrap()
}

/// The agent of the task with this one-letter name.
fn agent(name: &str) -> Handle {
    format!("K7M2Q{}", 2 + name.as_bytes()[0] - b'a').parse().unwrap()
}

fn failed(kind: FailureKind) -> Activity {
    Activity::Failed(Failure { why: "no".into(), kind })
}

fn retry_in(seconds: u64) -> Stage {
    Stage::Retry { due: NOW.after(Duration::from_secs(seconds)), why: "no".into() }
}

fn returned() -> Stage {
    Stage::Returned { at: NOW, why: "no".into() }
}

/// A closing fleet and its backlog, in which a task that is added earlier is more urgent.
#[derive(Clone)]
struct World {
    fleet: Fleet,
    backlog: Vec<TaskSpec>,
    kept: Vec<KeptTask>,
    obstacle: Option<String>,
    paused_by: Option<State>,
    /// A task that needs code which has not arrived.
    lacking: Option<TaskId>,
}

fn cap(cap: u32) -> World {
    let fleet = serde_json::json!({"project": "/project", "cap": cap, "auto_close": true});
    let fleet = serde_json::from_value(fleet).unwrap();
    World { fleet, backlog: Vec::new(), kept: Vec::new(), obstacle: None, paused_by: None, lacking: None }
}

impl World {
    fn ready(mut self, name: &str) -> Self {
        self.backlog.push(examples::task(name));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Adds a task whose agent has given up its slot.
    fn aside(self, name: &str, activity: Activity) -> Self {
        self.working(name, activity).task(|task| task.progress.left_slot = true)
    }

    /// Adds a task that the fleet has claimed, and has an agent on.
    fn has(self, name: &str, stage: Stage, activity: Activity) -> Self {
        let claimed_as = Some("yog".to_owned());
        let mut world = self.ready(name).spec(|spec| spec.claimant = claimed_as.clone());
        let progress = Progress { claimed_as, supervisor: Supervisor::ClosingFleet, stage, ..Progress::default() };
        let worker = Some(Worker { agent: agent(name), updated: NOW, activity });
        world.kept.push(KeptTask { id: id(name), progress, worker });
        world
    }

    fn working(self, name: &str, activity: Activity) -> Self {
        self.has(name, Stage::Working, activity)
    }

    /// Changes the task that was added last, as the backlog has it.
    fn spec(mut self, change: impl FnOnce(&mut TaskSpec)) -> Self {
        change(self.backlog.last_mut().unwrap());
        self
    }

    /// Changes the task that was added last, as the fleet has it.
    fn task(mut self, change: impl FnOnce(&mut KeptTask)) -> Self {
        change(self.kept.last_mut().unwrap());
        self
    }

    fn paused_by(mut self, name: &str, state: Option<State>) -> Self {
        self.paused_by = state;
        self.fleet.paused_by = Some(agent(name));
        self.fleet.why = Some("paused".into());
        self
    }

    fn held(mut self, shown: Option<&str>, obstacle: Option<&str>) -> Self {
        self.fleet.why = shown.map(String::from);
        self.obstacle = obstacle.map(String::from);
        self
    }

    /// Stores that the agents which are left to the operator have given up their slots.
    fn settled(mut self) -> Self {
        let updates = self.plan().updates;
        for task in &mut self.kept {
            task.progress.left_slot |=
                updates.iter().any(|update| matches!(update, Update::FreeSlot(id, _) if *id == task.id));
        }
        self
    }

    fn plan(&self) -> Plan {
        let situation = Situation {
            fleet: &self.fleet,
            backlog: self.backlog.iter().collect(),
            is_open: &|id| self.backlog.iter().any(|spec| spec.id == *id),
            lacks_code_of: &|spec| (self.lacking.as_ref() == Some(&spec.id)).then(|| id("z")),
            kept: &self.kept,
            is_backlog_current: true,
            can_deliver: true,
            paused_by: self.paused_by,
            obstacle: self.obstacle.clone(),
            retry_policy: POLICY,
            most_returns: 2,
            now: NOW,
        };
        situation.plan()
    }
}

fn check_moves(name: &str, world: World, moves: &[(&str, Move)]) {
    let plan = world.settled().plan();
    let moves = Vec::from_iter(moves.iter().map(|(task, action)| (id(task), action.clone())));
    assert_eq!((plan.updates, plan.moves), (Vec::new(), moves), "{name}");
}

#[test]
fn a_fleet_starts_its_most_urgent_ready_task_while_it_has_a_free_slot() {
    use Activity::{Busy, Finished, Parked, Stopped};
    let stuck = || Stage::Stuck { at: NOW, why: "no".into() };
    let cases = [
        ("an empty backlog", cap(2), None),
        ("one start at a time", cap(2).ready("a").ready("b"), Some("a")),
        ("a free slot", cap(2).working("a", Busy).ready("b"), Some("b")),
        ("a busy agent has a slot", cap(1).working("a", Busy).ready("b"), None),
        ("a parked agent that has left its slot", cap(1).aside("a", Parked).ready("b"), Some("b")),
        (
            "a tag in another case",
            cap(2)
                .with(|it| it.fleet.tags = vec!["night".into()])
                .ready("a")
                .ready("b")
                .spec(|b| b.tags = vec!["Night".into()]),
            Some("b"),
        ),
        ("code that has not arrived", cap(2).ready("a").ready("b").with(|it| it.lacking = Some(id("a"))), Some("b")),
        ("a stopped agent has none", cap(1).working("a", Stopped).ready("b"), Some("b")),
        ("a stuck task has none", cap(1).has("a", stuck(), failed(FailureKind::Other)).ready("b"), Some("b")),
        ("a task at its gate has none", cap(1).has("a", Stage::Closing, Finished).ready("b"), Some("b")),
        (
            "a turn that is tried again keeps its slot",
            cap(1).has("a", retry_in(5), failed(FailureKind::Other)).ready("b"),
            None,
        ),
        ("a gate that is tried again does not", cap(1).has("a", retry_in(5), Finished).ready("b"), Some("b")),
        ("a blocked task", cap(2).ready("a").spec(|a| a.needs = vec![id("b")]).ready("b"), Some("b")),
        ("a need that is closed", cap(2).ready("a").spec(|a| a.needs = vec![id("c")]).ready("b"), Some("a")),
        ("a parent after its subtask", cap(2).ready("a").spec(|a| a.subtasks = vec![id("b")]).ready("b"), Some("b")),
        ("another's claim", cap(2).ready("a").spec(|a| a.claimant = Some("someone".into())), None),
        ("its own claim without an agent", cap(2).working("a", Busy).task(|a| a.worker = None), Some("a")),
        ("a start that is not due again", cap(2).has("a", retry_in(5), Busy).task(|a| a.worker = None), None),
        ("a start that it gave up", cap(2).has("a", stuck(), Busy).task(|a| a.worker = None), None),
        ("an obstacle", cap(2).ready("a").held(Some("ceiling"), Some("ceiling")), None),
    ];
    for (name, world, started) in cases {
        check_moves(name, world, &Vec::from_iter(started.map(|task| (task, Move::Start))));
    }
}

#[test]
fn work_that_is_begun_goes_on_before_new_work() {
    let (other, truncated) = (|| failed(FailureKind::Other), failed(FailureKind::Truncated));
    let (nudge, hand_back) =
        (|| ("b", Move::Nudge(agent("b"))), Move::HandBack { agent: agent("b"), why: "no".into() });
    let cases = [
        ("one slot", cap(1).ready("a").has("b", retry_in(0), other()), vec![nudge()]),
        ("two slots", cap(2).ready("a").has("b", retry_in(0), other()), vec![nudge(), ("a", Move::Start)]),
        ("no slot", cap(1).working("a", Activity::Busy).has("b", retry_in(0), other()), vec![]),
        ("a reply that was cut off", cap(1).has("b", retry_in(0), truncated), vec![("b", Move::Continue(agent("b")))]),
        ("a refused delivery", cap(1).ready("a").has("b", returned(), Activity::Finished), vec![("b", hand_back)]),
        ("a clock that was set back", cap(1).has("b", retry_in(86400), other()), vec![nudge()]),
        ("an obstacle", cap(1).has("b", retry_in(0), other()).held(Some("ceiling"), Some("ceiling")), vec![]),
    ];
    for (name, world, moves) in cases {
        check_moves(name, world, &moves);
    }
    let waiting = cap(2).has("a", retry_in(20), other()).has("b", retry_in(5), other());
    check_moves("two retries", waiting.clone(), &[]);
    assert_eq!(waiting.plan().wait, Some(Duration::from_secs(5)));
}

#[test]
fn a_closing_fleet_delivers_finished_work_one_task_at_a_time() {
    let done = || cap(2).working("a", Activity::Finished);
    let close = || ("a", Move::Close);
    let cases = [
        ("the most urgent first", done().working("b", Activity::Finished), vec![close()]),
        ("after the start", done().ready("b"), vec![("b", Move::Start), close()]),
        ("despite an obstacle", done().ready("b").held(Some("ceiling"), Some("ceiling")), vec![close()]),
        ("a gate that is due again", cap(1).has("a", retry_in(0), Activity::Finished), vec![close()]),
        ("while another gate runs", done().has("b", Stage::Closing, Activity::Finished), vec![]),
        ("a fleet that does not close", done().task(|a| a.progress.supervisor = Supervisor::Fleet), vec![]),
        ("an open subtask", done().spec(|a| a.subtasks = vec![id("b")]).working("b", Activity::Busy), vec![]),
        ("an agent that was stopped", cap(1).working("a", Activity::Stopped), vec![]),
    ];
    for (name, world, moves) in cases {
        check_moves(name, world, &moves);
    }
}

#[test]
fn a_fleet_stores_what_has_happened_before_it_acts() {
    let (account, stuck) = (|| failed(FailureKind::Account), || Stage::Stuck { at: NOW, why: "no".into() });
    let of_a = |event| vec![Update::Task(id("a"), event)];
    let has_done_more = |task: &mut KeptTask| task.worker.as_mut().unwrap().updated = NOW.after(Duration::from_secs(1));
    let failure = || "no".to_owned();
    let cases = [
        (
            "a failed turn",
            cap(2).working("a", failed(FailureKind::Other)),
            of_a(Event::Failed { why: failure(), failures: 0, policy: POLICY }),
        ),
        ("an agent that was nudged by hand", cap(2).has("a", retry_in(5), Activity::Busy), of_a(Event::AgentWentOn)),
        (
            "work since the refusal",
            cap(2).has("a", returned(), Activity::Finished).task(has_done_more),
            of_a(Event::AgentWentOn),
        ),
        (
            "the last return",
            cap(2).has("a", returned(), Activity::Finished).task(|a| a.progress.returns = 2),
            of_a(Event::ReturnsUsedUp),
        ),
        (
            "two agents with a wrong key",
            cap(2).working("a", account()).working("b", account()),
            vec![Update::Pause { task: id("a"), agent: agent("a"), failure: failure() }],
        ),
        (
            "a wrong key during a pause",
            cap(2).working("a", account()).has("b", stuck(), account()).paused_by("b", Some(State::Stopped)),
            of_a(Event::AwaitsAccount { failure: failure() }),
        ),
        (
            "a pause whose agent got through, and left a job running",
            cap(2).working("a", Activity::Busy).paused_by("a", Some(State::Quiescent)),
            vec![Update::Hold(None)],
        ),
        ("a pause whose agent is gone", cap(2).paused_by("a", None), vec![Update::Hold(None)]),
        ("a new obstacle", cap(2).held(None, Some("ceiling")), vec![Update::Hold(Some("ceiling".into()))]),
        ("an obstacle that is gone", cap(2).held(Some("ceiling"), None), vec![Update::Hold(None)]),
    ];
    for (name, world, updates) in cases {
        assert_eq!(world.ready("c").plan(), Plan { updates, ..Plan::default() }, "{name}");
    }
    check_moves("a pause", cap(2).has("a", stuck(), account()).paused_by("a", Some(State::Stopped)).ready("b"), &[]);
    check_moves(
        "a pause whose agent tries again",
        cap(2).working("a", Activity::Busy).paused_by("a", Some(State::InFlight)).ready("b"),
        &[],
    );
}

#[test]
fn an_agent_leaves_its_slot_while_it_waits_for_the_operator_and_needs_one_to_go_on() {
    use Activity::{Busy, Parked, Queued};
    let one_may_wait = |number| cap(number).with(|it| it.fleet.max_waiting = 1);
    let got_slot = || vec![Update::Task(id("a"), Event::GotSlot)];
    let cases = [
        ("a parked agent", cap(1).working("a", Parked), vec![Update::FreeSlot(id("a"), agent("a"))]),
        (
            "two, where one may",
            one_may_wait(2).working("a", Parked).working("b", Parked),
            vec![Update::FreeSlot(id("a"), agent("a"))],
        ),
        (
            "one that is left to the operator",
            cap(1).working("a", Activity::Stopped),
            vec![Update::FreeSlot(id("a"), agent("a"))],
        ),
        ("one waits already", one_may_wait(1).aside("a", Parked).working("b", Parked), vec![]),
        ("answered, before new work", cap(1).aside("a", Queued), got_slot()),
        ("two answered, for one slot", cap(1).aside("a", Queued).aside("b", Queued), got_slot()),
        ("answered, with no slot", cap(1).aside("a", Queued).working("b", Busy), vec![]),
    ];
    for (name, world, updates) in cases {
        let plan = world.ready("c").plan();
        assert_eq!((plan.updates, plan.moves), (updates, Vec::new()), "{name}");
    }
}

#[test]
fn a_fleet_that_starts_nothing_says_why_and_ends_only_when_nothing_could_go_on() {
    use Activity::{Busy, Parked, Stopped};
    let blocked = |world: World| world.ready("b").spec(|b| b.needs = vec![id("a")]);
    let cases = [
        (cap(1), "no task is open", true),
        (cap(1).working("a", Busy).ready("b"), "its only slot is taken", false),
        (cap(1).with(|it| it.fleet.max_waiting = 0).working("a", Parked), "1 by waiting for you", false),
        (cap(1).ready("a").held(Some("ceiling"), Some("ceiling")), "ceiling", false),
        (blocked(cap(1).aside("a", Parked)), "1 waiting for your answer, 1 blocked", false),
        (blocked(cap(1).aside("a", Stopped)), "1 left to you, 1 blocked", true),
        (cap(1).has("a", Stage::Closing, Activity::Finished), "1 under way", false),
        (cap(1).ready("a").spec(|a| a.claimant = Some("someone".into())), "1 claimed outside the fleet", true),
        (cap(1).ready("a").with(|it| it.fleet.tags = vec!["night".into()]), "1 without the fleet's tags", true),
        (cap(1).ready("a").with(|it| it.lacking = Some(id("a"))), "bl-a needs the code of bl-z", false),
    ];
    for (world, why, ends) in cases {
        let idle = world.plan().idle.unwrap();
        assert!(idle.contains(why), "{idle}");
        let updates = world.with(|it| it.fleet.until_empty = true).plan().updates;
        assert_eq!(updates, Vec::from_iter(ends.then_some(Update::End(idle))), "{why}");
    }
}
