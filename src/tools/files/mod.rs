//! The file tools. Each call is a job, so that it has the same sandbox and the same limits as a command.

mod edit;
mod nearest;
mod patch;
mod read;
mod search;
mod text;

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::edit::{Edit, Write};
pub use self::patch::ApplyPatch;
pub use self::read::ReadFile;
pub use self::search::{Glob, Grep};
use super::{Answer, Call, Tool, shell, subfolders};
use crate::config::Shim;
use crate::job::{output, picture, unit};
use crate::model::block::Block;
use crate::model::error::{Doing, Result, error};
use crate::model::files::expand_home;
use crate::model::image;
use crate::model::job::{JobKind, Order};
use crate::model::policy::{Act, Class, Site};
use crate::model::text::{one_line, shell_word};
use crate::store;

/// A function that takes a call's input and the size of a page, and returns what the model is to see.
pub type Work = fn(&Value, usize) -> Result<Vec<u8>>;

pub trait FileTool: DeserializeOwned + JsonSchema {
    /// The files and folders that the call names.
    fn paths(&self) -> Vec<String>;

    /// Runs in the sandbox, in the agent's directory. It returns at most about `page_bytes` of text, or an image.
    fn work(self, page_bytes: usize) -> Result<Vec<u8>>;
}

/// The acts of a file tool's call. They include the tool's other names, so that a rule for `apply_patch` or `read_file`
/// also holds for the tools that those grant.
pub(super) fn acts(tool: &Tool, paths: &[String], site: &Site) -> Vec<Act> {
    let is_secret = |path: &&String| site.is_secret(&expand_home(Path::new(path), &site.home).to_string_lossy());
    match paths.iter().find(is_secret) {
        Some(secret) => vec![Act::tool(&format!("{} {}", tool.name, one_line(secret, 200)), Class::Secret)],
        None => [tool.name].into_iter().chain(tool.other_names()).map(|name| Act::tool(name, tool.class)).collect(),
    }
}

/// Runs a file tool as a job in the sandbox, where [`serve_confined`] does the work.
pub(super) fn run_confined(call: &Call<'_>, paths: &[String]) -> Result<Answer> {
    let Call { cx, agent, name, input, .. } = *call;
    let [shim, input] = [&*cx.paths.shim(Shim::Unit).to_string_lossy(), &input.to_string()].map(shell_word);
    let command = format!("exec {shim} tool {name} {} <<< {input}", call.window()?.page_bytes());
    let order = Order { kind: JobKind::FileTool, ..unit::order(cx, &command, call.directory()?, None)? };
    let job = shell::watch_own(call, shell::start(call, &order)?, shell::LONGEST_WAIT)?;
    let Some(end) = &job.end else { return shell::result(call, job) };

    let content = output::kept(cx, &job)?;
    cx.db.write(|db| store::jobs::forget(db, job.handle))?;
    let bytes = content.read(0..content.len())?;
    let shown = match paths {
        [path] if image::is_picture(content.media_type()?) => {
            picture::Picture::decode(bytes)?.keep(&cx.paths, &cx.db, agent.handle, path)?
        }
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    };
    let remarks = end.remarks().map(|remark| Block::Remark(format!("[{remark}]")));
    let blocks = Block::Group([Block::Page(shown)].into_iter().chain(remarks).collect());
    let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    subfolders::with_instructions(call, &paths, Answer { blocks, status: end.exit })
}

/// The command of the job that [`run_confined`] starts. It reads the call's input from standard input.
pub fn serve_confined(name: &str, page_bytes: usize) -> Result<ExitCode> {
    let work =
        Tool::named(name).and_then(|tool| tool.confined).ok_or_else(|| error!(NotFound, "{name} is no file tool"))?;
    let input = serde_json::from_reader(std::io::stdin().lock()).doing("read the call")?;
    std::io::stdout().write_all(&work(&input, page_bytes)?).doing("give the result")?;
    Ok(ExitCode::SUCCESS)
}

/// Reads a path as a model writes it, which may begin with `~`.
fn path(text: &str) -> PathBuf {
    std::env::home_dir().map_or_else(|| text.into(), |home| expand_home(Path::new(text), &home))
}
