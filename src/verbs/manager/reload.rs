//! Reload, and the pruning that it shares with the server's hourly round.

use crate::config::InForce;
use crate::context::Context;
use crate::job::retention;
use crate::model::error::Result;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::verbs::action::rows;
use crate::verbs::policy::calls;
use crate::verbs::workspaces::prepare;
use crate::work::checkpoints;

/// Puts `config.yaml` in force, even if it has been emptied. Any other good edit is in force from when it is saved.
pub fn reload(cx: &Context, op: &mut Op, _: [&str; 0], _: Plain) -> Result<Done> {
    InForce::accept(&cx.paths)?;
    calls::wake_those_no_longer_held(cx);
    prune(cx)?;
    op.summary = format!("Reloaded {}", cx.paths.config_file().display());
    Ok(op.done())
}

/// Removes all that is past its retention. One kind that cannot be removed does not keep the others.
pub fn prune(cx: &Context) -> Result<()> {
    prepare::remove_abandoned_folders(cx);
    let jobs = retention::prune(cx);
    let requests = rows::forget_old_requests(cx);
    let checkpoints = checkpoints::prune(cx);
    jobs?;
    requests?;
    checkpoints
}
