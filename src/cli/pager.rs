//! Shows long text through the user's pager.

use std::io::Write;
use std::process::{Command, Stdio};

/// The shell's status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// Shows text in the pager. Returns false if no pager could be run.
pub fn page(text: &str) -> bool {
    let mut pager = Command::new("sh");
    // These defaults are git's: less quits if the text fits one screen, shows colours, and leaves the text on the
    // terminal.
    let line = r#"pager=${YOG_PAGER-${PAGER-less}}
        command -v "${pager%% *}" >/dev/null || exit 127
        export LESS="${LESS-FRX}"
        eval "exec $pager""#;
    let Ok(mut pager) = pager.args(["-c", line]).stdin(Stdio::piped()).spawn() else { return false };
    // Ctrl-C is left to the pager. If it ended yog, the pager and the shell would both read from the terminal.
    let _interrupted = super::attach::ctrl_c();
    let colours = anstream::AutoStream::choice(&std::io::stdout());
    let input: Box<dyn Write> = Box::new(pager.stdin.take().expect("it was piped"));
    // The reader may quit before the end.
    let _ = anstream::AutoStream::new(input, colours).write_all(text.as_bytes());
    pager.wait().is_ok_and(|status| status.code() != Some(NOT_FOUND))
}
