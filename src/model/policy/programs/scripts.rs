//! The files whose content decides what a command does.

use std::path::PathBuf;

use super::{NETWORKERS, READERS, WRITERS, git, listed};
use crate::model::policy::shell::{UNKNOWN, Walk};

/// Programs, and the files in their directory that they run or obey.
const OBEYED: [(&str, &str); 12] = [
    ("make", "GNUmakefile makefile Makefile"),
    ("just", "justfile Justfile .justfile"),
    ("npm npx pnpm yarn bun", "package.json .npmrc .yarnrc.yml .pnpmfile.cjs"),
    ("cargo", "Cargo.toml build.rs .cargo/config.toml"),
    (
        "docker docker-compose podman podman-compose",
        "compose.yaml compose.yml compose.override.yaml compose.override.yml docker-compose.yaml docker-compose.yml \
         docker-compose.override.yaml docker-compose.override.yml Dockerfile Containerfile .env",
    ),
    ("uv poetry hatch flit pip pip3 tox pytest", "pyproject.toml setup.py tox.ini conftest.py"),
    ("gradle gradlew", "build.gradle build.gradle.kts settings.gradle settings.gradle.kts"),
    ("mvn", "pom.xml"),
    ("rake bundle gem", "Rakefile Gemfile"),
    ("terraform tofu", "main.tf"),
    ("vercel", "vercel.json package.json"),
    ("pre-commit", ".pre-commit-config.yaml"),
];

/// Lists the names of the files that a program obeys in its directory.
pub fn obeyed_by(program: &str) -> impl Iterator<Item = &'static str> {
    OBEYED.iter().filter(move |(programs, _)| listed(programs, program)).flat_map(|(_, names)| names.split_whitespace())
}

/// Lists the files that a command may run, whether they exist or not. A path that ends in `.git` stands for the hooks
/// and the config of the repository around it.
pub(super) fn run_by(walk: &Walk<'_>, path: &str, program: &str, args: &[String], operands: &[&str]) -> Vec<PathBuf> {
    let obeyed = Vec::from_iter(obeyed_by(program));
    let obeyed_in = |folder: &str| Vec::from_iter(obeyed.iter().map(|name| format!("{folder}/{name}")));
    let mut words = Vec::from_iter(obeyed.iter().map(|name| (*name).to_owned()));
    // Any folder that it is given may be where it looks, as with `make -C infra` and `docker build infra`.
    for folder in operands {
        words.extend(obeyed_in(folder));
    }
    // Any file that a program is given may be its script, unless the program is known to only copy or change files.
    if !only_handles_files(program) {
        words.extend(operands.iter().take(16).map(|operand| (*operand).to_owned()));
        for pair in args.windows(2).filter(|pair| pair[0] == "-C") {
            words.extend(obeyed_in(&pair[1]));
        }
    }
    if let [flag, module, ..] = args
        && flag == "-m"
        && program.starts_with("python")
    {
        words.extend([".py", "/__main__.py", "/__init__.py"].map(|end| module.replace('.', "/") + end));
    }
    // `uv run deploy.py` names a script without a folder.
    if path.contains(['/', '.']) {
        words.push(path.to_owned());
    }
    words.retain(|word| !word.contains(UNKNOWN) && word.len() <= 200);
    let mut files = Vec::from_iter(words.iter().take(64).map(|word| walk.site.resolve(word)));
    match program {
        "git" => files.push(git::directory(walk, args, operands).join(".git")),
        "gh" | "glab" => files.push(walk.site.cwd.join(".git")),
        _ => {}
    }
    files
}

fn only_handles_files(program: &str) -> bool {
    program == "git" || [READERS, WRITERS, NETWORKERS].iter().any(|list| listed(list, program))
}
