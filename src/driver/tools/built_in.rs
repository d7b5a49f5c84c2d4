//! litany's own tools. Once there is an injection, they run only if it runs them.

use std::io::Write;
use std::process::Stdio;

use super::{Answer, Call, shell};
use crate::config::Shim;
use crate::job::content::{Content, TEXT};
use crate::job::{fold, pager};
use crate::model::block::Block;
use crate::model::error::{Doing, Result};
use crate::model::job::{Errand, Order};
use crate::model::options;
use crate::model::page::Operation;
use crate::model::text::shell_word;
use crate::store::{self, blobs};
use crate::substrate::litany::host;
use crate::verbs::jobs;

/// Those that touch only the workspace. Any other runs in the sandbox.
const TRUSTED: [&str; 9] = [
    "cd",
    "dispatch",
    "load_skill",
    "mark_for_deletion",
    "message",
    "read_tool_output",
    "remember",
    "search_history",
    "write_summary",
];
/// Those whose whole purpose is to show text. Their result is a page, where any other's would be folded.
const READERS: [&str; 4] = ["read_file", "load_skill", "search_history", "read_tool_output"];
/// Room for a source file of some 800 lines.
const READ_BYTES: u64 = 32 << 10;

pub fn run(call: &Call<'_>) -> Result<Answer> {
    let Call { cx, routed, .. } = call;
    if !TRUSTED.contains(&routed.name) {
        return confined(call);
    }
    let mut child = host::child(&cx.paths);
    child.args(["tool", routed.name]).current_dir(routed.cwd);
    child
        .env("LITANY_CONV_REPO", routed.workspace)
        .env("LITANY_CONV_BRANCH", routed.agent)
        .env("LITANY_TOOL_ID", routed.id);
    let mut child =
        child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().doing("run the tool")?;
    // A tool that ends without reading says why on its standard error.
    let _ = child.stdin.take().expect("it was piped").write_all(routed.input.to_string().as_bytes());
    let output = child.wait_with_output().doing("run the tool")?;
    let blocks =
        vec![sized(call, output.stdout.into())?, Block::Text(String::from_utf8_lossy(&output.stderr).into_owned())];
    Ok(Answer { blocks: Block::Group(blocks), status: output.status.code().unwrap_or(1) })
}

/// As a job, so that it has the same sandbox and the same limits as a command.
fn confined(call: &Call<'_>) -> Result<Answer> {
    let Call { cx, routed, .. } = call;
    let [shim, name, input] =
        [&*cx.paths.shim(Shim::Litany).to_string_lossy(), routed.name, &routed.input.to_string()].map(shell_word);
    let order = Order {
        errand: Errand::FileTool,
        ..jobs::run::order(cx, &format!("exec {shim} tool {name} <<< {input}"), call.directory()?, None)?
    };
    let job = shell::watch_own(call, shell::start(call, &order)?, shell::LONGEST_WAIT)?;
    let Some(end) = &job.end else { return shell::result(call, job) };
    let remarks = end.failure.iter().chain(&end.notices).map(|remark| Block::Remark(format!("[{remark}]")));
    let blocks = [sized(call, jobs::read::kept(cx, &job)?)?].into_iter().chain(remarks).collect();
    cx.db.write(|db| store::jobs::forget(db, job.handle))?;
    Ok(Answer { blocks: Block::Group(blocks), status: end.exit })
}

fn sized(Call { cx, routed, .. }: &Call<'_>, content: Content) -> Result<Block> {
    if !READERS.contains(&routed.name) || content.media_type()? != TEXT {
        return Ok(fold::store(&cx.paths, &cx.db, &content)?.0);
    }
    if content.len() <= READ_BYTES {
        return Ok(Block::Page(String::from_utf8_lossy(&content.read(0..READ_BYTES)?).into_owned()));
    }
    let (blob, options) = (
        blobs::put(&cx.paths, &cx.db, content.chunks(0))?,
        options::Page { bytes: Some(READ_BYTES), ..Default::default() },
    );
    Ok(pager::page(&cx.paths, &cx.db, blob, &content, Operation::Read, options)?.blocks())
}
