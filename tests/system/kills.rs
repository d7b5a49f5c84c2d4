//! Drivers that are killed at one exact point of litany's work, by a git that waits for that point.

use crate::support::view::workspace;
use crate::support::*;

/// Matches the id of a child, and not that of its parent.
const CHILD: &str = "*Z-????????-*Z-????????";
const KILL_OWN_UNIT: &str = r#"systemctl --user kill --signal KILL "$(sed -n 's|^0::.*/||p' /proc/self/cgroup)""#;

/// Installs yog with a git that runs `script` in its own place, the first time that its arguments match the shell
/// pattern. The script has the real one as `$git`.
fn with_git_that_once_runs(pattern: &str, script: &str) -> Yog {
    let (git, once) = (sh("command -v git").ok(), home().join("once"));
    let wrapper = format!(
        r#"git={}
           case "$*" in {pattern}) if mkdir {} 2>/dev/null; then {script}; exit; fi ;; esac
           exec "$git" "$@""#,
        git.trim(),
        once.display()
    );
    write_program(home().join("wrapper/git"), &wrapper);
    cli(&["install"]).path_first(&home().join("wrapper")).ok();
    let yog = Yog { bus: Bus::connect(), model: Model::serve(obey) };
    yog.use_protocol(Protocol::Anthropic);
    yog
}

fn killed_before(pattern: &str) -> Yog {
    with_git_that_once_runs(pattern, KILL_OWN_UNIT)
}

fn killed_after(pattern: &str) -> Yog {
    with_git_that_once_runs(pattern, &format!(r#""$git" "$@"; {KILL_OWN_UNIT}"#))
}

fn commit_of_childs_reply() -> String {
    format!(r#"*"commit -m transcript 002: "*"["{CHILD}"]""#)
}

/// Waits for the tree to rest, and returns the messages that the parent has had after its goal.
#[track_caller]
fn heard_by(yog: &Yog, parent: &str) -> Vec<String> {
    await_true("the driver to be killed", || home().join("once").exists());
    systemd::await_no_drivers();
    yog.finish(parent);
    let parts = yog.transcript(parent);
    let messages = parts.items().iter().skip(1).filter(|part| part["kind"] == "message");
    messages.map(|part| part.text("text").to_owned()).collect()
}

#[test]
fn a_child_that_was_made_and_not_sent_its_goal_gets_it_with_a_nudge() {
    session(|| {
        let yog = killed_after(&format!(r#"*"commit -m dispatch: worker ["{CHILD}"]""#));
        let parent = yog.start("delegate: say hello");
        let child = yog.await_child(&parent);
        assert_has(&yog.rest(&parent), json!({"stop_reason": "crash"}));
        assert_has(&yog.get(&child), json!({"stop_reason": "crash", "title": "say hello"}));
        assert_eq!(yog.transcript(&child), json!([]));

        yog.bus.call("Agents.Nudge", &[&child], json!({}));
        yog.finish(&child);
        assert_eq!(yog.transcript(&child).column("text"), ["say hello", "Done."]);
        assert_eq!(heard_by(&yog, &parent), ["Done."]);
    });
}

#[test]
fn a_report_that_was_committed_and_not_sent_reaches_the_parent() {
    session(|| {
        let yog = killed_after(&commit_of_childs_reply());
        assert_eq!(heard_by(&yog, &yog.start("delegate: say hello")), ["Done."]);
    });
}

#[test]
fn a_report_that_was_written_and_not_committed_reaches_the_parent_after_a_nudge() {
    session(|| {
        let yog = killed_before(&commit_of_childs_reply());
        let parent = yog.start("delegate: say hello");
        assert_contains(&heard_by(&yog, &parent).concat(), "stopped without a result");

        yog.bus.call("Agents.Nudge", &[&yog.await_child(&parent)], json!({}));
        assert_eq!(heard_by(&yog, &parent)[1..], ["Done."]);
        assert_eq!(yog.model.requests_for("say hello").len(), 1);
    });
}

#[test]
fn a_report_that_was_sent_and_not_marked_wakes_the_parent_and_is_not_sent_again() {
    session(|| {
        let yog = killed_before(r#"*"update-ref refs/litany/returned/"*"#);
        assert_eq!(heard_by(&yog, &yog.start("delegate: say hello")), ["Done."]);
    });
}

#[test]
fn a_letter_that_a_killed_driver_took_in_during_a_packing_is_kept() {
    session(|| {
        // The packer runs this git in the conversation's worktree, to see whether that can go.
        let take_letter_in = r#""$git" "$@"; printf -- '---\nfrom: user\n---\nlate news' > messages/003-user.md"#;
        let yog = with_git_that_once_runs(r#"*"--git-dir=.git status"*"#, take_letter_in);
        let agent = yog.start("say hello");
        let id = yog.finish(&agent).text("id").to_owned();
        systemd::await_no_drivers();
        cli(&["gc", "--remove"]).ok();
        assert!(workspace("home").join(format!("agents/{id}/messages/003-user.md")).exists());

        yog.message(&agent, "go on");
        yog.finish(&agent);
        assert_eq!(yog.transcript(&agent).column("text"), ["say hello", "Done.", "late news", "go on", "Done."]);
    });
}
