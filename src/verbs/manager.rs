//! Verbs on yog as a whole.

use super::{Context, find};
use crate::config::Config;
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::{Ops, Plain};
use crate::model::record::Map;
use crate::model::text::quoted;

const OPS_PAGE: u32 = 50;
/// At 4096 bytes each, this many rows fill a reply.
const MOST_OPS: u32 = 4096;

/// Newest first.
pub fn ops(cx: &Context, _: [&str; 0], options: Ops) -> Result<Vec<Map>> {
    // A deleted agent still has its rows.
    let handle = |text: &str| {
        find::agent(cx, text).map(|agent| agent.handle).or_else(|unknown| text.parse::<Handle>().map_err(|_| unknown))
    };
    let agent = options.agent.as_deref().map(handle).transpose()?;
    let wanted = |row: &Map| {
        let has = |key: &str, value: &str| row.get(key).is_some_and(|own| own == value);
        agent.is_none_or(|agent| has("agent", agent.as_str()))
            && options.verb.as_ref().is_none_or(|verb| has("verb", verb))
            && !(options.failed && row.get("exit").is_some_and(|exit| exit == 0))
    };
    let after = options.after.map(|id| id.parse::<Handle>().map_or(id, |handle| handle.to_string()));
    let rows = cx.log.page(after.as_deref(), options.limit.unwrap_or(OPS_PAGE).min(MOST_OPS) as usize, wanted)?;
    rows.ok_or_else(|| {
        error!(NotFound, "option `after`: there is no op {}; give the id of a row", quoted(&after.unwrap_or_default()))
    })
}

/// Checks `config.yaml`. Every process reads it as it needs it, so a good edit is in force from when it is saved.
pub fn reload(cx: &Context, op: &mut Op, _: [&str; 0], _: Plain) -> Result<Done> {
    Config::load(&cx.paths).map_err(|wrong| error!(InvalidArgs, "{wrong}; the last good settings stay in force"))?;
    op.summary = format!("Reloaded {}", cx.paths.config_file().display());
    Ok(Done { summary: op.summary.clone() })
}
