//! The programs that run a command which they are given.

use super::options::{after_options, has_any_flag, has_flag, option_value};
use super::{FIND_ACTIONS, classify, git, listed, packages, riskiest_found};
use crate::model::policy::Class::{self, Read};
use crate::model::policy::shell::{UNKNOWN, Walk};

const SHELLS: &str = "bash dash fish ksh sh zsh";
/// The interpreters, each with its options that say what to run.
const INTERPRETERS: [(&str, &str); 7] = [
    ("bun", "-e"),
    ("deno", ""),
    ("node", "-e -p --eval --print"),
    ("perl", "-e -E"),
    ("php", "-r"),
    ("python", "-c -m"),
    ("ruby", "-e"),
];

/// Programs that run another, each with its options that take a value, and how many arguments come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("builtin", "", 0),
    ("bunx", "-p --package", 0),
    ("busybox", "", 0),
    ("command", "", 0),
    ("corepack", "", 0),
    ("cross-env", "", 0),
    ("doas", "-u", 0),
    ("env", "-u -C --unset --chdir", 0),
    ("exec", "-a", 0),
    ("flock", "-w -E --wait --timeout --conflict-exit-code", 1),
    ("ionice", "-c -n --class --classdata", 0),
    ("nice", "-n --adjustment", 0),
    ("nohup", "", 0),
    ("npx", "-p --package", 0),
    ("pnpx", "--package", 0),
    ("setsid", "", 0),
    ("stdbuf", "-i -o -e --input --output --error", 0),
    ("sudo", "-u -g -p -C -D --user --group --prompt --close-from --chdir", 0),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-k -s --signal --kill-after", 1),
    ("uvx", "--from --with --python -p", 0),
    ("watch", "-n --interval", 0),
    ("xargs", "-I -n -P -d -L -s -a -E --max-args --max-procs --delimiter --max-chars --arg-file", 0),
];

/// Walks the commands that the program would run. Returns true if the program needs no act of its own beyond those.
pub(super) fn runs_another(
    walk: &mut Walk<'_>,
    program: &str,
    args: &[String],
    operands: &[&str],
    input: Option<&str>,
) -> bool {
    match (program, operands) {
        ("command", _) if has_any_flag(args, "-v -V") => {
            walk.act(&[program.into()], program.into(), Read);
            true
        }
        ("eval", _) => {
            walk.script(&args.join(" "));
            true
        }
        ("trap", [action, _, ..]) => {
            walk.apart(|walk| walk.script(action));
            true
        }
        ("git", _) => git::walk_inner(walk, args, operands),
        _ if runs_download(walk, program, args, operands) => {
            let words = [&[program.to_owned()], args].concat();
            let act = walk.new_act(&words, format!("{program} of a download"), Class::Unknown);
            walk.add(act.because("it runs code from the network".into()));
            true
        }
        _ if packages::is_runner(program) => {
            packages::walk_inner(walk, program, args, operands, input);
            false
        }
        _ if program.starts_with("python") && args.first().is_some_and(|first| first == "-m") => {
            classify(walk, &args[1..], input);
            false
        }
        ("find", _) => {
            walk_find_actions(walk, args);
            false
        }
        ("su" | "flock" | "script", _) if has_flag(args, "-c") => walk_shell(walk, program, args, operands, input),
        _ if listed(SHELLS, program) => walk_shell(walk, program, args, operands, input),
        _ => walk_wrapped(walk, program, args, input),
    }
}

/// Returns the options that say what an interpreter is to run, if the program is one.
fn interpreter_options(program: &str) -> Option<&'static str> {
    if listed("source .", program) {
        return Some("");
    }
    let name = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.iter().find(|(own, _)| *own == name).map(|(_, options)| *options)
}

/// Whether the program is an interpreter whose code comes from the network, and not just its data.
fn runs_download(walk: &Walk<'_>, program: &str, args: &[String], operands: &[&str]) -> bool {
    let Some(options) = interpreter_options(program) else { return false };
    let names_code = options
        .split_whitespace()
        .any(|option| has_flag(args, option) || args.iter().any(|arg| arg.starts_with(option)));
    let script = args.iter().map(String::as_str).find(|arg| *arg == "-" || !arg.starts_with('-'));
    let reads_input = !names_code && matches!(script, None | Some("-" | "/dev/stdin"));
    let is_substituted = operands.first().is_some_and(|first| first.chars().eq([UNKNOWN]));
    (walk.download.as_input && reads_input) || (walk.download.as_argument && is_substituted)
}

/// Walks the commands that `find` runs with `-exec` and its like.
fn walk_find_actions(walk: &mut Walk<'_>, args: &[String]) {
    let found = riskiest_found(walk, args);
    for action in args.split(|arg| listed(FIND_ACTIONS, arg)).skip(1) {
        let words = action.iter().take_while(|word| !listed("; +", word));
        let command: Vec<String> = words.map(|word| word.replace("{}", &found)).collect();
        classify(walk, &command, None);
    }
}

/// Walks the script that a shell is given. Returns false if the shell runs a file, or only prints its version.
fn walk_shell(walk: &mut Walk<'_>, program: &str, args: &[String], operands: &[&str], input: Option<&str>) -> bool {
    let mut after_c = args.iter().skip_while(|arg| !has_flag(std::slice::from_ref(arg), "-c")).skip(1);
    let argument = after_c.find(|arg| !arg.starts_with('-')).map(String::as_str);
    let reads_input = operands.is_empty() || has_flag(args, "-s");
    let script = argument.or(input.filter(|_| reads_input));
    match (script, operands) {
        (Some(text), _) => walk.apart(|walk| walk.script(text)),
        (None, [file, ..]) if !file.starts_with(UNKNOWN) && !reads_input => return false,
        (None, []) if has_flag(args, "--version") => return false,
        // The shell runs whatever comes down the pipe.
        (None, _) => walk.act(&[program.into()], program.into(), Class::Unknown),
    }
    true
}

/// Walks the command that one of the `WRAPPERS` runs. Returns false for any other program.
fn walk_wrapped(walk: &mut Walk<'_>, program: &str, args: &[String], input: Option<&str>) -> bool {
    let Some((_, valued, skipped)) = WRAPPERS.iter().find(|(name, ..)| *name == program) else { return false };
    let (options, rest) = args.split_at(args.len() - after_options(args, valued).len());
    let mut command = rest.get(*skipped..).unwrap_or_default().to_vec();
    if command.is_empty() {
        walk.act(&[program.into()], program.into(), Read);
    } else if program == "xargs" {
        command.push(walk.listed.clone());
    }
    let directory = match program {
        "env" => option_value(options, valued, "-C --chdir"),
        "sudo" => option_value(options, valued, "-D --chdir"),
        _ => None,
    };
    match directory {
        Some(directory) => walk.apart(|walk| {
            walk.site.cwd = walk.site.resolve(directory);
            walk_command(walk, &command, input);
        }),
        None => walk_command(walk, &command, input),
    }
    true
}

/// Walks a command that is given as its words, or as one word that holds a line of shell.
pub(super) fn walk_command(walk: &mut Walk<'_>, command: &[String], input: Option<&str>) {
    match command {
        [line] if line.contains(' ') => walk.apart(|walk| walk.script(line)),
        _ => classify(walk, command, input),
    }
}
