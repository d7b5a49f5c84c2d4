//! The part of a close that runs the repository's code, and so runs in the sandbox. It reports on standard output.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Command;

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
    for _ in 0..=MOST_MERGES {
        match deliver_to(&repo, worktree, branch, target, &subject, note.as_deref(), &marker(task.as_str())) {
            Ok(delivered) if delivered.commit.is_none() && delivery.automatic => return Ok(Some(Setback::Empty)),
            Ok(delivered) => {
                println!(
                    "{}",
                    delivered.commit.map_or("There was nothing to deliver".into(), |commit| format!(
                        "Delivered to {target} as {commit:.10}"
                    ))
                );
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
