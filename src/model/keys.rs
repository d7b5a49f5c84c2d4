//! The names of keys, and what a terminal sends for each.

use super::error::{Result, error};
use super::text::quoted;

const NAMED: &[(&str, &str)] = &[
    ("enter", "\r"),
    ("return", "\r"),
    ("tab", "\t"),
    ("backtab", "\x1b[Z"),
    ("space", " "),
    ("escape", "\x1b"),
    ("esc", "\x1b"),
    ("backspace", "\x7f"),
    ("insert", "\x1b[2~"),
    ("delete", "\x1b[3~"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
];
const CURSOR: [(&str, char); 6] =
    [("up", 'A'), ("down", 'B'), ("right", 'C'), ("left", 'D'), ("home", 'H'), ("end", 'F')];
const FUNCTION: [&str; 12] = ["OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~", "[23~", "[24~"];

/// `application` is the mode in which full-screen programs want other codes for the cursor keys.
pub fn encode(name: &str, application: bool) -> Result<String> {
    let unknown = || {
        error!(
            InvalidArgs,
            "{} is not a key; use Enter, Tab, Escape, Backspace, Delete, Space, Up, Down, Left, Right, Home, End, PageUp, PageDown, F1 to F12, one character, C-x or M-x",
            quoted(name)
        )
    };
    let after = |prefixes: [&str; 3]| {
        prefixes
            .iter()
            .find_map(|prefix| name.split_at_checked(prefix.len()).filter(|(own, _)| own.eq_ignore_ascii_case(prefix)))
    };
    if name.chars().count() == 1 {
        return Ok(name.to_owned());
    }
    if let Some((_, rest)) = after(["m-", "alt-", "alt+"]).filter(|_| name.len() < 24) {
        return Ok(format!("\x1b{}", encode(rest, application)?));
    }
    if let Some((_, rest)) = after(["c-", "ctrl-", "ctrl+"]) {
        return match rest.to_ascii_uppercase().as_bytes() {
            [letter @ b'@'..=b'_'] => Ok(char::from(letter & 0x1f).into()),
            _ => Err(unknown()),
        };
    }
    let lower = name.to_ascii_lowercase().replace(['_', '-'], "");
    let named = NAMED.iter().find(|(known, _)| *known == lower).map(|(_, code)| (*code).to_owned());
    let cursor = CURSOR
        .iter()
        .find(|(known, _)| *known == lower)
        .map(|(_, letter)| format!("\x1b{}{letter}", if application { 'O' } else { '[' }));
    let function =
        || Some(format!("\x1b{}", FUNCTION.get(lower.strip_prefix('f')?.parse::<usize>().ok()?.checked_sub(1)?)?));
    named.or(cursor).or_else(function).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_in_their_usual_spellings() {
        let keys = [
            ("Enter", "\r"),
            ("C-c", "\x03"),
            ("Ctrl+D", "\x04"),
            ("page_up", "\x1b[5~"),
            ("M-Left", "\x1b\x1b[D"),
            ("F5", "\x1b[15~"),
            ("q", "q"),
        ];
        for (name, code) in keys {
            assert_eq!(encode(name, false).unwrap(), code, "{name}");
        }
        assert_eq!(encode("up", true).unwrap(), "\x1bOA");
        assert!(["", "F0", "F13", "C-", "C-é", "Entr"].iter().all(|name| encode(name, false).is_err()));
    }
}
