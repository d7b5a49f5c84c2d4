//! The calls of a program's own tools. The program runs them, in its own sandbox, and yog judges those that it asks
//! about.

use std::time::Duration;

use super::table::Tool;
use super::{files, save_what_it_discards};
use crate::context::Context;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::policy::circles::{CallDigest, Outcome};
use crate::model::policy::{Act, Class, JudgedCall, Site, ToolVerdict};
use crate::store::{policy, turns};
use crate::substrate::program::acp::{self, Kind, Progress};
use crate::verbs::policy::calls::{self, ToolCall};
use crate::verbs::policy::parse;

/// The name under which a call is judged. Two of yog's own names would give it rights or meanings that it cannot have.
pub fn name(call: &acp::ToolCall) -> String {
    match call.tool() {
        name if name == "bash" || name == "ask" => format!("own {name}"),
        name => name,
    }
}

pub fn digest(call: &acp::ToolCall) -> CallDigest {
    ToolCall { id: &call.id, name: &name(call), input: &call.input() }.digest()
}

pub fn judge(cx: &Context, agent: &Registration, call: &acp::ToolCall) -> Result<JudgedCall> {
    let asked = ToolCall { id: &call.id, name: &name(call), input: &call.input() };
    let judged = calls::judge(cx, agent, &asked, |site| acts(cx, call, site))?;
    if judged.verdict == ToolVerdict::Pass {
        cx.db.write(|db| policy::forget_call(db, agent.handle))?;
        save_what_it_discards(cx, agent, &judged)?;
    }
    Ok(judged)
}

/// A rule for one of yog's file tools holds for a program's tool of the same kind.
fn acts(cx: &Context, call: &acp::ToolCall, site: &Site) -> Vec<Act> {
    let like = |tool| files::acts(Tool::named(tool).expect("it is in the table"), &call.paths, site);
    let of_class = |class| vec![Act::tool(&name(call), class)];
    // The program's settings are there, and it could give itself a hook.
    let is_yogs_own = |path: &String| site.resolve(path).starts_with(cx.paths.workspaces());
    match (call.kind, call.command()) {
        (_, Some(command)) => parse::acts(&cx.paths, command, site),
        (Kind::Read, _) => like("read_file"),
        (Kind::Search, _) => like("grep"),
        (Kind::Edit | Kind::Delete | Kind::Move, _) if call.paths.iter().any(is_yogs_own) => of_class(Class::Secret),
        (Kind::Edit | Kind::Delete | Kind::Move, _) => like("edit"),
        (Kind::Think, _) => of_class(Class::Read),
        (Kind::Fetch, _) => of_class(Class::Network),
        // It has no kind, so that no standing answer can pass every command that a program does not show.
        (Kind::Execute, None) => vec![Act { kind: None, ..Act::tool(&name(call), Class::Unknown) }],
        (Kind::Other, _) => of_class(Class::Unknown),
    }
}

/// Notes how a call has ended, so that a circle of such calls is noticed.
pub fn count(cx: &Context, agent: &Registration, call: &acp::ToolCall) -> Result<()> {
    let outcome = match call.progress {
        Progress::Completed => Outcome::of_success(&call.output, Duration::ZERO),
        Progress::Open | Progress::Failed => Outcome::Failed,
    };
    cx.db.write(|db| turns::add_call(db, agent.handle, digest(call), outcome))
}
