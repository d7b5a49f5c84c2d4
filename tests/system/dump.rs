//! Dump: who waits on what, and for how long.

use rustix::process::Signal;

use crate::support::view::{server_pid, signal_server};
use crate::support::*;

#[test]
fn dump_and_sigusr1_name_each_call_and_running_agent_with_what_it_waits_on() {
    session(|| {
        let (yog, repo, hooked) = (Yog::ready(), Repo::new("project"), Repo::new("hooked"));
        let resting = yog.start("say hello");
        yog.finish(&resting);
        let (asking, working) = (yog.start("hang"), yog.start_in(&repo, &format!("run: {PAUSE}")));
        // git runs the hook as it makes the worktree, which holds the call.
        let hook = hooked.pause_in_hook("post-checkout");
        let slow = cli(&["start", "--worktree", "say hello"]).dir(&hooked).spawn();
        repo.await_pause();
        hook.await_pause();
        yog.await_agent(&asking, json!({"state": "in-flight"}));

        let line = |name: &str| {
            let dump = cli(&["dump"]).json();
            dump.items().iter().find(|line| line.text("name").ends_with(name)).cloned()
        };
        assert_eq!(line(&resting), None);
        let waits =
            [(asking.as_str(), "agent", MODEL), (&working, "agent", "touch paused"), ("Start", "call", "worktree")];
        for (name, kind, waits_on) in waits {
            let first = line(name).expect(name);
            assert_has(&first, json!({"kind": kind}));
            assert_contains(first.text("waits_on"), waits_on);
            assert!(first.number("waited_ms") <= first.number("duration_ms"), "{first}");
            await_true("the wait to grow", || line(name).unwrap().number("waited_ms") > first.number("waited_ms"));
        }

        let server = server_pid();
        signal_server(Signal::USR1);
        await_true("the dump in the journal", || {
            let entries = Value::from(journal::entries(&[&format!("_PID={server}")]));
            let messages = entries.column("MESSAGE");
            let is_there =
                |name, on| messages.iter().any(|line| [name, on, "waited"].iter().all(|it| line.contains(it)));
            waits.iter().all(|(name, _, waits_on)| is_there(name, waits_on))
        });
        assert_eq!(server_pid(), server);

        hook.resume();
        slow.finish().expect_exit(0);
        yog.stop(&asking);
        assert_eq!([line("Start"), line(&asking)], [None, None]);
    });
}
