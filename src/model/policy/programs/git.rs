//! What a git command really runs: its alias, or the command that it is given.

use std::path::PathBuf;

use super::options::{after_options, has_any_flag};
use super::wrappers::walk_command;
use super::{after, classify, listed};
use crate::model::policy::Class;
use crate::model::policy::shell::{UNKNOWN, Walk};
use crate::model::text::shell_word;

/// The usual ones of git's own commands. No alias can take the place of one, so none is looked up for them.
const BUILT_IN: &str = "add am apply archive bisect blame branch cat-file check-ignore checkout cherry-pick clean \
    clone commit config describe diff fetch for-each-ref format-patch grep init log ls-files ls-remote ls-tree merge \
    merge-base mv pull push rebase reflog remote reset restore rev-list rev-parse revert rm shortlog show show-ref \
    stash status submodule switch symbolic-ref tag worktree";

/// Returns the directory that git works in, after each `-C`.
pub(super) fn directory(walk: &Walk<'_>, args: &[String], operands: &[&str]) -> PathBuf {
    let mut site = walk.site.clone();
    let options = &args[..args.len() - operands.first().map_or(0, |first| after(args, first).len())];
    for pair in options.windows(2).filter(|pair| pair[0] == "-C") {
        site.cwd = site.resolve(&pair[1]);
    }
    site.cwd
}

/// Walks what git would run. Returns true for an alias, which needs no act of its own.
pub(super) fn walk_inner(walk: &mut Walk<'_>, args: &[String], operands: &[&str]) -> bool {
    match operands {
        ["submodule", foreach @ "foreach", ..] => {
            let command = after_options(after(args, foreach), "").join(" ");
            walk.apart(|walk| walk.script(&command));
        }
        ["bisect", run @ "run", ..] => walk_command(walk, after(args, run), None),
        ["rebase", ..] => {
            let apart = args.windows(2).filter(|pair| listed("-x --exec", &pair[0])).map(|pair| pair[1].as_str());
            for command in apart.chain(args.iter().filter_map(|arg| arg.strip_prefix("--exec="))) {
                walk.apart(|walk| walk.script(command));
            }
        }
        ["config", .., key, value] => {
            if let Some(name) = key.to_lowercase().strip_prefix("alias.") {
                walk.git_aliases.insert(name.to_owned(), (*value).to_owned());
            }
        }
        [name, ..] if !listed(BUILT_IN, name) && !name.contains(UNKNOWN) => {
            return walk_alias(walk, args, name, directory(walk, args, operands));
        }
        _ => {}
    }
    false
}

/// Walks what an alias stands for. Returns false if there is no such alias.
fn walk_alias(walk: &mut Walk<'_>, args: &[String], name: &str, directory: PathBuf) -> bool {
    let rest = after(args, name);
    let options = &args[..args.len() - rest.len() - 1];
    let sets_alias = |text: &String| text.to_lowercase().contains("alias.") || text.contains("include.path");
    let may_set_alias = |(variable, value): (&String, &String)| match variable.as_str() {
        "GIT_CONFIG_GLOBAL" | "GIT_CONFIG_SYSTEM" => value != "/dev/null",
        _ => variable.starts_with("GIT_CONFIG") && sets_alias(value),
    };
    if options.iter().any(sets_alias) || walk.variables.iter().any(may_set_alias) {
        let act = walk.new_act(&[&["git".into()], args].concat(), "git -c alias".into(), Class::Unknown);
        walk.add(act.because(format!("the line gives git settings, in which `{name}` may be an alias")));
        return true;
    }
    let own = walk.git_aliases.get(&name.to_lowercase()).cloned();
    let Some(alias) = own.or_else(|| walk.disk.git_alias(&directory, name)) else { return false };
    walk.expand(format!("git {name}"), |walk| match alias.strip_prefix('!') {
        Some(line) => {
            for (index, arg) in rest.iter().enumerate() {
                walk.variables.insert((index + 1).to_string(), arg.clone());
            }
            walk.variables.insert("@".into(), rest.join(" "));
            walk.variables.insert("*".into(), rest.join(" "));
            // git runs the line at the top of the work tree, with the arguments after it.
            walk.site.cwd = if directory.starts_with(&walk.site.top) { walk.site.top.clone() } else { directory };
            walk.script(&rest.iter().fold(line.to_owned(), |line, arg| format!("{line} {}", shell_word(arg))));
        }
        None => {
            let words = Vec::from_iter(alias.split_whitespace().map(|word| word.replace(['"', '\''], "")));
            classify(walk, &[&["git".into()], options, &words, rest].concat(), None);
        }
    });
    true
}

/// Whether `git checkout -B` or `git switch -C` would move a branch that has commits of its own to lose.
pub(super) fn resets_branch(walk: &Walk<'_>, args: &[String], operands: &[&str]) -> bool {
    let Some(verb) = operands.first() else { return false };
    let own = after(args, verb);
    let flags = if *verb == "checkout" { "-B" } else { "-C --force-create" };
    if !has_any_flag(own, flags) {
        return false;
    }
    let mut names = own.iter().filter(|arg| !arg.starts_with('-'));
    let (Some(branch), start) = (names.next(), names.next()) else { return false };
    let is_ahead = walk.disk.is_ahead(&directory(walk, args, operands), branch, start.map_or("HEAD", String::as_str));
    // The line may first clone or enter a repository, of which only its main branch can be guessed.
    is_ahead.unwrap_or(start.is_some() && (listed("main master", branch) || branch.contains(UNKNOWN)))
}
