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

/// A program, then words that must follow one another among its arguments, then `+` and flags of which any will do.
/// The first that matches decides, and is the call's kind.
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

/// Also in a cluster such as `-rf`, or with a value as in `--prune=now`.
fn has_flag(args: &[String], flag: &str) -> bool {
    args.iter().take_while(|arg| *arg != "--").any(|arg| match (flag.strip_prefix("--"), arg.strip_prefix('-')) {
        (Some(_), _) => arg.split('=').next() == Some(flag),
        (None, Some(cluster)) => cluster.chars().all(|c| c.is_ascii_alphabetic()) && cluster.contains(&flag[1..]),
        (None, None) => false,
    })
}

/// Adds the acts of one simple command. `input` is a here-document or here-string that it gets.
pub fn classify(walk: &mut Walk, words: &[String], input: Option<&str>) {
    let Some((path, args)) = words.split_first() else { return };
    // Without its folder, and without the version that npx takes.
    let program = path.rsplit('/').next().and_then(|name| name.split('@').next()).unwrap_or(path);
    if program.contains([UNKNOWN, '*', '?', '{']) {
        return walk.unreadable(&words.join(" "));
    }
    let words: &[String] = &[&[program.to_owned()], args].concat();
    let mut takes_value = false;
    let operands: Vec<&str> = args
        .iter()
        .map(String::as_str)
        .filter(|arg| {
            !std::mem::replace(
                &mut takes_value,
                listed(VALUED, arg) && (program == "git" || listed(WITH_SUBCOMMANDS, program)),
            ) && !arg.starts_with(['-', '+'])
        })
        .collect();
    if !listed("echo printf", program)
        && let Some(secret) = args.iter().find(|arg| walk.site.is_secret(arg))
    {
        return walk.act(words, format!("{program} {secret}"), Secret);
    }
    if runs_another(walk, program, args, &operands, input) {
        return;
    }
    let (class, kind) =
        particular(walk, program, args, &operands).or_else(|| special(program, args, &operands)).unwrap_or_else(|| {
            let lists =
                [(READERS, Read), (WRITERS, Write), (NETWORKERS, Network), (DESTROYERS, Destructive), ("git", Write)];
            let class = lists.into_iter().find(|(list, _)| listed(list, program)).map_or(Process, |(_, class)| class);
            let subcommand = operands.first().filter(|_| program == "git" || listed(WITH_SUBCOMMANDS, program));
            match subcommand {
                Some(subcommand) if subcommand.contains(UNKNOWN) => (Class::Unknown, subcommand.to_string()),
                Some(subcommand) => (class, format!("{program} {subcommand}")),
                None => (class, program.to_owned()),
            }
        });
    // `./ls` is a program of the agent's own, whatever its name.
    let is_own = path.contains('/') && !path.starts_with("/usr/") && !path.starts_with("/bin/");
    walk.act(words, kind, if is_own { class.max(Process) } else { class });
    match program {
        "find" => walk.listed = found_by(args).remove(0),
        "ls" => {
            walk.listed = if ["-a", "-A"].iter().any(|flag| has_flag(args, flag)) { "./.git" } else { "./found" }.into()
        }
        "popd" => walk.site.cwd = walk.site.root.clone(),
        _ => {}
    }
    if listed("cd pushd", program) {
        walk.site.cwd = operands.first().map_or_else(
            || if args.is_empty() { walk.site.home.clone() } else { walk.site.root.clone() },
            |to| walk.site.resolve(to),
        );
    }
}

/// For each place where a `find` starts, a path that it may find. With no test to narrow it, that is `.git` too.
fn found_by(args: &[String]) -> Vec<String> {
    let tests = args.split(|arg| listed("-exec -execdir -ok -okdir", arg)).next().unwrap_or_default();
    let is_narrowed = tests.iter().any(|arg| listed("-name -iname -path -ipath -regex -empty", arg))
        && !tests.iter().any(|arg| arg == ".git");
    let spares_git =
        tests.iter().any(|arg| arg.contains(".git")) && tests.iter().any(|arg| listed("! -not -prune", arg));
    let mut starts: Vec<&str> =
        args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!'])).map(String::as_str).collect();
    starts.extend(starts.is_empty().then_some("."));
    starts.iter().map(|start| format!("{start}/{}", if is_narrowed || spares_git { "found" } else { ".git" })).collect()
}

/// Walks what the program would run, and says whether that is all there is to it.
fn runs_another(walk: &mut Walk, program: &str, args: &[String], operands: &[&str], input: Option<&str>) -> bool {
    let script = |walk: &mut Walk, text: &str| walk.apart(|walk| walk.script(text));
    match (program, operands) {
        ("command", _) if has_flag(args, "-v") || has_flag(args, "-V") => {
            walk.act(&[program.into()], program.into(), Read)
        }
        ("eval", _) => walk.script(&args.join(" ")),
        ("trap", [action, _, ..]) => script(walk, action),
        ("uv" | "pipx" | "poetry" | "pipenv" | "bundle" | "pnpm" | "npm", ["run" | "exec", _, ..])
            if !listed("npm pnpm", program) || operands[0] == "exec" =>
        {
            let rest = args.splitn(2, |arg| arg == operands[0]).nth(1).unwrap_or_default();
            classify(walk, after_options(rest, "--with --python -p --spec --extra --group --package"), input);
            return false;
        }
        _ if program.starts_with("python") && args.first().is_some_and(|first| first == "-m") => {
            classify(walk, &args[1..], input);
            return false;
        }
        ("find", _) => {
            let found = found_by(args).remove(0);
            for command in args.split(|arg| listed("-exec -execdir -ok -okdir", arg)).skip(1) {
                classify(
                    walk,
                    &Vec::from_iter(
                        command.iter().take_while(|word| !listed("; +", word)).map(|word| word.replace("{}", &found)),
                    ),
                    None,
                );
            }
            return false;
        }
        _ if listed(SHELLS, program) || listed("su flock script", program) && has_flag(args, "-c") => {
            let after_c = args
                .iter()
                .skip_while(|arg| !has_flag(std::slice::from_ref(arg), "-c"))
                .skip(1)
                .find(|arg| !arg.starts_with('-'));
            match (
                after_c.map(String::as_str).or(input.filter(|_| operands.is_empty() || has_flag(args, "-s"))),
                operands,
            ) {
                (Some(text), _) => script(walk, text),
                (None, [file, ..]) if !file.starts_with(UNKNOWN) && !has_flag(args, "-s") => return false,
                (None, []) if has_flag(args, "--version") => return false,
                // It runs whatever comes down the pipe.
                (None, _) => walk.act(&[program.into()], program.into(), Class::Unknown),
            }
        }
        _ => {
            let Some((_, valued, skipped)) = WRAPPERS.iter().find(|(name, ..)| *name == program) else { return false };
            let mut command = after_options(args, valued).get(*skipped..).unwrap_or_default().to_vec();
            match &command[..] {
                [] => walk.act(&[program.into()], program.into(), Read),
                [line] if line.contains(' ') => script(walk, line),
                _ => {
                    command.extend((program == "xargs").then(|| walk.listed.clone()));
                    classify(walk, &command, input);
                }
            }
        }
    }
    true
}

/// What follows the options and the assignments. Those in `valued` take the next word along.
fn after_options<'a>(mut args: &'a [String], valued: &str) -> &'a [String] {
    while let [first, more @ ..] = args
        && (first.starts_with('-') || first.contains('='))
    {
        args = if listed(valued, first) { more.get(1..).unwrap_or_default() } else { more };
    }
    args
}

/// The programs whose class depends on more than which words are there.
fn particular(walk: &Walk, program: &str, args: &[String], operands: &[&str]) -> Option<(Class, String)> {
    let any = |flags: &str| flags.split(' ').any(|flag| has_flag(args, flag));
    let outside = |paths: &[&str]| paths.iter().any(|path| !walk.site.is_disposable(path));
    let found = |class, kind: &str| Some((class, kind.to_owned()));
    match (program, operands) {
        ("rm", _) if any("-r -R --recursive") && outside(operands) => found(Destructive, "rm -r"),
        ("find", _) if args.iter().any(|arg| arg == "-delete") => {
            let starts = found_by(args);
            found(
                if starts.into_iter().all(|start| walk.site.is_disposable(&start)) { Write } else { Destructive },
                "find -delete",
            )
        }
        ("find", _) => {
            found(if args.iter().any(|arg| arg.starts_with("-fp") || arg == "-fls") { Write } else { Read }, "find")
        }
        // Only the usual way to print some lines. sed's own commands can write and run.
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

fn special(program: &str, args: &[String], operands: &[&str]) -> Option<(Class, String)> {
    // These take their options anywhere, or several goals, so the words need not come first.
    let anywhere = listed("aws az gcloud gradle gradlew helm kubectl mvn", program)
        || program == "yarn" && operands.first() == Some(&"workspace");
    let operands: &[&str] = &Vec::from_iter(
        operands.iter().map(|word| if program == "kubectl" { word.split('/').next().unwrap_or(word) } else { word }),
    );
    let kind_if_matching = |pattern: &str| {
        let mut parts =
            pattern.strip_prefix(program).filter(|rest| rest.is_empty() || rest.starts_with(' '))?.split(" +");
        let (words, flags): (Vec<&str>, Vec<&str>) = (parts.next()?.split_whitespace().collect(), parts.collect());
        let matches = (0..=if anywhere { operands.len() } else { 0 })
            .any(|skipped| operands[skipped..].starts_with(&words))
            && (flags.is_empty() || flags.iter().any(|flag| has_flag(args, flag)));
        matches.then(|| Vec::from_iter([program].into_iter().chain(words).chain(flags.first().copied())).join(" "))
    };
    SPECIAL
        .iter()
        .find_map(|(class, patterns)| Some((*class, patterns.iter().find_map(|pattern| kind_if_matching(pattern))?)))
}
