//! What each program does, going by its arguments. One that is not known here has the class `process`.

use super::Class::{self, Destructive, Network, Process, Publish, Read, Secret, Write};
use super::shell::{UNKNOWN, Walk};

const READERS: &str = ": [ [[ basename cal cat cd cksum cmp column comm cut date df diff dirname du echo egrep exit export expr \
    false fgrep file fold free grep head hexdump hostname id jq less local ls md5sum more nl nproc od paste pgrep popd printenv printf \
    ps pushd pwd read readlink realpath return rev rg seq set sha1sum sha256sum sha512sum shift sleep sort stat strings tac tail \
    test tr tree true type uname uniq unset uptime wait wc which whoami";
const WRITERS: &str = "chmod chown cp gunzip gzip install ln mkdir mkfifo mktemp mv patch rm rmdir sed tar tee touch truncate unlink unzip zip";
const NETWORKERS: &str = "curl dig gh glab host nc nslookup ping rsync scp sftp ssh wget";
const DESTROYERS: &str = "blkdiscard dropdb fdisk halt mkswap parted poweroff reboot shred shutdown wipefs";
const SHELLS: &str = "bash dash fish ksh sh zsh";
/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str = "apt apt-get bun cargo docker dotnet gem gh go helm kubectl npm pip pip3 pnpm podman poetry systemctl terraform uv yarn";

/// Programs that run another, each with its options that take a value, and how many arguments come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("command", "", 0),
    ("doas", "-u", 0),
    ("env", "-u -C --unset --chdir", 0),
    ("exec", "-a", 0),
    ("flock", "-w -E", 1),
    ("ionice", "-c -n", 0),
    ("nice", "-n", 0),
    ("nohup", "", 0),
    ("npx", "-p --package", 0),
    ("setsid", "", 0),
    ("stdbuf", "-i -o -e", 0),
    ("sudo", "-u -g -C -D", 0),
    ("time", "-f -o", 0),
    ("timeout", "-k -s --signal --kill-after", 1),
    ("uvx", "--from --with --python -p", 0),
    ("watch", "-n", 0),
    ("xargs", "-I -n -P -d -L -s -a -E", 0),
];

/// The commands whose class differs from their program's. A pattern is a program, then words that must follow one
/// another among its arguments, then flags after `+`, of which any one will do.
/// The first pattern that matches decides, and gives the call its kind.
const SPECIAL: &[(Class, &[&str])] = &[
    (
        Secret,
        &[
            "git credential",
            "gh auth token",
            "gh auth status +--show-token +-t",
            "secret-tool lookup",
            "secret-tool search",
            "pass",
            "gopass",
            "gpg +--export-secret-keys +--export-secret-subkeys",
            "aws configure get",
            "aws configure export-credentials",
            "aws secretsmanager get-secret-value",
            "gcloud auth print-access-token",
            "az account get-access-token",
            "kubectl get secret",
            "kubectl get secrets",
            "vault read",
            "vault kv get",
            "op read",
            "op item get",
        ],
    ),
    (
        Process,
        &[
            "git push +--dry-run +-n",
            "git clean +--dry-run +-n",
            "npm publish +--dry-run",
            "pnpm publish +--dry-run",
            "cargo publish +--dry-run",
        ],
    ),
    (
        Destructive,
        &[
            "git push +--force +-f",
            "git push +--force-with-lease",
            "git push +--delete +-d",
            "git push +--mirror",
            "git push +--prune",
            "git reset +--hard",
            "git clean +--force +-f",
            "git checkout +--force +-f",
            "git switch +--discard-changes +--force +-f",
            "git branch +-D",
            "git branch +--force +-f",
            "git stash drop",
            "git stash clear",
            "git filter-branch",
            "git filter-repo",
            "git reflog expire",
            "git reflog delete",
            "git update-ref +-d",
            "git gc +--prune",
            "git prune",
            "git worktree remove +--force +-f",
            "gh repo delete",
            "gh release delete",
            "gh issue delete",
            "npm unpublish",
            "cargo yank",
            "docker system prune",
            "docker volume rm",
            "docker volume prune",
            "kubectl delete",
            "helm uninstall",
            "terraform destroy",
            "tofu destroy",
            "pulumi destroy",
            "aws s3 rm",
            "aws s3 rb",
            "crontab +-r",
        ],
    ),
    (
        Publish,
        &[
            "git push",
            "git send-email",
            "git subtree push",
            "git lfs push",
            "gh pr merge",
            "gh pr create",
            "gh pr close",
            "gh pr comment",
            "gh pr review",
            "gh pr edit",
            "gh issue create",
            "gh issue close",
            "gh issue comment",
            "gh issue edit",
            "gh release create",
            "gh release upload",
            "gh repo create",
            "gh repo edit",
            "gh gist create",
            "gh workflow run",
            "gh secret set",
            "gh api +--method +-X +--field +-f +-F +--raw-field +--input",
            "glab mr merge",
            "glab mr create",
            "npm publish",
            "pnpm publish",
            "yarn publish",
            "yarn npm publish",
            "bun publish",
            "cargo publish",
            "uv publish",
            "poetry publish",
            "hatch publish",
            "flit publish",
            "twine upload",
            "gem push",
            "dotnet nuget push",
            "mvn deploy",
            "gradle publish",
            "gradlew publish",
            "docker push",
            "docker image push",
            "docker compose push",
            "docker build +--push",
            "podman push",
            "docker buildx build +--push",
            "helm push",
            "helm install",
            "helm upgrade",
            "kubectl apply",
            "terraform apply",
            "tofu apply",
            "pulumi up",
            "fly deploy",
            "vercel deploy",
            "netlify deploy",
            "wrangler deploy",
            "firebase deploy",
        ],
    ),
    (Write, &["git diff +--output", "git log +--output", "git show +--output", "sort +-o +--output"]),
    (Process, &["rg +--pre", "git grep +-O +--open-files-in-pager"]),
    (
        Read,
        &[
            "git status",
            "git diff",
            "git log",
            "git show",
            "git blame",
            "git grep",
            "git rev-parse",
            "git rev-list",
            "git ls-files",
            "git ls-tree",
            "git describe",
            "git shortlog",
            "git cat-file",
            "git merge-base",
            "git stash list",
            "git worktree list",
            "git config +--get +--list",
            "git branch +--show-current +--list",
        ],
    ),
    (
        Network,
        &[
            "git fetch",
            "git pull",
            "git clone",
            "git ls-remote",
            "npm install",
            "npm ci",
            "pnpm install",
            "yarn install",
            "pip install",
            "pip3 install",
            "uv sync",
            "uv add",
            "uv pip install",
            "cargo fetch",
            "cargo install",
            "cargo update",
            "go get",
            "docker pull",
        ],
    ),
];

/// Options that come before a subcommand and take a value.
const VALUED: &str = "-C -c -F -R -w --repo --git-dir --work-tree --namespace --prefix --filter --workspace --manifest-path --config --context --profile --region --registry --cwd --directory";

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

pub fn is_disk(path: &str) -> bool {
    ["sd", "vd", "nvme", "mmcblk", "disk/", "mapper/"]
        .iter()
        .any(|name| path.strip_prefix("/dev/").is_some_and(|device| device.starts_with(name)))
}

/// Whether `flag` is among the arguments: alone, in a cluster such as `-rf`, or with a value as in `--prune=now`.
fn has_flag(args: &[String], flag: &str) -> bool {
    args.iter().take_while(|arg| *arg != "--").any(|arg| match (flag.strip_prefix("--"), arg.strip_prefix('-')) {
        (Some(_), _) => arg.split('=').next() == Some(flag),
        (None, Some(cluster)) => cluster.chars().all(|c| c.is_ascii_alphabetic()) && cluster.contains(&flag[1..]),
        (None, None) => false,
    })
}

/// Adds the acts of one simple command. `input` is a here-document or here-string that the command gets.
pub fn classify(walk: &mut Walk, words: &[String], input: Option<&str>) {
    let Some((path, args)) = words.split_first() else { return };
    // The program's name leaves out its folder, and the version that npx takes after `@`.
    let program = path.rsplit('/').next().and_then(|name| name.split('@').next()).unwrap_or(path);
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
    let (class, kind) = class_by_arguments(walk, program, args, &operands)
        .or_else(|| class_by_pattern(program, args, &operands))
        .unwrap_or_else(|| class_by_name(program, &operands));
    // `./ls` is a program of the agent's own, whatever its name.
    let is_own = path.contains('/') && !path.starts_with("/usr/") && !path.starts_with("/bin/");
    walk.act(words, kind, if is_own { class.max(Process) } else { class });
    track_effects(walk, program, args, &operands);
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
        is_value = listed(VALUED, arg) && has_subcommands(program);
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
fn track_effects(walk: &mut Walk, program: &str, args: &[String], operands: &[&str]) {
    match (program, operands) {
        ("find", _) => walk.listed = found_by(args).remove(0),
        ("ls", _) if has_flag(args, "-a") || has_flag(args, "-A") => walk.listed = "./.git".into(),
        ("ls", _) => walk.listed = "./found".into(),
        ("cd" | "pushd", [to, ..]) => walk.site.cwd = walk.site.resolve(to),
        ("cd" | "pushd", []) if args.is_empty() => walk.site.cwd = walk.site.home.clone(),
        ("cd" | "pushd" | "popd", _) => walk.site.cwd = walk.site.root.clone(),
        _ => {}
    }
}

/// Returns a path that a `find` may find, for each place where it starts. With no test to narrow the search, that path
/// is `.git`.
fn found_by(args: &[String]) -> Vec<String> {
    let tests = args.split(|arg| listed("-exec -execdir -ok -okdir", arg)).next().unwrap_or_default();
    let is_narrowed = tests.iter().any(|arg| listed("-name -iname -path -ipath -regex -empty", arg))
        && !tests.iter().any(|arg| arg == ".git");
    let spares_git =
        tests.iter().any(|arg| arg.contains(".git")) && tests.iter().any(|arg| listed("! -not -prune", arg));
    let mut starts: Vec<&str> =
        args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!'])).map(String::as_str).collect();
    if starts.is_empty() {
        starts.push(".");
    }
    let name = if is_narrowed || spares_git { "found" } else { ".git" };
    starts.iter().map(|start| format!("{start}/{name}")).collect()
}

/// Walks the commands that the program would run. Returns true if the program needs no act of its own beyond those.
fn runs_another(walk: &mut Walk, program: &str, args: &[String], operands: &[&str], input: Option<&str>) -> bool {
    match (program, operands) {
        ("command", _) if has_flag(args, "-v") || has_flag(args, "-V") => {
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
        ("uv" | "pipx" | "poetry" | "pipenv" | "bundle", ["run" | "exec", _, ..])
        | ("npm" | "pnpm", ["exec", _, ..]) => {
            let rest = args.splitn(2, |arg| arg == operands[0]).nth(1).unwrap_or_default();
            classify(walk, after_options(rest, "--with --python -p --spec --extra --group --package"), input);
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

/// Walks the commands that `find` runs with `-exec` and its like.
fn walk_find_actions(walk: &mut Walk, args: &[String]) {
    let found = found_by(args).remove(0);
    for action in args.split(|arg| listed("-exec -execdir -ok -okdir", arg)).skip(1) {
        let words = action.iter().take_while(|word| !listed("; +", word));
        let command: Vec<String> = words.map(|word| word.replace("{}", &found)).collect();
        classify(walk, &command, None);
    }
}

/// Walks the script that a shell is given. Returns false if the shell runs a file, or only prints its version.
fn walk_shell(walk: &mut Walk, program: &str, args: &[String], operands: &[&str], input: Option<&str>) -> bool {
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
fn walk_wrapped(walk: &mut Walk, program: &str, args: &[String], input: Option<&str>) -> bool {
    let Some((_, valued, skipped)) = WRAPPERS.iter().find(|(name, ..)| *name == program) else { return false };
    let mut command = after_options(args, valued).get(*skipped..).unwrap_or_default().to_vec();
    match &command[..] {
        [] => walk.act(&[program.into()], program.into(), Read),
        [line] if line.contains(' ') => walk.apart(|walk| walk.script(line)),
        _ => {
            if program == "xargs" {
                command.push(walk.listed.clone());
            }
            classify(walk, &command, input);
        }
    }
    true
}

/// Returns the arguments after the options and the assignments. An option in `valued` takes the next word as its value.
fn after_options<'a>(mut args: &'a [String], valued: &str) -> &'a [String] {
    while let [first, more @ ..] = args
        && (first.starts_with('-') || first.contains('='))
    {
        args = if listed(valued, first) { more.get(1..).unwrap_or_default() } else { more };
    }
    args
}

/// Returns the class and the kind of a call whose class depends on more than which words it has.
fn class_by_arguments(walk: &Walk, program: &str, args: &[String], operands: &[&str]) -> Option<(Class, String)> {
    let any = |flags: &str| flags.split(' ').any(|flag| has_flag(args, flag));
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
        ("git", _) if args.iter().any(|arg| arg.starts_with("alias.")) && args.iter().any(|arg| arg == "-c") => {
            found(Class::Unknown, "git -c alias")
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

/// Returns the class and the kind from the first pattern in `SPECIAL` that matches.
fn class_by_pattern(program: &str, args: &[String], operands: &[&str]) -> Option<(Class, String)> {
    let mut operands = operands.to_vec();
    if program == "kubectl" {
        // kubectl takes `secret/name` for `secret name`.
        for operand in &mut operands {
            *operand = operand.split('/').next().unwrap_or(operand);
        }
    }
    for (class, patterns) in SPECIAL {
        if let Some(kind) = patterns.iter().find_map(|pattern| kind_if_matching(pattern, program, args, &operands)) {
            return Some((*class, kind));
        }
    }
    None
}

fn kind_if_matching(pattern: &str, program: &str, args: &[String], operands: &[&str]) -> Option<String> {
    let rest = pattern.strip_prefix(program).filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
    let mut parts = rest.split(" +");
    let words: Vec<&str> = parts.next()?.split_whitespace().collect();
    let flags: Vec<&str> = parts.collect();

    // These programs take their options anywhere, or several goals, so the words need not come first.
    let is_anywhere = listed("aws az gcloud gradle gradlew helm kubectl mvn", program)
        || (program == "yarn" && operands.first() == Some(&"workspace"));
    let last_start = if is_anywhere { operands.len() } else { 0 };
    let has_words = (0..=last_start).any(|start| operands[start..].starts_with(&words));
    let has_any_flag = flags.is_empty() || flags.iter().any(|flag| has_flag(args, flag));
    if !has_words || !has_any_flag {
        return None;
    }
    let mut kind = vec![program];
    kind.extend(words);
    kind.extend(flags.first());
    Some(kind.join(" "))
}
