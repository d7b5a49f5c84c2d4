//! Reading the options of a command. A list of options is a string, with spaces between them.

use super::listed;

/// Whether `flag` is among the arguments: alone, in a cluster such as `-rf`, or with a value as in `--prune=now`.
pub(super) fn has_flag(args: &[String], flag: &str) -> bool {
    args.iter().take_while(|arg| *arg != "--").any(|arg| match (flag.strip_prefix("--"), arg.strip_prefix('-')) {
        (Some(_), _) => arg.split('=').next() == Some(flag),
        (None, Some(cluster)) => cluster.chars().all(|c| c.is_ascii_alphabetic()) && cluster.contains(&flag[1..]),
        (None, None) => false,
    })
}

/// Whether [`has_flag`] holds for any of the words of `flags`.
pub(super) fn has_any_flag(args: &[String], flags: &str) -> bool {
    flags.split_whitespace().any(|flag| has_flag(args, flag))
}

/// Returns the last value of any option in `wanted`. `valued` lists all of the program's options that take one.
pub(super) fn option_value<'a>(mut args: &'a [String], valued: &str, wanted: &str) -> Option<&'a str> {
    let mut found = None;
    while let [first, more @ ..] = args
        && first != "--"
    {
        let Some(setting) = Setting::read(first, more, valued) else {
            args = more;
            continue;
        };
        if listed(wanted, setting.option) {
            found = Some(setting.value);
        }
        args = setting.rest;
    }
    found
}

/// Returns the arguments after the options and the assignments. `valued` lists the options that take a value.
pub(super) fn after_options<'a>(mut args: &'a [String], valued: &str) -> &'a [String] {
    while let [first, more @ ..] = args
        && (first.starts_with('-') || first.contains('='))
    {
        args = Setting::read(first, more, valued).map_or(more, |setting| setting.rest);
    }
    args
}

/// An option with its value, and the arguments after both.
struct Setting<'args, 'list> {
    option: &'list str,
    value: &'args str,
    rest: &'args [String],
}

impl<'args, 'list> Setting<'args, 'list> {
    /// Reads `-t x`, `-ft x`, `-tx`, `-ftx`, `--target x` or `--target=x`. As in getopt, the first letter of a cluster
    /// that takes a value ends the cluster, so `-uCFLAGS` has no option `-C`.
    fn read(word: &'args str, more: &'args [String], valued: &'list str) -> Option<Self> {
        let known = |name: &str| valued.split_whitespace().find(|option| *option == name);
        let (option, attached) = if word.starts_with("--") {
            match word.split_once('=') {
                Some((name, value)) => (known(name)?, Some(value)),
                None => (known(word)?, None),
            }
        } else {
            let cluster = word.strip_prefix('-')?;
            let (at, option) = cluster.char_indices().find_map(|(at, c)| Some((at, known(&format!("-{c}"))?)))?;
            (option, Some(&cluster[at + 1..]).filter(|value| !value.is_empty()))
        };
        match (attached, more) {
            (Some(value), rest) => Some(Self { option, value, rest }),
            (None, [value, rest @ ..]) => Some(Self { option, value, rest }),
            (None, []) => None,
        }
    }
}
