//! Arguments that need more than parsing.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::Args;

use crate::bus::Client;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::limits::{IMPORT_BYTES, TEXT_BYTES};
use crate::model::name::ContextName;
use crate::model::text::shell_word;

/// The text of an argument, or standard input if the argument is `-`.
pub fn text(argument: &str) -> Result<String> {
    if argument != "-" {
        return Ok(argument.to_owned());
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(TEXT_BYTES as u64 + 1).read_to_end(&mut bytes).doing("read standard input")?;
    if bytes.len() > TEXT_BYTES {
        bail!(LimitExceeded, "standard input is over the limit of {TEXT_BYTES} bytes; shorten it");
    }
    if let Some(at) = memchr::memchr(0, &bytes) {
        bail!(InvalidArgs, "standard input has a NUL at byte {at}, which D-Bus cannot carry; give it UTF-8 text");
    }
    String::from_utf8(bytes).map_err(|wrong| error!(InvalidArgs, "standard input is not UTF-8 text: {wrong}"))
}

/// Reads a list from a file, or from standard input. A BOM says how it is encoded, and it is UTF-8 without one.
pub fn saved_list(file: Option<&Path>) -> Result<String> {
    let file = file.filter(|file| *file != Path::new("-"));
    let name = file.map_or("standard input".into(), |file| file.display().to_string());
    let source: Box<dyn Read> = match file {
        Some(file) => {
            Box::new(std::fs::File::open(file).map_err(|cause| error!(InvalidArgs, "cannot read {name}: {cause}"))?)
        }
        None if std::io::stdin().is_terminal() => bail!(InvalidArgs, "name a file with the list, or pipe one in"),
        None => Box::new(std::io::stdin()),
    };
    let mut bytes = Vec::new();
    source.take(IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes).doing(format_args!("read {name}"))?;
    if bytes.len() > IMPORT_BYTES {
        bail!(LimitExceeded, "{name} is over the limit of {IMPORT_BYTES} bytes; import it in parts");
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => bail!(InvalidArgs, "{name} is not UTF-8 text; save it as that"),
    }
}

/// Turns arguments into a command line. One argument is a line for bash. Several are a program and its arguments.
pub fn command(arguments: &[String]) -> Result<String> {
    match arguments {
        [line] => text(line),
        words => Ok(Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")),
    }
}

/// Parses a text argument. Text may start with a dash, as a list does, but a single such word is refused as a misspelt
/// flag unless it follows `--`.
pub fn not_a_flag(text: &str) -> Result<String, &'static str> {
    let looks_like_one = text.len() > 1 && text.starts_with('-') && !text.contains(char::is_whitespace);
    if looks_like_one && std::env::args_os().all(|argument| argument != "--") {
        return Err("there is no such option; to give it as text, put -- before it");
    }
    Ok(text.to_owned())
}

/// Makes a path absolute on the machine that yog runs on, if one was given.
pub fn optional_path(client: &Client, path: Option<&Path>) -> Result<Option<PathBuf>> {
    path.map(|path| client.path(path)).transpose()
}

/// The project that a subcommand works on.
#[derive(Args)]
pub struct Project {
    /// Work on the project that DIR is in
    #[arg(short = 'C', long, value_name = "DIR", global = true)]
    directory: Option<PathBuf>,
}

impl Project {
    pub fn directory(&self, client: &Client) -> Result<Option<PathBuf>> {
        let here = client.host().is_none().then_some(Path::new("."));
        optional_path(client, self.directory.as_deref().or(here))
    }
}

#[derive(Args)]
pub struct InContext {
    /// Only what was started with YOG_CONTEXT=NAME, or caused by that
    #[arg(long, value_name = "NAME")]
    pub context: Option<ContextName>,
}

#[derive(Args)]
pub struct Attached {
    /// Give the agent an image or another file; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

impl Attached {
    pub fn paths(&self, client: &Client) -> Result<Vec<PathBuf>> {
        self.attach.iter().map(|path| client.path(path)).collect()
    }
}

#[derive(Args)]
pub struct PassedVariables {
    /// Pass on a variable although it looks secret, or set one with NAME=VALUE
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
}

impl PassedVariables {
    /// Returns the operator's variables, and the names of those to pass on although they look secret.
    pub fn environment(self, client: &Client) -> Result<(Option<Environment>, Vec<String>)> {
        let mut environment = client.environment()?;
        let mut allowed = Vec::new();
        for entry in self.env {
            allowed.push(match entry.split_once('=') {
                Some((name, value)) => {
                    environment.0.insert(name.into(), value.into());
                    name.to_owned()
                }
                None if environment.0.contains_key(&entry) => entry,
                None => {
                    bail!(InvalidArgs, "--env {entry}: that variable is not set; export it, or write {entry}=VALUE")
                }
            });
        }
        Ok((Some(environment), allowed))
    }
}
