//! Running a repository's hooks in a worktree, as `git commit` would in the user's own checkout.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::command::{Passed, run_check};
use super::{fill, listed_paths, users_git};
use crate::model::delivery::{Delivery, Refusal, RefusalKind};
use crate::model::error::{Doing, Result};
use crate::model::text::one_line;
use crate::substrate::capture;
use crate::substrate::git::{Checkout, tree_has};

/// With these set to 0, a hook manager passes every commit and runs nothing.
const OFF_SWITCHES: [&str; 2] = ["HUSKY", "LEFTHOOK"];
/// What hook managers print when their program is missing. They then exit with 0.
const NOT_FOUND: [&str; 3] = ["Can't find lefthook in PATH", "Can't find Husky", "Skipping pre-commit hook"];

pub(super) fn run_message_hooks(delivery: &Delivery, worktree: &Checkout, message: &mut String) -> Passed {
    let what = "give the hooks the message";
    let file = worktree.repo.git_dir().join("COMMIT_EDITMSG");
    std::fs::write(&file, &message).doing(what)?;
    let path = &*file.to_string_lossy();
    for (hook, args) in [("prepare-commit-msg", &[path, "message"][..]), ("commit-msg", &[path])] {
        if let Err(refusal) = run_hook(delivery, worktree, hook, args)? {
            let remedy = match &delivery.task {
                Some(task) => format!("`yog task update {task} --title TEXT` changes the subject"),
                None => "`yog merge --title TEXT` sets the subject".into(),
            };
            return Ok(Err(Refusal { kind: RefusalKind::Setup, why: format!("{}; {remedy}", refusal.why), ..refusal }));
        }
    }
    *message = String::from_utf8_lossy(&std::fs::read(&file).doing(what)?).into_owned();
    Ok(Ok(()))
}

/// Runs a hook, and says whether the repository has it.
pub(super) fn run_hook(delivery: &Delivery, worktree: &Checkout, hook: &str, args: &[&str]) -> Passed<bool> {
    let top = &worktree.top;
    let name = format!("the repository's {hook} hook");
    let cannot_run = |cause: String| Ok(Err(RefusalKind::Setup.because(format!("{name} cannot run: {cause}"))));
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
    // While the checks run, HEAD is the target's commit.
    if !has_script(top) && script.as_ref().is_some_and(|script| worktree.head_has(script)) {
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
        Ok(printed) => match printed.lines().find(|line| NOT_FOUND.iter().any(|words| line.contains(words))) {
            Some(line) => {
                cannot_run(format!("it said \"{}\". The project's `setup` can install that", one_line(line, 200)))
            }
            None => Ok(Ok(true)),
        },
        Err(refusal) => Ok(Err(refusal)),
    }
}

/// The files in the project's hooks folder, whether git tracks them or not.
fn of_project(project: &Path) -> Result<Vec<PathBuf>> {
    let Some(folder) = Checkout::at(project)?.hook_scripts().filter(|folder| *folder != Path::new("")) else {
        return Ok(Vec::new());
    };
    let mut list = users_git(project);
    list.args(["--literal-pathspecs", "ls-files", "--cached", "--others", "-z", "--"]).arg(folder);
    let files = listed_paths(&mut list, "list the project's hooks")?;
    Ok(files.into_iter().filter(|file| project.join(file).exists()).collect())
}

/// Copies in the project's hooks that neither the work nor its `base` has in git, as is so with husky's.
///
/// That is done for every gate, so that an agent cannot change them unseen.
pub(super) fn copy_in(project: &Path, worktree: &Checkout, base: &str) -> Result<()> {
    let base = worktree.tree_in(base)?;
    let is_tracked = |file: &Path| worktree.head_has(file) || tree_has(&base, file);
    for file in of_project(project)?.into_iter().filter(|file| !is_tracked(file)) {
        fill::copy_over(project, &file, &worktree.top)?;
    }
    Ok(())
}

/// Removes the copies that [`copy_in`] made, where git would otherwise deliver them.
pub(super) fn remove_copies(project: &Path, top: &Path) -> Result<()> {
    let mut copies = of_project(project)?;
    copies.retain(|file| {
        std::fs::read(top.join(file)).is_ok_and(|own| std::fs::read(project.join(file)).ok() == Some(own))
    });
    if !copies.is_empty() {
        let mut clean = users_git(top);
        clean.args(["--literal-pathspecs", "clean", "--force", "--quiet", "--"]).args(copies);
        capture(&mut clean, "remove the copies of the hooks", b"")?;
    }
    Ok(())
}
