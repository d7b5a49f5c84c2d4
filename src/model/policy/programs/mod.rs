//! What each program does, going by its arguments. One that is not known here has the class `process`.

mod git;
mod options;
mod packages;
mod patterns;
mod removal;
pub mod scripts;
mod wrappers;

use self::options::{has_any_flag, option_value};
use self::patterns::class_by_pattern;
use self::wrappers::runs_another;
use super::Class::{self, Destructive, Network, Process, Publish, Read, Secret, Write};
use super::shell::{UNKNOWN, Walk};

const READERS: &str = ": [ [[ basename cal cat cd cksum cmp column comm cut date df diff dirname du echo egrep exit \
    export expr false fgrep file fold free grep head hexdump hostname id jq less local ls md5sum more nl nproc od \
    paste pgrep popd printenv printf ps pushd pwd read readlink realpath return rev rg seq set sha1sum sha256sum \
    sha512sum shift sleep sort stat strings tac tail test tr tree true type uname uniq unset uptime wait wc which \
    whoami";
const WRITERS: &str = "chmod chown cp gunzip gzip install ln mkdir mkfifo mktemp mv patch rm rmdir sed tar tee touch \
    truncate unlink unzip zip";
const NETWORKERS: &str = "curl dig gh glab host nc nslookup ping rsync scp sftp ssh wget";
const DESTROYERS: &str = "blkdiscard dropdb fdisk halt mkswap parted poweroff reboot shred shutdown wipefs";
/// vercel's subcommands, other than `deploy`.
const OF_VERCEL: &str = "alias bisect blob build cache certs dev dns domains env git help init inspect install \
    integration link list login logout logs ls project projects promote pull remove rm switch target teams telemetry \
    whoami";
/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str = "apt apt-get bun cargo docker dotnet gem gh go helm jj kubectl npm pip pip3 pnpm podman \
    poetry systemctl terraform uv yarn";

/// Options that come before a subcommand and take a value.
const VALUED: &str = "-C -c -F -R -w --repo --git-dir --work-tree --namespace --prefix --filter --workspace \
    --manifest-path --config --context --profile --region --registry --cwd --dir --directory";

/// The options after which `find` takes a command to run.
const FIND_ACTIONS: &str = "-exec -execdir -ok -okdir";

/// Whether `word` is one of the words of `list`.
fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

pub fn is_disk(path: &str) -> bool {
    ["sd", "vd", "nvme", "mmcblk", "disk/", "mapper/"]
        .iter()
        .any(|name| path.strip_prefix("/dev/").is_some_and(|device| device.starts_with(name)))
}

/// Returns the arguments after `operand`, which must be borrowed from one of them.
fn after<'a>(args: &'a [String], operand: &str) -> &'a [String] {
    let at = args.iter().position(|arg| std::ptr::eq(arg.as_str(), operand));
    at.map_or(&[], |at| &args[at + 1..])
}

/// Adds the acts of one simple command. `input` is a here-document or here-string that the command gets.
pub fn classify(walk: &mut Walk<'_>, words: &[String], input: Option<&str>) {
    let Some((path, args)) = words.split_first() else { return };
    let program = program_name(path);
    if program.contains([UNKNOWN, '*', '?', '{']) {
        return walk.unreadable(&words.join(" "));
    }
    let words: &[String] = &[&[program.to_owned()], args].concat();
    let operands = operands_of(program, args);
    if !listed("echo printf", program)
        && let Some(secret) = args.iter().find(|arg| walk.site.is_secret(arg))
    {
        return walk.act(words, format!("{program} {secret}"), Secret);
    }
    if runs_another(walk, program, args, &operands, input) {
        return;
    }
    let loss = lost_for_good(walk, program, args, &operands);
    let (class, kind) = match &loss {
        Some((kind, _)) => (Destructive, (*kind).to_owned()),
        None => class_by_arguments(walk, program, args, &operands)
            .or_else(|| class_by_pattern(program, args, &operands))
            .unwrap_or_else(|| class_by_name(program, &operands)),
    };
    // `./ls` is a program of the agent's own, whatever its name.
    let is_own = path.contains('/') && !path.starts_with("/usr/") && !path.starts_with("/bin/");
    let mut act = walk.new_act(words, kind, if is_own { class.max(Process) } else { class });
    act.detail = loss.map(|(_, what)| what);
    act.runs = scripts::run_by(walk, path, program, args, &operands);
    walk.add(act);
    track_effects(walk, program, args, &operands);
}

/// Returns a program's name without its folder, and without the version that npx takes after `@`.
fn program_name(path: &str) -> &str {
    match path.rsplit('/').next().and_then(|name| name.split('@').next()).unwrap_or(path) {
        // npx takes a package's name for that of its program.
        "aws-cdk" => "cdk",
        "firebase-tools" => "firebase",
        "netlify-cli" => "netlify",
        name => name,
    }
}

/// Returns the kind of a call that removes something which no checkpoint has, and says what that is.
fn lost_for_good(walk: &Walk<'_>, program: &str, args: &[String], operands: &[&str]) -> Option<(&'static str, String)> {
    match (program, operands) {
        ("rm", _) if has_any_flag(args, "-r -R --recursive") => Some(("rm -r", removal::loss(walk, operands)?)),
        ("find", _) if args.iter().any(|arg| arg == "-delete") => {
            let found = found_by(args);
            Some(("find -delete", removal::loss(walk, &Vec::from_iter(found.iter().map(String::as_str)))?))
        }
        ("mv", [before_last @ .., last]) => {
            let (sources, to) = match option_value(args, "-S -t --suffix --target-directory", "-t --target-directory") {
                Some(to) => (Vec::from_iter(operands.iter().copied().filter(|own| !std::ptr::eq(*own, to))), to),
                None => (before_last.to_vec(), *last),
            };
            let is_own = |word: &str| walk.site.resolve(word).starts_with(&walk.site.root);
            if sources.iter().any(|source| is_own(source) && !walk.site.is_disposable(source) && !is_in_git(source)) {
                return Some(("mv away", "it moves the repository's history away".into()));
            }
            if is_own(to) {
                return None;
            }
            Some(("mv away", removal::loss(walk, &sources)?))
        }
        _ => None,
    }
}

/// Whether the word names something inside a `.git` folder, such as a stale lock.
fn is_in_git(word: &str) -> bool {
    word.trim_end_matches('/').contains(".git/") && !word.ends_with('*') && !word.contains(".git/objects")
}

fn has_subcommands(program: &str) -> bool {
    program == "git" || listed(WITH_SUBCOMMANDS, program)
}

/// Returns the arguments that are neither options nor the values of options.
fn operands_of<'a>(program: &str, args: &'a [String]) -> Vec<&'a str> {
    let mut operands = Vec::new();
    let mut is_value = false;
    for arg in args {
        if !is_value && !arg.starts_with(['-', '+']) {
            operands.push(arg.as_str());
        }
        // To pnpm, `-w` means the workspace's root, and takes no value.
        is_value = listed(VALUED, arg) && has_subcommands(program) && (program, arg.as_str()) != ("pnpm", "-w");
    }
    operands
}

/// Returns the class that a program usually has, and the kind of the call.
fn class_by_name(program: &str, operands: &[&str]) -> (Class, String) {
    let lists = [(READERS, Read), (WRITERS, Write), (NETWORKERS, Network), (DESTROYERS, Destructive), ("git", Write)];
    let class = lists.into_iter().find(|(list, _)| listed(list, program)).map_or(Process, |(_, class)| class);
    match operands.first().filter(|_| has_subcommands(program)) {
        Some(subcommand) if subcommand.contains(UNKNOWN) => (Class::Unknown, subcommand.to_string()),
        Some(subcommand) => (class, format!("{program} {subcommand}")),
        None => (class, program.to_owned()),
    }
}

/// Notes what a command changes for those after it: the working directory, and the paths that it lists.
fn track_effects(walk: &mut Walk<'_>, program: &str, args: &[String], operands: &[&str]) {
    match (program, operands) {
        ("find", _) => walk.listed = riskiest_found(walk, args),
        ("ls", _) if has_any_flag(args, "-a -A") => walk.listed = "./.git".into(),
        ("ls", []) => walk.listed = "./*".into(),
        ("ls", _) => walk.listed = "./found".into(),
        ("cd" | "pushd", [to, ..]) => walk.site.cwd = walk.site.resolve(to),
        ("cd" | "pushd", []) if args.is_empty() => walk.site.cwd = walk.site.home.clone(),
        ("cd" | "pushd" | "popd", _) => walk.site.cwd = walk.site.root.clone(),
        _ => {}
    }
}

/// Returns a path that a `find` may find, for each place where it starts. With no test to narrow the search, that path
/// is `.git`, or `*` if only that is spared.
fn found_by(args: &[String]) -> Vec<String> {
    let tests = args.split(|arg| listed(FIND_ACTIONS, arg)).next().unwrap_or_default();
    let is_narrowing = |(at, arg): (usize, &String)| {
        let is_about_git =
            tests.get(at + 1).is_some_and(|pattern| pattern.trim_end_matches(['*', '/']).ends_with(".git"));
        listed("-name -iname -path -ipath -regex -empty", arg) && !is_about_git
    };
    let is_narrowed = tests.iter().enumerate().any(is_narrowing) && !tests.iter().any(|arg| arg == ".git");
    let spares_git =
        tests.iter().any(|arg| arg.contains(".git")) && tests.iter().any(|arg| listed("! -not -prune", arg));
    let mut starts: Vec<&str> =
        args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!'])).map(String::as_str).collect();
    if starts.is_empty() {
        starts.push(".");
    }
    let name = match (is_narrowed, spares_git) {
        (true, _) => "found",
        (false, true) => "*",
        (false, false) => ".git",
    };
    starts.iter().map(|start| format!("{start}/{name}")).collect()
}

/// Picks one of [`found_by`] to stand for them all: the first that must not be removed, if there is one.
fn riskiest_found(walk: &Walk<'_>, args: &[String]) -> String {
    let mut found = found_by(args);
    found.swap_remove(found.iter().position(|path| !walk.site.is_disposable(path)).unwrap_or(0))
}

/// Returns the class and the kind of a call whose class depends on more than which words it has.
fn class_by_arguments(walk: &Walk<'_>, program: &str, args: &[String], operands: &[&str]) -> Option<(Class, String)> {
    let any = |flags: &str| has_any_flag(args, flags);
    let outside = |paths: &[&str]| paths.iter().any(|path| !walk.site.is_disposable(path));
    let found = |class, kind: &str| Some((class, kind.to_owned()));
    match (program, operands) {
        ("rm", _) if any("-r -R --recursive") && outside(operands) => found(Destructive, "rm -r"),
        ("find", _) if args.iter().any(|arg| arg == "-delete") => {
            let is_harmless = found_by(args).iter().all(|path| walk.site.is_disposable(path));
            found(if is_harmless { Write } else { Destructive }, "find -delete")
        }
        ("find", _) => {
            found(if args.iter().any(|arg| arg.starts_with("-fp") || arg == "-fls") { Write } else { Read }, "find")
        }
        // Only the usual way to print some lines counts as reading, because sed's other commands can write files and
        // run programs.
        ("sed", [lines, ..])
            if args.iter().all(|arg| arg == "-n" || !arg.starts_with('-'))
                && lines.chars().all(|c| "0123456789,;$p".contains(c)) =>
        {
            found(Read, "sed -n")
        }
        ("dd", _) if args.iter().any(|arg| arg.strip_prefix("of=").is_some_and(is_disk)) => {
            found(Destructive, "dd of=/dev")
        }
        ("rsync", [.., to])
            if any("--delete") && outside(&[&format!("{to}/{}", if any("--exclude") { "found" } else { ".git" })]) =>
        {
            found(Destructive, "rsync --delete")
        }
        ("git", ["push", ..]) if !any("--dry-run -n") && args.iter().any(|arg| arg.starts_with('+')) => {
            found(Destructive, "git push --force")
        }
        ("git", ["push", rest @ ..]) if !any("--dry-run -n") && rest.iter().any(|to| to.starts_with(':')) => {
            found(Destructive, "git push --delete")
        }
        ("git", [verb @ ("checkout" | "restore"), .., "." | "./" | "*" | ":/"])
            if !any("--staged -S") || any("--worktree -W") =>
        {
            found(Destructive, &format!("git {verb} ."))
        }
        ("git", ["checkout", ..]) if git::resets_branch(walk, args, operands) => found(Destructive, "git checkout -B"),
        ("git", ["switch", ..]) if git::resets_branch(walk, args, operands) => found(Destructive, "git switch -C"),
        // With no subcommand, vercel deploys the directory.
        ("vercel", _) if !any("--version -v --help -h") && !operands.iter().any(|word| listed(OF_VERCEL, word)) => {
            found(Publish, "vercel deploy")
        }
        ("git", ["branch" | "tag" | "remote"]) if !any("-d -D -m -M -u --unset-upstream") => {
            found(Read, &format!("git {}", operands[0]))
        }
        ("gh", ["api", ..]) if args.iter().any(|arg| arg.trim_start_matches("--method=") == "GET") => {
            found(Network, "gh api")
        }
        _ if program.starts_with("mkfs") => found(Destructive, "mkfs"),
        _ => None,
    }
}
