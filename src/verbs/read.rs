//! Queries on one agent's conversation.

use super::{Context, find};
use crate::model::error::{Result, error};
use crate::model::limits::REPLY_BYTES;
use crate::model::options::Transcript;
use crate::model::text::quoted;
use crate::model::transcript::Part;
use crate::substrate::litany::Workspace;
use crate::substrate::litany::repo::Repo;

pub fn transcript(cx: &Context, [agent]: [&str; 1], options: Transcript) -> Result<Vec<Part>> {
    let agent = find::agent(cx, agent)?;
    let after = options.after.as_deref().map(place_of).transpose()?.unwrap_or_default();
    options.expand.iter().try_for_each(|name| place_of(name).map(drop))?;
    let Some(id) = &agent.id else { return Ok(Vec::new()) };
    let repo = Repo::open(&Workspace::named(&cx.paths, &agent.workspace))?;
    let entries = repo.entries(id)?;
    let parts = entries.iter().filter(|entry| entry.number >= after.0).flat_map(|entry| repo.parts(entry));
    let mut room = REPLY_BYTES;
    let fit = |mut part: Part| {
        if !options.full && !options.expand.iter().any(|name| part.is_named(name)) {
            part.collapse();
        }
        part.cut_to(REPLY_BYTES);
        room = room.checked_sub(part.text.len())?;
        Some(part)
    };
    let parts = parts.filter(|part| place_of(&part.part).is_ok_and(|place| place > after));
    Ok(parts.take(options.limit.map_or(usize::MAX, |limit| limit as usize)).map_while(fit).collect())
}

/// A part's entry and block. A bare entry stands for its end.
fn place_of(name: &str) -> Result<(u32, u32)> {
    let (entry, block) = name.split_once('.').map_or((name, Ok(u32::MAX)), |(entry, block)| (entry, block.parse()));
    entry
        .parse()
        .and_then(|entry| Ok((entry, block?)))
        .map_err(|_| error!(InvalidArgs, "{} is not a part; parts are numbered like 12.1", quoted(name)))
}
