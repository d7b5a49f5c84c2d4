//! Whether removing a path in the agent's own directory would lose something that no checkpoint has.

use std::path::Path;

use globset::Glob;

use crate::model::checkpoint::Unsaved;
use crate::model::conventions::is_build_output;
use crate::model::policy::shell::{WILDCARDS, Walk};

/// Says what would be gone for good with the paths that `words` name, if anything.
pub(super) fn loss(walk: &Walk<'_>, words: &[&str]) -> Option<String> {
    let (path, why) = words.iter().find_map(|word| unsaved_in(walk, word))?;
    Some(format!("no checkpoint has {path} ({})", why.in_words()))
}

fn unsaved_in(walk: &Walk<'_>, word: &str) -> Option<(String, Unsaved)> {
    let whole = walk.site.resolve(word);
    let pattern = whole.strip_prefix(&walk.site.root).ok()?;
    let is_repository = |path: &Path| walk.disk.is_folder(&walk.site.root.join(path).join(".git"));
    let history = |path: &Path| Some((path.join(".git").display().to_string(), Unsaved::History));
    if !word.contains(WILDCARDS) {
        if is_repository(pattern) {
            return history(pattern);
        }
        if !walk.disk.is_folder(&whole) && walk.disk.file_bytes(&whole) <= walk.site.cap.file_bytes {
            return None;
        }
    }
    // People clone into `tmp`, and build tools fetch their own repositories into the others.
    let is_built = |path: &Path| is_build_output(path.strip_prefix("tmp").unwrap_or(path));
    if is_built(pattern) && !pattern.ends_with(".git") {
        return None;
    }
    // Whoever names an ignored folder means it. A bare `*` also takes what its author has not thought of.
    let takes_everything = pattern == Path::new("*");
    let is_sweep = matches!(word, "*" | "./*");
    let mut taken = walk.disk.unsaved().iter().filter(|(path, _)| reaches(pattern, path));
    taken.find_map(|(path, why)| match why {
        Unsaved::Ignored if is_repository(path) && !is_built(path) => history(path),
        _ if takes_everything => Some((path.display().to_string(), *why)),
        Unsaved::Ignored if !is_sweep || is_built(path) => None,
        _ if path.parent().is_some_and(is_built) => None,
        _ => Some((path.display().to_string(), *why)),
    })
}

/// Whether the shell's pattern names `path`, or a folder that holds it.
fn reaches(pattern: &Path, path: &Path) -> bool {
    let fits = |(pattern, name): (&std::ffi::OsStr, &std::ffi::OsStr)| {
        let (pattern, name) = (pattern.to_string_lossy(), name.to_string_lossy());
        if !pattern.contains(WILDCARDS) {
            return pattern == name;
        }
        // A leading wildcard matches no dot.
        let skips_it = name.starts_with('.') && pattern.starts_with(['*', '?', '[']);
        !skips_it && (pattern == "*" || Glob::new(&pattern).is_ok_and(|glob| glob.compile_matcher().is_match(&*name)))
    };
    pattern.iter().count() <= path.iter().count() && pattern.iter().zip(path).all(fits)
}
