//! Highlighted code.

use maud::{Markup, html};
use synoptic::{Highlighter, TokOpt};

use super::prose::{has_link, text};

/// A longer line, as of a minified file, stays plain. Highlighting it would take time in the square of its length.
const LONGEST_LINE: usize = 400;
const TAB_COLUMNS: usize = 4;

/// How much of a text some lines are.
#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    /// They may begin inside a string or a comment, whose end would then be taken for a start. So each is read alone.
    Excerpt,
}

/// Returns the markup of each line. `language` is a file's extension, or the name that a fence gives.
pub fn lines(language: &str, lines: &[&str], extent: Extent) -> Vec<Markup> {
    let language = language.to_ascii_lowercase();
    let extension = match language.as_str() {
        "rust" => "rs",
        "python" | "pyi" => "py",
        "javascript" | "jsx" | "mjs" | "cjs" => "js",
        "typescript" | "mts" => "ts",
        "shell" | "zsh" => "sh",
        "kts" => "kt",
        other => other,
    };
    let mut highlighter = synoptic::from_extension(extension, TAB_COLUMNS).expect("it has a default");
    match extent {
        Extent::Whole => highlight(&mut highlighter, lines),
        Extent::Excerpt => lines.chunks(1).flat_map(|line| highlight(&mut highlighter, line)).collect(),
    }
}

fn highlight(highlighter: &mut Highlighter, lines: &[&str]) -> Vec<Markup> {
    let short = Vec::from_iter(lines.iter().map(|line| if line.len() > LONGEST_LINE { "" } else { line }.to_owned()));
    highlighter.run(&short);
    let line = |(at, line): (usize, &&str)| {
        html! {
            // The highlighter would cut a handle or an id into several tokens.
            @if line.len() > LONGEST_LINE || has_link(line) {
                (text(line))
            } @else {
                @for token in highlighter.line(at, line) {
                    @match token {
                        TokOpt::Some(words, kind) => span class={ "t-" (kind) } { (words) },
                        TokOpt::None(words) => (words),
                    }
                }
            }
        }
    };
    lines.iter().enumerate().map(line).collect()
}

pub fn block(language: &str, code: &str) -> Markup {
    html! { pre.code { @for line in lines(language, &Vec::from_iter(code.lines()), Extent::Whole) { (line) "\n" } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_after_the_end_of_a_docstring_is_not_shown_as_a_string() {
        let shown = lines("py", &["    its end", r#"    """"#, "    return x"], Extent::Excerpt);
        assert_eq!(shown[2].0, r#"    <span class="t-keyword">return</span> x"#);
    }

    #[test]
    fn a_handle_or_an_id_in_code_is_a_link() {
        let shown = block("py", "x = 1  if 62FKMM\ny = bl-1a2b").0;
        assert!(shown.contains(r#"href="/62FKMM""#) && shown.contains(r#"href="/bl-1a2b""#), "{shown}");
    }

    #[test]
    fn highlighting_changes_no_text() {
        let pieces = [
            "\"", "'", "\\", "/*", "*/", "//", "#", "fn ", "def ", "f\"{", "}", "${", "`", "語", "é", "🦀", "\t", "\r",
            "1.5", "a(", " ", "\"\"\"",
        ];
        let (tag, mut random) = (regex::Regex::new("<[^>]*>").unwrap(), fastrand::Rng::with_seed(2));
        for language in ["rs", "py", "js", "sh", "md", "yaml", "c", "unknown"] {
            let mut line = || String::from_iter((0..random.usize(0..9)).map(|_| random.choice(pieces).unwrap()));
            let source = Vec::from_iter((0..150).map(|_| line()));
            let shown = lines(language, &Vec::from_iter(source.iter().map(String::as_str)), Extent::Whole);
            for (shown, line) in shown.iter().zip(&source) {
                assert_eq!(tag.replace_all(&shown.0, ""), html! { (line.replace('\t', "    ")) }.0, "{language}");
            }
        }
    }
}
