//! What an agent's jobs may write, and what they may not see.

use std::path::{Path, PathBuf};

use super::protocol::OwnTmp;
use crate::config::{Config, Paths};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result};
use crate::model::facts::{Confines, GitFolders};
use crate::systemd::sandbox::Sandbox;

/// The usual places of secrets, below the home directory.
const SECRETS: &[&str] = &[
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    ".password-store",
    ".vault-token",
    ".gem/credentials",
    ".cache/huggingface/token",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".terraform.d/credentials.tfrc.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".mozilla",
    ".thunderbird",
    ".bash_history",
    ".zsh_history",
];
const CONFIG_SECRETS: &[&str] = &[
    "gh",
    "glab-cli",
    "hub",
    "gcloud",
    "op",
    "rclone",
    "sops",
    "git/credentials",
    "brazen",
    "chromium",
    "google-chrome",
];
const DATA_SECRETS: &[&str] = &["keyrings", "kwalletd", "brazen", "fish/fish_history"];
/// Whoever can connect to one of these can act outside the sandbox, or forge the journal.
const SOCKETS: &[&str] = &[
    "/run/dbus",
    "/run/systemd/journal",
    "/run/systemd/private",
    "/run/docker.sock",
    "/run/podman",
    "/run/containerd",
    "/run/libvirt",
];

/// A build tool, the variable that moves its cache, and where that is otherwise. `%` is the XDG cache folder.
const CACHES: &[(&str, &str, &str)] = &[
    ("cargo", "CARGO_TARGET_DIR", ""),
    ("npm", "npm_config_cache", ".npm"),
    ("npm", "", "%node-gyp"),
    ("yarn", "YARN_CACHE_FOLDER", "%yarn"),
    ("pnpm", "", "%pnpm"),
    ("pnpm", "", ".local/share/pnpm/store"),
    ("bun", "", ".bun/install/cache"),
    ("deno", "DENO_DIR", "%deno"),
    ("uv", "UV_CACHE_DIR", "%uv"),
    ("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("python3", "PIP_CACHE_DIR", "%pip"),
    ("poetry", "POETRY_CACHE_DIR", "%pypoetry"),
    ("pre-commit", "PRE_COMMIT_HOME", "%pre-commit"),
    ("go", "GOCACHE", "%go-build"),
    ("go", "GOMODCACHE", "go/pkg"),
    ("mvn", "", ".m2/repository"),
    ("java", "", ".gradle/caches"),
    ("ccache", "CCACHE_DIR", "%ccache"),
    ("sccache", "SCCACHE_DIR", "%sccache"),
    ("zig", "", "%zig"),
    ("composer", "", "%composer"),
];

/// The files and folders that hold keys.
pub fn secrets(paths: &Paths, config: &Config) -> Vec<PathBuf> {
    let places = [(&paths.home, SECRETS), (&paths.config_home, CONFIG_SECRETS), (&paths.data_home, DATA_SECRETS)];
    let usual = places.into_iter().flat_map(|(base, names)| names.iter().map(|name| base.join(name)));
    usual
        .chain([paths.keys(), paths.state()])
        .chain(config.sandbox.hide.iter().map(|path| paths.expand(path)))
        .collect()
}

/// Where those of [`secrets`] that exist really are, for checks that are made outside the sandbox.
pub fn real_secrets(paths: &Paths, config: &Config) -> Vec<PathBuf> {
    secrets(paths, config).into_iter().filter_map(|path| path.canonicalize().ok()).collect()
}

/// Works out the sandbox for `confines`. `allowed` are the paths that the operator opened for the project, and `tmp` is
/// the folder that stands for `/tmp`.
pub fn around(
    paths: &Paths,
    config: &Config,
    confines: &Confines,
    allowed: Vec<PathBuf>,
    tmp: PathBuf,
    environment: &Environment,
) -> Result<(Sandbox, OwnTmp)> {
    std::fs::create_dir_all(&tmp).doing(format_args!("make {}", tmp.display()))?;
    let mut sandbox = Sandbox { writable: allowed, network: config.sandbox.network.0, ..Sandbox::default() };
    // systemd follows links, so no path counts that an agent has replaced with one, or could.
    sandbox.writable.push(confines.directory.clone());
    sandbox.writable.retain(|path| path.canonicalize().is_ok_and(|real| real == *path));
    let roots = sandbox.writable.clone();
    let further = config.sandbox.write.iter().map(|path| paths.expand(path)).chain(caches(paths, environment));
    sandbox
        .writable
        .extend(further.filter(|path| !roots.iter().any(|root| path.starts_with(root))).chain([tmp.clone()]));
    // yog's own files are read-only anyway, unless a writable folder holds them.
    let own = [
        paths.data(),
        paths.cache(),
        paths.config_home.join("yog"),
        paths.config_home.join("systemd"),
        Paths::binary()?,
    ];
    sandbox.read_only.extend(own.into_iter().filter(|own| sandbox.writable.iter().any(|open| own.starts_with(open))));
    for folder in &sandbox.read_only {
        // A folder that is missing cannot be made read-only, and the job could make it.
        let _ = std::fs::create_dir_all(folder);
    }
    if let Some(git) = &confines.git {
        open_git(&mut sandbox, git);
    }
    sandbox.hidden = secrets(paths, config);
    sandbox.hidden.extend(SOCKETS.iter().map(PathBuf::from).chain([paths.runtime.clone()]));

    let kept = kept_in_tmp(paths, &sandbox, confines, environment)?;
    let pinned = pinned_folders(&sandbox);
    let stash_of = confines.git.clone().filter(|git| git.own != git.common);
    Ok((sandbox, OwnTmp { folder: tmp, kept, pinned, stash_of }))
}

/// The folders under the real `/tmp` and `/dev/shm` that a job needs. See [`OwnTmp::kept`].
fn kept_in_tmp(
    paths: &Paths,
    sandbox: &Sandbox,
    confines: &Confines,
    environment: &Environment,
) -> Result<Vec<PathBuf>> {
    let needed = [&paths.data(), Paths::binary()?.parent().unwrap_or(Path::new("/")), &paths.home].map(Path::to_owned);
    let git = confines.git.iter().flat_map(|git| [git.top.clone(), git.common.clone(), confines.project.clone()]);
    let on_path = environment.0.get("PATH").into_iter().flat_map(std::env::split_paths);
    let mut kept: Vec<PathBuf> = sandbox.writable.iter().cloned().chain(needed).chain(git).chain(on_path).collect();
    kept.retain(|path| (path.starts_with("/tmp") || path.starts_with("/dev/shm")) && path.is_dir());
    kept.sort();
    kept.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(kept)
}

/// The writable folders that hold something read-only or hidden. See [`OwnTmp::pinned`].
fn pinned_folders(sandbox: &Sandbox) -> Vec<PathBuf> {
    let closed = sandbox.read_only.iter().chain(&sandbox.hidden);
    let is_open = |folder: &&Path| sandbox.writable.iter().any(|open| folder.starts_with(open) && folder != open);
    let holders = closed.filter(|path| path.exists()).flat_map(|path| path.ancestors().skip(1).filter(is_open));
    let is_hidden = |folder: &&Path| sandbox.hidden.iter().any(|hidden| folder.starts_with(hidden));
    let pinned = std::collections::BTreeSet::from_iter(holders.filter(|folder| !is_hidden(folder)).map(Path::to_owned));
    pinned.into_iter().collect()
}

/// The caches of the build tools that are installed. Each is created, because a folder has to exist to be made
/// writable.
fn caches(paths: &Paths, environment: &Environment) -> Vec<PathBuf> {
    let set = |variable: &str| environment.0.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let search_path: Vec<PathBuf> = environment.0.get("PATH").into_iter().flat_map(std::env::split_paths).collect();
    let installed = |program: &str| search_path.iter().any(|folder| folder.join(program).exists());
    let cache_home = set("XDG_CACHE_HOME").unwrap_or_else(|| paths.home.join(".cache"));
    let usual =
        |place: &str| place.strip_prefix('%').map_or_else(|| paths.home.join(place), |name| cache_home.join(name));
    let known = CACHES.iter().filter(|(program, ..)| installed(program));
    let mut folders: Vec<PathBuf> =
        known.filter_map(|(_, variable, place)| set(variable).or((!place.is_empty()).then(|| usual(place)))).collect();
    // Only cargo's caches are opened, because its home also holds programs and settings that run outside the sandbox.
    let cargo = set("CARGO_HOME").unwrap_or_else(|| paths.home.join(".cargo"));
    if installed("cargo") {
        folders.extend(["registry", "git"].map(|name| cargo.join(name)));
    }
    folders.retain(|folder| std::fs::create_dir_all(folder).is_ok());
    folders.extend([".package-cache", ".package-cache-mutate"].map(|lock| cargo.join(lock)));
    folders
}

/// Lets the agent commit, and keeps from it whatever git would run or follow outside the sandbox.
fn open_git(sandbox: &mut Sandbox, GitFolders { top, own, common, branch }: &GitFolders) {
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
    for file in [&reference, &common.join("logs/refs/heads").join(branch)] {
        let folder = file.parent().unwrap_or(common);
        let _ = std::fs::create_dir_all(folder);
        sandbox.writable.push(folder.to_owned());
    }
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
            std::io::Write::write_all(&mut file, format!("{id}\n").as_bytes())?;
            Ok(file.persist_noclobber(common.join(name))?)
        });
    }
}

/// Removes a `commondir` file that a job has planted, which would make git take another folder's hooks. The sandbox
/// cannot prevent it, since a file that does not exist cannot be made read-only.
pub fn remove_planted_files(confines: &Confines) {
    if let Some(git) = &confines.git {
        let _ = std::fs::remove_file(git.common.join("commondir"));
    }
}
