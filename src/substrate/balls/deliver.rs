//! The part of a close that runs the repository's code, and so runs in the sandbox. It reports on standard output.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use balls::delivery::Delivered;
use balls::delivery_message::deliver_to;
use balls::delivery_path::{marker, subject};

use crate::model::error::{Doing, Result, bail, error};
use crate::model::task::{Delivery, Setback};
use crate::model::text::one_line;
use crate::substrate::capture;
use crate::substrate::git::Checkout;

/// Holds the [`Delivery`] as JSON in a gate job.
pub const VARIABLE: &str = "YOG_DELIVERY";
/// How often the target is merged in again, if it keeps moving.
const MOST_MERGES: u32 = 5;

/// Nothing if the work is on the target now, or is ready for its pull request.
pub fn run(delivery: &Delivery) -> Result<Option<Setback>> {
    let Delivery { project, task, worktree, branch, target, note, .. } = delivery;
    let (repo, main) = (balls::delivery_repo::Project::at(project), Checkout::at(project)?);
    let turn = File::open(main.common_folder()).doing("open the repository")?;
    if turn.try_lock().is_err() {
        println!("Waiting for another delivery");
        turn.lock().doing("lock the repository")?;
    }
    if worktree.exists() && !conclude_merge(worktree)? {
        return Ok(Some(Setback::Conflict));
    }
    let subject = subject(&one_line(&delivery.title, 200), task.as_str());
    if delivery.pull_request.is_some() {
        return prepare_pull_request(delivery, &subject);
    }
    let uncommitted = delivery.checkout.as_deref().map(|top| changed_since(top, "HEAD")).transpose()?;
    let uncommitted = uncommitted.unwrap_or_default();
    require_no_overlap(delivery, &uncommitted)?;
    for _ in 0..=MOST_MERGES {
        match deliver_to(&repo, worktree, branch, target, &subject, note.as_deref(), &marker(task.as_str())) {
            Ok(Delivered { commit: None, .. }) if delivery.automatic => return Ok(Some(Setback::Empty)),
            Ok(Delivered { commit: None, .. }) => {
                println!("There was nothing to deliver");
                return Ok(None);
            }
            Ok(Delivered { commit: Some(commit), .. }) => {
                println!("Delivered to {target} as {commit:.10}");
                if let Some(checkout) = delivery.checkout.as_deref().filter(|_| !uncommitted.is_empty()) {
                    carry_forward(checkout, &commit);
                }
                return Ok(None);
            }
            Err(cause) if cause.to_string().contains("delivery gate") => return Ok(Some(Setback::Gate)),
            Err(cause)
                if ["stale source", "moved under the delivery"]
                    .iter()
                    .any(|words| cause.to_string().contains(words)) =>
            {
                println!("{target} has moved; merging it in");
                if !merge(worktree, target)? {
                    return Ok(Some(Setback::Conflict));
                }
            }
            Err(cause) => bail!(Failed, "{cause}"),
        }
    }
    bail!(Failed, "{target} moved {MOST_MERGES} times during the delivery; close the task again")
}

/// The files of a work tree, tracked or not, that differ from a tree.
fn changed_since(top: &Path, tree: &str) -> Result<BTreeSet<String>> {
    let lists: [&[&str]; 2] = [
        &["diff", "--name-only", "--no-renames", "-z", tree, "--"],
        &["ls-files", "--others", "--exclude-standard", "-z"],
    ];
    let mut names = BTreeSet::new();
    for list in lists {
        let listed = capture(git(top).arg("--no-optional-locks").args(list), "list the changed files", b"")?;
        names.extend(listed.split('\0').filter(|name| !name.is_empty()).map(str::to_owned));
    }
    Ok(names)
}

/// balls would move the branch and leave such a checkout behind, whose next commit would then undo the delivery.
fn require_no_overlap(delivery: &Delivery, uncommitted: &BTreeSet<String>) -> Result<()> {
    let Delivery { checkout: Some(checkout), worktree, target, .. } = delivery else { return Ok(()) };
    // After a gate that was cut short, the checkout differs from its branch by the work itself.
    if uncommitted.is_empty() || !worktree.exists() || has_landed(delivery) {
        return Ok(());
    }
    let work = changed_since(worktree, &Checkout::at(worktree)?.fork_tree(target)?)?;
    let both = Vec::from_iter(work.intersection(uncommitted).map(String::as_str));
    if !both.is_empty() {
        bail!(
            Refused,
            "the work would overwrite uncommitted changes to {} in {}; commit or stash them, and close the task again",
            one_line(&both.join(", "), 150),
            checkout.display()
        );
    }
    Ok(())
}

/// balls does not update a checkout with staged changes, for it cannot tell which commit that was at.
fn carry_forward(checkout: &Path, commit: &str) {
    let ask = |args: &[&str]| capture(git(checkout).args(args), "update the checkout", b"");
    let index = || ask(&["write-tree"]).ok();
    let (before, is_latest) = (index(), ask(&["rev-parse", "HEAD"]).is_ok_and(|head| head == commit));
    if is_latest && ask(&["read-tree", "-m", "-u", &format!("{commit}^"), commit]).is_ok() && index() != before {
        println!("Brought {} forward after all, and kept its staged changes", checkout.display());
    }
}

/// Whether a gate that did not succeed had already put its commit on the target.
pub fn has_landed(Delivery { project, task, branch, target, .. }: &Delivery) -> bool {
    Checkout::at(project)
        .is_ok_and(|main| main.has_gained(target, branch, &marker(task.as_str())) && main.contains(target, branch))
}

/// Commits what is loose and runs the gate, as a delivery would, and leaves the target alone.
fn prepare_pull_request(
    Delivery { worktree, branch, target, automatic, .. }: &Delivery,
    subject: &str,
) -> Result<Option<Setback>> {
    let holds = |args: &[&str]| git(worktree).args(args).status().map(|status| status.success()).doing("run git");
    capture(git(worktree).args(["add", "--all"]), "stage the work", b"")?;
    if !holds(&["diff", "--cached", "--quiet"])? {
        capture(git(worktree).args(["commit", "--no-verify", "--file=-"]), "commit the work", subject.as_bytes())?;
    }
    if holds(&["diff", "--quiet", &format!("{target}...{branch}")])? {
        return if *automatic {
            Ok(Some(Setback::Empty))
        } else {
            Err(error!(Refused, "{branch} has no change to make a pull request of"))
        };
    }
    Ok((!holds(&["hook", "run", "--ignore-missing", "pre-commit"])?).then_some(Setback::Gate))
}

/// Says whether that went cleanly. A conflict stays in the worktree, to be resolved there.
fn merge(worktree: &Path, target: &str) -> Result<bool> {
    let merged = capture(
        git(worktree).args(["merge", "--no-edit", "--no-verify", "--ff", &format!("refs/heads/{target}")]),
        "merge",
        b"",
    );
    match merged {
        Err(_) if Checkout::at(worktree)?.merge_head().is_some() => conclude_merge(worktree),
        merged => merged.map(|_| true),
    }
}

/// Commits a merge whose conflicts are resolved and staged. Says whether no merge is left open.
fn conclude_merge(worktree: &Path) -> Result<bool> {
    if Checkout::at(worktree)?.merge_head().is_none() {
        return Ok(true);
    }
    let names =
        |filter: &[&str]| capture(git(worktree).args(["diff", "--name-only"]).args(filter), "look for conflicts", b"");
    let open = names(&["--diff-filter=U"])? + "\n" + &names(&["-G^(<{7}|>{7}) ", "HEAD"])?;
    let open = BTreeSet::from_iter(open.lines().filter(|name| !name.is_empty()));
    for name in &open {
        println!("Conflict in {name}");
    }
    if open.is_empty() {
        capture(git(worktree).args(["commit", "--no-edit", "--no-verify"]), "commit the merge", b"")?;
    }
    Ok(open.is_empty())
}

/// Without the user's own config, as balls runs it: signing, for one, cannot work in the sandbox.
fn git(worktree: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(worktree).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    git
}
