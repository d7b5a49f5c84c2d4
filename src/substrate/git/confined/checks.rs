//! The gate's checks: the repository's hooks as `git commit` would run them, and the project's own commands.
//!
//! This runs in the agent's sandbox. It writes the worktree and its branch, and nothing of the user's checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::command::{Passed, run_check};
use super::{access, fill, git_without_hooks, hooks, land, products, stage, succeeds};
use crate::model::delivery::{BY_THE_GATE, Checked, Delivery, Findings, RefusalKind};
use crate::model::error::Result;
use crate::model::text::{one_line, some_of};
use crate::substrate::capture;
use crate::substrate::git::Checkout;

/// Files that show that the project has hooks, which each clone has to install.
const UNINSTALLED: [&str; 3] = [".husky/pre-commit", ".pre-commit-config.yaml", "lefthook.yml"];

/// Commits the work, merges its target in, and checks what would be delivered. `holder` has the target checked out.
pub fn run(delivery: &Delivery, holder: Option<&Path>, findings: &mut Findings) -> Result<Checked> {
    let Delivery { project, worktree: top, branch, target, .. } = delivery;
    products::forget_beginning(&Checkout::at(top)?);
    let open = stage::conclude_merge(top)?;
    if !open.is_empty() {
        return Ok(conflict(target, &open));
    }
    let worktree = Checkout::at(top)?;
    let body = delivery.body(&stage::messages_since(top, target)?);
    findings.message = format!("{}\n\n{body}", delivery.subject()).trim_end().to_owned() + "\n";
    // The gate's commits get a message of their own. With the delivery's, one made in the same second would be the very
    // same commit.
    let label = match delivery.pull_request {
        Some(_) => findings.message.clone(),
        None => format!("{}\n\n{BY_THE_GATE}\n", delivery.subject()),
    };
    let start = worktree.fork_tree(target)?;
    hooks::remove_copies(project, top)?;
    stage::stage_all(delivery, &worktree, &start, &mut findings.notices)?;
    stage::commit_staged(top, &label)?;
    if let Some(fault) = stage::fault_in_submodules(project, top, &start)? {
        return Ok(Checked::Refused(RefusalKind::Gate.because(fault)));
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
                return Ok(conflict(target, &open));
            }
            fill::fill_submodules(project, top, Path::new(""), &mut Vec::new())?;
        }
    }
    let base = worktree.fork_point(target)?.to_string();
    Ok(match check(delivery, &worktree, &base, findings)? {
        Ok(tree) => {
            stage::commit_staged(top, &label)?;
            Checked::Passed { base, tree }
        }
        Err(refusal) => Checked::Refused(refusal),
    })
}

fn conflict(target: &str, files: &BTreeSet<PathBuf>) -> Checked {
    for file in files {
        println!("Conflict in {}", file.display());
    }
    let why = format!("the work conflicts with {target}, in {}; the merge waits in its worktree", names(files));
    Checked::Refused(RefusalKind::Conflict.because(why))
}

fn names(files: &BTreeSet<PathBuf>) -> String {
    some_of(files.iter().map(|file| file.display()))
}

/// Runs every check with HEAD at `base` and the whole change staged. Returns the tree that passed, which is staged.
fn check(delivery: &Delivery, worktree: &Checkout, base: &str, findings: &mut Findings) -> Passed<String> {
    let project = &delivery.project;
    let top = &worktree.top;
    products::begin(worktree)?;
    hooks::copy_in(project, worktree, base)?;
    worktree.leave_branch_for(base)?;
    let passed = match run_hooks(delivery, worktree, findings) {
        Ok(Ok(())) => run_commands(delivery, top, findings),
        Ok(Err(refusal)) => Ok(Err(refusal)),
        Err(cause) => Err(cause),
    };
    worktree.return_to_branch()?;
    hooks::remove_copies(project, top)?;

    let made = products::end(worktree)?;
    if !made.is_empty() {
        let made = names(&made);
        findings.notices.push(format!("not delivered, because it appeared during the checks: {made}"));
    }
    passed
}

fn run_hooks(delivery: &Delivery, worktree: &Checkout, findings: &mut Findings) -> Passed {
    match hooks::run_hook(delivery, worktree, "pre-commit", &[])? {
        Ok(true) => findings.passed.push("the pre-commit hook".into()),
        Ok(false) => {
            if let Some(file) = UNINSTALLED.iter().find(|file| worktree.top.join(file).exists()) {
                let project = delivery.project.display();
                findings.notices.push(format!("{file} did not run, because its hook is not installed in {project}"));
            }
        }
        Err(refusal) => return Ok(Err(refusal)),
    }
    // The commands will test the files, so what a hook has changed in those is delivered, staged or not.
    succeeds(git_without_hooks(&worktree.top).args(["add", "--update", "--ignore-errors"]))?;
    hooks::run_message_hooks(delivery, worktree, &mut findings.message)
}

fn run_commands(delivery: &Delivery, top: &Path, findings: &mut Findings) -> Passed<String> {
    let tree = capture(git_without_hooks(top).arg("write-tree"), "read the staged work", b"")?;
    let unreadable = products::unstaged(top)?;
    for line in &delivery.commands {
        let name = format!("`{}`", one_line(line, 200));
        let passed = run_check(&name, Command::new("bash").args(["-c", line]).current_dir(top))?;
        // What a command stages is no part of the work.
        capture(git_without_hooks(top).args(["read-tree", "--reset", &tree]), "stage the work again", b"")?;
        if let Err(refusal) = passed {
            return Ok(Err(refusal));
        }
        let changed = &products::unstaged(top)? - &unreadable;
        if !changed.is_empty() {
            return Ok(Err(RefusalKind::Gate.because(format!(
                "{name} changed {}, so what it checked is not what would be delivered; the next gate takes that in",
                names(&changed)
            ))));
        }
        findings.passed.push(name);
    }
    Ok(Ok(tree))
}
