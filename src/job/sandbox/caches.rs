//! The caches that build tools must be able to write.

use std::path::PathBuf;

use crate::config::Paths;
use crate::model::environment::Environment;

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

/// The caches of the build tools that are installed. Each is created, because a folder has to exist to be made
/// writable.
pub fn of_installed_tools(paths: &Paths, environment: &Environment) -> Vec<PathBuf> {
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
