//! The files and folders that agents cannot read.

use std::path::{Path, PathBuf};

use crate::config::{Paths, SandboxSettings};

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
    ".librewolf",
    ".zen",
    "snap/firefox",
    "snap/chromium",
    ".var/app/org.mozilla.firefox",
    ".var/app/org.chromium.Chromium",
    ".var/app/com.google.Chrome",
    ".var/app/com.brave.Browser",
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
    "BraveSoftware",
    "microsoft-edge",
    "vivaldi",
    "opera",
    "mozilla",
];
const DATA_SECRETS: &[&str] = &["keyrings", "kwalletd", "brazen", "fish/fish_history"];

/// How many entries of a secret folder are looked at for links. A browser's profile has very many, and no such links.
const MOST_ENTRIES: usize = 128;

/// Returns the paths that hold keys: each as it is named, and wherever a link leads from it or from a file in it.
pub fn all(paths: &Paths, settings: &SandboxSettings) -> Vec<PathBuf> {
    let places = [(&paths.home, SECRETS), (&paths.config_home, CONFIG_SECRETS), (&paths.data_home, DATA_SECRETS)];
    let usual = places.into_iter().flat_map(|(base, names)| names.iter().map(|name| base.join(name)));
    let mut named = Vec::from_iter(usual.chain([paths.keys()]).chain(settings.hide.iter().cloned()));
    let home = paths.home.canonicalize().unwrap_or_else(|_| paths.home.clone());
    // Most of these paths do not exist, and this runs several times for each command.
    let present = |paths: &[PathBuf]| Vec::from_iter(paths.iter().filter(|path| path.exists()).cloned());
    let mut linked = Vec::from_iter(present(&named).iter().flat_map(|folder| links_in(folder)));
    linked.retain(|target| may_be_secret(target, &home));
    named.extend([paths.state(), paths.logins()]);
    // A history file is often a link to /dev/null, which must stay as it is.
    named.retain(|path| path.metadata().map_or(true, |own| own.is_dir() || own.is_file()));
    let real = Vec::from_iter(present(&named).iter().filter_map(|path| path.canonicalize().ok()));
    let mut all = [named, real, linked].concat();
    all.sort();
    all.dedup_by(|inner, outer| inner.starts_with(outer));
    all
}

/// Returns where the links in a folder lead, and those in its own folders.
fn links_in(folder: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
    let is =
        |entry: &std::fs::DirEntry, test: fn(&std::fs::FileType) -> bool| entry.file_type().is_ok_and(|own| test(&own));
    let own = Vec::from_iter(entries(folder));
    let folders = own.iter().filter(|entry| is(entry, std::fs::FileType::is_dir));
    let deeper = Vec::from_iter(folders.flat_map(|entry| entries(&entry.path())).take(MOST_ENTRIES));
    let links = own.iter().chain(&deeper).filter(|entry| is(entry, std::fs::FileType::is_symlink));
    links.filter_map(|link| link.path().canonicalize().ok()).collect()
}

/// Whether a link's target is to be hidden too. The system's programs and a folder that holds the whole home are not.
fn may_be_secret(target: &Path, home: &Path) -> bool {
    let is_systems = ["/usr", "/etc", "/nix", "/proc", "/sys"].iter().any(|folder| target.starts_with(folder));
    let is_own_folder = target.is_dir() && target.starts_with(home) && target != home;
    is_own_folder || (target.is_file() && !is_systems)
}
