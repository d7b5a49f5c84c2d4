//! The user manager reads every unit again at `daemon-reload`, as on each install or upgrade.

use crate::support::jobs::until;
use crate::support::*;

#[test]
fn a_reload_of_the_user_manager_loses_no_exit_hook() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        let job = dialogue.detach(&until("go"));
        let units = [yog.get(agent), yog.job(&job)];
        systemd::systemctl(&["daemon-reload"]).ok();
        for record in units {
            assert_eq!(systemd::property(record.text("unit"), "LoadState"), "loaded");
        }

        // With the server down, only the hooks can write these rows.
        yog.stop_server();
        dialogue.end_turn();
        ops::await_row(json!({"verb": "agent.exit", "agent": agent, "exit": 0}));
        repo.write("go", "");
        ops::await_row(json!({"verb": "job.exit", "job": job, "exit": 0}));
    });
}
