//! The parts of a repository that a job may write.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::config::process::random;
use crate::model::facts::{Confines, GitFolders};
use crate::substrate::git::{Checkout, remove_folder};
use crate::systemd::sandbox::Sandbox;

/// Lets the agent commit, and keeps from it whatever git would run or follow outside the sandbox.
pub(super) fn open_with_mounts(sandbox: &mut Sandbox, git: &GitFolders) {
    let GitFolders { top, own, common, branch } = git;
    sandbox.writable.push(own.clone());
    // These say which repository the work tree belongs to.
    sandbox.read_only.extend(["commondir", "gitdir", "config.worktree"].map(|name| own.join(name)));
    if top.join(".git").is_file() {
        sandbox.read_only.push(top.join(".git"));
    }
    if own == common {
        let _ = std::fs::create_dir_all(own.join("hooks"));
        let submodules =
            std::fs::read_dir(own.join("modules")).into_iter().flatten().flatten().map(|module| module.path());
        sandbox
            .read_only
            .extend(submodules.chain([own.clone()]).flat_map(|git| [git.join("hooks"), git.join("config")]));
        sandbox.read_only.push(own.join("worktrees"));
        return;
    }
    // A linked worktree may move its own branch only, or its work could skip review.
    // The shared folder itself has to take `packed-refs.lock`, so all that is in it is closed instead.
    let _ = std::fs::File::create_new(common.join("packed-refs"));
    let _ = std::fs::create_dir_all(common.join("hooks"));
    let shared = std::fs::read_dir(common).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_open = |path: &PathBuf| {
        ["objects", "lfs", "rr-cache"].iter().any(|name| path.ends_with(name))
            || path.extension().is_some_and(|end| end == "lock")
    };
    sandbox.read_only.extend(shared.filter(|path| !is_open(path)));
    sandbox.writable.extend([common.clone(), common.join("refs/remotes"), common.join("logs/refs/remotes")]);
    let Some(branch) = branch else { return };
    let reference = common.join("refs/heads").join(branch);
    sandbox.writable.extend(folders_of_branch(common, branch));
    unpack_main_branches(common, &reference);
    // git replaces a ref through a lock file beside it, so its neighbours have to be closed one by one.
    let neighbours =
        reference.parent().into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    sandbox.read_only.extend(
        neighbours.filter(|path| *path != reference && path.extension().is_none_or(|end| end != "lock")).take(200),
    );
}

/// Gives the main branches loose ref files. A packed branch has no file to make read-only, and a new file would take
/// its place.
fn unpack_main_branches(common: &Path, beside: &Path) {
    let head = std::fs::read_to_string(common.join("HEAD")).unwrap_or_default();
    let mut wanted = vec![head.trim().trim_start_matches("ref: "), "refs/heads/main", "refs/heads/master"];
    wanted.retain(|name| common.join(name).parent() == beside.parent() && !common.join(name).exists());
    let packed = if wanted.is_empty() {
        String::new()
    } else {
        std::fs::read_to_string(common.join("packed-refs")).unwrap_or_default()
    };
    for (id, name) in packed.lines().filter_map(|line| line.split_once(' ')).filter(|(_, name)| wanted.contains(name)) {
        let _ = tempfile::NamedTempFile::new_in(common).and_then(|mut file| {
            file.write_all(format!("{id}\n").as_bytes())?;
            Ok(file.persist_noclobber(common.join(name))?)
        });
    }
}

/// Makes and returns the folders that hold a branch's ref and its log.
fn folders_of_branch(common: &Path, branch: &str) -> [PathBuf; 2] {
    ["refs/heads", "logs/refs/heads"].map(|heads| {
        let folder = common.join(heads).join(branch).parent().unwrap_or(common).to_owned();
        let _ = std::fs::create_dir_all(&folder);
        folder
    })
}

/// Does for Landlock what [`open_with_mounts`] does. It can open a folder only with all that is in it.
///
/// Returns the shared git folder if git is to get [help](crate::job::host::confine) with its lock files there.
pub(super) fn open_with_landlock(sandbox: &mut Sandbox, git: &GitFolders) -> Option<PathBuf> {
    let GitFolders { top, own, common, branch } = git;
    for name in Checkout::at(top).map(|checkout| checkout.folders_made_on_first_use()).unwrap_or_default() {
        let _ = std::fs::create_dir(common.join(name));
    }
    sandbox.read_only.push(common.clone());
    sandbox.writable.extend(["objects", "lfs", "rr-cache"].map(|name| common.join(name)));
    if own == common {
        return None;
    }
    for remotes in ["refs/remotes", "logs/refs/remotes"].map(|name| common.join(name)) {
        let _ = std::fs::create_dir_all(&remotes);
        sandbox.writable.push(remotes);
    }
    sandbox.writable.push(own.clone());
    // A branch with no folder of its own lies beside the main one, which must stay closed.
    sandbox
        .writable
        .extend(branch.iter().filter(|name| name.contains('/')).flat_map(|name| folders_of_branch(common, name)));
    Some(common.clone())
}

/// Puts right the files by which a job could make git take another folder's config and hooks. Says whether it had to.
///
/// A mount cannot close such a file before it exists, and Landlock cannot close one in a folder that is open.
pub fn restore_links(confines: &Confines) -> bool {
    let Some(GitFolders { top, own, common, .. }) = &confines.git else { return false };
    let mut had_to = std::fs::remove_file(common.join("commondir")).is_ok();
    if own == common || !own.is_dir() || !top.is_dir() {
        return had_to;
    }
    let link = top.join(".git");
    for (file, prefix, target) in
        [(&link, "gitdir: ", own), (&own.join("commondir"), "", common), (&own.join("gitdir"), "", &link)]
    {
        let text = read_plain(file).unwrap_or_default();
        let leads_to =
            text.trim_end().strip_prefix(prefix).and_then(|path| file.with_file_name(path).canonicalize().ok());
        if leads_to.as_ref() != Some(target) {
            replace(file, own, &format!("{prefix}{}\n", target.display()));
            had_to = true;
        }
    }
    had_to | restore_worktree_config(own, common)
}

/// Takes out of a worktree's own config whatever git did not copy there from the main checkout's.
fn restore_worktree_config(own: &Path, common: &Path) -> bool {
    let file = own.join("config.worktree");
    if file.symlink_metadata().is_err() {
        return false;
    }
    let (text, original) = (read_plain(&file), read_plain(&common.join("config.worktree")).unwrap_or_default());
    // The operator may have made the worktree a sparse checkout.
    let is_sound = |line: &&str| {
        let key = line.split('=').next().unwrap_or_default().trim();
        ["[core]", "[index]", "sparse", "sparseCheckout", "sparseCheckoutCone"].contains(&key)
            || original.lines().any(|own| own == *line)
    };
    if text.as_ref().is_some_and(|text| text.lines().all(|line| is_sound(&line))) {
        return false;
    }
    replace(
        &file,
        own,
        &String::from_iter(text.unwrap_or_default().lines().filter(is_sound).flat_map(|line| [line, "\n"])),
    );
    true
}

/// Reads a small regular file, and nothing that a job may have put in its place.
fn read_plain(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(|own| own.is_file() && own.len() < 1 << 20)?;
    std::fs::read_to_string(file).ok()
}

/// Writes a file anew. What was there moves into the folder `aside`, since it may be a repository with commits.
fn replace(file: &Path, aside: &Path, text: &str) {
    if std::fs::rename(file, aside.join(format!("replaced-{:x}", random()))).is_err() {
        let _ = std::fs::remove_file(file);
        remove_folder(file);
    }
    let _ = std::fs::File::create_new(file).and_then(|mut new| new.write_all(text.as_bytes()));
}
