//! What the name of a file in a project says about it.

use std::path::Path;

/// Whether the name of an ignored path suggests that a tool made it, and can make it again.
pub fn is_build_output(path: &Path) -> bool {
    const NAMES: [&str; 14] = [
        "_build",
        "bin",
        "build",
        "coverage",
        "deps",
        "dist",
        "htmlcov",
        "node_modules",
        "obj",
        "out",
        "target",
        "tmp",
        "venv",
        "zig-out",
    ];
    const ENDINGS: [&str; 12] =
        [".a", ".class", ".d", ".egg-info", ".log", ".o", ".out", ".pyc", ".so", ".swp", ".tmp", ".tsbuildinfo"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_tools_own = name.starts_with('.') && !name.starts_with(".env");
    // A tool's folder may ignore its own content, and so be listed file by file.
    let is_output_folder =
        |part: &str| NAMES.contains(&part) || part.contains("cache") || (part.starts_with('.') && part != name);
    let is_in_output_folder = path.iter().any(|part| is_output_folder(&part.to_string_lossy()));
    is_tools_own || is_in_output_folder || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a path is named as test files are, in the common languages.
pub fn is_test(path: &Path) -> bool {
    const FOLDERS: [&str; 6] = ["test", "tests", "spec", "specs", "__tests__", "e2e"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split('.').next().unwrap_or_default();
    let is_in_test_folder = path.iter().any(|part| FOLDERS.iter().any(|folder| part.eq_ignore_ascii_case(folder)));
    let has_test_word = name.split(['.', '_', '-']).any(|word| ["test", "tests", "spec"].contains(&word));
    is_in_test_folder || (has_test_word && !name.ends_with(".md")) || stem.ends_with("Test") || stem.ends_with("Tests")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_known_by_their_folder_or_their_name() {
        for path in ["tests/a.rs", "test_sum.py", "a/sum_test.go", "a.spec.ts", "src/SumTest.java", "test.js"] {
            assert!(is_test(Path::new(path)), "{path}");
        }
        for path in ["src/contest.py", "latest.txt", "docs/spec.md", "inspect.rs"] {
            assert!(!is_test(Path::new(path)), "{path}");
        }
    }
}
