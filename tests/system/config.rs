//! `config.yaml`, and reloading it.

use crate::support::systemd::{SERVER, property, systemctl};
use crate::support::*;

/// Whether the settings in force let a secret-looking variable through to a new agent.
fn lets_through(yog: &Yog, name: &str) -> bool {
    let started = yog.bus.call("Agents.Start", &["say hello"], json!({"environment": {name: "value"}}));
    !started["withheld"].items().contains(&name.into())
}

#[test]
fn a_bad_edit_is_refused_with_its_line_and_the_last_good_one_stays_in_force() {
    session(|| {
        let yog = Yog::ready();
        let server = property(SERVER, "MainPID");
        assert!(!lets_through(&yog, "CI_TOKEN"));

        write_config("\u{feff}# Saved on Windows\r\nenvironment:\r\n  allow:\r\n    - CI_TOKEN\r\n");
        systemctl(&["reload", SERVER]).ok();
        ops::await_row(json!({"verb": "manager.reload", "exit": 0}));
        assert!(lets_through(&yog, "CI_TOKEN"));

        for (edit, line, cause) in [
            ("environment:\n  allow: []\n  alow: [X]\n", 3, "alow"),
            ("# limits\nops:\n  rotate_at: plenty\n", 3, "plenty"),
            ("ops:\n\trotate_at: 1M\n", 2, ""),
        ] {
            write_config(edit);
            let refusal = yog.bus.refused("InvalidArgs", "Manager.Reload", &[], json!({}));
            assert_contains(&refusal, &format!("config.yaml:{line}:"));
            assert_contains(&refusal, cause);
        }
        systemctl(&["reload", SERVER]).exits(1);
        assert_eq!(property(SERVER, "MainPID"), server);
        assert!(lets_through(&yog, "CI_TOKEN"));

        yog.crash_server();
        assert!(lets_through(&yog, "CI_TOKEN"));

        let only_comments = "environment:\n  # allow: [CI_TOKEN]\n";
        write_config(only_comments);
        cli(&["reload"]).ok();
        assert!(!lets_through(&yog, "CI_TOKEN"));
        assert_eq!(read(home().join(".config/yog/config.yaml")), only_comments);
    });
}
