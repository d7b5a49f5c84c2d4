//! `yog --help`, with the commands grouped by what they are for.

use super::out::{BOLD, PLAIN, columns};
use crate::styled::{Line, ansi};

/// The widest that help gets.
pub const WIDTH: usize = 110;

/// Every command is in one group.
const GROUPS: [(&str, &str); 9] = [
    ("Every day", "chat start attention report top web list follow diff undo merge"),
    ("Backlogs", "task board fleet"),
    ("Steer an agent", "message answer interrupt stop wait nudge resume seen flag switch compact fork discard delete"),
    (
        "Read what happened",
        "show transcript search meaning note checkpoints steps step inbox files ops ack verdicts export",
    ),
    ("Commands as jobs", "run job page"),
    ("Money and safety", "spend budget ceiling price rules forget allow revoke restore monitor"),
    ("Models and tools", "provider model models engine mcp"),
    ("Workspaces", "workspace config roles proposal retarget workflow scan"),
    ("The service", "status doctor install uninstall reload gc notify dump serve litany bl bz"),
];

/// Gives the program's own help its groups, in place of one long list.
pub fn grouped(command: clap::Command) -> clap::Command {
    let width = columns().unwrap_or(WIDTH).min(WIDTH);
    let heading = |title: &str| Line::of(BOLD.underline(), &format!("{title}:"));
    let mut lines = Vec::new();
    for (title, names) in GROUPS {
        lines.push(heading(title));
        for own in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (own.get_name(), own.get_about().map(ToString::to_string).unwrap_or_default());
            let line = Line::of(PLAIN, "  ").and(BOLD, name).and(PLAIN, &format!("{:1$}{about}", "", 13 - name.len()));
            lines.extend(line.hanging(15).wrapped(width));
        }
        lines.push(Line::default());
    }
    lines.push(heading("Options"));
    let groups = ansi(&lines);
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{{options}}{{after-help}}"))
}
