//! The layers of `docs/architecture.md`: which folder of `src/` may use which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

const BASE: &str = "model config substrate systemd store";
const BELOW_VERBS: &str = "conversation provider context registry job work lifecycle";
const FACE: &str = "model bus";

/// Each folder, with the lists of those that it may use.
const LAYERS: [(&str, &[&str]); 24] = [
    ("model", &[]),
    ("config", &["model"]),
    ("substrate", &["model config"]),
    ("systemd", &["model config"]),
    ("store", &["model config systemd"]),
    ("conversation", &[BASE]),
    ("provider", &[BASE, "conversation"]),
    ("context", &[BASE, "conversation provider"]),
    ("registry", &[BASE, "conversation context"]),
    ("job", &[BASE, "conversation provider context registry"]),
    ("work", &[BASE, "conversation context registry job"]),
    ("lifecycle", &[BASE, "conversation context registry job work"]),
    ("verbs", &[BASE, BELOW_VERBS]),
    ("tools", &[BASE, BELOW_VERBS, "verbs"]),
    ("driver", &[BASE, BELOW_VERBS, "verbs tools"]),
    ("server", &[BASE, BELOW_VERBS, "verbs"]),
    ("bus", &["model config context verbs server"]),
    ("styled", &["model"]),
    ("cli", &[FACE, "styled"]),
    ("tui", &[FACE, "styled"]),
    ("web", &[FACE, "styled"]),
    ("mcp", &[FACE]),
    ("desktop", &[FACE]),
    ("entry", &[BASE, BELOW_VERBS, "verbs tools driver server bus cli tui web mcp desktop"]),
];

/// Crates that only some folders may name.
const CRATES: [(&str, &str); 8] = [
    ("axum", "web"),
    ("rten", "substrate"),
    ("balls", "substrate"),
    ("gix", "substrate"),
    ("litany", "substrate driver entry"),
    ("brazen", "substrate provider"),
    ("rusqlite", "store"),
    ("zbus", "systemd bus desktop web mcp entry"),
];

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn each_layer_uses_only_those_that_it_may() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let ours = Regex::new(r"(?-u:\b)crate::(?:([a-z_]+)|\{([^}]*)\})").unwrap();
    let patterns = CRATES.map(|(name, _)| {
        // yog has modules of the same names, which a file may import.
        let ours = format!(r"use crate::substrate::(\{{[^;]*)?{name}(::\{{self|[,}};])");
        [format!(r"[^0-9A-Za-z_:]{name}::"), ours].map(|pattern| Regex::new(&pattern).unwrap())
    });
    let is_in_layer = |file: &PathBuf| file.parent() != Some(&source) && !file.starts_with(source.join("properties"));
    let mut breaches = Vec::new();
    for file in files(&source).into_iter().filter(is_in_layer) {
        let below = file.strip_prefix(&source).unwrap();
        let own = below.iter().next().unwrap().to_str().unwrap();
        let (_, allowed) =
            LAYERS.iter().find(|(layer, _)| *layer == own).unwrap_or_else(|| panic!("{own} is no layer"));
        let text = std::fs::read_to_string(&file).unwrap();
        let has = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);

        let used = ours.captures_iter(&text).flat_map(|found| found.extract::<1>().1[0].split(", ").map(str::to_owned));
        let mut wrong = Vec::from_iter(used.filter(|used| used != own && !allowed.iter().any(|list| has(list, used))));
        // As many `super`s as reach the top would get past the check above.
        let depth = (below.iter().count() - usize::from(file.ends_with("mod.rs"))).max(2);
        let outside_tests = text.split("#[cfg(test)]").next().unwrap();
        if outside_tests.contains(&"super::".repeat(depth)) {
            wrong.push("the crate's root".into());
        }
        for ((name, users), [named, ours]) in CRATES.iter().zip(&patterns) {
            if !has(users, own) && named.is_match(&text) && !ours.is_match(&text) {
                wrong.push(format!("{name}, which is for {users}"));
            }
        }
        breaches.extend(wrong.into_iter().map(|used| format!("{} uses {used}", below.display())));
    }
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}

#[test]
fn only_the_seam_and_the_driver_name_litanys_types() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    // This finds the crate and yog's module of that name, however either is imported. It does not find prose.
    let names_litany = Regex::new(r"(?-u:\b)litany::|::litany(?-u:\b)|use [^;]*[{ ]litany[,} ]").unwrap();
    let mut users = BTreeSet::new();
    for file in files(&source) {
        let text = std::fs::read_to_string(&file).unwrap();
        let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        if names_litany.is_match(&code) {
            users.insert(file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap().to_owned());
        }
    }
    // The property tests feed its parsers.
    users.remove("properties");
    assert_eq!(Vec::from_iter(users), ["conversation", "driver", "entry", "substrate"]);
}

/// Returns the paths that a file's `use` lines name, each from the crate's root.
fn imports(module: &[&str], text: &str) -> Vec<String> {
    let line = Regex::new(r"(?m)^use ((?:crate|super|self)(?:::[A-Za-z_]+)*)(?:::\{([^}]*)\})?").unwrap();
    let mut paths = Vec::new();
    for found in line.captures_iter(text) {
        let mut path = module.to_vec();
        for part in found[1].split("::") {
            match part {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name),
            }
        }
        let members = found.get(2).map_or("self", |members| members.as_str()).split(',');
        paths.extend(
            members
                .filter_map(|member| member.split_whitespace().next())
                .map(|member| format!("{}::{member}", path.join("::"))),
        );
    }
    paths
}

#[test]
fn no_two_files_between_the_store_and_the_tools_depend_on_each_other() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imported = BTreeMap::new();
    for file in ["registry", "work", "lifecycle", "verbs"].iter().flat_map(|layer| files(&source.join(layer))) {
        let name = file.strip_prefix(&source).unwrap().with_extension("");
        let module = Vec::from_iter(name.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod"));
        imported.insert(module.join("::"), imports(&module, &std::fs::read_to_string(&file).unwrap()));
    }
    // An import belongs to the file with the longest path that it begins with.
    let owner =
        |path: &String| imported.keys().rfind(|module| path.starts_with(&format!("{module}::")) || path == *module);
    let mut uses: BTreeMap<_, BTreeSet<_>> =
        imported.iter().map(|(module, paths)| (module, paths.iter().filter_map(owner).collect())).collect();
    assert!(uses[&"lifecycle::jobs".to_owned()].contains(&"lifecycle::drivers".to_owned()));

    // A file that uses none of those that are left, or that none of them uses, is in no cycle.
    loop {
        let left = uses.clone();
        uses.retain(|module, used| {
            used.iter().any(|other| left.contains_key(other)) && left.values().any(|others| others.contains(module))
        });
        if uses.len() == left.len() {
            break;
        }
    }
    assert!(uses.is_empty(), "these use each other: {:?}", uses.keys());
}
