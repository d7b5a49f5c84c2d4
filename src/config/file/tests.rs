use regex::{Captures, Regex};

use super::*;

/// It sets every key, and none to its default.
const FULL: &str = include_str!("full.yaml");

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, &Paths::from_environment().unwrap())
}

fn replaced(pattern: &str, with: impl regex::Replacer) -> String {
    Regex::new(&format!("(?m){pattern}")).unwrap().replace_all(FULL, with).into_owned()
}

#[test]
fn the_spellings_that_people_save_all_mean_the_same() {
    let shouted = |found: &Captures<'_>| found[0].to_uppercase();
    let as_json = serde_json::to_string(&serde_yaml::from_str::<serde_json::Value>(FULL).unwrap()).unwrap();
    for (spelling, text) in [
        ("CRLF and a BOM", format!("\u{feff}{}", FULL.replace('\n', "\r\n"))),
        ("comments", format!("# Mine\n{}", FULL.replace('\n', "  # why: because\n\n"))),
        ("document marks", format!("---\n{FULL}...\n")),
        ("no last newline", FULL.trim_end().to_owned()),
        ("trailing blanks", FULL.replace('\n', " \t\n")),
        ("double quotes", replaced(": (.+)$", ": \"$1\"")),
        ("single quotes", replaced(": (.+)$", ": '$1'")),
        ("capitals", replaced(": (false|off|no|none|hold|publish|refuse|revoke|4 weeks|1.5 GiB|1h)$", shouted)),
        ("small units", FULL.replace("4G", "4 gb").replace("50%", "50 %")),
        ("lists in brackets", replaced(r":\n +- (\S+)$", ": [$1]")),
        ("$HOME", FULL.replace("~/", "$HOME/")),
        ("a slash at the end", FULL.replace("~/shop", "${HOME}/shop/")),
        ("JSON", as_json),
    ] {
        assert_ne!(text, FULL, "{spelling}");
        assert_eq!(parse(&text), Ok(parse(FULL).unwrap()), "{spelling}");
    }
}

#[test]
fn a_misspelt_key_is_refused_with_its_line_wherever_it_is() {
    for key in Regex::new(r"(?m)^[ -]*([a-z_]+):").unwrap().captures_iter(FULL).map(|found| found.get(1).unwrap()) {
        let (before, after) = (&FULL[..key.start()], &FULL[key.end()..]);
        let (misspelt, line) = (format!("{}x", key.as_str()), before.matches('\n').count() + 1);
        let refusal = parse(&format!("{before}{misspelt}{after}")).unwrap_err().message;
        assert!(refusal.contains(&format!("config.yaml:{line}: ")) && refusal.contains(&misspelt), "{refusal}");
    }
}

#[test]
fn a_value_that_could_be_misread_is_refused_with_its_line() {
    for (good, bad) in [
        ("1.5 GiB", "1,5 GiB"),
        ("512", "4,096"),
        ("tries: 5", "tries: -1"),
        ("500ms", "1h30m"),
        ("~/.npmrc", "~/.config/*/token"),
        ("~/shop", "$PROJECTS/shop"),
    ] {
        let line = FULL[..FULL.find(good).unwrap()].matches('\n').count() + 1;
        let refusal = parse(&FULL.replacen(good, bad, 1)).unwrap_err().message;
        assert!(refusal.contains(&format!("config.yaml:{line}: ")), "{bad}: {refusal}");
    }
}
