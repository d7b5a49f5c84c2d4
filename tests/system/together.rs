//! Several calls in one reply: which of them run side by side, and which wait their turn.

use crate::support::model::Entry;
use crate::support::policy::verdicts;
use crate::support::*;

fn all(commands: &[&str]) -> Reply {
    commands.iter().map(|command| bash(command)).reduce(Reply::then).unwrap()
}

/// Gives text to whoever reads the pipe. It returns only once somebody does.
#[track_caller]
fn feed(repo: &Repo, pipe: &str) {
    sh(&format!("echo from {pipe} > {pipe}")).dir(repo).ok();
}

fn judged(talk: &Dialogue) -> Vec<String> {
    let rows = verdicts(&talk.agent, "tool");
    rows.items().iter().map(|row| format!("{} {}", row.text("verdict"), row["argv"][1].as_str().unwrap())).collect()
}

#[test]
fn calls_that_only_read_run_at_once_each_after_its_verdict_and_answer_in_order() {
    session(|| {
        let talk = Dialogue::begin();
        talk.request();
        sh("mkfifo one two three").dir(&talk.repo).ok();
        talk.repo.write("plain", "from a plain file\n");
        talk.reply(
            all(&["cat one", "cat two"]).then(call("read_file", json!({"path": "plain"}))).then(bash("cat three")),
        );

        feed(&talk.repo, "three");
        assert_eq!(judged(&talk).len(), 4);
        feed(&talk.repo, "two");
        feed(&talk.repo, "one");
        let request = talk.request();
        for (result, wanted) in request.results().into_iter().zip(["one", "two", "a plain file", "three"]) {
            assert_contains(result, &format!("from {wanted}"));
        }
        assert_eq!((request.results().len(), judged(&talk).len()), (4, 4));
    });
}

#[test]
fn a_call_that_writes_waits_for_the_reads_before_it_and_those_after_it_wait_for_it() {
    session(|| {
        let talk = Dialogue::begin();
        talk.request();
        sh("mkfifo one two; echo old > file").dir(&talk.repo).ok();
        talk.reply(all(&["cat one file", "cat two", "echo new > file", "cat file"]));

        feed(&talk.repo, "two");
        assert_eq!(judged(&talk), ["pass cat one file", "pass cat two"]);
        feed(&talk.repo, "one");
        let request = talk.request();
        assert_contains(request.results()[0], "from one\nold");
        assert_contains(request.results()[3], "new");
    });
}

#[test]
fn a_held_call_among_reads_keeps_its_place_and_has_one_verdict_until_it_is_answered() {
    session(|| {
        let talk = Dialogue::begin();
        talk.reply(all(&["echo first", "echo second", "git push", "echo third", "cat ~/.ssh/key", "echo last"]));
        assert_eq!(talk.yog.await_held(&talk.agent)["command"], "git push");
        talk.yog.message(&talk.agent, "are you there?");
        systemd::await_no_drivers();
        assert_eq!(talk.yog.await_held(&talk.agent)["command"], "git push");
        assert_eq!(judged(&talk), ["pass echo first", "pass echo second", "hold git push"]);

        talk.yog.answer(&talk.agent, "refuse", "call");
        let request = talk.request();
        // The operator's message has come after them.
        let entries = request.entries.iter();
        let results =
            Vec::from_iter(entries.filter_map(|own| if let Entry::ToolResult(text) = own { Some(text) } else { None }));
        for (at, wanted) in [(0, "first"), (1, "second"), (3, "third"), (5, "last")] {
            assert_contains(results[at], wanted);
        }
        assert!([2, 4].iter().all(|at| results[*at].starts_with("not run: the call was refused: ")), "{results:?}");
        assert_eq!(ops::matching(json!({"verb": "job.exit"})).len(), 4);
    });
}

#[test]
fn a_stop_ends_all_the_calls_that_run_side_by_side() {
    session(|| {
        let talk = Dialogue::begin();
        talk.request();
        sh("mkfifo one two").dir(&talk.repo).ok();
        talk.reply(all(&["cat one", "cat two", "touch never"]));
        await_true("both jobs", || systemd::units("yog-job-*").len() == 2);
        // A driver that is still starting a job hears of the stop from the job's end, and words the result so.
        await_true("both commands", || ["cat one", "cat two"].map(systemd::count_processes) == [1, 1]);
        talk.yog.stop(&talk.agent);
        jobs::await_no_jobs();

        talk.yog.message(&talk.agent, "go on");
        let said = talk.request().everything();
        assert_eq!(said.matches("the operator stopped or interrupted you").count(), 2, "{said}");
        assert!(!talk.repo.has("never"));
    });
}

#[test]
fn a_call_of_a_tool_that_the_role_lacks_gives_no_other_call_its_answer() {
    session(|| {
        let talk = Dialogue::begin_with("project", json!({"role": "planner"}));
        let read = |name: &str| {
            talk.repo.write(name, format!("from {name}\n"));
            call("read_file", json!({"path": name}))
        };
        talk.reply(read("one").then(bash("ls")).then(read("two")).then(read("three")));
        let request = talk.request();
        let wanted = ["from one", "you have no tool named bash", "from two", "from three"];
        assert_eq!(request.results().len(), wanted.len());
        request.results().into_iter().zip(wanted).for_each(|(result, wanted)| assert_contains(result, wanted));
        talk.reply(read("four"));
        assert_contains(&talk.result(), "from four");
    });
}
