//! The layers of `docs/architecture.md`: which folder of `src/` may use which.

use std::path::{Path, PathBuf};

use regex::Regex;

const BELOW_VERBS: &str = "model config substrate systemd store provider job";
const FACE: &str = "model bus";

/// Each folder, with the lists of those that it may use.
const LAYERS: [(&str, &[&str]); 17] = [
    ("model", &[]),
    ("config", &["model"]),
    ("substrate", &["model config"]),
    ("systemd", &["model config"]),
    ("store", &["model config systemd"]),
    ("provider", &["model config substrate systemd store"]),
    ("job", &["model config substrate systemd store provider"]),
    ("verbs", &[BELOW_VERBS]),
    ("tools", &[BELOW_VERBS, "verbs"]),
    ("driver", &[BELOW_VERBS, "verbs tools"]),
    ("server", &[BELOW_VERBS, "verbs"]),
    ("bus", &["model config verbs server"]),
    ("cli", &[FACE]),
    ("tui", &[FACE]),
    ("mcp", &[FACE]),
    ("desktop", &[FACE]),
    ("entry", &[BELOW_VERBS, "verbs tools driver server bus cli tui mcp desktop"]),
];

/// Crates that only some folders may name.
const KEEPERS: [(&str, &str); 6] = [
    ("balls", "substrate"),
    ("gix", "substrate"),
    ("litany", "substrate driver entry"),
    ("brazen", "substrate provider"),
    ("rusqlite", "store"),
    ("zbus", "systemd bus desktop mcp entry"),
];

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn each_layer_uses_only_those_that_it_may() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let ours = Regex::new(r"(?-u:\b)crate::(?:([a-z_]+)|\{([^}]*)\})").unwrap();
    let patterns = KEEPERS.map(|(name, _)| {
        // yog has modules of the same names, which a file may import.
        let ours = format!(r"use crate::substrate::(\{{[^;]*)?{name}(::\{{self|[,}};])");
        [format!(r"[^0-9A-Za-z_:]{name}::"), ours].map(|pattern| Regex::new(&pattern).unwrap())
    });
    let mut breaches = Vec::new();
    for file in files(&source).into_iter().filter(|file| file.parent() != Some(&source)) {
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
        wrong.extend(outside_tests.contains(&"super::".repeat(depth)).then(|| "the crate's root".into()));
        for ((name, keepers), [named, ours]) in KEEPERS.iter().zip(&patterns) {
            let is_breach = !has(keepers, own) && named.is_match(&text) && !ours.is_match(&text);
            wrong.extend(is_breach.then(|| format!("{name}, which is for {keepers}")));
        }
        breaches.extend(wrong.into_iter().map(|used| format!("{} uses {used}", below.display())));
    }
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}
