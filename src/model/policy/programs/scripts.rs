//! The files whose content decides what a command does.

use std::path::PathBuf;

use super::wrappers::{SHELLS, interpreter_options};
use super::{git, listed};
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
    let mut words = Vec::from_iter(obeyed_by(program));
    if !words.is_empty() {
        let named = args.windows(2).filter(|pair| listed("-f --file --makefile --justfile", &pair[0]));
        words.extend(named.map(|pair| pair[1].as_str()));
    }
    if path.contains('/') {
        words.push(path);
    }
    if listed(SHELLS, program) || listed("source .", program) || interpreter_options(program).is_some() {
        words.extend(operands.first());
    }
    let mut files =
        Vec::from_iter(words.iter().filter(|word| !word.contains(UNKNOWN)).map(|word| walk.site.resolve(word)));
    match program {
        "git" => files.push(git::directory(walk, args, operands).join(".git")),
        "gh" | "glab" => files.push(walk.site.cwd.join(".git")),
        _ => {}
    }
    files
}
