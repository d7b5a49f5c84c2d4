//! What a package manager really runs: a package's program, or a script of `package.json`.

use super::options::after_options;
use super::wrappers::walk_command;
use super::{DESTROYERS, after, listed};
use crate::model::policy::Class;
use crate::model::policy::shell::{UNKNOWN, Walk};
use crate::model::text::shell_word;

const FOR_JAVASCRIPT: &str = "bun npm pnpm yarn";
const OTHERS: &str = "bundle conda hatch mise pdm pipenv pipx pixi poetry rye uv";
/// The options of a runner that take a value.
const VALUED: &str = "--with --python -p --spec --extra --group --package --from -n --name -e --filter -w --workspace";
/// The words that pnpm, yarn and bun take for their own, and not for a script or a program.
const BUILT_IN: &str = "add audit bin cache config create dedupe env i info init install licenses link list login ls \
    npm outdated pack patch prune publish rebuild remove rm set store unlink up update upgrade why workspace \
    workspaces";

pub(super) fn is_runner(program: &str) -> bool {
    listed(FOR_JAVASCRIPT, program) || listed(OTHERS, program)
}

/// Walks the program or the scripts that a package manager would run.
pub(super) fn walk_inner(walk: &mut Walk<'_>, program: &str, args: &[String], operands: &[&str], input: Option<&str>) {
    let run_after = |walk: &mut Walk<'_>, word| walk_command(walk, after_options(after(args, word), VALUED), input);
    match operands {
        // mise takes the tools to install before the command.
        ["exec" | "x", ..] if program == "mise" => {
            walk_command(walk, args.splitn(2, |arg| arg == "--").nth(1).unwrap_or_default(), input)
        }
        ["tool", verb @ "run", ..] | [verb @ ("exec" | "dlx" | "x"), ..] => run_after(walk, verb),
        [verb @ "run", ..] if listed(OTHERS, program) => run_after(walk, verb),
        _ if listed(OTHERS, program) => {}
        [verb @ "publish", ..] => {
            for script in ["prepublishOnly", "pack", "prepare", "publish"] {
                walk_script(walk, program, args, verb, script);
            }
        }
        [verb @ "t", ..] => {
            walk_script(walk, program, args, verb, "test");
        }
        ["run" | "run-script", name, ..] | [name @ ("start" | "test" | "version"), ..] if program == "npm" => {
            walk_script(walk, program, args, name, name);
        }
        ["run", name, ..] | [name, ..] if program != "npm" && (operands[0] == "run" || !listed(BUILT_IN, name)) => {
            let is_script = walk_script(walk, program, args, name, name);
            // The script may be one of another package in the workspace, whatever its name.
            if !is_script && !listed(DESTROYERS, name) && !name.contains([UNKNOWN, '*', '{']) {
                walk_command(walk, &[&[(*name).to_owned()], after(args, name)].concat(), input);
            }
        }
        _ => {}
    }
}

/// Walks a script of `package.json`, with those that run before and after it. `word` is the argument that asks for
/// it. Returns false if there is no such script.
fn walk_script(walk: &mut Walk<'_>, program: &str, args: &[String], word: &str, name: &str) -> bool {
    let given = after(args, word);
    let mut options = args.split(|arg| arg == "--").next().unwrap_or_default().windows(2);
    let names_folder = |option: &str| {
        listed("--prefix -C --cwd --dir --workspace --filter", option) || (program, option) == ("npm", "-w")
    };
    let moved = options.find(|pair| names_folder(&pair[0]));
    let directory = moved.map_or(walk.site.cwd.clone(), |pair| walk.site.resolve(&pair[1]));
    let Some((folder, scripts)) = walk.disk.package_scripts(&directory) else { return false };
    let named = args[..args.len() - given.len()].join(" ");
    let given = String::from_iter(given.iter().filter(|arg| *arg != "--").map(|arg| format!(" {}", shell_word(arg))));

    let start = walk.acts.len();
    for (stage, given) in [("pre", ""), ("", given.as_str()), ("post", "")] {
        if let Some(script) = scripts.get(&format!("{stage}{name}")) {
            walk.expand(format!("{program} {named}"), |walk| {
                walk.site.cwd = folder.clone();
                walk.script(&format!("{script}{given}"));
            });
        }
    }
    // A build script may do much that a line of the model's would be held for, such as clearing `$OUT`. Only what it
    // plainly does beyond its own output counts.
    let mut inner = walk.acts.split_off(start);
    inner.retain(|act| match act.class {
        Class::Unknown => act.kind.is_some(),
        _ if act.removes_files() => act.has_word(".git"),
        _ => act.kind.as_deref() != Some("git clean --force"),
    });
    walk.acts.extend(inner);
    scripts.contains_key(name)
}
