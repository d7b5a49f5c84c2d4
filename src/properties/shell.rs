//! Lines of shell, in which every command is judged before the line runs.

use proptest::collection::vec;
use proptest::sample::select;

use super::{for_all, for_all_mutations};
use crate::model::examples::{ExampleDisk, site};
use crate::model::policy::shell::acts;
use crate::model::policy::{Class, Rules};

const COMMANDS: &[(&str, Class)] = &[
    ("ls src", Class::Read),
    ("touch notes", Class::Write),
    ("cargo test", Class::Process),
    ("git fetch", Class::Network),
    ("git push", Class::Publish),
    ("git reset --hard", Class::Destructive),
    ("gh auth token", Class::Secret),
];

/// Each of these runs the command that takes the place of `@`, and adds nothing that does more than read.
const SURROUNDINGS: &[&str] = &[
    "@",
    "( @ )",
    "{ @; }",
    "echo \"$(@)\"",
    "if true; then @; fi",
    "for f in a b; do @; done",
    "env A=1 timeout 9 @",
    "sh -c '@'",
    "echo \"$(cat <<'E'\n1) it's\nE\n@\n)\"",
];

const SAMPLES: &[&str] = &[
    "cargo test 2>&1 | tail -n 20 && git -C .. push --force origin +main",
    "for f in a b; do x=${f:-~/y}; rm -rf \"$x\"/*; done > /dev/null",
    "sudo -u me env -i A=1 timeout -k 5 9 xargs -I{} sh -c 'find . -name {} -exec rm -r {} +'",
    "git commit -m \"$(cat <<'E'\nsay `date`\nE\n)\"; case $1 in a|b) cd $(mktemp -d);; esac",
    "[[ -n $((1 + $(id -u))) ]] || eval \"gh api -X POST repos\"; curl -d @- <(dd of=/dev/sda)",
];

#[test]
fn every_command_of_a_line_is_found_and_no_text_hides_one_that_comes_before_it() {
    let separators = select(&["; ", " && ", " || ", " | ", "\n"]);
    for_all((vec((select(COMMANDS), select(SURROUNDINGS)), 1..4), separators), |(commands, separator)| {
        let parts: Vec<_> = commands.iter().map(|((command, _), around)| around.replace('@', command)).collect();
        let found = acts(&parts.join(separator), &site(), ExampleDisk::new());
        for ((command, class), _) in &commands {
            assert!(found.iter().any(|act| act.words.join(" ") == *command && act.class == *class), "{found:?}");
        }
        let worst = commands.iter().map(|((_, class), _)| *class).max();
        assert_eq!(Some(Rules::default().judge(&found)[0].class), worst);
    });

    for_all_mutations(SAMPLES, |text| {
        let found = acts(&format!("git push\n{text}"), &site(), ExampleDisk::new());
        assert!(found.iter().all(|act| !act.words.is_empty()));
        assert!(Rules::default().judge(&found)[0].class >= Class::Unknown);
    });
}
