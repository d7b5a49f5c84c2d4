//! A tool call's input as a person reads it: what it is about, and the diff of an edit.

use serde_json::Value;
use similar::{Algorithm, DiffOp, capture_diff_slices, group_diff_ops};

use super::text::one_line;

const BRIEF_BYTES: usize = 200;
/// The time to compare two texts can grow with the square of their lines. Longer ones show as wholly replaced.
const MOST_COMPARED_LINES: usize = 2000;
const CONTEXT_LINES: usize = 3;
/// A brief begins with the first of these arguments that the call has, without its name.
const MAIN_ARGUMENTS: [&str; 10] =
    ["question", "goal", "pattern", "action", "path", "file_path", "filePath", "text", "address", "url"];

/// Returns the first of these arguments that the call has as text. Each engine has its own names for them.
fn argument<'a>(input: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| input[name].as_str())
}

fn path_of(input: &Value) -> Option<&str> {
    argument(input, &["path", "file_path", "filePath"])
}

/// Says on one line what a call is about: the files that it changes, or else its arguments.
pub fn brief(input: &Value, patch: Option<&str>) -> String {
    if let Some(patch) = patch {
        let mut files = Vec::from_iter(patch.lines().filter_map(|line| line.strip_prefix(FILE)));
        files.dedup();
        return one_line(&files.join(", "), BRIEF_BYTES);
    }
    let Some(arguments) = input.as_object() else { return one_line(&input.to_string(), BRIEF_BYTES) };
    let main = MAIN_ARGUMENTS.into_iter().find(|name| input[name].is_string());
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| one_line(text, BRIEF_BYTES));
    let mut words = Vec::new();
    if let Some(name) = main {
        words.push(shown(&input[name]));
    }
    for (name, value) in arguments {
        if Some(name.as_str()) != main && !value.is_null() {
            words.push(format!("{name}={}", shown(value)));
        }
    }
    one_line(&words.join(" "), BRIEF_BYTES)
}

/// The start of the line that names a file in a [`patch`].
pub const FILE: &str = "=== ";

/// Returns what an edit asks for as a diff, or `None` if the call is no edit.
///
/// A call does not say where in its file it applies, so the hunks have no line numbers.
pub fn patch(tool: &str, input: &Value) -> Option<String> {
    let tool = tool.to_ascii_lowercase();
    if tool == "apply_patch"
        && let Some(text) = argument(input, &["input", "patch", "patchText"])
    {
        return Some(of_apply_patch(text));
    }
    if let Some(edits) = input["edits"].as_array() {
        let each = edits.iter().map(|edit| of_replacement(path_of(edit).or(path_of(input))?, edit));
        return each.collect::<Option<String>>().filter(|patch| !patch.is_empty());
    }
    let path = path_of(input)?;
    match input["content"].as_str() {
        Some(content) if ["write", "write_file"].contains(&tool.as_str()) => Some(of_texts(path, "", content)),
        _ => of_replacement(path, input),
    }
}

fn of_replacement(path: &str, edit: &Value) -> Option<String> {
    let old = argument(edit, &["old_string", "oldString", "oldText"]);
    let new = argument(edit, &["new_string", "newString", "newText"]);
    if old.is_none() && new.is_none() {
        return None;
    }
    Some(of_texts(path, old.unwrap_or_default(), new.unwrap_or_default()))
}

fn heading(path: &str) -> String {
    format!("{FILE}{}\n", one_line(path, 4096))
}

fn of_texts(path: &str, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines()));
    let changes = if old.len() + new.len() <= MOST_COMPARED_LINES {
        capture_diff_slices(Algorithm::Myers, &old, &new)
    } else {
        vec![DiffOp::Replace { old_index: 0, old_len: old.len(), new_index: 0, new_len: new.len() }]
    };
    let mut patch = heading(path);
    for (number, hunk) in group_diff_ops(changes, CONTEXT_LINES).iter().enumerate() {
        if number > 0 {
            patch += "@@\n";
        }
        for line in hunk.iter().flat_map(|change| change.iter_changes(&old, &new)) {
            patch += &format!("{}{}\n", line.tag(), line.value());
        }
    }
    patch
}

fn of_apply_patch(text: &str) -> String {
    let line = |line: &str| match line.trim_start().strip_prefix("*** ").filter(|_| !line.starts_with(' ')) {
        None if line.starts_with(['+', '-', ' ', '@']) => format!("{line}\n"),
        None => format!(" {line}\n"),
        Some(mark) => match mark.split_once(": ") {
            Some(("Add File" | "Update File", path)) => heading(path),
            Some(("Delete File", path)) => heading(path) + "\\ deleted\n",
            Some(("Move to", path)) => format!("\\ moved to {path}\n"),
            _ => String::new(),
        },
    };
    text.trim().lines().map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_engines_edit_is_a_diff() {
        let changed = "=== a.py\n one\n-two\n+2\n";
        let (old, new) = ("one\r\ntwo", "one\n2\n");
        let cases = [
            ("edit", json!({"path": "a.py", "old_string": old, "new_string": new}), Some(changed)),
            ("Edit", json!({"file_path": "a.py", "old_string": old, "new_string": new}), Some(changed)),
            ("edit", json!({"edits": [{"path": "a.py", "oldText": old, "newText": new}]}), Some(changed)),
            ("edit", json!({"edits": [{"path": "a.py", "oldText": null, "newText": "x"}]}), Some("=== a.py\n+x\n")),
            ("Write", json!({"file_path": "a\n-b", "content": "x\n"}), Some("=== a -b\n+x\n")),
            (
                "apply_patch",
                json!({"input": "*** Begin Patch\n*** Update File: a.py\n one\n-two\n+2\n*** Delete File: b\n*** End Patch"}),
                Some("=== a.py\n one\n-two\n+2\n=== b\n\\ deleted\n"),
            ),
            ("read_file", json!({"path": "a.py"}), None),
            ("tracker__save", json!({"path": "a.py", "content": "x"}), None),
        ];
        for (tool, input, wanted) in cases {
            assert_eq!(patch(tool, &input).as_deref(), wanted, "{input}");
        }
    }

    #[test]
    fn a_brief_begins_with_the_main_argument() {
        assert_eq!(brief(&json!({"glob": "*.py", "pattern": "def\nsum", "path": null}), None), "def sum glob=*.py");
        assert_eq!(brief(&json!({}), Some("=== a\n+x\n=== a\n+y\n=== b\n")), "a, b");
    }
}
