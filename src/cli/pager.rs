//! Showing long text through the user's pager.

use std::io::Write;
use std::process::{Command, Stdio};

/// The shell's status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// Says whether a pager has shown the text.
pub fn page(text: &str) -> bool {
    let mut pager = Command::new("sh");
    // As git has it: less quits on one screen, shows colours, and leaves the text on the terminal.
    let line = r#"pager=${YOG_PAGER-${PAGER-less}}
        command -v "${pager%% *}" >/dev/null || exit 127
        export LESS="${LESS-FRX}"
        eval "exec $pager""#;
    let Ok(mut pager) = pager.args(["-c", line]).stdin(Stdio::piped()).spawn() else { return false };
    // Ctrl-C is the pager's, which would otherwise be left with the terminal while the shell takes it back.
    let _interrupted = super::attach::ctrl_c();
    let colours = anstream::AutoStream::choice(&std::io::stdout());
    let input: Box<dyn Write> = Box::new(pager.stdin.take().expect("it was piped"));
    // The reader may quit before the end.
    let _ = anstream::AutoStream::new(input, colours).write_all(text.as_bytes());
    pager.wait().is_ok_and(|status| status.code() != Some(NOT_FOUND))
}
