//! The gate's checks: the repository's hooks as `git commit` would run them, and the project's own commands.
//!
//! This has the agent's sandbox. It writes the worktree and its branch, and nothing of the user's checkout.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use super::{access, fill, git_without_hooks, land, stage, users_git};
use crate::model::delivery::{BY_THE_GATE, Checked, Delivery, Findings, Refusal, Setback};
use crate::model::error::{Doing, Result};
use crate::model::text::{one_line, some_of};
use crate::substrate::git::{Checkout, paths_in};
use crate::substrate::{capture, output};

/// So much of the end of a check's output is searched for its failure.
const KEPT_BYTES: usize = 256 << 10;
/// How long output may still come after a check has ended, from a process that it left behind.
const LINGER: Duration = Duration::from_secs(1);
/// With these set to 0, a hook manager passes every commit and runs nothing.
const OFF_SWITCHES: [&str; 2] = ["HUSKY", "LEFTHOOK"];
/// What hook managers print when their program is missing. They then exit with 0.
const NOT_FOUND: [&str; 3] = ["Can't find lefthook in PATH", "Can't find Husky", "Skipping pre-commit hook"];
/// Files that show that the project has hooks, which each clone has to install.
const UNINSTALLED: [&str; 3] = [".husky/pre-commit", ".pre-commit-config.yaml", "lefthook.yml"];

/// The outcome of a check. Its outer error is yog's own.
type Passed<T = ()> = Result<Result<T, Refusal>>;

/// Commits the work, merges its target in, and checks what would be delivered. `holder` has the target checked out.
pub fn run(delivery: &Delivery, holder: Option<&Path>, findings: &mut Findings) -> Result<Checked> {
    let Delivery { project, worktree: top, branch, target, .. } = delivery;
    let conflict = |files: BTreeSet<PathBuf>| {
        files.iter().for_each(|file| println!("Conflict in {}", file.display()));
        let files = some_of(files.iter().map(|file| file.display()));
        let why = format!("the work conflicts with {target}, in {files}; the merge waits in its worktree");
        Ok(Checked::Refused(Setback::Conflict.because(why)))
    };
    let open = stage::conclude_merge(top)?;
    if !open.is_empty() {
        return conflict(open);
    }
    let lent = hooks_to_lend(project)?;
    take_back(top, &lent)?;
    let (worktree, body) = (Checkout::at(top)?, delivery.body(&stage::messages_since(top, target)?));
    findings.message = format!("{}\n\n{body}", delivery.subject()).trim_end().to_owned() + "\n";
    let start = worktree.fork_tree(target)?;
    // With the delivery's own message, a commit of the same second would be the very same commit.
    let label = match delivery.pull_request {
        Some(_) => findings.message.clone(),
        None => format!("{}\n\n{BY_THE_GATE}\n", delivery.subject()),
    };
    stage::commit_loose(top, &start, &label, &mut findings.notices)?;
    if let Some(fault) = stage::fault_in_submodules(project, top, &start)? {
        return Ok(Checked::Refused(Setback::Gate.because(fault)));
    }
    if worktree.head_tree()? == start {
        return Ok(Checked::Nothing);
    }
    if worktree.contains(target, branch) {
        return Ok(Checked::AlreadyThere);
    }
    findings.cautions = worktree.cautions(&start, &delivery.commands, &access(top))?;

    if delivery.pull_request.is_none() {
        if let Some(holder) = holder {
            land::require_room(holder, &worktree.committed_since(&worktree.tree(&start)?)?)?;
        }
        if worktree.tip(target) != Some(worktree.fork_point(target)?) {
            println!("{target} has moved; merging it in");
            let open = stage::merge(top, target)?;
            if !open.is_empty() {
                return conflict(open);
            }
            fill::fill_submodules(project, top, Path::new(""), &mut Vec::new())?;
        }
    }

    let base = worktree.fork_point(target)?.to_string();
    lent.iter().try_for_each(|file| fill::copy_over(project, file, top))?;
    let passed = check_as_staged(delivery, &worktree, &base, findings);
    worktree.return_to_branch()?;
    take_back(top, &lent)?;
    let tree = match passed? {
        Ok(tree) => tree,
        Err(refusal) => return Ok(Checked::Refused(refusal)),
    };
    // What a hook has staged is a part of the work. What a command has staged since is not.
    capture(git_without_hooks(top).args(["read-tree", "--reset", &tree]), "read the checked work", b"")?;
    stage::commit_staged(top, &label)?;
    Ok(Checked::Passed { base, tree })
}

/// Runs every check with HEAD at `base` and the whole change staged, and returns the tree that passed.
fn check_as_staged(delivery: &Delivery, worktree: &Checkout, base: &str, findings: &mut Findings) -> Passed<String> {
    let top = &worktree.top;
    worktree.leave_branch_for(base)?;
    match run_hook(delivery, worktree, "pre-commit", &[])? {
        Ok(true) => findings.passed.push("the pre-commit hook".into()),
        Ok(false) => findings.notices.extend(UNINSTALLED.iter().find(|file| top.join(file).exists()).map(|file| {
            format!("{file} did not run, because its hook is not installed in {}", delivery.project.display())
        })),
        Err(refusal) => return Ok(Err(refusal)),
    }
    if let Err(refusal) = run_message_hooks(delivery, worktree, &mut findings.message)? {
        return Ok(Err(refusal));
    }
    let tree = capture(git_without_hooks(top).arg("write-tree"), "read the staged work", b"")?;
    for line in &delivery.commands {
        let name = format!("`{}`", one_line(line, 200));
        if let Err(refusal) = run_check(&name, Command::new("bash").args(["-c", line]).current_dir(top))? {
            return Ok(Err(refusal));
        }
        findings.passed.push(name);
    }
    Ok(Ok(tree))
}

fn run_message_hooks(delivery: &Delivery, worktree: &Checkout, message: &mut String) -> Passed {
    let (what, file) = ("give the hooks the message", worktree.repo.git_dir().join("COMMIT_EDITMSG"));
    std::fs::write(&file, &message).doing(what)?;
    let path = &*file.to_string_lossy();
    for (hook, args) in [("prepare-commit-msg", &[path, "message"][..]), ("commit-msg", &[path])] {
        if let Err(refusal) = run_hook(delivery, worktree, hook, args)? {
            let remedy = match &delivery.task {
                Some(task) => format!("`yog task update {task} --title TEXT` changes the subject"),
                None => "`yog merge --title TEXT` sets the subject".into(),
            };
            return Ok(Err(Refusal { setback: Setback::Setup, why: format!("{}; {remedy}", refusal.why), ..refusal }));
        }
    }
    *message = String::from_utf8_lossy(&std::fs::read(&file).doing(what)?).into_owned();
    Ok(Ok(()))
}

/// Runs a hook, and says whether the repository has it.
fn run_hook(delivery: &Delivery, worktree: &Checkout, hook: &str, args: &[&str]) -> Passed<bool> {
    let (top, name) = (&worktree.top, format!("the repository's {hook} hook"));
    let cannot_run = |cause: String| Ok(Err(Setback::Setup.because(format!("{name} cannot run: {cause}"))));
    let git = || {
        let mut git = Command::new("git");
        if let Some(folder) = worktree.hooks_out_of_reach() {
            git.arg("-c").arg(format!("core.hooksPath={}", delivery.project.join(folder).display()));
        }
        git.current_dir(top);
        git
    };
    let found = capture(git().args(["rev-parse", "--git-path", &format!("hooks/{hook}")]), "find a hook", b"")?;
    let file = top.join(&found);
    let script = worktree.hook_scripts().map(|folder| folder.join(hook));
    let has_script = |top: &Path| script.as_ref().is_some_and(|script| top.join(script).exists());
    if has_script(&delivery.project) && !has_script(top) && was_tracked(top, script.as_deref()) {
        return cannot_run("the work deletes it. Deliver such a change with git".into());
    }
    match file.metadata() {
        Ok(hook) if hook.permissions().mode() & 0o111 != 0 => {}
        Ok(_) => return cannot_run(format!("{found} is not executable. Make it so, or remove it")),
        Err(_) if file.is_symlink() => return cannot_run(format!("{found} is a link to nothing that can be read")),
        Err(_) if has_script(top) => {
            return cannot_run(format!("{found} is missing. Install the hooks in {}", delivery.project.display()));
        }
        Err(none) if matches!(none.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Ok(false)),
        Err(cause) => return cannot_run(format!("{found}: {cause}")),
    }
    // husky has a file for every hook, which does nothing unless the project has a script of that name.
    if script.is_some() && !has_script(top) && file.with_file_name("h").exists() {
        return Ok(Ok(false));
    }

    let mut git = git();
    git.args(["hook", "run", hook, "--"]).args(args);
    git.env("GIT_INDEX_FILE", worktree.repo.index_path()).env("GIT_EDITOR", ":");
    for switch in OFF_SWITCHES {
        git.env_remove(switch);
    }
    match run_check(&name, &mut git)? {
        Ok(said) => match said.lines().find(|line| NOT_FOUND.iter().any(|words| line.contains(words))) {
            Some(line) => {
                cannot_run(format!("it said \"{}\". The project's `setup` can install that", one_line(line, 200)))
            }
            None => Ok(Ok(true)),
        },
        Err(refusal) => Ok(Err(refusal)),
    }
}

/// Whether HEAD, which is the target's commit while the checks run, has the file.
fn was_tracked(top: &Path, file: Option<&Path>) -> bool {
    let is_in_head = |file: &Path| {
        let worktree = Checkout::at(top).ok()?;
        worktree.tree(&worktree.head_tree().ok()?).ok()?.lookup_entry_by_path(file).ok()?.map(drop)
    };
    file.and_then(is_in_head).is_some()
}

/// Runs a check with its output shown, and returns the end of that.
fn run_check(name: &str, command: &mut Command) -> Passed<String> {
    println!("Running {name}");
    let (status, said) = run_shown(command).doing(format_args!("run {name}"))?;
    let why = match status.code() {
        Some(0) => return Ok(Ok(said)),
        Some(code @ (126 | 127)) => format!("{name} failed, for want of a program (status {code})"),
        Some(code) => format!("{name} failed with status {code}"),
        None => format!("{name} failed ({status})"),
    };
    Ok(Err(Setback::Gate.because(why).with_output(&said)))
}

fn run_shown(command: &mut Command) -> std::io::Result<(ExitStatus, String)> {
    let (mut reader, writer) = std::io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's writing end until it is given others.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let (kept, (ended, end)) = (std::sync::Arc::new(std::sync::Mutex::new(Vec::new())), std::sync::mpsc::channel());
    let shared = kept.clone();
    std::thread::spawn(move || {
        let mut chunk = [0; 16 << 10];
        while let Ok(length @ 1..) = reader.read(&mut chunk) {
            let mut stdout = std::io::stdout().lock();
            let _ = stdout.write_all(&chunk[..length]).and_then(|()| stdout.flush());
            let mut kept = shared.lock().expect("nothing panics under it");
            kept.extend_from_slice(&chunk[..length]);
            if kept.len() > 2 * KEPT_BYTES {
                kept.drain(..KEPT_BYTES);
            }
        }
        let _ = ended.send(());
    });
    let status = child.wait()?;
    let _ = end.recv_timeout(LINGER);
    let said = String::from_utf8_lossy(&kept.lock().expect("nothing panics under it")).into_owned();
    Ok((status, anstream::adapter::strip_str(&said).to_string()))
}

/// The files in the project's hooks folder that git does not track, as husky's are. A worktree lacks them.
///
/// They are copied in for every gate, so that an agent cannot change them unseen.
fn hooks_to_lend(project: &Path) -> Result<Vec<PathBuf>> {
    let Some(folder) = Checkout::at(project)?.hook_scripts().filter(|folder| *folder != Path::new("")) else {
        return Ok(Vec::new());
    };
    let mut list = users_git(project);
    list.args(["--literal-pathspecs", "ls-files", "--others", "-z", "--"]).arg(folder);
    Ok(paths_in(&output(&mut list, "list the project's hooks", b"")?.stdout).collect())
}

/// Removes the copies that git would otherwise deliver.
fn take_back(top: &Path, lent: &[PathBuf]) -> Result<()> {
    if !lent.is_empty() {
        let mut clean = users_git(top);
        clean.args(["--literal-pathspecs", "clean", "--force", "--quiet", "--"]).args(lent);
        capture(&mut clean, "remove the copies of the hooks", b"")?;
    }
    Ok(())
}
